"""Plots against the round."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from jaxbandit.experiment.result import Result
from jaxbandit.experiment.statistics import binomial_bound, central_range, estimate
from jaxbandit.fields import choose
from jaxbandit.plot import style
from jaxbandit.plot.series import Series, begin, checked
from jaxbandit.plot.style import Axes, OptionalAxes


def regret(
    result: Result,
    *,
    ax: OptionalAxes = None,
    band: str | None = "mean",
    level: float = 0.95,
    bounds: Mapping[str, Callable[[np.ndarray], Any]] | None = None,
    log: bool = False,
) -> Axes:
    """Mean cumulative regret of each agent and cell. The legend says which were unsafe.

    Args:
        result: What `simulate` returned.
        ax: Where to draw. The default is a new figure.
        band: "mean" for a confidence interval of the mean, "trials" for the range that holds
            the middle `level` of the trials, or None.
        level: The confidence, or the share of trials.
        bounds: Curves to draw beside the regret, as {label: function of an array of rounds}.
        log: Whether both axes are logarithmic.
    """
    if bounds is not None and not (
        isinstance(bounds, Mapping) and all(map(callable, bounds.values()))
    ):
        raise TypeError("bounds must be a dict of functions, such as {'root': lambda t: t**0.5}.")
    all_series, ax = begin(result, ax)
    for series in all_series:
        _mean_curve(ax, series, series.run.regret, band, level)
    t = max((series.run.t for series in all_series), key=len)
    for n, (label, bound) in enumerate((bounds or {}).items()):
        values = np.broadcast_to(bound(t.astype(float)), t.shape)
        dashes = 0, (1, 1.5, *[5, 1.5] * n)
        ax.plot(t, values, color=style.GREY, linestyle=dashes, lw=1, label=style.text(label))
    if log:
        negative = any((line.get_xydata()[:, 1] < 0).any() for line in ax.lines)  # type: ignore
        ax.set(xscale="log", yscale="symlog" if negative else "log")
    return _finish(ax, "Regret")


def violations(result: Result, *, ax: OptionalAxes = None, level: float = 0.95) -> Axes:
    """The share of trials with a violation so far, shaded up to its exact bound at `level`.

    A failed trial counts as having one from the start.
    """
    all_series, ax = begin(result, ax)
    for series in all_series:
        run, count = series.run, series.run.failed.size
        hits = np.count_nonzero(run.grouped(run.counted_violations), axis=(0, 1, 2))
        edges = hits / count, binomial_bound(hits, count, level)
        _curve(ax, run.t, hits / count, edges, series.short_label)
    return _finish(ax, "Share of trials with a violation")


def metric(
    result: Result,
    name: str,
    *,
    ax: OptionalAxes = None,
    band: str | None = "mean",
    level: float = 0.95,
) -> Axes:
    """The mean of one metric, or of an entry such as "cost[0]". See `regret` for the arguments."""
    all_series, ax = begin(_with_metric(result, name), ax)
    for series in all_series:
        _mean_curve(ax, series, series.run.counted_metric(name), band, level)
    return _finish(ax, style.text(name))


def budget(result: Result, *, ax: OptionalAxes = None) -> Axes:
    """The mean budget of a conservative problem, shaded from the lowest trial to the highest.

    Below zero the constraint is broken. The legend also counts dips between checkpoints.
    """
    all_series, ax = begin(_with_metric(result, "budget"), ax)
    for series in all_series:
        values = series.run.grouped(series.run.counted_metric("budget"))
        extremes = values.min(axis=(0, 1, 2)), values.max(axis=(0, 1, 2))
        _curve(ax, series.run.t, estimate(values).mean[0], extremes, series.label)
    ax.axhline(0, color=style.GREY, lw=0.6, zorder=1)
    return _finish(ax, "Budget")


def _with_metric(result: Result, name: str) -> Result:
    known = list(next(iter(checked(result).runs.values())).metric_curves)
    if name not in known:
        raise ValueError(
            f"result has no metric {name!r} to draw; it has {known or 'none'}. Ask for one with "
            "simulate(..., metrics=[...])."
        )
    return result


def _mean_curve(ax: Axes, series: Series, curves: np.ndarray, band: Any, level: float) -> None:
    values, edges = series.run.grouped(curves), None
    mean = estimate(values)
    if band is not None:
        of_mean = choose("band", band, ("mean", "trials")) == "mean"
        edges = [
            edge[0] for edge in (mean.interval(level) if of_mean else central_range(values, level))
        ]
    _curve(ax, series.run.t, mean.mean[0], edges, series.label)


def _curve(ax: Axes, t: np.ndarray, middle: np.ndarray, edges: Any, label: str) -> None:
    look = style.next_look(ax)
    ax.plot(t, middle, label=label, lw=1.3, marker="o" if len(t) == 1 else "", **look)
    if edges is not None:
        ax.fill_between(t, *edges, color=look["color"], alpha=0.2, lw=0)


def _finish(ax: Axes, y: str) -> Axes:
    style.shorten_numbers(ax.xaxis)
    style.shorten_numbers(ax.yaxis)
    return style.finish(ax, "Round", y)
