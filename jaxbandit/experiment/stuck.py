"""Telling the user, before a run, that no agent which keeps the constraint can leave the start."""

import warnings

import numpy as np

from jaxbandit.envs import SafeLinear
from jaxbandit.envs.conservative.episodic import EpisodicEnvironment
from jaxbandit.envs.logged import Logged
from jaxbandit.envs.wrapper import Wrapper, innermost
from jaxbandit.experiment.gain import steady
from jaxbandit.experiment.variants import Variants
from jaxbandit.protocol import Environment
from jaxbandit.theory.safe.diagnosis import cannot_leave_the_start

# Looking at an instance takes about as long as building it.
_MOST_LOOKED_AT = 64
# A shorter run is a rehearsal, which nobody expects to get anywhere.
_FEWEST_ROUNDS = 100


def warn_if_stuck(envs: Variants, horizon: int) -> None:
    """Warn of the first such environment, among all or an even sample of many."""
    for row in np.linspace(0, len(envs) - 1, min(len(envs), _MOST_LOOKED_AT), dtype=int):
        if obstacle := _obstacle(envs[row], max(horizon, _FEWEST_ROUNDS)):
            where = envs.name_of(row)
            warnings.warn(f"With {where}: {obstacle}" if where else obstacle, stacklevel=3)
            return


def _obstacle(env: Environment, horizon: int) -> str | None:
    if _has_log(env):
        return None
    if isinstance(safe := innermost(env), SafeLinear) and cannot_leave_the_start(safe):
        return (
            "No safe agent can ever leave the actions that are safe at the start, though better "
            "safe ones exist: the start teaches too little about them. Add actions nearer to the "
            "safe one, or lower norm_bound. jb.theory.diagnose(env) has the details."
        )
    if (conservative := steady(env)) is not None:
        steps = conservative.episode_length if isinstance(conservative, EpisodicEnvironment) else 1
        value = conservative.baseline_value
        first = (value - steps * conservative.reward_range[0]) / (conservative.alpha * value)
        if first > horizon:
            return (
                f"No conservative agent can leave the baseline before round {first:,.0f}, when the "
                "budget first covers the lowest reward. Raise horizon, alpha or the low end of "
                "reward_range."
            )
    return None


def _has_log(env: Environment) -> bool:
    return isinstance(env, Logged) or (isinstance(env, Wrapper) and _has_log(env.env))
