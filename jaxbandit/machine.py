"""The cores and the memory that this process may use."""

import functools
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any


def core_count() -> int:
    """How many cores this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def on_all_cores(work: Callable[[Any], Any], parts: list[Any]) -> list[Any]:
    """`work(part)` for each part, on threads. Compiled code releases the interpreter's lock."""
    if len(parts) == 1:
        return [work(parts[0])]
    return list(_pool().map(work, parts))


@functools.cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(core_count())


def free_memory() -> int:
    import psutil

    return psutil.virtual_memory().available
