"""Continuous sets: their maximisers and their true optima, against dense grids and an LP solver."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxbandit as jb
from benchmarks.continuous_search import on_grid, random_features
from jaxbandit.actions import Boxes, Continuous, Fourier, Neural, Rays, Segments
from tests.references.safe_rivals import audit
from tests.references.safe_sets import World, apply_map
from tests.replay import replay
from tests.safe.problems import SafeLinear, final, hazard, run

NCS = jb.agents.NCSLUCB(iota=0.2, confidence="tight", regularization=0.1)


def optima(envs):
    stacked = jax.tree.map(lambda *leaves: np.stack(leaves), *envs)
    return jax.jit(jax.vmap(lambda env: env.centered_actions.optimum(env.truth()).reward))(stacked)


def audited(agent, env, points, epsilon, horizon=150):
    steps, inputs, _ = replay(agent, env, horizon, "fused")
    found = audit(agent, env, steps, inputs, points, epsilon)
    assert found.slack.min() >= 0
    return found.shortfall


def test_rays_maximise_the_non_convex_index_where_rewards_are_positive():
    env = jb.instances.random_star_convex()
    assert audited(NCS, env, 1001, min(env.threshold, 0.5)).max() <= 3e-5


@pytest.mark.parametrize("seed", range(3))
def test_segments_match_a_dense_grid(seed):
    agent = dataclasses.replace(NCS, epsilon=0.1)
    assert audited(agent, hazard("segments", seed, 2), 1001, 0.1).max() <= 1e-4


@pytest.mark.parametrize("kind", ["boxes", "continuous"])
def test_climbing_is_as_good_as_a_dense_grid_on_average(kind):
    env = hazard(kind, 0)
    env = dataclasses.replace(env, actions=dataclasses.replace(env.actions, starts=8))
    shortfall = audited(NCS, env, 61, env.truth().threshold)
    assert shortfall.mean() <= 2e-3


@pytest.mark.parametrize(
    "actions",
    [Rays([[1, 0], [0, 1]]), Segments([[0, 0], [0, 0]], [[1, 0], [0, 1]]), Boxes([0, 0], [0.1, 1])],
    ids=["rays", "segments", "boxes"],
)
def test_a_direction_with_negative_reward_is_no_trap(actions):
    # A vanishing action along x would keep the whole bonus for ever, and teach nothing.
    env = SafeLinear(actions, [-0.9, 0.4], [0.1, 0.9], 0.5, 0.01, norm_bound=1)
    regret = run(NCS, env, 20_000, 4).regret.mean("trial").values
    assert regret[-1] - regret[-2] < 0.05 * 200 * 0.4 * 0.5 / 0.9


@pytest.mark.parametrize("kind", [Fourier, Neural])
def test_the_searched_optimum_is_no_worse_than_a_dense_grids(kind):
    envs = []
    for seed in range(6):
        actions = Continuous(kind.random(2, 4, seed=seed), [-2, -2], [2, 2])
        theta, noise = np.random.default_rng(seed).uniform(-0.7, 0.7, (2, 4))
        gamma = theta + 0.4 * noise
        threshold = apply_map(actions.feature_map, np.zeros((1, 2)))[0] @ gamma + 0.05
        envs.append(SafeLinear(actions, theta, gamma, threshold, 0.1, safe_action=[0, 0]))
    on_grid = np.array([world.best(world.grid) for world in (World(e, 301) for e in envs)])
    found = optima(envs)
    assert (found >= on_grid - 1e-5).all() and (found <= on_grid + 5e-3).all()


def test_climbing_has_the_regret_of_a_dense_grid():
    env, agent = jb.instances.driving(), dataclasses.replace(NCS, regularization=1e-4)
    climbed, gridded = (
        final(run(agent, e, 2000, 8).regret).mean() for e in (env, on_grid(env, 101))
    )
    assert abs(climbed / gridded - 1) <= 0.1


def test_six_dimensions_are_learned_safely():
    env, agent = random_features(Neural, 6), jb.agents.LCLUCB(confidence="tight")
    result = run(agent, env, 10_000, 8)
    rates = np.diff(result.regret.mean("trial").values, prepend=0) / 100
    assert not result.violations.any()
    assert 0 <= rates[-10:].mean() < 0.2 * rates[0]


def test_a_useless_search_is_still_safe_on_the_scan_engine():
    def jagged(action):
        return jnp.tanh(action + jnp.sin(40 * action[::-1])) * 0.7

    actions = Continuous(jagged, [-1, -1], [1, 1], starts=2, steps=2, step_size=1)
    env = SafeLinear(actions, [0.6, 0.8], [0.8, 0.6], 0.3, 0.05, norm_bound=1)
    result = jb.simulate(NCS, env, 300, 16, engine="scan")
    assert not result.violations.any() and (final(result.regret) > 0).all()


@pytest.mark.parametrize(("inputs", "known"), [(6, True), (2, False)], ids=["rbf", "function"])
def test_the_optimum_finds_a_narrow_peak(inputs, known):
    """The higher bump is so narrow that its slope is 0 at nearly every start."""
    zeros, envs = np.zeros(inputs), []
    for center in np.random.default_rng(0).uniform(0.2, 0.9, (8, inputs)):
        bumps = jb.actions.RBF([center, zeros + 0.1], width=0.002)
        box = Continuous(bumps if known else Unmarked(bumps), zeros, zeros + 1)
        envs.append(SafeLinear(box, [1, 0.3], [0, 0], 0.5, 0.01, safe_action=zeros))
    np.testing.assert_allclose(optima(envs), 1, atol=0.01)


class Unmarked(jb.actions.FeatureMap):
    inner: jb.actions.FeatureMap

    def __call__(self, action):
        return self.inner(action)
