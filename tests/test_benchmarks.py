"""The textbook baselines read the package's agents, so a change to those can break them."""

import jax
import numpy as np

from benchmarks import sweep


def test_every_agent_of_the_sweep_has_a_baseline():
    cases = {}
    for case in sweep.pairs(lambda most: min(most, 3), np.random.default_rng(0)):
        cases.setdefault((type(case.agent), type(case.env)), case)
    keys = jax.random.split(jax.random.key(0), 2)
    for case in cases.values():
        with jax.numpy_dtype_promotion("standard"):
            regret = jax.eval_shape(sweep.baseline(case, horizon=10), keys)
        assert regret.shape == (2,), case.name
