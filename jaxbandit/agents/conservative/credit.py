"""The part of the budget that comes from the baseline: all but the value of exploration.

It is alpha times the baseline's value in its own rounds, less 1 - alpha times the value that it
would have had in the exploratory rounds, the proposed one included.
"""

import dataclasses
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxbandit.agents.conservative.reduction import Proposal
from jaxbandit.elementary import may_fuse
from jaxbandit.estimators.returns import Returns, hoeffding_width
from jaxbandit.facts.conservative import ConservativeProblem
from jaxbandit.numerics import take
from jaxbandit.protocol import State


class ExploredRounds(NamedTuple):
    """The state of a `Credit`."""

    explored: Array


@dataclasses.dataclass(frozen=True)
class Credit:
    """For a baseline that is known to be worth V0 in every round."""

    problem: ConservativeProblem

    @property
    def largest_shortfall(self) -> Array:
        """The most by which a round can be worth less than the baseline's."""
        return self.problem.baseline_value - self.problem.lowest

    def empty(self) -> State:
        """The state before any round."""
        return ExploredRounds(jnp.int32(0))

    @may_fuse
    def value(self, state: State, proposal: Proposal) -> Array:
        """The credit, or a lower bound on it, if the proposal is played."""
        return self._spare_rounds(state, proposal) * self.problem.baseline_value

    def best_baseline(self, state: State) -> Array:
        """The most that V0 can be."""
        return self.problem.baseline_value

    def update(self, state: State, reward: Array, explored: Array) -> State:
        """Add one round."""
        return ExploredRounds(state.explored + explored.astype(jnp.int32))

    def _spare_rounds(self, state: State, proposal: Proposal) -> Array:
        """n0 - (1 - alpha) t."""
        return self.problem.alpha * proposal.t.astype(float) - (state.explored + 1).astype(float)


class IntervalCredit(Credit):
    """For a baseline arm whose mean is known only to lie in the learner's interval."""

    @property
    def largest_shortfall(self) -> Array:
        return self.problem.highest - self.problem.lowest

    @may_fuse
    def value(self, state: ExploredRounds, proposal: Proposal) -> Array:
        spare, means = self._spare_rounds(state, proposal), proposal.learner.means
        lower, upper = (take(ends, self.problem.baseline) for ends in (means.lower, means.upper))
        # With rounds to spare the lower end is the cautious one. Where no mean is negative the
        # test then passes with either end, which is why Wu et al. need only the upper.
        return spare * jnp.where(spare >= 0, lower, upper)


class BaselineReturns(NamedTuple):
    """The state of an `EstimatedCredit`."""

    baseline: Returns


@dataclasses.dataclass(frozen=True)
class EstimatedCredit(Credit):
    """For a baseline whose value depends on the context, and is known only on average."""

    delta: Array

    def empty(self) -> BaselineReturns:
        return BaselineReturns(Returns.empty())

    @may_fuse
    def value(self, state: BaselineReturns, proposal: Proposal) -> Array:
        problem, t = self.problem, proposal.t
        earned = state.baseline.hoeffding(problem, self.delta / 2)
        width = hoeffding_width((problem.highest - problem.lowest) / 2, t, self.delta / 2)
        in_all_rounds = t.astype(float) * problem.baseline_value + width
        at_most = (t - state.baseline.rounds).astype(float) * problem.highest
        forgone = jnp.minimum(at_most, in_all_rounds - earned)
        return problem.alpha * earned - (1 - problem.alpha) * forgone

    def update(self, state: BaselineReturns, reward: Array, explored: Array) -> BaselineReturns:
        return BaselineReturns(state.baseline.update(self.problem, reward, ~explored))


class ObservedRounds(NamedTuple):
    """The state of an `ObservedCredit`."""

    baseline: Returns
    explored: Array


@dataclasses.dataclass(frozen=True)
class ObservedCredit(Credit):
    """For contexts in any order: the baseline earns what it was seen to, and forgoes the most."""

    delta: Array

    @property
    def largest_shortfall(self) -> Array:
        return self._forgone - self.problem.lowest

    def empty(self) -> ObservedRounds:
        return ObservedRounds(Returns.empty(), jnp.int32(0))

    @may_fuse
    def value(self, state: ObservedRounds, proposal: Proposal) -> Array:
        bound = state.baseline.bernstein if self.problem.bounded else state.baseline.hoeffding
        earned = self.problem.alpha * bound(self.problem, self.delta)
        return earned - (state.explored + 1).astype(float) * self._forgone

    def update(self, state: ObservedRounds, reward: Array, explored: Array) -> ObservedRounds:
        baseline = state.baseline.update(self.problem, reward, ~explored)
        return ObservedRounds(baseline, state.explored + explored.astype(jnp.int32))

    @property
    def _forgone(self) -> Array:
        return (1 - self.problem.alpha) * self.problem.highest
