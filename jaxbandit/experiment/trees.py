"""Pytrees as JSON, with their arrays kept elsewhere. Reading one runs no code of its classes."""

import collections
import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jaxbandit.experiment import scalars

Path = tuple[str, ...]


def encode(tree: Any, put: Callable[[Path, np.ndarray], Any], path: Path = ()) -> Any:
    """`tree` as JSON data. Each array is replaced by what `put` returns for it."""

    def each(pairs: Any) -> list[Any]:
        return [encode(child, put, (*path, str(key))) for key, child in pairs]

    if scalar := scalars.take_apart(tree):
        return {"$scalar": each(enumerate(scalar[1])), "kind": scalar[0]}
    if tree is None or isinstance(tree, bool | int | float | str):
        return tree
    if isinstance(tree, np.ndarray):
        return {"$array": put(path, tree)}
    if isinstance(tree, list):
        return each(enumerate(tree))
    if isinstance(tree, dict):
        if all(type(key) is str and not key.startswith("$") for key in tree):
            return dict(zip(tree, each(tree.items()), strict=True))
        return {"$dict": each(tree.items()), "keys": each(enumerate(tree))}
    if type(tree) is tuple:
        return {"$tuple": each(enumerate(tree))}
    if jax.tree_util.all_leaves([tree]):
        return str(tree)
    children = jax.tree.flatten_with_path(tree, is_leaf=lambda node: node is not tree)[0]
    named = {dotted(keys): child for keys, child in children}
    kind = f"{type(tree).__module__}:{type(tree).__name__}"
    return {"$record": each(named.items()), "class": kind, "fields": list(named)}


def decode(data: Any, get: Callable[[Any], np.ndarray]) -> Any:
    """The tree that `encode` was given. Classes other than named tuples become named tuples."""
    if isinstance(data, list):
        return [decode(item, get) for item in data]
    if not isinstance(data, dict):
        return data
    if "$array" in data:
        return get(data["$array"])
    if "$scalar" in data:
        return scalars.put_together(data["kind"], decode(data["$scalar"], get))
    if "$tuple" in data:
        return tuple(decode(data["$tuple"], get))
    if "$dict" in data:
        return dict(zip(decode(data["keys"], get), decode(data["$dict"], get), strict=True))
    if "$record" in data:
        kind = _record_class(data["class"], tuple(data["fields"]))
        return tuple.__new__(kind, decode(data["$record"], get))
    return {key: decode(item, get) for key, item in data.items()}


def dotted(keys: Any) -> str:
    """A pytree path as a name, such as "model.ridge"."""
    return jax.tree_util.keystr(keys, simple=True, separator=".")


def _record_class(kind: str, fields: tuple[str, ...]) -> Any:
    known, name = scalars.imported_class(kind), kind.partition(":")[2]
    if known and getattr(known, "_fields", None) == fields and issubclass(known, tuple):
        return known
    return _stand_in(name if name.isidentifier() else "Record", fields)


@functools.lru_cache(maxsize=256)
def _stand_in(name: str, fields: tuple[str, ...]) -> Any:
    return collections.namedtuple(name, fields, rename=True)
