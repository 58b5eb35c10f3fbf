"""Optimistic value iteration, which the MDP learners share."""

import abc
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxbandit.facts.mdp import Episode, MDPProblem
from jaxbandit.fields import Numeric, number, option
from jaxbandit.numerics import best_of, random_priority
from jaxbandit.protocol import Agent, OfflineRows, Round, expect, weighted

# From the next step's values, (S,), and the number of steps left, to this step's Q, (S, A).
Backup = Callable[[Array, Array], Array]


class PlannerState(NamedTuple):
    """The data so far, and this trial's order for breaking ties in each state."""

    data: Any
    priority: Array


class OptimisticPlanner(Agent):
    """Plans afresh before each episode, on an estimated MDP with a bonus for uncertainty.

    Rewards are scaled to [0, 1], and values are capped at the number of steps left. Among actions
    that reach the cap, the one that exceeds it most is played.
    """

    constants: str = option("practical", "theory")
    scale: Numeric = number(1.0, at_least=0)
    delta: Numeric = number(0.01, above=0, below=1)

    @abc.abstractmethod
    def empty(self, problem: MDPProblem) -> Any:
        """The data before the first episode. It has a method `update`, as `Visits` does."""

    @abc.abstractmethod
    def backup(self, problem: MDPProblem, data: Any) -> Backup:
        """One optimistic step of value iteration."""

    def init(self, problem: MDPProblem, key: Array) -> PlannerState:
        expect(self, problem, MDPProblem, "jb.instances.river_swim()")
        keys = jax.random.split(key, problem.states)
        priority = jax.vmap(lambda key: random_priority(key, problem.actions))(keys)
        state = PlannerState(self.empty(problem), priority)
        return problem.learn_offline(state, partial(self.learn_row, problem))

    def learn_row(self, problem: MDPProblem, state: PlannerState, row: OfflineRows) -> PlannerState:
        return state._replace(data=state.data.update(problem, row.feedback, row.used))

    def act(
        self, problem: MDPProblem, state: PlannerState, now: Round
    ) -> tuple[Array, PlannerState]:
        backup = self.backup(problem, state.data)

        def step(values: Array, left: Array) -> tuple[Array, Array]:
            q = backup(values, left)
            return jnp.minimum(jnp.max(q, axis=1), left), jax.vmap(best_of)(q, state.priority)

        steps_left = jnp.arange(problem.episode_length, 0, -1).astype(float)
        return lax.scan(step, jnp.zeros(problem.states), steps_left, reverse=True)[1], state

    @weighted
    def update(
        self, problem: MDPProblem, state: PlannerState, now: Round, action: Array, feedback: Episode
    ) -> PlannerState:
        return state._replace(data=state.data.update(problem, feedback, now.weight))
