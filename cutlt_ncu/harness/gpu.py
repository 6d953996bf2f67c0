"""The current CuPy device, and the translation of its exceptions."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from cutlt_kernels._private_api import get_compiler_version
from cutlt_ncu.bundle.requests import translate_kernel_errors
from cutlt_ncu.errors import CutltError, HostError
from cutlt_ncu.text import sanitize_text
from cutlt_ncu.toolchain.driver import is_gpu_present
from cutlt_ncu.toolchain.installation import format_install_advice


@dataclass(frozen=True)
class GpuDevice:
    name: str
    arch: str  # "sm_90"
    sm_count: int
    l2_bytes: int
    compiler: str  # the versions of cuTile and tileiras


def require_gpu(alternative_command: str) -> None:
    """Raise HostError, suggesting `alternative_command`, if the host has no GPU."""
    if not is_gpu_present():
        raise HostError(
            f"This host has no NVIDIA GPU.\n`cutlt-ncu {alternative_command}` runs without one. "
            "If a GPU is installed, run `cutlt-ncu doctor`."
        )


def import_cupy() -> Any:
    """Import CuPy, and prepare this process to compile and launch kernels."""
    # tileiras fails with an older toolkit's libraries. cuTile unsets only CUDA_HOME and CUDA_PATH.
    os.environ.pop("CUDA_ROOT", None)
    try:
        return import_module("cupy")
    except ImportError as error:
        raise HostError(
            f"Cannot import CuPy: {sanitize_text(str(error), 300)}\n"
            + format_install_advice("Install it with `pip install cupy-cuda13x`.")
        ) from error


def get_current_device() -> GpuDevice:
    cuda = import_cupy().cuda
    device = cuda.Device()
    properties = cuda.runtime.getDeviceProperties(device.id)
    return GpuDevice(
        name=properties["name"].decode(errors="replace"),
        arch=f"sm_{device.compute_capability}",
        sm_count=properties["multiProcessorCount"],
        l2_bytes=properties["l2CacheSize"],
        compiler=get_compiler_version(),
    )


def synchronize_device() -> None:
    import_cupy().cuda.Device().synchronize()


def describe_error(error: BaseException) -> str:
    prefix = "" if isinstance(error, CutltError) else f"{type(error).__name__}: "
    return sanitize_text(f"{prefix}{error}", 300)


@contextmanager
def translate_gpu_errors() -> Iterator[None]:
    """Convert the exceptions of CuPy, cuTile and the driver, which share no base class, to HostError."""
    try:
        with translate_kernel_errors():
            yield
    except CutltError:
        raise
    except MemoryError as error:
        raise HostError(f"Out of memory: {sanitize_text(str(error), 200)}\nUse a smaller --shape.") from error
    except Exception as error:
        raise HostError(
            f"{describe_error(error)}\nRun `cutlt-ncu doctor` to check the driver and compiler."
        ) from error
