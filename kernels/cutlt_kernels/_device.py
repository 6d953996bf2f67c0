"""A bound case's interface to the GPU. CuPy is imported on first use, so compilation does not need it."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

import cuda.tile as ct

if TYPE_CHECKING:
    from cutlt_kernels._case import PlannedLaunch


def enqueue_launch(launch: PlannedLaunch) -> None:
    """Enqueue `launch` on CuPy's current stream. cuTile compiles the kernel on first use."""
    stream = import_module("cupy").cuda.get_current_stream()
    ct.launch(stream.ptr, launch.grid, launch.kernel, launch.arguments)


def get_sm_count(xp: Any) -> int | None:
    """Return the current GPU's SM count, or None if `xp` is NumPy."""
    return int(xp.cuda.Device().attributes["MultiProcessorCount"]) if hasattr(xp, "cuda") else None
