"""Choosing the standard units in which safe agents see a user's rewards and costs.

A safe agent has one noise scale and one norm bound for the reward and all costs, so it cannot
take dollars for one and a probability for another. Each is measured from the safe arm's, in a
unit that makes its parameter no longer than 1 and its noise no larger than the shared scale.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxbandit.actions import ActionSet
from jaxbandit.data.features import LONGEST
from jaxbandit.envs.safe.base import SafeEnvironment
from jaxbandit.envs.safe.linear import SafeLinear
from jaxbandit.facts import checks
from jaxbandit.fields import Numeric, number
from jaxbandit.units import Units


class InUserUnits(SafeEnvironment):
    """A safe problem whose fields and regret are in the user's units.

    The parameters apply to features that are 0 at the safe arm and no longer than 1.
    """

    theta: Numeric = number(ndim=1)
    gamma: Numeric = number(ndim=(1, 2))
    threshold: Numeric = number(ndim=(0, 1))
    safe_reward: Numeric = number()
    safe_cost: Numeric = number(ndim=(0, 1))
    noise: Numeric = number(at_least=0)
    cost_noise: Numeric = number(ndim=(0, 1), at_least=0)
    norm_bound: Numeric = number(1.0, at_least=1)

    def validate(self) -> None:
        for name in ("threshold", "cost_noise"):
            checks.check_per_constraint(name, getattr(self, name), self.safe_cost.shape)
        checks.room_under(self.threshold, self.safe_cost, "safe_arm costs")

    @property
    def units(self) -> Units:
        xp = self._arrays
        unit = xp.maximum(xp.linalg.norm(self.theta), self.noise / self._agent_noise)
        return Units(self.safe_reward, xp.where(unit > 0, unit, 1), self.safe_cost, self._cost_unit)

    def _standard_on(self, actions: ActionSet, length: Numeric) -> SafeLinear:
        """The linear model in the agents' units, on `actions` that are scaled to `length`."""
        units = self.units
        return SafeLinear(
            actions,
            self.theta / (units.reward_unit * length),
            self.gamma / (units.cost_unit * length)[..., None],
            self._agent_threshold,
            self._agent_noise,
            norm_bound=self._agent_bound,
        )

    @property
    def _arrays(self) -> Any:
        """NumPy where the values are known, which keeps them in float64."""
        known = all(isinstance(leaf, np.ndarray) for leaf in jax.tree.leaves(self))
        return np if known else jnp

    @property
    def _cost_unit(self) -> Numeric:
        length = self._arrays.linalg.norm(self.gamma, axis=-1)
        return self._arrays.maximum(length, self.threshold - self.safe_cost)

    @property
    def _agent_noise(self) -> Numeric:
        # The costs set it, because their width decides what can be certified.
        return self._arrays.maximum((self.cost_noise / self._cost_unit).max(), 1 / LONGEST)

    @property
    def _length(self) -> Numeric:
        """The longest feature that agents see: see `balanced_length`."""
        return self._arrays.maximum(1, 1 / self._agent_noise)

    @property
    def _agent_bound(self) -> Numeric:
        # The margin is for rounding.
        return self.norm_bound * (1 + 1e-6) / self._length

    @property
    def _agent_threshold(self) -> Numeric:
        return (self.threshold - self.safe_cost) / self._cost_unit

    def _reward_bound(self, gains: Numeric) -> Any:
        """The agents' bound on rewards, from each arm's mean less the safe arm's.

        Bonuses grow with it, and in standard units the usual bound of 1 can be far too large.
        """
        largest = jnp.max(jnp.abs(gains)) * self.norm_bound / self.units.reward_unit
        return jnp.where(largest > 0, largest, 1)

    @property
    def _safe_share(self) -> float:
        """The share of the way to any arm that is known to be safe at the start."""
        return self._agent_threshold.min() / (self._agent_bound * self._length)
