"""The probability with which an agent chooses each arm."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxbandit.engine.keys import with_keys
from jaxbandit.live import steps
from jaxbandit.live.player import Player
from jaxbandit.numerics import full_precision
from jaxbandit.protocol import State

DRAWS = 10_000
_AT_ONCE = 250


def is_random(player: Player, state: State) -> bool:
    """Whether the agent draws noise, or keeps a key of `jax.random` in its state."""
    return any(player.agent.draws(player.problem)) or any(map(_is_key, jax.tree.leaves(state)))


def of_arms(player: Player, state: State, choice: steps.Choice) -> np.ndarray:
    """Each arm's share of `DRAWS` choices in `state`. One is `choice`, so its share is never 0."""
    arms = np.atleast_1d(choice.action)
    if is_random(player, state):
        arms = np.append(arms, player(_other_choices, state, choice.moment))
    return np.array([np.mean(arms == arm) for arm in range(len(player.labels or ()))])


@full_precision
def _other_choices(setup: steps.Setup, state: State, moment: steps.Moment) -> Array:
    agent, problem, _ = setup

    def choose(trial: Array) -> Array:
        other = jax.tree.map(lambda x: jax.random.fold_in(x, trial) if _is_key(x) else x, state)
        return agent.act(problem, with_keys(other), steps.round_of(setup, moment, trial))[0]

    return lax.map(choose, jnp.arange(1, DRAWS, dtype=jnp.uint32), batch_size=_AT_ONCE)


def _is_key(leaf: Any) -> bool:
    """Whether it looks like the key that `init` is given, or like the bits of a typed one."""
    return leaf.dtype == np.uint32 and leaf.shape == (2,)
