"""Elementary functions as plain arithmetic, which vectorises and gives a GPU the CPU's bits.

`floats` has the shared tools, and `exponential`, `trigonometric` and `special` the functions.
Like XLA on the CPU, they take subnormal numbers for zero.
"""

from collections.abc import Callable

from jax import Array

from jaxbandit.compiler.series import exponential, special, trigonometric

FUNCTIONS: dict[str, Callable[..., Array]] = {
    "log": exponential.log,
    "log2": exponential.log2,
    "log1p": exponential.log1p,
    "exp": exponential.exp,
    "exp2": exponential.exp2,
    "expm1": exponential.expm1,
    "pow": exponential.power,
    "tanh": exponential.tanh,
    "logistic": exponential.logistic,
    "sin": trigonometric.sin,
    "cos": trigonometric.cos,
    "tan": trigonometric.tan,
    "erf": special.erf,
    "erfc": special.erfc,
    "erf_inv": special.erf_inv,
    "lgamma": special.lgamma,
}
"""By the name of the JAX primitive that each stands in for."""
