"""Calling the CPU kernel from inside a function that JAX transforms."""

import math
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax import Array
from jax.custom_batching import custom_vmap

from jaxbandit.compiler import host_target
from jaxbandit.engine.fused import plan_for


def fuse(function: Callable[..., Any], *arguments: Any) -> Any:
    """`function(*arguments)`, where any `vmap` around it becomes the kernel's lanes."""
    leaves, structure = jax.tree.flatten(arguments)
    shapes = [(leaf.shape, leaf.dtype) for leaf in leaves]

    def over(lanes: tuple[int, ...], per_lane: list[bool]) -> Callable[..., Any]:
        """The call for leaves that start with the axes `lanes` where `per_lane` says so."""

        @custom_vmap
        def call(*leaves: Array) -> Any:
            plan, count = plan_for(function, structure, shapes, per_lane), math.prod(lanes)
            runner = plan.function.executable(host_target())

            def on_host(*leaves: Any) -> Any:
                flat = [
                    np.asarray(x).reshape((count,) * own + shape)
                    for x, own, (shape, _) in zip(leaves, per_lane, shapes, strict=True)
                ]
                results = [x.reshape(lanes + x.shape[1:]) for x in runner(flat, count)]
                return plan.unflatten(results)

            results = jax.tree.map(
                lambda x: jax.ShapeDtypeStruct(lanes + x.shape, x.dtype), plan.results
            )
            return jax.pure_callback(on_host, results, *leaves)

        @call.def_vmap
        def call_for_all(size: int, batched: list[bool], *leaves: Array) -> Any:
            def widened(x: Array, new: bool, old: bool, shape: tuple[int, ...]) -> Array:
                kept = [*[0] * new, *range(1 + len(lanes) * (not old), 1 + len(lanes) + len(shape))]
                return (
                    jax.lax.broadcast_in_dim(x, (size, *lanes, *shape), kept) if new or old else x
                )

            wide = map(widened, leaves, batched, per_lane, (shape for shape, _ in shapes))
            either = [new or old for new, old in zip(batched, per_lane, strict=True)]
            results = over((size, *lanes), either)(*wide)
            return results, jax.tree.map(lambda _: True, results)

        return call

    return over((), [False] * len(leaves))(*leaves)
