"""A result split into what one curve or one set of bars shows."""

from typing import Any, NamedTuple

import numpy as np

from jaxbandit.experiment.arrays import AgentArrays
from jaxbandit.experiment.result import Result
from jaxbandit.experiment.unfinished import blocks
from jaxbandit.plot.style import COLORS, DASHES, Axes, OptionalAxes, axes, text

MOST_SERIES = len(COLORS) * len(DASHES)


class Series(NamedTuple):
    """One agent at one point of its grid."""

    name: str
    run: AgentArrays

    @classmethod
    def so_far(cls, name: str, run: AgentArrays) -> "Series":
        """The series of the trials that are furthest. Its name says what is missing."""
        part = max(blocks(run), key=lambda block: (block.furthest, block.failed.size))
        notes = [f"to round {part.furthest:,}"] * int(part.furthest < run.t[-1])
        if part.failed.size < run.failed.size:
            notes.append(f"{part.failed.size:,} of {run.failed.size:,} trials")
        return cls(", ".join([name, *notes]), part)

    @property
    def label(self) -> str:
        """The name, with what a reader must know before trusting the regret."""
        notes, failed = [], self.run.failed.sum()
        if self.run.violations[..., -1].any():
            share = np.mean(self.run.counted_violations[..., -1] > 0)
            notes.append(f"{unsafe(bool(failed))} in {100 * share:.3g}% of trials")
        if failed:
            notes.append(f"{failed:,} failed")
        return f"{self.name} ({', '.join(notes)})" if notes else self.name

    @property
    def short_label(self) -> str:
        """The label in a plot that shows the violations itself."""
        return self.label if self.run.failed.any() else self.name


def unsafe(any_failed: bool) -> str:
    """The words for trials that do not count as safe."""
    return "unsafe or failed" if any_failed else "unsafe"


def checked(result: Any) -> Result:
    """`result`, or a TypeError if it is something else."""
    if not isinstance(result, Result):
        raise TypeError(
            f"result must be what jb.simulate returns; got a {type(result).__name__}. "
            "To plot a part of it, use result.sel(...)."
        )
    return result


def begin(result: Result, ax: OptionalAxes, keep: str | None = None) -> tuple[list[Series], Axes]:
    """A series for each agent and cell, with the axis `keep` left whole, and where to draw them."""
    all_series = _split(result, keep)
    return all_series, axes(ax, [series.label for series in all_series])


def _split(result: Result, keep: str | None) -> list[Series]:
    parts = []
    for name, run in checked(result).runs.items():
        apart = [axis for axis in run.cell_axes() if axis != keep]
        points = dict.fromkeys(tuple(cell[axis] for axis in apart) for cell in run.cells())
        parts += [(name, run, dict(zip(apart, point, strict=True))) for point in points]
    if len(parts) > MOST_SERIES:
        raise ValueError(
            f"result has {len(parts):,} series, and a plot can tell {MOST_SERIES} apart. "
            "Pick some with result.sel(...), or use jb.plot.sweep or jb.plot.heatmap."
        )
    series = []
    for name, run, cell in parts:
        words = [text(name)] if result.named or not cell else []
        for axis, label in cell.items():
            words.append(f"{text(axis)}={text(label)}")
            run = run.select(axis, label)
        if run.furthest:
            series.append(Series.so_far(", ".join(words), run))
    if not series:
        raise ValueError("result has nothing to draw: no trial has reached a checkpoint yet.")
    return series
