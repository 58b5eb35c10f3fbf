"""The error function, its complement and its inverse, and the logarithm of the gamma function."""

import decimal
import functools
import itertools
import math
from collections.abc import Callable, Sequence
from decimal import Decimal
from fractions import Fraction

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.polynomial import Chebyshev, Polynomial

from jaxbandit.compiler.fma import fma
from jaxbandit.compiler.series.exponential import exp_of_double_word, log
from jaxbandit.compiler.series.floats import PI, exact_product, is_single, polynomial
from jaxbandit.compiler.series.trigonometric import sin_of_half_turns

_STIRLING_FROM = 7.5


def erf(x: Array) -> Array:
    """The error function."""
    near_zero = fma(x, polynomial(_erf_terms(is_single(x)), x * x), x)
    size = 1 - _erfc_of_positive(jnp.abs(x))
    return jnp.where(jnp.abs(x) < 1, near_zero, jnp.where(x < 0, -size, size))


def erfc(x: Array) -> Array:
    """1 - erf(x), accurate in the tail."""
    tail = _erfc_of_positive(jnp.abs(x))
    return jnp.where(jnp.abs(x) < 0.5, 1 - erf(x), jnp.where(x < 0, 2 - tail, tail))


def _erfc_of_positive(x: Array) -> Array:
    """erfc(x), for x of at least 0.5."""
    end, terms = _erfc_terms(is_single(x))
    x = jnp.where(x > end, end, x)
    smooth = polynomial(terms, (x - 3) / (x + 3)) / (x + 0.5)
    return exp_of_double_word(*exact_product(x, -x)) * smooth


@functools.cache
def _erf_terms(single: bool) -> list[float]:
    """erf(x) / x - 1 as a polynomial in x^2, up to x = 1."""
    return _interpolate(lambda z: _exact_erf(z.sqrt()) / z.sqrt() - 1, 0, 1, 7 if single else 13)


@functools.cache
def _erfc_terms(single: bool) -> tuple[float, list[float]]:
    """Where erfc has vanished, and erfc(x) e^(x^2) (x + 1/2) as a polynomial in (x-3) / (x+3)."""

    def smooth(ratio: Decimal) -> Decimal:
        x = 3 * (1 + ratio) / (1 - ratio)
        return (1 - _exact_erf(x)) * (x * x).exp() * (2 * x + 1) / 2

    end, count = (10.5, 10) if single else (27.5, 22)
    return end, _interpolate(smooth, -2.5 / 3.5, (end - 3) / (end + 3), count)


def _exact_erf(x: Decimal) -> Decimal:
    """erf(x) = 2 / sqrt(pi) e^(-x^2) (x + 2 x^3 / 3 + 4 x^5 / 15 + ...)."""
    total, term, ratio, odd = Decimal(0), x, 2 * x * x, 1
    while total + term != total:
        odd += 2
        total, term = total + term, term * ratio / odd
    return 2 * total * (-x * x).exp() / (Decimal(PI.numerator) / PI.denominator).sqrt()


def _interpolate(
    function: Callable[[Decimal], Decimal], low: float, high: float, count: int
) -> list[float]:
    """The coefficients of the polynomial that meets `function` at `count` Chebyshev points."""
    cosines = (math.cos(math.pi * (n + 0.5) / count) for n in range(count))
    # Fewer digits would lose erfc in 1 - erf. Short nodes keep the bits the same on any machine.
    with decimal.localcontext(decimal.Context(prec=380)):
        nodes = [Decimal(f"{(low + high + (high - low) * c) / 2:.6f}") for c in cosines]
        # Newton's divided differences, which the second loop multiplies out.
        slopes = [function(node) for node in nodes]
        for order in range(1, count):
            for n in reversed(range(order, count)):
                slopes[n] = (slopes[n] - slopes[n - 1]) / (nodes[n] - nodes[n - order])
        terms: list[Decimal] = []
        for node, slope in zip(reversed(nodes), reversed(slopes), strict=True):
            pairs = zip([slope, *terms], [*terms, Decimal(0)], strict=True)
            terms = [raised - node * term for raised, term in pairs]
    return [float(term) for term in terms]


def erf_inv(x: Array) -> Array:
    """The inverse error function, which `jax.random.normal` needs."""
    depth = jnp.sqrt(-log(fma(-x, x, 1)))
    pieces = _erf_inv_pieces(is_single(x))
    # Trials in different pieces share one evaluation, each with its own coefficients.
    edges = [low for low, _, _ in pieces[1:]]

    def of_piece(numbers: Sequence[float]) -> Array:
        chosen = jnp.full_like(x, numbers[0])
        for edge, number in zip(edges, numbers[1:], strict=True):
            chosen = jnp.where(depth >= edge, x.dtype.type(number), chosen)
        return chosen

    centred = depth - of_piece([(low + high) / 2 for low, high, _ in pieces])
    columns = zip(*(terms for _, _, terms in pieces), strict=True)
    total = polynomial([of_piece(column) for column in columns], centred)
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


def lgamma(x: Array) -> Array:
    """ln |gamma(x)|. Near its zeros at negative x the error is absolute, not relative."""
    size = jnp.abs(x)
    direct = _lgamma_of_positive(size)
    # gamma(x) gamma(-x) = -pi / (x sin(pi x)). At tiny x that underflows, but lgamma is even there.
    reflected = -log(size * sin_of_half_turns(size) * (1 / math.pi)) - direct
    reflected = jnp.where(jnp.floor(x) == x, jnp.inf, reflected)
    result = jnp.where(x < -(jnp.finfo(x.dtype).eps ** 2), reflected, direct)
    return jnp.where(size == jnp.inf, jnp.inf, result)


def _lgamma_of_positive(x: Array) -> Array:
    """Stirling's series, or for small x the series around 2 and gamma(x + 1) = x gamma(x)."""
    around_two, stirling = _lgamma_terms(is_single(x))
    whole = jnp.round(x)
    rest = x - whole
    product = jnp.where(whole == 0, fma(x, x, x), jnp.where(whole == 1, x, 1))
    for n in range(2, int(_STIRLING_FROM)):
        product *= jnp.where(whole > n, rest + n, 1)
    is_small = x < _STIRLING_FROM
    logarithm = log(jnp.where(is_small, product, x))
    small = fma(rest, polynomial(around_two, rest), jnp.where(whole < 2, -logarithm, logarithm))
    inverse = 1 / x
    tail = fma(inverse, polynomial(stirling, inverse * inverse), math.log(2 * math.pi) / 2 - 0.5)
    return jnp.where(is_small, small, fma(x - 0.5, logarithm - 1, tail))


@functools.cache
def _lgamma_terms(single: bool) -> tuple[list[float], list[float]]:
    """lgamma(2 + t) / t as a polynomial in t, and Stirling's terms in odd powers of 1 / x."""
    from scipy import special

    powers = range(2, 13 if single else 27)
    around_two = [1 - np.euler_gamma, *((-1) ** n * special.zetac(n) / n for n in powers)]
    bernoulli = [Fraction(1)]
    for n in range(1, 7 if single else 19):
        earlier = sum(math.comb(n + 1, k) * number for k, number in enumerate(bernoulli))
        bernoulli.append(-Fraction(earlier, n + 1))
    return around_two, [float(bernoulli[n] / (n * (n - 1))) for n in range(2, len(bernoulli), 2)]
