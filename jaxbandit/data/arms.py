"""Environments from a table with a row for each arm."""

import dataclasses
from collections.abc import Hashable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandit.actions import Finite
from jaxbandit.actions.truth import Truth
from jaxbandit.data import columns
from jaxbandit.data.features import balanced_length, rescale, whiten, with_intercept
from jaxbandit.data.shares import menu, suggest_shares
from jaxbandit.data.sources import Source, noise_of, terms_of
from jaxbandit.data.units import InUserUnits
from jaxbandit.envs import ConservativeArms, ConservativeLinear, SafeLinear
from jaxbandit.envs.safe.base import hidden_of
from jaxbandit.facts import checks
from jaxbandit.facts.linear import SafeProblem
from jaxbandit.fields import NumberRule
from jaxbandit.names import find
from jaxbandit.numerics import matmul
from jaxbandit.protocol import Action, Context, Draws, Noise, Outcome
from jaxbandit.theory.safe.diagnosis import certifiable
from jaxbandit.theory.safe.geometry import TOLERANCE

_NOISE = NumberRule(bounds=(("at_least", 0),))
_BOUND = NumberRule(bounds=(("at_least", 1),))


class SafeArms(InUserUnits):
    """What `safe` returns: a `SafeLinear` problem, with fields and regret in the user's units."""

    actions: Finite  # type: ignore[misc]

    @property
    def standard(self) -> SafeLinear:
        length = self._length
        arms = self.actions.arms * length
        return self._standard_on(dataclasses.replace(self.actions, arms=arms), length)

    def truth(self) -> Truth:
        return self.standard.truth()

    def best_features(self, context: Context) -> Array:
        return self.standard.best_features(context)

    @property
    def arm_labels(self) -> tuple[Hashable, ...]:
        return self.actions.arm_labels

    def table(self) -> Any:
        """Each arm's mean reward and costs, and what a safe agent can make of it."""
        import pandas as pd

        arms, env = self.actions.arms, self.standard
        table = pd.DataFrame(
            {"reward": self.safe_reward + arms @ self.theta}, pd.Index(self.arm_labels, name="arm")
        )
        costs = (self.safe_cost + arms @ self.gamma.T).reshape(len(arms), -1)
        for n, cost in enumerate(costs.T):
            table[f"cost {n}" if self.gamma.ndim == 2 else "cost"] = cost
        features, gamma = env.actions.arms, np.atleast_2d(env.gamma)
        threshold = np.atleast_1d(env.threshold)
        table["safe"] = (features @ gamma.T <= threshold[None] + TOLERANCE).all(axis=1)
        table["certified_at_start"] = np.linalg.norm(arms, axis=1) <= self._safe_share
        table["certifiable"] = certifiable(features, gamma, threshold, env.norm_bound)
        return table

    def problem(self, horizon: Any) -> SafeProblem:
        bound = self._reward_bound(matmul(self.actions.arms, self.theta))
        return dataclasses.replace(self.standard.problem(horizon), reward_bound=bound)

    def draws(self) -> Draws:
        return Draws(normal=1 + self.safe_cost.size)

    def step(self, state: None, action: Action, noise: Noise) -> tuple[Outcome, None]:
        units = self.units
        # Agents are told the largest of the noises, and each signal keeps its own.
        own = jnp.append(self.noise / units.reward_unit, self.cost_noise / units.cost_unit)
        noise = noise._replace(normal=noise.normal * (own / self._agent_noise))
        outcome, _ = self.standard.step(None, action, noise)
        means = units.to_user(outcome.hidden.reward, outcome.hidden.cost)
        hidden = hidden_of(means, self.threshold, outcome.violated)
        return outcome._replace(regret=outcome.regret * units.reward_unit, hidden=hidden), None


