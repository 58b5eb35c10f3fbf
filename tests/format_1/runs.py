"""The runs whose files in this folder were written by release 0.1.0, on JAX 0.12.2.

Never write those files again: they stand for the ones that users have. `write.py` shows how they
were made. This file must stay runnable by that release.
"""

from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pandas as pd

import jaxbandit as jb

try:
    from jaxbandit.facts.mdp import Episode
except ImportError:
    from jaxbandit.problems.mdp import Episode

FOLDER = Path(__file__).parent
ARMS = np.array([[0.1, 0, 0], [0, 0.4, 0.1], [0.8, 0, 0], [0, 0.7, 0.3], [0.2, 0.2, 0.9]])
THETA, GAMMA = np.array([0.5, 0.6, 0.4]), np.array([0.7, 0.1, 0.6])
LIVE_ROUNDS = 12
A = jb.agents


class Curious(A.SafeAgent):
    def index(self, problem, belief, now):
        return belief.reward + 3 * belief.width / jnp.maximum(belief.norm, 0.01)


class Counting(jb.Agent):
    """A user's wrapper, which keeps another agent's state between two counts of its own."""

    inner: jb.Agent

    def init(self, problem, key):
        inner = self.inner.init(problem, key)
        return {"acts": jnp.int32(0), "inner": inner, "updates": jnp.int32(0)}

    def act(self, problem, state, now):
        action, inner = self.inner.act(problem, state["inner"], now)
        return action, state | {"acts": state["acts"] + 1, "inner": inner}

    def update(self, problem, state, now, action, feedback):
        inner = self.inner.update(problem, state["inner"], now, action, feedback)
        return state | {"inner": inner, "updates": state["updates"] + 1}


def _safe_env(**more):
    return jb.envs.SafeLinear(ARMS, THETA, GAMMA, threshold=0.6, noise=0.05, norm_bound=1, **more)


def _small_env():
    means = THETA / 10, GAMMA / 10
    return jb.envs.SafeLinear(ARMS / 100, *means, threshold=6e-4, noise=5e-5, norm_bound=0.1)


def _linear_env():
    return jb.envs.ConservativeLinear(ARMS, THETA, baseline=2, alpha=0.2, noise=0.05)


def _arms(means, baseline):
    return jb.envs.ConservativeArms(means, baseline=baseline, alpha=0.3, noise=0.2)


def _cases(**options):
    x = np.linspace(-1, 1, 9)
    table = pd.DataFrame({"x": x, "old": 0.5 + 0.1 * x, "new": 0.7 - 0.2 * x})
    columns = {"features": ["x"], "rewards": ["old", "new"], "baseline": "old"}
    return jb.data.conservative_replay(table, **columns, alpha=0.5, **options)


EXPERIMENTS = {
    "safe": lambda: {
        "agent": {
            "ncs": jb.grid(A.NCSLUCB(confidence="tight"), iota=[0.1, 0.3]),
            "lts": A.SafeLTS(),
        },
        "env": _safe_env(),
    },
    "conservative": lambda: {
        "agent": {"ucb": A.ConservativeUCB(), "lcbce": A.LCBCE(A.UCB())},
        "env": jb.instances.five_arms(),
    },
    "mdp": lambda: {"agent": A.LCBCE(A.UCBVI()), "env": jb.instances.river_swim()},
    "own_agent": lambda: {"agent": Curious(), "env": _safe_env(), "engine": "scan"},
}
# These have no finished checkpoint. Only their last agent is interrupted, in its second chunk if
# there are more than `CHUNK` lanes.
CHUNK = 5
INTERRUPTED_LATE = {
    "clucb": lambda: {"agent": {"two": A.CLUCB2(), "one": A.CLUCB()}, "env": _linear_env()},
    "clucb2": lambda: {
        "agent": {"inside": A.LCBCE(A.CLUCB()), "two": A.CLUCB2()},
        "env": _linear_env(),
    },
    "unknown_baseline": lambda: {
        "agent": {
            "inside": A.LCBCE(A.ConservativeUCB()),
            "wrapped": Counting(A.ConservativeUCB(known_baseline=False)),
        },
        "env": jb.across([_arms([0.5, 0.8, 0.3], 0), _arms([0.2, 0.9, 0.6], 2)]),
    },
    "data": lambda: {"agent": A.NCSLUCB(), "env": _doses()},
    "contexts": lambda: {"agent": A.LCBCE(A.LinUCB()), "env": _cases()},
    "safe_action": lambda: {"agent": A.NCSLUCB(), "env": _safe_env(safe_action=ARMS[0])},
    "small_units": lambda: {"agent": A.NCSLUCB(), "env": _small_env()},
    "instances": lambda: {
        "agent": jb.grid(A.UCB(), delta=[0.01, 0.5]),
        "env": jb.across(
            {"low": jb.instances.five_arms(noise=0.1), "high": jb.instances.five_arms()}
        ),
        "keep_states": False,
    },
}


