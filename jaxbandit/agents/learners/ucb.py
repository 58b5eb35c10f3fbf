"""UCB."""

from functools import partial
from typing import NamedTuple

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandit.estimators.arm_means import (
    ArmMeans,
    Psi,
    iterated_log_psi,
    union_psi,
)
from jaxbandit.facts.conservative import ArmsProblem
from jaxbandit.fields import Numeric, number, option
from jaxbandit.numerics import best_of, random_priority
from jaxbandit.protocol import Agent, Feedback, OfflineRows, Round, Weight, expect, weighted


class UCBState(NamedTuple):
    """The arms' intervals, and this trial's order for breaking ties."""

    means: ArmMeans
    priority: Array


class UCB(Agent):
    """Optimism on independent arms, with no regard for the budget.

    Plays the arm that maximises its average plus sqrt(psi(N) / N), where N counts its pulls and
    psi(s) = 2 sigma^2 ln(2 K s (s + 1) / delta) for K arms of unknown mean.

    Args:
        delta: The probability that a confidence interval ever fails.
        intervals: "union" for that psi, or "loglog" for the narrower one of `ConservativeUCB`.
        known_baseline: Whether the baseline's index is its true mean, V0, so that it is played
            whenever no other arm can be better. If not, it is learned like any other arm, as
            it also is where V0 is only an estimate.
    """

    delta: Numeric = number(0.01, above=0, below=1)
    intervals: str = option("union", "loglog")
    known_baseline: bool = eqx.field(default=True, static=True, kw_only=True)

    def validate(self) -> None:
        if not isinstance(self.known_baseline, bool | np.bool_):
            raise TypeError(f"known_baseline must be True or False; got {self.known_baseline!r}.")

    def requirements(self, problem: ArmsProblem) -> dict[str, Array]:
        return problem.delta_requirement(self.delta)

    def knows_baseline(self, problem: ArmsProblem) -> bool:
        """Whether the baseline's mean is taken as given."""
        return bool(self.known_baseline) and problem.baseline_range is None

    def unknown_arms(self, problem: ArmsProblem) -> int:
        """K: how many arms have a mean that must be learned."""
        return problem.arms - int(self.knows_baseline(problem))

    def psi(self, problem: ArmsProblem) -> Psi:
        """The function that sets the width of the intervals."""
        psi = union_psi if self.intervals == "union" else iterated_log_psi
        return psi(problem.noise, self.unknown_arms(problem), problem.left_of(self.delta))

    def init(self, problem: ArmsProblem, key: Array) -> UCBState:
        expect(self, problem, ArmsProblem, "jb.envs.ConservativeArms")
        state = UCBState(self._empty_means(problem), random_priority(key, problem.arms))
        return problem.learn_offline(state, partial(self.learn_row, problem))

    def act(self, problem: ArmsProblem, state: UCBState, now: Round) -> tuple[Array, UCBState]:
        return best_of(state.means.upper, state.priority), state

    @weighted
    def update(
        self, problem: ArmsProblem, state: UCBState, now: Round, action: Array, feedback: Feedback
    ) -> UCBState:
        return state._replace(means=self._learn(problem, state.means, action, feedback, now.weight))

    def learn_row(self, problem: ArmsProblem, state: UCBState, row: OfflineRows) -> UCBState:
        means = self._learn(problem, state.means, row.actions, row.feedback, row.used)
        return state._replace(means=means)

    def regret_bound(self, problem: ArmsProblem, rounds: Array) -> tuple[Array, Array]:
        """A first pull costs at most the range of the means, and a later one twice its width."""
        arms = self.unknown_arms(problem)
        if problem.offline_rows is not None:
            rounds += jnp.sum(problem.offline_rows.used.astype(float))
        first_pulls = arms * (problem.highest - problem.lowest)
        return 2 * jnp.sqrt(arms * self.psi(problem)(rounds)), first_pulls

    def _learn(
        self, problem: ArmsProblem, means: ArmMeans, arm: Array, feedback: Feedback, times: Weight
    ) -> ArmMeans:
        wanted = ~problem.is_baseline(arm) if self.knows_baseline(problem) else True
        return means.update(problem, self.psi(problem), arm, feedback.reward, times, wanted)

    def _empty_means(self, problem: ArmsProblem) -> ArmMeans:
        return ArmMeans.empty(problem, self.knows_baseline(problem))._replace(lower=None)
