"""A hash of a traced program. It reads the jaxpr as it is, and shares nothing with the compiler."""

import hashlib
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from jax.extend.core import Literal

from jaxbandit.engine.reads import Reads, hash_of, text_of


class Fingerprint:
    """Covers every operation, parameter and constant, and the Python behind each callback.

    Attributes:
        digest: The same in every process that has the same libraries.
        objects: What compiled code goes on referring to, so that an equal copy cannot replace it.
    """

    def __init__(self, *parts: Any) -> None:
        self.objects: list[Any] = []
        self.digest = hashlib.sha256(" ".join(self._words(parts)).encode()).hexdigest()

    def _words(self, value: Any) -> Iterator[str]:
        if isinstance(value, tuple | list):
            yield str(len(value))
            for part in value:
                yield from self._words(part)
        elif hasattr(value, "eqns"):
            yield from self._words(getattr(value, "consts", ()))
            yield from self._program(getattr(value, "jaxpr", value))
        elif isinstance(value, jax.core.Tracer):
            self.objects.append(value)
        elif isinstance(value, np.ndarray | jax.Array) or hasattr(type(value), "__array__"):
            yield hash_of(value)
        else:
            yield text_of(value)

    def _program(self, jaxpr: Any) -> Iterator[str]:
        numbers: dict[Any, int] = {}

        def name(atom: Any) -> str:
            if isinstance(atom, Literal):
                return f"{atom.aval}{np.asarray(atom.val).tobytes().hex()}"
            return f"{atom.aval}#{numbers.setdefault(atom, len(numbers))}"

        yield from map(name, [*jaxpr.constvars, *jaxpr.invars])
        for eqn in jaxpr.eqns:
            yield from (eqn.primitive.name, *map(name, [*eqn.invars, *eqn.outvars]))
            for key, parameter in eqn.params.items():
                if key == "callback":
                    # Other callbacks are there to change things, such as a log.
                    reads = Reads(parameter, data=eqn.primitive.name == "pure_callback")
                    self.objects += reads.objects
                    yield reads.digest
                elif key != "name":
                    yield from (key, *self._words(parameter))
        yield from ("returns", *map(name, jaxpr.outvars))
