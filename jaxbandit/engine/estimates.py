"""How many seconds each engine should take. Only the choice of engine rests on these."""

import jax

from jaxbandit.compiler import Kernel
from jaxbandit.engine.batch import SEGMENTS
from jaxbandit.engine.gpus import Gpus
from jaxbandit.machine import core_count


def per_round(kernel: Kernel) -> float:
    """The instructions of one round."""
    return kernel.work / SEGMENTS


def on_cpu(kernel: Kernel, lanes: int, horizon: int) -> float:
    """The fused engine."""
    passes = -(-kernel.tiles(lanes) // core_count())
    return horizon * passes * per_round(kernel) * 1.2e-10


def to_prove(kernel: Kernel) -> float:
    """Opening a card, and compiling and proving a kernel for it."""
    return 1.0 + 1e-4 * kernel.length


def on_cards(kernel: Kernel, lanes: int, horizon: int, gpus: Gpus) -> float:
    """The CUDA kernel: a lone warp waits for each result, and many share the multiprocessors."""
    warps = kernel.tiles(lanes) / gpus.multiprocessors
    return 0.01 + horizon * per_round(kernel) * max(1.5e-9, warps * 2e-10)


def on_scan(kernel: Kernel, lanes: int, horizon: int) -> float:
    """The scan engine on accelerators."""
    launches, arithmetic = 5e-5, lanes / jax.local_device_count() * per_round(kernel) * 1e-12
    return 3.0 + 1e-4 * kernel.length + horizon * (launches + arithmetic)
