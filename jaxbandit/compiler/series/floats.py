"""Tools for the series: polynomials, the bits of a float, and sums and products without error.

A double word is a pair (high, low) of floats that stands for their exact sum.
"""

from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxbandit.compiler.fma import fma

DoubleWord = tuple[Array, Array]


def _arctan_of_inverse(n: int, bits: int = 1440) -> Fraction:
    terms = (
        (-1) ** k * ((1 << bits) // ((2 * k + 1) * n ** (2 * k + 1))) for k in range(bits // 4)
    )
    return Fraction(sum(terms), 1 << bits)


PI = 16 * _arctan_of_inverse(5) - 4 * _arctan_of_inverse(239)
"""By Machin's formula, with enough bits to divide the largest float64 by it."""


def is_single(x: Array) -> bool:
    """Whether `x` is float32, which needs fewer terms than float64."""
    return x.dtype == np.float32


def words(number: Fraction, dtype: np.dtype, count: int) -> list[float]:
    """Floats that add up to `number`, each the nearest to what the earlier ones leave."""
    parts: list[float] = []
    for _ in range(count):
        parts.append(float(dtype.type(float(number - sum(map(Fraction, parts))))))
    return parts


def polynomial(coefficients: Sequence[Any], x: Array) -> Array:
    """sum of coefficients[n] x^n, by Horner's rule with one rounding a step."""
    total = coefficients[-1]
    for coefficient in reversed(coefficients[:-1]):
        total = fma(x, total, coefficient)
    return total


def bits_of(x: Array) -> Array:
    """A float's bits, as a signed integer of the same width."""
    return lax.bitcast_convert_type(x, np.dtype(f"i{x.dtype.itemsize}"))


def nearest_whole(x: Array, factor: float) -> tuple[Array, Array]:
    """The whole number nearest to x * factor, as a float and as an integer. It must be small."""
    # Adding this rounds to a whole number, which then stands in the low bits.
    rounder = np.array(1.5 * 2 ** jnp.finfo(x.dtype).nmant, x.dtype)
    shifted = fma(x, factor, rounder)
    bits = bits_of(shifted)
    return shifted - rounder, bits - rounder.view(bits.dtype)


def exact_product(left: Array, right: Any) -> DoubleWord:
    """left * right."""
    high = left * right
    return high, fma(left, right, -high)


def exact_sum(coarse: Any, fine: Array) -> DoubleWord:
    """coarse + fine, where `coarse` is the larger or else a multiple of the last bit of `fine`."""
    high = coarse + fine
    return high, fine - (high - coarse)
