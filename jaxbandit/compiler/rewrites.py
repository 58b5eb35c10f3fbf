"""Cheaper forms of operations, chosen from the program alone so that all targets round alike."""

import collections

from jax import lax

from jaxbandit.compiler import fma
from jaxbandit.compiler.array_rules import VIEWS
from jaxbandit.compiler.program import Op, Program, Var, needed

_COMPARISONS = {"eq", "ne", "lt", "le", "gt", "ge"}
_MIND_ZEROS = {"max", "min", "reduce_max", "reduce_min", "reduce_sum", "dot_general"}
# The sign of a zero among these operations' operands can change only the sign of a zero result.
_PASS_ON_ZEROS = {*_MIND_ZEROS, *VIEWS, "select_n", "add", "sub", "mul", "neg"}


def apply(program: Program) -> Program:
    """The program after every rewrite."""
    ops = needed(_fuse_products(program.ops), program.outputs)
    _spare_signs_of_zeros(ops, program.outputs)
    return Program(program.inputs, ops, program.outputs)


def _fuse_products(ops: list[Op]) -> list[Op]:
    """Round a product and its sum once, but only where the sum's code has said that it may.

    Anywhere else, `score.max() - score` with `score = a * b` would never be exactly 0.
    """
    factors: dict[Var, list[Var]] = {}
    for op in ops:
        if op.outputs and op.outputs[0].dtype.kind == "f":
            if op.name == "mul" and op.params.get("out_dtype") is None:
                factors[op.outputs[0]] = op.inputs
            elif op.name == "square" or (op.name == "integer_pow" and op.params["y"] == 2):
                factors[op.outputs[0]] = op.inputs * 2

    def fused(op: Op) -> Op:
        if op.name in ("add", "add_any", "sub"):
            for side in (1, 0):
                if (product := op.inputs[side]) in factors and product.shape == op.outputs[0].shape:
                    negate = ("addend", "product")[side] if op.name == "sub" else None
                    operands = [*factors[product], op.inputs[1 - side]]
                    return Op(fma.PRIMITIVE, {"negate": negate}, operands, op.outputs)
        if op.name == "reduce_sum" and (pair := factors.get(op.inputs[0])):
            summed, shape = sorted(op.params["axes"]), op.inputs[0].shape
            kept = [axis for axis in range(len(shape)) if axis not in summed]
            if pair[0].shape == pair[1].shape:
                numbers = {"dimension_numbers": ((summed, summed), (kept, kept))}
                return Op(lax.dot_general_p, numbers, pair, op.outputs, may_fuse=True)
        return op

    return [fused(op) if op.may_fuse else op for op in ops]


def _spare_signs_of_zeros(ops: list[Op], outputs: list[Var]) -> None:
    """A maximum or a sum that is only ever compared need not tell -0 from +0, which is quicker."""
    sign_matters: dict[Var, bool] = collections.defaultdict(bool, dict.fromkeys(outputs, True))
    for op in reversed(ops):
        matters = op.name not in _COMPARISONS
        if op.name in _PASS_ON_ZEROS:
            matters = sign_matters[op.outputs[0]]
        if op.name in _MIND_ZEROS and (op.may_fuse or not matters):
            op.params["signed_zeros"] = False
        for var in op.inputs:
            sign_matters[var] |= matters
