"""One trial, round by round. Every engine compiles these functions and nothing else."""

import dataclasses
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxbandit.engine.keys import keys_as_data, with_keys
from jaxbandit.engine.noise import Stream, Words, draw, init_key, trial_key
from jaxbandit.engine.stability import require_pair, require_unchanged
from jaxbandit.numerics import Sum
from jaxbandit.protocol import Action, Agent, Environment, Noise, Outcome, Round, State


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Version:
    """A part of a pytree's structure, so that code compiled for another version is not reused."""

    name: Hashable


class Job(NamedTuple):
    """All that determines one trial."""

    agent: Agent
    env: Environment
    horizon: Any
    seed: Any
    instance: Any
    trial: Any
    version: Version | None = None


class Carry(NamedTuple):
    """All that one trial carries from round to round."""

    agent: State
    env: State
    regret: Sum
    violations: Array
    pulls: Array | None


class Record(NamedTuple):
    """The totals at a checkpoint."""

    regret: Array
    violations: Array
    metrics: dict[str, Array]


class Step(NamedTuple):
    """What happened in one round."""

    action: Action
    outcome: Outcome


class RoundInput(NamedTuple):
    """A round's number and noise, which do not depend on what the agent did."""

    t: Array
    env: Noise
    agent: Noise


Play = Callable[[Carry, RoundInput], tuple[Carry, Step]]
Inputs = Callable[[Array], RoundInput]
# Plays rounds first + 1 to last. An engine may bring its own, with the same result.
Loop = Callable[[Play, Inputs, Carry, Array, Array], Carry]


def start(job: Job) -> tuple[Carry, dict[str, Array]]:
    """The carry before the first round, and the agent's requirements."""
    problem, labels = job.env.problem(job.horizon), job.env.arm_labels
    carry = Carry(
        agent=job.agent.init(problem, init_key(_key(job))),
        env=job.env.init(),
        regret=Sum.of(0.0),
        violations=jnp.zeros((), jnp.int32),
        pulls=None if labels is None else jnp.zeros(len(labels), jnp.int32),
    )
    return jax.tree.map(jnp.asarray, keys_as_data(carry)), job.agent.requirements(problem)


def play_round(job: Job, carry: Carry, given: RoundInput) -> tuple[Carry, Step]:
    """One round: context, action, outcome, learning and the running totals."""
    agent, env, before = job.agent, job.env, with_keys(carry)
    key = init_key(_key(job), Stream.ENVIRONMENT_KEY)
    given = given._replace(env=given.env._replace(t=given.t, trial_key=key))
    # Users' own `@` must not fall to TF32 or bfloat16 either.
    with jax.default_matmul_precision("highest"):
        problem = env.problem(job.horizon)
        now = Round(given.t, env.context(before.env, given.env), given.agent)
        action, state = require_pair(agent, "act", "action", agent.act(problem, before.agent, now))
        stepped = env.step(before.env, action, given.env)
        outcome, env_state = require_pair(env, "step", "outcome", stepped)
        state = agent.update(problem, state, now, action, outcome.feedback)
    state, env_state = keys_as_data((state, env_state))
    require_unchanged(agent, "update", carry.agent, state)
    require_unchanged(env, "step", carry.env, env_state)
    pulls = carry.pulls
    if pulls is not None:
        pulls = pulls.at[outcome.arm].add(1, wrap_negative_indices=False)
    violations = carry.violations + jnp.asarray(outcome.violated, jnp.int32)
    after = Carry(state, env_state, carry.regret.add(outcome.regret), violations, pulls)
    return after, Step(action, outcome)


def round_inputs(job: Job) -> Inputs:
    """The function from a round's number to its noise."""
    key = _key(job)
    env_draws, agent_draws = job.env.draws(), job.agent.draws(job.env.problem(job.horizon))
    return lambda t: RoundInput(
        t, draw(key, Stream.ENVIRONMENT, t, env_draws), draw(key, Stream.AGENT, t, agent_draws)
    )


def plain_loop(play: Play, inputs: Inputs, carry: Carry, first: Array, last: Array) -> Carry:
    """The `Loop` that draws each round's noise just before playing it."""
    return lax.fori_loop(first, last, lambda t, carry: play(carry, inputs(t + 1))[0], carry)


def advance(
    job: Job, carry: Carry, first: Array, ends: Array, loop: Loop = plain_loop
) -> tuple[Carry, Record]:
    """Continue after round `first`, and record the totals after each round in `ends`."""
    play, inputs = partial(play_round, job), round_inputs(job)

    def segment(state: tuple[Carry, Array], end: Array) -> tuple[tuple[Carry, Array], Record]:
        carry = loop(play, inputs, state[0], state[1], end)
        return (carry, end), record(job, carry)

    (carry, _), records = lax.scan(segment, (carry, first), ends)
    return carry, records


def record(job: Job, carry: Carry) -> Record:
    """The totals so far."""
    metrics = jax.tree.map(jnp.asarray, job.env.metrics(with_keys(carry.env)))
    return Record(carry.regret.value, carry.violations, metrics)


def has_failed(carry: Carry) -> Any:
    """For one trial or for each of a batch, whether it has turned non-finite."""
    failed = ~(abs(carry.regret.value) < np.inf)
    for leaf in jax.tree.leaves(carry.agent):
        # An agent may well keep an infinity, such as the index of an untried arm.
        failed |= (leaf != leaf).any(axis=tuple(range(failed.ndim, leaf.ndim)))
    return failed


def _key(job: Job) -> Words:
    return trial_key(job.seed, job.instance, job.trial)
