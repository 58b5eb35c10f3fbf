"""Walks a program and emits its code, deciding what is computed where and what is overwritten."""

import collections
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from jaxbandit.compiler import arithmetic, array_rules, indexing, reductions
from jaxbandit.compiler.memory import Buffer, Index, Position, Region, offset, store
from jaxbandit.compiler.program import Op, Program, Var, runs_at_most_once, scan_counts
from jaxbandit.compiler.rule import Rule, UnfusableError
from jaxbandit.compiler.scopes import Code, Scope
from jaxbandit.compiler.tensors import Arrays, Tensor, is_small, regions_read
from jaxbandit.compiler.values import Value, constant, counted_loop, loop, select, widen

LOOPS = {"while": ("cond_jaxpr", "body_jaxpr"), "scan": ("jaxpr",)}
"""With the parameters that hold their programs."""


class _Guard(NamedTuple):
    """The innermost branch, or loop that lanes leave at different times, and who is in it."""

    scope: Scope
    active: Value


class Interpreter:
    """Emits programs into one function."""

    def __init__(self, code: Code) -> None:
        self.code, self.arrays = code, Arrays(code)
        self.constants: list[tuple[Region, np.ndarray]] = []
        """Large constants, for the caller to put in the shared arena."""
        self._constants: dict[Var, Tensor] = {}
        self._guard: _Guard | None = None

    def run(
        self, program: Program, inputs: Sequence[Tensor], keep: Sequence[Tensor] = ()
    ) -> list[Tensor]:
        """The program's outputs. The tensors in `keep` stay readable afterwards."""
        arrays, outer_live = self.arrays, self.arrays.live
        known = dict(zip(program.inputs, inputs, strict=True))
        last_use = {var: n for n, op in enumerate(program.ops) for var in op.inputs}
        last_use |= dict.fromkeys(program.outputs, len(program.ops))
        shared = _read_by_several_loops(program)

        for n, op in enumerate(program.ops):
            operands = [known.get(var) or self._constant(var) for var in op.inputs]
            for var in op.inputs:
                if last_use[var] == n:
                    known.pop(var, None)
            # A loop might never end for a lane that the function does not send into it.
            guards = [self._guard.scope] if self._guard and op.may_not_end else []
            scope = self.code.home([*(operand.scope for operand in operands), *guards])
            for operand in operands:
                if self.code.home([operand.scope]) is not scope:
                    arrays.materialize(operand)
            lifted = scope is not self.code.current
            arrays.live = None if lifted else lambda: [*known.values(), *keep]
            with self.code.at(scope):
                results = self._apply(op, operands)
                for var, result in zip(op.outputs, results, strict=True):
                    if (result.shape, result.dtype) != (var.shape, var.dtype):
                        raise UnfusableError(
                            f"the rule for {op.name!r} gives {result.dtype}{list(result.shape)} "
                            f"where JAX gives {var.dtype}{list(var.shape)}"
                        )
                    if var in shared and result.cost > 2:
                        arrays.flush([result], keep=[])
                    if var in last_use:
                        known[var] = result
        arrays.live = outer_live
        return [known.get(var) or self._constant(var) for var in program.outputs]

    def _apply(self, op: Op, operands: list[Tensor]) -> list[Tensor]:
        rule = RULES[op.name].bind(op)
        if op.name in arithmetic.RULES:
            rule = partial(array_rules.elementwise, rule)
        if op.name not in LOOPS:
            return [rule(self.arrays, op.outputs[0], *operands)]
        # A loop needs its operands in memory. Results that wait anyway can share those passes.
        waiting = [*operands, *(self.arrays.live() if self.arrays.live else ())]
        waiting = [t for t in waiting if t.cost and t.scope is self.code.current]
        self.arrays.flush(waiting, keep=operands)
        return rule(self, op, operands)

    def _constant(self, var: Var) -> Tensor:
        if var not in self._constants:
            value = np.asarray(var.constant, var.dtype)
            with self.code.at(self.code.root):
                if is_small(var.shape):
                    values = [constant(self.code, number, var.dtype) for number in value.flat]
                    tensor = self.arrays.of_values(var.shape, var.dtype, values)
                else:
                    region = self.arrays.shared.allocate(var.dtype, value.size, varying=False)
                    self.constants.append((region, value))
                    tensor = self.arrays.of_buffer(var.shape, Buffer(self.code, region, False))
            self._constants[var] = tensor
        return self._constants[var]

    def emit_while(
        self, op: Op, operands: list[Tensor], *, cond_nconsts: int, body_nconsts: int
    ) -> list[Tensor]:
        """Loop while any lane does."""
        (test, body), split = op.bodies, cond_nconsts + body_nconsts
        test_fixed, fixed = operands[:cond_nconsts], operands[cond_nconsts:split]
        start, is_branch = operands[split:], runs_at_most_once(test, body)
        outer = self._guard if op.may_not_end else None
        varying = _carry_varying(body, fixed, start, [])
        diverges = _outputs_varying(test, [t.varying for t in test_fixed] + varying)[0]
        if diverges:
            varying = [True] * len(start)
        state = _LoopState(self.arrays, start, varying, keep=[*test_fixed, *fixed])

        def one_pass(scalars: list[Value], leave_unless: Callable[[Value], None]) -> list[Value]:
            before = state.tensors(scalars)
            (passes,) = self.run(test, [*test_fixed, *before], before)
            own = active = self.arrays.element(passes, ())
            if outer and (diverges or is_branch):
                active &= outer.active
            # A branch that all lanes take or skip together is taken whoever is active.
            leave_unless(active if diverges else own)
            previous = self._guard
            if diverges or is_branch:
                self._guard = _Guard(self.code.current, active)
            masked = diverges and self.code.target.lanes > 1
            after = self.run(body, [*fixed, *before], keep=before if masked else ())
            self._guard = previous
            if masked:
                after = list(map(partial(self._masked, active), after, before))
            return state.commit(after)

        scalars = loop(self.code, state.scalars, one_pass, 0.02 if is_branch else 1, may_skip=True)
        return state.tensors(self.arrays.after_loop(scalars))

    def _masked(self, active: Value, new: Tensor, old: Tensor) -> Tensor:
        """Lanes that have left a loop keep their state while the others go on."""

        def formula(index: Index) -> Value:
            return select(active, self.arrays.element(new, index), self.arrays.element(old, index))

        sources = [(new, True), (old, True)]
        return self.arrays.of_formula(old.shape, old.dtype, formula, sources, new.cost + 1)

    def emit_scan(
        self, op: Op, operands: list[Tensor], *, length: int, reverse: bool
    ) -> list[Tensor]:
        """Loop `length` times, with a row of each scanned array."""
        (body,), arrays = op.bodies, self.arrays
        constants, carries = scan_counts(op, body.inputs, body.outputs)
        fixed, start = operands[:constants], operands[constants : constants + carries]
        scanned, stacked = operands[constants + carries :], op.outputs[carries:]
        varying = _carry_varying(body, fixed, start, scanned)
        flags = [t.varying for t in fixed] + varying + [t.varying for t in scanned]
        regions = [
            arrays.allocate(var.dtype, int(np.prod(var.shape)), flag)
            for var, flag in zip(stacked, _outputs_varying(body, flags)[carries:], strict=True)
        ]
        state = _LoopState(arrays, start, varying, keep=[*fixed, *scanned])

        def one_pass(count: Value, scalars: list[Value]) -> list[Value]:
            row = offset(count, length - 1, -1) if reverse else count
            rows = [self._row(tensor, row) for tensor in scanned]
            results = self.run(body, [*fixed, *state.tensors(scalars), *rows])
            for region, var, result in zip(regions, stacked, results[carries:], strict=True):
                self._store_row(region, var, row, result)
            return state.commit(results[:carries])

        scalars = state.scalars
        if length:
            scalars = arrays.after_loop(counted_loop(self.code, length, 1, scalars, one_pass))
        outputs = zip(stacked, regions, strict=True)
        stacks = [arrays.of_buffer(var.shape, Buffer(self.code, region)) for var, region in outputs]
        return [*state.tensors(scalars), *stacks]

    def _row(self, tensor: Tensor, row: Position) -> Tensor:
        formula = lambda index: self.arrays.element(tensor, (row, *index))  # noqa: E731
        return self.arrays.of_formula(tensor.shape[1:], tensor.dtype, formula, [(tensor, False)], 0)

    def _store_row(self, region: Region, stack: Var, row: Position, tensor: Tensor) -> None:
        def store_one(index: Index, state: list[Value]) -> list[Value]:
            store(region, stack.shape, (row, *index), self.arrays.element(tensor, index))
            return state

        if tensor.size:
            self.arrays.fold(tensor.shape, [], store_one, tensor.cost + 1)


