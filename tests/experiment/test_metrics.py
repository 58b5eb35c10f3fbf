"""Metrics, against the same sums taken over trajectories in NumPy."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxbandit as jb
from jaxbandit.engine import trial
from jaxbandit.engine.batch import Engine
from jaxbandit.experiment.schedule import Pace
from jaxbandit.metrics import BUILT_IN, FirstRound, Total
from tests.experiment.toys import assert_same

A = jb.agents
ARMS = np.array([[0.1, 0], [0, 0.4], [0.8, 0], [0, 0.7], [1, 0]])
THETA, GAMMA = np.array([1, 0.9]), np.array([1, 0.2])
ENV = jb.envs.SafeLinear(ARMS, THETA, GAMMA, threshold=0.9, noise=0.05)
TIGHT = {"confidence": "tight", "regularization": 0.01}


def estimates(played, rounds):
    """gamma-hat, and which arms are certified, after each of `rounds`."""
    x, costs = ARMS[played.action.values], played.cost.values.astype(float)
    for t in rounds:
        gram = 0.01 * np.eye(2) + x[:t].T @ x[:t]
        inverse = np.linalg.inv(gram)
        gamma = inverse @ x[:t].T @ costs[:t]
        spread = 0.05 * np.sqrt(np.linalg.slogdet(gram / 0.01)[1] + 2 * np.log(100))
        width = spread * np.sqrt(np.diag(ARMS @ inverse @ ARMS.T))
        width += 0.01 * 2**0.5 * np.linalg.norm(ARMS @ inverse, axis=1)
        yield gamma, np.minimum(ARMS @ gamma + width, 2**0.5 * np.hypot(*ARMS.T)) <= 0.9


@pytest.mark.parametrize("engine", ["fused", "scan"])
def test_every_built_in_metric(engine):
    agent, horizon = A.DOSS(**TIGHT), 120
    result = jb.simulate(
        agent,
        ENV,
        horizon,
        3,
        engine=engine,
        metrics=list(BUILT_IN),
        trajectories=3,
        checkpoints=12,
    )
    t = result.regret.t.values
    assert result.metrics["violation_size"].values[:, -1].min() > 0
    for n in range(3):
        played = result.trajectories.sel(trial=n)
        x = ARMS[played.action.values]
        gammas, certified = map(
            np.array, zip(*estimates(played, range(1, horizon + 1)), strict=True)
        )
        first = 1 + np.flatnonzero(certified[:, 2])[0]
        expected = {
            "violation_size": np.maximum(x @ GAMMA - 0.9, 0).cumsum(),
            "cost": (x @ GAMMA).cumsum(),
            "reward": (x @ THETA).cumsum(),
            "positive_regret": np.maximum(0.8 - x @ THETA, 0).cumsum(),
            "certified_arms": certified.sum(axis=1),
            "cost_error": np.linalg.norm(gammas - GAMMA, axis=1),
            "first_certified": np.where(np.arange(1, horizon + 1) >= first, first, np.inf),
            "first_certified_share": np.arange(1, horizon + 1) >= first,
        }
        for name, values in expected.items():
            np.testing.assert_allclose(result.metrics[name][n], values[t - 1], 1e-4, 1e-5)
    error = np.linalg.norm(result.states.model.theta - THETA, axis=1)
    np.testing.assert_allclose(result.metrics["reward_error"][:, -1], error, 1e-4)


def widest(played):
    return played.estimate.at_arms().width.max()


OWN = [
    "reward",
    widest,
    {"arm": lambda played: played.action, "plays": Total(lambda p: jax.nn.one_hot(p.action, 5))},
    {"bold": FirstRound(lambda p: p.problem.actions.features(p.action) @ p.env.gamma > 0.5)},
]


def test_a_users_functions_are_fused_and_change_no_trial():
    agent = A.NCSLUCB(**TIGHT)
    result, plain = (jb.simulate(agent, ENV, 300, 4, metrics=m, trajectories=4) for m in (OWN, []))
    assert result.engine == "fused" and plain.metrics == {}
    np.testing.assert_array_equal(result.regret, plain.regret)
    actions = result.trajectories.action.values
    np.testing.assert_array_equal(result.metrics["arm"], actions[:, result.regret.t.values - 1])
    np.testing.assert_array_equal(result.metrics["plays"][:, -1], result.pulls)
    first = np.where((ARMS @ GAMMA)[actions] > 0.5, np.arange(1, 301), np.inf).min(axis=1)
    assert 0 < np.isfinite(first).sum() < 4
    np.testing.assert_array_equal(result.bold[:, -1], first)
    assert (np.diff(result.widest, axis=1) != 0).all()
    alone = jb.rollout(agent, ENV, 300, metrics=OWN, engine="fused").metrics
    for name, values in alone.items():
        np.testing.assert_array_equal(values, result.metrics[name][0])


def test_metrics_reach_tables_plots_and_files(tmp_path):
    env = jb.instances.building_energy()
    agents = {"ours": jb.grid(A.NCSLUCB(), nu=[1, 2]), "bold": A.DOSS()}
    result = jb.simulate(agents, env, 50, 3, metrics=["cost", "Violation_Size", "first_certified"])
    cost = result["bold"].cost.values[:, -1]
    row = result.summary().loc["bold"]
    np.testing.assert_allclose(row[["cost[0]", "cost[1]"]].values[0], cost.mean(axis=0), 1e-6)
    assert {"cost[1]", "violation_size"} < set(result.to_pandas())
    line = jb.plot.metric(result["bold"], "cost[1]").lines[0]
    assert line.get_ydata()[-1] == pytest.approx(cost[:, 1].mean())
    result.save(tmp_path / "run.nc")
    assert_same(jb.load(tmp_path / "run.nc"), result)


def test_an_interrupted_run_keeps_its_metrics_and_its_queue(tmp_path, monkeypatch):
    def run(metrics=OWN, **options):
        env = jb.envs.Delayed(ENV, 9, batch=4)
        return jb.simulate(A.NCSLUCB(**TIGHT), env, 90, 3, metrics=metrics, **options)

    def until_round_40(engine, batch, carry, first, ends):
        if first >= 40:
            raise KeyboardInterrupt
        return advance(engine, batch, carry, first, ends)

    whole, advance, path = run(trajectories=1), Engine.advance, tmp_path / "progress.nc"
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("jaxbandit.experiment.runner.Runner.pace", Pace(rounds=7))
        patch.setattr(Pace, "observe", lambda *arguments: None)
        patch.setattr(Engine, "advance", until_round_40)
        run(resume=path)
    with pytest.raises(ValueError, match="metrics"):
        run(["cost"], resume=path)
    assert_same(run(resume=path, trajectories=1), whole)


def test_conservative_metrics():
    env = jb.envs.ConservativeArms([0.5, 0.6, 0.1], alpha=0.05)
    result = jb.simulate(A.UCB(), env, 60, 2, metrics=["reward", "violation_size"], trajectories=2)
    earned = np.array([0.5, 0.6, 0.1])[result.trajectories.action.values].cumsum(axis=1)
    overdraft = np.maximum(0.475 * np.arange(1, 61) - earned, 0).cumsum(axis=1)
    assert overdraft[:, -1].min() > 0
    np.testing.assert_allclose(result.reward, earned, 1e-5)
    np.testing.assert_allclose(result.violation_size, overdraft, 1e-4, 1e-5)


def test_a_run_without_metrics_carries_nothing_for_them():
    job = trial.Job(A.NCSLUCB(), ENV, *jnp.uint32([10, 0, 0, 0]))
    carry = trial.start(job)[0]
    assert jax.tree.leaves((carry.totals, carry.waiting, trial.begin_loop(job, carry)[2][1])) == []


@pytest.mark.parametrize(
    ("agent", "env", "metrics", "message"),
    [
        (A.NCSLUCB(), ENV, ["costs"], "metrics must be one of 'violation_size', 'cost'"),
        (A.NCSLUCB(), ENV, [lambda played: 0], "function without a name"),
        (A.NCSLUCB(), ENV, ["cost", {"cost": widest}], "two called 'cost'"),
        (A.NCSLUCB(), ENV, {"both": lambda played: {"t": played.t}}, "a number or one array"),
        (A.NCSLUCB(), ENV, {"if": lambda played: played.t or 1}, "Use jnp.where"),
        (A.UCB(), jb.instances.five_arms(), {"a": lambda played: played.truth}, "a true theta"),
        (A.LinUCB(), ENV, "cost_error", "LinUCB ignores the costs"),
        (A.SafeOracle(), ENV, "certified_arms", "SafeOracle keeps no estimate"),
        (A.NCSLUCB(), jb.instances.random_star_convex(), "first_certified", "list of arms"),
        (A.UCB(), jb.instances.five_arms(), "cost", "true cost"),
        (A.UCB(), jb.instances.five_arms(), {"budget": lambda played: 0}, "records already"),
    ],
)
def test_a_metric_that_does_not_fit_is_refused_before_any_round(
    agent, env, metrics, message, monkeypatch
):
    monkeypatch.setattr(Engine, "advance", None)
    with pytest.raises((TypeError, ValueError), match=message):
        jb.simulate(agent, env, 10, metrics=metrics)


@pytest.mark.parametrize("engine", ["fused", "scan"])
def test_trajectories_add_up_to_the_totals_of_a_chaotic_run(engine):
    """A search magnifies any difference in rounding, so this needs the very same arithmetic."""
    agent, env = A.NCSLUCB(**TIGHT), jb.instances.random_convex()
    result = jb.simulate(agent, env, 250, 21, engine=engine, trajectories=[20, 3])
    summed = result.trajectories.regret.sum("round", dtype=float)
    np.testing.assert_allclose(summed, result.regret[[20, 3], -1], rtol=3e-7)


def test_a_reductions_trajectory_has_the_baselines_episodes():
    env = jb.instances.river_swim()
    played = jb.simulate(A.LCBCE(A.UCBVI()), env, 100, 40, trajectories=40).trajectories
    returns = played["feedback.rewards"].values.sum(axis=-1)[~played["action.allowed"].values]
    error = returns.std() / len(returns) ** 0.5
    assert len(returns) > 3000 and abs(returns.mean() - env.baseline_value) < 4 * error
