"""Observations that are no rounds of the run."""

from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from jaxbandit.actions import Contextual
from jaxbandit.data import columns
from jaxbandit.envs.logged import arm_numbers, require_one_index
from jaxbandit.facts.conservative import ArmsProblem
from jaxbandit.facts.linear import LinearProblem
from jaxbandit.facts.mdp import MDPProblem
from jaxbandit.fields import NumberRule, same_label
from jaxbandit.live import inputs, steps
from jaxbandit.live.player import Player
from jaxbandit.protocol import OfflineRows, Problem, State

# Rows are learned in chunks of one length, so that one compilation serves every table.
_CHUNK = 256
_FEATURES = NumberRule((1, 2))


def rows_of(
    player: Player,
    reader: inputs.Reader,
    arm: Any,
    given: inputs.Given,
    context: Any,
    features: Any,
) -> OfflineRows:
    """The arguments of `Run.learn`, checked and in the agent's units."""
    problem = player.problem
    if not isinstance(problem, ArmsProblem | LinearProblem | MDPProblem):
        raise TypeError(f"learn cannot read the log of a {type(problem).__name__}.")
    each, several = reader.split(given)
    if several:
        require_one_index(arm=arm, context=context, features=features, **given._asdict())
    if not each:
        raise ValueError("reward is empty; give learn at least one row.")
    count, units = len(each), [None] * len(each)

    def column(name: str, values: Any) -> list[Any]:
        if not several:
            return [values]
        listed = values.to_dict("records") if hasattr(values, "columns") else columns.listed(values)
        if len(listed) != count:
            raise ValueError(f"{name} has {len(listed):,} rows and reward has {count:,}.")
        return listed

    varies = isinstance(problem, LinearProblem) and isinstance(problem.actions, Contextual)
    if not varies and (context is not None or features is not None):
        raise TypeError("The arms of this problem never change; leave out context and features.")
    arms, played = None, None
    if isinstance(problem, MDPProblem):
        if arm is not None:
            raise TypeError("An MDP's log is its episodes; leave arm out.")
    elif features is not None:
        if context is not None:
            raise TypeError("Give features, or arm and context, but not both.")
        played = _played_features(reader, column("features", np.asarray(features)))
    elif arm is None:
        raise TypeError("arm is missing; give what was played in each row.")
    elif player.labels is None:
        played = _features_of_actions(player, column("arm", arm))
    else:
        for_all = any(same_label(arm, label) for label in player.labels) or np.isscalar(arm)
        arms = arm_numbers([arm] * count if for_all else column("arm", arm), player.labels)
        if varies:
            tables, units = zip(*map(reader.features, column("context", context)), strict=True)  # type: ignore[assignment]
            played = np.array([table[n] for table, n in zip(tables, arms, strict=True)])
        elif isinstance(problem, LinearProblem):
            played = np.asarray(problem.actions.fixed_arms)[arms]
    feedback = stacked([reader.feedback(*pair) for pair in zip(each, units, strict=True)])
    return OfflineRows(arms, played, feedback, np.ones(count, bool))


def learned(player: Player, state: State, rows: OfflineRows) -> State:
    """The agent's state after these rows."""
    for chunk in _chunks(rows):
        state, broken = player(steps.learn, state, chunk)
        inputs.require_sound(broken, player.dtype)
    return state


def summary(problem: Problem, *logs: OfflineRows | None) -> OfflineRows | None:
    """A few rows with the same pulls, or the same sum of x x', as all of `logs`.

    No more is read of a log once it is learned, so a round costs the same however long it was.
    """
    given = [rows for rows in logs if rows is not None]
    if isinstance(problem, ArmsProblem):
        pulls = sum(np.bincount(rows.actions, rows.used, problem.arms) for rows in given)
        features = problem.actions.fixed_arms if isinstance(problem, LinearProblem) else None
        return OfflineRows(np.arange(problem.arms, dtype=np.int32), features, None, np.int32(pulls))
    if not isinstance(problem, LinearProblem):
        return None
    size = problem.actions.dimension
    stack = np.vstack([np.zeros((size, size)), *(rows.features[rows.used] for rows in given)])
    return OfflineRows(None, np.linalg.qr(stack, mode="r"), None, np.ones(size, bool))


def informed(player: Player, log: OfflineRows | None) -> Player:
    """`player`, told of the problem's own log and of this one."""
    if log is None:
        return player
    return player.told_of(summary(player.problem, player.problem.offline_rows, log))


def stacked(trees: list[Any]) -> Any:
    """Trees of one form as one tree, with a first axis."""
    return jax.tree.map(lambda *leaves: np.array(leaves), *trees)


def _chunks(rows: OfflineRows) -> Iterator[OfflineRows]:
    count = len(rows.used)
    size = 1 if count == 1 else _CHUNK
    for first in range(0, count, size):
        wanted = np.arange(first, first + size)
        chunk = jax.tree.map(lambda x, n=wanted: x[np.minimum(n, count - 1)], rows)
        yield chunk._replace(used=wanted < count)


def _played_features(reader: inputs.Reader, rows: list[Any]) -> np.ndarray:
    table, size = _FEATURES.cast("features", rows), reader.problem.actions.dimension
    if reader.has_units_by_row:
        raise TypeError("A safe replay makes features of its own; give arm and context instead.")
    if table.shape[1:] != (size,):
        raise ValueError(f"features must have {size} numbers a row; got shape {table.shape}.")
    return reader.units.features_to_agent(table)


def _features_of_actions(player: Player, given: list[Any]) -> np.ndarray:
    try:
        features, playable = player(steps.locate, stacked([inputs.finite("arm", x) for x in given]))
    except (AttributeError, TypeError, ValueError, IndexError) as error:
        raise TypeError("arm must be an action in the form in which act returns them.") from error
    if not np.all(playable):
        raise ValueError(f"arm has {given[np.argmin(playable)]!r:.80}, which is not in the set.")
    return np.asarray(features)
