"""How release 0.1.0 hashed users' code. It serves only to check that release's checkpoints."""

import hashlib
import re
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from jaxbandit.compiler.program import read
from jaxbandit.engine import trial
from jaxbandit.engine.trial import Job


def digest(job: Job) -> str:
    """A hash of the traced first round, which covers methods, closures and globals."""

    def first_round(job: Job) -> Any:
        carry, requirements = trial.start(job)
        carry = trial.play_round(job, carry, trial.round_inputs(job)(job.horizon))[0]
        return carry, requirements, job.env.metrics(carry.env)

    words = _words(jax.make_jaxpr(first_round)(job))
    return hashlib.sha256(re.sub(r" at 0x[0-9a-f]+", "", " ".join(words)).encode()).hexdigest()


def _words(value: Any) -> Iterator[str]:
    if isinstance(value, tuple):
        for part in value:
            yield from _words(part)
    elif hasattr(value, "consts"):
        program = read(value)
        numbers = {var: n for n, var in enumerate(program.inputs)}
        for op in program.ops:
            yield from (op.name, *_words(tuple(op.params.values())))
            yield from (_name(var, numbers) for var in op.inputs + op.outputs)
        yield from (_name(var, numbers) for var in program.outputs)
    else:
        yield repr(value)


def _name(var: Any, numbers: dict[Any, int]) -> str:
    known = var.constant is not None and not isinstance(var.constant, jax.core.Tracer)
    if known and jax.dtypes.issubdtype(var.dtype, jax.dtypes.prng_key):
        return str(var.constant)
    if known:
        return hashlib.sha256(np.asarray(var.constant).tobytes()).hexdigest()
    return f"{numbers.setdefault(var, len(numbers))}{var.shape}{var.dtype}"
