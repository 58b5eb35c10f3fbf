"""The search for the best safe action of a continuous set, where no formula gives it."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxbandit.actions.ascent import climb, spread
from jaxbandit.actions.pieces import Pieces
from jaxbandit.actions.truth import Optimum, Truth
from jaxbandit.numerics import take

# Batches of starts, which the pieces share, and the first step of each of their climbs.
_BATCHES, _FEWEST_BATCHES, _BATCH_SIZE, _STEPS = 128, 4, 4, 16
_STEP_SIZES = (0.25, 0.25, 0.05, 0.01)


def search_optimum(actions: Pieces, truth: Truth) -> Optimum:
    """The best safe point that a climb finds from evenly spread starts. It is not a proof."""
    truth, nearest = truth.in_rows(), jnp.asarray(actions.nearest_positions(), float)
    count, size = nearest.shape
    batches = max(_BATCHES // count, _FEWEST_BATCHES)

    def search(batch: tuple[Array, Array]) -> tuple[Array, Array]:
        piece, starts = batch

        def judge(positions: Array) -> tuple[tuple[Array, Array], Array]:
            means = truth.at(actions.locate(jnp.full(_BATCH_SIZE, piece), positions))
            share = jnp.max(means.cost / truth.threshold[None, :], axis=1)
            return (means.reward, share), ~means.violated

        def stage(positions: Array, step_size: Array) -> tuple[Array, Array]:
            return climb(judge, positions, step_size, _STEPS)

        # Each stage starts from the last one's best points, so the final positions are the best.
        positions, rewards = lax.scan(stage, starts, jnp.asarray(_STEP_SIZES))
        return jnp.max(rewards), take(positions, jnp.argmax(rewards[-1]))

    others = jnp.asarray(spread(batches * _BATCH_SIZE - 1, size), float)
    others = jnp.broadcast_to(others, (count, *others.shape))
    starts = jnp.concatenate([nearest[:, None], others], axis=1).reshape(-1, _BATCH_SIZE, size)
    pieces = jnp.asarray(np.repeat(np.arange(count), batches), jnp.int32)
    rewards, positions = lax.map(search, (pieces, starts))
    best = jnp.argmax(rewards)
    return Optimum(jnp.max(rewards), actions.to_action(take(pieces, best), take(positions, best)))
