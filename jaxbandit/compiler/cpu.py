"""Compiles a kernel for this processor and runs it on all cores."""

import ctypes
import functools
import platform
from collections.abc import Sequence
from typing import Any

import llvmlite.binding as llvm
import numpy as np

from jaxbandit.compiler.kernel import Kernel, aligned_bytes, stored, view
from jaxbandit.compiler.scopes import Target
from jaxbandit.machine import core_count, on_all_cores

# A thread packs, runs and unpacks this much at a time, so that it stays in the cache.
_BYTES_PER_PART = 1 << 20

ONE_LANE = Target(lanes=1, stride=1)
"""For too few lanes to fill a vector: LLVM vectorises along the arrays, to the same bits."""

# Without alignstack, LLVM spills vectors to a stack on which most straddle two cache lines.
_ALL_TILES = """
{kernel.declarations}
define void @work(i8* noalias %shared, i8* noalias %all_inputs, i8* noalias %all_outputs,
                  i8* noalias %scratch, i64 %count) noinline #0 {{
{kernel.setup}
br label %first
first:
br label %next
next:
%tile = phi i64 [0, %first], [%done, %last]
%inputs_at = mul i64 %tile, {inputs}
%inputs = getelementptr i8, i8* %all_inputs, i64 %inputs_at
%outputs_at = mul i64 %tile, {outputs}
%outputs = getelementptr i8, i8* %all_outputs, i64 %outputs_at
{kernel.body}
br label %last
last:
%done = add i64 %tile, 1
%more = icmp ult i64 %done, %count
br i1 %more, label %next, label %end
end:
ret void
}}
attributes #0 = {{ nounwind alignstack=64
                   "prefer-vector-width"="512" "min-legal-vector-width"="512" }}
"""

# XLA takes subnormal numbers for zero, by a mode of the processor. Each call sets that mode and
# puts the old one back, so that no result depends on what else the thread has run.
_FLUSHING = {
    "x86": """
declare void @llvm.x86.sse.stmxcsr(i8*)
declare void @llvm.x86.sse.ldmxcsr(i8*)
define void @entry({parameters}) {{
%word = alloca i32
%mode = bitcast i32* %word to i8*
call void @llvm.x86.sse.stmxcsr(i8* %mode)
%old = load i32, i32* %word
%new = or i32 %old, 32832
store i32 %new, i32* %word
call void @llvm.x86.sse.ldmxcsr(i8* %mode)
call void @work({parameters})
store i32 %old, i32* %word
call void @llvm.x86.sse.ldmxcsr(i8* %mode)
ret void
}}
""",
    "arm": """
define void @entry({parameters}) {{
%old = call i64 asm sideeffect "mrs $0, fpcr", "=r"()
%new = or i64 %old, 16777216
call void asm sideeffect "msr fpcr, $0", "r,~{{memory}}"(i64 %new)
call void @work({parameters})
call void asm sideeffect "msr fpcr, $0", "r,~{{memory}}"(i64 %old)
ret void
}}
""",
}
_FAMILIES = {"x86_64": "x86", "amd64": "x86", "aarch64": "arm", "arm64": "arm"}


@functools.cache
def host_features() -> str:
    """The processor's instruction sets, such as "+avx2,-avx512f"."""
    try:
        return llvm.get_host_cpu_features().flatten()
    except RuntimeError:
        # Older LLVMs cannot list them on some ARM systems, and then go by the processor's name.
        return ""


@functools.cache
def host_target() -> Target:
    """As many lanes as a vector register holds floats, and at least eight."""
    lanes = 16 if "+avx512f" in host_features() else 8
    return Target(lanes, lanes)


class NativeFunction:
    """The function `work` of an LLVM module, compiled for this processor. It takes 64-bit words."""

    def __init__(self, source: str, parameters: Sequence[str], optimize: bool = False) -> None:
        self._code = machine_code(source + entry_point(parameters), optimize)
        signature = ctypes.CFUNCTYPE(None, *[ctypes.c_uint64] * len(parameters))
        self._function = signature(self._code.get_function_address("entry"))

    def __call__(self, *arguments: int) -> None:
        self._function(*arguments)


