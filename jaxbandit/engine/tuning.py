"""The loop over rounds, arranged for XLA."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.custom_batching import custom_vmap

from jaxbandit.compiler.program import Var, read
from jaxbandit.engine.trial import Carry, Inputs, Play
from jaxbandit.engine.trials_last import evaluate, for_all_trials, value_of

_BLOCK = 32


def blocked_loop(play: Play, inputs: Inputs, carry: Carry, first: Array, last: Array) -> Carry:
    """A `Loop` that draws the noise of many rounds at once and does fixed work only once."""
    on_cpu = jax.default_backend() == "cpu"
    example = jax.eval_shape(inputs, first)
    program = read(jax.make_jaxpr(lambda *given: play(*given)[0])(carry, example))
    fixed_ops, round_ops = program.split(program.inputs)
    fixed: dict[Var, Array] = {}
    evaluate(fixed_ops, fixed, on_cpu)
    used = dict.fromkeys([*program.outputs, *(var for op in round_ops for var in op.inputs)])
    names = [var for var in used if var in fixed or isinstance(var.constant, jax.core.Tracer)]
    ready = [value_of(var, fixed) for var in names]

    def play_block(ready: list[Array], state: list[Array], block: list[Array], count: Array) -> Any:
        def play_one(i: Array, state: list[Array]) -> list[Array]:
            given = [lax.dynamic_index_in_dim(x, i, keepdims=False) for x in block]
            values = dict(zip([*names, *program.inputs], [*ready, *state, *given], strict=True))
            evaluate(round_ops, values, on_cpu)
            after = [
                lax.broadcast_in_dim(new := value_of(var, values), old.shape, range(new.ndim))
                for var, old in zip(program.outputs, state, strict=True)
            ]
            if on_cpu:
                return after
            return [jnp.where(i < count, new, old) for new, old in zip(after, state, strict=True)]

        # An accelerator asks the host after every pass of a loop whose length it cannot know.
        return lax.fori_loop(0, count if on_cpu else _BLOCK, play_one, state)

    batchable = custom_vmap(play_block)

    @batchable.def_vmap
    def play_block_for_all(trials: int, batched: Any, *arguments: Any) -> Any:
        ready, state, block, count = jax.tree.map(
            lambda x, own: jnp.moveaxis(x, 0, -1) if own else x, list(arguments), batched
        )
        state = [
            for_all_trials(x, v.shape, trials) for x, v in zip(state, program.outputs, strict=True)
        ]
        after = play_block(ready, state, block, count)
        return [jnp.moveaxis(x, -1, 0) for x in after], [True] * len(after)

    def next_block(loop: tuple[Array, list[Array]]) -> tuple[Array, list[Array]]:
        done, state = loop
        block = jax.tree.leaves(jax.vmap(inputs)(done + 1 + jnp.arange(_BLOCK, dtype=jnp.int32)))
        count = jnp.minimum(_BLOCK, last - done)
        return done + count, batchable(ready, state, block, count)

    leaves, structure = jax.tree.flatten(carry)
    _, leaves = lax.while_loop(lambda loop: loop[0] < last, next_block, (first, leaves))
    return jax.tree.unflatten(structure, leaves)
