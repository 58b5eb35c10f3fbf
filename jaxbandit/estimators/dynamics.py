"""Estimates of an MDP's rewards and transitions. Their size does not grow with the episodes seen.

Rewards are in the unit range of `MDPProblem.unit_rewards`.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxbandit.estimators.least_squares import LeastSquares
from jaxbandit.facts.mdp import Episode, LinearMDPProblem, MDPProblem
from jaxbandit.numerics import Sum, matmul, norm, take, weigh
from jaxbandit.protocol import Weight


class EstimatedMDP(NamedTuple):
    """An estimated MDP. Each table has shape (S, A)."""

    reward: Array
    expect: Callable[[Array], Array]
    """From a function of the next state, (S,), to its estimated mean."""
    uncertainty: Array
    """1 / sqrt(visits), or |phi|_(G^-1)."""


class Widths(NamedTuple):
    """With probability 1 - delta, no `EstimatedMDP` ever overestimates by more than these."""

    reward: Array
    expect: Array
    """For every function of the next state with values in [0, 1], even one chosen from the data."""


class Visits(NamedTuple):
    """The counts of a tabular MDP."""

    moves: Array
    """(S A S,): how often each state and action led to each next state."""
    rewards: Sum

    @classmethod
    def empty(cls, problem: MDPProblem) -> "Visits":
        """The counts before any data."""
        pairs = problem.states * problem.actions
        return cls(jnp.zeros(pairs * problem.states, jnp.int32), Sum.of(jnp.zeros(pairs)))

    def update(self, problem: MDPProblem, episode: Episode, times: Weight = 1) -> "Visits":
        """Add an episode so many times."""
        pairs = episode.states[:-1] * problem.actions + episode.actions
        moves = self.moves.at[pairs * problem.states + episode.states[1:]].add(
            jnp.asarray(times, jnp.int32), mode="clip", wrap_negative_indices=False
        )
        paid = weigh(times, problem.unit_rewards(episode.rewards))
        visited = jnp.arange(len(self.rewards.value), dtype=pairs.dtype)[:, None] == pairs[None]
        return Visits(moves, self.rewards.add(jnp.sum(jnp.where(visited, paid[None], 0), axis=1)))

    def fit(self, problem: MDPProblem) -> EstimatedMDP:
        """Averages. A pair that was never tried has zeros, and the uncertainty of one visit."""
        share = 1 / jnp.maximum(self.counts(problem), 1)
        transitions = self._table(problem) * share[..., None]
        reward = self.rewards.value.reshape(share.shape) * share
        return EstimatedMDP(reward, lambda values: matmul(transitions, values), jnp.sqrt(share))

    def counts(self, problem: MDPProblem) -> Array:
        """(S, A): how often each pair was tried."""
        return jnp.sum(self._table(problem), axis=-1)

    def widths(self, problem: MDPProblem, delta: Array) -> Widths:
        """Hoeffding's bound, in a union over pairs, counts and sets of next states."""
        n = jnp.maximum(self.counts(problem), 1)
        log_term = jnp.log(n * (n + 1)) + jnp.log(2 * n.size / delta)
        sets = problem.states * math.log(2)
        return Widths(jnp.sqrt(log_term / (2 * n)), jnp.sqrt((log_term + sets) / (2 * n)))

    def _table(self, problem: MDPProblem) -> Array:
        return self.moves.reshape(problem.states, problem.actions, -1).astype(float)


class Regression(NamedTuple):
    """A ridge regression of the reward, and of each next state's indicator, on the features.

    The regression of any V(next state) is then a weighted sum of these, with no pass over the past.
    """

    ridge: LeastSquares

    @classmethod
    def empty(cls, problem: MDPProblem, regularization: Any, log_det: bool) -> "Regression":
        """The regression before any data."""
        dimension = problem.feature_table.shape[-1]
        return cls(LeastSquares.empty(dimension, 1 + problem.states, regularization, log_det))

    def update(self, problem: MDPProblem, episode: Episode, times: Weight = 1) -> "Regression":
        """Add an episode so many times."""
        table = problem.feature_table.reshape(problem.states * problem.actions, -1)

        def add(ridge: LeastSquares, step: tuple[Array, Array, Array]) -> tuple[LeastSquares, None]:
            pair, reward, reached = step
            targets = jnp.concatenate([reward[None], jax.nn.one_hot(reached, problem.states)])
            return ridge.update(take(table, pair), targets, times)[0], None

        pairs = episode.states[:-1] * problem.actions + episode.actions
        steps = pairs, problem.unit_rewards(episode.rewards), episode.states[1:]
        return Regression(lax.scan(add, self.ridge, steps)[0])

    def fit(self, problem: MDPProblem) -> EstimatedMDP:
        """The regression at every state and action."""
        features, weights = problem.feature_table, self.ridge.weights.value
        return EstimatedMDP(
            matmul(features, weights[0]),
            lambda values: matmul(features, matmul(values, weights[1:])),
            norm(matmul(features, self.ridge.root.value)),
        )

    def widths(self, problem: LinearMDPProblem, delta: Array, regularization: Any) -> Widths:
        """The self-normalised bound, in a union over sets of next states."""
        assert self.ridge.log_det is not None
        log_term = self.ridge.log_det.value + 2 * jnp.log(2 / delta)
        sets = 2 * problem.states * math.log(2)
        bias = jnp.sqrt(regularization) * problem.norm_bound
        uncertainty = self.fit(problem).uncertainty
        return Widths(
            (jnp.sqrt(log_term) / 2 + bias) * uncertainty,
            (jnp.sqrt(log_term + sets) / 2 + bias) * uncertainty,
        )
