"""One traced function, taken through each stage of the compiler when that is first needed."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

from jaxbandit.compiler.cpu import CpuKernel
from jaxbandit.compiler.cuda import CudaKernel
from jaxbandit.compiler.kernel import Kernel, build
from jaxbandit.compiler.lowering import lower
from jaxbandit.compiler.rule import UnfusableError
from jaxbandit.compiler.scopes import Target


class Function:
    """A closed jaxpr for one lane. Whatever goes wrong in compiling it is an `UnfusableError`.

    Args:
        jaxpr: What `jax.make_jaxpr` returns.
        per_lane: For each argument, whether it has a first axis of lanes or is shared by all.

    >>> import jax, numpy as np
    >>> from jaxbandit.compiler import host_target
    >>> function = Function(jax.make_jaxpr(lambda x, y: x * y)(1.0, 1.0), [True, False])
    >>> function.executable(host_target())([np.float32([1, 2, 3]), np.float32(2)], lanes=3)
    [array([2., 4., 6.], dtype=float32)]
    """

    def __init__(self, jaxpr: Any, per_lane: Sequence[bool]) -> None:
        self._jaxpr, self._per_lane = jaxpr, per_lane
        self._stages: dict[Hashable, Any] = {}

    def kernel(self, target: Target) -> Kernel:
        """The code for `target` as text, which is enough to estimate its time and memory."""
        program = self._once("program", lambda: lower(self._jaxpr))
        return self._once(("kernel", target), lambda: build(program, self._per_lane, target))

    def executable(self, target: Target) -> Any:
        """The compiled code: a `CpuKernel` or a `CudaKernel`."""
        kernel, kind = self.kernel(target), CudaKernel if target.gpu else CpuKernel
        return self._once(("executable", target), lambda: kind(kernel))

    def _once(self, stage: Hashable, make: Callable[[], Any]) -> Any:
        if stage not in self._stages:
            try:
                self._stages[stage] = make()
            except UnfusableError as error:
                self._stages[stage] = str(error)
            except Exception as error:
                # A fault in the compiler must cost its caller time, and nothing more.
                reason = f"the compiler failed on it ({type(error).__name__}: {error!s:.200})"
                raise UnfusableError(reason) from error
        if isinstance(made := self._stages[stage], str):
            raise UnfusableError(made)
        return made
