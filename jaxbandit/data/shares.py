"""Arms that mix the safe arm with another: a share of the cases gets that one."""

import warnings
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from jaxbandit.data import columns
from jaxbandit.fields import NumberRule

_SHARES = NumberRule((1,), bounds=(("above", 0), ("below", 1)))


class Menu(NamedTuple):
    """The user's arms and then the partial ones: which arm each leads to, and how far."""

    labels: tuple[Hashable, ...]
    arm: np.ndarray
    share: np.ndarray


def menu(labels: tuple[Hashable, ...], safe: int, shares: Any) -> Menu:
    """Every arm in full, and every arm but the safe one at each of `shares`."""
    given = [] if shares is None else columns.listed(shares)
    parts = np.unique(_SHARES.cast("shares", given)) if given else np.zeros(0)
    partial = [(arm, part) for arm in range(len(labels)) if arm != safe for part in parts]
    arm, share = np.array([(arm, 1) for arm in range(len(labels))] + partial).T
    if partial:
        labels = (*map(str, labels), *(f"{labels[n]} at {100 * part:g}%" for n, part in partial))
    return Menu(labels, arm.astype(int), share)


def suggest_shares(obstacle: str, safe_share: float) -> None:
    """Warn the caller of a builder that agents have too few arms to start from."""
    cure = (
        "Add arms nearer to safe_arm. If an arm can be given to a share of the cases and safe_arm "
        f"to the rest, shares={0.9 * safe_share:.2g} adds such mixtures."
    )
    warnings.warn(f"{obstacle} {cure}", stacklevel=3)