def safe(
    arms: Any,
    *,
    reward: Any,
    cost: Any,
    threshold: Any,
    safe_arm: Any,
    features: Any = None,
    noise: Any = None,
    cost_noise: Any = None,
    label: Any = None,
    shares: Any = None,
    norm_bound: Any = 1.0,
) -> SafeArms:
    """A safe linear bandit on the user's arms, in the user's units.

    The guarantees hold for this linear model, and for the world only as far as the model fits it.
    It warns if no safe agent could ever certify the best safe arm.

    Args:
        arms: A DataFrame with a row for each arm.
        reward: Each arm's mean: the name of a column, a `Fit`, or a dict of coefficients by
            column, which may have an "intercept".
        cost: The same for the cost, or a list of them for several constraints.
        threshold: The largest mean cost allowed, or one for each cost.
        safe_arm: The label of an arm whose mean reward and costs agents know.
        features: The columns that describe an arm, besides any that a `Fit` or a dict uses.
        noise, cost_noise: The standard deviation of one observation of the reward, and of each
            cost. The default for a `Fit` is its `residual_sd`.
        label: The column that names the arms. The default is the index.
        shares: Adds arms at these shares of the way from `safe_arm` to each other arm.
        norm_bound: How many times too large the agents' bound on the parameters is.

    >>> arms = {"mg": [0, 100, 400, 900], "relief": [1, 2, 5, 10], "risk": [0, 0.01, 0.04, 0.09]}
    >>> env = safe(arms, features="mg", reward="relief", cost="risk", threshold=0.05, safe_arm=0,
    ...            noise=2, cost_noise=0.01, label="mg")
    >>> env.table()["safe"].to_dict()
    {0: True, 100: True, 400: True, 900: False}
    """
    arms = columns.frame("arms", arms)
    labels = columns.labels(arms, label)
    home = find(safe_arm, labels, "arm")
    costs = list(cost) if isinstance(cost, list | tuple) else [cost]
    if not costs:
        raise ValueError("cost is empty; give at least one.")
    sources = [Source.read("reward", reward, arms), *(Source.read("cost", c, arms) for c in costs)]
    terms = terms_of(arms, features, sources)
    if not (offsets := terms - terms[home]).any():
        raise ValueError("features must name at least one column in which the arms differ.")
    zeros = np.array([source.means[home] for source in sources])
    offered, which = menu(labels, home, shares), 1 if len(costs) == 1 else slice(1, None)

    def build(coordinates: np.ndarray) -> SafeArms:
        weights = np.array([s.parameter(coordinates, s.means[home], labels) for s in sources])
        return SafeArms(
            actions=Finite(coordinates[offered.arm] * offered.share[:, None], offered.labels),
            theta=weights[0],
            gamma=weights[which],
            threshold=threshold,
            safe_reward=zeros[0],
            safe_cost=zeros[which],
            noise=noise_of("noise", noise, sources[:1]),
            cost_noise=noise_of("cost_noise", cost_noise, sources[1:]),
            norm_bound=norm_bound,
        )

    env = build(whiten(offsets))
    if best := _out_of_reach(env):
        # Whitening stretches small steps from the safe arm, which may be the only way to start.
        if not _out_of_reach(other := build(rescale(offsets))):
            return other
        obstacle = f"No safe agent can ever certify the best safe arm, {best[0]!r}."
        suggest_shares(obstacle, env._safe_share)
    return env


def _out_of_reach(env: SafeArms) -> list[Hashable]:
    """The safe arms that beat all certifiable ones, best first."""
    table = env.table()
    reached = table["reward"][table["certifiable"]].max() + 1e-9 * np.ptp(table["reward"])
    better = table["reward"][table["safe"] & (table["reward"] > reached)]
    return better.sort_values(ascending=False).index.tolist()


def conservative(
    arms: Any,
    *,
    reward: Any,
    baseline: Any,
    alpha: Any = 0.1,
    features: Any = None,
    noise: Any = None,
    label: Any = None,
    reward_range: Any = None,
    norm_bound: Any = 1.0,
) -> ConservativeArms | ConservativeLinear:
    """A conservative bandit on the user's arms: linear if there are features, else independent.

    Args:
        arms, reward, features, noise, label, norm_bound: See `safe`.
        baseline: The label of the baseline arm, whose mean must be above 0.
        alpha: The share of the baseline's value that may be lost, in (0, 1].
        reward_range: Public bounds (low, high) on the means. The default runs from 0, or the
            lowest mean if that is negative, to the highest.

    >>> pages = {"page": ["old", "new"], "spend": [40, 44]}
    >>> conservative(pages, reward="spend", baseline="old", noise=15, label="page").gap
    4.0
    """
    arms = columns.frame("arms", arms)
    labels, source = columns.labels(arms, label), Source.read("reward", reward, arms)
    home, means = find(baseline, labels, "arm"), source.means
    checks.check_baseline_value(means[home], f"baseline has a mean {source.name!r} of")
    noise = _NOISE.cast("noise", noise_of("noise", noise, [source]))
    ends = (min(means.min(), 0), means.max()) if reward_range is None else reward_range
    shared = {"baseline": home, "alpha": alpha, "noise": noise, "reward_range": ends}
    terms = terms_of(arms, features, [source])
    if not terms.size:
        return ConservativeArms(means, labels=labels, **shared)
    whitened = whiten(with_intercept(terms))
    theta = source.parameter(whitened, 0, labels)
    bound = float(np.linalg.norm(theta) * _BOUND.cast("norm_bound", norm_bound))
    length = balanced_length(bound, noise)
    actions = Finite(whitened * length, labels)
    return ConservativeLinear(actions, theta / length, norm_bound=bound / length, **shared)
