"""The factorisations behind `jnp.linalg.solve`, `inv`, `det` and `cholesky`, by elimination."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxbandit.elementary import may_fuse
from jaxbandit.numerics import take

_UNROLLED = 4


def _for_each_matrix(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def batched(*matrices: Array, **params: Any) -> Any:
        mapped = functools.partial(function, **params)
        for _ in range(matrices[0].ndim - 2):
            mapped = jax.vmap(mapped)
        return mapped(*matrices)

    return batched


@may_fuse
def _steps(count: int, body: Callable[[Array, Any], Any], start: Any) -> Any:
    return lax.fori_loop(np.int32(0), np.int32(count), body, start, unroll=count <= _UNROLLED)


@_for_each_matrix
def cholesky(matrix: Array) -> Array:
    """The lower factor, all NaN if the matrix is not positive definite."""
    rows = jnp.arange(len(matrix))

    def eliminate(k: Array, work: Array) -> Array:
        column = take(work.T, k)
        column = jnp.where(rows >= k, column / jnp.sqrt(take(column, k)), 0)
        return jnp.where(rows[None, :] == k, column[:, None], work - jnp.outer(column, column))

    factor = jnp.tril(_steps(len(matrix), eliminate, matrix))
    return jnp.where(jnp.isnan(factor[-1, -1]), jnp.nan, factor)


@_for_each_matrix
def lu(matrix: Array) -> tuple[Array, Array, Array]:
    """Both factors in one matrix, the row swapped in at each step, and the permutation."""
    rows, columns = (jnp.arange(n, dtype=np.int32) for n in matrix.shape)

    def eliminate(k: Array, state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        work, swaps, order = state
        best = jnp.argmax(jnp.where(rows >= k, jnp.abs(take(work.T, k)), -1)).astype(np.int32)

        def swapped(x: Array) -> Array:
            at = rows.reshape(-1, *[1] * (x.ndim - 1))
            return jnp.where(
                at == k, take(x, best)[None], jnp.where(at == best, take(x, k)[None], x)
            )

        work = swapped(work)
        pivot_row, below = take(work, k), rows[:, None] > k
        pivot = take(pivot_row, k)
        ratios = take(work.T, k)[:, None] / jnp.where(pivot == 0, 1, pivot)
        work = jnp.where(below & (columns[None, :] > k), work - ratios * pivot_row[None, :], work)
        work = jnp.where(below & (columns[None, :] == k), ratios, work)
        return work, swaps.at[k].set(best), swapped(order)

    count = min(matrix.shape)
    return _steps(count, eliminate, (matrix, rows[:count], rows))


@_for_each_matrix
def triangular_solve(
    matrix: Array,
    right: Array,
    *,
    left_side: bool,
    lower: bool,
    transpose_a: bool,
    conjugate_a: bool,
    unit_diagonal: bool,
) -> Array:
    """Substitution, one row at a time."""
    if transpose_a == left_side:
        matrix, lower = matrix.T, not lower
    count, rows = len(matrix), jnp.arange(len(matrix))[:, None]

    def substitute(step: Array, work: Array) -> Array:
        k = step if lower else count - 1 - step
        column, solved = take(matrix.T, k), take(work, k)[None, :]
        if not unit_diagonal:
            solved = solved / take(column, k)
        work = jnp.where(rows > k if lower else rows < k, work - column[:, None] * solved, work)
        return jnp.where(rows == k, solved, work)

    solution = _steps(count, substitute, right if left_side else right.T)
    return solution if left_side else solution.T
