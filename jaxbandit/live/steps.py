"""The agent's half of a round, with the noise of trial 0 of `simulate`."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxbandit.engine.keys import keys_as_data, with_keys
from jaxbandit.engine.noise import Stream, draw, init_key, trial_key
from jaxbandit.engine.stability import require_pair, require_unchanged
from jaxbandit.numerics import full_precision
from jaxbandit.protocol import Action, Agent, Context, Problem, Round, State

# The agent, the problem and the seed.
Setup = tuple[Agent, Problem, Array]


def round_of(setup: Setup, t: Any, context: Context) -> Round:
    """What the agent sees in round `t`."""
    agent, problem, seed = setup
    return Round(t, context, draw(_key(seed), Stream.AGENT, t, agent.draws(problem)))


@full_precision
def start(setup: Setup) -> tuple[State, dict[str, Array]]:
    """The state before the first round, and the agent's requirements."""
    agent, problem, seed = setup
    state = keys_as_data(agent.init(problem, init_key(_key(seed))))
    # Without weak types, so that a restored state is compiled for just as a fresh one is.
    state = jax.tree.map(lambda leaf: jnp.asarray(leaf, jnp.result_type(leaf)), state)
    return state, agent.requirements(problem)


@full_precision
def act(setup: Setup, state: State, t: Any, context: Context) -> tuple[Action, State]:
    """The round's action, and the state that awaits its feedback."""
    agent, problem, _ = setup
    chosen = agent.act(problem, with_keys(state), round_of(setup, t, context))
    return keys_as_data(require_pair(agent, "act", "action", chosen))


@full_precision
def update(
    setup: Setup, state: State, t: Any, context: Context, action: Action, feedback: Any
) -> tuple[State, Array]:
    """The state after the round, and whether the feedback overflowed or left a new NaN in it."""
    agent, problem, _ = setup
    before, state = state, with_keys(state)
    after = agent.update(problem, state, round_of(setup, t, context), action, feedback)
    after = keys_as_data(after)
    require_unchanged(agent, "update", before, after)
    pairs = zip(jax.tree.leaves(before), jax.tree.leaves(after), strict=True)
    # Infinity in a state may be meant, as the index of an arm that is ruled out.
    broken = [jnp.any(jnp.isnan(new) & ~jnp.isnan(old)) for old, new in pairs]
    broken += [~jnp.all(jnp.isfinite(leaf)) for leaf in jax.tree.leaves(feedback)]
    return after, jnp.any(jnp.array([False, *broken]))


def _key(seed: Array) -> tuple[Array, Array]:
    return trial_key(seed, jnp.uint32(0), jnp.uint32(0))
