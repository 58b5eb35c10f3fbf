"""One trial's agent state at chosen rounds."""

from typing import Any

import jax
import numpy as np

from jaxbandit.engine.user_code import traced_as
from jaxbandit.experiment.lanes import Lanes
from jaxbandit.experiment.runner import Runner
from jaxbandit.experiment.variants import Variants
from jaxbandit.protocol import Agent, Environment


def states_at(
    agent: Agent, env: Environment, horizon: int, rounds: np.ndarray, seed: int, trial: int
) -> Any:
    """The state after each of the rising `rounds`, stacked. Round 0 is the start.

    The agent knows the whole `horizon`, as in `simulate`, since its widths may depend on it.
    """
    lanes = Lanes(Variants(agent), Variants(env), horizon, trial + 1, seed)
    t = np.union1d(rounds[rounds > 0], [horizon])
    with traced_as(lanes.version):
        runner = Runner(lanes, range(trial, trial + 1), t, keep_states=False)
        runner.choose_engine("auto")
        runner.prepare()
        calls, states = runner.play(most_ends=1), []
        for wanted in rounds:
            while runner.position.done < wanted:
                next(calls)
            assert runner.position.carry is not None
            states.append(runner.position.carry.agent)
    return jax.tree.map(lambda *leaves: np.concatenate(leaves), *states)
