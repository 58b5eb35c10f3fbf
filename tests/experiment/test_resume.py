"""Continuing after an interruption."""

import errno
import signal

import numpy as np
import pytest

import jaxbandit as jb
from jaxbandit.engine import trial
from jaxbandit.engine.batch import Engine
from jaxbandit.experiment import archive, resume
from tests.experiment import process
from tests.experiment.process import toy_run
from tests.experiment.toys import Push, Shaped, Wall, assert_same

GAIN = 2.0


@pytest.fixture
def steps(monkeypatch):
    """The steps of each call. Ctrl-C arrives in every fifth call while `steps.interrupt`."""

    class Steps(list):
        interrupt, calls = False, 0

    def counted(engine, batch, carry, first, ends):
        played.calls += 1
        if played.interrupt and played.calls % 5 == 0:
            signal.raise_signal(signal.SIGINT)
        played.append(batch.size * (ends[-1] - first))
        return advance(engine, batch, carry, first, ends)

    played, advance = Steps(), Engine.advance
    monkeypatch.setattr(Engine, "advance", counted)
    monkeypatch.setattr(process.Runner, "pace", process.SteadyPace(rounds=20))
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield played
    signal.signal(signal.SIGINT, handler)


def test_ctrl_c_loses_nothing(tmp_path, steps, monkeypatch):
    unbroken, traced, interruptions, result = toy_run(trajectories=0), toy_run(), 0, None
    steps.clear()
    steps.interrupt = True
    monkeypatch.setattr(Engine, "working_bytes", 4000)
    while result is None and interruptions < 100:
        try:
            result = toy_run(resume=tmp_path / "run.nc", trajectories=0)
        except KeyboardInterrupt:
            interruptions += 1
            # As on another machine, whose memory would give other chunks.
            monkeypatch.setattr(Engine, "working_bytes", 1 << 20)
    assert_same(result, unbroken)
    assert interruptions >= 3
    assert sum(steps) == 36 * 200
    steps.interrupt = False
    assert_same(toy_run(resume=tmp_path / "run.nc"), traced)
    assert sum(steps) == (36 + 12) * 200, "only the trajectories are played again"


def test_kill_9_loses_only_the_time_since_the_last_write(tmp_path, steps):
    assert process.finish(process.start("killed", tmp_path / "run.nc")) == [-signal.SIGKILL]
    result = toy_run(resume=tmp_path / "run.nc", trajectories=0)
    assert 0 < sum(steps) < 9 * 140
    assert_same(result, toy_run(trajectories=0))


def scaled(factor):
    return lambda force: factor * force


def test_another_runs_checkpoint_is_refused_and_left_untouched(tmp_path, monkeypatch):
    path, agent = tmp_path / "run.nc", Shaped(Push(), scaled(2))
    envs = [Wall(offset=n) for n in range(70)]
    given = {"agent": agent, "env": jb.per_trial(envs), "horizon": 10, "resume": path}
    jb.simulate(**given)
    written = path.read_bytes()
    for changes, reason in [
        ({"seed": 1}, "seed is 0 there and 1 here"),
        ({"horizon": 11}, "horizon is 10 there and 11 here"),
        ({"checkpoints": 2}, "checkpoints is"),
        ({"dtype": "float64"}, "dtype is 'float32' there"),
        ({"agent": Push()}, r"agents has \['Shaped'\] there and \['Push'\] here"),
        ({"agent": Shaped(Push(power=1), agent.shape)}, "inner.power is 0.0 there and 1.0 here"),
        ({"agent": Shaped(Push(), scaled(3))}, "shape.captures.factor is 2 there and 3 here"),
        ({"env": jb.per_trial(envs[::-1])}, "env.offset has other values"),
    ]:
        with pytest.raises(ValueError, match=f"another run: .*{reason}.* left untouched"):
            jb.simulate(**given | changes)
    assert path.read_bytes() == written


def test_a_change_in_users_code_is_noticed(tmp_path, monkeypatch):
    def run():
        agent = Shaped(Push(), lambda force: GAIN * force)
        return jb.simulate(agent, Wall(), 10, resume=tmp_path / "run.nc", engine="fused")

    assert_same(run(), run())
    monkeypatch.setitem(globals(), "GAIN", 3.0)
    with pytest.raises(ValueError, match="the code of an agent or of the env has changed"):
        run()


def interrupted(steps, run):
    """Start `run`, and stop it in its fifth call."""
    steps.interrupt, steps.calls = True, 0
    with pytest.raises(KeyboardInterrupt):
        run()
    steps.interrupt = False
    steps.clear()


@pytest.mark.parametrize("checkpoints", [1, 10], ids=["before any record", "after some"])
def test_after_an_upgrade_users_code_is_judged_by_its_play(
    checkpoints, tmp_path, steps, monkeypatch
):
    def run(shape, **options):
        options = {"resume": tmp_path / "run.nc", "checkpoints": checkpoints} | options
        return jb.simulate(Shaped(Push(), lambda force: shape(force)), Wall(), 200, 3, **options)

    # The second traces differently from the first, as the same code does on another JAX.
    first, alike, edited = lambda x: 2 * x, lambda x: x + x, lambda x: 2.1 * x
    interrupted(steps, lambda: run(first))
    with pytest.raises(ValueError, match=r"the env has changed\. It was left untouched"):
        run(alike)
    monkeypatch.setattr(jb, "__version__", "99.0")
    with pytest.raises(ValueError, match=r"has changed, or the libraries have .*'99.0' here"):
        run(edited)
    steps.clear()
    resumed = run(alike)
    assert sum(steps) == 3 * 200, "80 rounds to check, and the 120 that were left"
    assert_same(resumed, run(first, resume=None))