def simulate(name, **options):
    given = {"horizon": 200, "trials": 3, "seed": 11, "checkpoints": 4}
    return jb.simulate(**(EXPERIMENTS | INTERRUPTED_LATE)[name]() | given | options)


def _doses(**options):
    table = pd.DataFrame({"mg": [0, 50, 400], "relief": [1, 2, 9], "harm": [0.1, 0.15, 0.5]})
    columns = {"features": ["mg"], "reward": "relief", "cost": "harm"}
    columns |= options
    return jb.data.safe(table, **columns, noise=0.1, cost_noise=0.01, threshold=0.3, safe_arm=0)


_FACTS = {"noise": 0.05, "norm_bound": 1}
_SUPPLIED = jb.live.Supplied(list("abcde"), size=3, bound=1)
_BASELINE = {"baseline": 2, "baseline_value": 0.4, "alpha": 0.5}


def _linear_run(agent, alpha):
    return jb.live.conservative(agent, ARMS, 100, **_BASELINE | {"alpha": alpha}, **_FACTS)


def small_run(actions):
    return jb.live.safe(A.NCSLUCB(), actions, 100, threshold=0.6, noise=0.05, norm_bound=100)


# How each kind of live run starts, and what `act` is given.
LIVE = {
    "safe": (lambda: jb.live.safe(A.NCSLUCB(), ARMS, 100, threshold=0.6, **_FACTS), {}),
    "safe_contexts": (
        lambda: jb.live.safe(A.SafeLTS(), _SUPPLIED, 100, threshold=0.6, seed=3, **_FACTS),
        {"context": ARMS},
    ),
    "linear": (lambda: jb.live.linear(A.LinUCB(), ARMS, 100, dtype="float64", **_FACTS), {}),
    "conservative_arms": (
        lambda: jb.live.conservative(
            A.LCBCE(A.UCB()), list("abcde"), 100, baseline="c", baseline_value=0.4, alpha=0.5
        ),
        {},
    ),
    "conservative_linear": (
        lambda: jb.live.conservative(
            A.CLUCB(), ARMS, 100, baseline=2, baseline_value=0.4, alpha=0.5, **_FACTS
        ),
        {},
    ),
    "conservative_contexts": (
        lambda: jb.live.conservative(
            A.LCBCE(A.LinUCB()), _SUPPLIED, 100, baseline_value=0.4, alpha=0.5, **_FACTS
        ),
        {"context": ARMS, "baseline": "c"},
    ),
    "like_data": (lambda: jb.live.like(A.LCLUCB(), _doses(), 100), {}),
    "mdp": (lambda: jb.live.Run(A.UCBVI(), jb.instances.river_swim().problem(100)), {}),
    "mdp_reduction": (
        lambda: jb.live.Run(A.LCBCE(A.UCBVI()), jb.instances.river_swim().problem(100)),
        {},
    ),
    "clucb_allowed": (lambda: _linear_run(A.CLUCB(), 0.9), {}),
    "clucb_refused": (lambda: _linear_run(A.CLUCB(), 0.01), {}),
    "clucb2_allowed": (lambda: _linear_run(A.CLUCB2(), 0.9), {}),
    "clucb2_refused": (lambda: _linear_run(A.CLUCB2(), 0.01), {}),
    "unknown_baseline": (
        lambda: jb.live.conservative(A.ConservativeUCB(known_baseline=False), 5, 100, **_BASELINE),
        {},
    ),
    "safe_small": (lambda: small_run(ARMS / 100), {}),
    "safe_action": (lambda: jb.live.like(A.NCSLUCB(), _safe_env(safe_action=ARMS[0]), 100), {}),
}


def finish_round(name, run):
    """Give made-up feedback on the pending action, and ask for the next one."""
    if name.startswith("mdp"):
        steps = run.problem.episode_length
        states = (np.arange(steps + 1, dtype=np.int32) + run.rounds) % 2
        episode = states, np.ones(steps, np.int32), np.full(steps, 0.25, np.float32)
        run.update(feedback=Episode(*episode))
    elif name == "like_data":
        run.update(*[(1, 0.1), (2, 0.15), (9, 0.5)][run.pending])
    else:
        features = ARMS[run.labels.index(run.pending)]
        cost = features @ GAMMA if name.startswith("safe") else None
        run.update(features @ THETA + 0.01 * (-1) ** run.rounds, cost)
    return run.act(**LIVE[name][1])


def live_run(name, start=None):
    """A run with `LIVE_ROUNDS` rounds behind it, and an action that awaits feedback."""
    run = (start or LIVE[name][0])()
    run.act(**LIVE[name][1])
    for _ in range(LIVE_ROUNDS):
        finish_round(name, run)
    return run
