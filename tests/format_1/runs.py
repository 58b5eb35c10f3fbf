"""The runs whose files in this folder were written by release 0.1.0, on JAX 0.12.2.

Never write those files again: they stand for the ones that users have. `write.py` shows how they
were made.
"""

from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pandas as pd

import jaxbandit as jb

FOLDER = Path(__file__).parent
ARMS = np.array([[0.1, 0, 0], [0, 0.4, 0.1], [0.8, 0, 0], [0, 0.7, 0.3], [0.2, 0.2, 0.9]])
THETA, GAMMA = np.array([0.5, 0.6, 0.4]), np.array([0.7, 0.1, 0.6])
LIVE_ROUNDS = 12
A = jb.agents


class Curious(A.SafeAgent):
    def index(self, problem, belief, now):
        return belief.reward + 3 * belief.width / jnp.maximum(belief.norm, 0.01)


def _safe_env():
    return jb.envs.SafeLinear(ARMS, THETA, GAMMA, threshold=0.6, noise=0.05, norm_bound=1)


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


def simulate(name, **options):
    given = {"horizon": 200, "trials": 3, "seed": 11, "checkpoints": 4}
    return jb.simulate(**EXPERIMENTS[name]() | given | options)


def _doses():
    table = pd.DataFrame({"mg": [0, 50, 400], "relief": [1, 2, 9], "harm": [0.1, 0.15, 0.5]})
    columns = {"features": ["mg"], "reward": "relief", "cost": "harm"}
    return jb.data.safe(table, **columns, noise=0.1, cost_noise=0.01, threshold=0.3, safe_arm=0)


_FACTS = {"noise": 0.05, "norm_bound": 1}
_SUPPLIED = jb.live.Supplied(list("abcde"), size=3, bound=1)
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
}


def finish_round(name, run):
    """Give made-up feedback on the pending action, and ask for the next one."""
    if name == "mdp":
        steps = run.problem.episode_length
        states = (np.arange(steps + 1, dtype=np.int32) + run.rounds) % 2
        episode = states, np.ones(steps, np.int32), np.full(steps, 0.25, np.float32)
        run.update(feedback=jb.facts.mdp.Episode(*episode))
    elif name == "like_data":
        run.update(*[(1, 0.1), (2, 0.15), (9, 0.5)][run.pending])
    else:
        features = ARMS[run.labels.index(run.pending)]
        cost = features @ GAMMA if name.startswith("safe") else None
        run.update(features @ THETA + 0.01 * (-1) ** run.rounds, cost)
    return run.act(**LIVE[name][1])


def live_run(name):
    """A run with `LIVE_ROUNDS` rounds behind it, and an action that awaits feedback."""
    start, context = LIVE[name]
    run = start()
    run.act(**context)
    for _ in range(LIVE_ROUNDS):
        finish_round(name, run)
    return run
