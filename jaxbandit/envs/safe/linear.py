"""A linear bandit with a hard cost constraint in every round."""

from collections.abc import Hashable
from typing import Any

import equinox as eqx
import jax.numpy as jnp
from jax import Array

from jaxbandit.actions import ActionSet, Contextual, Finite
from jaxbandit.actions.truth import Means, Truth
from jaxbandit.elementary import may_fuse
from jaxbandit.envs.safe import checks
from jaxbandit.facts.linear import BestSafeAction, SafeProblem
from jaxbandit.fields import NumberRule, Numeric, number, option
from jaxbandit.numerics import matmul
from jaxbandit.protocol import Action, Context, Draws, Environment, Feedback, Noise, Outcome


def _as_action_set(arms: Any) -> ActionSet:
    if isinstance(arms, ActionSet):
        return arms
    return Finite(NumberRule(ndim=(2,)).cast("actions: arms", arms))


class SafeLinear(Environment):
    """Mean reward theta . x and mean cost gamma . x; every action must have cost <= threshold.

    Regret is measured against the round's best safe action, so unsafe play can make it negative.
    An action that is not in the set makes it NaN.

    Args:
        actions: A (K, d) array-like of arms, or an action set from `jb.actions`.
        theta: The reward parameter.
        gamma: The cost parameter, or a row for each of several constraints.
        threshold: The largest cost allowed, tau. Several constraints may have one each.
        noise: The standard deviation of the noise on rewards and on costs.
        distribution: "gaussian"; "uniform", within sqrt(3) noise of the mean; or "bernoulli",
            which needs means from 0 to 1 and takes no `noise`, as its sigma is 1/2.
        safe_action: The features of an action whose mean reward and costs are known, and whose
            costs are below their thresholds; for `Continuous`, the action itself. Agents then see
            features, thresholds and feedback relative to it.
        norm_bound: The public bound S on the lengths of theta and gamma; sqrt(d) by default.
        reward_bound: A public bound on the best safe reward. The default is 1 where that holds,
            as the paper assumes, and S L otherwise.

    >>> env = SafeLinear([[0.1, 0], [0, 1]], [1, 1], [[1, 0], [0, 1]], [0.5, 0.9], noise=0.1)
    >>> env.problem(horizon=100).threshold.shape
    (2,)
    """

    actions: Any = eqx.field(converter=_as_action_set)
    theta: Numeric = number(ndim=1, kw_only=False)
    gamma: Numeric = number(ndim=(1, 2), kw_only=False)
    threshold: Numeric = number(ndim=(0, 1), kw_only=False)
    noise: Numeric = number(None, at_least=0, kw_only=False)
    distribution: str = option("gaussian", "uniform", "bernoulli")
    safe_action: Numeric = number(None, ndim=1)
    norm_bound: Numeric = number(None, above=0)
    reward_bound: Numeric = number(None, above=0)

    def validate(self) -> None:
        checks.check_parameters(self)
        checks.check_noise(self)
        checks.check_start(self)

    @property
    def arm_labels(self) -> tuple[Hashable, ...] | None:
        return self.actions.arm_labels

    @property
    def centered_actions(self) -> ActionSet:
        """The actions as agents see them: relative to `safe_action`, if there is one."""
        return (
            self.actions if self.safe_action is None else self.actions.centered_on(self.safe_action)
        )

    def truth(self) -> Truth:
        """The hidden parameters, with the threshold that applies to `centered_actions`."""
        threshold = jnp.broadcast_to(self.threshold, self.gamma.shape[:-1])
        magnitude = jnp.abs(threshold)
        if self.safe_action is not None:
            origin = self.actions.safe_features(self.safe_action)
            threshold -= matmul(self.gamma, origin)
            magnitude += 2 * matmul(jnp.abs(self.gamma), jnp.abs(origin))
        return Truth(jnp.asarray(self.theta), jnp.asarray(self.gamma), threshold, magnitude)

    def problem(self, horizon: Any) -> SafeProblem:
        actions = self.centered_actions
        feature_bound = jnp.maximum(1, jnp.asarray(actions.longest(), float))
        reward_bound = self.reward_bound
        if reward_bound is None:
            within_one = self._highest_optimum() <= 1 + checks.SLACK
            reward_bound = jnp.where(within_one, 1, self._norm_bound * feature_bound)
        return SafeProblem(
            horizon=jnp.asarray(horizon),
            actions=actions,
            noise=jnp.asarray(0.5 if self.noise is None else self.noise, float),
            norm_bound=jnp.asarray(self._norm_bound, float),
            feature_bound=feature_bound,
            threshold=self.truth().threshold,
            reward_bound=jnp.asarray(reward_bound, float),
        )

    def draws(self) -> Draws:
        feedback, context = self._feedback_draws(), self.actions.context_draws()
        return Draws(feedback.normal + context.normal, feedback.uniform + context.uniform)

    def context(self, state: None, noise: Noise) -> Context:
        used = self._feedback_draws()
        rest = Noise(noise.normal[used.normal :], noise.uniform[used.uniform :])
        return self.centered_actions.draw_context(rest)

    def step(self, state: None, action: Action, noise: Noise) -> tuple[Outcome, None]:
        actions, truth = self.centered_actions.given(self.context(state, noise)), self.truth()
        best = actions.optimum(truth)
        if isinstance(action, BestSafeAction):
            if best.arm is None:
                return Outcome(None, jnp.zeros(()), jnp.zeros((), bool)), None
            action = best.arm
        means = actions.means(truth, action)
        feedback, possible = self._observe(means, noise)
        valid = actions.contains(action)
        if possible is not None:
            valid &= possible
        regret = jnp.where(valid, best.reward - means.reward, jnp.nan)
        arm = None if best.arm is None else action
        return Outcome(feedback, regret, means.violated, arm), None

    @property
    def _norm_bound(self) -> Numeric:
        return len(self.theta) ** 0.5 if self.norm_bound is None else self.norm_bound

    def _feedback_draws(self) -> Draws:
        count = 2 if self.gamma.ndim == 1 else 1 + len(self.gamma)
        return Draws(normal=count) if self.distribution == "gaussian" else Draws(uniform=count)

    @may_fuse
    def _observe(self, means: Means, noise: Noise) -> tuple[Feedback, Array | None]:
        """The feedback and, where that is in doubt, whether the distribution has these means."""
        draws = noise.normal if self.distribution == "gaussian" else noise.uniform
        pair = draws[0], draws[1] if self.gamma.ndim == 1 else draws[1 : 1 + len(self.gamma)]
        if self.distribution != "bernoulli":
            if self.distribution == "uniform":
                pair = 12**0.5 * (pair[0] - 0.5), 12**0.5 * (pair[1] - 0.5)
            noisy = means.reward + self.noise * pair[0], means.cost + self.noise * pair[1]
            return Feedback(*noisy), None
        known: tuple[Any, ...] = (0.0, 0.0)
        if self.safe_action is not None:
            known = self.truth().at(self.actions.safe_features(self.safe_action))
        reward, cost = means.reward + known[0], means.cost + known[1]
        possible = jnp.all(jnp.abs(jnp.append(reward, cost) - 0.5) <= 0.5 + checks.SLACK)
        coins = (pair[0] < reward).astype(float), (pair[1] < cost).astype(float)
        return Feedback(coins[0] - known[0], coins[1] - known[1]), possible

    def _highest_optimum(self) -> Array:
        actions: Any = self.centered_actions
        if isinstance(actions, Contextual):
            return actions.highest_optimum(self.truth())
        return actions.optimum(self.truth()).reward
