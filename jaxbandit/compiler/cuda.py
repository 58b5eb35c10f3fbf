"""A kernel on NVIDIA GPUs, with a thread for each lane."""

import itertools
import weakref
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import llvmlite.binding as llvm
import numpy as np

from jaxbandit.compiler.card import Block, Card, CardArray, Rows
from jaxbandit.compiler.cpu import NativeFunction
from jaxbandit.compiler.kernel import Kernel, stored
from jaxbandit.compiler.memory import ALIGNMENT, Region, stored_dtype
from jaxbandit.compiler.scopes import Target

# One warp to a block, so that 10,000 lanes still reach every multiprocessor.
GPU = Target(lanes=1, stride=32, gpu=True)

_ONE_THREAD = """
{kernel.declarations}
declare i32 @llvm.nvvm.read.ptx.sreg.tid.x()
declare i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()
define ptx_kernel void @work(i8* noalias readonly %shared, i64* noalias readonly %addresses,
                             i8* noalias %all_scratch, i64 %lanes) #0 {{
%thread = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
%block = call i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()
%column = zext i32 %thread to i64
%tile = zext i32 %block to i64
%first = mul i64 %tile, {kernel.stride}
%lane = add i64 %first, %column
%needed = icmp ult i64 %lane, %lanes
br i1 %needed, label %begin, label %end
begin:
%scratch_at = mul i64 %tile, {scratch}
%scratch = getelementptr i8, i8* %all_scratch, i64 %scratch_at
{rows}
{kernel.setup_values}
{kernel.body}
br label %end
end:
ret void
}}
attributes #0 = {{ "denormal-fp-math-f32"="preserve-sign,preserve-sign" }}
"""
_ONE_ROW = """
%{name}.slot = getelementptr i64, i64* %addresses, i64 {number}
%{name}.first = load i64, i64* %{name}.slot
%{name}.offset = mul i64 %lane, {size}
%{name}.address = add i64 %{name}.first, %{name}.offset
%{name} = inttoptr i64 %{name}.address to i8*"""
_ON_HOST = """
{kernel.declarations}
define void @work(i8* noalias %shared) noinline {{
%scratch = bitcast i8* null to i8*
%column = add i64 0, 0
{kernel.setup}
ret void
}}
"""


def source(kernel: Kernel) -> str:
    """The LLVM module. `addresses` lists where each input and then each output starts."""
    rows = (
        _ONE_ROW.format(name=region.arena, number=number, size=_row_bytes(region))
        for number, (_, region) in enumerate([*kernel.inputs, *kernel.outputs])
    )
    return kernel.module(_ONE_THREAD, rows="".join(rows))


def ptx(kernel: Kernel) -> str:
    """PTX for sm_75, a T4. The driver compiles it for that card or any later one."""
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    target = llvm.Target.from_triple("nvptx64-nvidia-cuda")
    machine = target.create_target_machine("sm_75", "+ptx63", opt=2, codemodel="default")
    module = llvm.parse_assembly(source(kernel), llvm.create_context())
    module.verify()
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    return machine.emit_assembly(module)


class CudaKernel:
    """One kernel on any cards. What all lanes share is computed once, on the host."""

    def __init__(self, kernel: Kernel) -> None:
        self.kernel, self._ptx, self._setup = kernel, ptx(kernel), None
        if kernel.setup != kernel.setup_values:
            self._setup = NativeFunction(kernel.module(_ON_HOST), ["i8*"])
        self._loaded: weakref.WeakKeyDictionary[Card, int] = weakref.WeakKeyDictionary()

    def __call__(
        self,
        arguments: Sequence[Any],
        lanes: int,
        cards: Sequence[Card],
        timeout: float | None = None,
    ) -> list[CardArray]:
        """The results of every lane, with an equal share on each card. Raises a `CardError`.

        An argument may be a result of an earlier call with the same lanes and cards.
        """
        shared = self.kernel.pack_shared(arguments)
        if self._setup:
            self._setup(shared.ctypes.data)

        def run(card: Card, part: range) -> list[Rows]:
            return self._run(card, part, arguments, shared, timeout)

        parts = self.kernel.parts(lanes, len(cards))
        with ThreadPoolExecutor(len(cards)) as pool:
            # The first card stays on this thread, where Ctrl-C reaches it.
            others = pool.map(run, cards[1:], parts[1:])
            by_card = [run(cards[0], parts[0]), *others]
        return [
            CardArray((lanes, *shape), region.dtype, rows)
            for (shape, region), *rows in zip(self.kernel.outputs, *by_card, strict=True)
        ]

    def _run(
        self,
        card: Card,
        lanes: range,
        arguments: Sequence[Any],
        shared: np.ndarray,
        timeout: float | None,
    ) -> list[Rows]:
        kernel, tiles = self.kernel, self.kernel.tiles(len(lanes))
        if card not in self._loaded:
            self._loaded[card] = card.load(self._ptx)
            card.release(self, "unload", self._loaded[card])
        inputs = [arguments[n] for n, _ in kernel.inputs]
        fresh = [stored(x[lanes.start : lanes.stop]) for x in inputs if isinstance(x, np.ndarray)]
        table = np.empty(len(inputs) + len(kernel.outputs), np.uint64)
        sizes = [array.nbytes for array in (table, shared, *fresh)]
        # The block must live until the kernel has ended.
        _working, (scratch, *places) = _allocate(card, [tiles * kernel.sizes["scratch"], *sizes])
        block, outputs = _allocate(card, [len(lanes) * _row_bytes(r) for _, r in kernel.outputs])
        uploaded = iter(places[2:])
        for n, x in enumerate(inputs):
            table[n] = next(uploaded) if isinstance(x, np.ndarray) else x.address(card, lanes)
        table[len(inputs) :] = outputs
        for address, values in zip(places, (table, shared, *fresh), strict=True):
            card.upload(address, values)
        words = places[1], places[0], scratch, len(lanes)
        card.request("launch", self._loaded[card], tiles, kernel.stride, words, timeout=timeout)
        return [Rows(block, address, lanes) for address in outputs]


def _allocate(card: Card, sizes: Sequence[int]) -> tuple[Block, list[int]]:
    """One block for several arrays, and the address of each."""
    rounded = (-(-size // ALIGNMENT) * ALIGNMENT for size in sizes)
    *starts, total = itertools.accumulate(rounded, initial=0)
    block = Block(card, total)
    return block, [block.address + start for start in starts]


def _row_bytes(region: Region) -> int:
    return region.size * stored_dtype(region.dtype).itemsize
