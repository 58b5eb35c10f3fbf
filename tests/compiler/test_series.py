"""The series are accurate for every input, and exact wherever programs count on that."""

import decimal
import math
from decimal import Decimal
from fractions import Fraction

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from scipy import special

from jaxbandit.compiler import cpu, series
from jaxbandit.compiler.series.floats import PI
from jaxbandit.engine.precision import precision
from tests.compiler.compare import THREADS, fused
from tests.compiler.random_programs import difference
from tests.compiler.test_scalars import FLOATS, pairs

# The most error allowed, in units in the last place (ulps) of the true result.
BOUNDS = {"log": 1.5, "log2": 2, "log1p": 1.5, "exp": 1, "exp2": 1, "expm1": 2, "logistic": 3}
BOUNDS |= {"tanh": 4, "sin": 1, "cos": 1, "tan": 2.5, "pow": 1}
BOUNDS |= {"erf": 1.5, "erfc": 4, "lgamma": 6, "erf_inv": 32}
UNARY = [name for name in series.FUNCTIONS if name != "pow"]
FROM_SCIPY = {"erf": special.erf, "erfc": special.erfc, "lgamma": special.gammaln}
FROM_SCIPY |= {"erf_inv": lambda x: np.copysign(special.erfinv(x), x)}
HAS_LONG_DOUBLE = np.finfo(np.longdouble).nmant > 60


@pytest.fixture(params=["float32", "float64"])
def dtype(request):
    with precision(request.param), np.errstate(all="ignore"):
        yield np.dtype(request.param)


def wider(x):
    if x.dtype == np.float64 and not HAS_LONG_DOUBLE:
        pytest.skip("NumPy has no float wider than float64 here")
    return x.astype(np.float64 if x.dtype == np.float32 else np.longdouble)


def ulps(got, truth, floor=0):
    """The errors. Wrong zeros, infinities and NaNs count as infinite; subnormals may be zero."""
    info, rounded = np.finfo(got.dtype), truth.astype(got.dtype)
    exponent = np.frexp(np.maximum(np.abs(truth), floor))[1]
    error = np.abs(got - truth) / np.ldexp(np.ones_like(truth), exponent - info.nmant - 1)
    vanishes = np.abs(rounded) < info.tiny
    same = np.where(vanishes, np.abs(got) <= info.tiny * (truth != 0), got == rounded)
    same = same & (np.signbit(got) == np.signbit(rounded)) | np.isnan(got) & np.isnan(truth)
    ordinary = np.isfinite(rounded) & np.isfinite(got) & ~vanishes
    return np.where(ordinary, error, np.where(same, 0, np.inf))


def assert_within(bound, errors, *inputs):
    worst = np.argmax(errors)
    assert errors[worst] <= bound, f"{errors[worst]} ulps at {[x[worst] for x in inputs]}"


def samples(dtype, count=20_000):
    random, info = np.random.default_rng(0), np.finfo(dtype)
    sizes = np.exp(random.uniform(np.log(info.tiny) + 1, np.log(info.max), count))
    near_one = 1 + random.choice([-1, 1], count) * info.eps ** random.random(count)
    moderate = random.uniform(-1, 1, (5, count)) * np.c_[[1, 3, 10, 110, 1100]]
    x = np.concatenate([sizes, near_one, 2 ** random.uniform(0, 60, count), [info.max]])
    return np.concatenate([FLOATS, x, -x, moderate.ravel(), np.arange(-40, 40)]).astype(dtype)


def run(name, *arguments, target=None):
    # Older versions of JAX lack some of the primitives.
    function = getattr(lax, name, series.FUNCTIONS[name])
    return fused(function, arguments, target=target)[0]


@pytest.mark.parametrize("name", [name for name in UNARY if name not in FROM_SCIPY])
def test_elementary_functions_are_accurate(name, dtype):
    x = samples(dtype)
    truth = 1 / (1 + np.exp(-wider(x))) if name == "logistic" else getattr(np, name)(wider(x))
    assert_within(BOUNDS[name], ulps(run(name, x), truth), x)


