"""All that changes during a live run."""

import dataclasses
from typing import NamedTuple

import numpy as np

from jaxbandit.live.monitor import Tally
from jaxbandit.live.rounds import Issued, Queue
from jaxbandit.live.steps import Choice
from jaxbandit.protocol import OfflineRows, State


class Latest(NamedTuple):
    """The latest call of `act`."""

    choice: Choice
    before: State
    is_last_change: bool = True
    """Whether nothing has happened since, so that `before` undoes it."""


@dataclasses.dataclass
class Progress:
    """What a file holds of a run."""

    state: State
    pulls: np.ndarray | None
    rounds: int = 0
    tickets: int = 0
    draws: int = 0
    queue: Queue = dataclasses.field(default_factory=Queue)
    latest: Latest | None = None
    log: OfflineRows | None = None
    """The rows that were given to `learn`."""
    tally: Tally = dataclasses.field(default_factory=Tally)

    @property
    def played(self) -> int:
        """How many rounds have their action, with or without its feedback."""
        return self.rounds + len(self.queue.open)

    def count(self, closed: list[Issued]) -> None:
        """Add these to the rounds that are closed."""
        self.rounds += len(closed)
        if self.pulls is not None:
            np.add.at(self.pulls, [int(one.choice.action) for one in closed], 1)

    def move_on(self, state: State) -> None:
        """Take a state that has learned or dropped something."""
        self.state = state
        self.latest = self.latest and self.latest._replace(is_last_change=False)
