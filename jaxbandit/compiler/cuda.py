"""The kernel on NVIDIA GPUs: a thread per trial, with the loop over rounds inside.

Its memory is allocated by JAX, so the two never compete for the card.
"""

import contextlib
import ctypes
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import llvmlite.binding as llvm
import numpy as np

from jaxbandit.compiler.kernel import Kernel
from jaxbandit.compiler.scopes import Target

# One warp to a block, so that 10,000 trials still reach every multiprocessor.
TARGET = Target(lanes=1, stride=32, has_c_library=False)

_ONE_THREAD = """
{declarations}
declare i32 @llvm.nvvm.read.ptx.sreg.tid.x()
declare i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()
define ptx_kernel void @trials(i8* noalias readonly %shared, i8* noalias %all_inputs,
                               i8* noalias %all_outputs, i8* noalias %all_scratch) {{
%thread = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
%block = call i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()
%column = zext i32 %thread to i64
%tile = zext i32 %block to i64
%inputs_at = mul i64 %tile, {inputs}
%inputs = getelementptr i8, i8* %all_inputs, i64 %inputs_at
%outputs_at = mul i64 %tile, {outputs}
%outputs = getelementptr i8, i8* %all_outputs, i64 %outputs_at
%scratch_at = mul i64 %tile, {scratch}
%scratch = getelementptr i8, i8* %all_scratch, i64 %scratch_at
{setup}
{body}
ret void
}}
"""


def source(kernel: Kernel) -> str:
    """The LLVM module, whose entry point is `trials`."""
    return kernel.function(_ONE_THREAD)


def ptx(kernel: Kernel) -> str:
    """PTX for sm_75, a T4. The driver compiles it for that card or any later one."""
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    target = llvm.Target.from_triple("nvptx64-nvidia-cuda")
    machine = target.create_target_machine("sm_75", "+ptx63", opt=2, codemodel="default")
    module = llvm.parse_assembly(source(kernel), llvm.create_context())
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    return machine.emit_assembly(module)


class Card:
    """A kernel loaded on one GPU, in the context that JAX uses there."""

    def __init__(self, kernel: Kernel, device: Any) -> None:
        ordinal = _driver("cuDeviceGet", device.local_hardware_id)
        self._context = _driver("cuDevicePrimaryCtxRetain", ordinal)
        _driver("cuCtxSetCurrent", self._context)
        module = _driver("cuModuleLoadData", ptx(kernel).encode() + b"\0")
        self._function = _driver("cuModuleGetFunction", module, b"trials")

    def launch(self, blocks: int, pointers: Sequence[int]) -> None:
        """Start the kernel, and return at once."""
        _driver("cuCtxSetCurrent", self._context)
        arguments = tuple(pointers), (ctypes.c_void_p,) * len(pointers)
        grid, block = (blocks, 1, 1), (TARGET.stride, 1, 1)
        _driver("cuLaunchKernel", self._function, *grid, *block, 0, 0, arguments, 0)

    def wait(self) -> None:
        """Return when the kernel has finished."""
        _driver("cuCtxSetCurrent", self._context)
        _driver("cuCtxSynchronize")


def _driver(name: str, *arguments: Any) -> Any:
    from cuda.bindings import driver

    status, *results = getattr(driver, name)(*arguments)
    if status != driver.CUresult.CUDA_SUCCESS:
        raise RuntimeError(f"{name} failed with {status.name}. Use engine='scan' on this GPU.")
    return results[0] if results else None


class CudaKernel:
    """One kernel on every local GPU, each with an equal share of the trials."""

    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self._cards = {device: Card(kernel, device) for device in jax.local_devices()}

    def __call__(self, arguments: Sequence[np.ndarray], lanes: int) -> list[np.ndarray]:
        """The results of every trial."""
        kernel, running = self.kernel, []
        shared, results = kernel.pack_shared(arguments), kernel.empty_results(lanes)
        parts = kernel.parts(lanes, len(self._cards))
        # Every card must stop before its memory goes back to JAX, even after Ctrl-C.
        with contextlib.ExitStack() as cards:
            for (device, card), part in zip(self._cards.items(), parts, strict=False):
                tiles = kernel.tiles(len(part))
                arenas = jax.device_put([shared, kernel.pack_inputs(arguments, part)], device)
                for name in ("outputs", "scratch"):
                    arenas.append(jnp.zeros((tiles, kernel.sizes[name]), np.uint8, device=device))
                running.append((part, jax.block_until_ready(arenas)))
                cards.callback(card.wait)
                card.launch(tiles, [arena.unsafe_buffer_pointer() for arena in arenas])
        for part, arenas in running:
            kernel.unpack(np.asarray(arenas[2]), results, part.start)
        return [result[:lanes] for result in results]
