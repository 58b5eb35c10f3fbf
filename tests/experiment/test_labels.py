"""Labels keep their types in results, checkpoints and live runs."""

import datetime as dt
import enum
import uuid
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from zoneinfo import ZoneInfo

import jax
import numpy as np
import pandas as pd
import pytest

import jaxbandit as jb
from tests.experiment.toys import Memory, Push, Wall


class Colour(enum.Enum):
    RED = (255, 0, 0)


class Level(enum.IntEnum):
    HIGH = 30


class Name(enum.StrEnum):
    OURS = "ours"


class Plain:
    def __str__(self):
        return "plain"


PARIS = ZoneInfo("Europe/Paris")
LABELS = (
    *("text", "nul\0\ud800", 1, 2.5, 1j, b"\xff", range(3), frozenset({"a"})),
    *(Colour.RED, Level.HIGH, Name.OURS, (Level.HIGH, (np.int8(3), "x")), Memory(b"a", 2)),
    *(Decimal("0.10"), Fraction(1, 3), uuid.UUID(int=5), Path("a/b")),
    *(dt.date(2020, 1, 2), dt.time(3, 4, tzinfo=dt.UTC), dt.timedelta(-1, 2, 3)),
    dt.datetime(2020, 10, 25, 2, 30, tzinfo=PARIS, fold=1),
    *(np.int16(7), np.float32(0.1), np.float64(0.7), np.False_, np.str_("s"), np.bytes_(b"b")),
    *(np.datetime64("2021-01-01", "ns"), np.datetime64("2022-03", "M"), np.timedelta64(99, "ns")),
    *(pd.Timestamp("2023-01-01 00:00:00.000000001", tz=PARIS), pd.Timedelta(5, "h")),
    *(pd.Period("2020Q3"), pd.Interval(0, 0.5, "left")),
)


def safe_env(labels):
    arms = np.linspace([0.1, 0], [0, 0.4], len(labels))
    return jb.envs.SafeLinear(jb.actions.Finite(arms, labels=labels), [1, 1], [1, 0], 0.9, 0.01)


def assert_identical(ours, theirs):
    assert [(type(x), repr(x)) for x in ours] == [(type(x), repr(x)) for x in theirs]


def test_grid_values_instances_and_arms_keep_their_types(tmp_path):
    agent = jb.grid(jb.agents.LCLUCB(), delta=dict.fromkeys(LABELS, 0.1))
    envs = jb.across(dict.fromkeys(LABELS, safe_env(LABELS)))
    for _ in ("started", "resumed"):
        result = jb.simulate(agent, envs, 1, keep_states=False, resume=tmp_path / "progress.nc")
    result.save(tmp_path / "run.nc")
    loaded = jb.load(tmp_path / "run.nc")
    (run,) = loaded.runs.values()
    for labels in (run.axes["delta"], run.axes["instance"], run.arms):
        assert_identical(labels, LABELS)
    for label in (Colour.RED, (Level.HIGH, (np.int8(3), "x")), np.int16(7)):
        assert_identical(loaded.sel(delta=[label]).runs["LCLUCB"].axes["delta"], [label])


def test_agents_keep_their_names_and_resume_under_them(tmp_path):
    names = [Colour.RED, Name.OURS, dt.date(2020, 1, 2), (np.int8(3), b"x"), np.datetime64(1, "ns")]
    for _ in ("started", "resumed"):
        agents = {name: Push(force=n) for n, name in enumerate([*names, Plain(), Plain()])}
        result = jb.simulate(agents, Wall(noise=0), 1, resume=tmp_path / "progress.nc")
    result.save(tmp_path / "run.nc")
    loaded = jb.load(tmp_path / "run.nc")
    assert_identical(loaded.runs, [*names, "plain", "plain (6)"])
    assert [run.regret.item() for run in loaded.runs.values()] == list(range(7))


def test_an_enum_that_is_not_imported_is_not_imported_by_load(tmp_path, monkeypatch):
    jb.simulate(Push(), jb.across({Colour.RED: Wall(), Level.HIGH: Wall()}), 1).save(tmp_path / "a")
    for name in ("Colour", "Level"):
        monkeypatch.delitem(globals(), name)
    assert_identical(jb.load(tmp_path / "a").runs["Push"].axes["instance"], ["Colour.RED", 30])


@pytest.mark.parametrize(
    "build",
    [
        safe_env,
        lambda labels: jb.live.Supplied(labels, size=2),
        lambda labels: jb.envs.ConservativeArms([0.5, 0.6], labels=labels),
    ],
)
def test_caches_can_compare_labels_of_any_two_kinds(build):
    tuples, numbers = [(1, "a"), (2, "b")], np.array([1, 2])
    assert jax.tree.structure(build(tuples)) != jax.tree.structure(build(numbers))
    assert jax.tree.structure(build(numbers)) == jax.tree.structure(build([1, 2]))


def test_a_live_run_answers_with_the_labels_it_was_given(tmp_path):
    def start(labels):
        actions, facts = safe_env(labels).actions, {"noise": 0.1, "norm_bound": 2}
        return jb.live.safe(jb.agents.LCLUCB(), actions, 5, threshold=0.9, **facts)

    for labels in ([30, 1], [Level.HIGH, 1.0], [(1, "a"), (2, "b")]):
        run = start(labels)
        action = run.act()
        run.save(tmp_path / "live.nc")
        restored = start(labels).restore(tmp_path / "live.nc")
        assert_identical([*restored.labels, restored.pending], [*labels, action])
    assert list(run.table().index) == labels


def test_labels_that_cannot_be_names_are_refused():
    with pytest.raises(TypeError, match=r"labels must list .* hashable"):
        safe_env([[1], [2]])
