"""The budget that every conservative environment keeps."""

import abc
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandit.elementary import may_fuse
from jaxbandit.fields import Numeric, number
from jaxbandit.numerics import Sum
from jaxbandit.protocol import Environment

# A budget counts as zero within this many rounding steps of t V0, the size of its two sides.
_ROUNDING_STEPS = 4
# Means computed from a user's arrays may pass the ends of reward_range by this share of it.
_RANGE_SLACK = 1e-6


class Ledger(NamedTuple):
    """The account of one trial."""

    budget: Sum
    """The values played so far, less (1 - alpha) t V0."""
    rounding: Array
    """How far below zero rounding alone could have taken the budget."""
    baseline_rounds: Array

    @property
    def overdrawn(self) -> Array:
        """Whether the constraint is broken. A NaN budget counts as broken."""
        return ~(self.budget.value >= -self.rounding)

    @may_fuse
    def record(self, value: Array, baseline: Array, alpha: Array, deferred: Array) -> "Ledger":
        """Add a round worth `value`, in which the baseline was worth `baseline`."""
        return Ledger(
            self.budget.add((value - baseline) + alpha * baseline),
            self.rounding + _ROUNDING_STEPS * jnp.finfo(value.dtype).eps * jnp.abs(baseline),
            self.baseline_rounds + deferred.astype(jnp.int32),
        )


class ConservativeEnvironment(Environment):
    """Requires V(a_1) + ... + V(a_t) >= (1 - alpha) t V0 at every round t.

    V is the exact value of the action played and V0 is the baseline's. Results gain `budget`, the
    left side less the right, and `baseline_rounds`.
    """

    alpha: Numeric = number(0.1, above=0, at_most=1)
    reward_range: Numeric = number((0.0, 1.0), ndim=1)

    @property
    @abc.abstractmethod
    def baseline_value(self) -> float:
        """V0."""

    @property
    @abc.abstractmethod
    def optimal_value(self) -> float:
        """V*."""

    @property
    def gap(self) -> float:
        """V* - V0, as `BudgetExploration` takes it."""
        return max(self.optimal_value - self.baseline_value, 0.0)

    def init(self) -> Ledger:
        return Ledger(Sum.of(0.0), jnp.zeros(()), jnp.zeros((), jnp.int32))

    def metrics(self, state: Ledger) -> dict[str, Array]:
        budget = state.budget.value
        return {
            "budget": jnp.where(state.overdrawn, budget, jnp.maximum(budget, 0)),
            "baseline_rounds": state.baseline_rounds,
        }

    def _coin(self, mean: Array, uniform: Array) -> Array:
        """A reward with the given mean, at one of the two ends of `reward_range`."""
        low, high = self.reward_range
        return jnp.where(low + (high - low) * uniform < mean, high, low)

    def _check_rewards(self, name: str, means: Any) -> None:
        if self.reward_range.shape != (2,) or self.reward_range[0] >= self.reward_range[1]:
            raise ValueError(
                f"reward_range must be (low, high) with low < high; got {self.reward_range}."
            )
        low, high = self.reward_range
        slack = _RANGE_SLACK * (high - low)
        if np.min(means) < low - slack or np.max(means) > high + slack:
            raise ValueError(
                f"{name} run from {np.min(means):.6g} to {np.max(means):.6g}, outside "
                f"reward_range=({low:g}, {high:g}). Rescale them or widen reward_range."
            )

    def _check_baseline_value(self) -> None:
        if (value := self.baseline_value) <= 0:
            raise ValueError(
                f"baseline is worth {value:.6g}, so playing it earns no budget to explore with. "
                "Choose a baseline whose value is above 0, or add a constant to the rewards."
            )
