"""The fused engine's front: trace once, compile once, then only move arrays."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax import Array, lax

from jaxbandit.compiler import cpu, cuda
from jaxbandit.compiler.expansions import lower
from jaxbandit.compiler.kernel import Kernel, build
from jaxbandit.compiler.scopes import Target, UnfusableError
from jaxbandit.engine import trial
from jaxbandit.engine.batch import SEGMENTS, Batch, Engine, device_bytes
from jaxbandit.engine.scan import ScanEngine
from jaxbandit.engine.trial import Carry, Inputs, Play, RoundInput

Runner = Callable[[Sequence[np.ndarray], int], list[np.ndarray]]


def loop_ahead(play: Play, inputs: Inputs, carry: Carry, first: Array, last: Array) -> Carry:
    """A `Loop` that draws the next round's noise while this round waits on its own results."""

    def play_one(t: Array, state: tuple[Carry, RoundInput]) -> tuple[Carry, RoundInput]:
        return play(*state)[0], inputs(t + 2)

    return lax.fori_loop(first, last, play_one, (carry, inputs(first + 1)))[0]


_advance = functools.partial(trial.advance, loop=loop_ahead)


class Plan:
    """One function for one kind of batch. Each stage is done once, when it is first needed."""

    def __init__(
        self, function: Callable[..., Any], example: Any, per_lane: Sequence[bool]
    ) -> None:
        self.jaxpr, self.results = jax.make_jaxpr(function, return_shape=True)(*example)
        self.structure, self._per_lane = jax.tree.structure(self.results), per_lane
        self._kernels: dict[Target, Kernel | str] = {}
        self.runners: dict[Target, Runner] = {}

    def kernel(self, target: Target) -> Kernel:
        """The function's code for `target`. Raises an UnfusableError if there can be none."""
        if target not in self._kernels:
            try:
                self._kernels[target] = build(lower(self.jaxpr), self._per_lane, target)
            except UnfusableError as error:
                self._kernels[target] = str(error)
        if isinstance(kernel := self._kernels[target], str):
            raise UnfusableError(kernel)
        return kernel


_plans: dict[Any, Plan] = {}


def plan_for(
    function: Callable[..., Any], structure: Any, shapes: Sequence[Any], per_lane: Sequence[bool]
) -> Plan:
    """The plan for arguments of this structure, whose leaves have these (shape, dtype) pairs."""
    key = (function, structure, *shapes, *per_lane, jax.config.jax_enable_x64)
    if (plan := _plans.get(key)) is None:
        example = jax.tree.unflatten(structure, [jax.ShapeDtypeStruct(*shape) for shape in shapes])
        plan = _plans[key] = Plan(function, example, per_lane)
    return plan


def _plan(function: Callable[..., Any], batch: Batch, lanes: Any, shared: Any) -> Plan:
    leaves, structure = jax.tree.flatten((batch.job, *lanes, *shared))
    per_lane = [*batch.per_lane, *[True] * len(jax.tree.leaves(lanes))]
    per_lane += [False] * (len(leaves) - len(per_lane))
    shapes = [(x.shape[own:], x.dtype) for x, own in zip(leaves, per_lane, strict=True)]
    return plan_for(function, structure, shapes, per_lane)


class FusedEngine(Engine):
    """One native loop over the rounds, with a trial in each lane of the processor's vectors."""

    name = "fused"

    def __init__(self, target: Target | None = None) -> None:
        self.target = target or cpu.host_target()

    def prepare(self, batch: Batch) -> Kernel:
        """Emit the loop over rounds, without compiling it yet. Raises an UnfusableError."""
        single = _plan(trial.start, batch, (), ()).results[0]
        carry = jax.tree.map(lambda x: np.empty((0, *x.shape), x.dtype), single)
        plan = _plan(_advance, batch, (carry,), (np.int32(0), np.zeros(SEGMENTS, np.int32)))
        return plan.kernel(self.target)

    def runner(self, plan: Plan) -> Runner:
        """The plan's compiled code."""
        if self.target not in plan.runners:
            plan.runners[self.target] = self._compile(plan.kernel(self.target))
        return plan.runners[self.target]

    def run(
        self, function: Callable[..., Any], batch: Batch, lanes: Any = (), shared: Any = ()
    ) -> Any:
        plan = _plan(function, batch, lanes, shared)
        arguments = jax.tree.leaves((batch.job, *lanes, *shared))
        return jax.tree.unflatten(plan.structure, self.runner(plan)(arguments, batch.size))

    def start(self, batch: Batch) -> Carry:
        try:
            return super().start(batch)
        except UnfusableError:
            # What runs once per trial need not keep the rounds from being fused.
            return ScanEngine().start(batch)

    def _compile(self, kernel: Kernel) -> Runner:
        return cpu.CpuKernel(kernel)

    @property
    def _advance(self) -> Callable[..., Any]:
        return _advance


class CudaEngine(FusedEngine):
    """The same code on NVIDIA GPUs, with a trial in each thread."""

    name = "cuda"

    def __init__(self) -> None:
        super().__init__(cuda.TARGET)

    @property
    def working_bytes(self) -> int:
        return device_bytes()

    def _compile(self, kernel: Kernel) -> Runner:
        return cuda.CudaKernel(kernel)
