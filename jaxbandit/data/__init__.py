"""Environments from the user's own tables, in the user's own units."""

from jaxbandit.data.arms import safe
from jaxbandit.data.budgeted import conservative
from jaxbandit.data.regression import Fit, fit
from jaxbandit.data.replay import conservative_replay, safe_replay

__all__ = ["Fit", "conservative", "conservative_replay", "fit", "safe", "safe_replay"]
