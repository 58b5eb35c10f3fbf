"""Users' own code is traced afresh for every run, so that an edit never meets stale machine code.

In a notebook, a class often stays while a helper or a global that it reads is redefined.
"""

import contextlib
import dataclasses
import hashlib
import re
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from jaxbandit.compiler.program import read
from jaxbandit.engine import trial
from jaxbandit.engine.trial import Job, Version

_checked: set[str] = set()


def has_user_code(value: Any) -> bool:
    """Whether an agent, an environment or a problem holds a class or a function from outside."""
    if not dataclasses.is_dataclass(value):
        return callable(value)
    parts = (getattr(value, field.name) for field in dataclasses.fields(value))
    return not type(value).__module__.startswith("jaxbandit.") or any(map(has_user_code, parts))


def stamped(job: Job) -> Job:
    """`job` with the version of its users' code, which every cache of compiled code then sees."""
    if not (has_user_code(job.agent) or has_user_code(job.env)):
        return job
    try:
        version = digest(job)
    except IndexError:
        _require_enough_draws(job)
        raise
    if version not in _checked:
        if digest(job) != version:
            raise TypeError(
                "agent or env is not pure: two traces of it differ. Its code runs once, at "
                "compilation, so keep what changes in the state, and take random numbers from "
                "now.noise (see draws) or from init's key, never from numpy.random."
            )
        _require_enough_draws(job)
        _checked.add(version)
    return job._replace(version=Version(version))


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


class _Draws(np.ndarray):
    """Unlike JAX's arrays, it refuses a position past its end."""

    def __iter__(self) -> Iterator[Any]:
        return iter(np.asarray(self))

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, int) and not -len(self) <= index < len(self):
            raise ValueError(
                f"agent or env reads number {index} of {len(self)} normal or uniform draws. Ask "
                "for enough in its method draws, as in: return jb.Draws(normal=2, uniform=1)."
            )
        return np.asarray(self)[index]


def _require_enough_draws(job: Job) -> None:
    def first_round(job: Job) -> None:
        given = trial.round_inputs(job)(job.horizon)
        noise = jax.tree.map(lambda x: np.full(x.shape, 0.5, x.dtype).view(_Draws), given[1:])
        trial.play_round(job, trial.start(job)[0], trial.RoundInput(given.t, *noise))

    # Code that needs more of its noise than NumPy offers cannot be checked this way.
    with contextlib.suppress(TypeError, AttributeError):
        jax.eval_shape(first_round, job)
