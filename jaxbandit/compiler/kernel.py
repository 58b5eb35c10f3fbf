"""A traced function as LLVM code for one tile of trials, and the memory layout it expects."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxbandit.compiler.interpreter import Interpreter
from jaxbandit.compiler.memory import ALIGNMENT, Arena, Buffer, Region, stored_dtype
from jaxbandit.compiler.program import Program
from jaxbandit.compiler.scopes import Code, Target


@dataclasses.dataclass(frozen=True)
class Kernel:
    """Code that reads %shared, one tile's %inputs, %outputs and %scratch, and a GPU's %column."""

    declarations: list[str]
    setup: list[str]
    """What is the same for every tile."""
    body: list[str]
    work: float
    """About how many instructions a call executes, with one pass of each open-ended loop."""
    stride: int
    shared: list[tuple[int, Region]]
    """Where each argument that all trials share goes, by its position."""
    inputs: list[tuple[int, Region]]
    outputs: list[tuple[tuple[int, ...], Region]]
    constants: list[tuple[Region, np.ndarray]]
    sizes: dict[str, int]
    """The bytes of each arena, per tile for all but the shared one."""

    def function(self, template: str) -> str:
        """An LLVM module, from a template with places for the code and the arenas' sizes."""
        code = {name: "\n".join(getattr(self, name)) for name in ("declarations", "setup", "body")}
        return template.format(**code, **self.sizes)

    def parts(self, lanes: int, count: int) -> list[range]:
        """At most `count` equal runs of whole tiles that cover `lanes` trials."""
        step = -(-self.tiles(lanes) // count) * self.stride
        return [range(first, min(first + step, lanes)) for first in range(0, lanes, step)]

    def tiles(self, lanes: int) -> int:
        """How many tiles hold `lanes` trials."""
        return -(-lanes // self.stride)

    def pack_shared(self, arguments: Sequence[np.ndarray]) -> np.ndarray:
        """The shared arena."""
        arena = aligned_bytes(1, self.sizes["shared"])
        for region, value in [*((r, arguments[n]) for n, r in self.shared), *self.constants]:
            _view(arena, region, 1)[0, :, 0] = _stored(value).reshape(-1)
        return arena

    def pack_inputs(self, arguments: Sequence[np.ndarray], lanes: range) -> np.ndarray:
        """The inputs arena for some trials. The last tile is filled up with the last trial."""
        tiles = self.tiles(len(lanes))
        arena = aligned_bytes(tiles, self.sizes["inputs"])
        rows: Any = slice(lanes.start, lanes.stop)
        if len(lanes) % self.stride:
            rows = np.minimum(np.arange(tiles * self.stride), len(lanes) - 1) + lanes.start
        for n, region in self.inputs:
            by_tile = _stored(arguments[n][rows]).reshape(tiles, self.stride, region.size)
            _view(arena, region, self.stride)[...] = by_tile.transpose(0, 2, 1)
        return arena

    def empty_results(self, lanes: int) -> list[np.ndarray]:
        """Room for the results of `lanes` trials, in whole tiles."""
        count = self.tiles(lanes) * self.stride
        return [np.empty((count, *shape), region.dtype) for shape, region in self.outputs]

    def unpack(self, arena: np.ndarray, results: Sequence[np.ndarray], first: int) -> None:
        """Copy an outputs arena to the results, from trial `first` on."""
        tiles = len(arena)
        for (_, region), result in zip(self.outputs, results, strict=True):
            rows = result[first : first + tiles * self.stride]
            by_tile = rows.reshape(tiles, self.stride, region.size)
            by_tile[...] = _view(arena, region, self.stride).transpose(0, 2, 1)


def build(program: Program, per_lane: Sequence[bool], target: Target) -> Kernel:
    """Emit `program`, whose inputs differ between trials where `per_lane` says so."""
    code = Code(target)
    shared, inputs, outputs = (Arena(code, name) for name in ("shared", "inputs", "outputs"))
    interpreter = Interpreter(code, shared)
    arrays = interpreter.arrays
    regions = [
        (inputs if own else shared).allocate(var.dtype, math.prod(var.shape), own)
        for var, own in zip(program.inputs, per_lane, strict=True)
    ]
    arguments = []
    for var, region in zip(program.inputs, regions, strict=True):
        with code.at(code.tile if region.varying else code.root):
            arguments.append(arrays.of_buffer(var.shape, Buffer(code, region, region.varying)))
    placed = []
    for result in interpreter.run(program, arguments):
        placed.append((result.shape, outputs.allocate(result.dtype, result.size, varying=True)))
        arrays.write([result], [placed[-1][1]])
    return Kernel(
        declarations=sorted(code.declarations),
        setup=code.root.lines,
        body=code.tile.lines,
        work=code.work,
        stride=target.stride,
        shared=[(n, region) for n, region in enumerate(regions) if not region.varying],
        inputs=[(n, region) for n, region in enumerate(regions) if region.varying],
        outputs=placed,
        constants=interpreter.constants,
        sizes={arena.name: arena.size for arena in (shared, inputs, outputs, arrays.scratch)},
    )


def aligned_bytes(rows: int, size: int) -> np.ndarray:
    """Uninitialised memory in which no vector straddles two cache lines."""
    raw = np.empty(rows * size + ALIGNMENT, np.uint8)
    skip = -raw.ctypes.data % ALIGNMENT
    return raw[skip : skip + rows * size].reshape(rows, size)


def _stored(value: np.ndarray) -> np.ndarray:
    return -value.astype(np.int32) if value.dtype == bool else value


def _view(arena: np.ndarray, region: Region, stride: int) -> np.ndarray:
    dtype = stored_dtype(region.dtype)
    part = arena[:, region.start : region.start + region.size * stride * dtype.itemsize]
    return part.view(dtype).reshape(len(arena), region.size, stride)
