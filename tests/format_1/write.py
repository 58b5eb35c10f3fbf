"""How this folder's files were made. It runs only against release 0.1.0, and replaces none."""

import contextlib
from unittest import mock

from jaxbandit.engine.batch import Engine
from jaxbandit.experiment.runner import Runner
from jaxbandit.experiment.schedule import Pace
from tests.format_1 import runs


def write_unfinished(name, stops):
    """Interrupt the run after round 120 of the chunk at which `stops(runners)` is first true."""
    advance, play, playing = Engine.advance, Runner.play, []

    def until_round_120(engine, batch, carry, first, ends):
        if first >= 120 and stops(playing):
            raise KeyboardInterrupt
        return advance(engine, batch, carry, first, ends)

    with (
        mock.patch.object(Runner, "pace", Pace(rounds=40)),
        mock.patch.object(Runner, "play", lambda runner: playing.append(runner) or play(runner)),
        mock.patch.object(Pace, "observe"),
        mock.patch.object(Engine, "advance", until_round_120),
        contextlib.suppress(KeyboardInterrupt),
    ):
        runs.simulate(name, resume=runs.FOLDER / f"unfinished_{name}.nc")


def write_checkpoints(name):
    write_unfinished(name, lambda playing: True)
    result = runs.simulate(name, resume=runs.FOLDER / f"finished_{name}.nc")
    result.save(runs.FOLDER / f"result_{name}.nc")


def write_interrupted_late(name):
    result = runs.simulate(name)
    result.save(runs.FOLDER / f"result_{name}.nc")

    def stops(playing):
        last = playing[-1]
        late = last.position.first > 0 or len(last.share) <= runs.CHUNK
        return len(playing) == len(result.runs) and late

    with mock.patch("jaxbandit.experiment.runner.even_part", lambda n, _: min(n, runs.CHUNK)):
        write_unfinished(name, stops)


if __name__ == "__main__":
    for name in runs.EXPERIMENTS | runs.INTERRUPTED_LATE:
        if not (runs.FOLDER / f"result_{name}.nc").exists():
            (write_checkpoints if name in runs.EXPERIMENTS else write_interrupted_late)(name)
    for name in runs.LIVE:
        if not (path := runs.FOLDER / f"live_{name}.nc").exists():
            runs.live_run(name).save(path)
