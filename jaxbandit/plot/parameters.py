"""Plots against swept fields."""

from typing import Any

import numpy as np

from jaxbandit.experiment.result import Result
from jaxbandit.experiment.statistics import estimate
from jaxbandit.fields import choose
from jaxbandit.plot import style
from jaxbandit.plot.series import begin, checked, unsafe
from jaxbandit.plot.style import Axes, OptionalAxes

_CROSS: dict[str, Any] = {
    "marker": "X",
    "linestyle": "",
    "mfc": "black",
    "mec": "white",
    "mew": 0.5,
}


def sweep(
    result: Result,
    name: str | None = None,
    *,
    ax: OptionalAxes = None,
    level: float = 0.95,
    per_round: bool = False,
) -> Axes:
    """Mean final regret against one swept field. A cross marks a cell with a violation.

    A triangle on the top edge marks one with a failed trial. An agent that did not sweep the field
    is a level line. Values that rise by factors get a logarithmic axis.

    Args:
        result: What `simulate` returned.
        name: The field. It may be left out if only one was swept.
        ax: Where to draw. The default is a new figure.
        level: The confidence of the intervals.
        per_round: Whether to divide the regret by the horizon.
    """
    swept = _swept(result)
    if not swept or (name is None and len(swept) > 1):
        raise ValueError(f"name must be one swept field; result varies by {swept or 'none'}.")
    name = choose("name", name or swept[0], swept)
    all_series, ax = begin(result, ax, keep=name)
    labels = list(dict.fromkeys(x for _, run in all_series for x in run.axes.get(name, ())))
    numeric = all(isinstance(label, int | float) for label in labels)
    place: dict[Any, Any] = {label: label if numeric else n for n, label in enumerate(labels)}
    crosses, gaps = [], []
    for series in all_series:
        run, look = series.run, style.next_look(ax)
        finals = estimate(run.grouped(run.regret[..., -1]) / (run.t[-1] if per_round else 1))
        mean, (low, high) = finals.mean, finals.interval(level)
        if name not in run.axes:
            ax.axhline(mean[0], label=series.label, lw=1.3, **look)
            ax.axhspan(low[0], high[0], color=look["color"], alpha=0.2, lw=0)
            continue
        x = np.array([place[label] for label in run.axes[name]])
        order, marker = np.argsort(x), "o" if len(x) <= 30 else ""
        ax.plot(
            x[order], mean[order], label=series.short_label, lw=1.3, marker=marker, ms=3, **look
        )
        ax.fill_between(x[order], low[order], high[order], color=look["color"], alpha=0.2, lw=0)
        violated = run.grouped(run.violations[..., -1]).any(axis=(1, 2))
        failed = run.grouped(run.failed).any(axis=(1, 2))
        crosses += list(zip(x[violated & ~failed], mean[violated & ~failed], strict=True))
        gaps += list(x[failed])
    if crosses:
        ax.plot(*zip(*crosses, strict=True), label="some trials unsafe", ms=6, **_CROSS)
    if gaps:
        # Such a cell has no mean, so its mark sits on the top edge.
        ax.update_datalim([(x, 0) for x in gaps], updatey=False)
        edge: dict[str, Any] = {"transform": ax.get_xaxis_transform(), "clip_on": False}
        edge |= _CROSS | {"marker": "^"}
        ax.plot(gaps, np.ones(len(gaps)), label="some trials failed", ms=6, **edge)
    if not numeric:
        style.label_positions(ax.xaxis, labels)
    elif _rise_by_factors(np.sort(list(place.values()))):
        ax.set_xscale("log")
    style.shorten_numbers(ax.yaxis)
    return style.finish(ax, style.text(name), "Regret per round" if per_round else "Final regret")


def heatmap(
    result: Result,
    x: str | None = None,
    y: str | None = None,
    *,
    ax: OptionalAxes = None,
    value: str = "regret",
    log: bool = False,
) -> Axes:
    """One agent's grid over two fields. A cross marks a cell with an unsafe or failed trial.

    Args:
        result: What `simulate` returned, with one agent and two swept fields.
        x, y: Which field goes on which axis. The default is the order of the result.
        ax: Where to draw. The default is a new figure.
        value: The column of `result.summary()` to colour by.
        log: Whether the colours are logarithmic.
    """
    swept = _swept(result)
    if len(result.runs) != 1 or len(swept) != 2:
        raise ValueError(
            f"heatmap needs one agent and two swept fields; result has {len(result.runs)} and "
            f"varies by {swept or 'none'}. Pick the rest with result.sel(...)."
        )
    x = choose("x", x or next(name for name in swept if name != y), swept)
    others = [name for name in swept if name != x]
    y = choose("y", y or others[0], others)
    (run,), table = result.runs.values(), result.summary()
    value = choose("value", value, table.columns)

    def laid_out(column: str) -> np.ndarray:
        # In an unfinished result, the cells that are behind stay blank.
        values = np.where(table.get("t", run.furthest) == run.furthest, table[column], np.nan)
        values = values.reshape([len(run.axes[name]) for name in swept])
        return values.T if x == swept[0] else values

    ax, values = style.axes(ax), laid_out(value)
    norm = ("symlog" if (values <= 0).any() else "log") if log else None
    image = ax.imshow(values, "viridis", norm, origin="lower", aspect="auto", interpolation="none")
    size = ax.xaxis.label.get_fontsize()
    bar = ax.figure.colorbar(image, ax=ax)
    title = "Final regret" if value == "regret" else style.text(value)
    so_far = f", to round {run.furthest:,}" if run.furthest < run.t[-1] else ""
    bar.set_label(title + so_far, fontsize=size)
    bar.ax.tick_params(labelsize=size, which="both")
    style.shorten_numbers(bar.ax.yaxis)
    rows, columns = np.nonzero(laid_out("violation_share") > 0)
    if len(rows):
        label = f"some trials {unsafe(bool(run.failed.any()))}"
        ax.plot(columns, rows, label=label, ms=np.clip(130 / max(values.shape), 3, 7), **_CROSS)
        ax.legend(
            loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=0, frameon=False, fontsize=size
        )
    style.label_positions(ax.xaxis, run.axes[x], most=8)
    style.label_positions(ax.yaxis, run.axes[y])
    ax.set(xlabel=style.text(x), ylabel=style.text(y))
    return ax


def _swept(result: Result) -> list[str]:
    return list(dict.fromkeys(x for run in checked(result).runs.values() for x in run.cell_axes()))


def _rise_by_factors(values: np.ndarray) -> bool:
    """Whether sorted values are spread more evenly on a logarithmic axis than on a linear one."""
    if len(values) < 3 or not 0 < 20 * values[0] <= values[-1]:
        return False
    linear, logarithmic = np.diff(values), np.diff(np.log(values))
    return bool(logarithmic.std() / logarithmic.mean() < linear.std() / linear.mean())
