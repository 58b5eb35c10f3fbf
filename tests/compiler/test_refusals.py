"""The compiler refuses what it does not understand, and says what that is."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from jaxbandit.compiler import (
    Function,
    UnfusableError,
    cpu,
    host_target,
    interpreter,
    lowering,
)
from jaxbandit.compiler.rule import Rule
from jaxbandit.compiler.values import I32, convert
from tests.compiler import test_arrays
from tests.compiler.compare import THREADS, fused

ONES = np.ones((2, 3, 3), np.float32)


def everything(a, v, i):
    key = jax.random.key(i)
    return (
        [f(a, v, i) for f in (test_arrays.views, test_arrays.reductions, test_arrays.indexing)],
        (test_arrays.loops(a, v, i), jnp.exp(v), jax.nn.relu(v), jnp.linalg.solve(a[:, 1:], v[1:])),
        (jax.random.gamma(key, v), jax.random.uniform(jax.random.split(key)[0]), v**3),
    )


def equations(jaxpr):
    for equation in jaxpr.eqns:
        yield equation
        if equation.primitive.name == "jit":
            yield from equations(equation.params["jaxpr"].jaxpr)


def test_any_primitive_with_an_unknown_parameter_is_refused():
    jaxpr = jax.make_jaxpr(everything)(np.ones((3, 4), "f"), np.ones(4, "f"), 1)
    Function(jaxpr, [True] * 3).kernel(host_target())
    by_name = {equation.primitive.name: equation for equation in equations(jaxpr.jaxpr)}
    assert len(by_name) > 50
    for name, equation in by_name.items():
        alone = jax.extend.core.Jaxpr(
            [],
            list({id(v): v for v in equation.invars if not hasattr(v, "val")}.values()),
            equation.outvars,
            [equation.replace(params=equation.params | {"novelty": None})],
            debug_info=jaxpr.jaxpr.debug_info._replace(arg_names=None, result_paths=None),
        )
        function = Function(jax.extend.core.ClosedJaxpr(alone, []), [True] * len(alone.invars))
        with pytest.raises(UnfusableError, match=f"'{name}' with novelty=None"):
            function.kernel(host_target())


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (jnp.linalg.eigvalsh, "'eigh'"),
        (lambda a: jax.debug.print("{}", a), "debug"),
        (lambda a: a.astype(jnp.float16) * 2, "float16"),
        (lambda a: lax.reshape(a, (9,), dimensions=(1, 0)), "dimensions"),
        (lambda a: a.at[0].apply(jnp.sin), "update_jaxpr"),
        (lambda a: jnp.dot(a, a, precision="BF16_BF16_F32"), "precision"),
        (lambda a: lax.bitcast_convert_type(a, jnp.uint8), "another width"),
        (lambda a: jax.random.uniform(jax.random.key(a.astype(int)[0, 0], impl="rbg")), "rbg"),
    ],
)
def test_what_cannot_be_compiled_is_named(function, reason):
    with pytest.raises(UnfusableError, match=reason):
        fused(function, [ONES])


def test_the_old_order_of_random_draws_is_refused():
    with jax.threefry_partitionable(False), pytest.raises(UnfusableError, match="partitionable"):
        fused(jax.random.uniform, [np.ones((3, 2), np.uint32)])


def test_the_c_library_is_refused_on_a_gpu_alone():
    np.testing.assert_allclose(fused(jnp.arctan, [ONES])[0], np.pi / 4, rtol=1e-6)
    with pytest.raises(UnfusableError, match="atan"):
        fused(jnp.arctan, [ONES], target=THREADS)


@pytest.mark.parametrize("size", [3, 50])
@pytest.mark.parametrize(
    ("table", "name", "rule", "reason"),
    [
        (
            interpreter.RULES,
            "abs",
            lambda a: convert(a, I32),
            "gives int32 where JAX gives float32",
        ),
        (interpreter.RULES, "rev", lambda arrays, result, a, *, dimensions: 1 / 0, "ZeroDivision"),
        (
            lowering._EXPANSIONS,
            "cumsum",
            lambda a, *, axis, reverse: a > 0,
            r"float32\[.*gives bool",
        ),
    ],
)
def test_a_faulty_rule_is_caught(table, name, rule, reason, size, monkeypatch):
    monkeypatch.setitem(table, name, Rule(rule))
    with pytest.raises(UnfusableError, match=reason):
        fused(lambda a: jnp.cumsum(jnp.abs(a[::-1])), [np.ones((2, size), np.float32)])


def test_code_that_llvm_rejects_is_refused(monkeypatch):
    monkeypatch.setattr(cpu, "entry_point", lambda parameters: "nonsense")
    with pytest.raises(UnfusableError, match="the compiler failed on it"):
        fused(jnp.abs, [ONES])
