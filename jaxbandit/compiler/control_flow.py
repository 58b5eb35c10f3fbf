"""Calls, branches and batched loops, in terms of the two plain loops that the interpreter has."""

import functools
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array, lax
from jax.extend.core import ClosedJaxpr, jaxpr_as_fun

from jaxbandit.compiler import interpreter
from jaxbandit.compiler.program import Op, scan_counts
from jaxbandit.compiler.rule import Rule


def special_case(op: Op) -> Callable[..., Any] | None:
    """What stands in for `op`, where that depends on more than the name of its primitive."""
    if op.name == "call_hi_primitive":
        # Functions such as searchsorted, which JAX itself knows how to expand.
        return Rule(lambda *xs, _prim: op.primitive.to_lojax(*xs, _prim=_prim)).bind(op)
    if op.name in interpreter.LOOPS:
        interpreter.RULES[op.name].bind(op)
    if op.name == "scan" and 0 < op.params["length"] <= op.params["unroll"]:
        return functools.partial(_unrolled_scan, op)
    if op.name == "while" and op.params["cond_jaxpr"].out_avals[0].shape:
        return functools.partial(_batched_while, **op.params)
    return None


def _unrolled_scan(op: Op, *operands: Array) -> list[Array]:
    body, order = op.params["jaxpr"], -1 if op.params["reverse"] else 1
    constants, carries = scan_counts(op, body.in_avals, body.out_avals)
    fixed, carry, rows = operands[:constants], operands[constants : constants + carries], []
    for n in range(op.params["length"])[::order]:
        scanned = (x[n] for x in operands[constants + carries :])
        results = jaxpr_as_fun(body)(*fixed, *carry, *scanned)
        carry = results[:carries]
        rows.append(results[carries:])
    return [*carry, *(jnp.stack(column) for column in zip(*rows[::order], strict=True))]


def _batched_while(
    *operands: Array, cond_jaxpr: Any, cond_nconsts: int, body_jaxpr: Any, body_nconsts: int
) -> list[Array]:
    """Under `vmap` each element has its own test, and keeps its state once that has failed."""
    fixed = cond_nconsts + body_nconsts
    test = functools.partial(jaxpr_as_fun(cond_jaxpr), *operands[:cond_nconsts])
    body = functools.partial(jaxpr_as_fun(body_jaxpr), *operands[cond_nconsts:fixed])

    def one_pass(loop: tuple[Array, list[Array]]) -> tuple[Array, list[Array]]:
        active, before = loop
        after = [
            lax.select(lax.broadcast_in_dim(active, old.shape, range(active.ndim)), new, old)
            for new, old in zip(body(*before), before, strict=True)
        ]
        return test(*after)[0], after

    start = list(operands[fixed:])
    return lax.while_loop(lambda loop: loop[0].any(), one_pass, (test(*start)[0], start))[1]


def _cond(index: Array, *operands: Array, branches: Any, branches_platforms: Any = None) -> Any:
    """The shortest branch always runs; another runs only if some lane of the call takes it."""
    if branches_platforms is not None:
        return jaxpr_as_fun(branches[_for_cpu(platforms=branches_platforms)])(*operands)
    texts = dict(enumerate(map(str, branches)))
    # A loop might never end on the operands of a branch that is not taken.
    bounded = [number for number, text in texts.items() if "while[" not in text]
    default = min(bounded, key=lambda number: len(texts[number]), default=None)
    if default is None:
        results = [jnp.zeros(result.shape, result.dtype) for result in branches[0].out_avals]
    else:
        results = jaxpr_as_fun(branches[default])(*operands)

    def take(branch: Any, _: Any) -> tuple[Any, Array]:
        return jaxpr_as_fun(branch)(*operands), jnp.zeros((), bool)

    for number, branch in enumerate(branches):
        if number != default:
            once = functools.partial(take, branch)
            results = lax.while_loop(lambda state: state[1], once, (results, index == number))[0]
    return results


def _for_cpu(*, platforms: Any) -> int:
    """Every target takes the CPU's branch, so that all give the same bits."""
    return next(n for n, names in enumerate(platforms) if names is None or "cpu" in names)


def _linear_solve(*operands: Array, const_lengths: Any, jaxprs: Any) -> Any:
    first = const_lengths.matvec + const_lengths.vecmat
    constants = operands[first : first + const_lengths.solve]
    return jaxpr_as_fun(jaxprs.solve)(*constants, *operands[sum(const_lengths) :])


def _checkpoint(*operands: Array, jaxpr: Any) -> Any:
    return jaxpr_as_fun(ClosedJaxpr(jaxpr, ()))(*operands)


RULES = {
    "cond": Rule(_cond),
    "platform_index": Rule(lambda *, platforms: jnp.int32(_for_cpu(platforms=platforms))),
    "custom_linear_solve": Rule(_linear_solve),
    "remat2": Rule(_checkpoint, ignores=("prevent_cse", "differentiated", "policy")),
}

_PLACEMENT = ("in_shardings", "out_shardings", "in_layouts", "out_layouts", "ctx_mesh")
_DERIVATIVES = ("jvp_jaxpr_fun", "fwd_jaxpr_thunk", "bwd", "out_trees", "symbolic_zeros")
_CALL = Rule(lambda *, call_jaxpr: call_jaxpr, ignores=("num_consts", *_DERIVATIVES))
CALL_RULES = {
    "jit": Rule(
        lambda *, jaxpr: jaxpr,
        ignores=("name", "inline", "keep_unused", "donated_invars", *_PLACEMENT),
        requires={"compiler_options_kvs": [()]},
    ),
    **dict.fromkeys(("closed_call", "custom_jvp_call", "custom_vjp_call"), _CALL),
}
"""Each gives the jaxpr to inline."""
