"""Every round of a few trials, found by playing them again on the engine that ran them."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxbandit.engine import trial
from jaxbandit.engine.trial import Carry, Job, Record, Step
from jaxbandit.experiment.memory import bytes_of
from jaxbandit.experiment.runner import Runner, Totals, even_part, store
from jaxbandit.experiment.trees import dotted
from jaxbandit.protocol import Feedback

_MOST_ROUNDS = 1024
_BYTES_PER_LANE = 1 << 16


class Tracer:
    """The trials `chosen`, in every cell and instance of one runner."""

    def __init__(self, runner: Runner, chosen: tuple[int, ...]) -> None:
        self._runner, self.chosen, lanes = runner, chosen, runner.lanes
        self._shapes = {}
        if chosen:
            job, carry = lanes.single_job(), runner.shapes.carry
            self._shapes = _row_shapes(job, carry)[0]
        self.steps = lanes.count // lanes.trials * len(chosen) * lanes.horizon
        self.bytes = self.steps * bytes_of(self._shapes)

    def play(self, totals: Totals, advanced: Callable[[int], None]) -> dict[str, np.ndarray]:
        """Arrays with the axes (lane, round, ...). `advanced` is told of each call's steps.

        XLA rounds this loop differently from the run's, and one rounding can change a choice. So
        these lanes' `totals` are replaced by the replay's, and the two always agree.
        """
        if not self.chosen:
            return {}
        runner, lanes, horizon = self._runner, self._runner.lanes, self._runner.lanes.horizon
        rows = np.add.outer(np.arange(0, lanes.count, lanes.trials), self.chosen).ravel()
        per_round = bytes_of([self._shapes, runner.shapes.record])
        block = min(_MOST_ROUNDS, max(_BYTES_PER_LANE // per_round, 1))
        fitting = max(runner.engine.working_bytes // (block * per_round), 1)
        size, stride = (
            even_part(len(rows), min(runner.size, fitting)),
            min(block, runner.pace.rounds),
        )
        own = runner.allocate(len(rows))
        kept = {
            k: np.empty((len(rows), horizon, *x.shape), x.dtype) for k, x in self._shapes.items()
        }
        for first in range(0, len(rows), size):
            batch = lanes.batch(rows.take(np.arange(first, first + size), mode="clip"))
            carry, part = runner.engine.start(batch), slice(first, min(first + size, len(rows)))
            for done in range(0, horizon, stride):
                end = min(done + stride, horizon)
                limits = np.int32(done), np.int32(end)
                carry, (steps, records) = runner.engine.run(
                    _keeping(block), batch, (carry,), limits
                )
                store(kept, steps, part, slice(done, end))
                columns = slice(*runner.t.searchsorted([done, end], side="right"))
                store(own.record, _at(records, runner.t[columns] - done - 1), part, columns)
                advanced((part.stop - first) * (end - done))
            own.finish(carry, part)
        for target, values in zip(jax.tree.leaves(totals), jax.tree.leaves(own), strict=True):
            target[rows] = values
        return kept


@functools.lru_cache(maxsize=64)
def _keeping(block: int) -> Callable[..., Any]:
    """The function that plays up to `block` rounds and keeps each. Any horizon can share it."""

    def play(job: Job, carry: Carry, first: Array, last: Array) -> Any:
        def play_one(t: Array, state: Any) -> Any:
            carry, row = _one_round(job, state[0], t + 1)
            put = functools.partial(lax.dynamic_update_index_in_dim, index=t - first, axis=0)
            return carry, jax.tree.map(put, state[1], row)

        shapes = _row_shapes(job, carry)
        table = jax.tree.map(lambda x: jnp.zeros((block, *x.shape), x.dtype), shapes)
        return lax.fori_loop(first, last, play_one, (carry, table))

    return play


def _one_round(job: Job, carry: Carry, t: Array) -> tuple[Carry, tuple[dict[str, Array], Record]]:
    carry, step = trial.play_round(job, carry, trial.round_inputs(job)(t))
    return carry, jax.tree.map(jnp.asarray, (_by_name(step), trial.record(job, carry)))


def _row_shapes(job: Job, carry: Carry) -> Any:
    # A function of its own each time, or JAX would keep the trace for ever.
    return jax.eval_shape(lambda *given: _one_round(*given)[1], job, carry, np.int32(1))


def _at(records: Record, positions: np.ndarray) -> Record:
    return jax.tree.map(lambda values: values[:, positions], records)


def _by_name(step: Step) -> dict[str, Any]:
    parts = {"action": step.action, **step.outcome._asdict(), "hidden": None}
    if isinstance(parts["feedback"], Feedback):
        parts |= parts.pop("feedback")._asdict()
    return {dotted(keys): leaf for keys, leaf in jax.tree.leaves_with_path(parts)}
