"""Environments from a table of arms: they keep the user's numbers, and agents learn on them."""

import numpy as np
import pandas as pd
import pytest

import jaxbandit as jb
from jaxbandit import data
from jaxbandit.agents import CLUCB, NCSLUCB, ConservativeUCB, LinUCB
from tests.data.tables import plans, safe_plans

PLANS, ROUNDS = plans(), 20_000


def run(agent, env, rounds=ROUNDS, **options):
    return jb.simulate(agent, env, rounds, trials=8, engine="fused", **options)


def test_the_default_agent_learns_safely_and_regret_is_in_the_users_units():
    result = run(NCSLUCB(), safe_plans(), 1_000_000)
    assert list(result.pulls.arm.values) == list(PLANS["plan"])
    assert result.violations.sum() == 0
    assert (result.pulls.sel(arm="wide") > 750_000).all()
    gaps = 1340 - PLANS["sales"].to_numpy()
    np.testing.assert_allclose(result.regret[:, -1], result.pulls.values @ gaps, rtol=1e-4)


def test_changing_units_changes_only_the_unit_of_regret():
    table = plans(money=1000)
    table = table.assign(months=table.months + 2000, sales=table.sales / 50, risk=100 * table.risk)
    other = safe_plans(table, threshold=10, noise=2, cost_noise=0.5)
    first, second = (run(NCSLUCB(), env, dtype="float64") for env in (safe_plans(), other))
    np.testing.assert_array_equal(first.pulls, second.pulls)
    np.testing.assert_allclose(first.regret[:, -1], 50 * second.regret[:, -1], rtol=1e-9)


def test_each_signal_keeps_its_own_noise_and_unsafe_play_is_counted():
    costs = ["risk", {"months": 1}]
    env = safe_plans(cost=costs, threshold=[0.1, 30], cost_noise=[0.005, 0], shares=0.1)
    result = run(LinUCB(), env, 4000, trajectories=1)
    rounds = result.trajectories.sel(trial=0)
    reward, cost = env.units.to_user(rounds.reward.values, rounds.cost.values)
    means = env.table().iloc[rounds.action.values]
    errors = np.column_stack([reward, cost]) - means[["reward", "cost 0", "cost 1"]].to_numpy()
    np.testing.assert_allclose((errors**2).mean(axis=0) ** 0.5, [100, 0.005, 0], 0.05, 1e-5)
    assert (result.violations[:, -1] == result.pulls.sel(arm="bold")).all()
    assert result.violations.sum() > 0


def test_a_grid_is_in_the_users_units():
    result = run(jb.agents.SafeOracle(), jb.grid(safe_plans(), threshold=[0.05, 0.1, 0.3]), 10)
    assert list(result.pulls.isel(trial=0).idxmax("arm").values) == ["cheap", "wide", "bold"]
    with pytest.raises(ValueError, match="leaves no room"):
        jb.grid(safe_plans(), threshold=[0.01])


def test_columns_coefficients_and_fits_give_the_same_means():
    coefficients = {"intercept": 2660, "Price": -0.1, "months": 20}
    fit = data.fit(PLANS, "sales", ["price", "months"])
    for reward in ("sales", coefficients, fit, fit.coefficients["estimate"].to_dict()):
        table = safe_plans(reward=reward).table()
        np.testing.assert_allclose(table[["reward", "cost"]], PLANS[["sales", "risk"]])
    assert table["safe"].tolist() == [True, True, True, True, False]


def test_means_that_are_not_linear_are_never_changed_silently():
    bent = PLANS.assign(sales=PLANS["sales"] + [0, 30, 0, 0, 0])
    with pytest.raises(ValueError, match=r"'sales' is not linear.*'cheap'"):
        safe_plans(bent)
    fit = data.fit(bent, "sales", ["price", "months"])
    assert safe_plans(bent, reward=fit, noise=None).noise == fit.residual_sd


def test_a_problem_that_no_agent_can_start_warns_with_a_cure_that_works():
    far = PLANS.iloc[[0, 3, 4]]
    with pytest.warns(UserWarning, match="certify the best safe arm, 'wide'") as caught:
        safe_plans(far)
    assert caught[0].filename.endswith("tables.py")
    share = float(str(caught[0].message).split("shares=")[1].split()[0])
    table = safe_plans(far, shares=share).table()
    assert table["certifiable"]["wide"] and table["certified_at_start"].iloc[3:].all()
    assert table["reward"].iloc[3] == pytest.approx(900 + share * 440)


