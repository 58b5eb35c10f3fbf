"""Runs a program for many trials with the trials on the last axis, where XLA vectorises them.

`jax.vmap` tends to put them first, which leaves a handful of arms as the innermost loop.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxbandit.compiler.program import Op, Program, Var, read, runs_at_most_once

# Up to this length, a sum or a look-up written out fuses with its neighbours.
_SHORT = 4
_MOST_PRODUCTS = 128
_REDUCERS = {"reduce_sum": lax.add, "reduce_max": lax.max, "reduce_min": lax.min}
_ELEMENTWISE = {
    *("add", "sub", "mul", "div", "max", "min", "and", "or", "xor", "select_n"),
    *("eq", "ne", "lt", "le", "gt", "ge"),
}


def evaluate(ops: Sequence[Op], values: dict[Var, Array], on_cpu: bool) -> None:
    """Add the results of `ops` to `values`, where a value with one more axis is per trial."""
    for op in ops:
        operands = [value_of(var, values) for var in op.inputs]
        per_trial = [x.ndim > len(var.shape) for x, var in zip(operands, op.inputs, strict=True)]
        results = (
            _per_trial(op, operands, per_trial, on_cpu) if any(per_trial) else _bind(op, *operands)
        )
        results = results if op.primitive.multiple_results else [results]
        values.update(zip(op.outputs, results, strict=True))


def value_of(var: Var, values: dict[Var, Array]) -> Array:
    """The value of a result or of a constant."""
    return values[var] if var in values else jnp.asarray(var.constant, var.dtype)


def for_all_trials(value: Array, shape: tuple[int, ...], trials: int) -> Array:
    """`value` broadcast to `shape`, with a last axis of trials whether it had one or not."""
    return lax.broadcast_in_dim(value, (*shape, trials), range(value.ndim))


def _bind(op: Op, *operands: Array) -> Any:
    return op.primitive.bind(*operands, **op.params)


def _per_trial(op: Op, operands: list[Array], per_trial: list[bool], on_cpu: bool) -> Any:
    trials, shape = operands[per_trial.index(True)].shape[-1], op.outputs[0].shape
    first, sizes = operands[0], op.inputs[0].shape

    def spread(x: Array, own: bool, axes: Sequence[int]) -> Array:
        return lax.broadcast_in_dim(x, (*shape, trials), [*axes, *[len(shape)] * own])

    if op.name in _ELEMENTWISE:
        pairs = zip(operands, per_trial, strict=True)
        return _bind(op, *(spread(x, own, range(x.ndim - own)) for x, own in pairs))
    if op.name == "broadcast_in_dim":
        return spread(first, True, op.params["broadcast_dimensions"])
    if op.name == "reshape" and op.params["dimensions"] is None:
        return first.reshape(*shape, trials)
    if op.name in _REDUCERS and [0 < sizes[a] <= _SHORT for a in op.params["axes"]] == [True]:
        return functools.reduce(_REDUCERS[op.name], _slices(first, op.params["axes"][0]))
    if op.name == "dot_general" and first.dtype == operands[1].dtype == op.outputs[0].dtype:
        (left, right), (batched, _) = op.params["dimension_numbers"]
        if len(left) == 1 and not batched and first.dtype != bool:
            length = sizes[left[0]]
            # With one operand shared, a long product is a single matrix product over all trials.
            if 0 < length <= _SHORT or (all(per_trial) and math.prod(shape) <= _MOST_PRODUCTS):
                return _multiply_and_add(operands, per_trial, (left[0], right[0]), (*shape, trials))
    if _adds_to_one_entry(op):
        positions = lax.broadcasted_iota(operands[1].dtype, (*shape, trials), 0)
        target, position, term = map(spread, operands, per_trial, ([0], [0], []))
        return lax.select(positions == position, target + term, target)
    if op.name == "while":
        return _while(op, operands, trials, on_cpu)
    in_axes = [-1 if own else None for own in per_trial]
    return jax.vmap(functools.partial(_bind, op), in_axes, -1)(*operands)


def _adds_to_one_entry(op: Op) -> bool:
    if op.name != "scatter-add" or op.params["mode"] == lax.GatherScatterMode.CLIP:
        return False
    return [len(var.shape) for var in op.inputs] == [1, 1, 0]


def _multiply_and_add(
    operands: list[Array], per_trial: list[bool], axes: Sequence[int], shape: tuple[int, ...]
) -> Array:
    length, split = operands[0].shape[axes[0]], operands[0].ndim - per_trial[0]
    places = range(1, split), range(split, len(shape))
    left, right = (
        lax.broadcast_in_dim(
            jnp.moveaxis(x, axis, 0), (length, *shape), [0, *at, *[len(shape)] * own]
        )
        for x, axis, at, own in zip(operands, axes, places, per_trial, strict=True)
    )
    products = left * right
    return functools.reduce(lax.add, _slices(products, 0)) if length <= _SHORT else products.sum(0)


def _slices(x: Array, axis: int) -> list[Array]:
    return [lax.index_in_dim(x, n, axis, keepdims=False) for n in range(x.shape[axis])]


def _while(op: Op, operands: list[Array], trials: int, on_cpu: bool) -> list[Array]:
    """Loop while any trial does; the others keep their state."""
    test, body = read(op.params["cond_jaxpr"]), read(op.params["body_jaxpr"])
    tested = op.params["cond_nconsts"]
    fixed = tested + op.params["body_nconsts"]

    def call(program: Program, *inputs: Array) -> list[Array]:
        values = dict(zip(program.inputs, inputs, strict=True))
        evaluate(program.ops, values, on_cpu)
        return [for_all_trials(value_of(v, values), v.shape, trials) for v in program.outputs]

    def active(state: list[Array]) -> Array:
        return call(test, *operands[:tested], *state)[0]

    def one_pass(state: list[Array]) -> list[Array]:
        mask = active(state)
        # Tied to the state, or XLA would lift work out of a loop that seldom runs at all.
        inputs = [jnp.where(mask.any(), x, jnp.zeros_like(x)) for x in operands[tested:fixed]]
        pairs = zip(call(body, *inputs, *state), state, strict=True)
        return [lax.select(jnp.broadcast_to(mask, old.shape), new, old) for new, old in pairs]

    start = zip(operands[fixed:], op.outputs, strict=True)
    state = [for_all_trials(x, var.shape, trials) for x, var in start]
    # For an accelerator, doing the work is cheaper than asking the host whether to.
    if not on_cpu and runs_at_most_once(test, body):
        return one_pass(state)
    return lax.while_loop(lambda state: active(state).any(), one_pass, state)
