"""The part of the budget that comes from the baseline: all but the value of exploration.

It is alpha times the baseline's value in its own rounds, less 1 - alpha times the value that it
would have had in the exploratory rounds, the current one included.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxbandit.agents.conservative.estimates.returns import Returns, hoeffding_width
from jaxbandit.elementary import may_fuse
from jaxbandit.problems.conservative import ConservativeProblem


class ExactCredit(NamedTuple):
    """For a baseline that is worth V0 in every round."""

    explored: Array

    @may_fuse
    def value(self, problem: ConservativeProblem, t: Array, delta: Array) -> Array:
        """The credit if round `t` explores."""
        return problem.credit(t, self.explored + 1)

    def update(self, problem: ConservativeProblem, reward: Array, explored: Array) -> "ExactCredit":
        """Add one round."""
        return ExactCredit(self.explored + explored)


class EstimatedCredit(NamedTuple):
    """For a baseline whose value depends on the context, and is known only on average."""

    baseline: Returns

    @may_fuse
    def value(self, problem: ConservativeProblem, t: Array, delta: Array) -> Array:
        """A lower bound on the credit if round `t` explores."""
        earned = self.baseline.hoeffding(problem, delta / 2)
        width = hoeffding_width((problem.highest - problem.lowest) / 2, t, delta / 2)
        in_all_rounds = t * problem.baseline_value + width
        forgone = jnp.minimum((t - self.baseline.rounds) * problem.highest, in_all_rounds - earned)
        return problem.alpha * earned - (1 - problem.alpha) * forgone

    def update(
        self, problem: ConservativeProblem, reward: Array, explored: Array
    ) -> "EstimatedCredit":
        """Add one round."""
        return EstimatedCredit(self.baseline.update(problem, reward, ~explored))
