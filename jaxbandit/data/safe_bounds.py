"""What safe agents must be told so that it covers bounded outcomes and the errors of fits."""

import dataclasses
from typing import Any

import numpy as np

from jaxbandit.data.doubt import DOUBT, Error
from jaxbandit.data.features import solve, within_one
from jaxbandit.data.sources import Source
from jaxbandit.data.units import InUserUnits

# About how many standard errors the bounds from a fit allow for.
_ERRORS = 8


def shaped_by_fits(
    env: InUserUnits, costs: list[Source], coordinates: np.ndarray, home: int
) -> np.ndarray:
    """The same linear models, on features that are short where the fits show costs to be small.

    A bound on the parameters' length then passes much of what the log taught on to the agents.
    """
    size = coordinates.shape[1]
    shape = np.zeros((size, size))
    for cost, room in zip(costs, np.atleast_1d(env.threshold - env.safe_cost), strict=True):
        gamma = solve(coordinates, cost.means - cost.means[home])
        if cost.fit is None or np.isnan(cost.fit.residual_sd):
            spread = np.linalg.norm(gamma) * np.eye(size)
        else:
            errors = _ERRORS * cost.fit.residual_sd * (cost.spread - cost.spread[home])
            spread = np.column_stack([gamma, solve(coordinates, errors)])
        shape += spread @ spread.T / room**2
    # No direction may get so short that rewards along it cannot be learned.
    shape += 1e-3 * (np.trace(shape) or 1) * np.eye(size)
    return within_one(coordinates @ np.linalg.cholesky(shape))


def bounds(
    env: InUserUnits, sources: list[Source], stated: list[Any], coordinates: np.ndarray, home: int
) -> dict[str, Any]:
    """The fields to change in an `env` that took its `sources` as exact and Gaussian.

    Args:
        env, sources: The reward's source comes first, and then each cost's.
        stated: The noise that the user gave for each source, or None.
        coordinates: The features of the table's rows, which are 0 in the safe arm's row, `home`.
    """
    # Each fit bounds its noise and its parameter.
    level, pairs = DOUBT / (2 * len(sources)), list(zip(sources, stated, strict=True))
    fields: dict[str, Any] = {}
    if any(scales := [source.scale(noise, level) or 0 for source, noise in pairs]):
        fields["noise_bounds"] = scales
    if any(source.limits for source in sources):
        fields["limits"] = [source.limits or (0, 0) for source in sources]
    if any(errors := [source.error(noise, level) for source, noise in pairs]):
        fields |= _with_constant(env, errors, coordinates, home, level)
    return fields


def _with_constant(
    env: Any, errors: list[Error | None], coordinates: np.ndarray, home: int, level: float
) -> dict[str, Any]:
    """Add a constant feature, through which agents learn the errors of the safe arm's means.

    Feedback is measured from those means, so their errors would bias a regression without it.
    """
    lengths = np.linalg.norm(np.vstack([env.theta, env.gamma]), axis=1)
    # These map the errors of the means to those of the safe arm's, and of the parameter.
    at_home = np.eye(1, len(coordinates), home)
    inverse = np.linalg.pinv(coordinates)
    to_slopes = inverse - inverse.sum(axis=1, keepdims=True) * at_home

    def radii(matrix: np.ndarray) -> np.ndarray:
        return np.array([error.of_map(matrix, level) if error else 0 for error in errors])

    room = np.atleast_1d(env.threshold - env.safe_cost)
    slope = np.maximum((lengths + radii(to_slopes))[1:], env.norm_bound * env._cost_unit)
    offset = np.maximum(radii(at_home)[1:], room / 20)
    # Any constant is valid. The first allows the longest step at the start. The second adds little
    # to the bound, for when agents must learn the safe arm's cost before any step.
    at_once = np.sqrt(offset * np.maximum(room - offset, 0))
    constant = (np.where(offset < room / 2, at_once, 2 * offset) / slope)[(room / slope).argmin()]
    longest = np.hypot(1, constant)

    def extended(values: np.ndarray, last: float) -> np.ndarray:
        return np.concatenate([values, np.full((*values.shape[:-1], 1), last)], axis=-1)

    arms = extended(env.actions.arms, constant) / longest
    return {
        "actions": dataclasses.replace(env.actions, arms=arms),
        "theta": extended(env.theta, 0) * longest,
        "gamma": extended(env.gamma, 0) * longest,
        "length_bounds": (lengths + radii(np.vstack([to_slopes, at_home / constant]))) * longest,
    }
