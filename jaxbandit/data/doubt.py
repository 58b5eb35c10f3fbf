"""How far the truth can be from a `Fit`, so that what agents are told covers it."""

from typing import NamedTuple

import numpy as np

DOUBT = 1e-6
"""The probability that any bound from the fits of one environment is false."""


class Error(NamedTuple):
    """The error of each arm's fitted mean is `spread @ z`, for a 1-sub-Gaussian vector z."""

    spread: np.ndarray

    def of_each(self, level: float) -> np.ndarray:
        """For each arm, a size that its error exceeds with probability at most `level`."""
        return np.linalg.norm(self.spread, axis=1) * np.sqrt(2 * np.log(2 / level))

    def of_map(self, matrix: np.ndarray, level: float) -> float:
        """A length that `matrix @ errors` exceeds with probability at most `level`.

        Reference: Hsu, Kakade and Zhang, "A tail inequality for quadratic forms of subgaussian
        random vectors", 2012.
        """
        variances, t = np.linalg.svdvals(matrix @ self.spread) ** 2, np.log(1 / level)
        tail = 2 * np.sqrt(t * variances @ variances) + 2 * t * variances.max()
        return float(np.sqrt(variances.sum() + tail))


def largest_deviation(estimate: float, freedom: int, level: float) -> float:
    """The largest sd of Gaussian noise that leaves a chance of `level` for so small an estimate."""
    from scipy.special import gammaincinv

    if not freedom:
        return np.inf
    return float(estimate * np.sqrt(freedom / (2 * gammaincinv(freedom / 2, level))))
