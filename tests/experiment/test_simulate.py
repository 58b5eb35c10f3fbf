"""The arguments of `simulate`, its chunks, and what it keeps."""

import dataclasses
import tracemalloc

import jax
import numpy as np
import pytest

import jaxbandit as jb
from jaxbandit.engine.batch import SEGMENTS, Engine
from jaxbandit.engine.scan import ScanEngine
from jaxbandit.experiment import progress, schedule
from jaxbandit.experiment.schedule import Pace, recorded_rounds
from tests.experiment.toys import Push, Shaped, Wall, assert_same


@pytest.mark.parametrize("horizon", [1, 2, 101, 7919])
def test_any_horizon_is_played_to_the_end(horizon):
    result = jb.simulate(Push(force=2), Wall(noise=0, limit=1), horizon, 2)
    t = result.regret.t.values
    assert (t[-1], len(t)) == (horizon, min(horizon, 100))
    np.testing.assert_array_equal(result.regret, [2 * t] * 2)
    np.testing.assert_array_equal(result.violations, [t] * 2)
    np.testing.assert_array_equal(result.budget, [-t] * 2)
    assert result.pulls is None
    assert result.trajectories is None


def test_checkpoints():
    assert recorded_rounds(4, "linear", 10).tolist() == [3, 5, 8, 10]
    assert recorded_rounds(4, "LOG", 1000).tolist() == [1, 10, 100, 1000]
    assert recorded_rounds([5, 2.0, 5], "linear", 9).tolist() == [2, 5, 9]
    for count in (1, 2, 50, 100):
        for horizon in (100, 101, 2**31 - 1):
            t = recorded_rounds(count, "log", horizon)
            assert (len(np.unique(t)), t[-1]) == (count, horizon)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"horizon": 0}, "horizon must be at least 1"),
        ({"horizon": 2.5}, "horizon must be a whole number"),
        ({"trials": 0}, "trials must be at least 1"),
        ({"agent": Wall(), "env": Push()}, r"order is simulate\(agent, env"),
        ({"agent": Push}, "agent must be an agent.* Call it first"),
        ({"agent": [Push(), Push()]}, "give a dict"),
        ({"agent": {}}, "agent is an empty dict"),
        ({"agent": {"a": Push(), "b": 3}}, r"agent\['b'\] must be an agent"),
        ({"agent": {"a": Push(), "b": jb.agents.LinUCB()}}, "cannot run on this env"),
        ({"env": [Wall(), Wall()]}, "jb.across.*jb.per_trial"),
        ({"env": jb.instances.two_axes}, "env must be an environment.* Call it first"),
        *[({"seed": seed}, "seed must be") for seed in (-1, 2**32, 2**70, 0.5, np.nan, None, "0")],
        ({"seed": lambda: jax.random.key(0)}, "seed must be"),
        ({"seed": lambda: jax.random.PRNGKey(0)}, "seed must be"),
        ({"engine": "fast"}, "engine must be one of"),
        ({"dtype": "float16"}, "dtype must be"),
        ({"checkpoints": 0}, "checkpoints must be at least 1"),
        ({"checkpoints": [5, 11]}, "checkpoints must be .* at most 10"),
        ({"checkpoints": "run.nc"}, "resume="),
        ({"checkpoints": 10**9, "horizon": 10**9}, "checkpoints must be at most"),
        ({"spacing": "cubic"}, "spacing must be one of"),
        ({"trajectories": [1]}, "trajectories must be .* below 1"),
        ({"resume": True}, "resume must be the path of a file"),
        ({"trials": 2 * 10**9, "horizon": 10**6, "checkpoints": 10**6}, "GB.* Lower trials"),
        ({"trials": 10**5, "trajectories": 10**5, "horizon": 10**9}, "GB.* fewer trajectories"),
    ],
)
def test_bad_arguments_are_refused_before_compilation(changes, message, monkeypatch):
    monkeypatch.setattr("jaxbandit.experiment.runner.select", None)
    given = {"agent": Push(), "env": Wall(), "horizon": 10} | changes
    if callable(given.get("seed")):
        given["seed"] = given["seed"]()
    with pytest.raises((ValueError, TypeError), match=message):
        jb.simulate(**given)


