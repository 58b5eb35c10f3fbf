"""What users' Python code can read: its own instructions, closures, globals and attributes."""

import dataclasses
import dis
import enum
import functools
import hashlib
import re
import sys
import sysconfig
from collections.abc import Iterator, Set
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import jax
import numpy as np

from jaxbandit.fields import Component

_ATOMS = (type(None), bool, int, float, complex, str, bytes, range, slice)
_STANDARD_LIBRARY = sysconfig.get_path("stdlib")


class Reads:
    """A walk over all that `root` leads to. It stops at the code of installed libraries.

    Args:
        root: Any object.
        data: Whether to look into values as well as into code.

    Attributes:
        digest: A hash of what was found, the same in every process.
        objects: What was found that can change in place, so that an equal copy cannot replace it.
    """

    def __init__(self, root: Any, data: bool = True) -> None:
        self.objects: list[Any] = []
        self._data, self._own_packages = data, {"__main__"}
        # Each value is kept beside its number, so that no other can take its id.
        seen: dict[int, tuple[int, Any]] = {}
        hashed, waiting = hashlib.sha256(), [root]
        while waiting:
            value = waiting.pop()
            if type(value) in _ATOMS:
                hashed.update(f"{value!r},".encode())
            elif id(value) in seen:
                hashed.update(b"#%d" % seen[id(value)][0])
            else:
                # Whether equal tuples are one object is up to the interpreter.
                if type(value) is not tuple:
                    seen[id(value)] = len(seen), value
                parts = self._parts(value)
                hashed.update(f"{type(value).__name__}{len(parts)}(".encode())
                waiting += parts
        self.digest = hashed.hexdigest()

    def _parts(self, value: Any) -> list[Any]:
        kind = type(value)
        if kind is tuple:
            return list(value)
        if kind is CodeType:
            return [value.co_code, value.co_names, value.co_consts]
        if kind is FunctionType:
            return self._of_function(value)
        if kind is MethodType:
            return [value.__func__, value.__self__]
        if kind is functools.partial:
            return [value.func, value.args, tuple(value.keywords.items())]
        if kind is property:
            return [value.fget]
        if kind in (staticmethod, classmethod):
            return [value.__func__]
        if issubclass(kind, type):
            return self._of_class(value)
        if issubclass(kind, ModuleType):
            return [value.__name__]
        if issubclass(kind, jax.core.Tracer):
            return []
        if issubclass(kind, Component):
            self._own_packages.add(kind.__module__.partition(".")[0])
        if dataclasses.is_dataclass(kind) and kind.__dataclass_params__.frozen:  # type: ignore
            return [kind, *(getattr(value, field.name, None) for field in dataclasses.fields(kind))]
        if "__wrapped__" in (attributes := getattr(value, "__dict__", {})):
            return [attributes["__wrapped__"]]
        if issubclass(kind, enum.Enum):
            return [value.name, value.value]
        if issubclass(kind, frozenset):
            return [text_of(value)]
        if isinstance(value, jax.Array | np.generic):
            return [hash_of(value)]
        self.objects.append(value)
        return _contents(value) if self._data else []

    def _of_class(self, kind: type) -> list[Any]:
        if not self._is_users(getattr(sys.modules.get(kind.__module__), "__dict__", {})):
            return [kind.__qualname__]
        # Python and Equinox keep their own books under names such as these.
        members = [
            (name, member)
            for name, member in vars(kind).items()
            if isinstance(member, FunctionType) or not name.startswith(("__", "_abc_"))
        ]
        return [*kind.__bases__, *members]

    def _of_function(self, function: FunctionType) -> list[Any]:
        captured = [
            *map(_held_by, function.__closure__ or ()),
            *(function.__defaults__ or ()),
            *(function.__kwdefaults__ or {}).values(),
        ]
        if not self._is_users(function.__globals__):
            return [function.__qualname__, vars(function).get("__wrapped__"), *captured]
        loaded, imported, names = _names(function.__code__)
        found = [function.__globals__.get(name) for name in loaded]
        found += [sys.modules.get(name) for name in imported]
        modules = [x for x in found + captured if isinstance(x, ModuleType)]
        # Of a user's module, such as a file of settings, only the names in the code are read.
        for module in modules:
            if self._is_users(vars(module)):
                members = [vars(module)[name] for name in names if name in vars(module)]
                modules += [x for x in members if isinstance(x, ModuleType) and x not in modules]
                found += members
        found = [x for x in found if x is not None and not isinstance(x, ModuleType)]
        return [function.__code__, *captured, *(x for x in found if self._data or callable(x))]

    def _is_users(self, module: dict[str, Any]) -> bool:
        package, file = str(module.get("__name__")).partition(".")[0], str(module.get("__file__"))
        if package == "jaxbandit" or package in sys.builtin_module_names:
            return False
        installed = file.startswith(_STANDARD_LIBRARY) or re.search("(site|dist)-packages", file)
        return package in self._own_packages or not installed


def hash_of(array: Any) -> str:
    """A hash of an array's dtype, shape and numbers."""
    if jax.dtypes.issubdtype(array.dtype, jax.dtypes.prng_key):
        array = jax.random.key_data(array)
    values = np.asarray(array)
    return f"{values.dtype}{values.shape}{hashlib.sha256(values.tobytes()).hexdigest()}"


def text_of(value: Any) -> str:
    """`repr`, without what differs from process to process."""
    if isinstance(value, Set):
        return str(sorted(map(text_of, value)))
    return without_addresses(repr(value))


def without_addresses(text: str) -> str:
    """`text` without the places in memory that Python prints for some objects."""
    return re.sub(r" at 0x[0-9a-fA-F]+", "", text)


def _contents(value: Any) -> list[Any]:
    if isinstance(value, np.ndarray):
        return [value.tolist() if value.dtype.hasobject else hash_of(value)]
    if type(value) is list:
        return list(value)
    if type(value) is dict:
        return list(value.items())
    if isinstance(value, Set):
        return [text_of(value)]
    if isinstance(value, Iterator):
        return []
    try:
        # What pickle would keep: an object's state, without its caches and handles.
        recipe = value.__reduce_ex__(4)
    except Exception:
        return list(getattr(value, "__dict__", {}).items()) if callable(value) else []
    if isinstance(recipe, str):
        return [recipe]
    return [tuple(part) if isinstance(part, Iterator) else part for part in recipe]


def _held_by(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return None


@functools.lru_cache(maxsize=1024)
def _names(code: CodeType) -> tuple[list[str], list[str], list[str]]:
    """The globals that `code` loads, the modules that it imports, and all names in it."""
    steps = list(dis.get_instructions(code))
    loaded = [step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")]
    imported = [step.argval for step in steps if step.opname == "IMPORT_NAME"]
    names = list(code.co_names)
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            for known, more in zip((loaded, imported, names), _names(inner), strict=True):
                known += more
    return loaded, imported, names
