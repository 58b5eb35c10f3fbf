"""Which GPUs the CUDA kernel can use, and what the user can do about one that it cannot."""

import importlib.util
import shutil
from pathlib import Path
from typing import NamedTuple

import jax

# The second is that of Windows' subsystem for Linux, which any make of GPU has.
_NVIDIA_DEVICE, _WSL_DEVICE = Path("/dev/nvidiactl"), Path("/dev/dxg")


class Gpus(NamedTuple):
    """The cards that the kernel can use. If there are none, `why_not` tells of any unused GPU."""

    ordinals: tuple[int, ...] = ()
    multiprocessors: int = 0
    why_not: str = ""
    curable: bool = False
    """Whether installing something would help, which is worth a warning."""


def find() -> Gpus:
    """The NVIDIA cards among JAX's local devices, so what hides one from JAX hides it here."""
    devices = jax.local_devices()
    version = devices[0].client.platform_version.lower()
    if devices[0].platform == "gpu" and "cuda" in version:
        if not _has_bindings():
            major = 13 if "cuda 13" in version else 12
            cure = f'pip install "cuda-bindings=={major}.*"'
            return Gpus(why_not=f"the package cuda-bindings is missing. Run: {cure}", curable=True)
        ordinals = tuple(device.local_hardware_id for device in devices)
        return Gpus(ordinals, sum(device.core_count for device in devices))
    if devices[0].platform == "gpu":
        return Gpus(why_not=f"the CUDA kernel cannot run on a {devices[0].device_kind}")
    if not (_NVIDIA_DEVICE.exists() or (_WSL_DEVICE.exists() and shutil.which("nvidia-smi"))):
        return Gpus()
    if jax.config.jax_platforms:
        return Gpus(why_not=f"JAX is limited to {jax.config.jax_platforms!r} by JAX_PLATFORMS")
    cure = 'pip install "jax[cuda12]" "cuda-bindings==12.*"'
    return Gpus(
        why_not=f"JAX does not see it. Unless CUDA_VISIBLE_DEVICES hides it, run: {cure}",
        curable=True,
    )


def _has_bindings() -> bool:
    # Other packages live under the name cuda too.
    return all(map(importlib.util.find_spec, ("cuda", "cuda.bindings")))
