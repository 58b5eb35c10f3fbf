"""Whether the NCS-LUCB paper's assumptions hold for a problem, and what no safe agent can reach."""

import dataclasses
from typing import Any

import numpy as np

from jaxbandit.actions import Boxes, ContextTable, Finite, Segments
from jaxbandit.actions.pieces import Pieces
from jaxbandit.envs.safe.base import SafeEnvironment, expect_safe
from jaxbandit.envs.safe.linear import SafeLinear
from jaxbandit.facts.linear import feature_bound
from jaxbandit.theory.safe.geometry import TOLERANCE, Shape, shapes

# A ray always has a certified part, from which the rest of it can be reached.
_WITH_SHAPES = Finite, ContextTable, Segments, Boxes


@dataclasses.dataclass(frozen=True)
class Diagnosis:
    """What `diagnose` found."""

    epsilon: float
    """The largest epsilon: the direction of every action has one of length epsilon to tau / S."""
    iota: float
    """The largest iota: the best action has this much slack, or can be shortened to gain it."""
    obstacles: tuple[str, ...]
    """Why theorem 1 does not apply. It is empty if it does."""
    unsafe: tuple[Any, ...] | None
    """The arms that break a constraint: labels, or (context, arm) pairs; None without arms."""
    never_certified: tuple[Any, ...] | None
    """The safe arms that no amount of safe play can certify, in the same form."""

    @property
    def assumption_3(self) -> bool:
        """Whether the paper's local point assumption holds."""
        return self.epsilon > 0 and self.iota > 0


def diagnose(env: SafeEnvironment) -> Diagnosis:
    """Check a problem against assumption 3 and the other conditions of theorems 1 and 3.

    The answer is exact for arms, tables of contexts and rays. For segments and boxes, epsilon
    comes from a few hundred directions in each piece, so it can be too large. Several constraints
    are judged by the smallest threshold and the least slack. The constants are in the agents'
    units, and describe the linear model, `env.standard`. Nonlinear means get no lists of arms.

    >>> import jaxbandit as jb
    >>> found = diagnose(jb.instances.two_axes())
    >>> found.assumption_3, round(found.epsilon, 6), round(found.iota, 6), found.unsafe
    (True, 0.1, 0.1, (4,))
    """
    model = expect_safe(env).standard
    actions, theta, gamma = model.actions, model.theta, np.atleast_2d(model.gamma)
    contexts, threshold = shapes(actions), np.broadcast_to(model.threshold, len(gamma))
    bound = float(model.told_norm_bound)
    weights = getattr(actions, "weights", None)
    occurring = [shape for n, shape in enumerate(contexts) if weights is None or weights[n] > 0]

    longest = float(feature_bound(actions))
    epsilon = min(_epsilon(shape, threshold.min() / bound) for shape in occurring)
    iota = min(_iota(shape, theta, gamma, threshold) for shape in occurring)
    iota = min(iota, longest - epsilon) if iota > TOLERANCE else 0.0
    # The proof needs each action played to be at least epsilon long. A shorter arm loses to the
    # longer one on its ray only if its reward is not negative; in a continuum its bonus fades.
    arms = np.vstack([shape.corners for shape in occurring])
    short = np.linalg.norm(arms, axis=1) < epsilon - TOLERANCE
    trap = actions.reach() is None and (arms[short] @ theta < -TOLERANCE).any()
    faults = {
        "some action has no short action, known to be safe, in its direction": epsilon == 0,
        "the best safe action is on the threshold and cannot be shortened": iota == 0,
        "an arm shorter than epsilon has a negative reward": trap,
    }
    obstacles = env.false_assumptions + tuple(fault for fault, found in faults.items() if found)

    unsafe = never = None
    if isinstance(actions, Finite | ContextTable) and getattr(env, "nonlinear", None) is None:
        names: Any = actions.arm_labels
        if isinstance(actions, ContextTable):
            offered = map(tuple, np.argwhere(actions.offered).tolist())
            names = [name for name in offered if weights is None or weights[name[0]] > 0]
        breaks = (arms @ gamma.T > threshold + TOLERANCE).any(axis=1)
        stuck = ~breaks & ~certifiable(arms, gamma, threshold, bound)
        unsafe, never = (tuple(names[n] for n in np.flatnonzero(f)) for f in (breaks, stuck))
    return Diagnosis(float(epsilon), float(iota), obstacles, unsafe, never)


