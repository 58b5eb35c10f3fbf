"""`rollout` composes with the user's own transformations."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jaxbandit as jb
from jaxbandit.engine.precision import precision
from tests.experiment.toys import Push, Wall

ENV = jb.instances.two_axes(noise=0.2)
AGENT = jb.agents.NCSLUCB(nu=10, confidence="tight")


@pytest.mark.parametrize("engine", ["scan", "fused"])
def test_nested_vmaps_over_traced_fields_match_simulate(engine):
    @chex.assert_max_traces(1)
    def regret(nu, trial):
        agent = jb.agents.NCSLUCB(nu=nu, confidence="tight")
        return jb.rollout(agent, ENV, 211, seed=5, trial=trial, checkpoints=7, engine=engine).regret

    chex.clear_trace_counter()
    sweep = jax.jit(jax.vmap(jax.vmap(regret, (None, 0)), (0, None)))
    sweep(jnp.array([2.0, 3.0]), jnp.arange(3))
    expected = jb.simulate(jb.grid(AGENT, nu=[1, 10]), ENV, 211, 3, seed=5, checkpoints=7).regret
    assert len(np.unique(expected[..., -1])) > 2
    np.testing.assert_allclose(sweep(jnp.array([1.0, 10.0]), jnp.arange(3)), expected, rtol=1e-5)


@pytest.mark.parametrize("engine", ["scan", "fused"])
def test_one_trial_alone(engine):
    run = jb.rollout(AGENT, ENV, 50, trial=2, engine=engine)
    np.testing.assert_array_equal(run.t, np.arange(1, 51))
    np.testing.assert_array_equal(run.pulls, jb.simulate(AGENT, ENV, 50, 3).pulls[2])


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"horizon": 0}, "horizon"),
        ({"seed": -1}, "seed"),
        ({"trial": [0, 1]}, "trial"),
        ({"agent": ENV}, "agent"),
        ({"engine": "auto"}, "engine"),
    ],
)
def test_bad_input_is_named(change, named):
    with pytest.raises((ValueError, TypeError), match=named):
        jb.rollout(**{"agent": AGENT, "env": ENV, "horizon": 5} | change)


class Bowl(jb.Environment):
    """The regret of the action a is (a - 1)^2."""

    def problem(self, horizon):
        return jb.Problem(horizon)

    def draws(self):
        return jb.Draws()

    def step(self, state, action, noise):
        return jb.Outcome(jb.Feedback(-action), (action - 1) ** 2, action > 9), state


class Constant(jb.Agent):
    action: float = 0.0

    def init(self, problem, key):
        return None

    def act(self, problem, state, now):
        return self.action, state

    def update(self, problem, state, now, action, feedback):
        return state


def bowl(action, engine="scan"):
    return jb.rollout(Constant(action=action), Bowl(), 10, checkpoints=3, engine=engine).regret


@pytest.mark.parametrize("jacobian", [jax.jacrev, jax.jacfwd])
def test_the_slope_at_each_uneven_checkpoint(jacobian):
    np.testing.assert_allclose(jacobian(bowl)(0.5), [-4, -7, -10])


def test_optax_finds_the_best_constant():
    optimizer, slope = optax.sgd(0.02), jax.jit(jax.grad(lambda action: bowl(action)[-1]))
    action = jnp.float32(-2)
    state = optimizer.init(action)
    for _ in range(30):
        update, state = optimizer.update(slope(action), state)
        action = optax.apply_updates(action, update)
    assert action == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize("derivative", [jax.grad, jax.jacfwd])
def test_the_fused_engine_refuses_derivatives_and_names_the_cure(derivative):
    with pytest.raises(ValueError, match="Use engine='scan'"):
        derivative(jax.jit(lambda action: bowl(action, "fused")[-1]))(0.5)


def test_a_fused_rollout_may_sit_in_a_function_that_is_differentiated():
    assert jax.grad(lambda weight: weight * bowl(0.5, "fused")[-1])(1.0) == 2.5


@pytest.mark.parametrize(
    "actions",
    [
        # A ray of length 0 has no width, and three dimensions bring in the cache of arms.
        # Two rays longer than tau / S would tie in the first round, where regret has no slope.
        jb.actions.Rays([[0, 0, 0], [0.9, 0.1, 0.2], [0.02, 0.2, 0.07], [0.08, 0.05, 0.18]]),
        jb.actions.Boxes([0, 0, 0], [0.5, 0.6, 0.4], starts=2, steps=3),
    ],
    ids=["rays", "boxes"],
)
def test_built_in_gradients_match_finite_differences(actions):
    env = jb.envs.SafeLinear(actions, [0.5, 0.6, 0.4], [0.7, 0.3, 0.5], threshold=0.4, noise=0.1)

    @jax.jit
    @jax.value_and_grad
    def regret(penalty):
        # A penalty this small has the cache rebuilt within these rounds.
        agent = jb.agents.LCLUCB(regularization=penalty, confidence="tight")
        return jb.rollout(agent, env, 30, checkpoints=1).regret[-1]

    with precision("float64"):
        slope = float(regret(0.05)[1])
        difference = float(regret(0.05 + 1e-8)[0] - regret(0.05 - 1e-8)[0]) / 2e-8
    assert abs(slope) > 0.01 and slope == pytest.approx(difference, rel=1e-4)


@pytest.mark.parametrize("engine", ["scan", "fused"])
def test_a_failed_trial_is_not_a_safe_one(engine):
    def run(root_of):
        return jb.rollout(Push(root_of=root_of), Wall(), 4, engine=engine)

    sound, failed = run(1.0), run(-1.0)
    assert np.isfinite(sound.regret).all() and not sound.violations.any()
    assert np.isnan(failed.regret).all() and failed.violations.all()
