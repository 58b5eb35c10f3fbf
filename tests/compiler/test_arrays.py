"""Array primitives and loops agree with XLA, both unrolled and looped, shared and per trial."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from jaxbandit.compiler import Target, cpu
from tests.compiler.compare import THREADS, assert_agrees, fused

LANES = 19


def views(a, v, i):
    m, n = a.shape
    return (
        (a.T * 2, a[1:, ::2], a[::-1], a.reshape(n, m), (a + 1).reshape(-1)[3:], a[None, :, None]),
        (jnp.concatenate([a, 2 * v[None]]), jnp.stack([v, -v], 1), jnp.tile(v, (2, 2))),
        (jnp.split(v, [1, 2]), jnp.unstack(a)[1], jnp.roll(v, 1), jnp.eye(n) * v[None]),
        (lax.pad(a, 7.0, [(1, -1, 0), (0, 2, 1)]), jnp.tril(a), jnp.diag(v), jnp.diagonal(a)),
    )


def reductions(a, v, i):
    holes = jnp.where(a == 3, jnp.nan, jnp.where(a == -3, -jnp.inf, a))
    return (
        (a.sum(), a.sum(0), a.sum(1), jnp.sign(a).prod(1), (a > 0).any(0), (a > -3).all(), v @ v),
        (a @ v, a.T @ a, jnp.einsum("ij,ij->i", a, a), jnp.outer(v, v), (a > 0).sum(1)),
        [f(holes, axis) for f in (jnp.max, jnp.min, jnp.argmax, jnp.argmin) for axis in (0, 1)],
        (jnp.cumsum(a, 1), lax.cummax(v, reverse=True), jnp.sort(holes[0]), jnp.argsort(v)),
        (jnp.searchsorted(jnp.sort(v), a[0]), jax.checkpoint(jnp.abs)(v)),
        (lax.top_k(v + 0.5, 2), jnp.bitwise_xor.reduce(a.astype(int), 0), a.astype(int).max()),
    )


def indexing(a, v, i):
    several = jnp.stack([i, 1, i, -i])
    return (
        (v[i], a[i], a[:, i], a[i, i - 1], v[several], a[several, several], (v > 0)[i]),
        (v.at[several].get(mode="fill"), jnp.take_along_axis(a, a[:, :1].astype(int) % 2, 1)),
        (lax.dynamic_slice(a, (i, i), (2, 2)), lax.dynamic_update_slice(a, a[:2, :2] + 9, (i, 0))),
        (v.at[i].set(9), a.at[i].add(v), a.at[:, i].mul(2), a.at[i, i].max(1), a.at[i].min(v)),
        (v.at[several].add(1), v.astype(int).at[several].add(i), v.at[i].set(5, mode="clip")),
    )


def loops(a, v, i):
    def swap(state, row):
        first, second, grid = state
        return (second + row, first[::-1], grid[::-1] + grid.at[i].add(first)), second.sum() + row

    def count_down(state):
        left, grid, kept = state
        return left - 1, grid.at[left % 2].add(1) + kept[None], kept

    def nested(n, state):
        grid, old = state
        return lax.fori_loop(0, n, lambda k, g: g.at[k].add(old[0]), grid), grid

    return (
        lax.scan(swap, (v, v, a), a[:3]),
        lax.scan(lambda total, row: (total + row, total), v, a, reverse=True),
        lax.scan(lambda total, row: (total + row, total), v, a[:2], reverse=True, unroll=True),
        lax.while_loop(lambda state: state[0] > 0, count_down, (i % 4, a, v)),
        lax.fori_loop(0, 3, nested, (a, a + 1)),
        lax.cond(i > 0, lambda: (a + 1, v), lambda: (a, a[0] * v)),
        lax.switch(i, [lambda: v, lambda: -v, lambda: v * v]),
        a,
    )


@pytest.mark.parametrize("function", [views, reductions, indexing, loops])
@pytest.mark.parametrize("shape", [(3, 4), (21, 19)])
@pytest.mark.parametrize("shared", ["nothing", "arrays", "index"])
def test_agrees_with_xla(function, shape, shared):
    # Small whole numbers make every sum exact and every maximum a tie.
    random = np.random.default_rng(0)
    a = random.integers(-3, 4, (LANES, *shape)).astype(np.float32)
    v = random.integers(-3, 4, (LANES, shape[1])).astype(np.float32)
    i = np.array([-(2**31) + 1, -50, 2**31 - 1, 21, *range(-4, LANES - 8)], np.int32)
    per_lane = {"nothing": [1, 1, 1], "arrays": [0, 0, 1], "index": [1, 0, 0]}[shared]
    arguments = [x if own else x[10] for x, own in zip((a, v, i), per_lane, strict=True)]
    targets = {"nothing": Target(16, 16), "arrays": THREADS, "index": cpu.ONE_LANE}[shared], None
    assert_agrees(function, *arguments, per_lane=list(map(bool, per_lane)), targets=targets)


@pytest.mark.parametrize("size", [2, 7])
def test_linear_algebra(size):
    def function(a, v):
        gram = a @ a.T + jnp.eye(size)
        factor = jnp.linalg.cholesky(gram)
        solve = jax.scipy.linalg.solve_triangular
        return (
            (
                factor,
                jnp.linalg.inv(gram),
                jnp.linalg.solve(gram[::-1], v),
                jnp.linalg.slogdet(gram),
            ),
            (solve(factor, a, lower=True, trans=1), lax.linalg.triangular_solve(factor.T, a)),
            jnp.isnan(jnp.linalg.cholesky(-gram)),
        )

    random = np.random.default_rng(0)
    a = random.normal(size=(LANES, size, size)).astype(np.float32)
    assert_agrees(function, a, a[:, 0], rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("width", [4, 7, 16])
def test_rows_of_a_shared_table_at_every_vector_width(width):
    table = np.arange(40 * 3 * width, dtype=np.float32).reshape(40, 3, width)
    rows = np.random.default_rng(0).integers(-5, 45, LANES, np.int32)
    targets = Target(8, 8), Target(16, 16), cpu.ONE_LANE
    assert_agrees(lambda a, i: a[i], table, rows, per_lane=[False, True], targets=targets)


def test_functions_that_newer_jax_builds_from_primitives_of_its_own():
    def function(p, q):
        special = jax.scipy.special
        return special.ndtr(p), special.ndtri(p), special.rel_entr(p, q), jnp.polyval(q, p)

    p, q = np.random.default_rng(0).uniform(0.05, 0.95, (2, LANES, 4)).astype(np.float32)
    assert_agrees(function, p, q, targets=(None, THREADS), rtol=1e-5, atol=1e-6)


def test_a_very_long_formula():
    def function(v):
        for n in range(600):
            v = abs(v - n)
        return v

    # The reference is NumPy's, since XLA can take over 20 GB to compile this.
    v = np.arange(80, dtype=np.float32).reshape(2, 40) * 2500
    np.testing.assert_array_equal(fused(function, [v])[0], function(v))
