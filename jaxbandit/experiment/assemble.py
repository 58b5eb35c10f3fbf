"""From flat lanes to the named dimensions of a result."""

import warnings
from collections.abc import Hashable

import jax
import numpy as np

from jaxbandit.experiment import hosts
from jaxbandit.experiment.arrays import AgentArrays
from jaxbandit.experiment.progress import Progress
from jaxbandit.experiment.runner import Runner
from jaxbandit.experiment.trajectories import Tracer

# Dimensions and table columns that a result has already.
_TAKEN = frozenset(
    {"agent", "instance", "trial", "t", "arm", "round", "traced_trial", "trials", "failed", "pulls"}
    | {"regret", "violations", "action", "reward", "cost", "violated", "exponent", "difference"}
)


def ambiguous_names(runners: list[Runner]) -> frozenset[str]:
    """The names of swept fields that need "agent." or "env." in front to be told apart."""
    of_agents = {axis.name for runner in runners for axis in runner.lanes.agents.axes}
    of_env = {axis.name for axis in runners[0].lanes.env_axes}
    return _TAKEN | (of_agents & of_env) | set(runners[0].shapes.record.metrics)


def assemble(
    name: Hashable, runner: Runner, tracer: Tracer, ambiguous: frozenset[str], bar: Progress
) -> AgentArrays:
    """One agent's run, from all hosts and with its trajectories.

    Failed trials are reported, and their regret is blanked.
    """
    lanes, totals = runner.lanes, hosts.gather(runner.totals, runner.lanes.count)
    traced, trajectories = tracer.chosen, tracer.play(bar.advance)
    tuned, of_env = (
        {f"{owner}.{a.name}" if a.path and a.name in ambiguous else a.name: a.labels for a in axes}
        for owner, axes in (("agent", lanes.agents.axes), ("env", lanes.env_axes))
    )
    if totals.failed.any():
        totals.record.regret[totals.failed] = np.nan
        lane = int(totals.failed.argmax())
        where = ", ".join(filter(None, [lanes.name_of(lane), f"trial={lane % lanes.trials}"]))
        warnings.warn(
            f"{totals.failed.sum():,} of {lanes.count:,} trials of {name} turned non-finite, the "
            f"first at {where}. Their regret is NaN and they count as unsafe; result.failed marks "
            "them. Look for an action outside the set or an extreme hyperparameter, or try "
            "dtype='float64'. For your own classes, jb.testing.check names the cause.",
            RuntimeWarning,
            stacklevel=3,
        )
    axes = tuned | of_env
    shape = (*map(len, axes.values()), lanes.trials)
    record, pulls, states, failed = jax.tree.map(lambda x: x.reshape(shape + x.shape[1:]), totals)
    arms = lanes.envs.first.arm_labels
    return AgentArrays(
        axes=axes,
        tuned=tuple(tuned),
        t=runner.t,
        arms=None if arms is None else tuple(arms),
        regret=record.regret,
        violations=record.violations,
        failed=failed,
        pulls=pulls,
        metrics=record.metrics,
        states=states,
        traced=traced,
        trajectories={
            k: x.reshape(*shape[:-1], len(traced), *x.shape[1:]) for k, x in trajectories.items()
        },
        engine=runner.engine.name,
        engine_reason=runner.reason,
    )