@pytest.mark.parametrize("name", FROM_SCIPY)
def test_special_functions_agree_with_scipy(name, dtype):
    x = samples(dtype)
    got, truth = run(name, x), FROM_SCIPY[name](x.astype(float))
    if name == "lgamma":
        # SciPy overflows a little early, and has the opposite sign at minus infinity.
        truth = np.where(x > 1e300, x * (np.log(x) - 1), np.where(np.isinf(x), np.inf, truth))
        # At negative x it is a difference of terms of at least this size.
        errors = ulps(got, truth, floor=np.where(x < 0, 4 + special.gammaln(np.abs(x)), 0))
    else:
        errors = ulps(got, truth)
    if dtype == np.float64 and name != "erf_inv":
        # SciPy's own error is then the larger one, so the next test checks the last bits.
        assert_within(1e4, np.where(np.abs(truth) < 1e-3, 0, errors), x)
    else:
        assert_within(BOUNDS[name], errors, x)


def exact_erfc(x):
    """By Maclaurin's series, which is not the one that the product's coefficients come from."""
    total, term, n = 0, x, 0
    while n < x * x or abs(term) > Decimal("1e-340"):
        total, term, n = total + term / (2 * n + 1), -term * x * x / (n + 1), n + 1
    return 1 - 2 * total / (Decimal(PI.numerator) / PI.denominator).sqrt()


def exact_lgamma(x):
    """By Stirling's series, after a shift to where three terms are enough."""

    def shifted(x):
        far, product = x + 1000, math.prod(x + n for n in range(1000))
        tail = 1 / (12 * far) - 1 / (360 * far**3) + 1 / (1260 * far**5)
        return (far - Decimal("0.5")) * far.ln() - far + tail - product.ln()

    return shifted(x) - shifted(Decimal(1))


@pytest.mark.parametrize(
    ("name", "exact", "digits", "ends"),
    [
        ("erf", lambda x: 1 - exact_erfc(x), 60, (1e-3, 1, 6)),
        ("erfc", exact_erfc, 700, (-2, 1, 3, 26)),
        ("lgamma", exact_lgamma, 40, (0, 0.999, 1.001, 1.999, 2.001, 9, 200)),
    ],
)
def test_special_functions_are_accurate_in_float64(name, exact, digits, ends):
    x = np.random.default_rng(0).uniform(ends[:-1], ends[1:], (60, len(ends) - 1)).ravel()
    with precision("float64"), decimal.localcontext(prec=digits):
        results = zip(run(name, x), x, strict=True)
        errors = [abs(Decimal(y) - exact(Decimal(at))) / Decimal(math.ulp(y)) for y, at in results]
    assert_within(BOUNDS[name], np.array(errors, float), x)


@pytest.mark.parametrize("name", ["sin", "cos", "tan"])
def test_angles_closest_to_multiples_of_a_right_angle(name, dtype):
    info, hardest = np.finfo(dtype), []
    for exponent in range(-info.nmant, info.maxexp - info.nmant):
        # The best fraction has the denominator whose multiple is nearest to a whole number.
        quarters = (Fraction(2) ** (exponent + 1) / PI).limit_denominator(2 ** (info.nmant + 1) - 1)
        hardest.append(math.ldexp(quarters.denominator, exponent))
    x = np.concatenate([hardest, np.arange(1, 100_000) * (np.pi / 2)]).astype(dtype)
    assert_within(BOUNDS[name], ulps(run(name, x), getattr(np, name)(wider(x))), x)


def test_powers_are_accurate_up_to_overflow(dtype):
    random, x = np.random.default_rng(1), np.abs(samples(dtype))
    logarithms = random.uniform(-1.1, 1.1, len(x)) * np.log(np.finfo(dtype).max)
    y = (logarithms / np.log(x) * random.choice([1, 0.01], len(x))).astype(dtype)
    x, y = np.concatenate([x, -x]), np.concatenate([y, np.round(y)])
    assert_within(BOUNDS["pow"], ulps(run("pow", x, y), wider(x) ** wider(y)), x, y)


def test_special_cases_of_powers(dtype):
    info = np.finfo(dtype)
    odd = 2.0 ** (info.nmant + 1) - 1
    edges = [2, 3, odd, odd + 1, 1 + info.eps, 1 - info.eps, info.max, 2 * info.tiny]
    x, y = pairs([*FLOATS, *edges, *np.negative(edges)], dtype)
    assert_within(BOUNDS["pow"], ulps(run("pow", x, y), wider(x) ** wider(y)), x, y)


