"""Counting bytes before they are allocated."""

import math
from typing import Any

import jax

from jaxbandit.machine import free_memory

_NEVER_A_PROBLEM = 1 << 24


def bytes_of(tree: Any) -> int:
    """The size of a pytree of arrays, or of their shapes and dtypes."""
    return sum(math.prod(leaf.shape) * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))


def require_memory(needed: int, what: str, cure: str) -> None:
    """Raise a ValueError if `needed` bytes would take most of the free memory."""
    if needed > _NEVER_A_PROBLEM and needed > 0.8 * (free := free_memory()):
        raise ValueError(
            f"{what} would take {needed / 1e9:,.1f} GB of memory, and {free / 1e9:,.1f} GB are "
            f"free. {cure}"
        )
