"""Each agent makes, round by round, the choice of its NumPy reference."""

import dataclasses

import numpy as np
import pytest

import jaxbandit as jb
from jaxbandit import agents, testing
from tests.references.safe_rivals import audit
from tests.replay import replay
from tests.safe.problems import hazard, run

TIGHT = {"confidence": "tight", "regularization": 0.1}
ENERGY = jb.instances.building_energy()
COINS = dataclasses.replace(ENERGY, noise=None, distribution="bernoulli")
RAYS_3D = jb.instances.random_star_convex(3, constraints=2, noise=0.02)

CASES = {
    "ncs-offset-two-constraints": (agents.NCSLUCB(iota=0.05, **TIGHT), ENERGY),
    "ncs-bernoulli": (agents.NCSLUCB(**TIGHT), COINS),
    "ncsc-table": (agents.NCSCLUCB(iota=0.1, **TIGHT), hazard("table", 0)),
    "bob": (agents.BanditOverBandit(**TIGHT), hazard("finite", 1)),
    "lc-uniform-noise": (agents.LCLUCB(), hazard("table", 1, 2, distribution="uniform")),
    "lc-rays": (agents.LCLUCB(**TIGHT), RAYS_3D),
    "roful": (agents.ROFUL(), hazard("rays", 2)),
    "roful-tight-3d": (agents.ROFUL(**TIGHT), RAYS_3D),
    "safe-lts": (agents.SafeLTS(), hazard("finite", 3)),
    "safe-lts-rays": (agents.SafeLTS(**TIGHT), hazard("rays", 3)),
    "safe-lucb": (agents.SafeLUCB(), hazard("rays", 4)),
    "safe-lucb-slack": (agents.SafeLUCB(slack=0.5, **TIGHT), hazard("table", 4)),
    "doss": (agents.DOSS(), hazard("finite", 5, 2)),
    "doss-rays": (agents.DOSS(**TIGHT), hazard("rays", 5)),
    "lints": (agents.LinTS(), ENERGY),
    "uniform": (agents.UniformSafe(**TIGHT), hazard("table", 6)),
    "uniform-rays": (agents.UniformSafe(), hazard("rays", 6)),
}
ON_BOTH_ENGINES = ("ncsc-table", "bob", "roful-tight-3d")


@pytest.mark.parametrize(
    ("case", "engine"), [*((c, "fused") for c in CASES), *((c, "scan") for c in ON_BOTH_ENGINES)]
)
def test_each_round_matches_numpy(case, engine):
    agent, env = CASES[case]
    steps, inputs, carry = replay(agent, env, 200, engine)
    found = audit(agent, env, steps, inputs)
    assert found.slack.min() >= -1e-6
    assert found.shortfall.max() <= 3e-5
    assert len(np.unique(found.regret)) > 1
    # The reference's optimum on rays is that of a grid with 201 points on each.
    grid_error = 5e-3 if isinstance(env.actions, jb.actions.Rays) else 1e-6
    np.testing.assert_allclose(steps.outcome.regret, found.regret, atol=grid_error)
    weights = carry.agent.model.ridge.weights.value
    expected = np.linalg.solve(found.fit.gram, found.fit.sums).T[: len(weights)]
    np.testing.assert_allclose(weights, expected, atol=2e-5)


@pytest.mark.parametrize(
    ("agent", "kind"), [(agents.BanditOverBandit(), "table"), (agents.SafeOracle(), "rays")]
)
def test_new_kinds_of_state_pass_the_conformance_check(agent, kind):
    report = testing.check(agent, hazard(kind, 0, constraints=2))
    assert report.engine == "fused"


def test_the_audit_notices_another_rule():
    env = hazard("finite", 3)
    steps, inputs, _ = replay(agents.SafeLTS(inflation=1), env, 200, "fused")
    assert audit(agents.SafeLTS(), env, steps, inputs).shortfall.max() > 0.1


def test_the_oracle_plays_each_instances_best_safe_arm():
    envs = [hazard("finite", seed) for seed in range(20)]
    result = run(agents.SafeOracle(), jb.per_trial(envs), 10, 20)
    for env, pulls in zip(envs, result.pulls.values, strict=True):
        arms = env.actions.arms
        assert (
            pulls[np.where(arms @ env.gamma <= env.threshold, arms @ env.theta, -9).argmax()] == 10
        )
    assert not result.regret.any() and not result.violations.any()


def test_the_oracle_has_no_regret_in_contexts():
    result = run(agents.SafeOracle(), hazard("table", 0), 50, 2)
    assert not result.regret.any() and not result.violations.any()


@pytest.mark.parametrize("kind", ["finite", "table", "function", "continuous"])
def test_roful_names_the_sets_it_cannot_scale(kind):
    with pytest.raises(TypeError, match=r"ROFUL.*cannot run on.*Rays"):
        run(agents.ROFUL(), hazard(kind, 0), 10)


def test_roful_refuses_segments_that_miss_the_origin():
    with pytest.raises(ValueError, match="star-convex"):
        run(agents.ROFUL(), jb.instances.staged_investment(), 10)


def test_roful_plays_alike_on_rays_and_on_the_same_segments():
    rays = hazard("rays", 2)
    segments = dataclasses.replace(rays, actions=rays.actions.as_segments())
    means = [run(agents.ROFUL(), e, 1000, 32).regret[:, -1].mean() for e in (rays, segments)]
    np.testing.assert_allclose(*means, rtol=0.01)


@pytest.mark.parametrize(("name", "iota"), [("two_axes", 0.1), ("twelve_arms", 0.030751)])
def test_not_knowing_iota_costs_less_than_half_as_much_again(name, iota):
    env = getattr(jb.instances, name)()
    known, unknown = (
        run(agent, env, 900_000, 8).regret[:, -1].mean()
        for agent in (agents.NCSLUCB(iota=iota), agents.NCSLUCB())
    )
    assert unknown <= 1.5 * known
