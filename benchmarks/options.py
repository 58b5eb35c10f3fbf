"""What metrics, trajectories and failed assumptions cost: `python -m benchmarks.options`."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np

import jaxbandit as jb
from benchmarks import measure, problems

AGENT = jb.agents.NCSLUCB(nu=10)
# Arms, dimensions and rounds.
SIZES = (5, 2, 100_000), (64, 8, 10_000)
TRIALS = 1000


def options(env: jb.envs.SafeLinear) -> Iterator[tuple[str, jb.Environment, dict[str, Any]]]:
    """A name, an environment and further arguments of `simulate`."""
    envs, changed = jb.envs, lambda **fields: dataclasses.replace(env, **fields)
    arms = np.random.default_rng(0).integers(len(env.actions.arms), size=10_000)
    played = env.actions.arms[arms]
    yield "plain", env, {}
    yield "three sums", env, {"metrics": ["violation_size", "cost", "reward"]}
    yield "two readings", env, {"metrics": ["certified_arms", "cost_error"]}
    yield "first_certified", env, {"metrics": ["first_certified"]}
    yield "10 trajectories", env, {"trajectories": 10}
    yield "cost_noise", changed(cost_noise=0.02), {}
    yield "StudentT", changed(distribution=envs.StudentT(3), assumed_noise=env.noise), {}
    yield "nonlinear_cost", changed(nonlinear_cost=lambda x: 0.1 * x[0] ** 2), {}
    yield "Drifting", envs.Drifting(env, {"gamma": 0.9 * env.gamma}, duration=5000), {}
    yield "Delayed by 10", envs.Delayed(env, 10), {}
    yield "Delayed by 1,000, in batches of 500", envs.Delayed(env, 1000, batch=500), {}
    logged = envs.Logged(env, arms=arms, rewards=played @ env.theta, costs=played @ env.gamma)
    yield "Logged, 10,000 rows", logged, {}


def main() -> None:
    """Print each option's warm time as a multiple of the plain run's."""
    columns = []
    for count, dimension, horizon in SIZES:
        seconds = {
            name: measure.best_of(
                3,
                lambda e=env, h=horizon, o=more: jb.simulate(
                    AGENT, e, h, TRIALS, progress=False, **o
                ),
            )
            for name, env, more in options(problems.finite(count, dimension))
        }
        columns.append({name: taken / seconds["plain"] for name, taken in seconds.items()})
    header = [f"{count} x {dimension}" for count, dimension, _ in SIZES]
    rows = [[name, *(column[name] for column in columns)] for name in columns[0]]
    print(measure.hardware(), measure.table(["", *header], rows[1:]), sep="\n\n")


if __name__ == "__main__":
    main()
