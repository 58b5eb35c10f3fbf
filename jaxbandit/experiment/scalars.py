"""Single values that JSON lacks, such as dates, as a name and the plain parts to rebuild them."""

import datetime
import decimal
import enum
import fractions
import pathlib
import sys
import uuid
import zoneinfo
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np

_DATE = "year", "month", "day"
_TIME = "hour", "minute", "second", "microsecond", "tzinfo", "fold"


def _fields(*names: str) -> Callable[[Any], list[Any]]:
    return lambda value: [getattr(value, name) for name in names]


def _text(value: Any) -> list[Any]:
    return [str(value)]


def _pandas() -> Any:
    import pandas as pd

    return pd


def _zone(key: str) -> datetime.tzinfo:
    return zoneinfo.ZoneInfo(key)


def _timestamp(moment: np.datetime64, zone: Any) -> Any:
    stamp = _pandas().Timestamp(moment)
    return stamp if zone is None else stamp.tz_localize("UTC").tz_convert(zone)


def _member(kind: str, name: str | None, value: Any, stand_in: Any) -> Any:
    # Straight from the class's tables, so that none of its methods runs.
    tables = vars(imported_class(kind) or object)
    by_name = tables.get("_member_map_", {})
    return by_name.get(name, tables.get("_value2member_map_", {}).get(value, stand_in))


# For each name: how to take a value apart, and how to put it together.
_KINDS: dict[str, tuple[Callable[[Any], list[Any]], Callable[..., Any]]] = {
    "bytes": (lambda value: [value.hex()], bytes.fromhex),
    "complex": (_fields("real", "imag"), complex),
    "range": (_fields("start", "stop", "step"), range),
    "frozenset": (lambda value: sorted(value, key=repr), lambda *items: frozenset(items)),
    "Decimal": (_text, decimal.Decimal),
    "Fraction": (_text, fractions.Fraction),
    "UUID": (_text, uuid.UUID),
    "Path": (_text, pathlib.Path),
    "date": (_fields(*_DATE), datetime.date),
    "time": (_fields(*_TIME), lambda *x: datetime.time(*x[:-1], fold=x[-1])),
    "datetime": (_fields(*_DATE, *_TIME), lambda *x: datetime.datetime(*x[:-1], fold=x[-1])),
    "timedelta": (_fields("days", "seconds", "microseconds"), datetime.timedelta),
    "timezone": (lambda zone: list(zone.__getinitargs__()), datetime.timezone),
    "ZoneInfo": (_fields("key"), _zone),
    "Timestamp": (_fields("asm8", "tzinfo"), _timestamp),
    "Timedelta": (_fields("asm8"), lambda span: _pandas().Timedelta(span)),
    "Period": (_fields("ordinal", "freqstr"), lambda n, f: _pandas().Period(ordinal=n, freq=f)),
    "Interval": (_fields("left", "right", "closed"), lambda *x: _pandas().Interval(*x)),
    "NaTType": (_fields(), lambda: _pandas().NaT),
    "NAType": (_fields(), lambda: _pandas().NA),
}
_BUILDERS: dict[str, Callable[..., Any]] = {name: pair[1] for name, pair in _KINDS.items()} | {
    "numpy": lambda dtype, value: np.array(value, jnp.dtype(dtype))[()],
    "enum": _member,
}
_HOMES = "builtins", "datetime", "decimal", "fractions", "pandas", "uuid", "zoneinfo"


def take_apart(value: Any) -> tuple[str, list[Any]] | None:
    """The name of the value's kind and its parts, or None if it is of no known kind."""
    kind = type(value)
    if isinstance(value, enum.Enum):
        plain = value.value if type(value.value) in (int, float, str) else None
        stand_in = plain if isinstance(value, int | float | str) else str(value)
        return "enum", [f"{kind.__module__}:{kind.__qualname__}", value.name, plain, stand_in]
    if isinstance(value, np.datetime64 | np.timedelta64):
        return "numpy", [str(value.dtype), int(value.astype(np.int64))]
    if isinstance(value, np.generic) and not isinstance(value, np.void):
        item = value.item()
        return "numpy", [str(value.dtype), str(item) if isinstance(item, np.generic) else item]
    name = "Path" if isinstance(value, pathlib.Path) else kind.__name__
    if name == "Path" or (name in _KINDS and kind.__module__.partition(".")[0] in _HOMES):
        return name, [_portable(part, value) for part in _KINDS[name][0](value)]
    return None


def put_together(name: str, parts: list[Any]) -> Any:
    """The value that `take_apart` was given."""
    return _BUILDERS[name](*parts)


def imported_class(kind: str) -> type | None:
    """The class called "module:name", but only if the user has imported it already."""
    module, _, name = kind.partition(":")
    found: Any = sys.modules.get(module)
    for part in name.split("."):
        found = getattr(found, "__dict__", {}).get(part)
    return found if isinstance(found, type) else None


def _portable(part: Any, whole: Any) -> Any:
    """A time zone of another library, such as pytz, as the standard library's."""
    if not isinstance(part, datetime.tzinfo) or type(part) is datetime.timezone:
        return part
    if key := getattr(part, "key", None) or getattr(part, "zone", None):
        return _zone(key)
    offset = whole.utcoffset()
    return None if offset is None else datetime.timezone(offset)