def test_powers_that_are_floats_are_exact(dtype):
    info = np.finfo(dtype)
    most = 2 ** (info.nmant + 1)
    cases = [(n, k, n**k) for n in range(-300, 4100) for k in range(54) if abs(n**k) < most]
    cases += [(n**4, k / 4, n**k) for n in range(1, 64) for k in (1, 2, 3)]
    cases += [(n * n, 0.5, n) for n in range(4096)]
    cases += [(2, k, 2.0**k) for k in range(info.minexp, info.maxexp)]
    cases += [(10, k, 10**k) for k in range(23) if 5**k < most]
    cases += [(x, 1, x) for x in samples(dtype)]
    x, y, want = np.array(cases, dtype).T
    assert difference(run("pow", x, y), want) is None


def test_powers_of_scalars_arrays_and_integers(dtype):
    @jax.numpy_dtype_promotion("standard")
    def function(x, n):
        return (
            lax.pow(x, n),
            lax.pow(x[0], n),
            lax.pow(x, n[0]),
            2.0**n,
            x**3.0,
            x[:3, None] ** n[None],
        )

    random = np.random.default_rng(0)
    x = random.choice([-4, -1, -0.5, -0.0, 0, 2, np.inf], (5, 20)).astype(dtype)
    n = random.integers(-5, 6, x.shape, np.int32)
    for got, want in zip(fused(function, [x, n]), jax.vmap(function)(x, n), strict=True):
        assert difference(got, np.asarray(want)) is None


@pytest.mark.parametrize("name", series.FUNCTIONS)
def test_bits_depend_on_neither_the_target_nor_the_neighbours(name, dtype):
    x = samples(dtype, 40)[:520]
    arguments = [x, np.roll(x, 200)][: 1 + (name == "pow")]
    want = run(name, *arguments)
    for target, width in ((THREADS, 2), (cpu.ONE_LANE, 40), (None, 40)):
        got = run(name, *(x.reshape(-1, width) for x in arguments), target=target)
        assert difference(got.ravel(), want) is None


@pytest.mark.parametrize("name", series.FUNCTIONS)
def test_float32_needs_no_wider_type(name):
    with precision("float64"):
        arguments = [np.ones(3, np.float32)] * (1 + (name == "pow"))
        assert "64[3" not in str(jax.make_jaxpr(series.FUNCTIONS[name])(*arguments))


def eager(function, x):
    with jax.default_device(jax.devices("cpu")[0]), jax.disable_jit():
        return np.stack([function(jnp.asarray(element)) for element in x])


@pytest.mark.parametrize("rounding", [jnp.floor, jnp.ceil])
def test_whole_logarithms_around_powers_of_two(rounding, dtype):
    t = (2.0 ** np.arange(2, 32)[:, None] + np.arange(-3, 4)).ravel().astype(dtype)
    function = lambda t: rounding(jnp.log2(t))  # noqa: E731
    np.testing.assert_array_equal(fused(function, [t])[0], eager(function, t))


def test_exact_wherever_eager_jax_is(dtype):
    k = np.arange(-31.0, 32)
    for function, x, exact in [
        (jnp.log10, 10 ** k[31:50], k[31:50]),
        (jnp.log2, 2**k, k),
        (jnp.exp2, k, 2**k),
        (lambda k: 2.0**k, k, 2**k),
        (jnp.tanh, k, np.sign(k)),
        (jax.nn.sigmoid, 32 * k, (1 + np.sign(k)) / 2),
        (jax.nn.sigmoid, 17 + k, 1 + 0 * k),
    ]:
        x = x.astype(dtype)
        is_exact = eager(function, x) == exact
        assert is_exact.any()
        np.testing.assert_array_equal(fused(function, [x])[0][is_exact], exact[is_exact])


def test_values_at_zero_and_one(dtype):
    def function(zero):
        keep_sign = (lax.expm1, lax.log1p, lax.tanh, lax.sin, lax.tan, lax.erf, lax.erf_inv)
        ones = [lax.exp(zero), lax.cos(zero), lax.erfc(zero)]
        zeros = [lax.log(zero + 1), lax.lgamma(zero + 1), lax.lgamma(zero + 2)]
        return jnp.array([*(f(zero) for f in keep_sign), *ones, *zeros])

    want = np.array([[zero] * 7 + [1] * 3 + [0] * 3 for zero in (0.0, -0.0)], dtype)
    assert difference(fused(function, [want[:, 0]])[0], want) is None
