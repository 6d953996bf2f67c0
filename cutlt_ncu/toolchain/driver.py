"""Detect an NVIDIA GPU through its driver."""

from __future__ import annotations

import ctypes
from pathlib import Path

from cutlt_ncu.errors import HostError
from cutlt_ncu.process.runner import run_command

QUERY_TIMEOUT_SECONDS = 20
_SUCCESS, _NO_DEVICE = 0, 100  # CUresult values


def is_gpu_present() -> bool:
    """Whether there is an NVIDIA GPU that this process may use, or one whose driver is broken.

    The driver is queried, so CUDA_VISIBLE_DEVICES, containers and WSL all count as they do for a kernel.
    A broken driver counts as a GPU: that is a failure to report, not a machine without one.
    """
    try:
        status = ctypes.CDLL("libcuda.so.1").cuInit(0)
    except OSError:
        status = None
    if status in (_SUCCESS, _NO_DEVICE):
        return bool(status == _SUCCESS)
    return any(Path("/dev").glob("nvidia[0-9]*")) or _is_listed_by_nvidia_smi()


def _is_listed_by_nvidia_smi() -> bool:
    try:
        listing = run_command(["nvidia-smi", "-L"], timeout_seconds=QUERY_TIMEOUT_SECONDS)
    except HostError:
        return False
    return listing.exit_status == 0 and "GPU 0" in listing.stdout
