"""Many actions open at once, with feedback that is late, out of order, lost or never due."""

import dataclasses

import equinox as eqx
import jax
import numpy as np
import pytest

import jaxbandit as jb
from jaxbandit import live
from jaxbandit.agents import CLUCB, LCBCE, UCB, UCBVI, BudgetFirst, ConservativeUCB, LinTS, LinUCB
from jaxbandit.envs import ConservativeArms, ConservativeContextual, Delayed
from tests.live.test_run import AXES, ROUNDS, axes_run, same_state

DAY = 25


def pages(agent=None, horizon=1000, arms=("old", "new"), **facts):
    facts = {"baseline": "old", "baseline_value": 0.5, "alpha": 0.125} | facts
    return live.conservative(agent or ConservativeUCB(), list(arms), horizon, **facts)


class Seasons(ConservativeContextual):
    """Goes through its contexts in order, `length` rounds each."""

    length: int = eqx.field(static=True, kw_only=True)

    def _row(self, noise):
        return (noise.t - 1) // self.length % len(self.means)


class SeasonsAsLive(Seasons):
    def problem(self, horizon):
        return dataclasses.replace(super().problem(horizon), independent=False)


def seasons(kind, length, values=(0.9, 0.1), other=0.3, alpha=0.02):
    features = np.array([np.diag([value, 1, 1, 1, 1, 1]) for value in values])
    facts = {"baseline": [0, 0], "alpha": alpha, "noise": 0.1, "norm_bound": 2}
    return kind(features, features @ [1, *[other] * 5], length=length, **facts)


def overdrawn(agent, env, horizon, trials):
    result = jb.simulate(agent, env, horizon, trials, progress=False)
    return float((result.violations.isel(t=-1) > 0).mean())


def test_without_feedback_each_exploration_is_paid_for_in_advance():
    run = pages()
    served = [run.act() for _ in range(32)]
    # Round t affords exploration number n if n <= alpha t.
    assert served == (["old"] * 7 + ["new"]) * 4
    assert (run.rounds, run.pending, run.ticket, run.open[8]) == (0, "old", 32, "new")
    run.update([])
    run.update([1, 0] * 15)
    assert run.open == {31: "old", 32: "new"} and run.pulls.tolist() == [27, 3]


