"""Checking each round's context and feedback, before an agent sees them."""

import math
from collections.abc import Hashable
from typing import Any

import jax
import numpy as np

from jaxbandit.actions import Contextual, Offer
from jaxbandit.data import columns
from jaxbandit.facts.base import StandardProblem, within
from jaxbandit.facts.conservative import BaselineOffer, ContextualProblem
from jaxbandit.facts.linear import LinearProblem, SafeProblem
from jaxbandit.facts.mdp import MDPProblem
from jaxbandit.fields import NumberRule
from jaxbandit.names import find
from jaxbandit.protocol import Context, Feedback, Problem
from jaxbandit.units import Units

_NUMBER, _COSTS, _TABLE = NumberRule(), NumberRule((0, 1)), NumberRule((2,))
_SLACK = 1 + 1e-6


def context_of(
    problem: Problem, labels: Any, units: Units, context: Any, available: Any, baseline: Any
) -> Context:
    """The round's context, in the form in which the simulator gives it to agents."""
    if (baseline is not None) != isinstance(problem, ContextualProblem):
        raise TypeError(
            "baseline, the baseline's arm in this round, must be given for a conservative problem "
            "with contexts, and for no other."
        )
    if isinstance(problem, LinearProblem) and isinstance(problem.actions, Contextual):
        features = units.features_to_agent(_features(context, labels, problem.actions.dimension))
        return _offer(problem, labels, features, available, baseline)
    if available is not None or (isinstance(problem, StandardProblem) and context is not None):
        raise TypeError(
            "The arms of this problem never change; leave out context and available. For "
            "arms that do, start with jb.live.Supplied."
        )
    return finite("context", context)


def _offer(
    problem: LinearProblem, labels: Any, features: Any, available: Any, baseline: Any
) -> Offer | BaselineOffer:
    offered: Any = np.ones(len(labels), bool) if available is None else _flags(available, labels)
    lengths = np.linalg.norm(features[offered], axis=1)
    if lengths.max() > problem.feature_bound * _SLACK:
        raise ValueError(
            f"context has a row of length {lengths.max():.6g}, above the bound of "
            f"{problem.feature_bound:.6g} that the widths rest on. Start again with a larger bound."
        )
    if isinstance(problem, SafeProblem):
        radius = np.min(problem.threshold) / problem.norm_bound
        if lengths.min() > radius * _SLACK:
            raise ValueError(
                f"context offers no arm known to be safe: none is within {radius:.6g} of the safe "
                "action. Offer the safe action in every round."
            )
    if baseline is None:
        return Offer(features, offered)
    if not offered[arm := find(baseline, labels, "arm")]:
        raise ValueError(f"baseline={baseline!r} is not available; offer it in every round.")
    return BaselineOffer(features, offered, np.asarray(arm, np.int32))  # type: ignore[arg-type]


def feedback_of(problem: Problem, units: Units, reward: Any, cost: Any) -> Feedback:
    """A bandit's feedback, in the agent's units."""
    if isinstance(problem, MDPProblem):
        raise TypeError("An MDP's feedback is a whole episode; pass it as update(feedback=...).")
    if reward is None:
        raise TypeError("reward is missing. If the round's feedback was lost, call cancel().")
    reward = _NUMBER.cast("reward", reward)
    cost = None if cost is None else _COSTS.cast("cost", cost)
    if not isinstance(problem, StandardProblem):
        return units.to_agent(reward, cost)
    if (shape := problem.cost_shape) is not None:
        if cost is None:
            raise TypeError("cost is missing; call update(reward, cost).")
        if cost.size != math.prod(shape):
            raise ValueError(
                f"cost must have an entry for each of the {math.prod(shape)} constraints; "
                f"got {cost.size}."
            )
        cost = cost.reshape(shape)
    elif cost is not None:
        raise TypeError("This problem has no cost constraint; leave cost out.")
    if (limits := problem.reward_limits) and not within(reward, limits):
        raise ValueError(
            f"reward must be within reward_range=({limits[0]:g}, {limits[1]:g}), "
            f"as no noise was given; got {reward}."
        )
    return units.to_agent(reward, cost)


def finite(name: str, tree: Any) -> Any:
    """A pytree as NumPy arrays, if all its numbers are finite."""
    tree = jax.tree.map(np.asarray, tree, is_leaf=lambda node: isinstance(node, list))
    if not all(x.dtype.kind in "biuf" and np.isfinite(x).all() for x in jax.tree.leaves(tree)):
        raise ValueError(f"{name} must hold only finite numbers; got {tree!r:.80}.")
    return tree


def _features(context: Any, labels: tuple[Hashable, ...], dimension: int) -> np.ndarray:
    wanted = f"a row for each of the {len(labels)} arms, with {dimension} features"
    if context is None:
        raise TypeError(f"context is missing; give this round's table, {wanted}.")
    if hasattr(context, "columns"):
        raise TypeError(
            "context must be an array, so that its order cannot change between rounds unseen. "
            "Pass frame.loc[arms, features].to_numpy()."
        )
    if (features := _TABLE.cast("context", context)).shape != (len(labels), dimension):
        raise ValueError(f"context must have {wanted}; got shape {features.shape}.")
    return features


def _flags(available: Any, labels: tuple[Hashable, ...]) -> np.ndarray:
    given = columns.listed(available)
    if all(isinstance(item, bool | np.bool_) for item in given):
        flags = np.array(given, bool)
    else:
        flags = np.isin(np.arange(len(labels)), [find(a, labels, "arm") for a in given])
    if len(flags) != len(labels) or not flags.any():
        raise ValueError(
            f"available must list one or more arms, or have True or False for all {len(labels)}."
        )
    return flags
