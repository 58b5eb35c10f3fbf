"""Choosing an engine for a batch."""

import importlib.util
from typing import NamedTuple

import jax

from jaxbandit.compiler.cpu import ONE_TRIAL
from jaxbandit.compiler.kernel import Kernel
from jaxbandit.compiler.scopes import UnfusableError
from jaxbandit.engine.batch import SEGMENTS, Batch, Engine
from jaxbandit.engine.fused import CudaEngine, FusedEngine
from jaxbandit.engine.scan import ScanEngine
from jaxbandit.fields import choose
from jaxbandit.machine import core_count

ENGINES = ("auto", "scan", "fused", "cuda")


class Selection(NamedTuple):
    """An engine, and why it is not a fused one if it is not."""

    engine: Engine
    reason: str


def select(name: str, batch: Batch, steps: int) -> Selection:
    """The engine called `name`, or for "auto" the one expected to finish `steps` soonest.

    The choice never depends on what is already compiled, so a repeated call repeats its result.
    "auto" leaves out the CUDA kernel, which has not yet run on a card.
    """
    name = choose("engine", name, ENGINES)
    if name == "scan":
        return Selection(ScanEngine(), "engine='scan' was asked for")
    if name == "cuda" and not (jax.default_backend() == "gpu" and importlib.util.find_spec("cuda")):
        raise ValueError(
            "engine='cuda' needs an NVIDIA GPU that JAX can see, and jaxbandit's cuda extra. "
            "Install both, or use engine='auto'."
        )
    fused = CudaEngine() if name == "cuda" else FusedEngine()
    try:
        kernel = fused.prepare(batch)
    except UnfusableError as error:
        reason = f"the step cannot be fused, because {error}"
        if name != "auto":
            raise ValueError(f"engine={name!r} was asked for, but {reason}. Use 'auto'.") from None
        return Selection(ScanEngine(), reason)
    horizon = int(batch.job.horizon)
    lanes = steps / horizon
    # On the CPU, scan compiles for longer and then at best draws level, on one very large trial.
    if name == "auto" and jax.default_backend() != "cpu":
        by_fused, by_scan = expected_seconds(kernel, lanes, horizon)
        if by_scan < by_fused:
            reason = f"scan was expected to take {by_scan:.2g} s, and fused {by_fused:.2g} s"
            return Selection(ScanEngine(), reason)
    if name != "cuda" and lanes <= core_count() and _has_long_loops(kernel) and horizon >= 1000:
        fused = FusedEngine(ONE_TRIAL)
    return Selection(fused, "")


def _has_long_loops(kernel: Kernel) -> bool:
    return kernel.work / SEGMENTS > 3 * len(kernel.body)


def expected_seconds(kernel: Kernel, lanes: float, horizon: int) -> tuple[float, float]:
    """The total time of the fused engine on the CPU, and of the scan engine on accelerators.

    The CPU's constant is fitted to the benchmarks. The accelerators' are estimates.
    """
    work, calls = kernel.work / SEGMENTS, -(-lanes // (kernel.stride * core_count()))
    compiling = 1e-4 * (len(kernel.setup) + len(kernel.body))
    launches, arithmetic = 5e-5, lanes / jax.local_device_count() * work * 1e-12
    fused = compiling + horizon * calls * work * 1.2e-10
    return fused, 3.0 + compiling + horizon * (launches + arithmetic)
