"""Starting from a log, against regressions in NumPy and values worked by hand."""

import numpy as np
import pandas as pd
import pytest

import jaxbandit as jb
from jaxbandit.envs import ConservativeArms, Logged
from tests.safe.problems import final, run
from tests.safe.test_environment import ARMS, env_of
from tests.test_drifting import SWITCH

NAMED = jb.actions.Finite([[0.1, 0], *ARMS[1:]], ["low", "mid", "high"])
LOG = pd.DataFrame({"arm": ["mid", "high", "mid"], "reward": [1, 0, 2], "cost": [0.4, 1.1, 0.6]})
PAGES = ConservativeArms([0.5, 0.6], labels=["old", "new"], distribution="bernoulli")
DOSES = jb.data.safe(
    pd.DataFrame({"mg": [0, 100, 400]}),
    reward={"intercept": 50, "mg": 2},
    cost={"intercept": 0.01, "mg": 1e-4},
    **{"threshold": 0.06, "safe_arm": 0, "noise": 20, "cost_noise": 0.002, "label": "mg"},
)


@pytest.mark.parametrize(
    "played",
    [
        {"arms": LOG["arm"]},
        {"arms": np.array([1, 2, 1])},
        {"features": pd.DataFrame(NAMED.arms[[1, 2, 1]])},
    ],
    ids=["labels", "numbers", "features"],
)
def test_agents_start_from_the_ridge_estimate_of_the_first_rows(played):
    inner = env_of(NAMED, safe_action=[0.1, 0])
    env = Logged(inner, **played, rewards=LOG["reward"], costs=LOG[["cost"]], rows=2)
    x = NAMED.arms[[1, 2]] - [0.1, 0]
    y = LOG[["reward", "cost"]].to_numpy()[:2] - [0.02, 0.1]
    expected = (NAMED.arms - [0.1, 0]) @ np.linalg.solve(np.eye(2) + x.T @ x, x.T @ y) + [0.02, 0.1]
    shown = jb.live.like(jb.agents.LCLUCB(), env, 9).table()
    np.testing.assert_allclose(shown[["reward", "cost"]], expected, rtol=1e-5)


def test_a_log_of_a_table_is_in_its_units():
    mg = np.tile([100, 400], 200)
    env = Logged(DOSES, arms=mg, rewards=50 + 2 * mg, costs=0.01 + 1e-4 * mg)
    shown = jb.live.like(jb.agents.LCLUCB(), env, 9).table()
    expected = [[50, 0.01], [250, 0.02], [850, 0.05]]
    np.testing.assert_allclose(shown[["reward", "cost"]], expected, rtol=1e-3)
    regret = final(run(jb.agents.LCLUCB(), jb.grid(env, rows=[0, 400]), 20).regret).ravel()
    assert regret[0] >= 600 and regret[1] == 0


def test_labels_that_are_numbers_are_looked_up_once():
    inner = ConservativeArms([0.5, 0.6, 0.7], labels=[1, 2, 0])
    env = jb.grid(Logged(inner, arms=[1, 1, 0], rewards=[0, 0, 0]), rows=[1, 3])
    pulls = run(jb.agents.UCB(known_baseline=False), env, 1).states.means.pulls
    assert pulls[1, 0].tolist() == [2, 1, 1]


def test_an_mdp_starts_from_whole_episodes():
    episode = {"states": [[0, 1, 1, 1, 1]], "actions": [[1, 0, 0, 0]], "rewards": [[0, 1, 1, 1]]}
    idle = {"states": [[0, 0, 1, 0, 0]], "actions": [[0, 1, 1, 0]], "rewards": [[0.25, 0, 0, 0.25]]}
    env = Logged(SWITCH, **{name: (episode[name] + idle[name]) * 500 for name in episode})
    regret = final(run(jb.agents.UCBVI(), jb.grid(env, rows=[0, 1000]), 5, 8).regret)
    assert regret[0].min() > 0 and not regret[1].any()


ROWS = {"arms": [1, 2], "rewards": [0, 1], "costs": [0, 1]}
EPISODE = {"states": [[0] * 5], "actions": [[0] * 4], "rewards": [[0] * 4]}


@pytest.mark.parametrize(
    ("env", "log", "message"),
    [
        (env_of(), ROWS | {"rewards": [0, np.nan]}, "rewards contains NaN"),
        (env_of(), ROWS | {"costs": [0]}, "costs has 1 rows"),
        (env_of(), ROWS | {"costs": None}, "costs is missing"),
        (env_of(), ROWS | {"arms": None}, "arms is missing"),
        (env_of(), ROWS | {"arms": [1, 3]}, "arms has an unknown"),
        (env_of(), ROWS | {"arms": [1, np.nan]}, "arms has an unknown"),
        (env_of(NAMED), ROWS | {"arms": ["low", "hihg"]}, "Did you mean 'high'"),
        (env_of(), ROWS | {"rows": 3}, "rows must be at most"),
        (env_of(), ROWS | {"features": np.eye(2)}, "leave features out"),
        (env_of(), ROWS | {"arms": None, "features": [[1], [1]]}, "features has 1 columns"),
        (env_of(gamma=np.eye(2)), ROWS, "each of the 2 constraints"),
        (env_of(jb.actions.Rays(ARMS)), ROWS, "no list of arms"),
        (env_of(jb.actions.ContextTable([ARMS])), ROWS, "features is missing"),
        (DOSES, ROWS | {"arms": None, "features": [[1], [1]]}, "features of its own"),
        (PAGES, {"features": [[1]], "rewards": [1]}, "have no features"),
        (PAGES, {"arms": ["new"], "rewards": [2]}, "rewards run from 2"),
        (PAGES, {"arms": ["new"], "rewards": [1], "costs": [1]}, "leave costs out"),
        (SWITCH, EPISODE | {"states": [[0] * 4]}, "states must have a row of 5"),
        (SWITCH, EPISODE | {"actions": [[2] * 4]}, "actions must be from 0 to 1"),
        (SWITCH, EPISODE | {"rewards": [[2] * 4]}, "rewards run from 2"),
    ],
)
def test_bad_rows_are_refused_by_name(env, log, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Logged(env, **log)


def test_series_whose_rows_may_not_belong_together_are_refused():
    env = jb.envs.ConservativeArms([0.5, 0.75])
    with pytest.raises(ValueError, match="arms and rewards have different indexes"):
        jb.envs.Logged(env, arms=pd.Series([1, 0], [1, 0]), rewards=pd.Series([0.5, 0.75]))
