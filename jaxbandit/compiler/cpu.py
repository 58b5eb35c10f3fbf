"""Compiles a kernel for this processor and runs it on all cores."""

import ctypes
import functools
from collections.abc import Sequence

import llvmlite.binding as llvm
import numpy as np

from jaxbandit.compiler.kernel import Kernel, aligned_bytes
from jaxbandit.compiler.scopes import Target
from jaxbandit.machine import core_count, on_all_cores

# A thread packs, runs and unpacks this much at a time, so that it stays in the cache.
_BYTES_PER_PART = 1 << 20

ONE_TRIAL = Target(lanes=1, stride=1)
"""For too few trials to fill a vector: LLVM vectorises along the arrays, to the same bits."""

_ALL_TILES = """
{declarations}
define void @all_tiles(i8* noalias %shared, i8* noalias %all_inputs, i8* noalias %all_outputs,
                       i8* noalias %scratch, i64 %count) #0 {{
{setup}
br label %first
first:
br label %next
next:
%tile = phi i64 [0, %first], [%done, %last]
%inputs_at = mul i64 %tile, {inputs}
%inputs = getelementptr i8, i8* %all_inputs, i64 %inputs_at
%outputs_at = mul i64 %tile, {outputs}
%outputs = getelementptr i8, i8* %all_outputs, i64 %outputs_at
{body}
br label %last
last:
%done = add i64 %tile, 1
%more = icmp ult i64 %done, %count
br i1 %more, label %next, label %end
end:
ret void
}}
attributes #0 = {{ nounwind "prefer-vector-width"="512" "min-legal-vector-width"="512" }}
"""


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
    """As many trials a call as a vector register holds floats, and at least eight."""
    lanes = 16 if "+avx512f" in host_features() else 8
    return Target(lanes, lanes)


def machine_code(source: str, optimize: bool = False) -> llvm.ExecutionEngine:
    """Compile an LLVM module for this processor. The code lives as long as the result."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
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
        # Code for many trials is already vectorised, shared and hoisted.
        self._code = machine_code(kernel.function(_ALL_TILES), optimize=kernel.stride == 1)
        signature = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 4, ctypes.c_int64)
        self._function = signature(self._code.get_function_address("all_tiles"))

    def __call__(self, arguments: Sequence[np.ndarray], lanes: int) -> list[np.ndarray]:
        """The results of every trial."""
        kernel, sizes = self.kernel, self.kernel.sizes
        shared, results = kernel.pack_shared(arguments), kernel.empty_results(lanes)

        def run_part(part: range) -> None:
            inputs = kernel.pack_inputs(arguments, part)
            outputs = aligned_bytes(len(inputs), sizes["outputs"])
            arenas = shared, inputs, outputs, aligned_bytes(1, sizes["scratch"])
            self._function(*(arena.ctypes.data for arena in arenas), len(inputs))
            kernel.unpack(outputs, results, part.start)

        total, cores = kernel.tiles(lanes) * (sizes["inputs"] + sizes["outputs"]), core_count()
        on_all_cores(
            run_part, kernel.parts(lanes, cores * (1 + total // (_BYTES_PER_PART * cores)))
        )
        return [result[:lanes] for result in results]