def test_after_an_upgrade_an_edited_metric_is_noticed(tmp_path, monkeypatch):
    def run():
        metrics = {"gain": lambda played: GAIN * played.state.last}
        return jb.simulate(Push(), Wall(), 10, metrics=metrics, resume=tmp_path / "run.nc")

    run()
    monkeypatch.setattr(jb, "__version__", "99.0")
    monkeypatch.setitem(globals(), "GAIN", 3.0)
    with pytest.raises(ValueError, match="has changed, or the libraries have"):
        run()


@pytest.mark.parametrize(("first", "then"), [("fused", "scan"), ("scan", "fused")])
def test_a_run_goes_on_with_another_engine_and_other_trajectories(first, then, tmp_path, steps):
    def run(engine, **options):
        return jb.simulate(Push(follow=0.5), Wall(), 200, 3, engine=engine, **options)

    interrupted(steps, lambda: run(first, resume=tmp_path / "run.nc"))
    resumed = run(then, resume=tmp_path / "run.nc", trajectories=1)
    assert sum(steps) == 3 * 120 + 200
    assert_same(resumed, run(then, trajectories=1), tolerance=1e-4)


def test_a_field_that_the_file_lacks_must_be_at_its_default(tmp_path):
    def run(**fields):
        return jb.simulate(Push(**fields), Wall(), 10, resume=path)

    path = tmp_path / "run.nc"
    first, saved = run(), archive.read(path).groups
    del saved["experiment"]["config"]["agents"]["Push"]["fields"]["force"]
    archive.write(path, resume.KIND, {k: archive.Group(tree) for k, tree in saved.items()})
    assert_same(run(), first)
    with pytest.raises(ValueError, match=r"force is 1\.0 there and 2\.0 here"):
        run(force=2)


def test_a_damaged_or_foreign_file_is_refused_and_left_untouched(tmp_path):
    path = tmp_path / "run.nc"
    result = jb.simulate(Push(), Wall(), 10, resume=path)
    sound, regret = path.read_bytes(), result.regret.values.tobytes()
    result.save(path)
    for contents, reason in [
        (path.read_bytes(), "but a jaxbandit result"),
        (sound[: len(sound) // 2], "damaged"),
        (sound.replace(regret, regret[::-1]), "checksum"),
    ]:
        path.write_bytes(contents)
        with pytest.raises(ValueError, match=f"Cannot resume: .*{reason}.* left untouched"):
            jb.simulate(Push(), Wall(), 10, resume=path)
        assert path.read_bytes() == contents


def test_a_path_that_cannot_be_written_fails_before_any_round(tmp_path, steps):
    (tmp_path / "file").touch()
    with pytest.raises(OSError, match="file"):
        jb.simulate(Push(), Wall(), 10, resume=tmp_path / "file" / "run.nc")
    assert not steps


class Lost:
    """An array on a device that has failed."""

    def __array__(self, *arguments, **options):
        raise RuntimeError("the device is lost")


@pytest.mark.parametrize("cause", ["No space", "the device is lost"])
def test_a_failed_write_warns_and_the_run_goes_on(cause, tmp_path, steps, monkeypatch):
    def failing(runner):
        if runner.steps_done > 40 and cause == "No space":
            raise OSError(errno.ENOSPC, cause)
        position = runner.position
        if runner.steps_done > 40:
            runner.position = position._replace(done=1, carry=Lost())
        try:
            return progress(runner)
        finally:
            runner.position = position

    given, progress = (Push(follow=1), Wall(), 200), resume._progress
    monkeypatch.setattr(resume, "_RUN_PER_WRITE", 0)
    with monkeypatch.context() as broken, pytest.warns(RuntimeWarning, match=cause) as caught:
        broken.setattr(resume, "_progress", failing)
        result = jb.simulate(*given, resume=tmp_path / "run.nc", save_every=0)
    assert len(caught) == 2, "at the first failure, and at the end"
    assert caught[0].filename == __file__
    assert_same(result, jb.simulate(*given))
    steps.clear()
    assert_same(jb.simulate(*given, resume=tmp_path / "run.nc"), result)
    assert sum(steps) == 160


def test_the_librarys_own_agents_resume_on_other_code_but_not_another_layout(tmp_path, monkeypatch):
    path, play = tmp_path / "run.nc", trial.play_round

    def run():
        return jb.simulate(jb.agents.UCB(), jb.instances.five_arms(), 10, resume=path)

    first = run()
    monkeypatch.setattr(trial, "play_round", lambda job, c, x: play(job, c, x._replace(t=x.t + 0)))
    assert_same(run(), first)
    saved = archive.read(path).groups
    part = saved["agent_0"]
    for change in (
        {"names": part["names"][::-1]},
        {"totals": part["totals"][:-1]},
        {"totals": [values.astype(np.float64) for values in part["totals"]]},
    ):
        trees = saved | {"agent_0": part | change}
        archive.write(path, resume.KIND, {k: archive.Group(tree) for k, tree in trees.items()})
        with pytest.raises(ValueError, match=r"layout of .* has changed.* left untouched"):
            run()


def test_a_field_that_another_numpy_rounded_differently_is_the_same(tmp_path, steps):
    def run(offset):
        envs = jb.across([Wall(offset=offset), Wall(offset=offset - 0.3)])
        return jb.simulate(Push(), envs, 10, resume=tmp_path / "run.nc")

    assert_same(run(0.3), run(0.1 + 0.2))
    assert sum(steps) == 20
    with pytest.raises(ValueError, match=r"env\.offset is"):
        run(0.3 + 1e-9)
