"""One agent, stepped by hand."""

import os
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxbandit.actions.supplied import as_names
from jaxbandit.engine.precision import precision
from jaxbandit.engine.user_code import Jitted
from jaxbandit.experiment.arguments import seed_number
from jaxbandit.experiment.config import describe, difference, versions
from jaxbandit.facts.conservative import ArmsProblem
from jaxbandit.facts.linear import BestSafeAction
from jaxbandit.live import beliefs, inputs, steps
from jaxbandit.machine import require_xla
from jaxbandit.protocol import Action, Agent, Context, Problem, State
from jaxbandit.units import Units

_KIND = "jaxbandit live run"


class Pending(NamedTuple):
    """A round that has its action and awaits its feedback."""

    context: Context
    action: Action
    state: State


class Run:
    """An agent that takes turns with you: `act`, then `update`, up to the problem's horizon.

    A call that raises changes nothing. `safe`, `conservative`, `linear` and `like` build one from
    the public facts; use the class itself for any other `Problem`.

    Args:
        agent: Any agent.
        problem: The public facts, such as `env.problem(horizon)`.
        seed: With this seed and the same feedback, the agent chooses as in trial 0 of `simulate`.
        dtype: "float32" or "float64". The default follows JAX's setting.
        labels: A name for each arm. The default is those of the problem's actions.
        units: How to turn the feedback and contexts that you give into what the problem expects,
            such as `env.units`. By default they are taken as they are.
        origin: A feature vector to subtract from each row of a context, in place of the units'.
    """

    def __init__(
        self,
        agent: Agent,
        problem: Problem,
        *,
        seed: int = 0,
        dtype: Any = None,
        labels: Any = None,
        units: Units | None = None,
        origin: Any = None,
    ) -> None:
        for name, value, kind in (("agent", agent, Agent), ("problem", problem, Problem)):
            if not isinstance(value, kind):
                raise TypeError(f"{name} must be one jb.{kind.__name__}; got {value!r:.80}.")
        self.agent, self.seed, self.labels = agent, seed_number(seed), _labels(problem, labels)
        self.units = Units() if units is None else units
        if origin is not None:
            self.units = self.units._replace(origin=np.asarray(origin, float))
        require_xla()
        with precision(dtype):
            self.dtype = jax.dtypes.canonicalize_dtype(float).name
            self._jitted = Jitted(agent, problem)
            # Copies, so that a later edit of the user's arrays cannot reach into this run.
            setup = jax.tree.map(_copied, (agent, problem, np.uint32(self.seed)))
            self._setup = jax.device_put(setup)
            self.state, requirements = self._step(steps.start)
        self.problem = jax.device_get(self._setup[1])
        for message, met in requirements.items():
            if not met:
                raise ValueError(message)
        self.rounds = 0
        """How many rounds have had their feedback."""
        self.pulls = None if self.labels is None else np.zeros(len(self.labels), np.int64)
        self._pending: Pending | None = None

    @property
    def pending(self) -> Any:
        """The action that awaits its feedback, or None."""
        if self._pending is None:
            return None
        action = self._pending.action
        return action if self.labels is None else self.labels[action]

    def act(self, context: Any = None, *, available: Any = None, baseline: Any = None) -> Any:
        """The next action: an arm's label, or else the agent's own action as NumPy arrays.

        Args:
            context: Where there are contexts, this round's (K, d) features.
            available: The arms on offer, by label or as a flag for each. The default is all.
            baseline: In a conservative problem with contexts, this round's baseline arm.
        """
        if self._pending is not None:
            raise RuntimeError(
                f"The action {self.pending!r:.60} still awaits its feedback. Call update, or "
                "cancel if it was not played."
            )
        if self.rounds >= self.problem.horizon:
            raise RuntimeError(
                f"All {self.rounds:,} rounds of the horizon are played, and the agent's widths "
                "were built for no more. Start a run with a longer horizon."
            )
        self._pending = self._choose(self._context(context, available, baseline))
        return self.pending

    def update(self, reward: Any = None, cost: Any = None, *, feedback: Any = None) -> None:
        """Learn what the last action gave. `feedback` is any other kind, passed on as it is."""
        if self._pending is None:
            raise RuntimeError("No action awaits feedback; call act first.")
        if feedback is None:
            feedback = inputs.feedback_of(self.problem, self.units, reward, cost)
        elif reward is not None or cost is not None:
            raise TypeError("Give reward and cost, or feedback, but not both.")
        context, action, state = self._pending
        with precision(self.dtype), np.errstate(over="ignore"):
            given = inputs.finite("feedback", feedback)
            state, broken = self._step(steps.update, state, self._t, context, action, given)
        if broken:
            raise ValueError(
                f"This feedback would make the agent's state NaN or infinite in {self.dtype}, so "
                "it was not used. Check its size."
            )
        self.state, self._pending, self.rounds = state, None, self.rounds + 1
        if self.pulls is not None:
            self.pulls[action] += 1

    def cancel(self) -> None:
        """Forget the action that awaits feedback, as if `act` had not been called."""
        self._pending = None

    def table(self, context: Any = None, *, available: Any = None, baseline: Any = None) -> Any:
        """A DataFrame of what the agent believes of each arm, and which it would choose now.

        The arguments are `act`'s. Without them, a round that awaits feedback lends its own.
        """
        import pandas as pd

        if self.labels is None:
            raise TypeError("This problem has no list of arms to show. Read run.state instead.")
        if self._pending is None or any(x is not None for x in (context, available, baseline)):
            context = self._context(context, available, baseline)
        else:
            context = self._pending.context
        with precision(self.dtype):
            found = self._step(beliefs.of_arms, self.state, self._t, context)
        found = beliefs.table(found, self.units)
        arms = pd.Index(self.labels, name="arm", tupleize_cols=False)
        table = pd.DataFrame({"pulls": self.pulls, **found}, arms)
        if hasattr(context, "available"):
            table["available"] = context.available
        table["chosen"] = np.arange(len(table)) == self._choose(context).action
        return table

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the state, with any action that awaits feedback. The file is replaced at once."""
        from jaxbandit.experiment import archive

        pending = self._pending and self._pending._replace(state=_arrays(self._pending.state))
        progress = {"rounds": self.rounds, "pulls": self.pulls, "state": _arrays(self.state)}
        groups = {"config": self._config(), "progress": progress, "pending": pending}
        groups["versions"] = versions()
        archive.write(
            archive.file_path("path", path), _KIND, {k: archive.Group(v) for k, v in groups.items()}
        )

    def restore(self, path: str | os.PathLike[str]) -> "Run":
        """Continue from a file that a run with the same agent, problem and seed saved."""
        from jaxbandit.experiment import archive
        from jaxbandit.experiment.format_1.live import upgrade

        file = archive.read(archive.file_path("path", path)).require(_KIND)
        if file.version == 1:
            upgrade(file.groups, self.problem, self.state)
        progress, pending = file.groups["progress"], file.groups["pending"]
        # The problem's numbers may have been computed in float32.
        found = difference(file.groups["config"], self._config(), rounding=1e-6)
        own, layout = jax.tree.flatten(self.state)
        if [(x.shape, x.dtype) for x in progress["state"]] != [(x.shape, x.dtype) for x in own]:
            found = found or "the agent's state has another layout"
        if found:
            raise ValueError(
                f"{file.path} belongs to another run: {found}. Start the run as before."
            )
        if pending:
            context, action, leaves = pending
            if not isinstance(action, np.ndarray):
                # A file cannot rebuild every class of action, but the agent can show its own.
                like = self._choose(context).action
                action = jax.tree.unflatten(jax.tree.structure(like), jax.tree.leaves(action))
            pending = Pending(context, action, jax.tree.unflatten(layout, leaves))
        self.state, self._pending = jax.tree.unflatten(layout, progress["state"]), pending
        self.rounds, self.pulls = progress["rounds"], progress["pulls"]
        return self

    def __repr__(self) -> str:
        name = type(self.agent).__name__
        return f"<Run of {name}: {self.rounds:,} of {self.problem.horizon:,} rounds>"

    @property
    def _t(self) -> np.int32:
        return np.int32(self.rounds + 1)

    def _step(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return self._jitted(function, self._setup, *arguments)

    def _context(self, *given: Any) -> Context:
        return inputs.context_of(self.problem, self.labels, self.units, *given)

    def _choose(self, context: Context) -> Pending:
        with precision(self.dtype):
            action, state = self._step(steps.act, self.state, self._t, context)
        if isinstance(action, BestSafeAction):
            raise TypeError("agent asks the simulator for the truth, so it cannot run live.")
        action = jax.tree.map(np.asarray, action)
        if self.labels is not None and not (
            np.shape(action) == () and action.dtype.kind in "iu" and 0 <= action < len(self.labels)
        ):
            raise ValueError(f"agent chose {action!r:.60}, which is not the number of an arm.")
        return Pending(context, action, state)

    def _config(self) -> dict[str, Any]:
        names = "agent", "problem", "seed", "dtype", "labels"
        units = self.units._asdict()
        origin = units.pop("origin")
        given = {name: getattr(self, name) for name in names}
        return describe(given | {"units": list(units.values()), "origin": origin})


def _labels(problem: Problem, given: Any) -> tuple[Hashable, ...] | None:
    own = getattr(getattr(problem, "actions", None), "arm_labels", None)
    if isinstance(problem, ArmsProblem):
        own = as_names(problem.arms)
    if given is None:
        return own
    labels = as_names(given)
    if not len(labels) == len(set(labels)) == len(own or labels):
        raise ValueError("labels must give each of the problem's arms a name of its own.")
    return labels


def _copied(leaf: Any) -> Any:
    return leaf.copy() if isinstance(leaf, np.ndarray) else leaf


def _arrays(state: State) -> list[np.ndarray]:
    return [np.asarray(leaf) for leaf in jax.tree.leaves(state)]
