"""Reading an MDP's feedback."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxbandit.facts.base import within
from jaxbandit.facts.mdp import Episode, MDPProblem
from jaxbandit.fields import NumberRule

_WHOLE, _NUMBERS = NumberRule((1,), integer=True), NumberRule((1,))


def are_several(feedback: Any) -> bool:
    """Whether `feedback` is a list of episodes, and not the three parts of one."""
    if not isinstance(feedback, list | tuple) or not feedback:
        return False
    first = feedback[0]
    if isinstance(first, list | tuple):
        return bool(first) and np.ndim(first[0]) > 0
    return isinstance(first, Mapping)


def checked(problem: MDPProblem, given: Any, refused: bool) -> Episode:
    """One episode, from its states, actions and rewards in a tuple, a list or a dict."""
    if isinstance(given, Mapping) and set(given) == set(Episode._fields):
        given = Episode(**given)
    if not isinstance(given, list | tuple) or len(given) != 3:
        raise TypeError(
            "feedback must be an episode: (states, actions, rewards), or a dict with those keys; "
            f"got {given!r:.80}."
        )
    steps, parts = problem.episode_length, []
    limits = (steps + 1, problem.states), (steps, problem.actions), (steps, None)
    for name, part, (length, count) in zip(Episode._fields, given, limits, strict=True):
        parts.append(values := (_WHOLE if count else _NUMBERS).cast(f"feedback's {name}", part))
        if len(values) != length:
            raise ValueError(f"feedback must have {length} {name}; got {len(values)}.")
        if count and not 0 <= values.min() <= values.max() < count:
            raise ValueError(f"feedback's {name} must be from 0 to {count - 1}; got {part!r:.80}.")
    # The simulator gives zeros for the baseline's episodes, from which no agent learns.
    placeholder = refused and not parts[2].any()
    if not placeholder and not within(parts[2], problem.reward_limits):
        low, high = problem.reward_limits
        raise ValueError(
            f"feedback's rewards must be within reward_range=({low:g}, {high:g}); "
            f"got {given[2]!r:.80}."
        )
    return Episode(*parts)