def cannot_leave_the_start(env: SafeLinear) -> bool:
    """Whether there are better safe actions than those known at first, and none can be certified.

    It is False for sets that a function defines, and for nonlinear means.
    """
    if env.nonlinear is not None or not isinstance(env.actions, _WITH_SHAPES):
        return False
    actions, gamma, bound = env.centered_actions, np.atleast_2d(env.gamma), env.told_norm_bound
    threshold = np.broadcast_to(env.threshold - env.units.cost_zero, len(gamma))
    if isinstance(actions, Pieces):
        (shape,), positions = shapes(actions), actions.nearest_positions()
        nearest = actions.locate(np.arange(len(positions)), positions)
        inside = bound * np.linalg.norm(nearest, axis=1) < threshold.min()
        if shape.sides[inside].any():
            return False
        arms = np.vstack([nearest, shape.probes()])[None]
        offered = np.ones(arms.shape[:2], bool)
    elif isinstance(actions, ContextTable):
        arms, offered = actions.features, actions.offered
    else:
        arms, offered = actions.fixed_arms[None], np.ones((1, len(actions.fixed_arms)), bool)
    start = offered & (bound * np.linalg.norm(arms, axis=-1) <= threshold.min() + TOLERANCE)
    safe = offered & (arms @ gamma.T <= threshold + TOLERANCE).all(axis=-1)
    best, at_first = (np.where(x, arms @ env.theta, -np.inf).max(axis=1) for x in (safe, start))
    if (best <= at_first + TOLERANCE).all():
        return False
    return not (certifiable(arms[offered], gamma, threshold, bound) & ~start[offered]).any()


def _epsilon(shape: Shape, radius: float) -> float:
    epsilon = radius
    for point in shape.probes():
        if (length := np.linalg.norm(point)) > TOLERANCE:
            low, high = shape.lengths(point / length)
            epsilon = min(epsilon, high[low <= radius + TOLERANCE].max(initial=0))
    return epsilon if epsilon > TOLERANCE else 0.0


def _iota(shape: Shape, theta: np.ndarray, gamma: np.ndarray, threshold: np.ndarray) -> float:
    best = shape.best(theta, gamma, threshold)
    slack, length = (threshold - gamma @ best).min(), np.linalg.norm(best)
    if length <= TOLERANCE:
        return slack
    # Walk back from the best action for as long as the pieces on its ray join up.
    nearest = length
    for low, high in sorted(zip(*shape.lengths(best / length), strict=True), reverse=True):
        if low < nearest <= high + TOLERANCE:
            nearest = low
    return max(slack, threshold.min() * (length / max(nearest, TOLERANCE) - 1))


def certifiable(arms: np.ndarray, gamma: Any, threshold: Any, bound: float) -> np.ndarray:
    """Which arms are certified once every certified arm has been played without end.

    The cost of an arm's part in the span of those is then known, and the rest is bounded by S.
    """
    lengths = np.linalg.norm(arms, axis=1)
    short = bound * lengths[:, None] <= threshold + TOLERANCE
    reached = short.all(axis=1)
    while True:
        known = arms @ (np.linalg.pinv(arms[reached], TOLERANCE) @ arms[reached])
        limit = known @ gamma.T + bound * np.linalg.norm(arms - known, axis=1, keepdims=True)
        grown = reached | (short | (limit < threshold - TOLERANCE)).all(axis=1)
        if (grown == reached).all():
            return reached
        reached = grown
