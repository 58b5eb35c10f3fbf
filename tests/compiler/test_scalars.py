"""Elementwise primitives agree with XLA, on corner cases and on random values."""

import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.interpreters import ad

from jaxbandit.compiler import interpreter
from jaxbandit.compiler.arithmetic import ELEMENTWISE
from jaxbandit.compiler.fma import fma
from jaxbandit.compiler.rule import Rule
from jaxbandit.engine.precision import precision
from tests.compiler.compare import THREADS, assert_agrees, fused

FLOATS = [
    0.0,
    -0.0,
    1,
    -1,
    0.5,
    -0.5,
    1.5,
    2.5,
    -2.5,
    1e-12,
    3e9,
    -3e9,
    1e30,
    np.inf,
    -np.inf,
    np.nan,
]
ROUNDED = ("asin", "acos", "atan", "sinh", "cosh", "asinh", "acosh", "atanh", "cbrt", "rsqrt")
EXACT_UNARY = ("neg", "abs", "sign", "square", "sqrt", "floor", "ceil", "is_finite")
BINARY = ("add", "sub", "mul", "div", "rem", "max", "min", "eq", "ne", "lt", "le", "gt", "ge")
BITWISE = ("shift_left", "shift_right_logical", "shift_right_arithmetic")


def pairs(values, dtype):
    return [
        np.array(column, dtype) for column in zip(*itertools.product(values, values), strict=True)
    ]


# For the primitives that `lax` has under another name, or that take other arguments.
CALLS = {
    "add_any": lambda a, b: ad.add_jaxvals_p.bind(a, b),
    "clamp": lambda a, b: lax.clamp(-0.5, a, b),
    "select_n": lambda a, b: lax.select_n(a < b, a, b),
    "integer_pow": lambda a, b: a**3,
    "convert_element_type": lambda a, b: a.astype("int32"),
    "bitcast_convert_type": lambda a, b: a.view("int32"),
    **dict(
        zip(("and", "or", "xor"), (lax.bitwise_and, lax.bitwise_or, lax.bitwise_xor), strict=True)
    ),
    "not": lambda a, b: ~a,
}
ON_INTEGERS = (*BITWISE, "and", "or", "xor", "not", "population_count")


def call(name, a, b):
    if name in CALLS:
        return CALLS[name](a, b)
    return getattr(lax, name)(
        *((a, b) if name in (*BINARY, *BITWISE, "atan2", "nextafter") else (a,))
    )


@pytest.mark.parametrize("name", [name for name in ELEMENTWISE if name != "fma"])
def test_every_rule_in_the_table_is_run_and_agrees(name, monkeypatch):
    """A new rule is tested as soon as it is in the table, and fails here until it has a call."""
    rule, used = interpreter.RULES[name], []

    def bind(self, op):
        used.append(self is rule)
        return original(self, op)

    original = Rule.bind
    monkeypatch.setattr(Rule, "bind", bind)
    if name in ON_INTEGERS:
        values = pairs([-9, 0, 3, 12], "int32")
    else:
        values = pairs([-2.5, -0.25, 0.75, 1.5, 3.25, np.inf], "float32")
    exact = name not in (*ROUNDED, "atan2")
    assert_agrees(functools.partial(call, name), *values, rtol=0 if exact else 1e-6)
    assert any(used), "the program never reached the rule"


def test_fma_rounds_once():
    """XLA has no such primitive. With two roundings this would be 0."""
    x = np.float32([1 + 2**-12])
    assert fused(lambda x: fma(x, x, -1 - 2**-11), [x])[0] == 2**-24


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_float_arithmetic_is_exact(dtype):
    def function(a, b):
        return (
            [getattr(lax, name)(a) for name in EXACT_UNARY],
            [getattr(lax, name)(a, b) for name in BINARY if name != "rem"],
            [lax.round(a), jnp.round(a), jnp.maximum(a, 1), jnp.minimum(0, a)],
            [lax.clamp(-jnp.abs(b), a, jnp.abs(b))],
            [a.astype(kind) for kind in ("int32", "uint32", "int8", "bool", "float32")],
            jax.grad(lambda x: x * x + x)(jnp.floor(jnp.clip(a, -9, 9))),
        )

    # XLA flushes subnormal results to zero, and the fused engine keeps them.
    with precision(dtype):
        subnormal = np.finfo(dtype).tiny
        assert_agrees(function, *pairs(FLOATS, dtype), targets=(None, THREADS), atol=subnormal)


@pytest.mark.parametrize("dtype", ["int8", "int32", "uint32", "int64", "uint64"])
def test_integers_wrap_and_never_trap(dtype):
    info = np.iinfo(dtype)
    values = [0, 1, 2, 7, info.bits - 1, info.bits, 100, info.max, info.min]

    def function(a, b):
        return (
            [getattr(lax, name)(a, b) for name in BINARY + BITWISE],
            [a & b, a | b, a ^ b, ~a, -a, jnp.abs(a), lax.sign(a), a**3, a // b, a % b],
            [lax.population_count(a), lax.select_n((a & 1).astype("int32") * 2, a, b, a + b)],
            [a.astype(kind) for kind in ("float32", "float64", "int16", "uint64", "bool")],
        )

    with precision("float64"):
        values += [-1, -7] if info.min else []
        assert_agrees(function, *pairs(values, dtype), targets=(None, THREADS))


def test_booleans():
    @jax.numpy_dtype_promotion("standard")
    def function(a, b):
        return a & b, a | b, a ^ b, ~a, a == b, a < b, jnp.maximum(a, b), a * 1.5, a + 1

    assert_agrees(function, *pairs([False, True], bool), targets=(None, THREADS))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_functions_from_the_c_library(dtype):
    def function(a, b):
        return [
            *(getattr(lax, name)(a) for name in ROUNDED),
            lax.atan2(a, b),
            jax.grad(jnp.tanh)(a / 4),
            a**-2,
            a**5,
            lax.rem(a, b),
            lax.nextafter(a, b) - a,
        ]

    with precision(dtype):
        values = pairs([0.25, -0.75, 1.5, 3.25, np.inf, np.nan], dtype)
        assert_agrees(function, *values, rtol=100 * np.finfo(dtype).eps)
