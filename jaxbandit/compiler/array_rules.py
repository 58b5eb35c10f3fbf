"""Primitives that map, rearrange or reduce whole arrays."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import jax.numpy as jnp
import numpy as np

from jaxbandit.compiler.arithmetic import ELEMENTWISE, WITH_PARAMETERS
from jaxbandit.compiler.memory import Buffer, Index, Position, as_value, offset, store, strides
from jaxbandit.compiler.program import Op
from jaxbandit.compiler.scopes import UnfusableError
from jaxbandit.compiler.tensors import UNROLLED_AXIS, Arrays, Shape, Tensor, is_small
from jaxbandit.compiler.values import BOOL, Value, binary, constant, convert, widen

Rule = Callable[..., Tensor]
_U64 = np.dtype(np.uint64)
# Eight independent sums keep two multiply-add units busy, and still fit in registers.
_ACCUMULATORS = 8


def _elementwise(arrays: Arrays, op: Op, *operands: Tensor) -> Tensor:
    result = op.outputs[0]
    if op.name == "bitcast_convert_type" and result.shape != operands[0].shape:
        raise UnfusableError("it reinterprets bits at another width")
    function = ELEMENTWISE.get(op.name) or partial(
        WITH_PARAMETERS[op.name], op.params, result.dtype
    )
    size = math.prod(result.shape)
    for operand in operands:
        if operand.size < size:
            arrays.materialize(operand)

    def formula(index: Index) -> Value:
        return function(*(arrays.element(x, _broadcast(index, x.shape)) for x in operands))

    sources = [(operand, operand.size == size) for operand in operands]
    cost = 1 + sum(operand.cost for operand in set(operands))
    return arrays.of_formula(result.shape, result.dtype, formula, sources, cost)


def _broadcast(index: Sequence[Position], shape: Shape) -> Index:
    return tuple(0 if n == 1 else position for position, n in zip(index, shape, strict=False))


def _view(
    arrays: Arrays, op: Op, source: Tensor, locate: Callable[[Index], Index], aligned: bool = False
) -> Tensor:
    return arrays.of_formula(
        op.outputs[0].shape,
        source.dtype,
        lambda index: arrays.element(source, locate(index)),
        [(source, aligned)],
        source.cost,
    )


def _broadcast_in_dim(arrays: Arrays, op: Op, source: Tensor) -> Tensor:
    axes, repeats = op.params["broadcast_dimensions"], math.prod(op.outputs[0].shape) > source.size
    if repeats:
        arrays.materialize(source)
    locate = lambda index: _broadcast([index[axis] for axis in axes], source.shape)  # noqa: E731
    return _view(arrays, op, source, locate, aligned=not repeats)


def _reshape(arrays: Arrays, op: Op, source: Tensor) -> Tensor:
    shape = op.outputs[0].shape
    if op.params.get("dimensions") is not None and op.name == "reshape":
        raise UnfusableError("it reshapes in Fortran order")
    if shape == source.shape:
        return source
    if source.buffer and source.values is None:
        return arrays.of_buffer(shape, source.buffer)

    def locate(index: Index) -> Index:
        if [n for n in shape if n != 1] == [n for n in source.shape if n != 1]:
            kept = (position for position, n in zip(index, shape, strict=True) if n != 1)
            return tuple(0 if n == 1 else next(kept) for n in source.shape)
        flat: Position = 0
        for position, stride in zip(index, strides(shape), strict=True):
            flat = offset(position, flat, stride)
        return tuple(map(partial(_digit, flat), strides(source.shape), source.shape))

    return _view(arrays, op, source, locate, aligned=True)


def _digit(flat: Position, stride: int, length: int) -> Position:
    if isinstance(flat, int):
        return flat // stride % length
    return binary("urem", binary("udiv", flat, flat.like(stride)), flat.like(length))


def _slice(arrays: Arrays, op: Op, source: Tensor) -> Tensor:
    starts = list(map(int, op.params["start_indices"]))
    steps = list(map(int, op.params["strides"] or [1] * len(starts)))
    return _view(arrays, op, source, lambda index: tuple(map(offset, index, starts, steps)))


def _transpose(arrays: Arrays, op: Op, source: Tensor) -> Tensor:
    inverse = np.argsort(op.params["permutation"])
    return _view(arrays, op, source, lambda index: tuple(index[axis] for axis in inverse))


def _reverse(arrays: Arrays, op: Op, source: Tensor) -> Tensor:
    def locate(index: Index) -> Index:
        return tuple(
            offset(position, source.shape[axis] - 1, -1)
            if axis in op.params["dimensions"]
            else position
            for axis, position in enumerate(index)
        )

    return _view(arrays, op, source, locate)


def _iota(arrays: Arrays, op: Op) -> Tensor:
    result, axis = op.outputs[0], op.params["dimension"]
    formula = lambda index: as_value(arrays.code, index[axis], result.dtype)  # noqa: E731
    return arrays.of_formula(result.shape, result.dtype, formula, [], 0)


def _concatenate(arrays: Arrays, op: Op, *parts: Tensor) -> Tensor:
    shape, dtype, axis = op.outputs[0].shape, parts[0].dtype, op.params["dimension"]
    starts = np.cumsum([0, *(part.shape[axis] for part in parts)]).tolist()

    def shifted(index: Index, by: int) -> Index:
        return (*index[:axis], offset(index[axis], by), *index[axis + 1 :])

    if is_small(shape):
        values = {
            shifted(index, start): arrays.element(part, index)
            for part, start in zip(parts, starts, strict=False)
            for index in np.ndindex(part.shape)
        }
        return arrays.of_values(shape, dtype, [values[index] for index in np.ndindex(shape)])
    region = arrays.allocate(dtype, math.prod(shape), any(part.varying for part in parts))

    def place(part: Tensor, start: int, index: Index, state: list[Value]) -> list[Value]:
        store(region, shape, shifted(index, start), arrays.element(part, index))
        return state

    for part, start in zip(parts, starts, strict=False):
        if part.size:
            arrays.fold(part.shape, [], partial(place, part, start), part.cost + 1)
    return arrays.of_buffer(shape, Buffer(arrays.code, region))


def _reduction(
    arrays: Arrays,
    op: Op,
    operands: Sequence[Tensor],
    reduced: Shape,
    term: Callable[[Index, Index], Value],
    combine: Callable[[Value, Value], Value],
    identity: Value,
) -> Tensor:
    """For each index of the result, `combine` over `term(index, inner)` for all inner indices."""
    shape, dtype = op.outputs[0].shape, op.outputs[0].dtype
    count, size = math.prod(reduced), math.prod(shape)
    cost = 1 + sum(operand.cost for operand in operands)
    varying = any(operand.varying for operand in operands)

    def merge(partials: Sequence[Value]) -> Value:
        half = len(partials) // 2
        return combine(merge(partials[:half]), merge(partials[half:])) if half else partials[0]

    def unrolled(index: Index) -> Value:
        terms = [term(index, inner) for inner in np.ndindex(reduced)] or [identity]
        # A lone result has nothing to overlap with, so shorten its chain of dependencies.
        chains = terms[: 1 if size >= 4 else max(1, min(4, count // 2))]
        for number, value in enumerate(terms[len(chains) :]):
            chains[number % len(chains)] = combine(chains[number % len(chains)], value)
        return merge(chains)

    if _unrolls(reduced) or size == 0:
        sources = [(operand, False) for operand in operands]
        return arrays.of_formula(shape, dtype, unrolled, sources, count * cost)

    width = max(1, min(_ACCUMULATORS, 32 // cost))

    def looped(indices: Sequence[Index]) -> list[Value]:
        chains = max(1, min(4, width // len(indices)))

        def along_last_axis(outer: Index, sums: list[Value]) -> list[Value]:
            def add(positions: Sequence[Position], sums: list[Value]) -> list[Value]:
                sums = list(sums)
                for chain, position in enumerate(positions):
                    for number, index in enumerate(indices):
                        slot = number * chains + chain
                        sums[slot] = combine(sums[slot], term(index, (*outer, position)))
                return sums

            return arrays.in_blocks(reduced[-1], chains, sums, add)

        start = [widen(identity, varying or arrays.code.target.lanes == 1)] * len(indices) * chains
        sums = arrays.fold(reduced[:-1], start, along_last_axis, cost=1000)
        return [merge(sums[n : n + chains]) for n in range(0, len(sums), chains)]

    if size <= width:
        return arrays.of_values(shape, dtype, looped(list(np.ndindex(shape))))
    region = arrays.allocate(dtype, size, varying)
    # Neighbouring results share operands, so compute a block of them in one loop.
    axis = len(shape) - 1 if shape[-1] >= width else int(np.argmax(shape))

    def results(rest: Index, positions: Sequence[Position], state: list[Value]) -> list[Value]:
        indices = [(*rest[:axis], position, *rest[axis:]) for position in positions]
        for index, value in zip(indices, looped(indices), strict=True):
            store(region, shape, index, value)
        return state

    arrays.fold(
        shape[:axis] + shape[axis + 1 :],
        [],
        lambda rest, state: arrays.in_blocks(shape[axis], width, state, partial(results, rest)),
        cost=1000,
    )
    return arrays.of_buffer(shape, Buffer(arrays.code, region))


def _unrolls(reduced: Sequence[int]) -> bool:
    return math.prod(reduced) <= UNROLLED_AXIS


def _weave(rank: int, *groups: tuple[Sequence[int], Sequence[Position]]) -> Index:
    """The index that has each group's positions on that group's axes."""
    by_axis = {
        axis: p for axes, positions in groups for axis, p in zip(axes, positions, strict=True)
    }
    return tuple(by_axis[axis] for axis in range(rank))


def _reduce(combiner: str, arrays: Arrays, op: Op, source: Tensor) -> Tensor:
    axes, rank, dtype = sorted(op.params["axes"]), len(source.shape), source.dtype
    kept = [axis for axis in range(rank) if axis not in axes]
    if combiner in ("max", "min"):
        if dtype == BOOL or dtype.kind == "f":
            limits = (False, True) if dtype == BOOL else (-np.inf, np.inf)
        else:
            limits = (jnp.iinfo(dtype).min, jnp.iinfo(dtype).max)
        identity = limits[combiner == "min"]
    else:
        identity = {"mul": 1, "and": -1}.get(combiner, 0)
    return _reduction(
        arrays,
        op,
        [source],
        tuple(source.shape[axis] for axis in axes),
        lambda index, inner: arrays.element(source, _weave(rank, (kept, index), (axes, inner))),
        ELEMENTWISE[combiner],
        constant(arrays.code, identity, dtype),
    )


def _dot_general(arrays: Arrays, op: Op, *operands: Tensor) -> Tensor:
    contracted, batched = op.params["dimension_numbers"]
    dtype, batch = op.outputs[0].dtype, len(batched[0])
    free = [
        [axis for axis in range(len(x.shape)) if axis not in (*contracted[n], *batched[n])]
        for n, x in enumerate(operands)
    ]
    for n, operand in enumerate(operands):
        if math.prod(operands[1 - n].shape[axis] for axis in free[1 - n]) > 1:
            arrays.materialize(operand)

    def factor(n: int, index: Index, inner: Index) -> Value:
        own = index[batch + n * len(free[0]) :][: len(free[n])]
        groups = (batched[n], index[:batch]), (free[n], own), (contracted[n], inner)
        return convert(arrays.element(operands[n], _weave(len(operands[n].shape), *groups)), dtype)

    times, plus = (
        ELEMENTWISE[name] for name in (("and", "or") if dtype == BOOL else ("mul", "add"))
    )
    return _reduction(
        arrays,
        op,
        operands,
        tuple(operands[0].shape[axis] for axis in contracted[0]),
        lambda index, inner: times(factor(0, index, inner), factor(1, index, inner)),
        plus,
        constant(arrays.code, 0, dtype),
    )


def _wrap_key(arrays: Arrays, op: Op, words: Tensor) -> Tensor:
    """A random key is held as one 64-bit integer."""

    def formula(index: Index) -> Value:
        high, low = (convert(arrays.element(words, (*index, n)), _U64) for n in (0, 1))
        return binary("shl", high, high.like(32)) | low

    if words.shape[-1] != 2:
        raise UnfusableError("it uses a random generator other than threefry")
    return arrays.of_formula(words.shape[:-1], _U64, formula, [(words, False)], 2 * words.cost + 2)


def _unwrap_key(arrays: Arrays, op: Op, keys: Tensor) -> Tensor:
    def formula(index: Index) -> Value:
        shift = as_value(arrays.code, offset(index[-1], 32, -32), _U64)
        return convert(binary("lshr", arrays.element(keys, index[:-1]), shift), np.dtype(np.uint32))

    result = op.outputs[0]
    return arrays.of_formula(result.shape, result.dtype, formula, [(keys, False)], keys.cost + 1)


VIEWS: dict[str, Rule] = {
    "broadcast_in_dim": _broadcast_in_dim,
    "reshape": _reshape,
    "squeeze": _reshape,
    "slice": _slice,
    "transpose": _transpose,
    "rev": _reverse,
    "iota": _iota,
    **dict.fromkeys(("copy", "copy_p", "stop_gradient"), lambda arrays, op, source: source),
}
MAPS: dict[str, Rule] = dict.fromkeys([*ELEMENTWISE, *WITH_PARAMETERS], _elementwise)
_COMBINERS = {"sum": "add", "prod": "mul", "max": "max", "min": "min"}
_COMBINERS |= {name: name for name in ("and", "or", "xor")}
RULES: dict[str, Rule] = {
    **VIEWS,
    **MAPS,
    **{f"reduce_{name}": partial(_reduce, combiner) for name, combiner in _COMBINERS.items()},
    "dot_general": _dot_general,
    "concatenate": _concatenate,
    "random_wrap": _wrap_key,
    "random_unwrap": _unwrap_key,
}


def stays_a_formula(op: Op) -> bool:
    """Whether the result is computed only when, and wherever, something reads it."""
    if is_small(op.outputs[0].shape):
        return False
    if op.name == "dot_general":
        return _unrolls([op.inputs[0].shape[a] for a in op.params["dimension_numbers"][0][0]])
    if op.name.startswith("reduce_"):
        return _unrolls([op.inputs[0].shape[axis] for axis in op.params["axes"]])
    return op.name in VIEWS or op.name in MAPS
