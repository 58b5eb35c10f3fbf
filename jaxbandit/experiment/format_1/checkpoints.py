"""Checkpoints of format 1, which hold lists of arrays without names."""

from collections.abc import Hashable
from typing import Any

import jax
import numpy as np

from jaxbandit.engine.scan import ScanEngine
from jaxbandit.engine.trial import Job
from jaxbandit.experiment.arrays import Labels
from jaxbandit.experiment.format_1.states import Moment, upgraded
from jaxbandit.experiment.outline import Outline, named_axes
from jaxbandit.experiment.runner import Runner
from jaxbandit.experiment.variants import Axis

Part = dict[str, Any]

# The metrics of that release's environments, in the order of their arrays.
_METRICS = dict.fromkeys(["SafeLinear", "SafeArms", "SafeReplay"], ()) | dict.fromkeys(
    [f"Conservative{kind}" for kind in ("Arms", "Linear", "Contextual", "MDP", "LinearMDP")],
    ("baseline_rounds", "budget"),
)


def for_resuming(part: Part, runner: Runner) -> Part:
    """One agent's part, with its states in the layout that `runner` works on."""
    carry, totals, kept = part["carry"], part["totals"], runner.kept

    def upgrade(leaves: list[np.ndarray], first: int, rounds: Any) -> list[np.ndarray]:
        def baselines() -> np.ndarray:
            lanes = runner.share.start + first + np.arange(len(leaves[0]))
            batch = runner.lanes.batch(np.minimum(lanes, runner.lanes.count - 1))
            return ScanEngine().run(_baseline, batch) if len(lanes) else lanes

        return upgraded(leaves, runner.shapes.carry.agent, Moment(rounds, baselines))

    if carry:
        end = len(carry) - len(jax.tree.leaves(runner.shapes.carry._replace(agent=None)))
        carry = upgrade(carry[:end], part["first"], part["done"]) + carry[end:]
    if kept.states is not None:
        start = len(jax.tree.leaves((kept.record, kept.pulls)))
        states = upgrade(totals[start:-1], 0, runner.lanes.horizon)
        totals = totals[:start] + states + totals[-1:]
    return part | {"carry": carry, "totals": totals}


def for_reading(groups: dict[str, Any]) -> dict[str, Any]:
    """A file's trees, with what its configuration and its arrays tell of the rest.

    The states are left out, and so are the metrics of a user's environment: they have no names.
    """
    config = groups["experiment"]["config"]
    agents, env = config["agents"], config["env"]
    parts = [groups[f"agent_{n}"] for n in range(len(agents))]
    metrics = _METRICS.get(env["class"]) if env["module"].startswith("jaxbandit.") else None
    pulls = _position_of_pulls(parts[0], config["horizon"])
    arms = None if pulls is None else _arm_labels(env, parts[0]["totals"][pulls].shape[1])
    layout = {"regret": 0, "violations": 1, "pulls": pulls, "states": None, "failed": -1}
    tree = layout | {"metrics": {name: 2 + n for n, name in enumerate(metrics or ())}}
    named = named_axes([_axes(agent) for agent in agents.values()], _axes(env), metrics or ())
    (name, first), *others = agents.items()
    is_dict = bool(others) or name != first["class"].rpartition(".")[2]
    found = {"experiment": {"config": config, "agents": list(agents), "named": is_dict}}
    for n, (part, (axes, tuned)) in enumerate(zip(parts, named, strict=True)):
        outline = Outline(axes, tuned, np.asarray(config["checkpoints"], np.int64), arms)
        # The library's environments keep no NaN, so any is the agent's or the regret's.
        leaves = [] if metrics is None else part["carry"]
        failing = np.any([(x != x).reshape(len(x), -1).any(axis=1) for x in leaves], axis=0)
        found[f"agent_{n}"] = part | {"outline": outline, "layout": tree, "failing": failing}
    return found


def _baseline(job: Job) -> Any:
    problem: Any = job.env.problem(job.horizon)
    return problem.baseline


def _position_of_pulls(part: Part, horizon: int) -> int | None:
    """They are the first table of counts in which each finished trial has `horizon` in all."""
    for position, values in enumerate(part["totals"][2:], 2):
        counts = values.ndim == 2 and values.dtype == np.int32
        finished = values[: part["first"]]
        if counts and len(finished) and (finished.sum(axis=1) == horizon).all():
            return position
    return None


def _arm_labels(env: dict[str, Any], count: int) -> Labels:
    fields = env["fields"]
    actions = fields.get("actions")
    of_actions = actions.get("fields", {}) if isinstance(actions, dict) else {}
    labels = fields.get("labels") or of_actions.get("labels")
    if isinstance(labels, list) and len(labels) == count:
        return tuple(map(_label, labels))
    return tuple(range(count))


def _axes(described: dict[str, Any]) -> list[Axis]:
    axes = [
        Axis(name, tuple(map(_label, labels)), None if name == "instance" else name)
        for name, labels in described.get("axes", {}).items()
    ]
    return axes[:-1] if described.get("per_trial") else axes


def _label(described: Any) -> Hashable:
    if isinstance(described, list):
        return tuple(map(_label, described))
    return described if isinstance(described, Hashable) else str(described)
