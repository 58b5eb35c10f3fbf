"""Copies of an environment or a problem with other values in some fields, for traced code."""

import copy
import dataclasses
from typing import Any, TypeVar

import equinox as eqx

_Module = TypeVar("_Module", bound=eqx.Module)


def cache() -> Any:
    """Declare a field that `prepared` fills from the others. It is no argument, and never shown."""
    return eqx.field(default=None, init=False, repr=False, metadata={"cache": True})


def with_fields(module: _Module, **values: Any) -> _Module:
    """A copy with these values, which are not checked. Any other cache is emptied."""
    caches = {f.name: None for f in dataclasses.fields(module) if f.metadata.get("cache")}
    changed = copy.copy(module)
    for name, value in (caches | values).items():
        object.__setattr__(changed, name, value)
    return changed
