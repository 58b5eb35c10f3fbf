"""A checkpoint opens as the result so far, which shows nothing that has not been played."""

import datetime

import numpy as np
import pandas as pd
import pytest

import jaxbandit as jb
from tests.experiment.process import stopped_after
from tests.experiment.toys import Push, Wall, assert_same

DAY = datetime.date(2020, 1, 2)
FORCES = [3.0, 1.0, 2.0]


def run(**options):
    """Each agent's lanes go force by force, then instance by instance, then trial by trial."""
    agents = {DAY: Push(), "swept": jb.grid(Push(), force=FORCES), "last": Push(force=5)}
    envs = jb.across({("a", 1): Wall(), ("b", 2): Wall(limit=2.5)})
    metrics = {"signal": lambda played: played.state.last}
    return jb.simulate(agents, envs, 100, 4, checkpoints=4, metrics=metrics, **options)


@pytest.fixture(scope="module")
def whole():
    return run()


@pytest.fixture
def so_far(tmp_path, monkeypatch):
    """The result so far after some calls. A chunk takes five, and the first agent has one."""

    def load(calls, chunk=24):
        monkeypatch.setattr("jaxbandit.experiment.runner.even_part", lambda n, _: min(n, chunk))
        with stopped_after(calls):
            run(resume=tmp_path / "run.nc")
        return jb.load(tmp_path / "run.nc")

    return load


def legend(ax):
    return ax.get_legend_handles_labels()[1]


def test_a_finished_checkpoint_is_the_result(whole, tmp_path):
    run(resume=tmp_path / "run.nc")
    loaded = jb.load(tmp_path / "run.nc")
    assert_same(loaded, whole)
    assert loaded.finished and repr(loaded) == repr(whole) and loaded.config == whole.config


def test_what_is_not_reached_is_missing(whole, so_far, tmp_path):
    result = so_far(5 + 5 + 3, chunk=10)
    assert result["swept"].reached.values.ravel().tolist() == [100] * 10 + [50] * 10 + [0] * 4
    for name in ("regret", "violations", "budget", "signal"):
        for agent in whole.runs:
            ours, theirs = result[agent], getattr(whole[agent], name)
            assert getattr(ours, name).equals(theirs.where(theirs.t <= ours.reached))
    assert not result.finished and "Unfinished: 57% of the rounds" in repr(result)
    assert result.states["swept"] is None
    assert_same(result[DAY], whole[DAY])
    assert result.sel(agent="swept", force=3).finished
    result.save(tmp_path / "saved.nc")
    assert_same(jb.load(tmp_path / "saved.nc"), result)


def test_each_row_of_a_table_has_trials_at_one_round(whole, so_far):
    result, regret = so_far(5 + 5 + 3, chunk=10), whole["swept"].regret.values
    table = result.summary()
    assert table["t"].tolist() == [100, 100, 100, 50, 0]
    assert table["trials"].tolist() == [8, 8, 2, 4, 0]
    means = [regret[0, :, :, 3].mean(), regret[1, 0, :2, 3].mean(), regret[2, 0, :, 1].mean()]
    np.testing.assert_allclose(table["regret"][1:4], means, rtol=1e-6)
    assert table.iloc[-1].drop(["t", "trials", "failed"]).isna().all()
    assert table["violation_share"].tolist()[:4] == [0, 0.5, 0, 0]
    by_instance = result["swept"].summary(by_instance=True)
    assert by_instance["t"].tolist() == [100, 100, 100, 50, 50, 0]
    assert result.growth()["exponent"].notna().tolist() == [True] * 4 + [False]
    assert result.growth(since=60)["exponent"].notna().tolist() == [True] * 3 + [False] * 2
    assert len(result.to_pandas()) == 8 * 4 + 10 * 4 + 10 * 2
    assert result.to_pandas(final=True)["t"].tolist() == [100] * 18
    compared = result.compare("swept", DAY)
    pd.testing.assert_frame_equal(compared.iloc[:1, 1:], whole.compare("swept", DAY).iloc[:1])
    assert compared.iloc[1:, 1:].isna().all(axis=None)


def test_a_cell_that_is_behind_is_not_the_best(so_far):
    result = so_far(5 + 10 + 2, chunk=8)["swept"]
    assert result.summary()["regret"].idxmin() == 2
    assert result.best().index.tolist() == [1]


def test_agents_are_compared_at_a_round_that_both_have_reached(whole, so_far):
    compared = so_far(5 + 3).compare("swept", DAY)
    assert compared["t"].tolist() == [50] * 3
    np.testing.assert_allclose(compared["difference"], [100, 0, 50], atol=1e-3)


def test_plots_draw_what_is_there_and_say_so(whole, so_far):
    result = so_far(5 + 5 + 3, chunk=10)
    ax = jb.plot.regret(result)
    assert legend(ax)[2:] == [
        "swept, force=1, 2 of 8 trials",
        "swept, force=2, to round 50, 4 of 8 trials",
    ]
    np.testing.assert_allclose(
        [line.get_ydata()[-1] for line in ax.lines], result.summary()["regret"][:4]
    )
    for plot in (jb.plot.violations, jb.plot.budget, jb.plot.final_regret):
        ax = plot(result)
        assert len(legend(ax)) == 4 and all(np.isfinite(x.get_ydata()).all() for x in ax.lines)
    assert jb.plot.sweep(result["swept"]).lines[0].get_xdata().tolist() == [3]


def test_a_heatmap_and_the_pulls_leave_out_what_is_behind(tmp_path, monkeypatch):
    agents = jb.grid(jb.agents.LCLUCB(), kappa=[1, 2], delta=[0.1, 0.2])
    monkeypatch.setattr("jaxbandit.experiment.runner.even_part", lambda n, _: 4)
    with stopped_after(5 + 3):
        jb.simulate(agents, jb.instances.two_axes(), 100, 2, resume=tmp_path / "run.nc")
    result = jb.load(tmp_path / "run.nc")
    ax = jb.plot.heatmap(result)
    assert ax.images[0].get_array().mask.tolist() == [[False, True]] * 2 and not ax.lines
    assert len(legend(jb.plot.pulls(result))) == 2
    assert result.pulls.isnull().all(("delta", "trial", "arm")).values.tolist() == [False, True]
    with pytest.raises(ValueError, match="no trial has reached the horizon"):
        jb.plot.pulls(result.sel(kappa=2))


def test_a_run_that_has_recorded_nothing(so_far):
    result = so_far(1)
    assert "Unfinished: 0%" in repr(result) and result.violations.isnull().all()
    assert result.summary()["violation_bound"].isna().all() and result.to_pandas().empty
    assert result.compare("last", DAY)["win_share"].isna().all()
    with pytest.raises(ValueError, match="no trial has reached a checkpoint"):
        jb.plot.regret(result)


def test_a_trial_that_has_failed_on_its_way_is_not_counted_as_safe(tmp_path):
    with stopped_after(3):
        jb.simulate(jb.grid(Push(), root_of=[1, -1]), Wall(), 100, 2, resume=tmp_path / "run.nc")
    table = jb.load(tmp_path / "run.nc").summary()
    assert table["failed"].tolist() == [0, 2] and table["violation_share"].tolist() == [0, 1]


def test_the_files_of_two_runs_are_not_joined(tmp_path):
    for host in range(2):
        jb.simulate(Push(), Wall(), 10, seed=host, resume=tmp_path / f"run.nc.{host}-of-2")
    with pytest.raises(ValueError, match="are of different runs"):
        jb.load(tmp_path / "run.nc")
