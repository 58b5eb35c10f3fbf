"""`jax.random` with its default generator, draw for draw. A key is held as one 64-bit integer."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxbandit.compiler.program import Var
from jaxbandit.compiler.rule import SHARDING, Rule, UnfusableError
from jaxbandit.elementary import Words, threefry


def require_threefry(key: Var) -> None:
    """Refuse the keys of other generators, and the order of draws that JAX used to have."""
    if str(key.dtype) != "key<fry>":
        raise UnfusableError(f"it uses the random generator {key.dtype}, and not threefry")
    if not jax.config.jax_threefry_partitionable:
        raise UnfusableError("it uses jax.random while jax_threefry_partitionable is off")


def hold_as_integer(key: Var) -> None:
    """Give a key the dtype, and a constant one the value, that the kernel holds."""
    require_threefry(key)
    if key.constant is not None:
        with jax.ensure_compile_time_eval():
            words = np.asarray(jax.random.key_data(key.constant), np.uint64)
        key.constant = words[..., 0] << np.uint64(32) | words[..., 1]
    key.dtype = np.dtype(np.uint64)


def _hash(keys: Array, low: Array) -> Words:
    """JAX's threefry of the counters (0, low), for each key."""
    words = jax.random.key_data(keys)
    padded = words.reshape(keys.shape + (1,) * (low.ndim - keys.ndim) + words.shape[-1:])
    first, second, low = jnp.broadcast_arrays(padded[..., 0], padded[..., 1], low)
    return threefry((first, second), (jnp.zeros_like(low), low))


def _counters(keys: Array, shape: Any) -> Array:
    return lax.iota(np.uint32, math.prod(shape)).reshape((1,) * keys.ndim + tuple(shape))


def _as_keys(words: Words) -> Array:
    return jax.random.wrap_key_data(jnp.stack(words, -1), impl="threefry2x32")


def _seed(seeds: Array) -> Array:
    high = lax.shift_right_logical(seeds, jnp.full_like(seeds, 32))
    return _as_keys((high.astype(np.uint32), seeds.astype(np.uint32)))


def _bits(keys: Array, *, bit_width: int, shape: Any) -> Array:
    high, low = _hash(keys, _counters(keys, shape))
    if bit_width == 64:
        return high.astype(np.uint64) << 32 | low.astype(np.uint64)
    return (high ^ low).astype(f"uint{bit_width}")


def _gamma(keys: Array, shapes: Array, *, log_space: bool) -> Array:
    """Each key is split among the shape parameters that follow it."""
    each = math.prod(shapes.shape[keys.ndim :])
    own_keys = jax.vmap(lambda key: jax.random.split(key, each))(keys.ravel()).ravel()
    draws = lax.map(lambda pair: _one_gamma(log_space, *pair), (own_keys, shapes.ravel()))
    return draws.reshape(shapes.shape)


def _one_gamma(log_space: bool, key: Array, shape: Array) -> Array:
    """Marsaglia and Tsang (2000): d (1 + c x)^3 for a normal x, with rejection.

    A shape a below 1 draws for a + 1, and multiplies by a uniform number to the power 1 / a.
    """
    dtype, small = shape.dtype, ~(shape >= 1)
    d = jnp.where(small, shape + 1, shape) - 1 / 3
    c = (1 / 3) / jnp.sqrt(d)

    def next_normal(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        rest, key = jax.random.split(state[0])
        x = jax.random.normal(key, dtype=dtype)
        return rest, x, 1 + x * c

    def propose(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        rest, for_normal, for_uniform = jax.random.split(state[0], 3)
        start = for_normal, jnp.zeros_like(d), jnp.zeros_like(d)
        _, x, root = lax.while_loop(lambda state: state[2] <= 0, next_normal, start)
        square, cube, u = x * x, root * root * root, jax.random.uniform(for_uniform, dtype=dtype)
        rejected = u >= 1 - 0.0331 * (square * square)
        rejected &= jnp.log(u) >= square * 0.5 + d * (1 - cube + jnp.log(cube))
        return rest, cube, rejected

    key, for_power = jax.random.split(key)
    start = key, jnp.ones_like(d), ~jnp.isnan(d)
    cube = lax.while_loop(lambda state: state[2], propose, start)[1]
    if log_space:
        log_u = -jax.random.exponential(for_power, dtype=dtype)
        return jnp.log(d) + jnp.log(cube) + jnp.where(small & (log_u != 0), log_u * (1 / shape), 0)
    u = 1 - jax.random.uniform(for_power, dtype=dtype)
    return d * cube * lax.cond(small, lambda: lax.pow(u, 1 / shape), lambda: jnp.ones_like(u))


RULES = {
    "random_seed": Rule(_seed, ignores=("impl",)),
    "random_clone": Rule(lambda keys: keys),
    "random_bits": Rule(_bits, SHARDING, requires={"num_streams": [1]}),
    "random_split": Rule(
        lambda keys, *, shape: _as_keys(_hash(keys, _counters(keys, shape))), SHARDING
    ),
    "random_fold_in": Rule(lambda keys, data: _as_keys(_hash(keys, data))),
    "random_gamma": Rule(_gamma, SHARDING),
}
"""`require_threefry` has seen every key, so the rules need not look at `impl`."""
