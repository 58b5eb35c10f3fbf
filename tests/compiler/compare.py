"""Runs a plain JAX function through the fused compiler and through XLA."""

import jax
import numpy as np

from jaxbandit.compiler import GPU, Card, Function, host_target
from tests.compiler.simulator import simulated_card

THREADS = GPU


def fused(function, arguments, per_lane=None, target=None):
    per_lane = per_lane or [True] * len(arguments)
    pairs = list(zip(arguments, per_lane, strict=True))
    jaxpr = jax.make_jaxpr(function)(*(x[0] if own else x for x, own in pairs))
    compiled, lanes = Function(jaxpr, per_lane), next(len(x) for x, own in pairs if own)
    if target is not THREADS:
        return compiled.executable(target or host_target())(arguments, lanes)
    with simulated_card():
        results = compiled.executable(GPU)(arguments, lanes, [Card.at(0)])
    return list(map(np.asarray, results))


def assert_agrees(function, *arguments, per_lane=None, targets=(None,), rtol=0.0, atol=0.0):
    axes = [0 if own else None for own in per_lane or [True] * len(arguments)]
    # On a GPU, XLA divides approximately.
    with jax.default_device(jax.devices("cpu")[0]):
        expected = jax.tree.leaves(jax.jit(jax.vmap(function, axes))(*arguments))
    for target in targets:
        results = fused(function, arguments, per_lane, target)
        for n, (got, want) in enumerate(zip(results, expected, strict=True)):
            assert got.dtype == want.dtype
            if got.dtype.kind == "f":
                np.testing.assert_allclose(got, want, rtol, atol, err_msg=f"result {n}")
            else:
                np.testing.assert_array_equal(got, want, err_msg=f"result {n}")
