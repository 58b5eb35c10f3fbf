"""Problems that say what a round's feedback must be, so that real observations can be checked."""

import numpy as np

from jaxbandit.fields import Numeric
from jaxbandit.protocol import Problem

# Rounding may carry a reward past the ends of its range by this share of the range.
_RANGE_SLACK = 1e-6


class StandardProblem(Problem):
    """A problem whose feedback is rewards and perhaps costs, and whose only context is its arms.

    Any other `Problem` may have contexts and feedback of any form, so nothing checks them.
    """

    @property
    def cost_shape(self) -> tuple[int, ...] | None:
        """The shape of one round's cost, or None if there is no cost."""
        return None

    @property
    def reward_limits(self) -> tuple[Numeric, Numeric] | None:
        """The lowest and the highest reward that can be observed, or None if noise is unbounded."""
        return None


def within(values: Numeric, limits: Numeric) -> bool:
    """Whether all `values` lie between the two `limits`, up to rounding."""
    low, high = limits
    slack = _RANGE_SLACK * (high - low)
    return bool(low - slack <= np.min(values) and np.max(values) <= high + slack)
