"""Lower bounds on the total value of past rounds, from their observed returns alone.

They need no model, so they hold for every learner. The proofs are in docs/conservative-proofs.md.
"""

import math
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandit.facts.conservative import ConservativeProblem
from jaxbandit.numerics import Sum

# ln(1 + x) >= x - _CURVATURE x^2 for all x >= -1/2.
_CURVATURE = 4 * math.log(2) - 2
_BETS = 16


def hoeffding_width(noise: Array, rounds: Array, delta: Array) -> Array:
    """sigma sqrt(2 n ln(n (n + 1) / delta)), which n sub-Gaussian terms exceed for no n."""
    n = jnp.maximum(rounds, 1).astype(float)
    return noise * jnp.sqrt(2 * n * (jnp.log(n * (n + 1)) - jnp.log(delta)))


class Returns(NamedTuple):
    """Sums of Y = return - (1 - alpha) V0, which is what a round seemed to add to the budget."""

    rounds: Array
    surplus: Sum
    squares: Sum

    @classmethod
    def empty(cls) -> "Returns":
        """The sums before any data."""
        return cls(jnp.zeros((), jnp.int32), Sum.of(0.0), Sum.of(0.0))

    def update(self, problem: ConservativeProblem, reward: Array, observed: Any) -> "Returns":
        """Add one round's return, or nothing if it is not `observed`."""
        surplus = jnp.where(observed, reward - _required(problem), 0)
        rounds = self.rounds + jnp.asarray(observed, jnp.int32)
        return Returns(rounds, self.surplus.add(surplus), self.squares.add(surplus**2))

    def total(self, problem: ConservativeProblem) -> Array:
        """The sum of returns."""
        return self.surplus.value + self.rounds.astype(float) * _required(problem)

    def hoeffding(self, problem: ConservativeProblem, delta: Array) -> Array:
        """The sum of returns, less `hoeffding_width`."""
        return self._less(problem, hoeffding_width(problem.noise, self.rounds, delta))

    def bernstein(self, problem: ConservativeProblem, delta: Array) -> Array:
        """The sum of returns, less the least over 16 bets b of c b sum(Y^2) + ln(16 / delta) / b.

        It needs returns that are never below `problem.lowest`.
        """
        largest = 0.5 / jnp.maximum(problem.worst_loss, problem.baseline_value)
        bets = largest * 0.5 ** np.arange(_BETS)
        widths = _CURVATURE * bets * self.squares.value + jnp.log(_BETS / delta) / bets
        return self._less(problem, jnp.min(widths))

    def _less(self, problem: ConservativeProblem, width: Array) -> Array:
        n = self.rounds.astype(float)
        return jnp.maximum(self.surplus.value - width + n * _required(problem), n * problem.lowest)


def _required(problem: ConservativeProblem) -> Array:
    return problem.baseline_value - problem.income
