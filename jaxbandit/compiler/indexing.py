"""Primitives that read or write at positions known only at run time. None leaves its array."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from jax.lax import GatherScatterMode

from jaxbandit.compiler.arithmetic import ELEMENTWISE, extreme
from jaxbandit.compiler.memory import (
    Buffer,
    Index,
    Position,
    as_position,
    as_value,
    offset,
    store,
)
from jaxbandit.compiler.program import Var
from jaxbandit.compiler.rule import SHARDING, Rule, UnfusableError
from jaxbandit.compiler.tensors import Arrays, Shape, Tensor
from jaxbandit.compiler.values import BOOL, I32, Value, compare, constant, convert, select

# A small array is updated by comparing every position, while that takes no more steps than this.
_MOST_COMPARISONS = 128


class _Window(NamedTuple):
    """Where one element of a slice lies in the whole array."""

    starts: dict[int, Value]
    within: Sequence[Position]
    sizes: Sequence[int]

    def locate(self, arrays: Arrays, shape: Shape) -> tuple[Index, Value]:
        """The index with the window moved inside the array, and whether it already was."""
        index, inside = list(self.within), constant(arrays.code, True, BOOL)
        for axis, start in self.starts.items():
            start = convert(start, I32) if start.dtype.itemsize < 4 else start
            clamped = extreme("min", extreme("max", start, 0), shape[axis] - self.sizes[axis])
            inside &= compare("eq", start, clamped)
            if shape[axis] > self.sizes[axis]:
                index[axis] = offset(as_position(clamped), index[axis])
        return tuple(index), inside


def _read(
    arrays: Arrays,
    result: Var,
    source: Tensor,
    indices: Sequence[Tensor],
    window: Callable[[Index], _Window],
    fill: Value | None = None,
) -> Tensor:
    def formula(index: Index) -> Value:
        position, inside = window(index).locate(arrays, source.shape)
        value = arrays.element(source, position)
        return value if fill is None else select(inside, value, fill)

    scattered = any(tensor.varying for tensor in indices)
    if scattered or np.prod(result.shape) > source.size:
        arrays.materialize(source)
    sources = [(tensor, False) for tensor in (source, *indices)]
    cost = source.cost + (arrays.code.target.lanes if scattered else 1)
    return arrays.of_formula(result.shape, source.dtype, formula, sources, min(cost, 8))


def _write(
    arrays: Arrays,
    target: Tensor,
    updates: Tensor,
    indices: Sequence[Tensor],
    window: Callable[[Index], _Window],
    combiner: str | None,
    drop: bool,
) -> Tensor:
    shape = target.shape

    def updated(old: Value, new: Value, applies: Value) -> Value:
        if combiner == "add" and old.dtype.kind != "f":
            return old + select(applies, new, 0)
        return select(applies, ELEMENTWISE[combiner](old, new) if combiner else new, old)

    def locate(index: Index) -> tuple[Index, Value]:
        position, inside = window(index).locate(arrays, shape)
        return position, inside if drop else inside.like(True)

    if updates.size == 0:
        return target
    if target.values is not None and target.size * updates.size <= _MOST_COMPARISONS:
        values = dict(target.values)
        for index in np.ndindex(updates.shape):
            (position, inside), new = locate(index), arrays.element(updates, index)
            if drop and max(window(index).sizes, default=1) == 1:
                # A position outside the array matches no place, so it needs no check.
                starts, inside = window(index).starts, inside.like(True)
                position = tuple(starts.get(axis, p) for axis, p in enumerate(position))
            for place, old in values.items():
                matches = (
                    compare("eq", as_value(arrays.code, p, I32) if isinstance(p, int) else p, n)
                    for p, n in zip(position, place, strict=True)
                )
                values[place] = updated(old, new, functools.reduce(Value.__and__, matches, inside))
        return arrays.of_values(shape, target.dtype, list(values.values()))

    varying = any(tensor.varying for tensor in (target, updates, *indices))
    region = arrays.own(target, varying, keep=[updates, *indices])

    def write_one(index: Index, state: list[Value]) -> list[Value]:
        position, inside = locate(index)
        value = arrays.element(updates, index)
        if combiner or drop:
            value = updated(Buffer(arrays.code, region).load(shape, position), value, inside)
        store(region, shape, position, value)
        return state

    arrays.fold(updates.shape, [], write_one, cost=updates.cost + 64)
    return arrays.of_buffer(shape, Buffer(arrays.code, region))


def _at_starts(
    arrays: Arrays, starts: Sequence[Tensor], sizes: Shape
) -> Callable[[Index], _Window]:
    values = {axis: arrays.element(start, ()) for axis, start in enumerate(starts)}
    return lambda index: _Window(values, index, sizes)


def _at_indices(
    arrays: Arrays,
    indices: Tensor,
    rank: int,
    shape: Shape,
    numbers: Sequence[Sequence[int]],
) -> Callable[[Index], _Window]:
    """The windows of a gather or a scatter, whose dimension numbers have the same layout."""
    window_axes, collapsed, start_axes, batch_axes, index_batch_axes = numbers
    spanned = [axis for axis in range(rank) if axis not in (*collapsed, *batch_axes)]

    def window(index: Index) -> _Window:
        which = tuple(p for axis, p in enumerate(index) if axis not in window_axes)
        within: list[Position] = [0] * rank
        sizes = [1] * rank
        for axis, window_axis in zip(spanned, window_axes, strict=True):
            within[axis], sizes[axis] = index[window_axis], shape[window_axis]
        for axis, index_axis in zip(batch_axes, index_batch_axes, strict=True):
            within[axis] = which[index_axis]
        starts = {axis: arrays.element(indices, (*which, n)) for n, axis in enumerate(start_axes)}
        return _Window(starts, within, sizes)

    return window


def _dynamic_slice(arrays: Arrays, result: Var, source: Tensor, *starts: Tensor) -> Tensor:
    return _read(arrays, result, source, starts, _at_starts(arrays, starts, result.shape))


def _dynamic_update_slice(
    arrays: Arrays, result: Var, target: Tensor, updates: Tensor, *starts: Tensor
) -> Tensor:
    window = _at_starts(arrays, starts, updates.shape)
    return _write(arrays, target, updates, starts, window, None, drop=False)


def _gather(
    arrays: Arrays,
    result: Var,
    source: Tensor,
    indices: Tensor,
    *,
    dimension_numbers: Any,
    mode: GatherScatterMode,
    fill_value: Any,
) -> Tensor:
    clips = _clips(mode, by_default=True)
    fill = None if clips else constant(arrays.code, fill_value, source.dtype)
    window = _at_indices(arrays, indices, len(source.shape), result.shape, dimension_numbers)
    return _read(arrays, result, source, [indices], window, fill)


def _scatter(
    combiner: str | None,
    arrays: Arrays,
    result: Var,
    target: Tensor,
    indices: Tensor,
    updates: Tensor,
    *,
    dimension_numbers: Any,
    mode: GatherScatterMode,
) -> Tensor:
    if target.dtype == BOOL and combiner:
        combiner = {"add": "or", "mul": "and"}.get(combiner, combiner)
    window = _at_indices(arrays, indices, len(target.shape), updates.shape, dimension_numbers)
    drop = not _clips(mode, by_default=False)
    return _write(arrays, target, updates, [indices], window, combiner, drop)


def _clips(mode: GatherScatterMode, by_default: bool) -> bool:
    """Whether an index out of range is moved inside. `by_default` is XLA's own behaviour."""
    if mode.name not in ("CLIP", "FILL_OR_DROP", "PROMISE_IN_BOUNDS"):
        raise UnfusableError(f"it indexes in the mode {mode.name}")
    return by_default if mode.name == "PROMISE_IN_BOUNDS" else mode.name == "CLIP"


_HINTS = ("unique_indices", "indices_are_sorted", *SHARDING)
RULES = {
    "dynamic_slice": Rule(_dynamic_slice, ("slice_sizes",)),
    "dynamic_update_slice": Rule(_dynamic_update_slice),
    "gather": Rule(_gather, ("slice_sizes", *_HINTS)),
    "scatter": Rule(
        functools.partial(_scatter, None), _HINTS, {"update_jaxpr": [None], "update_consts": [()]}
    ),
    # The update's jaxpr only spells out the name.
    **{
        f"scatter-{name}": Rule(
            functools.partial(_scatter, name), ("update_jaxpr", *_HINTS), {"update_consts": [()]}
        )
        for name in ("add", "sub", "mul", "min", "max")
    },
}
