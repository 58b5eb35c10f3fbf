"""Settings for the tests and the doctests."""

import os

import jax
import matplotlib
import pytest
from matplotlib import pyplot

matplotlib.use("Agg")
jax.config.update("jax_numpy_rank_promotion", "raise")
jax.config.update("jax_numpy_dtype_promotion", "strict")
# The tests' processes share one card, if there is one.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


def pytest_addoption(parser):
    parser.addoption("--cuda", action="store_true", help="check the CUDA kernel against NumPy")


def pytest_configure(config):
    if config.getoption("cuda"):
        from tests import replay

        replay.KERNEL = "cuda"


@pytest.fixture(autouse=True)
def close_figures():
    """Figures are global, so one that stayed open would reach the process's next test."""
    yield
    pyplot.close("all")
