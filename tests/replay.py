"""Runs the loop that `simulate` runs, and hands its rounds and noise to the NumPy references."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

import jaxbandit as jb
from jaxbandit.engine import trial
from jaxbandit.engine.batch import Batch
from jaxbandit.engine.precision import precision
from jaxbandit.engine.recording import Step
from jaxbandit.engine.select import select
from jaxbandit.testing import play_in_segments

KERNEL = "fused"
"""What plays the rounds unless a test asks for scan. `pytest --cuda` makes it "cuda"."""


def batch_of(agent, env, horizon, trials=1, seed=0):
    one = trial.Job(agent, env, np.int32(horizon), np.uint32(seed), np.uint32(0), np.uint32(0))
    one = one._replace(storage=trial.Storage(env.longest_wait()))
    return Batch.of(one._replace(trial=np.arange(trials, dtype=np.uint32)), one, trials)


def replay(agent, env, horizon, engine="fused", dtype="float32", seed=0):
    """Trial 0: the `Step` and the `RoundInput` of every round, and the final carry."""
    with precision(dtype):
        shapes = jax.eval_shape(_one_round, batch_of(agent, env, horizon).job)
        leaves, structure = jax.tree.flatten(shapes)
        recorder = Recorder(inner=env, tables=tuple(((horizon, *x.shape), x.dtype) for x in leaves))
        batch = batch_of(Telling(inner=agent), recorder, horizon, seed=seed)
        chosen = select(KERNEL if engine == "fused" else engine, batch, horizon).engine
        carry = play_in_segments(chosen, batch, horizon)[0]
    carry = jax.tree.map(lambda values: values[0], carry)
    env_state, tables = carry.env
    return *jax.tree.unflatten(structure, tables), carry._replace(env=env_state)


def _one_round(job):
    job = job._replace(trial=job.trial[0])
    given = trial.round_inputs(job)(job.horizon)
    return trial.play_round(job, trial.start(job)[0], given)[1]._replace(context=None), given


class Telling(jb.Agent):
    """`inner`, which sends the round's number and its own noise along with each action."""

    inner: jb.Agent

    def draws(self, problem):
        return self.inner.draws(problem)

    def requirements(self, problem):
        return self.inner.requirements(problem)

    def init(self, problem, key):
        return self.inner.init(problem, key)

    def act(self, problem, state, now):
        action, state = self.inner.act(problem, state, now)
        return (action, now.t, now.noise), state

    def update(self, problem, state, now, action, feedback):
        return self.inner.update(problem, state, now, action[0], feedback)


class Recorder(jb.Environment):
    """`inner`, which writes each round into tables of these (shape, dtype) pairs in its state."""

    inner: jb.Environment
    tables: tuple = eqx.field(static=True)

    @property
    def arm_labels(self):
        return self.inner.arm_labels

    def problem(self, horizon):
        return self.inner.problem(horizon)

    def draws(self):
        return self.inner.draws()

    def init(self):
        return self.inner.init(), [jnp.zeros(*table) for table in self.tables]

    def context(self, state, noise):
        return self.inner.context(state[0], noise)

    def step(self, state, told, noise):
        action, t, agent_noise = told
        outcome, inner = self.inner.step(state[0], action, noise)
        given = trial.RoundInput(t, jb.Noise(noise.normal, noise.uniform), agent_noise)
        rows = jax.tree.leaves((Step(t, None, action, outcome), given))
        tables = [
            jax.lax.dynamic_update_index_in_dim(table, jnp.asarray(row, table.dtype), t - 1, 0)
            for table, row in zip(state[1], rows, strict=True)
        ]
        return outcome, (inner, tables)

    def metrics(self, state):
        return self.inner.metrics(state[0])
