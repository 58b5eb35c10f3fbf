"""Handing feedback to an agent: at once, or from a queue where it comes late or in batches."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxbandit.engine.recording import Played
from jaxbandit.numerics import take
from jaxbandit.protocol import (
    Action,
    Agent,
    Context,
    FeedbackDelay,
    Noise,
    Problem,
    Round,
    State,
    with_notes,
)


class Waiting(NamedTuple):
    """All that a round's `update` needs. In the queue, round t has the row t modulo its length."""

    context: Context
    noise: Noise
    action: Action
    feedback: Any
    notes: tuple[Array, ...]


def empty(played: Played, rounds: int) -> Waiting | None:
    """A queue for this many rounds like `played`, if the problem needs one."""
    agent, problem = played.agent, played.problem
    if problem.feedback_delay is None:
        return None
    if rounds < 1:
        raise TypeError(
            "env tells agents of a feedback_delay, so its method longest_wait must say how many "
            "rounds can wait together. jb.envs.Delayed does both."
        )
    noise = Noise(*map(jnp.zeros, agent.draws(problem)))
    notes = agent.round_notes(problem, played.state)
    one = Waiting(played.context, noise, played.action, played.feedback, notes)
    # A power of two makes finding a row one instruction, and lets nearby delays share their code.
    length = 1 << (rounds - 1).bit_length()
    return jax.tree.map(lambda x: jnp.zeros((length, *x.shape), x.dtype), one)


def teach(
    agent: Agent,
    problem: Problem,
    state: State,
    now: Round,
    action: Action,
    feedback: Any,
    queue: Waiting | None,
) -> tuple[State, Waiting | None]:
    """The state after all the feedback that arrives at the end of this round, and the queue."""
    if queue is None or problem.feedback_delay is None:
        return agent.update(problem, state, now, action, feedback), None
    last_row = len(queue.noise.normal) - 1

    def put(table: Array, value: Any) -> Array:
        return lax.dynamic_update_index_in_dim(table, jnp.asarray(value), now.t & last_row, 0)

    def deliver(t: Array, state: State) -> State:
        old = jax.tree.map(lambda table: take(table, t & last_row), queue)
        state = with_notes(agent, problem, state, old.notes)
        then = Round(t, old.context, old.noise)
        return agent.update(problem, state, then, old.action, old.feedback)

    new = Waiting(now.context, now.noise, action, feedback, agent.round_notes(problem, state))
    queue = jax.tree.map(put, queue, new)
    before, after = (_arrived(problem.feedback_delay, t) for t in (now.t - 1, now.t))
    return lax.fori_loop(before + 1, after + 1, deliver, state), queue


def _arrived(delay: FeedbackDelay, t: Array) -> Array:
    """The last round whose feedback has come by the end of round `t`."""
    return lax.div(jnp.maximum(t - delay.rounds, 0), delay.batch) * delay.batch
