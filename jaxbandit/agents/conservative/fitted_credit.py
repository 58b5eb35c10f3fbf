"""The credit for a baseline whose value was estimated before the run."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxbandit.agents.conservative.credit import Credit
from jaxbandit.agents.conservative.reduction import Proposal
from jaxbandit.estimators.returns import hoeffding_width
from jaxbandit.facts.conservative import BASELINE_DOUBT, ConservativeProblem
from jaxbandit.numerics import Sum


class BaselineErrors(NamedTuple):
    """The state of a `FittedCredit`."""

    explored: Array
    rounds: Array
    errors: Sum
    """The sum, over the baseline's `rounds`, of its reward less the estimate."""


class FittedCredit(Credit):
    """Takes the cautious end of `baseline_range`, which the baseline's own rounds narrow."""

    @property
    def largest_shortfall(self) -> Array:
        return self.problem.baseline_range[1] - self.problem.lowest

    def empty(self) -> BaselineErrors:
        return BaselineErrors(jnp.int32(0), jnp.int32(0), Sum.of(0.0))

    def value(self, state: BaselineErrors, proposal: Proposal) -> Array:
        spare = self._spare_rounds(state, proposal)
        return spare * jnp.where(spare >= 0, *self._interval(state))

    def best_baseline(self, state: BaselineErrors) -> Array:
        return self._interval(state)[1]

    def update(self, state: BaselineErrors, reward: Array, explored: Array) -> BaselineErrors:
        errors = state.errors.add(jnp.where(explored, 0, reward - self.problem.baseline_value))
        count = explored.astype(jnp.int32)
        return BaselineErrors(state.explored + count, state.rounds + 1 - count, errors)

    def _interval(self, state: BaselineErrors) -> tuple[Array, Array]:
        problem, rounds = self.problem, jnp.maximum(state.rounds, 1).astype(float)
        mean = problem.baseline_value + state.errors.value / rounds
        level = jnp.asarray(BASELINE_DOUBT * problem.doubt / 2)
        width = hoeffding_width(problem.noise, rounds, level) / rounds
        width = jnp.where(state.rounds > 0, width, jnp.inf)
        low, high = problem.baseline_range
        return jnp.clip(mean - width, low, high), jnp.clip(mean + width, low, high)


def credit_for(problem: ConservativeProblem) -> Credit:
    """The credit of a baseline that is worth the same in every round."""
    return Credit(problem) if problem.baseline_range is None else FittedCredit(problem)
