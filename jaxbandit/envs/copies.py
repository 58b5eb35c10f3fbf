"""Copies of an environment or a problem with other values in some fields, for traced code."""

import copy
import dataclasses
from typing import Any, TypeVar

import equinox as eqx

_Module = TypeVar("_Module", bound=eqx.Module)


def cache() -> Any:
    """Declare a field that `prepared` fills from the others. It is no argument, and never shown."""
    return eqx.field(default=None, init=False, repr=False, metadata={"cache": True})


def caches(module: eqx.Module) -> list[str]:
    """The names of the fields that were declared with `cache`."""
    return [field.name for field in dataclasses.fields(module) if field.metadata.get("cache")]


def with_fields(module: _Module, **values: Any) -> _Module:
    """A copy with these values, which are not checked. Any other cache is emptied."""
    changed = copy.copy(module)
    for name, value in (dict.fromkeys(caches(module)) | values).items():
        object.__setattr__(changed, name, value)
    return changed
