"""Trees of arrays in a netCDF-4 file: written atomically, and checked when read."""

import json
import os
import zlib
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple
from urllib.parse import quote

import h5netcdf
import h5py
import jax.numpy as jnp
import numpy as np

from jaxbandit.experiment import trees
from jaxbandit.experiment.arrays import Labels, coordinate
from jaxbandit.experiment.draft import Draft, replacing, signals_held
from jaxbandit.experiment.format_1.names import renamed
from jaxbandit.experiment.memory import require_memory

FORMAT_VERSION = 2
_SEAL = b"\njaxbandit crc32 %08x\n"
_BLOCK = 1 << 20


class Group(NamedTuple):
    """A tree, with what tools other than `read` need to make sense of it."""

    tree: Any
    coordinates: Mapping[str, Labels | np.ndarray] = {}
    dimensions: Callable[[trees.Path], tuple[str, ...]] = lambda path: ()
    """The names of the leading axes of the array at a path."""
    attributes: Mapping[str, str] = {}


class Contents(NamedTuple):
    """What `read` found in a file."""

    path: Path
    kind: str
    version: int
    groups: dict[str, Any]
    """The tree of each group."""

    def require(self, kind: str) -> "Contents":
        """These contents, or a ValueError if the file is of another kind."""
        if self.kind != kind:
            raise ValueError(f"{self.path} is not a {kind} but a {self.kind}.")
        return self


def file_path(name: str, given: Any) -> Path:
    """`given` as the path of a file, or an error that names the argument."""
    if not isinstance(given, str | os.PathLike):
        raise TypeError(f"{name} must be the path of a file, such as 'run.nc'; got {given!r:.60}.")
    if (path := Path(given).expanduser().resolve()).exists() and not path.is_file():
        raise ValueError(f"{name} must be the path of a file, and {path} is not a plain file.")
    return path


def write(path: Path, kind: str, groups: dict[str, Group]) -> None:
    """Replace `path` in one step, so that it is at all times the old file or the whole new one."""
    # Given a Python file, HDF5 takes no lock, which many network drives would refuse.
    with replacing(path) as draft:
        with signals_held(), h5netcdf.File(draft, "w") as file:
            contents = {k: _write_group(file.create_group(k), g, draft) for k, g in groups.items()}
            manifest = json.dumps(contents)
            file.attrs.update(format=kind, format_version=FORMAT_VERSION, manifest=manifest)
        draft.check()
        size = draft.seek(0, os.SEEK_END)
        draft.seek(0)
        draft.write(_seal(draft, size))


def read(path: Path) -> Contents:
    """What `write` was given. Raises a ValueError if the file is not sound."""
    size = path.stat().st_size
    require_memory(size, str(path), "Open it lazily with xarray.open_datatree.")
    # HDF5 can loop for ever on one flipped bit, so it sees no file that has not been checked.
    with path.open("rb") as raw:
        if _seal(raw, size - len(_SEAL % 0)) != raw.read():
            raise ValueError(
                f"{path} is damaged, or is not a jaxbandit file: its checksum is wrong or missing."
            )
        with h5netcdf.File(raw, "r") as file:
            return _read_groups(file, path)


def _read_groups(file: Any, path: Path) -> Contents:
    if (version := file.attrs["format_version"]) > FORMAT_VERSION:
        raise ValueError(
            f"{path} has format version {version}, and this jaxbandit reads up to "
            f"{FORMAT_VERSION}. Upgrade jaxbandit."
        )
    groups = {
        name: trees.decode(data, partial(_get, file[name]), renamed if version == 1 else None)
        for name, data in json.loads(file.attrs["manifest"]).items()
    }
    return Contents(path, file.attrs["format"], int(version), groups)


def _seal(file: BinaryIO, size: int) -> bytes:
    """The line that follows `size` bytes of HDF5, whose readers ignore it."""
    checksum = 0
    for first in range(0, size, _BLOCK):
        checksum = zlib.crc32(file.read(min(_BLOCK, size - first)), checksum)
    return _SEAL % checksum


def _write_group(target: Any, group: Group, draft: Draft) -> Any:
    def put(path: trees.Path, values: np.ndarray) -> Any:
        draft.check()
        return _put(target, path, values, group.dimensions(path))

    target.attrs.update({name: _printable(text) for name, text in group.attributes.items()})
    for name, labels in group.coordinates.items():
        values, name = coordinate(labels), _legal(name)
        target.dimensions[name] = len(values)
        if values.dtype.kind in "iuf":
            target.create_variable(name, (name,), data=values)
        else:
            texts = np.array([_printable(label) for label in labels], object)
            target.create_variable(name, (name,), h5py.string_dtype(), data=texts)
    return trees.encode(group.tree, put)


def _put(target: Any, path: trees.Path, values: np.ndarray, leading: tuple[str, ...]) -> Any:
    entry = {"dtype": values.dtype.name, "shape": values.shape}
    if values.size == 0:
        # In netCDF a length of zero means "unlimited".
        return entry
    name = _legal(".".join(path))
    if leading == (name,):
        # A coordinate, which is written already.
        return entry | {"variable": name}
    while name in target.variables:
        name += "_"
    # netCDF has no booleans, complex numbers or floats of under 32 bits.
    stored = np.ascontiguousarray(values)
    if stored.dtype.kind == "b":
        stored = stored.view(np.int8)
    elif stored.dtype.kind == "c":
        stored = np.stack([stored.real, stored.imag], axis=-1)
    elif stored.dtype.kind not in "iu" and stored.itemsize < 4:
        stored = stored.astype(np.float32)
    own = {f"{name}_{n}": size for n, size in enumerate(stored.shape[len(leading) :])}
    target.dimensions.update(own)
    target.create_variable(name, (*map(_legal, leading), *own), data=stored)
    return entry | {"variable": name}


def _get(source: Any, entry: dict[str, Any]) -> np.ndarray:
    dtype = jnp.dtype(entry["dtype"])
    if "variable" not in entry:
        return np.zeros(entry["shape"], dtype)
    stored = source.variables[entry["variable"]][...]
    values = stored.view(dtype) if dtype.kind == "c" else stored.astype(dtype, copy=False)
    return values.reshape(entry["shape"])


def _printable(label: Any) -> str:
    """A label for other tools, as text that HDF5 takes. The manifest has the label itself."""
    return str(label).encode(errors="backslashreplace").decode().replace("\0", r"\x00")


def _legal(name: str) -> str:
    return quote(name, safe="")
