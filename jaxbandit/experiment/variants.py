"""Many agents or environments of one shape, held as one pytree of stacked leaves."""

import dataclasses
import math
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxbandit.protocol import Environment


class Axis(NamedTuple):
    """A named dimension along which variants differ."""

    name: str
    labels: tuple[Hashable, ...]
    path: str | None = None
    """The dotted path of the swept field, or None for a list of instances."""


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Variants:
    """What `grid`, `across` and `per_trial` return. Give it to `simulate`.

    `variants[i]` is one agent or environment, counted with the last axis changing fastest.
    """

    first: Any
    axes: tuple[Axis, ...] = ()
    columns: Mapping[int, np.ndarray] = dataclasses.field(default_factory=dict)
    """The values of each leaf that differs, by its position. Other leaves are stored once."""
    per_trial: bool = False
    """Whether the last axis runs along the trials."""

    @classmethod
    def of(cls, given: Any) -> "Variants":
        """`given` itself, or a single agent or environment as its only variant."""
        return given if isinstance(given, cls) else cls(given)

    @classmethod
    def stack(
        cls, members: Iterable[Any], axes: tuple[Axis, ...], name_of: Callable[[int], str]
    ) -> "Variants":
        """Stack one member for each point of `axes`. `name_of(i)` names a member in errors."""
        members = iter(members)
        first, count = next(members), math.prod(len(axis.labels) for axis in axes)
        shared, layout = _flatten(first)
        columns: dict[int, np.ndarray] = {}
        for row, member in enumerate(members, 1):
            arrays, own_layout = _flatten(member)
            if own_layout != layout:
                raise ValueError(
                    f"{name_of(row)} cannot share a batch with {name_of(0)}: they differ in "
                    f"{_difference(first, member)}. Only numbers may differ within a batch; "
                    "run other shapes and kinds in calls of their own."
                )
            for n, (array, common) in enumerate(zip(arrays, shared, strict=True)):
                if n not in columns:
                    if array.tobytes() == common.tobytes():
                        continue
                    columns[n] = np.repeat(common[None], count, axis=0)
                if array.dtype != columns[n].dtype:
                    columns[n] = columns[n].astype(np.result_type(array, columns[n]), copy=False)
                columns[n][row] = array
        return cls(first, axes, columns)

    def take(self, rows: Any) -> Any:
        """The pytree in which each leaf that differs is indexed by `rows`."""
        if not self.columns:
            return self.first
        leaves, structure = jax.tree.flatten(self.first)
        for n, column in self.columns.items():
            leaves[n] = column[rows, ...]
        return jax.tree.unflatten(structure, leaves)

    def __len__(self) -> int:
        return math.prod(len(axis.labels) for axis in self.axes)

    def __getitem__(self, row: int) -> Any:
        return self.take(range(len(self))[row])

    def name_of(self, row: int) -> str:
        """The labels of one variant, such as "delta=0.1, instance=3"."""
        return name_point(self.axes, row)

    def __repr__(self) -> str:
        sizes = " x ".join(f"{len(axis.labels):,} {axis.name}" for axis in self.axes)
        per_trial = ", one instance per trial" if self.per_trial else ""
        return f"<{type(self.first).__name__}: {sizes}{per_trial}>"


def name_point(axes: tuple[Axis, ...], row: int) -> str:
    """The labels of the point of `axes` that has the flat position `row`."""
    point = np.unravel_index(row, [len(axis.labels) for axis in axes]) if axes else ()
    return ", ".join(f"{axis.name}={axis.labels[n]!r}" for axis, n in zip(axes, point, strict=True))


def across(envs: Iterable[Environment] | Mapping[Any, Environment]) -> Variants:
    """Run all trials on each of several instances. Adds the dimension "instance".

    Each instance has noise of its own, and intervals treat the instance as the unit.

    Args:
        envs: Environments of one class and shape: a list, or a dict whose keys label them.

    >>> import jaxbandit as jb
    >>> across([jb.instances.two_axes(noise) for noise in (0.01, 0.02)])
    <SafeLinear: 2 instance>
    """
    if not isinstance(envs, Iterable) or isinstance(envs, str):
        raise TypeError(f"envs must be a list or a dict of environments; got {envs!r:.80}.")
    named = dict(envs) if isinstance(envs, Mapping) else dict(enumerate(envs))
    if not named:
        raise ValueError("envs is empty; give at least one environment.")
    for label, env in named.items():
        if not isinstance(env, Environment):
            cure = " Put jb.grid around the list instead." if isinstance(env, Variants) else ""
            raise TypeError(f"envs[{label!r}] must be an environment; got {env!r:.80}.{cure}")
    axis = Axis("instance", tuple(named))
    return Variants.stack(named.values(), (axis,), lambda row: f"envs[{axis.labels[row]!r}]")


def per_trial(envs: Iterable[Environment]) -> Variants:
    """Give each trial an instance of its own: trial i faces `envs[i]`.

    Args:
        envs: Environments of one class and shape, one for each trial.
    """
    return dataclasses.replace(across(envs), per_trial=True)


def _difference(first: Any, other: Any, path: str = "") -> str:
    if type(first) is not type(other) or not dataclasses.is_dataclass(first):
        return f"{path[1:] or 'class'} ({_kind(other)} against {_kind(first)})"
    for field in dataclasses.fields(first):
        pair = getattr(first, field.name), getattr(other, field.name)
        if field.metadata.get("static"):
            if pair[0] != pair[1]:
                return f"{f'{path}.{field.name}'[1:]} ({pair[1]!r:.40} against {pair[0]!r:.40})"
        elif _flatten(pair[0])[1] != _flatten(pair[1])[1]:
            return _difference(*pair, f"{path}.{field.name}")
    return "structure"


def _flatten(tree: Any) -> tuple[list[np.ndarray], Any]:
    """The leaves, and all that members of one batch must have in common."""
    leaves, structure = jax.tree.flatten(tree)
    arrays = [np.asarray(leaf) for leaf in leaves]
    return arrays, (structure, [array.shape for array in arrays])


def _kind(value: Any) -> str:
    if value is None or isinstance(value, str):
        return str(value)
    return f"shape {value.shape}" if hasattr(value, "shape") else type(value).__name__
