"""Saving and loading."""

import dataclasses
import sys
from pathlib import Path

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import xarray as xr

import jaxbandit as jb
from jaxbandit.experiment import archive
from jaxbandit.experiment.config import difference
from tests.experiment.toys import Push, Shaped, Wall, assert_same


@pytest.fixture(scope="module")
def result():
    agents = {"a/b ü": jb.grid(Push(), force=[2, 0.5]), ("x", 1): Shaped(Push(), lambda f: 2 * f)}
    envs = jb.across({f"#{n}": Wall(offset=n) for n in range(70)})
    return jb.simulate(agents, envs, 7, 3, seed=9, trajectories=[2])


def test_everything_comes_back(result, tmp_path):
    result.save(path := tmp_path / "new folder" / "run.nc")
    loaded = jb.load(str(path))
    assert_same(loaded, result)
    assert difference(loaded.config, result.config) is None
    xr.testing.assert_identical(loaded.regret, result.regret)
    xr.testing.assert_identical(loaded.trajectories, result.trajectories)
    assert repr(loaded) == repr(result)
    assert [file.name for file in path.parent.iterdir()] == ["run.nc"]


def test_the_configuration_is_whole(result):
    config = result.config
    assert (config["seed"], config["versions"]["jax"]) == (9, jax.__version__)
    assert config["env"]["fields"]["offset"].tolist() == list(range(70))
    assert config["agents"]["a/b ü"]["axes"] == {"force": [2, 0.5]}
    shaped = config["agents"]["x", 1]
    assert shaped["fields"]["inner"]["class"] == "Push"
    assert "2 * f" in shaped["fields"]["shape"]["source"]


def test_other_tools_can_read_the_file(result, tmp_path):
    result.save(tmp_path / "run.nc")
    with xr.open_datatree(tmp_path / "run.nc", engine="h5netcdf") as tree:
        assert tree["agent_0"].attrs["agent"] == "a/b ü"
        xr.testing.assert_equal(tree["agent_0"]["regret"], result["a/b ü"].regret)


def test_states_of_any_kind_load_without_their_classes(result, tmp_path, monkeypatch):
    class Notes(eqx.Module):
        flags: np.ndarray
        rest: dict

    lead = (70, 3)
    odd = [np.ones((*lead, 2), kind) for kind in (np.complex64, np.float16, jnp.bfloat16, np.uint8)]
    rest = {1: (np.zeros((*lead, 0)), None), 2: odd, 3: result.states["x", 1]}
    run = dataclasses.replace(result.runs["x", 1], states=Notes(np.ones(lead, bool), rest))
    jb.Result({"one": run}, False, result.config).save(tmp_path / "run.nc")
    monkeypatch.delitem(sys.modules, "tests.experiment.toys")
    states = jb.load(tmp_path / "run.nc").states
    assert "tests.experiment.toys" not in sys.modules
    assert states.rest[3].seen["best"].shape == (*lead, 2)
    for ours, theirs in zip(jax.tree.leaves(states), jax.tree.leaves(run.states), strict=True):
        assert (ours.dtype, ours.shape, ours.tobytes()) == (
            theirs.dtype,
            theirs.shape,
            theirs.tobytes(),
        )


def test_a_write_that_fails_leaves_the_old_file(result, tmp_path, monkeypatch):
    def full_disk(*arguments):
        raise OSError("No space left on device")

    (path := tmp_path / "run.nc").write_bytes(b"old")
    monkeypatch.setattr(archive, "_put", full_disk)
    with pytest.raises(OSError, match="No space"):
        result.save(path)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]


def test_damaged_foreign_and_newer_files_are_refused(result, tmp_path, monkeypatch):
    result.save(path := tmp_path / "run.nc")
    sound = path.read_bytes()
    inside = sound.index(result.runs["x", 1].regret.tobytes()) + 5
    flipped = sound[:inside] + bytes([sound[inside] ^ 1]) + sound[inside + 1 :]
    for damaged in (b"", b"text", sound[:-100], flipped, sound.replace(b'"seed": 9', b'"seed": 8')):
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match=r"run\.nc is damaged"):
            jb.load(path)
    with monkeypatch.context() as later:
        later.setattr(archive, "FORMAT_VERSION", 3)
        result.save(path)
    with pytest.raises(ValueError, match=r"format version 3.* Upgrade"):
        jb.load(path)
    xr.Dataset({"x": [1]}).to_netcdf(path, engine="h5netcdf")
    with pytest.raises(ValueError, match="not a jaxbandit file"):
        jb.load(path)
    with pytest.raises(FileNotFoundError):
        jb.load(tmp_path / "missing.nc")
    with pytest.raises(ValueError, match="path must be the path of a file"):
        result.save(tmp_path)


def test_no_flipped_bit_gets_through(result, tmp_path):
    result.save(path := tmp_path / "run.nc")
    sound = np.fromfile(path, np.uint8)
    for position in [*range(0, len(sound), 499), -2]:
        damaged = sound.copy()
        damaged[position] ^= 4
        damaged.tofile(path)
        with pytest.raises(ValueError, match="checksum"):
            jb.load(path)


def test_format_version_1_still_opens():
    """Never write this file again: it stands for those that users have."""
    old = jb.load(Path(__file__).parents[1] / "format_1" / "result.nc")
    assert old.regret.dims == ("agent", "force", "instance", "trial", "t")
    final = old.regret.sel(instance="high", trial=1, t=4)
    assert final.values.tolist() == [[8, 12], [16, 16]]
    assert old["swept"].budget.sel(force=2, instance="low", trial=0).values.tolist() == [-1, -2]
    assert old.summary()["violation_share"].tolist() == [0, 1, 1]
    assert old.trajectories["action.force"].sel(agent="fixed").mean() == 3
    assert old.states["fixed"].seen["root"].tolist() == [[1, 1], [1, 1]]
    assert old.config["seed"] == 7


def test_a_pending_action_keeps_a_class_that_no_file_can_rebuild(tmp_path):
    class Shove(eqx.Module):
        force: jax.Array

    class Shoving(Push):
        def act(self, problem, state, now):
            return Shove(self.force * now.t.astype(float)), state

    saved, restored = (jb.live.Run(Shoving(force=3), Wall().problem(10)) for _ in range(2))
    saved.act()
    saved.update(feedback={"signal": 1.0})
    saved.act()
    saved.save(tmp_path / "live.nc")
    pending = restored.restore(tmp_path / "live.nc").pending
    assert isinstance(pending, Shove) and pending.force == 6
