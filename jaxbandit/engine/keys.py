"""A state may hold keys from `jax.random.key`. NumPy and files cannot, so it carries their bits."""

from typing import Any

import equinox as eqx
import jax
from jax import Array


class KeyData(eqx.Module):
    """What stands for a key between rounds and in results."""

    data: Array
    generator: Any = eqx.field(static=True)


def keys_as_data(state: Any) -> Any:
    """`state` with a `KeyData` for each key."""

    def plain(leaf: Any) -> Any:
        if isinstance(leaf, Array) and jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key):
            return KeyData(jax.random.key_data(leaf), jax.random.key_impl(leaf))
        return leaf

    return jax.tree.map(plain, state)


def with_keys(state: Any) -> Any:
    """Undo `keys_as_data`. The containers are new, so a step may edit a dict in place."""

    def typed(node: Any) -> Any:
        if isinstance(node, KeyData):
            return jax.random.wrap_key_data(node.data, impl=node.generator)
        return node

    return jax.tree.map(typed, state, is_leaf=lambda node: isinstance(node, KeyData))
