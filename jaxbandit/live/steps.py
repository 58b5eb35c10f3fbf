"""The agent's half of a round, with the noise of trial 0 of `simulate`."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxbandit.engine.keys import keys_as_data, with_keys
from jaxbandit.engine.noise import Stream, draw, init_key, trial_key
from jaxbandit.engine.stability import require_pair, require_unchanged
from jaxbandit.live import actions
from jaxbandit.numerics import full_precision
from jaxbandit.protocol import (
    Action,
    Agent,
    Context,
    OfflineRows,
    Problem,
    Round,
    State,
    with_notes,
)

# The agent, the problem and the seed.
Setup = tuple[Agent, Problem, Array]


class Moment(NamedTuple):
    """Where a round stands in the run."""

    t: np.int32
    """Its number among the rounds that were not cancelled before it."""
    draw: np.int32
    """The round of `simulate` whose noise it gets. No two rounds that are played share one."""
    context: Context


class Choice(NamedTuple):
    """All that `update` needs of a round, besides its feedback."""

    moment: Moment
    action: Action
    notes: list[Any]
    """The leaves of the agent's `round_notes`."""


def round_of(setup: Setup, moment: Moment, trial: Any = 0) -> Round:
    """What the agent sees at this moment."""
    agent, problem, seed = setup
    noise = draw(_key(seed, trial), Stream.AGENT, jnp.asarray(moment.draw), agent.draws(problem))
    return Round(jnp.asarray(moment.t), moment.context, noise)


@full_precision
def start(setup: Setup) -> tuple[State, dict[str, Array]]:
    """The state before the first round, and the agent's requirements."""
    agent, problem, seed = setup
    state = keys_as_data(agent.init(problem, init_key(_key(seed))))
    # Without weak types, so that a restored state is compiled for just as a fresh one is.
    state = jax.tree.map(lambda leaf: jnp.asarray(leaf, jnp.result_type(leaf)), state)
    return state, agent.requirements(problem)


@full_precision
def act(setup: Setup, state: State, moment: Moment) -> tuple[Action, list[Array], Array, State]:
    """The round's action, its notes, whether it can be played, and the next state."""
    agent, problem, _ = setup
    chosen = agent.act(problem, with_keys(state), round_of(setup, moment))
    action, state = keys_as_data(require_pair(agent, "act", "action", chosen))
    return action, notes(setup, state), actions.is_playable(problem, moment.context, action), state


def notes(setup: Setup, state: State) -> list[Array]:
    """What the latest `act` left in `state` for its `update`."""
    agent, problem, _ = setup
    return jax.tree.leaves(keys_as_data(agent.round_notes(problem, with_keys(state))))


@full_precision
def update(setup: Setup, state: State, choice: Choice, feedback: Any) -> tuple[State, Array]:
    """The state after the round, and whether its feedback broke it."""
    agent, problem, _ = setup
    noted, now = _noted(setup, state, choice), round_of(setup, choice.moment)
    after = keys_as_data(agent.update(problem, noted, now, choice.action, feedback))
    require_unchanged(agent, "update", state, after)
    return after, _is_broken(state, after, feedback)


@full_precision
def withdraw(setup: Setup, state: State, choice: Choice) -> State:
    """The state without a round that was never played."""
    agent, problem, _ = setup
    noted, now = _noted(setup, state, choice), round_of(setup, choice.moment)
    return keys_as_data(agent.withdraw(problem, noted, now, choice.action))


@full_precision
def learn(setup: Setup, state: State, rows: OfflineRows) -> tuple[State, Array]:
    """The state after the rows of a log, and whether they broke it."""
    agent, problem, _ = setup
    learn_row = partial(agent.learn_row, problem)
    after = lax.scan(lambda state, row: (learn_row(state, row), None), with_keys(state), rows)[0]
    after = keys_as_data(after)
    return after, _is_broken(state, after, (rows.features, rows.feedback))


@full_precision
def locate(setup: Setup, played: Action) -> tuple[Array, Array]:
    """The features of each of these actions of a continuous set, and whether it is in the set."""
    problem: Any = setup[1]
    choices = problem.actions.given(None)
    return jax.vmap(choices.features)(played), jax.vmap(choices.contains)(played)


def _noted(setup: Setup, state: State, choice: Choice) -> State:
    agent, problem, _ = setup
    layout = jax.tree.structure(keys_as_data(agent.round_notes(problem, with_keys(state))))
    own = with_keys(jax.tree.unflatten(layout, choice.notes))
    return with_notes(agent, problem, with_keys(state), own)


def _is_broken(before: State, after: State, data: Any) -> Array:
    """Whether the data overflowed, or left a new NaN in the state."""
    pairs = zip(jax.tree.leaves(before), jax.tree.leaves(after), strict=True)
    # Infinity in a state may be meant, as the index of an arm that is ruled out.
    broken = [jnp.any(jnp.isnan(new) & ~jnp.isnan(old)) for old, new in pairs]
    broken += [~jnp.all(jnp.isfinite(leaf)) for leaf in jax.tree.leaves(data)]
    return jnp.any(jnp.array([False, *broken]))


def _key(seed: Array, trial: Any = 0) -> tuple[Array, Array]:
    return trial_key(seed, jnp.uint32(0), trial)
