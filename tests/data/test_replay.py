"""Replayed tables: the totals follow the recorded outcomes, which agents never see in advance."""

import jax
import numpy as np
import pandas as pd
import pytest

import jaxbandit as jb
from jaxbandit import data
from jaxbandit.agents import LCBCE, LCLUCB, LinUCB
from jaxbandit.protocol import Noise
from tests.data.tables import same

AGES = np.arange(20, 80)
PATIENTS = pd.DataFrame(
    {
        "age": AGES,
        "rest": 10 + np.sin(AGES),
        "pill": 15 + AGES / 50,
        "surgery": 30 + np.cos(AGES),
        "rest bill": 0,
        "pill bill": 100,
        "surgery bill": 10 * AGES,
        "best": np.where(AGES < 40, "surgery", "pill"),
        "habit": np.where(AGES < 25, "Surgery", "Pill"),
    }
)
ARMS = ["rest", "pill", "surgery"]


def patients(table=PATIENTS, **changes):
    given = {"features": "age", "rewards": ARMS, "threshold": 500, "safe_arm": "rest"}
    given |= {"costs": {arm: f"{arm} bill" for arm in ARMS[::-1]}, "shares": 0.25}
    return data.safe_replay(table, **given | changes)


def noise_of_row(row):
    return Noise(np.zeros(1), np.array([(row + 0.5) / len(AGES)]))


def test_rounds_by_hand():
    env = patients()
    assert env.arm_labels == (*ARMS, "pill at 25%", "surgery at 25%")
    # Age 50 may have surgery, on the threshold, and age 51 may not.
    for age, arm, regret, violated in (
        (50, 2, 0, False),
        (50, 1, 14 + np.cos(50), False),
        (51, 2, 16.02 - 30 - np.cos(51), True),
        (51, 4, 16.02 - 0.25 * (30 + np.cos(51)) - 0.75 * (10 + np.sin(51)), False),
    ):
        outcome, _ = env.step(None, arm, noise_of_row(age - 20))
        assert outcome.regret == pytest.approx(regret, abs=1e-5) and outcome.violated == violated
    assert env.units.to_user(*outcome.feedback).cost == pytest.approx(127.5)
    assert np.isnan(env.step(None, 5, noise_of_row(0))[0].regret)


def test_a_safe_agent_learns_whom_to_treat_and_an_unsafe_one_is_caught():
    agents = {"safe": LCLUCB(), "unsafe": LinUCB()}
    result = jb.simulate(agents, patients(), 20_000, trials=4, engine="fused")
    safe, unsafe = result["safe"], result["unsafe"]
    assert safe.violations.sum() == 0 and (safe.pulls.sel(arm="surgery") > 8000).all()
    np.testing.assert_allclose(unsafe.violations[:, -1] / 20_000, 29 / 60, atol=0.02)


def test_agents_cannot_tell_rows_apart_by_their_outcomes():
    twins = PATIENTS.assign(age=AGES // 2, habit="pill")
    conservative = data.conservative_replay(twins, features="age", rewards=ARMS, baseline="habit")
    for env in (patients(twins), conservative):
        first, second = (env.context(env.init(), noise_of_row(row)) for row in (10, 11))
        assert all(map(np.array_equal, first, second))
    assert all(np.ndim(leaf) == 0 for leaf in jax.tree.leaves(patients().problem(10)))


def test_a_weak_classifier_is_beaten_within_the_budget():
    env = data.conservative_replay(PATIENTS, features="age", answer="best", baseline="habit")
    assert env.arm_labels == ("pill", "surgery") and env.baseline_value == 0.75
    result = jb.simulate(LCBCE(LinUCB()), env, 5000, trials=8, engine="fused")
    assert result.violations.sum() == 0 and (result.regret[:, -1] < 0.125 * 5000).all()


def test_units_and_the_order_of_columns_change_nothing():
    assert same(patients(PATIENTS[PATIENTS.columns[::-1]]), patients())
    born = PATIENTS.assign(age=365 * AGES + 1e6, **{arm: 1000 * PATIENTS[arm] for arm in ARMS})
    first, second = (
        data.conservative_replay(table, features="age", rewards=ARMS, baseline="rest")
        for table in (PATIENTS, born)
    )
    np.testing.assert_allclose(first.actions.features, second.actions.features, atol=1e-9)
    assert second.noise_bound == pytest.approx(1000 * first.noise_bound)
    assert second.norm_bound == pytest.approx(1000 * first.norm_bound)


def test_a_table_that_no_agent_can_start_on_warns():
    with pytest.warns(UserWarning, match="shares="):
        patients(shares=None, threshold=150)


@pytest.mark.parametrize(
    "changes, message",
    [
        ({"features": ["age", "PILL"]}, "'pill' holds outcomes"),
        ({"costs": {"rest": "rest bill"}}, "costs must have a column for each"),
        ({"costs": ["rest bill", "pill bill", "surgery bill"]}, "costs must be a dict"),
        ({"safe_arm": "surgery", "threshold": 600}, "safe_arm costs up to 790"),
        ({"rewards": ["rest", "rest", "pill"]}, "twice"),
    ],
)
def test_bad_arguments_are_named(changes, message):
    with pytest.raises((TypeError, ValueError), match=message):
        patients(**changes)


@pytest.mark.parametrize(
    "changes, message",
    [
        ({"baseline": "habits"}, "Did you mean 'habit'"),
        ({"baseline": "age"}, "no 'age' value 20"),
        ({"rewards": ARMS}, "not both"),
        ({"answer": "rest bill"}, "at least 2 arms"),
    ],
)
def test_bad_conservative_arguments_are_named(changes, message):
    given = {"features": "age", "answer": "best", "baseline": "habit"}
    with pytest.raises((TypeError, ValueError), match=message):
        data.conservative_replay(PATIENTS, **given | changes)
