"""Primitives written in terms of simpler ones, as ordinary JAX, so that they need no rule."""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.extend.core import jaxpr_as_fun

from jaxbandit.compiler import linear_algebra, series
from jaxbandit.compiler.interpreter import LOOPS, is_supported
from jaxbandit.compiler.program import Op, Program, read
from jaxbandit.compiler.scopes import UnfusableError
from jaxbandit.elementary import threefry

# Sorting compares all pairs, which beats a network only on short arrays.
_LONGEST_SORT = 256


def lower(closed_jaxpr: Any) -> Program:
    """The program, with only primitives that the interpreter has rules for."""
    program = read(closed_jaxpr, _expand)
    for op in program.ops:
        if op.has_effects or not is_supported(op):
            raise UnfusableError(f"it uses the primitive {op.name!r}")
        if op.name in LOOPS:
            names = ("cond_jaxpr", "body_jaxpr") if op.name == "while" else ("jaxpr",)
            op.bodies = [lower(op.params[name]) for name in names]
    for var in itertools.chain(program.inputs, *(op.inputs + op.outputs for op in program.ops)):
        if jax.dtypes.issubdtype(var.dtype, jax.dtypes.prng_key):
            if var.constant is not None:
                raise UnfusableError("it closes over a random key")
            var.dtype = np.dtype(np.uint64)
    return program


def _expand(op: Op) -> Any:
    shapes = tuple(jax.ShapeDtypeStruct(var.shape, var.dtype) for var in op.inputs)
    if op.name in series.FUNCTIONS:
        return _traced(series.FUNCTIONS[op.name], shapes, jax.config.jax_enable_x64)
    if op.name == "custom_linear_solve":
        return jax.make_jaxpr(functools.partial(_linear_solve, op))(*shapes)
    if op.name == "scan" and 0 < op.params["length"] <= op.params["unroll"]:
        return jax.make_jaxpr(functools.partial(_unrolled_scan, op))(*shapes)
    expansion = _EXPANSIONS.get(op.name)
    return expansion and jax.make_jaxpr(functools.partial(expansion, **op.params))(*shapes)


@functools.cache
def _traced(function: Callable[..., Any], shapes: tuple[Any, ...], x64: bool) -> Any:
    return jax.make_jaxpr(function)(*shapes)


def _cond(index: Array, *operands: Array, branches: Any, **_: Any) -> Any:
    """The shortest branch always runs; another runs only if some trial of the call takes it."""
    default = min(range(len(branches)), key=lambda n: len(str(branches[n])))
    results = jaxpr_as_fun(branches[default])(*operands)
    for number, branch in enumerate(branches):
        if number != default:
            results = lax.while_loop(
                lambda state: state[1],
                lambda _, branch=branch: (jaxpr_as_fun(branch)(*operands), jnp.zeros((), bool)),  # type: ignore[misc]
                (results, index == number),
            )[0]
    return results


def _unrolled_scan(op: Op, *operands: Array) -> list[Array]:
    body, order = op.params["jaxpr"], -1 if op.params["reverse"] else 1
    carries = sum(a.shape == b.shape for a, b in zip(op.outputs, body.out_avals, strict=True))
    whole = sum(a.shape == b.shape for a, b in zip(op.inputs, body.in_avals, strict=True))
    fixed, carry, rows = operands[: whole - carries], operands[whole - carries : whole], []
    for n in range(op.params["length"])[::order]:
        results = jaxpr_as_fun(body)(*fixed, *carry, *(x[n] for x in operands[whole:]))
        carry = results[:carries]
        rows.append(results[carries:])
    return [*carry, *(jnp.stack(column) for column in zip(*rows[::order], strict=True))]


def _linear_solve(op: Op, *operands: Array) -> Any:
    counts = op.params["const_lengths"]
    first = counts.matvec + counts.vecmat
    solve = jaxpr_as_fun(op.params["jaxprs"].solve)
    return solve(*operands[first : first + counts.solve], *operands[sum(counts) :])


def _arg_extreme(reduce: Any, x: Array, *, axes: Any, index_dtype: Any) -> Array:
    (axis,) = axes
    wins = (x == reduce(x, axis, keepdims=True)) | (x != x)
    positions = lax.broadcasted_iota(index_dtype, x.shape, axis)
    return jnp.min(jnp.where(wins, positions, x.shape[axis]), axis)


def _cumulative(combine: Any, x: Array, *, axis: int, reverse: bool) -> Array:
    def step(total: Array, row: Array) -> tuple[Array, Array]:
        return (combine(total, row),) * 2

    rows = jnp.moveaxis(x, axis, 0)[:: -1 if reverse else 1]
    rest = lax.scan(step, rows[0], rows[1:], unroll=len(rows) <= 16)[1]
    return jnp.moveaxis(jnp.concatenate([rows[:1], rest])[:: -1 if reverse else 1], 0, axis)


