"""One trial as a pure function, for the user's own `jit` and `vmap`."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandit.engine import trial as one_trial
from jaxbandit.engine.callback import fuse
from jaxbandit.engine.fused import loop_ahead
from jaxbandit.engine.tuning import blocked_loop
from jaxbandit.engine.user_code import stamped
from jaxbandit.fields import choose, whole
from jaxbandit.protocol import Agent, Environment, State


class Rollout(NamedTuple):
    """One trial's totals at each checkpoint `t`, and its end state."""

    t: Array
    regret: Array
    violations: Array
    metrics: dict[str, Array]
    pulls: Array | None
    state: State


def rollout(
    agent: Agent,
    env: Environment,
    horizon: int,
    *,
    seed: Any = 0,
    trial: Any = 0,
    instance: Any = 0,
    checkpoints: int = 100,
    engine: str = "scan",
) -> Rollout:
    """Run one trial. It faces the same noise as that trial of `simulate`.

    Args:
        agent, env: They may be traced, and built inside the user's `jit` or `vmap`.
        horizon: The number of rounds.
        seed, trial, instance: Whole numbers that determine the noise. They may be traced.
        checkpoints: How many evenly spaced rounds to record.
        engine: "scan" is pure XLA, for any device. "fused" calls the CPU kernel from inside
            the user's function, with every `vmap` around it as the kernel's batch.

    >>> import jaxbandit as jb
    >>> agent, env = jb.agents.NCSLUCB(iota=0.1), jb.instances.two_axes()
    >>> run = jax.jit(jax.vmap(lambda i: rollout(agent, env, 1000, trial=i).regret))
    >>> run(jnp.arange(8)).shape
    (8, 100)
    """
    for name, value, kind in (("agent", agent, Agent), ("env", env, Environment)):
        if not isinstance(value, kind):
            raise TypeError(f"{name} must be one jb.{kind.__name__}; got {value!r:.80}.")
    horizon = whole("horizon", horizon)
    count = min(whole("checkpoints", checkpoints), horizon)
    ends = (-(-np.arange(1, count + 1) * horizon // count)).astype(np.int32)
    words = map(_word, ("seed", "instance", "trial"), (seed, instance, trial))
    job = stamped(one_trial.Job(agent, env, np.int32(horizon), *words))
    return _compiled(job, ends, choose("engine", engine, ("scan", "fused")))


def _word(name: str, value: Any) -> Any:
    traced = isinstance(value, jax.core.Tracer)
    array = value if isinstance(value, Array) else np.asarray(value)
    if (
        array.shape
        or not jnp.issubdtype(array.dtype, np.integer)
        or not (traced or 0 <= array < 2**32)
    ):
        raise ValueError(f"{name} must be one whole number from 0 to 2**32 - 1; got {value!r:.80}.")
    return array.astype(np.uint32)


def _play(job: one_trial.Job, ends: Array, loop: one_trial.Loop) -> Rollout:
    carry, requirements = one_trial.start(job)
    carry, record = one_trial.advance(job, carry, jnp.int32(0), ends, loop)
    # A traced function cannot raise, so a failed requirement shows as NaN.
    met = jnp.all(jnp.array([True, *requirements.values()]))
    regret = jnp.where(met, record.regret, jnp.nan)
    return Rollout(ends, regret, record.violations, record.metrics, carry.pulls, carry.agent)


_play_fused = functools.partial(_play, loop=loop_ahead)


@functools.partial(jax.jit, static_argnames="engine")
def _compiled(job: one_trial.Job, ends: Array, engine: str) -> Rollout:
    return fuse(_play_fused, job, ends) if engine == "fused" else _play(job, ends, blocked_loop)
