"""The sine, cosine and tangent of any float, however large."""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxbandit.compiler.fma import fma
from jaxbandit.compiler.series.floats import (
    PI,
    bits_of,
    exact_product,
    exact_sum,
    is_single,
    nearest_whole,
    polynomial,
    words,
)


class _Angle(NamedTuple):
    """quarters pi / 2 + high + low, give or take whole turns, with |high| up to about pi / 4."""

    quarters: Array
    high: Array
    low: Array


def _first_large_exponent(dtype: np.dtype) -> int:
    """From this power of two on, three words of pi / 2 are too few to reduce an angle."""
    return jnp.finfo(dtype).nmant * 3 // 4


def _reduce_small(x: Array) -> _Angle:
    """Subtract the nearest multiple of pi / 2, a word at a time (Cody and Waite's method)."""
    whole, quarters = nearest_whole(x, 2 / math.pi)
    first, second, third = words(-PI / 2, x.dtype, 3)
    step, step_low = exact_product(whole, second)
    high, lost = exact_sum(fma(whole, first, x), step)
    return _Angle(quarters, high, fma(whole, third, step_low) + lost)


@functools.cache
def _quarters_table(dtype: np.dtype) -> np.ndarray:
    """For each large exponent, the quarter turns in a float's last bit, modulo 4, in four words.

    With p bits in a float, word n is a multiple of 2^(2 - p (n + 1)).
    """
    info, per_radian = jnp.finfo(dtype), 2 / PI
    places, rows = info.nmant + 1, []
    for exponent in range(_first_large_exponent(dtype), info.maxexp):
        numerator = per_radian.numerator << (exponent - info.nmant + 4 * places - 2)
        rest, row = numerator // per_radian.denominator % (1 << 4 * places), []
        for n in range(4):
            unit = 1 << places * (3 - n)
            digit = (rest + unit // 2) // unit
            rest -= digit * unit
            row.append(math.ldexp(digit, 2 - places * (n + 1)))
        rows.append(row)
    return np.array(rows, dtype).T


def _reduce_large(x: Array) -> _Angle:
    """Multiply by only those bits of 2 / pi that matter modulo 4 (Payne and Hanek's method)."""
    info, table = jnp.finfo(x.dtype), _quarters_table(x.dtype)
    exponent = (bits_of(jnp.abs(x)) >> info.nmant) - (info.maxexp - 1)
    m = lax.bitcast_convert_type(bits_of(x) - ((exponent - info.nmant) << info.nmant), x.dtype)
    row = exponent - _first_large_exponent(x.dtype)
    first, second, third, fourth = (jnp.take(column, row, mode="clip") for column in table)
    # m is a whole number. Its product with the first word is exact once whole turns are gone.
    coarse = fma(m, first, -4 * jnp.round(m * first * 0.25))
    middle, middle_low = exact_product(m, second)
    fine, fine_low = exact_product(m, third)
    whole, quarters = nearest_whole(coarse + middle, 1)
    high, first_lost = exact_sum(coarse - whole, middle)
    fine, second_lost = exact_sum(middle_low, fine)
    high, third_lost = exact_sum(high, fine)
    low = fma(m, fourth, fine_low) + second_lost + first_lost + third_lost
    quarter, quarter_low = words(PI / 2, x.dtype, 2)
    radians, lost = exact_product(high, quarter)
    return _Angle(quarters, radians, fma(low, quarter, fma(high, quarter_low, lost)))


def _sine(angle: _Angle) -> Array:
    quarters, high, low = angle
    last = 10 if is_single(high) else 17
    terms = [(-1) ** (n // 2) / math.factorial(n) for n in range(last + 1)]
    square = high * high
    sine = high + fma(square, fma(high, polynomial(terms[3::2], square), -0.5 * low), low)
    small = fma(square * square, polynomial(terms[4::2], square), -high * low)
    cosine = 1 + fma(high, -0.5 * high, small)
    size = jnp.where(quarters & 1 == 0, sine, cosine)
    return jnp.where(quarters & 2 == 0, size, -size)


def _cosine(angle: _Angle) -> Array:
    return _sine(angle._replace(quarters=angle.quarters + 1))


def _of_any_angle(function: Callable[[_Angle], Array], x: Array) -> Array:
    """Large angles are rare and need a table, so a branch skips them unless there is one."""
    is_large = (jnp.abs(x) >= 2.0 ** _first_large_exponent(x.dtype)) & jnp.isfinite(x)
    return lax.cond(
        is_large.any(),
        lambda usual: jnp.where(is_large, function(_reduce_large(x)), usual),
        lambda usual: usual,
        function(_reduce_small(x)),
    )


def sin(x: Array) -> Array:
    """The sine."""
    return jnp.where(x == 0, x, _of_any_angle(_sine, x))


def cos(x: Array) -> Array:
    """The cosine."""
    return _of_any_angle(_cosine, x)


def tan(x: Array) -> Array:
    """The tangent."""
    return jnp.where(x == 0, x, _of_any_angle(lambda angle: _sine(angle) / _cosine(angle), x))


def sin_of_half_turns(x: Array) -> Array:
    """|sin(pi x)|, exactly zero at whole numbers."""
    rest = x - jnp.round(x)
    whole, quarters = nearest_whole(rest, 2)
    return jnp.abs(_sine(_Angle(quarters, *exact_product(fma(whole, -0.5, rest), math.pi))))
