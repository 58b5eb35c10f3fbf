"""Fields that move, against values worked by hand."""

import jax.numpy as jnp
import numpy as np
import pytest

import jaxbandit as jb
from jaxbandit.envs import ConservativeArms, Drifting
from tests.replay import replay
from tests.safe.problems import final, run
from tests.safe.test_environment import ARMS, Stubborn, env_of

SECOND = Stubborn(np.int32(1))
SWITCH = jb.envs.ConservativeMDP(
    [[[1, 0], [0, 1]], [[0, 1], [1, 0]]], [[0.25, 0], [1, 0]], episode_length=4, baseline=[0, 0]
)


@pytest.mark.parametrize("engine", ["fused", "scan"])
@pytest.mark.parametrize("safe_action", [None, [0.1, 0]])
def test_each_round_has_its_own_truth_and_feedback_keeps_the_old_zero(safe_action, engine):
    still = env_of([[0.1, 0], *ARMS[1:]], noise=0, safe_action=safe_action)
    env = Drifting(still, {"gamma": [1.4, 0]}, start=2, duration=4)
    found = replay(SECOND, env.prepared(), 8, engine)[0].outcome
    costs = np.array([0.5, 0.5, 0.55, 0.6, 0.65, 0.7, 0.7, 0.7])
    np.testing.assert_allclose(found.hidden.cost, costs, rtol=1e-6)
    np.testing.assert_allclose(found.feedback.cost, costs - (0.1 if safe_action else 0), rtol=1e-6)
    assert found.violated.tolist() == [False] * 4 + [True] * 4
    np.testing.assert_allclose(found.regret, [0] * 4 + [0.02 - 0.3] * 4, atol=1e-7)
    assert env.problem(8).threshold == still.problem(8).threshold


def test_a_jump_and_its_amount_are_swept():
    env = Drifting(ConservativeArms([0.5, 0.5]), {"means": [0.5, 0.1]}, duration=0)
    regret = run(SECOND, jb.grid(env, start=[0, 7], amount=[0, 0.5, 1]), 10).regret
    np.testing.assert_allclose(final(regret)[..., 0], [[0, 2, 4], [0, 0.6, 1.2]], atol=1e-6)


def test_an_mdp_drifts():
    env = Drifting(SWITCH, {"rewards": [[0.25, 0], [0.5, 0]]}, duration=2)
    regret = replay(Stubborn(np.zeros(2, np.int32)), env.prepared(), 3)[0].outcome.regret
    np.testing.assert_allclose(regret, [3 * 0.75 - 1, 3 * 0.5 - 1, 3 * 0.5 - 1], rtol=1e-6)


def test_a_table_drifts_in_the_users_units():
    doses = {"mg": [0, 100, 400], "relief": [1, 2, 5], "risk": [0.01, 0.02, 0.05]}
    named = {"features": "mg", "reward": "relief", "cost": "risk", "safe_arm": 0}
    still = jb.data.safe(doses, threshold=0.06, noise=0, cost_noise=0, **named)
    env = Drifting(still, {"gamma": 3 * still.gamma, "safe_reward": 2}, duration=2)
    reward, cost = still.units.to_user(*replay(SECOND, env, 2)[0].outcome.feedback)
    np.testing.assert_allclose([reward, cost], [[2.5, 3], [0.03, 0.04]], rtol=1e-5)


class Toll(jb.Environment):
    price: float

    def problem(self, horizon):
        return jb.Problem(horizon)

    def draws(self):
        return jb.Draws()

    def step(self, state, action, noise):
        return jb.Outcome(None, self.price, jnp.bool_(False)), state


def test_a_users_env_drifts_inside_other_wrappers():
    env = Drifting(jb.envs.Delayed(Toll(1.0), 2), {"price": 3}, duration=4)
    assert final(run(SECOND, env, 5).regret) == 1.5 + 2 + 2.5 + 3 + 3
    assert env.in_round(2).price == 2


def test_the_weights_of_contexts_drift():
    table = jb.actions.ContextTable([ARMS, [[0, 0], [0, 1]]], weights=[1, 0])
    env = Drifting(env_of(table), {"actions.weights": [0, 1]}, start=2, duration=0)
    rewards = replay(SECOND, env, 4)[0].outcome.hidden.reward
    np.testing.assert_allclose(rewards, [0.3, 0.3, 0.8, 0.8], rtol=1e-6)


@pytest.mark.parametrize(
    ("env", "to", "message"),
    [
        (env_of(), {"gama": [1, 0]}, "Did you mean 'gamma'"),
        (env_of(), {"gamma": [1]}, "has shape"),
        (env_of(), {"gamma": [np.nan, 0]}, "NaN"),
        (env_of(), {"gamma": [2, 0]}, "above norm_bound"),
        (env_of(), {"noise": -1}, "noise must be at least 0"),
        (env_of(), {"cost_noise": 1}, "value to start from"),
        (env_of(), {"actions": ARMS}, "by its path"),
        (env_of(), [1, 0], "to must be a dict"),
        (ConservativeArms([0.5, 0.5]), {"baseline": 1}, "only real numbers"),
        (SWITCH, {"start": 1}, "on the way"),
        (jb.grid(env_of(), noise=[0, 1]), {"noise": 1}, "one environment"),
    ],
)
def test_bad_targets_are_refused(env, to, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Drifting(env, to, duration=10)
