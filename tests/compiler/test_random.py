"""`jax.random` gives JAX's own draws, on the CPU and on a GPU."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import random

from tests.compiler.compare import THREADS, assert_agrees

FIXED = random.key(7)
SHAPES = np.float32([0.05, 0.7, 1, 4, 300])
DRAWS = {
    "keys": lambda key, n: (
        random.key_data(random.split(random.fold_in(key, 3))),
        random.key_data(jnp.stack([random.key(n), random.key(-n), random.fold_in(FIXED, n)])),
        (random.PRNGKey(n), random.randint(random.clone(key), (), 0, 9)),
    ),
    "plain": lambda key, n: (
        (random.uniform(key, (40,)), random.normal(key, (2, 3))),
        random.categorical(key, jnp.zeros(5)),
    ),
    "gamma": lambda key, n: (
        random.gamma(key, SHAPES),
        jnp.exp(jax.vmap(lambda key: random.loggamma(key, 0.5, (9,)))(random.split(key))),
    ),
    "beta": lambda key, n: random.beta(key, SHAPES, 1 + n.astype(float)),
    "dirichlet": lambda key, n: random.dirichlet(key, SHAPES),
    "t": lambda key, n: random.t(key, 3 + n.astype(float)),
    "binomial": lambda key, n: random.binomial(key, jnp.array([3, 40, 1000]) + n, 0.3),
    "choice": lambda key, n: (
        (random.choice(key, 5), random.choice(key, SHAPES, p=SHAPES[::-1] / SHAPES.sum())),
        random.choice(key, 20, (3,), replace=False),
        random.choice(key, 5, (2,), replace=False, p=SHAPES / SHAPES.sum()),
    ),
}


@pytest.mark.parametrize("name", DRAWS)
def test_the_same_draws_as_jax(name):
    keys = np.random.default_rng(0).integers(0, 2**32, (70, 2), np.uint32)

    def function(words, n):
        return DRAWS[name](random.wrap_key_data(words), n)

    # A draw of 1e-30 is the exponential of a logarithm near -70, whose last bit is 8e-6.
    tolerance = {"rtol": 5e-5 if name in ("gamma", "beta", "dirichlet") else 1e-5}
    assert_agrees(
        function, keys, np.arange(70, dtype=np.int32), targets=(None, THREADS), **tolerance
    )
