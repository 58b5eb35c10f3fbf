"""The gradient search against a dense grid, and alone in six dimensions.

python -m benchmarks.continuous_search
"""

import dataclasses

import equinox as eqx
import jax.numpy as jnp
import numpy as np

import jaxbandit as jb
from jaxbandit.actions import Continuous, Fourier, Neural

HORIZON, TRIALS = 20_000, 16


class Gridded(Continuous):
    """The same two-dimensional set, searched by trying every point of a grid."""

    points: int = eqx.field(default=151, static=True, kw_only=True)

    def maximize(self, search, estimate, index, allowed):
        side = np.linspace(0, 1, self.points)
        grid = np.stack(np.meshgrid(side, side), axis=-1).reshape(-1, 2)
        positions = jnp.concatenate([self.nearest_positions(), jnp.asarray(grid, float)])
        belief = estimate.at(self.locate(None, positions))
        best = jnp.argmax(jnp.where(allowed(belief), index(belief), -jnp.inf))
        return self.to_action(None, positions[best]), search


def on_grid(env, points=151):
    """`env`, with the same optimum and constants, but maximised over a grid."""
    box = env.actions
    return dataclasses.replace(
        env, actions=Gridded(box.feature_map, box.low, box.high, points=points)
    )


def random_features(kind, inputs):
    """Four random features of an action in [-1, 1]^inputs, from the safe action 0."""
    actions = Continuous(kind.random(inputs, 4), -np.ones(inputs), np.ones(inputs))
    theta, gamma, start = [0.5, 0.5, -0.5, 0.5], [0.6, 0.2, -0.3, 0.6], np.zeros(inputs)
    threshold = gamma @ actions.safe_features(start) + 0.15
    return jb.envs.SafeLinear(
        actions, theta, gamma, threshold, 0.01, safe_action=start, norm_bound=1
    )


def main():
    problems = {
        "driving": jb.instances.driving(),
        "Fourier, 2 inputs": random_features(Fourier, 2),
        "neural, 2 inputs": random_features(Neural, 2),
        "neural, 6 inputs": random_features(Neural, 6),
    }
    print("| problem | width | optax | 151 x 151 grid | ratio | violations |")
    print("| --- | --- | --- | --- | --- | --- |")
    for name, env in problems.items():
        for confidence, regularization in (("paper", 1), ("tight", 1e-4)):
            agent = jb.agents.NCSLUCB(confidence=confidence, regularization=regularization)
            result = jb.simulate(agent, env, HORIZON, TRIALS, progress=False)
            climbed, versus = float(result.regret[:, -1].mean()), "|"
            if len(env.actions.low) == 2:
                grid = float(
                    jb.simulate(agent, on_grid(env), HORIZON, TRIALS, progress=False)
                    .regret[:, -1]
                    .mean()
                )
                versus = f"{grid:,.0f} | {climbed / grid:.3f}"
            violations = int(result.violations[:, -1].sum())
            print(
                f"| {name} | {confidence} | {climbed:,.0f} | {versus} | {violations} |", flush=True
            )


if __name__ == "__main__":
    main()
