"""Spreading lanes over the processes of `jax.distributed`. With one, nothing is sent."""

import hashlib
import json
import time
import zlib
from typing import Any

import jax
import numpy as np
from jax._src.distributed import global_state

from jaxbandit.experiment import trees
from jaxbandit.experiment.config import comparable

_ARRIVALS = "jaxbandit/arrivals"
_LONGEST_NAP = 0.25

_meetings = 0


def share_of(count: int) -> range:
    """This host's lanes. Shares are equal, so the last may run past `count`."""
    size = -(-count // jax.process_count())
    return range(jax.process_index() * size, (jax.process_index() + 1) * size)


def gather(tree: Any, count: int) -> Any:
    """Join every host's share of each array, and keep the first `count` lanes."""
    if jax.process_count() == 1:
        return tree
    _wait_for_all()
    return jax.tree.map(lambda values: _from_all(values)[:count], tree)


def first_hosts(name: str) -> str:
    """The short `name` that host 0 gave."""
    return gather(np.array([name], "S32"), 1)[0].decode()


def require_same(config: dict[str, Any]) -> None:
    """Raise on every host unless all were asked for the same run."""
    if jax.process_count() == 1:
        return
    _wait_for_all()
    plain = trees.encode(comparable(config), lambda path, x: zlib.crc32(np.ascontiguousarray(x)))
    digests = _from_all(np.array([hashlib.sha256(json.dumps(plain).encode()).hexdigest()]))
    if (differs := digests != digests[0]).any():
        raise ValueError(
            f"Hosts 0 and {differs.argmax()} called simulate with different arguments or library "
            "versions. Make the same call, with the same seed, on every host: it shares the work."
        )


def _wait_for_all() -> None:
    """Return once every host is here. A collective would give up on a slow one.

    It polls, as JAX's barrier has a time limit too and does not yield to Ctrl-C.
    """
    global _meetings
    client: Any = global_state.client
    if client is None:
        return
    key, number, nap = f"{_ARRIVALS}/{jax.process_index()}", _meetings + 1, 0.001
    client.key_value_set(key, str(number), allow_overwrite=True)
    while (
        sum(int(n) >= number for _, n in client.key_value_dir_get(_ARRIVALS)) < jax.process_count()
    ):
        time.sleep(nap := min(2 * nap, _LONGEST_NAP))
    _meetings = number


def _from_all(values: np.ndarray) -> np.ndarray:
    from jax.experimental.multihost_utils import process_allgather

    shape = (jax.process_count() * len(values), *values.shape[1:])
    if values.size == 0:
        return np.zeros(shape, values.dtype)
    # As bytes, which JAX carries unchanged at any precision.
    joined = process_allgather(np.ascontiguousarray(values).ravel().view(np.uint8), tiled=True)
    return np.array(joined).view(values.dtype).reshape(shape)
