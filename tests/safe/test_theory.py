"""Bounds, diagnoses and instances, against values worked by hand."""

import numpy as np
import pytest

import jaxbandit as jb
from jaxbandit import instances, theory
from jaxbandit.actions import ContextTable, Segments
from tests.safe.problems import SafeLinear, run

FAMILIES = (instances.random_convex, instances.random_star_convex, instances.random_non_convex)


def optimum(env):
    return float(env.centered_actions.optimum(env.truth()).reward)


def test_theorem_1_is_equation_5():
    horizon, beta = 900_000, 0.01 * np.sqrt(2 * np.log(900_001 / 0.01)) + np.sqrt(2)
    t = np.array([10, horizon])
    expected = (2 * beta + 2 * beta / (0.1 * 0.1 * 0.9)) * np.sqrt(4 * t * np.log((2 + t) / 2))
    np.testing.assert_allclose(
        theory.regret_bound(instances.two_axes(), horizon)(t), expected, 1e-6
    )


def test_theorem_2_has_both_terms():
    # The second starts at 32 e / 0.001 = 86,985 and is 0.3 / 0.1 * 81, or 0.8 / 0.1 * 81.
    found = theory.lower_bound(2, 0.1, 0.1)([10_000, 90_000, 1e8])
    np.testing.assert_allclose(found, [25 / np.e**2, 243, 2500 / np.e**2])
    np.testing.assert_allclose(theory.lower_bound(2, 0.1, 0.1, as_printed=True)(90_000), 648)


def test_a_bound_is_refused_outside_its_assumptions():
    with pytest.raises(ValueError, match=r"no short action.*epsilon and iota"):
        theory.regret_bound(instances.twelve_arms(), 1000)
    assert theory.regret_bound(instances.twelve_arms(), 1000, epsilon=0.1, iota=0.03)(10) > 0
    with pytest.raises(TypeError, match="Continuous"):
        theory.diagnose(instances.driving())


@pytest.mark.parametrize("family", FAMILIES)
def test_regret_lies_under_theorem_1(family):
    envs, horizon = family(count=8), 20_000
    for env in envs:
        iota = theory.diagnose(env).iota
        regret = run(jb.agents.NCSLUCB(iota=iota), env, horizon, 2).regret
        assert (regret.values <= theory.regret_bound(env, horizon, iota=iota)(regret.t)).all()


def test_regret_lies_under_theorem_1_where_that_beats_linear_regret():
    env, horizon = (
        SafeLinear([[0.7, 0], [0, 0.7], [1, 0]], [0.9, 0], [0.1, 0], 0.7, 0.01, norm_bound=1),
        10**6,
    )
    bound = theory.regret_bound(env, horizon)(horizon)
    agent = jb.agents.NCSLUCB(iota=theory.diagnose(env).iota)
    assert run(agent, env, horizon, 4).regret.max() < bound < 0.9 * horizon


def test_theorem_3_uses_the_worst_context():
    table = ContextTable([[[0.2, 0], [0.8, 0]], [[0, 0.3], [0, 0.6], [0, 1]]])
    env = SafeLinear(table, [0.6, 0.8], [0.6, 0.8], 0.5, 0.05, norm_bound=1)
    found = theory.diagnose(env)
    np.testing.assert_allclose([found.epsilon, found.iota], [0.2, 0.02])
    assert found.unsafe == ((1, 2),)
    regret = run(jb.agents.NCSCLUCB(iota=0.02), env, 5000, 4).regret
    assert (regret.values <= theory.contextual_regret_bound(env, 5000)(regret.t)).all()


def test_arms_that_can_never_be_certified():
    arms = [
        [0.1, 0, 0],
        [0.5, 0, 0],
        [0.4, 0, 0],
        [0.3, 0.3, 0],
        [0, 0.9, 0],
        [0, 0, 0.6],
        [1, 0, 0],
    ]
    env = SafeLinear(arms, [0.1, 0.5, 0.8], [0.6, 0, 0], 0.5, 0.01, norm_bound=1)
    found = theory.diagnose(env)
    # Arm 3 opens the second axis and so arm 4. Nothing opens the third.
    assert (found.never_certified, found.unsafe, found.assumption_3) == ((5,), (6,), False)
    pulls = run(jb.agents.UniformSafe(confidence="tight"), env, 5000).pulls[0]
    assert np.flatnonzero(pulls.values == 0).tolist() == [5, 6]


def test_a_best_arm_on_the_threshold_has_no_iota():
    found = theory.diagnose(SafeLinear([[0.1], [0.8]], [1], [0.5], 0.4, 0.1))
    assert (found.epsilon, found.iota, found.never_certified) == (0.1, 0, (1,))


def test_a_short_arm_with_negative_reward_is_outside_the_theorem():
    found = theory.diagnose(SafeLinear([[-1e-4], [-0.3], [0.3]], [1], [1], 0.5, 0.1))
    assert found.assumption_3 and "negative reward" in found.obstacles[0]


def test_iota_runs_along_joined_segments():
    segments = Segments([[0, 0], [0.5, 0], [0.6, 0]], [[0.2, 0], [0.6, 0], [1, 0]])
    found = theory.diagnose(SafeLinear(segments, [1, 0], [1, 0], 0.7, 0.1))
    np.testing.assert_allclose([found.epsilon, found.iota], [0.2, 0.7 * (0.7 / 0.5 - 1)])


def test_the_lower_bound_pair_has_different_optima():
    first, second = instances.lower_bound_pair(0.1, 0.2)
    np.testing.assert_allclose([optimum(first), optimum(second)], [0.5, 1], atol=1e-6)
    for env in (first, second):
        found = theory.diagnose(env)
        assert found.epsilon == pytest.approx(0.1) and found.iota >= 0.2


def test_the_motivating_cases_are_as_described():
    assert optimum(instances.staged_investment()) == pytest.approx(0.8 * 5 / 6)
    energy = instances.building_energy()
    best = energy.arm_labels[energy.centered_actions.optimum(energy.truth()).action]
    assert best == "HMM"
    assert theory.diagnose(energy).never_certified == ()


@pytest.mark.parametrize("family", FAMILIES)
def test_random_instances_are_seeded_and_meet_the_assumptions(family):
    envs = family(3, count=6, seed=7, constraints=2, distribution="bernoulli")
    alone = family(3, seed=7, constraints=2, distribution="bernoulli")
    np.testing.assert_array_equal(envs[0].gamma, alone.gamma)
    assert len({env.theta[0] for env in [*envs, family(3, seed=8)]}) == 7
    assert not any(theory.diagnose(env).obstacles for env in envs)
