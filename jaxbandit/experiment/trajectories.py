"""Every round of a few trials: the run's own loop, with a checkpoint after each round."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jaxbandit.experiment.memory import bytes_of
from jaxbandit.experiment.runner import Runner, even_part, store
from jaxbandit.experiment.trees import dotted

_MOST_ROUNDS = 1024
_BYTES_PER_LANE = 1 << 16


class Tracer:
    """The trials `chosen`, in every cell and instance of one runner."""

    def __init__(self, runner: Runner, chosen: tuple[int, ...]) -> None:
        self._runner, self.chosen, lanes = runner, chosen, runner.lanes
        self._shapes = _by_name(runner.shapes.record.step)
        self.steps = lanes.count // lanes.trials * len(chosen) * lanes.horizon
        self.bytes = self.steps * bytes_of(self._shapes)

    def play(self, advanced: Callable[[int], None]) -> dict[str, np.ndarray]:
        """Arrays with the axes (lane, round, ...). `advanced` is told of each call's steps.

        It comes after the run, whose checkpoint therefore holds no trajectories.
        """
        if not self.chosen:
            return {}
        runner, lanes, horizon = self._runner, self._runner.lanes, self._runner.lanes.horizon
        rows = np.add.outer(np.arange(0, lanes.count, lanes.trials), self.chosen).ravel()
        per_round = bytes_of(runner.shapes.record)
        wanted = min(_MOST_ROUNDS, max(_BYTES_PER_LANE // per_round, 1))
        engine = runner.engine.with_same_bits(runner.size, wanted)
        fitting = max(engine.working_bytes // (engine.segments * per_round), 1)
        size = even_part(len(rows), min(runner.size, fitting))
        stride = min(engine.segments, runner.pace.rounds)
        kept = {
            k: np.empty((len(rows), horizon, *x.shape), x.dtype) for k, x in self._shapes.items()
        }
        for first in range(0, len(rows), size):
            batch = lanes.batch(rows.take(np.arange(first, first + size), mode="clip"))
            carry, part = engine.start(batch), slice(first, min(first + size, len(rows)))
            for done in range(0, horizon, stride):
                end = min(done + stride, horizon)
                carry, record = engine.advance(batch, carry, done, np.arange(done, end) + 1)
                store(kept, _by_name(record.step), part, slice(done, end))
                advanced((part.stop - first) * (end - done))
        return kept


def _by_name(step: Any) -> dict[str, Any]:
    return {dotted(keys): leaf for keys, leaf in jax.tree.leaves_with_path(step)}
