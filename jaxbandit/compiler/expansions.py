"""Primitives written in terms of simpler ones, as ordinary JAX, so that they need no rule."""

import functools
import itertools
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxbandit.compiler import linear_algebra
from jaxbandit.compiler.fma import fma
from jaxbandit.compiler.rule import SHARDING, Rule, UnfusableError

# Sorting compares all pairs, which beats a network only on short arrays.
_LONGEST_SORT = 256


def _arg_extreme(reduce: Any, x: Array, *, axes: Any, index_dtype: Any) -> Array:
    (axis,) = axes
    wins = (x == reduce(x, axis, keepdims=True)) | (x != x)
    positions = lax.broadcasted_iota(index_dtype, x.shape, axis)
    return jnp.min(jnp.where(wins, positions, x.shape[axis]), axis)


def _cumulative(combine: Any, x: Array, *, axis: int, reverse: bool) -> Array:
    if x.shape[axis] < 2:
        return x

    def step(total: Array, row: Array) -> tuple[Array, Array]:
        return (combine(total, row),) * 2

    rows = jnp.moveaxis(x, axis, 0)[:: -1 if reverse else 1]
    # XLA's sums start from +0, so none is -0.
    first = rows[0] + jnp.zeros((), x.dtype) if combine is lax.add else rows[0]
    rest = lax.scan(step, first, rows[1:], unroll=len(rows) <= 16)[1]
    return jnp.moveaxis(jnp.concatenate([first[None], rest])[:: -1 if reverse else 1], 0, axis)


def _sort(*operands: Array, dimension: int, num_keys: int) -> list[Array]:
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


def _top_k(x: Array, *, k: int, axis: int = -1) -> list[Array]:
    axis %= x.ndim
    positions = lax.broadcasted_iota(np.int32, x.shape, axis)
    ranked = lax.sort((~_in_total_order(x), x, positions), axis)[1:]
    return [lax.slice_in_dim(y, 0, k, axis=axis) for y in ranked]


def _in_total_order(x: Array) -> Array:
    """Integers in the order of `x`, in which -0 is below +0 and a NaN is beyond an infinity."""
    if x.dtype.kind != "f":
        return x
    integer = np.dtype(f"i{x.dtype.itemsize}")
    bits = lax.bitcast_convert_type(x, integer)
    return jnp.where(bits < 0, bits ^ np.iinfo(integer).max, bits)


def _polynomial(x: Array, *coefficients: Array) -> Array:
    """By Horner's rule, from the constant term up."""
    *lower, total = coefficients
    for coefficient in reversed(lower):
        total = fma(x, total, coefficient) if x.dtype.kind == "f" else x * total + coefficient
    return total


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


RULES = {
    "one_minus_square": Rule(lambda x: (1 + x) * (1 - x)),
    "polynomial": Rule(_polynomial, ignores=("unroll",)),
    "fmuladd": Rule(fma),
    "le_to": Rule(lambda a, b: _in_total_order(a) <= _in_total_order(b)),
    "lt_to": Rule(lambda a, b: _in_total_order(a) < _in_total_order(b)),
    "argmax": Rule(functools.partial(_arg_extreme, jnp.max)),
    "argmin": Rule(functools.partial(_arg_extreme, jnp.min)),
    "cumsum": Rule(functools.partial(_cumulative, lax.add)),
    "cumprod": Rule(functools.partial(_cumulative, lax.mul)),
    "cummax": Rule(functools.partial(_cumulative, lax.max)),
    "cummin": Rule(functools.partial(_cumulative, lax.min)),
    "sort": Rule(_sort, ignores=("is_stable",)),
    "top_k": Rule(_top_k, ignores=("is_stable",)),
    "split": Rule(_split),
    "pad": Rule(_pad),
    "tile": Rule(_tile),
    "stack": Rule(
        lambda *xs, axis: lax.concatenate([lax.expand_dims(x, [axis]) for x in xs], axis)
    ),
    "unstack": Rule(
        lambda x, *, axis: [lax.index_in_dim(x, n, axis, False) for n in range(x.shape[axis])]
    ),
    "empty": Rule(lambda *, shape, dtype: jnp.zeros(shape, dtype), SHARDING),
    "optimization_barrier": Rule(lambda *xs: xs),
    "device_put": Rule(lambda *xs: xs, ignores=("devices", "srcs", "copy_semantics")),
    "cholesky": Rule(linear_algebra.cholesky),
    "lu": Rule(linear_algebra.lu),
    "triangular_solve": Rule(linear_algebra.triangular_solve),
}
