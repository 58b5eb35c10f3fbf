"""Runs that tests start as processes of their own: `python -m tests.experiment.process ...`."""

import contextlib
import itertools
import multiprocessing
import os
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import jax
import pytest
from jax.experimental import multihost_utils
from jaxlib import _jax

import jaxbandit as jb
from jaxbandit.engine.batch import Engine
from jaxbandit.experiment import resume
from jaxbandit.experiment.runner import Runner
from jaxbandit.experiment.schedule import Pace
from tests.experiment.toys import Push, Shaped, Wall


class SteadyPace(Pace):
    """Calls of a fixed length, so that where a test interrupts does not depend on the clock."""

    def observe(self, rounds, seconds):
        pass


@contextlib.contextmanager
def stopped_after(calls):
    """Ctrl-C ends the run inside after this many calls, of 20 rounds each."""
    advance, count = Engine.advance, itertools.count()

    def advance_or_stop(*given):
        if next(count) == calls:
            raise KeyboardInterrupt
        return advance(*given)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Engine, "advance", advance_or_stop)
        patch.setattr(Runner, "pace", SteadyPace(rounds=20))
        yield


def start(*arguments, **environment):
    command = [sys.executable, "-m", "tests.experiment.process", *map(str, arguments)]
    environment = os.environ | {"JAX_PLATFORMS": "cpu"} | environment
    return subprocess.Popen(command, cwd=Path(__file__).parents[2], env=environment)


def finish(*processes):
    try:
        return [process.wait(timeout=240) for process in processes]
    finally:
        for process in processes:
            process.kill()


def toy_run(**options):
    agents = {"swept": jb.grid(Push(), follow=[0, 0.5, 1]), "shaped": Shaped(Push(), lambda f: -f)}
    envs = jb.across([Wall(), Wall(limit=1), Wall(noise=2)])
    return jb.simulate(agents, envs, 200, 3, **{"engine": "fused", "trajectories": 1} | options)


def linear_run(**options):
    agents = jb.grid(jb.agents.NCSLUCB(), iota=[0.1, 0.3])
    return jb.simulate(agents, jb.instances.two_axes(), 300, 5, engine="scan", **options)


def killed(path):
    advance = Engine.advance

    def advance_or_die(engine, batch, carry, first, ends):
        if isinstance(batch.job.agent, Shaped) and first > 60:
            os.kill(os.getpid(), signal.SIGKILL)
        return advance(engine, batch, carry, first, ends)

    Engine.advance, Runner.pace = advance_or_die, SteadyPace(rounds=20)
    resume._RUN_PER_WRITE = 0
    toy_run(resume=path, save_every=0)


def devices(path, progress):
    assert jax.local_device_count() == 4
    linear_run().save(path)
    with stopped_after(calls=5):
        linear_run(resume=progress)


def host(folder, port, number):
    address = f"127.0.0.1:{port}"
    # Left alone, the collectives listen on whatever address the machine's name has.
    _jax.make_gloo_tcp_collectives = partial(_jax.make_gloo_tcp_collectives, hostname="127.0.0.1")
    jax.distributed.initialize(
        address,
        num_processes=2,
        process_id=int(number),
        cluster_detection_method="deactivate",
        coordinator_bind_address=address,
    )
    lanes, advance = [], Engine.advance
    Engine.advance = lambda *given: lanes.append(given[1].size) or advance(*given)
    _finish_unevenly(Path(folder), int(number))
    run = partial(toy_run, dtype="float64", resume=f"{folder}/progress.nc")
    run(trajectories=0)
    assert set(lanes) == {14, 5}, "each host plays half of the 27 and the 9 lanes"
    run().save(f"{folder}/{number}.nc")
    try:
        toy_run(seed=int(number))
    except ValueError as error:
        Path(folder, f"{number}.txt").write_text(str(error))


def _finish_unevenly(folder, number):
    """Host 1 ends its share only once host 0 is waiting, which must not be in a collective."""
    write, gather, sleep = resume.Checkpoint.__exit__, multihost_utils.process_allgather, time.sleep
    waiting, late, finished = folder / "waiting", folder / "late", []

    def finish_share(*given):
        while number == 1 and not waiting.exists():
            sleep(0.01)
        if number == 1:
            late.touch()
        finished.append(write(*given))

    def noting(function):
        def call(*given, **options):
            if finished and not late.exists():
                waiting.touch()
                assert function is sleep, "a collective would time out on a slower host"
            return function(*given, **options)

        return call

    resume.Checkpoint.__exit__ = finish_share
    multihost_utils.process_allgather, time.sleep = noting(gather), noting(sleep)


def forked():
    """Each child must end by itself, with the parent's numbers or with the advice."""
    agent, env = jb.agents.LCLUCB(), jb.instances.two_axes()
    expected = jb.simulate(agent, env, 10, 256).runs["LCLUCB"].regret.tolist()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        result = pool.apply_async(jb.simulate, (agent, env, 10, 256)).get(60)
        assert result.runs["LCLUCB"].regret.tolist() == expected
        for call in (partial(jb.simulate, engine="scan"), jb.live.like, jb.plot.certified_set):
            with pytest.raises(RuntimeError, match=r"forked.*'spawn'"):
                pool.apply_async(call, (agent, env, 10)).get(60)


if __name__ == "__main__":
    runs = {"killed": killed, "devices": devices, "host": host, "forked": forked}
    runs[sys.argv[1]](*sys.argv[2:])
