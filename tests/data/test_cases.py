"""A raw case gets the features and the units that the replay gave it."""

import numpy as np
import pandas as pd
import pytest

import jaxbandit as jb
from jaxbandit import data
from tests.data.test_replay import AGES, ARMS, PATIENTS, noise_of_row, patients

TABLE = PATIENTS.assign(ward=pd.Categorical(["east", "west", "north"] * 20), months=12 * AGES)
FEATURES = ["age", "ward", "months"]


def conservative(features=FEATURES):
    return data.conservative_replay(TABLE, features=features, rewards=ARMS, baseline="rest")


@pytest.mark.parametrize("features", [FEATURES, []])
def test_a_row_of_the_table_is_encoded_as_it_is_replayed(features):
    for env in (patients(TABLE, features=features), conservative(features)):
        for n in (0, 31, 59):
            seen, row = env.context(env.init(), noise_of_row(n)).features, TABLE.iloc[[n], ::-1]
            for form in (row, row.iloc[0], row.iloc[0].to_dict(), row.to_dict("list")):
                np.testing.assert_allclose(env.encode(form), seen, atol=1e-5)


def test_a_new_row_lies_between_its_neighbours():
    env = patients()
    low, new, high = (env.encode({"Age": age}) for age in (30, 30.5, 32))
    np.testing.assert_allclose(new, 0.75 * low + 0.25 * high, atol=1e-12)


def test_raw_outcomes_become_the_feedback_of_the_replay():
    env, row = patients(), PATIENTS.iloc[7]
    seen = env.step(None, 2, noise_of_row(7))[0].feedback
    given = env.units_for(row).to_agent(row["surgery"], row["surgery bill"])
    np.testing.assert_allclose(given, seen, rtol=1e-5)


@pytest.mark.parametrize(
    "row, message",
    [
        ({"age": 200, "months": 2400, "ward": "east"}, "further out.*'(age|months)'"),
        ({"age": 40, "months": 300, "ward": "east"}, "'(age|months)' is constant or follows"),
        ({"age": 40, "months": 480, "ward": "roof"}, "no 'ward' value 'roof'"),
        ({"age": 40, "months": 480}, "no column 'ward'"),
        (TABLE[:2], "row must be one case; got 2"),
        ([40, 480, "east"], "row must be one case with"),
    ],
)
def test_a_row_that_the_bounds_do_not_cover_is_refused_by_name(row, message):
    with pytest.raises((TypeError, ValueError), match=message):
        patients(TABLE, features=FEATURES).encode(row)


def test_a_conservative_replay_takes_a_far_row_as_the_furthest_that_it_knows():
    env = conservative("age")
    np.testing.assert_allclose(env.encode({"age": 200}), env.encode({"age": 79}))


def test_replays_of_different_columns_run_together():
    envs = jb.across({name: conservative(name) for name in ("age", "months")})
    assert jb.simulate(jb.agents.LinUCB(), envs, 10, trials=1).pulls.sum() == 20


def test_a_replay_never_encodes_with_the_map_of_another_table():
    given = {"features": "age", "rewards": ARMS, "baseline": "rest"}
    envs = jb.across([data.conservative_replay(t, **given) for t in (TABLE, TABLE[::-1])])
    with pytest.raises(ValueError, match="no longer has the features"):
        envs[1].encode({"age": 30})
