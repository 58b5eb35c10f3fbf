"""What the compiler knows of one primitive. It refuses whatever a rule does not name."""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any

from jax.lax import AccuracyMode

from jaxbandit.compiler.program import Op


class UnfusableError(ValueError):
    """The function uses something that the compiler cannot compile. The message says what."""


@dataclasses.dataclass(frozen=True)
class Rule:
    """A function, which receives the primitive's parameters that it takes by keyword only."""

    function: Callable[..., Any]
    ignores: tuple[str, ...] = ()
    """Parameters that cannot change the result, or that only repeat its shape and dtype."""
    requires: Mapping[str, list[Any]] = dataclasses.field(default_factory=dict)
    """Parameters for which the function is right only at the values listed."""

    def bind(self, op: Op) -> Callable[..., Any]:
        """The function with the parameters of `op`, all of which it must understand."""
        for name, value in op.params.items():
            expected = value in self.requires.get(name, [])
            if not (expected or name in self._reads or name in self.ignores):
                raise UnfusableError(f"it uses the primitive {op.name!r} with {name}={value!r:.40}")
        read = {name: value for name, value in op.params.items() if name in self._reads}
        return functools.partial(self.function, **read)

    @functools.cached_property
    def _reads(self) -> set[str]:
        parameters = inspect.signature(self.function).parameters.values()
        return {p.name for p in parameters if p.kind is p.KEYWORD_ONLY}


SHARDING = ("sharding", "out_sharding")
"""Where JAX would place a result. A lane is never split."""
ANY_ACCURACY = {"accuracy": [None, AccuracyMode.DEFAULT, AccuracyMode.HIGHEST]}
"""Elementary functions are as accurate as XLA's best, but promise no stated tolerance."""
