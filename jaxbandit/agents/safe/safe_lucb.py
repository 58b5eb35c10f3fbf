"""Safe-LUCB."""

import jax.numpy as jnp
from jax import Array

from jaxbandit.agents.linear import LinearState
from jaxbandit.agents.safe.base import SafeAgent
from jaxbandit.beliefs import Belief
from jaxbandit.estimators import Estimate, Ridge
from jaxbandit.facts.linear import LinearProblem, SafeProblem
from jaxbandit.fields import Numeric, number
from jaxbandit.numerics import where_tree
from jaxbandit.protocol import Action, Draws, Round


class SafeLUCB(SafeAgent):
    """Explore at random among the actions no longer than tau / S, then be optimistic.

    After T' rounds it plays the certified action that maximises theta-hat . x + w(x). The
    constants in T' are this library's and not the paper's.

    Args:
        exploration: T'. The default is T^(2/3), for the horizon T.
        slack: The threshold minus the best safe action's cost, in place of `exploration`. Then
            T' = (d + 2) (S / tau)^2 ((2 beta L / slack)^2 - lambda), after which uniform draws
            from the ball would have narrowed every width to half the slack.
        delta, regularization, confidence: See `LinearAgent`.

    Reference: after Amani, Alizadeh and Thrampoulidis, "Linear stochastic bandits under safety
    constraints", 2019.
    """

    exploration: Numeric = number(None, at_least=0)
    slack: Numeric = number(None, above=0)

    def validate(self) -> None:
        if self.exploration is not None and self.slack is not None:
            raise ValueError("slack sets the length of exploration; give only one of them.")

    def draws(self, problem: LinearProblem) -> Draws:
        return Draws(uniform=problem.actions.sample_size)

    def index(self, problem: SafeProblem, belief: Belief, now: Round) -> Array:
        return belief.reward + belief.width

    def act(  # type: ignore[override]
        self, problem: SafeProblem, state: LinearState, now: Round
    ) -> tuple[Action, LinearState]:
        actions, estimate = problem.actions.given(now.context), self.estimate(problem, state)
        random = actions.sample(now.noise.uniform, estimate, problem.safe_from_the_start)
        optimistic, state = super().act(problem, state, now)
        exploring = now.t.astype(float) <= self._rounds(problem, estimate)
        return where_tree(exploring, random, optimistic), state

    def _rounds(self, problem: SafeProblem, estimate: Estimate) -> Array:
        if self.exploration is not None:
            return self.exploration
        if self.slack is None:
            return jnp.round(problem.horizon.astype(float) ** (2 / 3))
        radius = estimate.radius(jnp.max(problem.cost_noise))
        ridge = estimate.estimator
        penalty = ridge.penalty(problem) if isinstance(ridge, Ridge) else 0
        needed = (2 * radius * problem.feature_bound / self.slack) ** 2 - penalty
        return (problem.actions.dimension + 2) * needed / problem.safe_radius**2
