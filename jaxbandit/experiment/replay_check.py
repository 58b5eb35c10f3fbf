"""Noticing an edit of users' code since release 0.1.0 wrote a checkpoint.

That release kept one hash of the users' code and its own, which no later one can compute. So a few
trials are played again instead.
"""

from typing import Any

import jax
import numpy as np

from jaxbandit.engine.select import select
from jaxbandit.experiment.runner import Runner

_TRIALS, _CHECKPOINTS = 8, 100
# Beyond this, a near tie that rounds the other way has parted too many trials from their record.
_ROUNDS = 10_000


def plays_alike(runner: Runner, part: dict[str, Any]) -> bool:
    """Whether most of a few trials reach the early regrets that `part` of the file has for them."""
    played = runner.lanes.horizon if part["first"] else part["done"]
    if played == 0:
        return True
    ends = runner.t[runner.t <= min(played, max(runner.t[0], _ROUNDS))][:_CHECKPOINTS]
    if len(ends):
        saved = part["totals"][0][:_TRIALS, : len(ends)]
    else:
        carry = jax.tree.unflatten(jax.tree.structure(runner.shapes.carry), part["carry"])
        ends, saved = np.array([played]), carry.regret.value[:_TRIALS, None]
    rows = np.minimum(runner.share.start + np.arange(len(saved)), runner.lanes.count - 1)
    batch = runner.lanes.batch(rows)
    engine = select("scan" if part["engine"] == "scan" else "fused", batch, ends[-1]).engine
    regret = engine.advance(batch, engine.start(batch), 0, ends)[1].regret
    return bool(np.isclose(regret, saved, rtol=1e-4, equal_nan=True).all(axis=1).mean() > 0.5)
