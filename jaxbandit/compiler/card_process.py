"""The process that talks to NVIDIA's driver for one card: `python -P card_process.py ...`.

A memory fault on a card spoils every CUDA context of its process, and a kernel that hangs cannot be
stopped. Here either costs only this process, and never the user's JAX. To start quickly it imports
neither JAX nor this package.
"""

import ctypes
import mmap
import pickle
import socket
import sys
from typing import Any

MESSAGE_BYTES = 1 << 16


class Driver:
    """The requests that a `Card` may send. Data goes through `window`, which both map."""

    def __init__(self, window: mmap.mmap) -> None:
        self._first_byte = ctypes.c_char.from_buffer(window)
        self._window = ctypes.addressof(self._first_byte)
        self._functions: dict[int, Any] = {}

    def open(self, ordinal: int) -> None:
        """Make a context on the card."""
        _call("cuInit", 0)
        _call("cuCtxSetCurrent", _call("cuDevicePrimaryCtxRetain", _call("cuDeviceGet", ordinal)))

    def free_bytes(self) -> int:
        """How much of the card's memory nobody has taken."""
        return _call("cuMemGetInfo")

    def allocate(self, size: int) -> int:
        """The address of new memory."""
        return int(_call("cuMemAlloc", size))

    def free(self, address: int) -> None:
        """Undo `allocate`."""
        _call("cuMemFree", address)

    def upload(self, address: int, size: int) -> None:
        """Copy from the window."""
        _call("cuMemcpyHtoD", address, self._window, size)

    def download(self, address: int, size: int) -> None:
        """Copy to the window."""
        _call("cuMemcpyDtoH", self._window, address, size)

    def gather(self, target: int, source: int, pitch: int, width: int, rows: int) -> None:
        """Put the first `width` bytes of each row side by side."""
        from cuda.bindings import driver

        copy = driver.CUDA_MEMCPY2D()
        copy.srcMemoryType = copy.dstMemoryType = driver.CUmemorytype.CU_MEMORYTYPE_DEVICE
        copy.srcDevice, copy.srcPitch, copy.dstDevice, copy.dstPitch = source, pitch, target, width
        copy.WidthInBytes, copy.Height = width, rows
        _call("cuMemcpy2DUnaligned", copy)

    def load(self) -> int:
        """Compile the PTX in the window, and return a number for its kernel."""
        module = _call("cuModuleLoadData", ctypes.string_at(self._window) + b"\0")
        self._functions[int(module)] = module, _call("cuModuleGetFunction", module, b"work")
        return int(module)

    def unload(self, kernel: int) -> None:
        """Undo `load`."""
        _call("cuModuleUnload", self._functions.pop(kernel)[0])

    def launch(self, kernel: int, blocks: int, threads: int, words: tuple[int, ...]) -> None:
        """Run a kernel to its end."""
        arguments, shape = (words, (ctypes.c_uint64,) * len(words)), (blocks, 1, 1, threads, 1, 1)
        _call("cuLaunchKernel", self._functions[kernel][1], *shape, 0, 0, arguments, 0)
        _call("cuCtxSynchronize")


def _call(name: str, *arguments: Any) -> Any:
    from cuda.bindings import driver

    status, *results = getattr(driver, name)(*arguments)
    if status != driver.CUresult.CUDA_SUCCESS:
        raise RuntimeError(f"{name} failed with {status.name}")
    return results[0] if results else None


def serve(channel: socket.socket, driver: Driver) -> None:
    """Answer requests until the other end closes. A request numbered None gets no answer."""
    while message := channel.recv(MESSAGE_BYTES):
        number, name, arguments = pickle.loads(message)
        result = failure = None
        try:
            result = getattr(driver, name)(*arguments)
        except Exception as error:
            failure = str(error)[:1000]
        if number is not None:
            channel.send(pickle.dumps((number, result, failure)))


if __name__ == "__main__":
    serve(socket.socket(fileno=int(sys.argv[1])), Driver(mmap.mmap(int(sys.argv[2]), 0)))
