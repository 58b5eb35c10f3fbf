"""Stands in for a GPU where there is none. All but the driver and the card is the real code."""

import contextlib
import re
import sys
from pathlib import Path
from unittest import mock

import jax

from jaxbandit.compiler import cpu, cuda
from jaxbandit.engine import gpus

REAL_CARD = jax.default_backend() == "gpu"


def for_this_processor(kernel):
    source = re.sub(r"declare i32 @llvm\.nvvm.*", "", cuda.source(kernel))
    source = re.sub(r"call i32 @llvm\.nvvm.*\.(\w+)\.x\(\)", r"add i32 %\1, 0", source)
    source = source.replace("ptx_kernel void @work(", "void @work(i32 %ctaid, i32 %tid, ")
    source = re.sub(r"attributes #0 = .*", "attributes #0 = { noinline }", source)
    return source + cpu.entry_point(["i32", "i32", "i8*", "i64*", "i8*", "i64"])


@contextlib.contextmanager
def simulated_card(count=1):
    """A context in which the machine has `count` cards like a T4, unless it has a real one."""
    with contextlib.ExitStack() as patches:
        if not REAL_CARD:
            found = gpus.Gpus(tuple(range(count)), multiprocessors=40 * count)
            stand_in = str(Path(__file__).with_name("stand_in"))
            patches.enter_context(mock.patch.object(sys, "path", [stand_in, *sys.path]))
            patches.enter_context(mock.patch.object(cuda, "ptx", for_this_processor))
            patches.enter_context(mock.patch.object(gpus, "find", lambda: found))
        yield
