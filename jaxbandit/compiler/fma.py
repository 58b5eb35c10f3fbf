"""A multiply and an add with one rounding, as a primitive that only this compiler can run."""

from typing import Any

import jax.numpy as jnp
from jax import Array
from jax.extend.core import Primitive

PRIMITIVE = Primitive("fma")
PRIMITIVE.def_abstract_eval(lambda left, right, addend: left)


def fma(left: Array, right: Any, addend: Any) -> Array:
    """left * right + addend, rounded once. The result has the dtype of `left`."""
    operands = (jnp.asarray(x, left.dtype) for x in (left, right, addend))
    return PRIMITIVE.bind(*jnp.broadcast_arrays(*operands))
