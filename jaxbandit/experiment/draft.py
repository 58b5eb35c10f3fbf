"""A file that takes another's place in one step, and that HDF5 can safely write through."""

import contextlib
import io
import os
import shutil
import signal
import threading
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

# Anything larger is an array's numbers, which HDF5 does not read back.
_LARGEST_RECORD = 1 << 24


class Draft(io.FileIO):
    """Hides a failed write from HDF5, which crashes the process when it cannot close a file.

    From then on it keeps what HDF5 may read back in memory. `check` raises the error.
    """

    _error: OSError | None = None

    def __init__(self, path: Path, mode: int) -> None:
        super().__init__(path, "x+", opener=lambda name, flags: os.open(name, flags, mode))
        self._unwritten: list[tuple[int, bytes]] = []

    def check(self) -> None:
        """Raise the error of the first write that failed, if one has."""
        if self._error is not None:
            raise self._error

    def write(self, data: Any, /) -> int:
        view, first, done = memoryview(data).cast("B"), self.tell(), 0
        try:
            while self._error is None and done < len(view):
                done += super().write(view[done:])
        except OSError as error:
            # Its traceback would keep a view of HDF5's buffer after that is freed.
            self._error = error.with_traceback(None)
        if self._error is not None and len(view) <= _LARGEST_RECORD:
            self._unwritten.append((first, bytes(view)))
        return len(view)

    def readinto(self, buffer: Any, /) -> int:
        view, first = memoryview(buffer).cast("B"), self.tell()
        try:
            count = super().readinto(view) or 0
        except OSError as error:
            self._error, count = self._error or error.with_traceback(None), 0
        view[count:] = bytes(len(view) - count)
        for start, data in self._unwritten:
            low, high = max(start, first), min(start + len(data), first + len(view))
            if low < high:
                view[low - first : high - first] = data[low - start : high - start]
        return len(view)

    def truncate(self, size: int | None = None, /) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self._error = self._error or error
            return 0


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Draft]:
    """A new file that becomes `path`, with its permissions, once it is whole and on the disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name[:48]}.{uuid.uuid4().hex[:8]}.partial")
    old = path.stat() if path.exists() else None
    try:
        with Draft(partial, old.st_mode & 0o777 | 0o600 if old else 0o666) as draft:
            if old:
                _copy_permissions(path, old, partial)
            yield draft
            draft.check()
            os.fsync(draft.fileno())
        partial.replace(path)
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        partial.unlink(missing_ok=True)


@contextlib.contextmanager
def signals_held() -> Iterator[None]:
    """Put off Python's signal handlers. To HDF5, Ctrl-C inside a `Draft` is a failed write."""
    in_main = threading.current_thread() is threading.main_thread()
    handlers = {number: signal.getsignal(number) for number in signal.valid_signals() if in_main}
    held = {number: handler for number, handler in handlers.items() if callable(handler)}
    arrived: list[int] = []
    try:
        for number in held:
            signal.signal(number, lambda number, frame: arrived.append(number))
        yield
    finally:
        for number, handler in held.items():
            signal.signal(number, handler)
        for code in arrived:
            signal.raise_signal(code)


def _copy_permissions(path: Path, old: os.stat_result, partial: Path) -> None:
    # Only root may give a file away, and some file systems have no permissions at all.
    if hasattr(os, "chown"):
        for owner, group in ((-1, old.st_gid), (old.st_uid, -1)):
            with contextlib.suppress(OSError):
                os.chown(partial, owner, group)
    with contextlib.suppress(OSError):
        shutil.copystat(path, partial)
