"""Checkpoints and live states of release 0.1.0 open whole, and their runs go on."""

import shutil

import jax
import numpy as np
import pytest

import jaxbandit as jb
from tests.experiment.toys import assert_same
from tests.format_1 import runs


@pytest.mark.parametrize("name", runs.EXPERIMENTS)
@pytest.mark.parametrize(("progress", "tolerance"), [("finished", 0), ("unfinished", 1e-4)])
def test_a_checkpoint_gives_the_released_result(name, progress, tolerance, tmp_path):
    released = jb.load(runs.FOLDER / f"result_{name}.nc")
    path = shutil.copy(runs.FOLDER / f"{progress}_{name}.nc", tmp_path)
    assert_same(runs.simulate(name, resume=path), released, tolerance)


@pytest.mark.parametrize("name", runs.LIVE)
def test_a_live_run_goes_on_as_if_unbroken(name):
    unbroken = runs.live_run(name)
    restored = runs.LIVE[name][0]().restore(runs.FOLDER / f"live_{name}.nc")
    assert restored.rounds == runs.LIVE_ROUNDS
    np.testing.assert_array_equal(restored.pending, unbroken.pending)
    for _ in range(5):
        np.testing.assert_array_equal(*(runs.finish_round(name, r) for r in (restored, unbroken)))
    for ours, theirs in zip(*map(jax.tree.leaves, (restored.state, unbroken.state)), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5)


def test_an_edit_since_a_released_checkpoint_is_noticed(tmp_path, monkeypatch):
    monkeypatch.setattr(runs.Curious, "index", lambda self, problem, belief, now: belief.reward)
    path = shutil.copy(runs.FOLDER / "unfinished_own_agent.nc", tmp_path)
    with pytest.raises(ValueError, match="the code of an agent or of the env has changed"):
        runs.simulate("own_agent", resume=path)