@pytest.mark.parametrize(
    "agent, env",
    [
        (ConservativeUCB(), ConservativeArms([0.5, 0.9, 0.2], alpha=0.3, distribution="bernoulli")),
        (CLUCB(), jb.envs.ConservativeLinear(AXES, [0.5, 1], baseline=1, noise=0.1, alpha=0.3)),
        (LCBCE(LinTS()), seasons(SeasonsAsLive, 40, other=0.6, alpha=0.3)),
    ],
)
def test_shuffled_days_are_the_simulators_batches_step_for_step(agent, env):
    told = seasons(Seasons, 40, other=0.6, alpha=0.3) if isinstance(env, Seasons) else env
    run, random = live.like(agent, told, ROUNDS, seed=3), np.random.default_rng(0)
    day, rounds = {}, jb.simulate(agent, Delayed(env, batch=DAY), ROUNDS, seed=3, trajectories=1)
    rounds = rounds.trajectories.sel(trial=0)
    for t, (arm, reward) in enumerate(zip(rounds.action.values, rounds.reward.values, strict=True)):
        context = (env.actions.features[t // 40 % 2],) if isinstance(env, Seasons) else ()
        assert run.act(*context, baseline=0 if context else None) == arm
        day[run.ticket] = reward
        if len(day) == DAY:
            for ticket in random.permutation(list(day)):
                run.update(day.pop(ticket), ticket=ticket)
    assert np.sort(run.pulls)[:-1].sum() > 20


def test_an_mdps_late_episodes_are_credited_as_in_the_simulator():
    agent, env = LCBCE(UCBVI(), bound="both"), jb.instances.river_swim()
    env = dataclasses.replace(env, alpha=0.5)
    delayed = Delayed(env, batch=DAY)
    result = jb.simulate(agent, delayed, 4 * DAY, trajectories=1, engine="scan")
    parts = [
        result.trajectories[f"feedback.{x}"][0].values for x in ("states", "actions", "rewards")
    ]
    run, episodes = live.like(agent, env, 4 * DAY), list(zip(*parts, strict=True))
    for first in range(0, 4 * DAY, DAY):
        for _ in range(DAY):
            run.act()
        run.update(feedback=episodes[first : first + DAY])
    assert run.state.rounds > 20
    for ours, theirs in zip(*map(jax.tree.leaves, (run.state, result.states)), strict=True):
        np.testing.assert_allclose(ours, theirs[0], 1e-5, 1e-5)


@pytest.mark.parametrize("agent", [ConservativeUCB(), LCBCE(UCB())])
def test_a_days_delay_overdraws_in_at_most_delta_of_runs(agent):
    env = ConservativeArms([0.5, 0.05, 0.1, 0.7], alpha=0.05, distribution="bernoulli")
    assert overdrawn(agent, Delayed(env, delay=200, batch=200), 4000, 1000) <= 0.01


def test_ordered_contexts_overdraw_in_at_most_delta_of_runs():
    agent = LCBCE(LinUCB())
    assert overdrawn(agent, seasons(Seasons, 2000), 4000, 1000) > 0.5
    assert overdrawn(agent, Delayed(seasons(SeasonsAsLive, 2000), 100), 4000, 1000) <= 0.01


def test_a_live_run_keeps_its_budget_through_the_seasons_and_explores():
    arms, facts = live.Supplied(6, 6), {"baseline_value": 0.5, "noise": 0.1, "norm_bound": 2}
    run = live.conservative(LCBCE(LinUCB()), arms, 4000, alpha=0.02, **facts)
    random, budget = np.random.default_rng(0), 0
    for value in np.repeat([0.9, 0.1], 2000):
        arm = run.act(np.diag([value, 1, 1, 1, 1, 1]), baseline=0)
        mean = 0.3 if arm else value
        run.update(mean + 0.1 * random.normal())
        budget += mean - 0.98 * value
        assert budget >= 0
    assert run.pulls[1:].sum() > 30


def test_the_credit_for_any_order_by_hand():
    facts = {"baseline_value": 0.5, "alpha": 0.25, "noise": 0, "norm_bound": 1}
    run, served = live.conservative(LCBCE(LinUCB()), live.Supplied(2, 2), 99, **facts), []
    for _ in range(14):
        served.append(arm := run.act([[0.01, 0], [0, 1]], baseline=0))
        run.update(0.25 if arm else 0.7)
    # A baseline round earns 0.175. Exploring needs 0.75 in hand, and gives 0.25 of it back.
    assert served == [0, 0, 0, 0, 0, 1, 0, 0, 0, 1, 0, 0, 1, 0]


def test_quick_clicks_do_not_bias_the_estimate():
    run = pages(UCB())
    clicks = np.random.default_rng(0).random(400) < 0.2
    clicks[0] = False
    assert {run.act() for _ in clicks} == {"new"}
    run.update(np.ones(clicks.sum()), ticket=1 + np.flatnonzero(clicks))
    assert run.table().loc["new", "width"] == np.inf and "held back" in repr(run)
    run.update(np.zeros((~clicks).sum()))
    assert run.table().loc["new", "reward"] == pytest.approx(clicks.mean())


def test_lost_feedback_stays_spent_and_a_cancelled_action_does_not():
    def next_eight(close):
        run = pages()
        assert [run.act() for _ in range(9)][7] == "new"
        run.update([0.5] * 7)
        run.update(0.5, ticket=9)
        close(run)
        assert not run.open and "held" not in repr(run)
        return run.pulls.tolist(), [run.act() for _ in range(8)].index("new")

    assert next_eight(lambda run: run.lose()) == ([8, 1], 6)
    assert next_eight(lambda run: run.cancel(8)) == ([8, 0], 0)


def test_a_cancelled_baseline_round_earns_nothing():
    run = pages()
    for _ in range(7):
        run.act()
    run.cancel([1, 2, 3])
    assert [run.act() for _ in range(4)] == ["old", "old", "old", "new"]


def test_cancelling_the_newest_action_undoes_it_and_no_other_noise_is_used_twice():
    run = live.linear(LinTS(), jb.actions.Rays(np.eye(40)), 99, noise=1, norm_bound=1)
    pieces = [int(run.act().piece) for _ in range(3)]
    run.cancel()
    assert run.act().piece == pieces[2] and list(run.open) == [1, 2, 4]
    run.cancel(1)
    assert run.act().piece not in pieces


@pytest.mark.parametrize(
    "call, named",
    [
        ({"reward": [0, 0, 0, 0], "cost": [0] * 4}, "reward has 4 entries"),
        ({"reward": [0, 0], "cost": 0}, "cost must have a row"),
        ({"reward": [0, 1e300], "cost": [0, 0]}, "infinite in float32"),
        ({"reward": 1e300, "cost": 0, "ticket": 3}, "infinite in float32"),
        ({"reward": 0, "cost": 0, "ticket": 7}, "ticket 7"),
        ({"reward": 0, "cost": 0, "ticket": "1"}, "ticket must"),
        ({"reward": 0, "cost": 0, "ticket": [1, 2]}, "ticket names 2"),
        ({"reward": [0, 0], "cost": [0, 0], "ticket": [1, 1]}, "twice"),
    ],
)
def test_a_bad_batch_changes_nothing(call, named):
    run = axes_run()
    served, state = [run.act() for _ in range(3)], run.state
    with pytest.raises((TypeError, ValueError), match=named):
        run.update(**call)
    assert list(run.open.values()) == served and run.rounds == 0 and same_state(run.state, state)


def test_a_saver_takes_one_action_at_a_time():
    run = pages(BudgetFirst())
    run.act()
    with pytest.raises(RuntimeError, match="regret_constant"):
        run.act()
    run.update(1)
    assert run.act() == "old"
    told = pages(BudgetFirst(regret_constant=1))
    assert [told.act(), told.act()] == ["old", "old"]


def test_open_and_held_actions_survive_a_restart(tmp_path):
    env = seasons(Seasons, 5, other=0.6, alpha=0.5)
    run, context = live.like(LCBCE(LinTS()), env, 200), env.actions.features[0]
    for t in range(60):
        run.act(context, baseline=0)
        if t < 20 or t % 3 == 0:
            run.update(0.9, ticket=run.ticket)
    run.lose(30)
    run.save(tmp_path / "run.nc")
    twin = live.like(LCBCE(LinTS()), env, 200).restore(tmp_path / "run.nc")
    assert twin.open == run.open and len(set(run.open.values())) > 1
    for each in (run, twin):
        each.cancel(33)
        each.update(np.linspace(0, 1, len(each.open)))
    assert same_state(run.state, twin.state) and run.rounds == twin.rounds == 59
    assert run.table(context, baseline=0).equals(twin.table(context, baseline=0))


def test_each_feedback_costs_at_most_two_steps_however_many_are_open(monkeypatch):
    run, calls = pages(), []
    for _ in range(300):
        run.act()
    jitted = run._player.jitted
    monkeypatch.setattr(run._player, "jitted", lambda *given: calls.append(1) or jitted(*given))
    for ticket in range(300, 0, -1):
        run.update(0.5, ticket=ticket)
    assert run.rounds == 300 and len(calls) < 600
