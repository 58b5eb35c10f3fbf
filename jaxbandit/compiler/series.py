"""Elementary functions as plain arithmetic, because a call to the C library cannot vectorise."""

import functools
import itertools
import math
from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpy.polynomial import Chebyshev, Polynomial

from jaxbandit.elementary import log_of_normal_number, polynomial

# ln 2 in two parts, the first so short that its product with an exponent is exact.
_LN2_HIGH = 355 / 512
_LN2_LOW = -2.1219444005469058e-4


def log(x: Array) -> Array:
    """ln x. Like XLA on the CPU, it takes subnormal numbers for zero."""
    tiny = jnp.finfo(x.dtype).tiny
    special = jnp.where(jnp.abs(x) < tiny, -jnp.inf, jnp.where(x > 0, x, jnp.nan))
    return jnp.where((x >= tiny) & (x < jnp.inf), log_of_normal_number(x), special)


def log1p(x: Array) -> Array:
    """ln(1 + x), corrected for the rounding of the sum."""
    total = 1 + x
    lost = (x - (total - 1)) / total
    return log(total) + jnp.where(lax.abs(lost) < 1, lost, 0)


def _exp_parts(x: Array) -> tuple[Array, Array, Array]:
    """(a, b, r) with e^x = a b (1 + r); two powers of two, so that neither overflows alone."""
    info, integer = jnp.finfo(x.dtype), np.dtype(f"i{x.dtype.itemsize}")
    x = jnp.clip(x, 1.2 * math.log(info.tiny), 1.2 * math.log(info.max))
    # Adding this rounds to a whole number, which then stands in the low bits.
    rounder = np.array(1.5 * 2**info.nmant, x.dtype)
    exponent = lax.bitcast_convert_type(x * (1 / math.log(2)) + rounder, integer)
    exponent = exponent - rounder.view(integer)
    whole = exponent.astype(x.dtype)
    rest = x - whole * _LN2_HIGH - whole * _LN2_LOW
    terms = [1 / math.factorial(n + 1) for n in range(7 if x.dtype == np.float32 else 13)]
    first, second = (
        lax.bitcast_convert_type((part + (info.maxexp - 1)) << info.nmant, x.dtype)
        for part in (exponent >> 1, exponent - (exponent >> 1))
    )
    return first, second, rest * polynomial(terms, rest)


def exp(x: Array) -> Array:
    """e^x."""
    first, second, rest = _exp_parts(x)
    return (first + first * rest) * second


def expm1(x: Array) -> Array:
    """e^x - 1, accurate near zero."""
    first, second, rest = _exp_parts(x)
    return jnp.where(jnp.abs(x) < 0.34, rest, (first + first * rest) * second - 1)


def tanh(x: Array) -> Array:
    """The hyperbolic tangent."""
    shrunk = expm1(-2 * jnp.abs(x))
    return jnp.sign(x) * (-shrunk / (2 + shrunk))


def erf_inv(x: Array) -> Array:
    """The inverse error function, which `jax.random.normal` needs."""
    depth = jnp.sqrt(-log1p(-x * x) if x.dtype == np.float32 else -log((1 - x) * (1 + x)))
    pieces = _erf_inv_pieces(x.dtype == np.float32)
    # Trials in different pieces share one evaluation, each with its own coefficients.
    edges = [low for low, _, _ in pieces[1:]]

    def of_piece(numbers: Sequence[float]) -> Array:
        chosen = jnp.full_like(x, numbers[0])
        for edge, number in zip(edges, numbers[1:], strict=True):
            chosen = jnp.where(depth >= edge, x.dtype.type(number), chosen)
        return chosen

    centred = depth - of_piece([(low + high) / 2 for low, high, _ in pieces])
    total = jnp.zeros_like(x)
    for column in reversed(list(zip(*(terms for _, _, terms in pieces), strict=True))):
        total = total * centred + of_piece(column)
    return x * jnp.where(jnp.abs(x) == 1, jnp.inf, total)


@functools.cache
def _erf_inv_pieces(single: bool) -> list[tuple[float, float, np.ndarray]]:
    """Polynomials through erfinv(x) / x as a function of sqrt(-ln(1 - x^2))."""
    from scipy import special

    def ratio(depth: np.ndarray) -> np.ndarray:
        x = np.sqrt(-np.expm1(-(depth**2)))
        return (
            np.where(x < 0.5, special.erfinv(x), special.erfcinv(np.exp(-(depth**2)) / (1 + x))) / x
        )

    def fit(low: float, high: float) -> np.ndarray:
        middle, half = (low + high) / 2, (high - low) / 2
        degree = 10 if single else 18
        series = Chebyshev.interpolate(lambda z: ratio(z + middle), degree, [-half, half])
        return series.convert(kind=Polynomial, domain=[-1, 1]).coef

    edges = [0, 2, 4.1] if single else [0, 1, 2, 3, 4.5, 6.1]
    return [(low, high, fit(low, high)) for low, high in itertools.pairwise(edges)]


FUNCTIONS = {
    "log": log,
    "log1p": log1p,
    "exp": exp,
    "expm1": expm1,
    "tanh": tanh,
    "logistic": lambda x: 1 / (1 + exp(-x)),
    "erf_inv": erf_inv,
}
"""By the name of the JAX primitive that each stands in for."""
