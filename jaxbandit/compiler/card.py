"""An NVIDIA card and arrays on it, reached through a process of their own."""

import contextlib
import itertools
import math
import mmap
import os
import pickle
import socket
import subprocess
import sys
import threading
import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxbandit.compiler import card_process
from jaxbandit.compiler.memory import stored_dtype

_WINDOW_BYTES = 1 << 25
_START_SECONDS = 60
_NEEDS = "The kernel needs a T4 or later, and a driver that is as new as cuda-bindings"


class CardError(RuntimeError):
    """The card or its driver failed. What was on the card is lost, and nothing else is."""


class Card:
    """One card. After a failure it is closed for good, and `Card.at` opens another."""

    _open: dict[int, "Card"] = {}  # noqa: RUF012

    @classmethod
    def at(cls, ordinal: int) -> "Card":
        """The card with this number among those visible."""
        known = cls._open.get(ordinal)
        if known is None or not known.is_open:
            known = cls._open[ordinal] = cls(ordinal)
        return known

    def __init__(self, ordinal: int) -> None:
        self._channel, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._lock, self._numbers, self._owner = threading.RLock(), itertools.count(), os.getpid()
        self._awaited: int | None = None
        with theirs, open(os.memfd_create("jaxbandit"), "r+b") as memory:
            memory.truncate(_WINDOW_BYTES)
            self._window = np.frombuffer(mmap.mmap(memory.fileno(), 0), np.uint8)
            handles = theirs.fileno(), memory.fileno()
            process = subprocess.Popen(
                [sys.executable, "-P", card_process.__file__, *map(str, handles)],
                stdin=subprocess.DEVNULL,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
                pass_fds=handles,
                # Ctrl-C is for the user's process, which may then still fetch the state.
                start_new_session=True,
            )
        self.close = weakref.finalize(self, _stop, process, self._channel, self._owner)
        self.request("open", ordinal, timeout=_START_SECONDS)

    @property
    def is_open(self) -> bool:
        """Whether it has not failed, and belongs to this process rather than to its parent."""
        return self.close.alive and self._owner == os.getpid()

    def request(self, name: str, *arguments: Any, timeout: float | None = None) -> Any:
        """What the method `name` of `card_process.Driver` returns."""
        with self._lock:
            if not self.is_open:
                raise CardError("the card has failed before")
            overdue, self._awaited = self._awaited is not None, next(self._numbers)
            try:
                self._channel.settimeout(timeout)
                self._channel.send(pickle.dumps((self._awaited, name, arguments)))
                result, error = self._answer()
            except TimeoutError:
                error = f"the card gave no answer to {name} within {timeout:g} s"
            except (EOFError, OSError):
                error = f"the process that drives the card ended during {name}"
            except KeyboardInterrupt:
                # Twice in a row: the kernel may never end.
                if overdue:
                    self.close()
                raise
            self._awaited = None
            if error is not None:
                self.close()
                raise CardError(f"{error}. {_NEEDS}" if name in ("open", "load") else error)
            return result

    def _answer(self) -> tuple[Any, str | None]:
        while True:
            number, result, error = pickle.loads(self._channel.recv(card_process.MESSAGE_BYTES))
            # Earlier answers are to requests that Ctrl-C cut short.
            if number == self._awaited or error is not None:
                return result, error

    def release(self, owner: object, name: str, handle: int) -> None:
        """Send the request `name` once `owner` is garbage."""
        weakref.finalize(owner, self._tell, name, handle).atexit = False

    def _tell(self, name: str, handle: int) -> None:
        # One packet, so it may be sent from any thread and in the middle of a request.
        with contextlib.suppress(OSError):
            if self.is_open:
                self._channel.send(pickle.dumps((None, name, (handle,))))

    def load(self, ptx: str) -> int:
        """Have the driver compile PTX, and return a number for its kernel."""
        text = np.frombuffer(ptx.encode() + b"\0", np.uint8)
        if len(text) > _WINDOW_BYTES:
            raise CardError(f"the kernel has {len(text):,} bytes of code, which is too many")
        with self._lock:
            self._fill_window(text)
            return self.request("load")

    def upload(self, address: int, values: np.ndarray) -> None:
        """Copy an array to the card."""
        with self._lock:
            for first, part in _in_windows(np.ascontiguousarray(values)):
                self._fill_window(part)
                self.request("upload", address + first, len(part))

    def download(self, address: int, target: np.ndarray) -> None:
        """Fill a contiguous array from the card."""
        with self._lock:
            for first, part in _in_windows(target):
                self.request("download", address + first, len(part))
                part[:] = self._window[: len(part)]

    def _fill_window(self, data: np.ndarray) -> None:
        if self._awaited is not None:
            # A request that Ctrl-C cut short may still be using the window.
            self.request("free_bytes")
        self._window[: len(data)] = data


def _in_windows(array: np.ndarray) -> list[tuple[int, np.ndarray]]:
    data = array.reshape(-1).view(np.uint8)
    return [(n, data[n : n + _WINDOW_BYTES]) for n in range(0, len(data), _WINDOW_BYTES)]


def _stop(process: subprocess.Popen[bytes], channel: socket.socket, owner: int) -> None:
    channel.close()
    if owner == os.getpid():
        process.kill()
        process.wait()


class Block:
    """Memory on a card, which is freed with the last reference to it."""

    def __init__(self, card: Card, size: int) -> None:
        self.card, self.address = card, card.request("allocate", max(size, 1))
        card.release(self, "free", self.address)


class Rows(NamedTuple):
    """The lanes of an array that lie on one card, one after the other."""

    block: Block
    address: int
    lanes: range


class CardArray:
    """A kernel's result, which stays on the cards until `np.asarray` fetches it."""

    def __init__(self, shape: tuple[int, ...], dtype: np.dtype, parts: Sequence[Rows]) -> None:
        self.shape, self.dtype, self.parts = shape, dtype, parts

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        values = np.empty(self.shape, stored_dtype(self.dtype))
        for block, address, lanes in self.parts:
            block.card.download(address, values[lanes.start : lanes.stop])
        return values.astype(self.dtype, copy=False)

    def address(self, card: Card, lanes: range) -> int:
        """Where `lanes` lie on `card`, which must be where a kernel left them."""
        for part in self.parts:
            if part.block.card is card and part.lanes == lanes:
                return part.address
        raise CardError("the card that held the state has failed")

    def leading(self, count: int) -> "CardArray":
        """`self[:, :count]`, so that only that has to be fetched."""
        item = math.prod(self.shape[2:]) * stored_dtype(self.dtype).itemsize
        pitch, width, parts = self.shape[1] * item, count * item, []
        if width == pitch:
            return CardArray((self.shape[0], count, *self.shape[2:]), self.dtype, self.parts)
        for block, address, lanes in self.parts:
            compact = Block(block.card, width * len(lanes))
            block.card.request("gather", compact.address, address, pitch, width, len(lanes))
            parts.append(Rows(compact, compact.address, lanes))
        return CardArray((self.shape[0], count, *self.shape[2:]), self.dtype, parts)