def test_seeds():
    def final(seed):
        return jb.simulate(Push(), Wall(), 1e1, seed=seed).regret[0, -1].item()

    assert final(3) == final(np.int8(3)) == final(3.0) != final(2**32 - 1)


def test_a_failed_requirement_names_its_cell_before_any_round(monkeypatch):
    class Gentle(Push):
        def requirements(self, problem):
            return {"force is too large": self.force < 3}

    monkeypatch.setattr(Engine, "advance", None)
    monkeypatch.setattr(Engine, "working_bytes", 1000)
    with pytest.raises(ValueError, match="With force=3: force is too large"):
        jb.simulate({"a": Push(), "b": jb.grid(Gentle(), force=[1, 2, 3])}, Wall(), 10, 5)


@pytest.mark.parametrize("engine", ["fused", "scan"])
def test_chunks_of_lanes_and_rounds_change_nothing(engine, monkeypatch):
    def run(trajectories=(4, 1)):
        agents, envs = jb.grid(Push(), follow=[0.5, 1]), jb.across([Wall(), Wall(limit=1)])
        return jb.simulate(
            agents, envs, 50, 5, engine=engine, checkpoints=7, trajectories=trajectories
        )

    whole, calls, advance = run(), [], Engine.advance
    monkeypatch.setattr(Engine, "advance", lambda *a: calls.append(a[1].size) or advance(*a))
    for kind in (Engine, ScanEngine):
        monkeypatch.setattr(kind, "working_bytes", 1000 + 100 * SEGMENTS)
    monkeypatch.setattr("jaxbandit.experiment.runner.Runner.pace", Pace(rounds=3))
    monkeypatch.setattr(Pace, "observe", lambda *arguments: None)
    # XLA may round differently for another number of lanes.
    assert_same(run(), whole, tolerance=1e-5 if engine == "scan" else 0)
    calls.clear()
    run(trajectories=0)
    assert len(set(calls)) == 1
    assert calls[0] < 10
    assert len(calls) == 17 * -(-20 // calls[0])


def test_memory_grows_with_neither_the_horizon_nor_the_chunks(monkeypatch):
    def working_memory(horizon, trials):
        tracemalloc.start()
        result = jb.simulate(Push(), Wall(), horizon, trials, engine="fused")
        kept, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert result.runs["Push"].regret.shape == (trials, 100)
        return peak - kept

    monkeypatch.setattr(Engine, "working_bytes", 1 << 18)
    working_memory(100, 2000)
    small = working_memory(100, 2000)
    assert working_memory(10_000, 2000) < 1.5 * small
    assert working_memory(100, 20_000) < 1.5 * small


@pytest.mark.parametrize(("fixed", "per_round"), [(1e-4, 1e-7), (1e-3, 1e-2), (0.4, 1e-4)])
def test_the_pace_settles_on_short_calls_that_are_mostly_work(fixed, per_round):
    pace = Pace()
    pace.observe(1, 3.0)  # The first call compiles.
    for _ in range(10):
        seconds = fixed + pace.rounds * per_round
        pace.observe(pace.rounds, seconds)
    assert 3 * fixed < seconds < max(2 * schedule._SECONDS_PER_CALL, 5 * fixed)


def test_only_long_runs_show_a_bar(capsys, monkeypatch):
    jb.simulate(Push(), Wall(), 1000, 3)
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    jb.simulate(Push(), Wall(), 1000, 3, progress=False)
    assert capsys.readouterr() == ("", "")
    jb.simulate(Push(), Wall(), 1000, 3, trajectories=1)
    assert "4.00k/4.00k" in capsys.readouterr().err


@pytest.mark.parametrize("engine", ["fused", "scan"])
def test_trajectories_add_up_to_the_run(engine):
    arms = jb.actions.Finite([[0.1, 0], [0, 0.4], [0.8, 0], [0, 0.7], [1, 0]], labels="abcde")
    env = dataclasses.replace(jb.instances.two_axes(0.1), actions=arms)
    result = jb.simulate(jb.agents.LinUCB(), env, 3001, 4, trajectories=[3, 1], engine=engine)
    steps, rounds = result.trajectories, result.regret.t.values - 1
    assert dict(steps.sizes) == {"trial": 2, "round": 3001}
    assert set(steps) == {"action", "arm", "reward", "cost", "regret", "violated"}
    for trial in (3, 1):
        own = steps.sel(trial=trial)
        np.testing.assert_array_equal(np.bincount(own.arm, minlength=5), result.pulls[trial])
        np.testing.assert_array_equal(own.violated.cumsum()[rounds], result.violations[trial])
        np.testing.assert_allclose(
            own.regret.astype(float).cumsum()[rounds], result.regret[trial], atol=1e-3
        )
    assert result.pulls.arm.values.tolist() == list("abcde")


def test_asking_for_trajectories_changes_no_total_on_the_fused_engine():
    def run(**options):
        agents = jb.grid(Push(), follow=[0.5, 1])
        return jb.simulate(agents, Wall(limit=2), 2500, 3, engine="fused", **options).runs["Push"]

    traced, plain = run(trajectories=[2, 0]), run()
    for name in ("regret", "violations", "metrics", "states"):
        jax.tree.map(np.testing.assert_array_equal, getattr(traced, name), getattr(plain, name))


def test_trajectories_of_any_pytree():
    class Noting(Push):
        def act(self, problem, state, now):
            action, state = super().act(problem, state, now)
            return action | {"note": now.t}, state

    agents = {"swept": jb.grid(Push(), force=[1, 2]), "fixed": Noting(force=3)}
    steps = jb.simulate(agents, Wall(), 5, 3, trajectories=2).trajectories
    np.testing.assert_array_equal(steps["action.note"].sel(trial=0, round=4), [np.nan, 4])
    assert steps["action.force"].sel(trial=1, round=5).values.tolist() == [[1, 2], [3, 3]]
    np.testing.assert_allclose(steps.regret, steps["action.force"] + steps["feedback.signal"], 1e-6)


@pytest.mark.parametrize("broken", [{"root_of": [1, -1]}, {"force": [1, 3e38]}])
def test_trials_that_turn_non_finite_are_reported_and_never_averaged(broken):
    with pytest.warns(RuntimeWarning, match=f"3 of 6 trials of Push .* {next(iter(broken))}="):
        result = jb.simulate(jb.grid(Push(), **broken), Wall(), 10, 3)
    assert result.failed.values.tolist() == [[False] * 3, [True] * 3]
    assert result.regret[1].isnull().all()
    assert result.summary()["failed"].tolist() == [0, 3]
    assert result.summary()[["regret", "budget"]].isna().sum(axis=1).tolist() == [0, 2]
    assert "3 trials turned non-finite" in repr(result)
    assert result.best()["failed"].tolist() == [0]


def test_states_engines_and_precision():
    def opaque(force):
        return jax.pure_callback(np.abs, force, force, vmap_method="expand_dims")

    agents = {"plain": Push(root_of=4), "opaque": Shaped(Push(), opaque)}
    result = jb.simulate(agents, Wall(), 3, 2)
    assert result.engine["opaque"] == "scan"
    assert result.engine_reason["opaque"]
    assert result.states["plain"].seen["root"].tolist() == [2, 2]
    lean = jb.simulate(Push(), Wall(), 3, 2, keep_states=False, dtype="float64", engine="fused")
    assert (lean.states, lean.regret.dtype, lean.engine_reason) == (None, np.float64, "")
    assert not jax.config.jax_enable_x64
