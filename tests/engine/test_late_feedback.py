"""Feedback that comes late or in batches."""

import jax.numpy as jnp
import numpy as np
import pytest

import jaxbandit as jb
from jaxbandit.envs import Delayed

A = jb.agents
ARMS = jb.envs.ConservativeArms([0.5, 0.7, 0.1], alpha=0.1, noise=0.2)


class Diary(jb.Agent):
    """Notes when each round's feedback came, and what the update was given with it."""

    def draws(self, problem):
        return jb.Draws(uniform=1)

    def init(self, problem, key):
        return {"clock": jnp.int32(0), "note": jnp.zeros(()), "rows": jnp.zeros((40, 4))}

    def act(self, problem, state, now):
        return now.t % 3, state | {"clock": now.t, "note": now.noise.uniform[0]}

    def round_notes(self, problem, state):
        return (state["note"],)

    def update(self, problem, state, now, action, feedback):
        row = state["clock"], action, feedback.reward, state["note"] == now.noise.uniform[0]
        rows = state["rows"].at[now.t - 1].add(jnp.stack([x.astype(float) for x in row]))
        return state | {"rows": rows}


@pytest.mark.parametrize("engine", ["fused", "scan"])
def test_each_round_is_learned_once_when_it_is_due(engine):
    delays, batches = [0, 1, 7, 50], [1, 2, 9]
    envs = jb.grid(Delayed(ARMS), delay=delays, batch=batches)
    result = jb.simulate(Diary(), envs, 40, engine=engine, trajectories=1, checkpoints=3)
    t = np.arange(1, 41)
    for (i, j), _ in np.ndenumerate(result.failed.values[..., 0]):
        due = -(-t // batches[j]) * batches[j] + delays[i]
        rewards = result.trajectories.reward.values[i, j, 0]
        expected = np.stack([due, t % 3, rewards, np.ones(40)], axis=1) * (due <= 40)[:, None]
        np.testing.assert_allclose(result.states["rows"][i, j, 0], expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("agent", "env"),
    [
        (A.NCSLUCB(confidence="tight"), jb.instances.twelve_arms()),
        (A.CLUCB(), jb.instances.random_conservative_linear()),
        (A.LCBCE(A.UCBVI(), bound="both"), jb.instances.random_mdp(3, 2, 3)),
    ],
    ids=["safe", "linear", "mdp"],
)
def test_no_delay_changes_nothing(agent, env):
    plain, queued = (jb.simulate(agent, e, 400, 4) for e in (env, Delayed(env, 0)))
    assert queued.engine == "fused"
    np.testing.assert_array_equal(plain.regret, queued.regret)


class Worst(jb.Agent):
    def init(self, problem, key):
        return None

    def act(self, problem, state, now):
        return jnp.int32(2), state

    def update(self, problem, state, now, action, feedback):
        return state


LINEAR = jb.envs.ConservativeLinear(np.eye(3), [0.5, 0.05, 0.1], alpha=0.1, noise=0.2)


@pytest.mark.parametrize(
    ("agent", "env"),
    [
        (A.LCBCE(Worst()), ARMS),
        (A.LCBCE(Worst(), bound="returns"), ARMS),
        (A.ConservativeUCB(), jb.envs.ConservativeArms([0.5, 0.05, 0.1], noise=0.2)),
        (A.ConservativeUCB(known_baseline=False), jb.envs.ConservativeArms([0.5, 0.1], noise=0.2)),
        (A.CLUCB(), LINEAR),
        (A.CLUCB2(), LINEAR),
    ],
    ids=lambda part: type(part).__name__,
)
def test_the_budget_allows_for_rounds_whose_feedback_is_out(agent, env):
    result = jb.simulate(agent, jb.grid(Delayed(env, 200), batch=[1, 300]), 3000, 20)
    assert not result.violations.any()
    assert (result.baseline_rounds.values[..., -1] < 2990).all()


def test_a_proven_constant_is_not_claimed_under_delay():
    with pytest.raises(TypeError, match="none is proven for late feedback"):
        jb.simulate(A.BudgetFirst(), Delayed(ARMS, 5), 10)


@pytest.mark.parametrize("arguments", [{"delay": -1}, {"delay": 1.5}, {"batch": 0}])
def test_bad_delays_are_refused(arguments):
    with pytest.raises(ValueError, match=next(iter(arguments))):
        Delayed(ARMS, **arguments)


def test_rollout_and_check_see_the_delay():
    env = Delayed(ARMS, 5, batch=3)
    alone = jb.rollout(Diary(), env, 40).state["rows"]
    np.testing.assert_allclose(alone, jb.simulate(Diary(), env, 40).states["rows"][0], rtol=1e-5)
    assert jb.testing.check(A.LCBCE(A.UCB()), env).engine == "fused"
