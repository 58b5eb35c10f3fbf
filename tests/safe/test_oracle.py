"""The action that each continuous set names as its best, against an LP solver and dense grids."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.optimize import linprog

import jaxbandit as jb
from jaxbandit.actions import Boxes, Continuous, Rays, Segments
from tests.safe.problems import SafeLinear, final, hazard, run

ORACLE, MEANS = jb.agents.SafeOracle(), ["reward", "violation_size"]


def by_linprog(env):
    actions = env.actions.as_segments() if isinstance(env.actions, Rays) else env.actions
    if isinstance(actions, Boxes):
        pieces = [(low, np.diag(high - low)) for low, high in zip(*actions.corners, strict=True)]
    else:
        pieces = [(a, (b - a)[:, None]) for a, b in zip(actions.starts, actions.ends, strict=True)]
    gamma, rewards = np.atleast_2d(env.gamma), []
    for corner, edges in pieces:
        room = env.threshold - gamma @ corner
        if (answer := linprog(-env.theta @ edges, gamma @ edges, room, bounds=(0, 1))).success:
            rewards.append(corner @ env.theta - answer.fun)
    return max(rewards)


@pytest.mark.parametrize(
    ("kind", "constraints"), [(Rays, 2), (Segments, 1), (Segments, 3), (Boxes, 1), (Boxes, 3)]
)
def test_the_oracle_earns_the_value_of_the_linear_program(kind, constraints):
    random, envs = np.random.default_rng(0), []
    for n in range(80):
        low = random.uniform(-1, 0.5, (3, 4))
        high = low + random.uniform(0, 1, (3, 4)) * (random.random((3, 4)) > 0.2)
        low[0] = high[0] = 0
        theta, gamma = random.uniform(-1, 1, 4), random.uniform(-1, 1, (constraints, 4))
        if n % 4 == 0:  # Degenerate programs, with a whole face of optima.
            gamma[0], gamma[-1, 0], theta[0] = theta, 0, 0
        actions = Rays(high) if kind is Rays else kind(low, high)
        envs.append(SafeLinear(actions, theta, gamma, 0.2, 0.1))
    result = run(ORACLE, jb.per_trial(envs), 1, len(envs), metrics=MEANS)
    expected = [by_linprog(env) for env in envs]
    np.testing.assert_allclose(final(result.metrics["reward"]), expected, atol=2e-5)
    np.testing.assert_allclose(result.regret, 0, atol=2e-5)
    assert not result.violations.any() and not result.metrics["violation_size"].any()


def wave(x):
    return jnp.sin(4 * x[0]) * x[1]


def bowl(x):
    return x[0] ** 2


STEPS = np.linspace(0, 1, 1001)
SQUARE = np.stack(np.meshgrid(STEPS, STEPS), axis=-1).reshape(-1, 2)
ENDS = np.array([[1, 0.5], [0.5, 1], [0.2, 0.3]])
STAR = (STEPS[:, None, None] * ENDS).reshape(-1, 2)


@pytest.mark.parametrize(
    ("actions", "grid"),
    [
        (Rays(ENDS), STAR),
        (Boxes([0, 0], [1, 1]), SQUARE),
        (Continuous(lambda a: a, [0, 0], [1, 1], bound=1.5), SQUARE),
    ],
    ids=["rays", "boxes", "continuous"],
)
def test_with_nonlinear_means_it_earns_what_a_dense_grid_does(actions, grid):
    bent = {"nonlinear_reward": wave, "nonlinear_cost": bowl, "nonlinearity": 0.5}
    env = SafeLinear(actions, [0.6, 0.1], [0.3, 0.4], 0.5, 0.1, safe_action=[0.1, 0.05], **bent)
    x, y = grid.T
    rewards = 0.6 * x + 0.1 * y + 0.5 * np.sin(4 * x) * y
    best = rewards[0.3 * x + 0.4 * y + 0.5 * x**2 <= 0.5].max()
    result = run(ORACLE, env, 1, metrics=MEANS)
    assert best - 1e-5 <= result.metrics["reward"].item() <= best + 1e-3
    assert abs(result.regret.item()) < 1e-6 and not result.violations.any()


def test_a_prepared_env_does_not_search_again():
    env = hazard("continuous", 0)
    noise = jb.Noise(jnp.zeros(2), jnp.zeros(0))

    def loops(env):
        step = lambda env: (env.problem(9), env.step(None, jnp.zeros(2), noise))  # noqa: E731
        return "scan" in str(jax.make_jaxpr(step)(env))

    prepared = jax.eval_shape(lambda env: env.prepared(), env)
    assert loops(env) and not loops(prepared)


def test_the_kept_optimum_is_neither_shown_nor_kept_by_a_changed_copy():
    env = jb.instances.two_axes()
    assert repr(env.prepared()) == repr(env)
    tighter = dataclasses.replace(env.prepared(), threshold=0.5)
    np.testing.assert_allclose(tighter.best_features(None), [0, 0.7], rtol=1e-6)
    with pytest.raises(TypeError, match="Rays actions"):
        hazard("rays", 0).best_features(None)
