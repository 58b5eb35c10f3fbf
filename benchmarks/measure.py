"""Timing, the same way for every benchmark."""

import time
import tracemalloc
from collections.abc import Callable
from typing import Any

import jax
import llvmlite.binding as llvm

from jaxbandit.compiler import host_target
from jaxbandit.machine import core_count


def seconds(work: Callable[[], Any]) -> float:
    """The wall-clock time of one call, until its results are there."""
    started = time.perf_counter()
    jax.block_until_ready(work())
    return time.perf_counter() - started


def best_of(repeats: int, work: Callable[[], Any]) -> float:
    """The least of several times, which is the one least disturbed."""
    return min(seconds(work) for _ in range(repeats))


def horizon_for(duration: float, run: Callable[[int], Any], least: int = 100) -> int:
    """A horizon at which the warm `run(horizon)` takes about `duration` seconds."""
    horizon = least
    while (taken := seconds(lambda h=horizon: run(h))) < duration / 2:
        horizon = int(horizon * min(duration / taken, 30))
    return horizon


def peak_megabytes(work: Callable[[], Any]) -> float:
    """The most that Python and NumPy held during one call, the result included."""
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def hardware() -> str:
    """What the figures were measured on."""
    vectors = f"vectors of {host_target().lanes} floats"
    cards = [device.device_kind for device in jax.local_devices() if device.platform != "cpu"]
    processor = f"{core_count()} cores ({llvm.get_host_cpu_name()}, {vectors})"
    return ", ".join([*cards, processor, f"JAX {jax.__version__}"])


def table(header: list[str], rows: list[list[Any]]) -> str:
    """A Markdown table."""
    return "\n".join(map(table_row, [header, ["---"] * len(header), *rows]))


def table_row(values: list[Any]) -> str:
    """One line of a Markdown table. Floats get three significant digits."""

    def cell(value: Any) -> str:
        if isinstance(value, float):
            return f"{value:,.0f}" if value >= 1000 else f"{value:.3g}"
        return f"{value:,}" if isinstance(value, int) else str(value)

    return f"| {' | '.join(map(cell, values))} |"
