"""What safe agents must be told so that it covers bounded outcomes and the errors of fits."""

import dataclasses
from typing import Any

import numpy as np

from jaxbandit.data.doubt import DOUBT, Error
from jaxbandit.data.sources import Source
from jaxbandit.data.units import InUserUnits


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
    step = np.maximum(room - offset, room / 10) / slope
    # Any constant is valid. This one lets agents take the longest first step.
    constant = np.sqrt(offset * step / slope)[step.argmin()]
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
