"""From a traced function to a program in which every operation has a rule that understands it."""

import functools
import itertools
from typing import Any

import jax
import numpy as np

from jaxbandit.compiler import control_flow, expansions, interpreter, random, rewrites, series
from jaxbandit.compiler.program import CALLS, Op, Program, Var, read
from jaxbandit.compiler.rule import ANY_ACCURACY, Rule, UnfusableError

_EXPANSIONS = expansions.RULES | control_flow.RULES | random.RULES
_SERIES = {
    name: Rule(function, requires=ANY_ACCURACY) for name, function in series.FUNCTIONS.items()
}


def lower(closed_jaxpr: Any, may_fuse: bool = False) -> Program:
    """The program, with only primitives that the interpreter has rules for."""
    program = read(closed_jaxpr, _expand, may_fuse)
    for op in program.ops:
        rule = interpreter.RULES.get(op.name)
        if rule is None or op.has_effects:
            raise UnfusableError(f"it uses the primitive {op.name!r}")
        rule.bind(op)
        names = interpreter.LOOPS.get(op.name, ())
        op.bodies = [lower(op.params[name], op.may_fuse) for name in names]
    used = (op.inputs + op.outputs for op in program.ops)
    for var in itertools.chain(program.inputs, program.outputs, *used):
        if _is_key(var):
            random.hold_as_integer(var)
    return rewrites.apply(program)


def _expand(op: Op) -> Any:
    """The jaxpr that stands in for `op`, or None if it stays."""
    if op.name in CALLS:
        return control_flow.CALL_RULES[op.name].bind(op)()
    for var in filter(_is_key, op.inputs + op.outputs):
        random.require_threefry(var)
    if op.has_effects:
        return None
    shapes = tuple(jax.ShapeDtypeStruct(var.shape, var.dtype) for var in op.inputs)
    if op.name in _SERIES:
        _SERIES[op.name].bind(op)
        body = _traced_series(op.name, shapes, jax.config.jax_enable_x64)
    elif op.name in _EXPANSIONS:
        body = _trace(_EXPANSIONS[op.name].bind(op), shapes)
    elif function := control_flow.special_case(op):
        body = _trace(function, shapes)
    else:
        return None
    if _types(body.out_avals) != _types(op.outputs):
        raise UnfusableError(
            f"the primitive {op.name!r} should give {_types(op.outputs)}, and the compiler's "
            f"version gives {_types(body.out_avals)}"
        )
    return body


@functools.lru_cache(maxsize=256)
def _traced_series(name: str, shapes: tuple[Any, ...], x64: bool) -> Any:
    return _trace(series.FUNCTIONS[name], shapes)


def _trace(function: Any, shapes: tuple[Any, ...]) -> Any:
    # Expansions are written for JAX's default rules, whatever the user has set.
    with jax.numpy_rank_promotion("allow"), jax.numpy_dtype_promotion("standard"):
        return jax.make_jaxpr(function)(*shapes)


def _types(arrays: Any) -> str:
    return ", ".join(f"{array.dtype}{list(array.shape)}" for array in arrays)


def _is_key(var: Var) -> bool:
    return not isinstance(var.dtype, np.dtype) and jax.dtypes.issubdtype(
        var.dtype, jax.dtypes.prng_key
    )