_SCAN_LAYOUT = ("num_consts", "num_carry", "ft_in", "ft_out")
RULES = {
    **arithmetic.RULES,
    **array_rules.RULES,
    **reductions.RULES,
    **indexing.RULES,
    "while": Rule(Interpreter.emit_while, LOOPS["while"]),
    "scan": Rule(
        Interpreter.emit_scan, ("jaxpr", "unroll", "linear", "_split_transpose", *_SCAN_LAYOUT)
    ),
}


class _LoopState:
    """A loop's carry: small arrays as scalars, and large ones in memory of their own."""

    def __init__(
        self, arrays: Arrays, start: Sequence[Tensor], varying: Sequence[bool], keep: list[Tensor]
    ) -> None:
        self._arrays, self._start = arrays, start
        self._regions: list[Region | None] = []
        self.scalars: list[Value] = []
        taken: list[Tensor] = []
        for n, (tensor, flag) in enumerate(zip(start, varying, strict=True)):
            region = None
            if tensor.values is not None:
                self.scalars += [widen(value, flag) for value in tensor.values.values()]
            else:
                region = arrays.own(tensor, flag, [*keep, *start[n + 1 :], *taken])
                region.carried = True
                taken.append(arrays.of_buffer(tensor.shape, Buffer(arrays.code, region)))
            self._regions.append(region)

    def tensors(self, scalars: Sequence[Value]) -> list[Tensor]:
        """The carry as it stands now."""
        arrays, remaining = self._arrays, iter(scalars)
        return [
            arrays.of_values(like.shape, like.dtype, [next(remaining) for _ in range(like.size)])
            if region is None
            else arrays.of_buffer(like.shape, Buffer(arrays.code, region))
            for like, region in zip(self._start, self._regions, strict=True)
        ]

    def commit(self, results: Sequence[Tensor]) -> list[Value]:
        """Write the large results over the carry, and return the small ones."""
        arrays = self._arrays
        moves = {
            region: tensor
            for region, tensor in zip(self._regions, results, strict=True)
            if region is not None and not (tensor.buffer and tensor.buffer.region is region)
        }
        groups = collections.defaultdict(list)
        for region, tensor in list(moves.items()):
            reads = regions_read([tensor]).items()
            if any(
                r in moves and not (own and moves[r].shape == tensor.shape) for r, (_, own) in reads
            ):
                spare = Buffer(arrays.code, arrays.copy(tensor))
                moves[region] = arrays.of_buffer(tensor.shape, spare)
            groups[tensor.shape].append(region)
        for regions in groups.values():
            arrays.write([moves[region] for region in regions], regions)
        return [value for tensor in results for value in (tensor.values or {}).values()]


