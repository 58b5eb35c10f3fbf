"""Curves besides regret and violations, for `simulate(..., metrics=...)`."""

from collections.abc import Iterable, Mapping
from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxbandit.actions import Finite
from jaxbandit.beliefs import Belief
from jaxbandit.engine.recording import FirstRound, Metric, Played, Reading, Total
from jaxbandit.facts.linear import SafeProblem
from jaxbandit.fields import choose
from jaxbandit.numerics import norm

__all__ = ["FirstRound", "Played", "Reading", "Total"]


def _violation_size(played: Played) -> Array:
    return jnp.where(played.violated, jnp.maximum(played.excess, 0), 0)


def _mean_cost(played: Played) -> Array:
    return played.mean_cost


def _mean_reward(played: Played) -> Array:
    return played.mean_reward


def _positive_regret(played: Played) -> Array:
    return jnp.maximum(played.regret, 0)


def _certified_arms(played: Played) -> Array:
    arms = _arms(played, "certified_arms")
    certified = played.problem.certified(_with_costs(played, arms.believe(played.estimate)))
    return jnp.sum(certified & getattr(arms, "available", True), dtype=jnp.int32)


def _best_is_certified(played: Played) -> Array:
    _arms(played, "first_certified")
    belief = played.estimate.at(played.env.best_features(played.context))
    return played.problem.certified(_with_costs(played, belief))


def _cost_error(played: Played) -> Array:
    _require_costs(played, "cost_error")
    estimate, gamma = played.estimate, played.truth.gamma
    _with_costs(played, estimate.at(jnp.zeros(gamma.shape[-1])))
    return norm(estimate.gamma.reshape(gamma.shape) - gamma)


def _reward_error(played: Played) -> Array:
    return norm(played.estimate.theta - played.truth.theta)


BUILT_IN: dict[str, Metric] = {
    "violation_size": Total(_violation_size),
    "cost": Total(_mean_cost),
    "reward": Total(_mean_reward),
    "positive_regret": Total(_positive_regret),
    "certified_arms": Reading(_certified_arms),
    "first_certified": FirstRound(_best_is_certified),
    "cost_error": Reading(_cost_error),
    "reward_error": Reading(_reward_error),
}


def by_name(metrics: Any) -> dict[str, Metric]:
    """The metrics that the argument `metrics` asks for."""
    if metrics is None:
        return {}
    if isinstance(metrics, str | Mapping) or not isinstance(metrics, Iterable):
        metrics = [metrics]
    found: dict[str, Metric] = {}
    for item in metrics:
        for name, given in item.items() if isinstance(item, Mapping) else [(_name(item), item)]:
            if not isinstance(name, str):
                raise TypeError(f"metrics must be named with text; got the name {name!r:.60}.")
            if name in found and found[name] is not _metric(given):
                raise ValueError(f"metrics has two called {name!r}; name them in a dict.")
            found[name] = _metric(given)
    return found


def _metric(given: Any) -> Metric:
    if isinstance(given, Metric):
        return given
    return Reading(given) if callable(given) else BUILT_IN[choose("metrics", given, BUILT_IN)]


def _name(given: Any) -> str:
    function = given.function if isinstance(given, Metric) else given
    if not callable(function):
        return choose("metrics", given, BUILT_IN)
    if not (name := getattr(function, "__name__", "")).isidentifier():
        raise ValueError("metrics has a function without a name. Give a dict: {'name': function}.")
    return name


def _require_costs(played: Played, metric: str) -> None:
    if not isinstance(played.problem, SafeProblem):
        raise TypeError(
            f"The metric {metric!r} needs a cost constraint, which env "
            f"{type(played.env).__name__} does not have. Leave it out."
        )


def _arms(played: Played, metric: str) -> Finite:
    _require_costs(played, metric)
    if not isinstance(arms := played.problem.actions.given(played.context), Finite):
        raise TypeError(
            f"The metric {metric!r} needs a list of arms, which {type(arms).__name__} actions are "
            "not. Leave it out, or write a metric that reads played.estimate at points of your own."
        )
    return arms


def _with_costs(played: Played, belief: Belief) -> Belief:
    if belief.cost.size == 0:
        raise TypeError(
            f"agent {type(played.agent).__name__} ignores the costs, so it certifies and estimates "
            "none. Leave out the metrics that read them, or run that agent in a call of its own."
        )
    return belief
