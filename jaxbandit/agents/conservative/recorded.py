"""LCBCE's guard for a replayed table, whose budget counts the recorded rewards.

All that it does not know is what the baseline would have earned in the exploratory rounds. The
proof is in docs/conservative-proofs.md.
"""

import dataclasses
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandit.agents.conservative.reduction import Guard, Proposal
from jaxbandit.estimators.returns import Returns, hoeffding_width
from jaxbandit.protocol import Action, Feedback, SomeProblem

_BETS = 2 * 0.5 ** np.arange(16)


class Tally(NamedTuple):
    """What a `RecordedGuard` knows. A round is closed if it would refuse every other arm."""

    explored: Returns
    baseline: Returns
    closed: Returns
    is_closed: Array
    """Of the current round."""


@dataclasses.dataclass(frozen=True)
class RecordedGuard(Guard):
    """Opens a round before it looks at the row, so that open rounds are a fair sample of rows."""

    problem: SomeProblem
    delta: Array

    def empty(self) -> Tally:
        return Tally(Returns.empty(), Returns.empty(), Returns.empty(), jnp.bool_(False))

    def allows(self, state: Tally, proposal: Proposal) -> tuple[Array, Tally]:
        problem = self.problem
        explored, earned, closed = (returns.total(problem) for returns in state[:3])
        misread = hoeffding_width(problem.reading_noise, proposal.t, self.delta / 4)
        # The proposal, and any round whose feedback is late, counts as exploration at its worst.
        risked = proposal.t - state.baseline.rounds
        explored += (risked - state.explored.rounds).astype(float) * problem.lowest
        in_open_rounds = self._baseline_at_most((proposal.t - state.closed.rounds).astype(float))
        forgone = jnp.minimum(
            risked.astype(float) * problem.highest, in_open_rounds - (earned - closed)
        )
        is_open = explored + problem.alpha * earned - (1 - problem.alpha) * forgone >= misread
        return is_open | problem.is_baseline(proposal.action), state._replace(is_closed=~is_open)

    def update(self, state: Tally, action: Action, feedback: Feedback) -> Tally:
        problem, reward, deferred = self.problem, feedback.reward, self.problem.is_baseline(action)
        return Tally(
            state.explored.update(problem, reward, ~deferred),
            state.baseline.update(problem, reward, deferred),
            state.closed.update(problem, reward, state.is_closed),
            jnp.bool_(False),
        )

    def round_notes(self, state: Tally) -> tuple[Array, ...]:
        return (state.is_closed,)

    def _baseline_at_most(self, rounds: Array) -> Array:
        """Bernstein's bound on the baseline's total over so many independent rows."""
        problem = self.problem
        span = problem.highest - problem.lowest
        share = (problem.baseline_value - problem.lowest) / span
        spread = rounds * share * (1 - share) * (_BETS / (2 - 2 * _BETS / 3))
        width = jnp.min(spread + jnp.log(2 * len(_BETS) / self.delta) / _BETS)
        return rounds * problem.baseline_value + span * width
