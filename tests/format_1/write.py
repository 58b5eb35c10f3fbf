"""How this folder's checkpoints and live states were made. It runs only against release 0.1.0."""

import contextlib
from unittest import mock

from jaxbandit.engine.batch import Engine
from jaxbandit.experiment.schedule import Pace
from tests.format_1 import runs


def write_checkpoints(name):
    advance = Engine.advance

    def until_round_120(engine, batch, carry, first, ends):
        if first >= 120:
            raise KeyboardInterrupt
        return advance(engine, batch, carry, first, ends)

    with (
        mock.patch("jaxbandit.experiment.runner.Runner.pace", Pace(rounds=40)),
        mock.patch.object(Pace, "observe"),
        mock.patch.object(Engine, "advance", until_round_120),
        contextlib.suppress(KeyboardInterrupt),
    ):
        runs.simulate(name, resume=runs.FOLDER / f"unfinished_{name}.nc")
    result = runs.simulate(name, resume=runs.FOLDER / f"finished_{name}.nc")
    result.save(runs.FOLDER / f"result_{name}.nc")


if __name__ == "__main__":
    for name in runs.EXPERIMENTS:
        write_checkpoints(name)
    for name in runs.LIVE:
        runs.live_run(name).save(runs.FOLDER / f"live_{name}.nc")
