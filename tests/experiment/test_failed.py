"""A failed trial is never evidence of safety."""

import dataclasses

import numpy as np
import pytest
from matplotlib.figure import Figure

import jaxbandit as jb
from tests.experiment.toys import Push, Wall


@pytest.fixture(scope="module")
def result():
    """No trial has a violation. All four fail where root_of is -1."""
    with pytest.warns(RuntimeWarning, match="count as unsafe"):
        return jb.simulate(jb.grid(Push(), root_of=[1, -1], force=[1, 2]), Wall(), 20, 4)


def drawn(plot, *arguments, **options):
    ax = plot(*arguments, ax=Figure().subplots(), **options)
    return {line.get_label(): line for line in ax.lines}


def test_arrays_and_tables(result):
    assert result.violations.min(["force", "trial", "t"]).values.tolist() == [0, 1]
    table = result.sel(force=1).summary()
    assert table["violation_share"].tolist() == [0, 1]
    np.testing.assert_allclose(table["violation_bound"], [1 - 0.05**0.25, 1])
    np.testing.assert_array_equal(table[["violations", "budget"]], [[0, 1980], [np.nan] * 2])
    assert result.growth()["violation_share"].tolist() == [0, 0, 1, 1]
    compared = result.compare({"root_of": 1}, {"root_of": -1})
    assert compared.filter(like="violation_share").values.tolist() == [[0, 1], [0, 1]]
    rows = result.to_pandas().query("failed")
    assert (rows["violations"].min(), rows["budget"].count()) == (1, 0)
    assert "count as unsafe" in repr(result)
    with pytest.raises(ValueError, match="No cell"):
        result.sel(root_of=-1).best(violation_share=1)


def test_failed_and_unsafe_trials_add_up(result):
    (run,) = result.sel(root_of=1, force=1).runs.values()
    violations = np.outer([5, 0, 0, 5], np.ones(20, np.int32))
    run = dataclasses.replace(run, violations=violations, failed=np.array([0, 1, 0, 1], bool))
    mixed = jb.Result({"Push": run}, False, result.config)
    assert mixed.violations.sel(t=20).values.tolist() == [5, 1, 0, 5]
    assert mixed.summary()["violation_share"].tolist() == [0.75]
    assert list(drawn(jb.plot.regret, mixed)) == [
        "Push (unsafe or failed in 75% of trials, 2 failed)"
    ]


def test_plots(result):
    part, failed = result.sel(force=1), "root_of=-1 (4 failed)"
    lines = drawn(jb.plot.violations, part)
    assert (set(lines["root_of=1"].get_ydata()), set(lines[failed].get_ydata())) == ({0}, {1})
    for lines in (drawn(jb.plot.budget, part), drawn(jb.plot.metric, part, "budget")):
        assert np.isnan(lines[failed].get_ydata()).all()
        assert lines["root_of=1"].get_ydata()[-1] == 1980
    assert drawn(jb.plot.sweep, part)["some trials failed"].get_xdata().tolist() == [-1]
    crosses = drawn(jb.plot.heatmap, result)["some trials unsafe or failed"]
    assert crosses.get_xydata().tolist() == [[1, 0], [1, 1]]


def test_no_mean_skips_a_failed_trial(result):
    regret = result.regret.sel(force=1, t=20)
    for reduced in (regret.mean(), regret.median(), (2 * regret).sum(), regret.quantile(0.5)):
        assert np.isnan(reduced)
    assert regret.mean(skipna=True) == regret.sel(root_of=1).mean()