def _outputs_varying(program: Program, inputs: Sequence[bool]) -> list[bool]:
    varying = {var for var, flag in zip(program.inputs, inputs, strict=True) if flag}
    varying.update(var for op in program.split(varying)[1] for var in op.outputs)
    return [var in varying for var in program.outputs]


def _carry_varying(
    body: Program, fixed: Sequence[Tensor], start: Sequence[Tensor], scanned: Sequence[Tensor]
) -> list[bool]:
    """Which carried arrays ever differ between lanes."""
    flags = [tensor.varying for tensor in start]
    while True:
        inputs = [t.varying for t in fixed] + flags + [t.varying for t in scanned]
        after = [a or b for a, b in zip(flags, _outputs_varying(body, inputs), strict=False)]
        if after == flags:
            return flags
        flags = after


def _read_by_several_loops(program: Program) -> set[Var]:
    """The results that would be computed more than once if they stayed formulas."""
    readers: dict[Var, set[Any]] = collections.defaultdict(set)
    for var in program.outputs:
        readers[var].add(var.shape)
    shared = set()
    for op in reversed(program.ops):
        result = op.outputs[0]
        passed_on = {op}
        if op.name not in LOOPS and len(readers[result]) > 1 and op.name not in array_rules.VIEWS:
            shared.add(result)
        elif _stays_a_formula(op):
            passed_on = readers[result]
        for var in op.inputs:
            readers[var] |= {var.shape} if op.name in LOOPS else passed_on
    return shared


def _stays_a_formula(op: Op) -> bool:
    """Whether the result is computed only when, and wherever, something reads it."""
    if is_small(op.outputs[0].shape):
        return False
    if op.name in reductions.RULES:
        return reductions.is_unrolled(op)
    return op.name in array_rules.VIEWS or op.name in arithmetic.RULES
