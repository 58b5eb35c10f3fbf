"""A program as LLVM code for one tile of lanes, and the memory layout that the code expects."""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np

from jaxbandit.compiler.interpreter import Interpreter
from jaxbandit.compiler.memory import ALIGNMENT, Arena, Buffer, Region, stored_dtype
from jaxbandit.compiler.program import Program, Var
from jaxbandit.compiler.scopes import Code, Target
from jaxbandit.compiler.tensors import is_small


@dataclasses.dataclass(frozen=True)
class Kernel:
    """Code that reads %shared and works in its tile's %scratch.

    On a CPU a tile has its %inputs and %outputs. On a GPU a thread has its %column of the scratch,
    and its own row of each array: %inputs0, %inputs1 and so on.
    """

    declarations: str
    setup: str
    """What is the same for every tile."""
    setup_values: str
    """The part of `setup` that the body refers to. The rest leaves its results in memory."""
    body: str
    work: float
    """About how many instructions a call executes, with one pass of each open-ended loop."""
    stores: float
    """How many of those write to memory."""
    stride: int
    shared: list[tuple[int, Region]]
    """Where each argument that all lanes share goes, by its position."""
    inputs: list[tuple[int, Region]]
    outputs: list[tuple[tuple[int, ...], Region]]
    constants: list[tuple[Region, np.ndarray]]
    sizes: dict[str, int]
    """The bytes of each arena, per tile for all but the shared one."""

    @property
    def length(self) -> int:
        """The number of lines of code."""
        return self.setup.count("\n") + self.body.count("\n")

    @property
    def tile_bytes(self) -> int:
        """The memory that one tile needs, besides what all share."""
        return sum(size for name, size in self.sizes.items() if name != "shared")

    def module(self, template: str, **more: str) -> str:
        """An LLVM module, from a template with places for the code and the arenas' sizes."""
        return template.format(kernel=self, **self.sizes, **more)

    def parts(self, lanes: int, count: int) -> list[range]:
        """At most `count` equal runs of whole tiles that cover `lanes`."""
        step = -(-self.tiles(lanes) // count) * self.stride
        return [range(first, min(first + step, lanes)) for first in range(0, lanes, step)]

    def tiles(self, lanes: int) -> int:
        """How many tiles hold `lanes`."""
        return -(-lanes // self.stride)

    def pack_shared(self, arguments: Sequence[np.ndarray]) -> np.ndarray:
        """The shared arena."""
        arena = aligned_bytes(1, self.sizes["shared"])
        for region, value in [*((r, arguments[n]) for n, r in self.shared), *self.constants]:
            view(arena, region, 1)[0, :, 0] = stored(value).reshape(-1)
        return arena


def build(program: Program, per_lane: Sequence[bool], target: Target) -> Kernel:
    """Emit `program`, whose inputs differ between lanes where `per_lane` says so."""
    code = Code(target)
    interpreter, inputs, outputs = Interpreter(code), Arena(code, "inputs"), Arena(code, "outputs")
    arrays = interpreter.arrays

    def place(arena: Arena, number: int, var: Var) -> Region:
        region = arena.allocate(var.dtype, math.prod(var.shape), arena is not arrays.shared)
        if target.gpu and region.varying:
            region.arena, region.start, region.interleaved = f"{arena.name}{number}", 0, False
        return region

    regions, arguments = [], []
    for number, (var, own) in enumerate(zip(program.inputs, per_lane, strict=True)):
        regions.append(region := place(inputs if own else arrays.shared, number, var))
        with code.at(code.tile if own else code.root):
            tensor = arrays.of_buffer(var.shape, Buffer(code, region, own and not target.gpu))
            if own and target.gpu and not is_small(var.shape):
                # A warp reads interleaved memory in one go, and the caller keeps its array.
                tensor = arrays.of_buffer(var.shape, Buffer(code, arrays.copy(tensor)))
        arguments.append(tensor)
    placed = [(var.shape, place(outputs, n, var)) for n, var in enumerate(program.outputs)]
    for result, (_, region) in zip(interpreter.run(program, arguments), placed, strict=True):
        arrays.write([result], [region])
    arenas = arrays.shared, inputs, outputs, arrays.scratch
    return Kernel(
        declarations="\n".join(sorted(code.declarations)),
        setup="\n".join(code.root.lines),
        setup_values="\n".join(code.root_values),
        body="\n".join(code.tile.lines),
        work=code.work,
        stores=code.stores,
        stride=target.stride,
        shared=[(n, region) for n, region in enumerate(regions) if not region.varying],
        inputs=[(n, region) for n, region in enumerate(regions) if region.varying],
        outputs=placed,
        constants=interpreter.constants,
        sizes={arena.name: arena.size for arena in arenas},
    )


def aligned_bytes(rows: int, size: int) -> np.ndarray:
    """Uninitialised memory in which no vector straddles two cache lines."""
    raw = np.empty(rows * size + ALIGNMENT, np.uint8)
    skip = -raw.ctypes.data % ALIGNMENT
    return raw[skip : skip + rows * size].reshape(rows, size)


def stored(value: np.ndarray) -> np.ndarray:
    """An array as it lies in the kernel's memory."""
    return -value.astype(np.int32) if value.dtype == bool else value


def view(arena: np.ndarray, region: Region, stride: int) -> np.ndarray:
    """A region of an arena, with the axes (tile, element, lane)."""
    dtype = stored_dtype(region.dtype)
    part = arena[:, region.start : region.start + region.size * stride * dtype.itemsize]
    return part.view(dtype).reshape(len(arena), region.size, stride)