def _sort(*operands: Array, dimension: int, num_keys: int, **_: Any) -> list[Array]:
    rows = [jnp.moveaxis(x, dimension, -1) for x in operands]
    count = rows[0].shape[-1]
    if count > _LONGEST_SORT:
        raise UnfusableError(f"it sorts more than {_LONGEST_SORT} values")
    shape = (*rows[0].shape, count)
    own, other = (lax.broadcasted_iota(np.int32, shape, len(shape) - n) for n in (2, 1))
    before = other < own
    for key in reversed(rows[:num_keys]):
        a, b = key[..., None, :], key[..., :, None]
        tied = (a == b) | ((a != a) & (b != b))
        before = jnp.where(tied, before, (a < b) | (b != b))
    rank = jnp.sum(before, -1, dtype=np.int32)
    order = jnp.sum(jnp.where(rank[..., None, :] == own, other, 0), -1)
    return [jnp.moveaxis(jnp.take_along_axis(x, order, -1), -1, dimension) for x in rows]


def _top_k(x: Array, *, k: int, axis: int = -1, **_: Any) -> list[Array]:
    axis %= x.ndim
    # An ascending sort of the reversed array, read backwards, keeps ties in their order.
    positions = lax.broadcasted_iota(np.int32, x.shape, axis)
    ranked = lax.sort((jnp.flip(x, axis), jnp.flip(positions, axis)), axis)
    return [lax.slice_in_dim(jnp.flip(y, axis), 0, k, axis=axis) for y in ranked]


def _split(x: Array, *, sizes: Any, axis: int) -> list[Array]:
    edges = itertools.pairwise(itertools.accumulate(map(int, sizes), initial=0))
    return [lax.slice_in_dim(x, start, stop, axis=axis) for start, stop in edges]


def _pad(x: Array, value: Array, *, padding_config: Any) -> Array:
    for axis, (low, high, interior) in enumerate(padding_config):
        count = x.shape[axis]
        length = low + high + count + max(count - 1, 0) * interior
        source, gap = np.divmod(np.arange(length) - low, interior + 1)
        source = np.where((gap == 0) & (source >= 0) & (source < count), source, count)
        edge = lax.broadcast(value, (*x.shape[:axis], 1, *x.shape[axis + 1 :]))
        if (low, high, interior) != (0, 0, 0):
            x = jnp.take(lax.concatenate([x, edge], axis), source, axis, mode="clip")
    return x


def _tile(x: Array, *, reps: Any) -> Array:
    spread = [n for pair in zip(reps, x.shape, strict=True) for n in pair]
    repeated = lax.broadcast_in_dim(x, spread, range(1, len(spread), 2))
    return repeated.reshape([r * n for r, n in zip(reps, x.shape, strict=True)])


def _hash(keys: Array, low: Array) -> tuple[Array, Array]:
    """JAX's threefry of the counters (0, low), for each key."""
    if not jax.config.jax_threefry_partitionable:
        raise UnfusableError("jax_threefry_partitionable is off")
    words = jax.random.key_data(keys)
    padded = words.reshape(keys.shape + (1,) * (low.ndim - keys.ndim) + words.shape[-1:])
    first, second, low = jnp.broadcast_arrays(padded[..., 0], padded[..., 1], low)
    return threefry((first, second), (jnp.zeros_like(low), low))


def _counters(keys: Array, shape: Any) -> Array:
    return lax.iota(np.uint32, math.prod(shape)).reshape((1,) * keys.ndim + tuple(shape))


def _as_keys(words: tuple[Array, Array]) -> Array:
    return jax.random.wrap_key_data(jnp.stack(words, -1), impl="threefry2x32")


def _random_bits(keys: Array, *, bit_width: int, shape: Any, **_: Any) -> Array:
    high, low = _hash(keys, _counters(keys, shape))
    if bit_width == 64:
        return high.astype(np.uint64) << 32 | low.astype(np.uint64)
    return (high ^ low).astype(f"uint{bit_width}")


_EXPANSIONS: dict[str, Callable[..., Any]] = {
    "cond": _cond,
    "one_minus_square": lambda x: (1 + x) * (1 - x),
    "argmax": functools.partial(_arg_extreme, jnp.max),
    "argmin": functools.partial(_arg_extreme, jnp.min),
    "cumsum": functools.partial(_cumulative, lax.add),
    "cumprod": functools.partial(_cumulative, lax.mul),
    "cummax": functools.partial(_cumulative, lax.max),
    "cummin": functools.partial(_cumulative, lax.min),
    "sort": _sort,
    "top_k": _top_k,
    "split": _split,
    "pad": _pad,
    "tile": _tile,
    "stack": lambda *xs, axis: lax.concatenate([lax.expand_dims(x, [axis]) for x in xs], axis),
    "unstack": lambda x, axis: [lax.index_in_dim(x, n, axis, False) for n in range(x.shape[axis])],
    "empty": lambda shape, dtype, **_: jnp.zeros(shape, dtype),
    "optimization_barrier": lambda *xs: xs,
    "device_put": lambda *xs, **_: xs,
    "platform_index": lambda platforms: np.int32(
        next(n for n, names in enumerate(platforms) if names is None or "cpu" in names)
    ),
    "random_bits": _random_bits,
    "random_split": lambda keys, shape, **_: _as_keys(_hash(keys, _counters(keys, shape))),
    "random_fold_in": lambda keys, data, **_: _as_keys(_hash(keys, data)),
    "cholesky": linear_algebra.cholesky,
    "lu": linear_algebra.lu,
    "triangular_solve": linear_algebra.triangular_solve,
}
