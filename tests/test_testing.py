"""`jaxbandit.testing` passes sound classes and names the fault in others."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxbandit as jb
from jaxbandit.engine.fused import FusedEngine
from jaxbandit.testing import ProtocolError, check

ENV = jb.instances.two_axes(noise=0.1)
CALLS = itertools.count()


@pytest.fixture(autouse=True)
def users_promotion():
    """The classes here stand for users' mistakes, which JAX's default rules let through."""
    with jax.numpy_dtype_promotion("standard"):
        yield


class Greedy(jb.Agent):
    optimism: float = 1

    def init(self, problem, key):
        return {"totals": jnp.zeros(5), "counts": jnp.zeros(5, int)}

    def act(self, problem, state, now):
        return jnp.argmax((state["totals"] + self.optimism) / (state["counts"] + 1)), state

    def update(self, problem, state, now, action, feedback):
        totals = state["totals"].at[action].add(feedback.reward)
        return {"totals": totals, "counts": state["counts"].at[action].add(1)}


def changed(**methods):
    return type("Faulty", (Greedy,), methods)()


def test_a_sound_agent_passes_and_is_fused():
    assert check(Greedy(), ENV) == ("fused", "")


def test_an_agent_that_cannot_be_fused_passes_with_the_reason():
    def act(self, problem, state, now):
        return jnp.argmax(jnp.fft.fft(state["totals"]).real), state

    report = check(changed(act=act), ENV)
    assert report.engine == "scan" and "fft" in report.reason


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        ({"act": lambda s, p, state, now: (0 if now.t < 3 else 1, state)}, "jnp.where"),
        ({"act": lambda s, p, state, now: (np.argmax(np.array(state["totals"])), state)}, "NumPy"),
        ({"act": lambda s, p, state, now: ((now.t + next(CALLS)) % 5, state)}, "not pure"),
        (
            {"init": lambda s, p, key: Greedy.init(s, p, key) | {"totals": np.random.rand(5)}},
            "not pure",
        ),
        ({"act": lambda s, p, state, now: now.t % 5}, r"act must return \(action, state\)"),
        ({"update": lambda s, p, state, *_: None}, "update returned a state of the form"),
        (
            {"update": lambda s, p, state, *_: state | {"counts": state["counts"] + 0.5}},
            r"state\['counts'\] from int32\[5\] into float32\[5\]",
        ),
        (
            {"update": lambda s, p, state, *_: state | {"totals": state["totals"] / 0}},
            r"state\['totals'\] became NaN",
        ),
    ],
)
def test_a_faulty_agent_is_explained(methods, message):
    with pytest.raises(ProtocolError, match=message):
        check(changed(**methods), ENV)


def test_text_in_a_field_that_is_not_static():
    class Named(Greedy):
        mode: str = "eager"

    with pytest.raises(ProtocolError, match="static=True"):
        check(Named(), ENV)


def test_dependence_on_the_batch_is_caught():
    def act(self, problem, state, now):
        def batch_size(totals):
            return np.full(totals.shape[:-1], totals.size // 5 % 4, np.int32)

        shape = jax.ShapeDtypeStruct((), np.int32)
        return jax.pure_callback(
            batch_size, shape, state["totals"], vmap_method="expand_dims"
        ), state

    with pytest.raises(ProtocolError, match="alone differs"):
        check(changed(act=act), ENV)


def test_a_faulty_environment_is_explained():
    class Drifting(jb.Environment):
        def problem(self, horizon):
            return jb.Problem(horizon)

        def draws(self):
            return jb.Draws(normal=1)

        def init(self):
            return jnp.zeros(())

        def step(self, state, action, noise):
            means = state + noise.normal
            return jb.Outcome(jb.Feedback(means[0]), jnp.zeros(()), jnp.bool_(False)), means

    with pytest.raises(ProtocolError, match=r"Drifting.step turned state from float32\[\] into"):
        check(Greedy(), Drifting())


def plant(monkeypatch, fault, trials):
    """Have the fused engine return `fault(carry, record)` for its first `trials` trials."""
    advance = FusedEngine.advance

    def faulty(*arguments):
        right = jax.tree.map(np.asarray, advance(*arguments))
        return jax.tree.map(
            lambda wrong, right: np.concatenate([wrong[:trials], right[trials:]]),
            fault(*right),
            right,
        )

    monkeypatch.setattr(FusedEngine, "advance", faulty)


def grown(tree):
    return jax.tree.map(lambda values: values + 1, tree)


class Counted(jb.envs.SafeLinear):
    def init(self):
        return jnp.zeros(())

    def step(self, state, action, noise):
        return super().step(None, action, noise)[0], state + 1

    def metrics(self, state):
        return {"rounds": state}


COUNTED = Counted(ENV.actions, ENV.theta, ENV.gamma, ENV.threshold, ENV.noise)


@pytest.mark.parametrize("part", ["regret", "violations", "metrics", "pulls", "agent", "env"])
def test_a_disagreement_between_engines_is_named(part, monkeypatch):
    def fault(carry, record):
        if part in record._fields:
            return carry, record._replace(**{part: grown(getattr(record, part))})
        return carry._replace(**{part: grown(getattr(carry, part))}), record

    plant(monkeypatch, fault, trials=8)
    with pytest.raises(ProtocolError, match=f"disagree in most trials, in [^.]*{part}"):
        check(Greedy(), COUNTED)


def test_a_few_trials_may_take_another_path(monkeypatch):
    plant(monkeypatch, lambda *results: grown(results), trials=2)
    assert check(Greedy(), COUNTED).engine == "fused"


def test_what_rests_on_magnified_rounding_is_not_compared(monkeypatch):
    def update(self, problem, state, now, action, feedback):
        # The logistic map doubles an error in every round.
        x = state["totals"] + 0.1 * jnp.tanh(feedback.reward) * (now.t == 1)
        return state | {"totals": 4 * jnp.abs(x) * (1 - jnp.abs(x))}

    def act(self, problem, state, now):
        return 1, state

    def nudged(carry, record):
        totals = carry.agent["totals"] * np.float32(0.99)
        return carry._replace(agent=carry.agent | {"totals": totals}), record

    plant(monkeypatch, nudged, trials=8)
    assert check(changed(act=act, update=update), ENV).engine == "fused"


def test_the_rounding_error_in_a_sum_is_not_compared():
    agent, env = jb.agents.NCSLUCB(confidence="tight"), jb.instances.random_star_convex(3)
    assert check(agent, env).engine == "fused"
