"""Pytrees as JSON, with their arrays kept elsewhere. Reading one runs no code of its classes."""

import collections
import functools
import sys
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np

from jaxbandit.experiment import scalars

Path = tuple[str, ...]
# From the name and the fields of a class in a file to those that it has now.
Rename = Callable[[str, tuple[str, ...]], tuple[str, tuple[str, ...]]]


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


def decode(data: Any, get: Callable[[Any], np.ndarray], rename: Rename | None = None) -> Any:
    """The tree that `encode` was given. Classes other than named tuples become named tuples."""
    inside = functools.partial(decode, get=get, rename=rename)
    if isinstance(data, list):
        return list(map(inside, data))
    if not isinstance(data, dict):
        return data
    if "$array" in data:
        return get(data["$array"])
    if "$scalar" in data:
        return scalars.put_together(data["kind"], inside(data["$scalar"]))
    if "$tuple" in data:
        return tuple(inside(data["$tuple"]))
    if "$dict" in data:
        return dict(zip(inside(data["keys"]), inside(data["$dict"]), strict=True))
    if "$record" in data:
        named = data["class"], tuple(data["fields"])
        kind, fields = rename(*named) if rename else named
        return _record(kind, fields, inside(data["$record"]))
    return {key: inside(item) for key, item in data.items()}


def dotted(keys: Any) -> str:
    """A pytree path as a name, such as "model.ridge"."""
    return jax.tree_util.keystr(keys, simple=True, separator=".")


def _record(kind: str, fields: tuple[str, ...], values: list[Any]) -> Any:
    """The class itself if it is imported, and has at most gained last fields with defaults."""
    for known in _classes_called(kind):
        own, defaults = getattr(known, "_fields", None), getattr(known, "_field_defaults", {})
        if issubclass(known, tuple) and own is not None and own[: len(fields)] == fields:
            gained = own[len(fields) :]
            if all(name in defaults for name in gained):
                return tuple.__new__(known, [*values, *(defaults[name] for name in gained)])
    name = kind.partition(":")[2]
    return _stand_in(name if name.isidentifier() else "Record", fields)._make(values)


def _classes_called(kind: str) -> Iterator[type]:
    """The imported classes that "module:name" may mean. This package's own may have moved."""
    module, _, name = kind.partition(":")
    if found := scalars.imported_class(kind):
        yield found
    if module.startswith("jaxbandit."):
        ours = [other for other in list(sys.modules) if other.startswith("jaxbandit.")]
        yield from filter(None, (scalars.imported_class(f"{other}:{name}") for other in ours))


@functools.lru_cache(maxsize=256)
def _stand_in(name: str, fields: tuple[str, ...]) -> Any:
    return collections.namedtuple(name, fields, rename=True)
