"""Confidence widths: with probability 1 - delta, |estimate - truth| <= w(x) for all x and t."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxbandit.elementary import may_fuse
from jaxbandit.estimation.ridge import Prediction, Ridge
from jaxbandit.numerics import sqrt


class Confidence(NamedTuple):
    """The constants of a confidence width."""

    tight: bool
    delta: Array
    regularization: Array
    noise: Array
    norm_bound: Array
    feature_bound: Array
    horizon: Array
    dimension: int

    def radius(self, ridge: Ridge) -> Array:
        """The radius of an ellipsoid in the norm of G that holds the true parameter."""
        return self._noise_radius(ridge) + jnp.sqrt(self.regularization) * self.norm_bound

    @may_fuse
    def width(self, ridge: Ridge, prediction: Prediction) -> Array:
        """w(x): beta |x|_(G^-1) for the paper's, rho |x|_(G^-1) + lam S ||G^-1 x|| if tight."""
        deviation = sqrt(prediction.variance)
        if prediction.bias_squared is None:
            return self.radius(ridge) * deviation
        bias = sqrt(prediction.bias_squared)
        return self._noise_radius(ridge) * deviation + self.norm_bound * bias

    def _noise_radius(self, ridge: Ridge) -> Array:
        if ridge.log_det is not None:
            return self.noise * jnp.sqrt(ridge.log_det.value - 2 * jnp.log(self.delta))
        growth = 1 + self.horizon * self.feature_bound**2 / self.regularization
        # With d = 1 the paper's beta would be narrower than the bound that it cites.
        dimension = max(self.dimension, 2)
        return self.noise * jnp.sqrt(dimension * (jnp.log(growth) - jnp.log(self.delta)))
