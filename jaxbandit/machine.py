"""The cores and the memory that this process may use, in a container and after a fork too."""

import functools
import math
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path, PurePosixPath
from typing import Any

import psutil
from jax._src.xla_bridge import backends_are_initialized

_PROCESS = Path("/proc/self")
# A limit, the usage that counts against it, and the prefix of the statistics on that usage.
_MEMORY_FILES = (
    ("memory.max", "memory.current", ""),
    ("memory.high", "memory.current", ""),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
)

_xla_started = False
_xla_lost = False


def core_count() -> int:
    """How many cores this process may use: those that it may run on, up to its quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min([cores or 1, *_quotas()])


def free_memory() -> int:
    """How many more bytes this process can take, within the machine's and its cgroups' limits."""
    free = [psutil.virtual_memory().available]
    for folder in _cgroups("memory"):
        for limit_file, usage_file, prefix in _MEMORY_FILES:
            numbers = _words(folder / limit_file) + _words(folder / usage_file)
            if len(numbers) == 2 and numbers[0].isdigit():
                words = _words(folder / "memory.stat")
                statistics = dict(zip(words[::2], words[1::2], strict=False))
                # The kernel gives up cached files before it kills a process.
                cached = (statistics.get(f"{prefix}{k}_file", 0) for k in ("active", "inactive"))
                free.append(int(numbers[0]) - int(numbers[1]) + sum(map(int, cached)))
    return max(min(free), 0)


def on_all_cores(work: Callable[[Any], Any], parts: list[Any]) -> list[Any]:
    """`work(part)` for each part, on threads. Compiled code releases the interpreter's lock."""
    if len(parts) == 1:
        return [work(parts[0])]
    return list(_pool().map(work, parts))


def require_xla() -> None:
    """Raise in a process where XLA would wait for ever on threads that a fork left behind."""
    if _xla_lost:
        raise RuntimeError(
            "This call needs XLA, which cannot run in a process that was forked after JAX had "
            "started. Start workers with multiprocessing.get_context('spawn'). simulate already "
            "uses every core, so it needs no workers."
        )


@functools.cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(core_count())


@functools.cache
def _quotas() -> list[int]:
    """The processor time that each cgroup allows, in cores."""
    limits = [
        _words(folder / "cpu.max")
        or _words(folder / "cpu.cfs_quota_us") + _words(folder / "cpu.cfs_period_us")
        for folder in _cgroups("cpu")
    ]
    return [math.ceil(int(x[0]) / int(x[1])) for x in limits if len(x) == 2 and x[0].isdigit()]


@functools.cache
def _cgroups(controller: str) -> list[Path]:
    """The folders of this process's cgroup and of those above it, in version 1 and in version 2."""
    paths = {}
    for line in _text(_PROCESS / "cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            paths["cgroup" if controllers else "cgroup2"] = PurePosixPath(path)
    folders = []
    for line in _text(_PROCESS / "mountinfo").splitlines():
        fields = line.split(" ")
        root, mount, kind, options = *fields[3:5], fields[-3], fields[-1].split(",")
        if kind in paths and (kind == "cgroup2" or controller in options):
            # A container may be shown only its own part of the tree.
            own = paths[kind]
            inside = own.relative_to(root) if own.is_relative_to(root) else PurePosixPath()
            folders += [Path(mount, part) for part in (inside, *inside.parents)]
    return folders


def _words(path: Path) -> list[str]:
    return _text(path).split()


def _text(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""


def _before_fork() -> None:
    global _xla_started
    _xla_started = backends_are_initialized()


def _in_forked_child() -> None:
    global _xla_lost
    _xla_lost = _xla_started
    # The child has none of the pool's threads.
    _pool.cache_clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_child=_in_forked_child)
