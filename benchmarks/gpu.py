"""The benchmarks and the agreement tests on a GPU: `python -m benchmarks.gpu`."""

import argparse
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np

import jaxbandit as jb
from benchmarks import measure, problems
from benchmarks.sweep import Case, caller, textbook_rate
from jaxbandit.machine import core_count
from tests.references import values

# With --cuda, the tests against NumPy play their rounds in the kernel.
TESTS = [
    "--cuda",
    "tests/compiler",
    "tests/engine/test_cuda.py",
    "tests/engine/test_every_kernel.py",
]
TESTS += ["tests/test_reference_agreement.py", "tests/safe", "tests/conservative"]
PAPER = jb.agents.NCSLUCB(iota=0.1)
Row = list[Any]


def reference_values(shrink: int) -> Iterator[Row]:
    """The paper's experiments through default `simulate`, beside the CPU and beside float64."""
    yield [
        *("problem", "engine", "first call (s)", "warm (s)", "mean regret", "float64"),
        *("difference", "violations", "trials with the CPU's bits"),
    ]
    for name, instance in values.INSTANCES.items():
        agent, env = jb.agents.NCSLUCB(iota=instance.iota), getattr(jb.instances, name)()
        expected = values.read()[name]["NCS-LUCB"].mean
        results, trials = [], max(10_000 // shrink, 1)

        def run(agent=agent, env=env, trials=trials, results=results):
            results.append(jb.simulate(agent, env, 900_000, trials, progress=False))

        first, warm = measure.seconds(run), measure.best_of(3, run)
        regret, few = results[0].regret.values, min(trials, 512)
        on_cpu = jb.simulate(agent, env, 900_000, few, engine="fused", progress=False).regret.values
        mean, same = regret[:, -1].mean(dtype=float), (regret[:few] == on_cpu).all(axis=1).sum()
        yield [
            *(name, results[0].engine, first, warm, mean, expected, f"{mean / expected - 1:+.2%}"),
            *(int(results[0].violations.sum()), f"{same} of {few}"),
        ]


def speeds(shrink: int) -> Iterator[Row]:
    """Default `simulate`. The others play fewer rounds, since each costs them the same."""
    yield [
        *("problem", "trials", "rounds", "engine", "first call (s)", "warm (s)", "million steps/s"),
        *("times textbook JAX", "times the CPU", "scan over textbook JAX"),
    ]
    episodic, continuous = jb.agents.LCBCE(jb.agents.UCBVI()), problems.safe("continuous", 2, 4)
    for label, agent, env, trials, horizon in [
        ("two_axes", PAPER, jb.instances.two_axes(), 10_000, 900_000),
        ("two_axes", PAPER, jb.instances.two_axes(), 1_000_000, 100_000),
        ("64 x 8", PAPER, problems.finite(64, 8), 10_000, 100_000),
        ("256 x 32", PAPER, problems.finite(256, 32), 10_000, 20_000),
        ("continuous", PAPER, continuous, 10_000, 20_000),
        ("river_swim", episodic, jb.instances.river_swim(), 10_000, 100_000),
    ]:
        case, results = Case(label, agent, env, max(trials // shrink, 1)), []
        call, short = caller(case), max(horizon // 200, 200)
        first = measure.seconds(lambda c=call, r=results, h=horizon: r.append(c(h).engine))
        warm = measure.seconds(lambda c=call, h=horizon: c(h))
        rate, baseline = case.trials * horizon / warm, textbook_rate(case, short)
        cpu, scan = _rate(case, "fused", horizon // 10), _rate(case, "scan", short)
        yield [
            *(label, case.trials, horizon, results[0], first, warm, rate / 1e6),
            *(rate / baseline, rate / cpu, scan / baseline),
        ]


def _rate(case: Case, engine: str, horizon: int) -> float:
    """Warm steps/s, without what a call costs whatever its length."""
    call = caller(case, engine)
    call(horizon)
    fixed, whole = (measure.seconds(lambda h=h: call(h)) for h in (100, 100 + horizon))
    return case.trials * horizon / np.maximum(whole - fixed, 1e-9)


def main() -> None:
    """Write each figure as soon as it is known. Exit with the tests' status."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("gpu-results.md"))
    parser.add_argument("--rehearse", action="store_true", help="on the CPU, small, without tests")
    parser.add_argument("--no-tests", action="store_true")
    given, status = parser.parse_args(), 0
    # This process and the tests' share the card.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    if not given.rehearse and jax.default_backend() != "gpu":
        parser.error("JAX sees no GPU. Install the extra cuda12 or cuda13, or use --rehearse.")
    with given.out.open("w") as file:

        def say(text: str) -> None:
            for stream in (file, sys.stdout):
                print(text, file=stream, flush=True)

        say(f"# {measure.hardware()}")
        for table in (reference_values, speeds):
            rows = table(2000 if given.rehearse else 1)
            say("\n" + measure.table(next(rows), []))
            for row in rows:
                say(measure.table_row(row))
        if not (given.rehearse or given.no_tests):
            command = [sys.executable, "-m", "pytest", "-q", f"-n{min(core_count(), 12)}", *TESTS]
            status = subprocess.run(command).returncode
            say(f"\nAgreement tests: {'failed' if status else 'passed'}.")
    sys.exit(status)


if __name__ == "__main__":
    main()