@pytest.mark.filterwarnings("error")
def test_small_steps_on_a_curve_are_a_start():
    offer = np.array([0, 0.1, 0.25, 0.5, 0.75, 1, 1.5, 2, 2.8])
    arms = pd.DataFrame({"offer": offer, "root": offer**0.5})
    means = {"reward": {"root": 0.7, "offer": -0.2}, "cost": {"offer": 0.95, "root": -0.13}}
    env = data.safe(arms, **means, threshold=1, safe_arm=0, noise=0.4, cost_noise=0.5)
    assert env.table()["certifiable"].sum() == 6


@pytest.mark.parametrize(
    "agent, features", [(ConservativeUCB(), None), (CLUCB(), ["price", "months"])]
)
def test_conservative_agents_learn_in_any_unit(agent, features):
    def build(table, noise):
        given = {"reward": "sales", "baseline": "long", "label": "plan", "alpha": 0.02}
        return data.conservative(table, features=features, noise=noise, **given)

    result = run(agent, build(PLANS, 300))
    assert result.violations.sum() == 0 and (result.pulls.sel(arm="bold") > 0.9 * ROUNDS).all()
    earned = result.pulls.values @ PLANS["sales"].to_numpy()
    np.testing.assert_allclose(result.budget[:, -1], earned - 0.98 * 940 * ROUNDS, rtol=1e-5)
    small = run(agent, build(plans(1000).assign(sales=PLANS["sales"] / 1e4), 0.03))
    np.testing.assert_allclose(small.pulls, result.pulls, atol=2)


@pytest.mark.parametrize(
    "changes, message",
    [
        ({"cost": PLANS["risk"]}, "cost must be the name of a column"),
        ({"noise": None}, "noise is missing.*'sales'"),
        ({"cost_noise": None}, "cost_noise is missing"),
        ({"features": None}, "features must"),
        ({"threshold": [1, 2]}, "threshold must"),
        ({"safe_arm": "bold"}, "safe_arm costs"),
        ({"shares": 25}, "shares must"),
        ({"norm_bound": 0.5}, "norm_bound must"),
    ],
)
def test_bad_arguments_are_named(changes, message):
    with pytest.raises((TypeError, ValueError), match=message):
        safe_plans(**changes)


def test_caution_is_not_free_by_default():
    doses = {"mg": [0, 30, 60, 100]}
    means = {"reward": {"mg": 1}, "cost": {"mg": 0.01}, "noise": 0, "cost_noise": 0.1}
    result = run(jb.agents.LCLUCB(), data.safe(doses, **means, threshold=0.65, safe_arm=0))
    assert (result.regret[:, -1] > 0).all() and (result.pulls.sel(arm=2) > 0).all()


def bent_doses(**changes):
    arms = pd.DataFrame({"mg": [0, 12.5, 25, 50, 100, 200]})
    cost = {"intercept": 0.0674, "mg": -0.002195, "root": 0.06238}
    given = {"reward": {"mg": 1}, "noise": 0, "cost_noise": 0.44, "threshold": 0.45, "label": "mg"}
    return data.safe(arms.assign(root=arms["mg"] ** 0.5), cost=cost, safe_arm=0, **given | changes)


@pytest.mark.filterwarnings("error")
def test_default_agents_certify_an_arm_about_when_the_table_says():
    env = bent_doses(cost_noise=0.1)
    early, late = (run(NCSLUCB(), env, rounds).pulls.sel(arm=50) for rounds in (20_000, 300_000))
    assert (late > 0).all() and not early.any()
    assert 20_000 < env.table()["rounds_to_certify"][50] < 300_000


def test_the_builder_says_when_certifying_takes_too_long():
    with pytest.warns(UserWarning, match=r"need about \de\+0[67] rounds.*best safe arm, 50"):
        assert bent_doses().table()["certifiable"][50]


def test_a_log_of_raw_features_is_refused():
    given = {"reward": "sales", "noise": 100, "features": ["price", "months"], "baseline": 0}
    with pytest.raises(TypeError, match="features of its own, so give arms"):
        jb.envs.Logged(data.conservative(PLANS, **given), features=[[1, 2e4, 12]], rewards=[900])
