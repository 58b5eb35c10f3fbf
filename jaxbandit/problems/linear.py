"""Linear bandits, with and without a hard constraint."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxbandit.elementary import may_fuse
from jaxbandit.estimation.model import Belief
from jaxbandit.protocol import Problem


class LinearProblem(Problem):
    """The mean reward of an action is theta . x, for an unknown theta."""

    actions: Any
    """An `ActionSet`. Where there are contexts, `actions.given(context)` is the round's."""
    noise: Array
    """sigma: the feedback is sigma-sub-Gaussian about its mean."""
    norm_bound: Array
    """S: no unknown parameter vector is longer."""
    feature_bound: Array
    """L: no feature vector is longer."""


class SafeProblem(LinearProblem):
    """A linear bandit in which every action must have a mean cost gamma . x <= threshold."""

    threshold: Array
    """tau: one number, or one for each of several constraints."""
    reward_bound: Array
    """The best safe action's mean reward is at most this. It scales exploration bonuses."""

    @property
    def least_threshold(self) -> Array:
        """The smallest threshold, which is the one that an exploration bonus must allow for."""
        return jnp.min(self.threshold) if self.threshold.ndim else self.threshold

    @property
    def safe_radius(self) -> Array:
        """tau / S: an action no longer than this is safe whatever gamma is."""
        return self.least_threshold / self.norm_bound

    @may_fuse
    def certified(self, belief: Belief) -> Array:
        """Which actions are safe whenever the confidence widths hold."""
        threshold = self._threshold_like(belief)
        too_short_to_harm = self._each(belief.norm) * self.norm_bound <= threshold * (
            1 + 2 * jnp.finfo(belief.norm.dtype).eps
        )
        limit = jnp.where(too_short_to_harm, jnp.inf, threshold)
        return self._every(belief.cost + self._each(belief.width) <= limit)

    @may_fuse
    def certified_load(self, belief: Belief) -> Array:
        """The largest share of a threshold that each action might use. Up to 1 is certified."""
        estimated = belief.cost + self._each(belief.width)
        return self._share(
            belief, jnp.minimum(estimated, self._each(belief.norm) * self.norm_bound)
        )

    @may_fuse
    def plausible(self, belief: Belief) -> Array:
        """Which actions the data have not shown to be unsafe."""
        return self._every(belief.cost - self._each(belief.width) <= self._threshold_like(belief))

    def plausible_load(self, belief: Belief) -> Array:
        """The share of a threshold that each action surely uses. Up to 1 is plausible."""
        return self._share(belief, belief.cost - self._each(belief.width))

    # With one constraint these add no axis, and so no work.

    def _each(self, values: Array) -> Array:
        return values[None] if self.threshold.ndim else values

    def _every(self, flags: Array) -> Array:
        return jnp.all(flags, axis=0) if self.threshold.ndim else flags

    def _threshold_like(self, belief: Belief) -> Array:
        if not self.threshold.ndim:
            return self.threshold
        return self.threshold.reshape(-1, *[1] * belief.norm.ndim)

    def _share(self, belief: Belief, cost: Array) -> Array:
        share = cost * (1 / self._threshold_like(belief))
        return jnp.max(share, axis=0) if self.threshold.ndim else share


class BestSafeAction(NamedTuple):
    """The oracle's action: it asks the environment to play the best safe action, whichever it is.

    The truth never leaves the environment. And since every action of a run has the same type, an
    agent cannot ask in some rounds and use the answer in others.
    """
