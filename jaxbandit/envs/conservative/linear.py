"""A conservative linear bandit."""

from collections.abc import Hashable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandit.actions.base import ActionSet
from jaxbandit.actions.finite import Finite
from jaxbandit.envs.conservative.bandit import ConservativeBandit
from jaxbandit.facts.conservative import ConservativeLinearProblem
from jaxbandit.fields import Numeric, number
from jaxbandit.protocol import Draws, Noise


class ConservativeLinear(ConservativeBandit):
    """Arms with mean reward theta . x, which must sum to at least (1 - alpha) t V0 at every t.

    Args:
        actions: A (K, d) array-like of arms, or a `jb.actions.Finite`.
        theta: The reward parameter.
        baseline: The baseline arm, by position or by a label that is a string. Its mean is V0.
        alpha: The share of the baseline's value that may be lost, in (0, 1].
        noise: The standard deviation of the Gaussian noise on rewards.
        norm_bound: The public bound S on the length of theta; sqrt(d) by default.
        reward_range: Public bounds (low, high) on the means.
        labels: A distinct name for each arm, for results and plots.

    >>> ConservativeLinear([[1, 0], [0, 1], [0.5, 0.5]], theta=[0.75, 0.25], baseline=2).gap
    0.25
    """

    actions: Any  # type: ignore[misc]
    theta: Numeric = number(ndim=1, kw_only=False)
    noise: Numeric = number(1.0, at_least=0)
    norm_bound: Numeric = number(None, above=0)

    def __post_init__(self) -> None:
        if not isinstance(self.actions, ActionSet):
            object.__setattr__(self, "actions", Finite(self.actions))
        if not isinstance(self.actions, Finite):
            raise TypeError(
                f"actions must be a (K, d) array or a Finite; got a {type(self.actions).__name__}."
            )
        super().__post_init__()

    def validate(self) -> None:
        if len(self.theta) != self.actions.dimension:
            raise ValueError(
                f"theta has {len(self.theta)} entries but the arms have {self.actions.dimension} "
                "features; give one entry per feature."
            )
        if (length := np.linalg.norm(self.theta)) > self._norm_bound * (1 + 1e-7):
            raise ValueError(
                f"theta has length {length:.6g}, above norm_bound={self._norm_bound:.6g}, so the "
                "confidence widths would not hold. Raise norm_bound to that length or more."
            )
        self._check_arms("The means actions @ theta")

    @property
    def arm_labels(self) -> tuple[Hashable, ...]:
        return tuple(self.labels or self.actions.arm_labels)

    def problem(self, horizon: Any) -> ConservativeLinearProblem:
        return ConservativeLinearProblem(
            **self._public_facts(horizon),
            noise=jnp.asarray(self.noise),
            bounded=False,
            actions=self.actions,
            norm_bound=jnp.asarray(self._norm_bound, float),
            feature_bound=jnp.maximum(1, self.actions.longest()),
        )

    def draws(self) -> Draws:
        return Draws(normal=1)

    @property
    def _norm_bound(self) -> Numeric:
        return self.actions.dimension**0.5 if self.norm_bound is None else self.norm_bound

    def _means(self) -> Numeric:
        return (self.actions.arms * self.theta[None]).sum(axis=1)

    def _reward(self, mean: Array, noise: Noise) -> Array:
        return mean + self.noise * noise.normal[0]
