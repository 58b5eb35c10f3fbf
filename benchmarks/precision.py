"""float32 against the float64 reference values: `python -m benchmarks.precision`."""

import jaxbandit as jb
from benchmarks import measure
from tests.references.values import HORIZON, LONG_HORIZON, LONG_RUN
from tests.test_guarantees import AGENTS, IOTA, REFERENCE


def row(agent, name, expected, horizon=HORIZON, trials=1000):
    """The mean regret with its standard error, beside the reference's."""
    result = jb.simulate(agent, getattr(jb.instances, name)(), horizon, trials, progress=False)
    regret, mean = result.regret[:, -1].astype(float), expected.mean
    given = f"{mean:,.1f} ({expected.error:.1f})"
    ours = f"{regret.mean():,.1f} ({regret.std() / trials**0.5:.1f})"
    unsafe = int((result.violations[:, -1] > 0).sum())
    return [f"`{name}`", given, ours, f"{regret.mean() / mean - 1:+.2%}", f"{unsafe} of {trials:,}"]


def main():
    """Print the table. Standard errors are in brackets."""
    rows = []
    for label, build in AGENTS.items():
        for name, iota in IOTA.items():
            rows.append([label, *row(build(iota), name, REFERENCE[name][label])])
    agent, expected = jb.agents.NCSLUCB(iota=0.1), REFERENCE["two_axes"][LONG_RUN]
    rows.append([LONG_RUN, *row(agent, "two_axes", expected, LONG_HORIZON, 64)])
    header = ["agent", "problem", "float64", "jaxbandit", "difference", "unsafe trials"]
    print(measure.table(header, rows))


if __name__ == "__main__":
    main()