def entry_point(parameters: Sequence[str]) -> str:
    """The function `entry`, which calls `work` with subnormal numbers taken for zero."""
    listed = ", ".join(f"{kind} %p{n}" for n, kind in enumerate(parameters))
    return _FLUSHING[_FAMILIES[platform.machine().lower()]].format(parameters=listed)


def machine_code(source: str, optimize: bool) -> llvm.ExecutionEngine:
    """Compile an LLVM module for this processor. The code lives as long as the result."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    llvm.initialize_native_asmparser()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    machine = target.create_target_machine(
        llvm.get_host_cpu_name(), host_features(), opt=2, jit=True
    )
    module = llvm.parse_assembly(source, llvm.create_context())
    module.verify()
    if optimize:
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        options = llvm.create_pipeline_tuning_options(speed_level=2)
        options.loop_vectorization, options.slp_vectorization = True, True
        options.loop_unrolling = False
        passes = llvm.create_pass_builder(machine, options)
        passes.getModulePassManager().run(module, passes)
    compiled = llvm.create_mcjit_compiler(module, machine)
    compiled.finalize_object()
    return compiled


class CpuKernel:
    """One kernel on every core."""

    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        # Code for many lanes is already vectorised, shared and hoisted.
        source, optimize = kernel.module(_ALL_TILES), kernel.stride == 1
        self._function = NativeFunction(source, [*["i8*"] * 4, "i64"], optimize)

    def __call__(self, arguments: Sequence[np.ndarray], lanes: int) -> list[np.ndarray]:
        """The results of every lane."""
        kernel, sizes = self.kernel, self.kernel.sizes
        shared, padded = kernel.pack_shared(arguments), kernel.tiles(lanes) * kernel.stride
        results = [np.empty((padded, *shape), region.dtype) for shape, region in kernel.outputs]

        def run_part(part: range) -> None:
            inputs = self._pack(arguments, part)
            outputs = aligned_bytes(len(inputs), sizes["outputs"])
            arenas = shared, inputs, outputs, aligned_bytes(1, sizes["scratch"])
            self._function(*(arena.ctypes.data for arena in arenas), len(inputs))
            del arenas, inputs
            self._unpack(outputs, results, part.start)

        total, cores = kernel.tiles(lanes) * (sizes["inputs"] + sizes["outputs"]), core_count()
        on_all_cores(
            run_part, kernel.parts(lanes, cores * (1 + total // (_BYTES_PER_PART * cores)))
        )
        return [result[:lanes] for result in results]

    def _pack(self, arguments: Sequence[np.ndarray], lanes: range) -> np.ndarray:
        """The inputs arena for some lanes. The last tile is filled up with the last lane."""
        tiles, stride = self.kernel.tiles(len(lanes)), self.kernel.stride
        arena = aligned_bytes(tiles, self.kernel.sizes["inputs"])
        rows: Any = slice(lanes.start, lanes.stop)
        if len(lanes) % stride:
            rows = np.minimum(np.arange(tiles * stride), len(lanes) - 1) + lanes.start
        for n, region in self.kernel.inputs:
            by_tile = stored(arguments[n][rows]).reshape(tiles, stride, region.size)
            view(arena, region, stride)[...] = by_tile.transpose(0, 2, 1)
        return arena

    def _unpack(self, arena: np.ndarray, results: Sequence[np.ndarray], first: int) -> None:
        tiles, stride = len(arena), self.kernel.stride
        for (_, region), result in zip(self.kernel.outputs, results, strict=True):
            by_tile = result[first : first + tiles * stride].reshape(tiles, stride, region.size)
            by_tile[...] = view(arena, region, stride).transpose(0, 2, 1)
