"""A sample of the random programs. Running their module tries any number of them."""

import contextlib

import numpy as np
import pytest

from tests.compiler.random_programs import Checker, difference, generate

SEEDS = range(16)


@pytest.fixture(scope="module")
def checker():
    with contextlib.closing(Checker()) as checker:
        yield checker


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_program_gives_the_bits_of_eager_jax(checker, seed):
    if report := checker.report(seed):
        pytest.fail(report, pytrace=False)


def test_the_sample_has_every_kind_of_control_flow():
    sources = "".join(generate(seed).source() for seed in SEEDS)
    for call in ("cond", "switch", "scan", "fori_loop", "while_loop", "vmap"):
        assert f"{call}(" in sources


def test_the_comparison_tells_zeros_apart_but_not_nans():
    assert difference(np.array([np.nan, 0.0]), np.array([-np.nan, 0.0])) is None
    assert difference(np.array([1.0, 0.0]), np.array([1.0, -0.0])).startswith("[1] is 0.0, not -0")
    assert difference(np.array([np.nan]), np.array([1.0]))
    assert difference(np.zeros(1, np.int32), np.zeros(1, np.int64))
