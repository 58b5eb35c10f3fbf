"""What is exact in eager JAX is exact here, on every target."""

import inspect

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from jaxbandit.compiler import ONE_LANE
from jaxbandit.elementary import may_fuse
from tests.compiler.compare import THREADS, fused
from tests.compiler.random_programs import difference

TARGETS = pytest.mark.parametrize("target", [None, ONE_LANE, THREADS], ids=["vector", "one", "gpu"])
SIZES = pytest.mark.parametrize("size", [5, 43])


def inexact(*shape):
    return np.random.default_rng(0).uniform(0.1, 3, shape).astype(np.float32)


def assert_bits(got, *expected):
    for ours, theirs in zip(got, expected, strict=True):
        assert difference(ours, np.broadcast_to(np.asarray(theirs, ours.dtype), ours.shape)) is None


@TARGETS
@SIZES
def test_a_product_is_rounded_before_it_is_added(target, size):
    def function(a, b, stored):
        gap = (a * b).max() - a * b
        cancelling = jnp.stack([a, -a]) * b[None]
        return (
            (gap == 0).sum(),
            a * a - a * a,
            a * b - stored,
            cancelling.sum(0),
            a**3 - a * (a * a),
        )

    a, b = inexact(2, 9, size)
    assert_bits(fused(function, [a, b, a * b], target=target), 1, 0, 0, 0, 0)


@TARGETS
def test_marked_code_is_fused_and_the_code_around_it_is_not(target):
    a = inexact(9)
    error = (a.astype(float) ** 2 - a * a).astype(np.float32)
    marked = may_fuse(lambda a, square: a * a - square)
    got = fused(lambda a, s: (marked(a, s), s - a * a), [a, a * a], target=target)
    assert error.all()
    assert_bits(got, error, 0)


@TARGETS
def test_equal_rows_have_equal_sums(target):
    rows = np.repeat(inexact(3, 1, 50), 11, axis=1)
    for sums in fused(lambda a, v: (a @ v, (a / 3).sum(1)), [rows, rows[:, 0]], target=target):
        assert (sums == sums[:, :1]).all()


@TARGETS
@SIZES
def test_signed_zeros(target, size):
    def function(minus, plus):
        mixed = minus.at[2].set(0.0), plus.at[2].set(-0.0)
        return (
            (jnp.maximum(minus, 0), jnp.maximum(minus, plus), jnp.maximum(plus, minus)),
            (mixed[0].max(), minus.sum(), jnp.cumsum(minus), jnp.clip(minus, 0, 1)),
            (jnp.minimum(plus, -0.0), jnp.minimum(minus, plus), jnp.minimum(plus, minus)),
            (mixed[1].min(), minus.max(), lax.top_k(mixed[0], 1)[1]),
        )

    zeros = np.zeros((3, size), np.float32)
    assert_bits(fused(function, [-zeros, zeros], target=target), *[0.0] * 7, *[-0.0] * 5, 2)


@TARGETS
def test_subnormal_numbers_are_zero_and_the_thread_keeps_its_mode(target):
    small = np.full(3, 1e-20, np.float32)
    assert_bits(fused(lambda a: (a * a, a * a > 0), [small], target=target), 0, False)
    assert (small * small > 0).all()


@TARGETS
@pytest.mark.parametrize("size", [2, 40])
def test_each_element_of_a_batched_loop_has_its_own_length(target, size):
    def count(length):
        return lax.fori_loop(0, length, lambda _, total: total + 1, jnp.zeros(2))

    lengths = np.random.default_rng(0).integers(0, 6, (19, size), np.int32)
    assert_bits(fused(jax.vmap(count), [lengths], target=target), lengths[..., None])


@TARGETS
@pytest.mark.parametrize("own_step", [False, True])
def test_a_loop_does_not_run_for_lanes_that_skip_it(target, own_step):
    def passes(step):
        # With a step of 0 it takes all of its 1e18 passes.
        def going(state):
            return (state[0] < 10) & (state[2] < 10**9)

        def one_pass(state):
            return state[0] + step, state[1] + 1, state[2] + jnp.int32(state[1] % 10**9 == 0)

        return lax.while_loop(going, one_pass, (0, 1, 0))[1] - 1

    def function(step, n):
        def body(state):
            return state[0] - 1, state[1] + passes(state[0])

        nested = lax.while_loop(lambda state: state[0] > 0, body, (n, 0))[1]
        return lax.cond(step * n > 0, passes, lambda step: -1, step), nested

    n = np.int32([0, 1, 2])
    step = 5 * n if own_step else np.int32(0)
    got = fused(function, [step, n], [own_step, True], target)
    assert_bits(got, [-1, 2, 1] if own_step else -1, [0, 10, 15])


@pytest.mark.skipif(
    "out_dtype" not in inspect.signature(lax.mul).parameters, reason="this JAX has no out_dtype"
)
def test_a_product_in_a_wider_dtype():
    small = np.int8([100, -100])
    (got,) = fused(lambda a: lax.mul(a, a, out_dtype=np.int32), [small])
    np.testing.assert_array_equal(got, np.int32([10_000, 10_000]), strict=True)
