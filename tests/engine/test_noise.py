"""The noise is well distributed, and depends on nothing but its coordinates."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.extend.random import threefry_2x32
from scipy import special, stats

import jaxbandit as jb
from jaxbandit.engine import noise
from tests.compiler.compare import fused
from tests.replay import replay


def draws(seed, instance, trial, rounds, count=jb.Draws(2, 2), stream=noise.Stream.ENVIRONMENT):  # noqa: B008
    key = noise.trial_key(seed, instance, trial)
    return jax.lax.map(lambda t: noise.draw(key, stream, t, count), jnp.arange(rounds))


@pytest.fixture(scope="module")
def sample():
    """Normals and uniforms with axes (trial, round, slot): four million of each."""
    return fused(lambda trial: draws(0, 0, trial, 4096), [np.arange(512, dtype=np.uint32)])


def test_threefry_matches_jaxs():
    key, low, high = np.random.default_rng(0).integers(0, 2**32, (3, 2), np.uint32)
    expected = threefry_2x32(key, np.concatenate([low, high]))
    np.testing.assert_array_equal(np.ravel(noise.threefry(tuple(key), (low, high))), expected)


@pytest.mark.parametrize(("rounds", "mixes"), [(noise.DRAW_ROUNDS, True), (8, False)])
def test_each_bit_of_the_counter_flips_each_bit_of_a_draw_half_the_time(rounds, mixes):
    count, bits = 2**18, np.arange(32, dtype=np.uint32)

    def flips(change):
        key = noise.trial_key(0, 0, 0)

        def add(t, counts):
            plain = noise.threefry(key, (t.astype("uint32"), np.uint32(0)), rounds)
            changed = noise.threefry(key, (t.astype("uint32") ^ change[0], change[1]), rounds)
            return counts + ((jnp.stack(plain) ^ jnp.stack(changed))[:, None] >> bits[None] & 1)

        return jax.lax.fori_loop(0, count, add, jnp.zeros((2, 32), "uint32"))

    changes = np.kron(np.eye(2, dtype=np.uint32), 1 << bits[:, None])
    # A change to a low bit meets each pair of counters twice, which doubles the variance.
    deviation = np.abs(fused(flips, [changes])[0] - count / 2).max() / np.sqrt(count / 2)
    assert (deviation < 5) == mixes


def test_shape_of_the_distributions(sample):
    normal, uniform = (x.ravel().astype(float) for x in sample)
    for values in (special.ndtr(normal), uniform):
        assert stats.chisquare(np.histogram(values, 1000, (0, 1))[0]).pvalue > 1e-3
    assert uniform.min() > 0 and uniform.max() < 1
    for power, mean, variance in ((1, 0, 1), (2, 1, 2), (3, 0, 15), (4, 3, 96)):
        assert abs(np.mean(normal**power) - mean) < 4 * np.sqrt(variance / normal.size)


def test_tails_to_five_and_a_half_deviations():
    limits = np.array([3, 4, 4.5, 5, 5.5], np.float32)

    def count(trial):
        key = noise.trial_key(1, 0, trial)

        def add(t, counts):
            z = noise.draw(key, noise.Stream.ENVIRONMENT, t, jb.Draws(2)).normal[:, None]
            return counts + jnp.stack([(z > limits[None]).sum(0), (-z > limits[None]).sum(0)])

        return jax.lax.fori_loop(0, 2**18, add, jnp.zeros((2, 5), int))

    counts = fused(count, [np.arange(512, dtype=np.uint32)])[0].sum(0)
    low, high = stats.poisson.interval(0.9995, 2**28 * special.ndtr(-limits.astype(float)))
    assert (low <= counts).all() and (counts <= high).all() and counts[:, -1].sum() > 0


def test_neighbouring_draws_are_independent(sample):
    normal, uniform = sample
    pairs = [
        (normal[1:], normal[:-1]),
        (normal[:, 1:], normal[:, :-1]),
        (normal[..., 0], normal[..., 1]),
        (normal, uniform - 0.5),
    ]
    for a, b in pairs:
        for power in (1, 2):
            assert abs(np.corrcoef(a.ravel() ** power, b.ravel() ** power)[0, 1]) < 4 / a.size**0.5


def test_every_coordinate_matters_and_the_count_does_not():
    run = jax.jit(draws, static_argnums=(3, 4, 5))
    base = run(0, 0, 0, 3)
    others = [run(1, 0, 0, 3), run(0, 1, 0, 3), run(0, 0, 1, 3)]
    others.append(run(0, 0, 0, 3, jb.Draws(2, 2), noise.Stream.AGENT))
    assert len(np.unique([base.normal, *(other.normal for other in others)])) == 5 * 6
    longer = run(0, 0, 0, 3, jb.Draws(41, 3))
    np.testing.assert_allclose(longer.normal[:, :2], base.normal, atol=1e-6)
    np.testing.assert_array_equal(longer.uniform[:, :2], base.uniform)


def test_engines_and_precisions_face_the_same_noise():
    case = jb.agents.NCSLUCB(iota=0.1), jb.instances.two_axes(), 2500
    expected = replay(*case, "fused")[1].env.normal
    np.testing.assert_array_equal(replay(*case, "fused", "float64")[1].env.normal, expected)
    # The same bits, through series that XLA rounds in another order.
    np.testing.assert_allclose(replay(*case, "scan")[1].env.normal, expected, rtol=1e-6, atol=1e-7)
