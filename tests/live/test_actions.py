"""What `act` returns: something that can be played, with its probability."""

import dataclasses
import math

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import jaxbandit as jb
from jaxbandit import live
from jaxbandit.agents import LCBCE, NCSLUCB, UCBVI, LinTS, LinUCB
from tests.live.test_open_actions import pages
from tests.live.test_run import axes_run, same_state

RAYS = jb.actions.Rays([[1, 0], [0, 1]])
BOX = jb.actions.Continuous(lambda x: x / 2, [0, 0], [1, 1])
RIVER = dataclasses.replace(jb.instances.river_swim(), alpha=0.5)
STEPS = RIVER.episode_length
EPISODE = [0] * (STEPS + 1), [0] * STEPS, [0.005] * STEPS


class Plays(jb.Agent):
    action: object

    def init(self, problem, key):
        return jnp.int32(0)

    def act(self, problem, state, now):
        return self.action, state + 1

    def update(self, problem, state, now, action, feedback):
        return state


class Broken(jb.agents.SafeAgent):
    def index(self, problem, belief, now):
        return belief.reward * jnp.nan


@pytest.mark.parametrize(
    "agent, actions, given",
    [
        (Broken(), RAYS, {}),
        (Plays(np.array([0.5, 1.5])), BOX, {}),
        (Plays(np.array([0.5, np.nan])), BOX, {}),
        (Plays(np.float32(0)), np.eye(2) / 9, {}),
        (Plays(np.int32(1)), live.Supplied(2, 1), {"context": [[0], [1]], "available": [0]}),
    ],
)
def test_an_action_that_cannot_be_played_is_not_returned(agent, actions, given):
    run = live.safe(agent, actions, 9, threshold=0.5, noise=0.1, norm_bound=1)
    state = run.state
    with pytest.raises(ValueError, match="agent chose"):
        run.act(**given)
    assert run.pending is None and run.ticket is None and same_state(run.state, state)


@pytest.mark.parametrize("policy", [np.full(6, 2, np.int32), np.full((6, 2), 0.7)])
def test_nor_is_a_policy_that_is_none(policy):
    with pytest.raises(ValueError, match="agent chose"):
        live.like(Plays(policy), RIVER, 9).act()


@pytest.mark.parametrize("baseline", [np.zeros(6), np.tile([0.75, 0.25], (6, 1))])
def test_an_mdp_gives_the_policy_to_play(baseline):
    env = dataclasses.replace(RIVER, baseline=baseline, alpha=0.6)
    run = live.like(LCBCE(Plays(np.ones(6, np.int32))), env, 9)
    proposal = np.ones(6) if baseline.ndim == 1 else np.tile([0, 1], (6, 1))
    # One baseline episode pays for the first proposal.
    assert [run.act().tolist(), run.act().tolist()] == [
        [policy.tolist()] * STEPS for policy in (baseline, proposal)
    ]


def test_an_episode_may_come_in_any_plain_form():
    named = dict(zip(("states", "actions", "rewards"), EPISODE, strict=True))
    forms = EPISODE, list(map(np.array, EPISODE)), named, [named]
    runs = [live.like(UCBVI(), RIVER, 9) for _ in forms]
    for run, form in zip(runs, forms, strict=True):
        run.act()
        run.update(feedback=form)
        assert same_state(run.state, runs[0].state)
    assert runs[0].state.data.counts(runs[0].problem)[0, 0] == STEPS
    run.act()
    for part, wrong in (("states", [6] * (STEPS + 1)), ("actions", [0]), ("rewards", [2] * STEPS)):
        with pytest.raises(ValueError, match=part):
            run.update(feedback=named | {part: wrong})


def test_thompsons_probabilities_are_the_normal_distributions():
    agent = LinTS(regularization=1, inflation=0.5)
    run = live.linear(agent, np.eye(2), 99, noise=0, norm_bound=1)
    run.learn(0, 0.8)
    # theta-hat is (0.4, 0) and beta is 1, so the two scores have variances 0.25 / 2 and 0.25.
    first = (1 + math.erf(0.4 / math.sqrt(2 * 0.375))) / 2
    shown = run.table()["probability"]
    np.testing.assert_allclose(shown, [first, 1 - first], atol=3 * 0.005)
    arm = run.act()
    run.update(0.8 * (arm == 0))
    assert run.probability == shown[arm]


def test_a_uniform_agent_shares_its_probability_among_the_certified_arms():
    shown = axes_run(jb.agents.UniformSafe()).table()
    np.testing.assert_allclose(shown["probability"], [0.5, 0.5, 0, 0, 0], atol=3 * 0.005)


class Keyed(Plays):
    def init(self, problem, key):
        return key

    def act(self, problem, state, now):
        state, key = jax.random.split(state)
        return jax.random.bernoulli(key, 0.2).astype(jnp.int32), state


def test_an_agent_with_a_key_of_its_own_is_random_too():
    np.testing.assert_allclose(pages(Keyed(None)).table()["probability"], [0.8, 0.2], atol=0.015)


def test_a_deterministic_choice_has_probability_one():
    run = pages()
    with pytest.raises(RuntimeError, match="after act"):
        _ = run.probability
    assert run.act() == "old" and run.probability == 1
    assert run.table()["probability"].tolist() == [1, 0]


def cases():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"age": random.uniform(20, 90, 40), "none": 0.0, "free": 0.0})
    return table.assign(old=table.age / 100, new=1 - table.age / 100, harm=table.age / 900)


def test_a_conservative_replay_takes_a_raw_row():
    table = cases()
    env = jb.data.conservative_replay(table, features="age", rewards=["old", "new"], baseline="old")
    raw, encoded = (live.like(LCBCE(LinUCB()), env, 99) for _ in range(2))
    raw.learn("new", table.new, context=table)
    encoded.learn(reward=table.new, features=env.actions.features[:, 1])
    shown = raw.table({"age": table.age[3]}, baseline="old")["reward"]
    expected = encoded.table(env.actions.features[3], baseline="old")["reward"]
    np.testing.assert_allclose(shown, expected, atol=1e-5)
    assert shown["new"] > 0.1 and raw.act(table.iloc[[3]], baseline="old") == "old"


def test_a_safe_replay_keeps_each_open_rows_own_units(tmp_path):
    table = cases()
    columns = {"rewards": ["old", "new"], "costs": {"old": "free", "new": "harm"}}
    env = jb.data.safe_replay(table, features="age", **columns, threshold=1, safe_arm="old")

    def start():
        return live.like(NCSLUCB(regularization=1e-3), env, 99)

    run = start()
    served = np.array([run.act(row) for _, row in table.iterrows()])
    run.save(tmp_path / "run.nc")
    run = start().restore(tmp_path / "run.nc")
    new = served == "new"
    run.update(np.where(new, table.new, table.old), np.where(new, table.harm, 0))
    shown = run.table({"age": 40})
    np.testing.assert_allclose(shown[["reward", "cost"]], [[0.4, 0], [0.6, 40 / 900]], atol=1e-3)
