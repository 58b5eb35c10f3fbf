"""Plots of the totals at the horizon."""

import numpy as np

from jaxbandit.experiment.result import Result
from jaxbandit.experiment.statistics import estimate
from jaxbandit.plot import style
from jaxbandit.plot.series import begin, checked
from jaxbandit.plot.style import Axes, OptionalAxes

_HATCHES = ("", "////", "....", "xxxx")
_MOST_BARS = 200
_MOST_STEPS = 2000


def pulls(result: Result, *, ax: OptionalAxes = None, level: float = 0.95) -> Axes:
    """The share of rounds in which each arm was played, with its interval at `level`."""
    done = [run for run in checked(result).runs.values() if run.furthest == run.t[-1]]
    if not done:
        raise ValueError("result has no pulls yet, because no trial has reached the horizon.")
    arms = done[0].arms
    if arms is None:
        raise ValueError("result has no pulls, because its env has no fixed finite set of arms.")
    all_series, ax = begin(result, ax)
    all_series = [series for series in all_series if series.run.pulls is not None]
    width, x = 0.8 / len(all_series), np.arange(len(arms))
    for n, series in enumerate(all_series):
        run, look = series.run, style.next_look(ax)
        assert run.pulls is not None
        counts = estimate(run.grouped(run.pulls))
        share, low, high = (y[0] / run.t[-1] for y in (counts.mean, *counts.interval(level)))
        if len(arms) * len(all_series) > _MOST_BARS:
            # Bars thinner than a pixel would vanish.
            ax.step(x, share, where="mid", label=series.label, lw=1, **look)
            ax.fill_between(x, low, high, step="mid", color=look["color"], alpha=0.2, lw=0)
            continue
        centres = x - 0.4 + (n + 0.5) * width
        fill = {"color": look["color"], "hatch": _HATCHES[n % len(_HATCHES)], "edgecolor": "white"}
        ax.bar(centres, share, width, label=series.label, lw=0, **fill)
        ax.vlines(centres, low, high, color=style.BLACK, lw=0.8)
    style.label_positions(ax.xaxis, arms)
    ax.set_ylim(bottom=0)
    return style.finish(ax, "Arm", "Share of rounds")


def final_regret(result: Result, *, ax: OptionalAxes = None) -> Axes:
    """The distribution function of the regret at the horizon, over all trials.

    Failed trials count as having more regret than any other, so their curve stops short of 1.
    """
    all_series, ax = begin(result, ax)
    for series in all_series:
        finals = np.sort(series.run.regret[..., -1], axis=None)
        counts = np.linspace(0, len(finals), min(len(finals), _MOST_STEPS) + 1).round().astype(int)
        x, shares = finals[np.maximum(counts - 1, 0)], counts / len(finals)
        ax.step(x, shares, where="post", label=series.label, lw=1.3, **style.next_look(ax))
    style.shorten_numbers(ax.xaxis)
    ax.locator_params(axis="x", nbins=5)
    ax.set_ylim(0, 1.03)
    return style.finish(ax, "Final regret", "Share of trials at or below")
