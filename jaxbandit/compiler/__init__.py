"""A compiler from a traced JAX function to native code that runs it for many lanes at once.

`Function` is the entry point. docs/compiler.md describes the stages, and how to add a primitive.
"""

from jaxbandit.compiler.card import Card, CardArray, CardError
from jaxbandit.compiler.cpu import ONE_LANE, host_target
from jaxbandit.compiler.cuda import GPU
from jaxbandit.compiler.function import Function
from jaxbandit.compiler.kernel import Kernel
from jaxbandit.compiler.rule import UnfusableError
from jaxbandit.compiler.scopes import Target

__all__ = [
    "GPU",
    "ONE_LANE",
    "Card",
    "CardArray",
    "CardError",
    "Function",
    "Kernel",
    "Target",
    "UnfusableError",
    "host_target",
]
