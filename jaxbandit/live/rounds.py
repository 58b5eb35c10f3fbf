"""The rounds that have their action, and that the agent has yet to learn from."""

import itertools
from collections import OrderedDict
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from jaxbandit.live.steps import Choice
from jaxbandit.units import Units


class Issued(NamedTuple):
    """One such round."""

    ticket: int
    choice: Choice
    units: Units | None = None
    """The units of its feedback, where they depend on its context."""
    closed: bool = False
    feedback: Any = None
    """In the agent's units. It is None while the round is open, and if it was lost."""


class Queue:
    """Holds early feedback back, so that the agent learns in the order of the rounds.

    Quick outcomes may differ from slow ones. In the order of arrival they would bias every average.
    """

    def __init__(self, rounds: Iterable[Issued] = ()) -> None:
        # Unlike a dict, these find their first entry at once, however many were removed before it.
        self.rounds = OrderedDict((one.ticket, one) for one in rounds)
        self.open = OrderedDict((k, one) for k, one in self.rounds.items() if not one.closed)

    def add(self, one: Issued) -> None:
        """Open a round."""
        self.rounds[one.ticket] = self.open[one.ticket] = one

    def oldest(self, count: int) -> list[Issued]:
        """The first `count` open rounds."""
        if count and not self.open:
            raise RuntimeError("No action awaits feedback; call act first, or learn for a log.")
        if count > len(self.open):
            raise ValueError(
                f"reward has {count:,} entries, which is more than the open actions "
                f"({len(self.open):,}). Give one for each call of act, or call learn for a log."
            )
        return list(itertools.islice(self.open.values(), count))

    def named(self, tickets: list[Any]) -> list[Issued]:
        """The open rounds that have these tickets."""
        for ticket in tickets:
            if isinstance(ticket, bool) or not isinstance(ticket, int | np.integer):
                raise TypeError(f"ticket must be a run.ticket, read after act; got {ticket!r:.60}.")
            if ticket not in self.open:
                raise ValueError(
                    f"ticket {ticket} awaits no feedback: it is closed, cancelled or unknown. "
                    "run.open lists those that do."
                )
        if len(set(tickets)) < len(tickets):
            raise ValueError("ticket names an action twice; give each its feedback once.")
        return [self.open[ticket] for ticket in tickets]

    def due(self, changes: dict[int, Issued | None]) -> list[Issued]:
        """The rounds that the agent can learn from, were these closed or, if None, cancelled."""
        changed = (changes.get(ticket, one) for ticket, one in self.rounds.items())
        return list(itertools.takewhile(lambda one: one.closed, filter(None, changed)))

    def apply(self, changes: dict[int, Issued | None], learned: list[Issued]) -> None:
        """Make those changes, and drop the rounds that were due."""
        for ticket, one in changes.items():
            del self.open[ticket]
            if one is None:
                del self.rounds[ticket]
            else:
                self.rounds[ticket] = one
        for one in learned:
            del self.rounds[one.ticket]
