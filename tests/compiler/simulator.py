"""Stands in for a GPU where there is none: the same kernel, on the CPU, one thread at a time."""

import contextlib
import ctypes
import re
from unittest import mock

import jax

from jaxbandit.compiler import cpu, cuda


class SimulatedCard:
    def __init__(self, kernel, device):
        source = re.sub(r"declare i32 @llvm\.nvvm.*", "", cuda.source(kernel))
        source = re.sub(r"call i32 @llvm\.nvvm.*\.(\w+)\.x\(\)", r"add i32 %\1, 0", source)
        source = source.replace("ptx_kernel void @trials(", "void @trials(i32 %ctaid, i32 %tid, ")
        self.code = cpu.machine_code(source)
        signature = ctypes.CFUNCTYPE(None, ctypes.c_int, ctypes.c_int, *[ctypes.c_void_p] * 4)
        self.thread = signature(self.code.get_function_address("trials"))
        self.pending = []

    def launch(self, blocks, pointers):
        self.pending = [(b, t, *pointers) for b in range(blocks) for t in range(cuda.TARGET.stride)]

    def wait(self):
        # As on a card, results exist only after the wait, and threads run in no useful order.
        while self.pending:
            self.thread(*self.pending.pop())


def simulated_card():
    """A context in which CUDA kernels load on the simulator, unless there is a real card."""
    if jax.default_backend() == "gpu":
        return contextlib.nullcontext()
    return mock.patch.object(cuda, "Card", SimulatedCard)
