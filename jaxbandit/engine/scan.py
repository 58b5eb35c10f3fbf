"""The scan engine: XLA compiles any step, for the CPU, GPUs and TPUs."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxbandit.engine import trial
from jaxbandit.engine.batch import Batch, Engine, device_bytes
from jaxbandit.engine.precision import precision
from jaxbandit.engine.tuning import blocked_loop
from jaxbandit.machine import core_count, on_all_cores

_advance = functools.partial(trial.advance, loop=blocked_loop)
_CPU_TILE = 64


class ScanEngine(Engine):
    """`jit(vmap(...))`: in cache-sized tiles on one CPU device, otherwise sharded over all."""

    name = "scan"

    @property
    def working_bytes(self) -> int:
        return device_bytes()

    def run(
        self, function: Callable[..., Any], batch: Batch, lanes: Any = (), shared: Any = ()
    ) -> Any:
        devices = jax.local_devices()
        tiled = len(devices) == 1 and devices[0].platform == "cpu"
        if tiled:
            tile = min(_CPU_TILE, -(-batch.size // core_count()))
        else:
            tile = -(-batch.size // len(devices)) * len(devices)
        mesh = Mesh(np.array(devices), ("lanes",))
        split, whole = (NamedSharding(mesh, PartitionSpec(*axes)) for axes in (["lanes"], []))

        def arguments(first: int) -> Any:
            # The last tile repeats its last lane, so that one compiled shape serves all.
            rows = np.minimum(np.arange(first, first + tile), batch.size - 1)
            job = jax.tree.leaves(batch.take(rows).job)
            return job, jax.tree.map(lambda values: values[rows], lanes), shared

        structure = jax.tree.structure((lanes, shared))
        shapes = tuple((np.shape(x), x.dtype) for x in jax.tree.leaves(arguments(0)))
        key = (function, batch.signature, structure, shapes)
        if key not in _compiled:
            job_structure = jax.tree.structure(batch.job)
            axes = [0 if own else None for own in batch.per_lane]
            mapped = jax.vmap(
                lambda job, lanes, shared: function(
                    jax.tree.unflatten(job_structure, job), *lanes, *shared
                ),
                in_axes=(axes, 0, None),
                axis_size=tile,
            )
            placement = [split if own else whole for own in batch.per_lane], split, whole
            jitted = jax.jit(mapped, in_shardings=placement, out_shardings=split)
            _compiled[key] = jitted.lower(*arguments(0)).compile()
        compiled, dtype = _compiled[key], jax.dtypes.canonicalize_dtype(float)

        def run_tile(first: int) -> Any:
            with precision(dtype):
                return jax.tree.map(np.asarray, compiled(*arguments(first)))

        parts = on_all_cores(run_tile, list(range(0, batch.size, tile)))
        return jax.tree.map(lambda *tiles: np.concatenate(tiles)[: batch.size], *parts)

    @property
    def _advance(self) -> Callable[..., Any]:
        return _advance


_compiled: dict[Any, Any] = {}
