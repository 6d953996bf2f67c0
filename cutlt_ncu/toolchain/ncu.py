"""Locate the ncu executable."""

from __future__ import annotations

import os
import re
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from cutlt_ncu.errors import HostError

# Installation paths of NVIDIA's installers and of Linux distributions, relative to the root directory.
INSTALL_PATTERNS = (
    "usr/local/cuda/bin/ncu",
    "usr/local/cuda-*/bin/ncu",
    "opt/nvidia/nsight-compute/*/ncu",
    "usr/local/NVIDIA-Nsight-Compute*/ncu",
    "usr/local/cuda*/nsight-compute-*/ncu",
    "opt/cuda/bin/ncu",
    "opt/cuda/nsight_compute/ncu",
    "opt/nvidia/hpc_sdk/*/*/compilers/bin/ncu",
    "usr/lib/nsight-compute/ncu",
)
_TOOLKIT_VARIABLES = ("CUDA_HOME", "CUDA_PATH", "CUDA_ROOT", "CONDA_PREFIX")


def find_ncu(explicit: Path | None = None) -> Path | None:
    """Return the ncu that `explicit` names (the program or its directory), else the first found.

    An invalid `explicit` gives None, with no fallback.
    """
    found = next(
        filter(_is_ncu, _iter_default_paths() if explicit is None else _list_candidate_paths(explicit)), None
    )
    return found.absolute() if found else None


def require_ncu(explicit: Path | None = None) -> Path:
    """Return `find_ncu(explicit)`, or raise HostError with installation instructions."""
    if found := find_ncu(explicit):
        return found
    if explicit is not None:
        raise HostError(
            f"--ncu {explicit} is not an executable ncu.\nPass the program's path, or its directory."
        )
    raise HostError(
        "Nsight Compute (ncu) is not on PATH or in the default installation directories.\n"
        "Install it with the CUDA Toolkit or `conda install -c conda-forge nsight-compute`, "
        "or pass --ncu PATH. Profiling also needs a GPU: `cutlt-ncu doctor` checks both."
    )


def _list_candidate_paths(path: Path) -> list[Path]:
    return [path, path / "ncu", path / "bin/ncu", Path(shutil.which(path) or path)]


def _iter_default_paths() -> Iterator[Path]:
    for directory in os.get_exec_path():
        yield Path(directory, "ncu")
    for prefix in filter(None, [*map(os.environ.get, _TOOLKIT_VARIABLES), sys.prefix]):
        yield Path(prefix, "bin/ncu")
    for pattern in INSTALL_PATTERNS:
        yield from sorted(Path("/").glob(pattern), key=parse_version, reverse=True)


def parse_version(text: str | Path) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", str(text))))


def _is_ncu(path: Path) -> bool:
    # npm-check-updates also installs a program named ncu, and that one rewrites package.json.
    is_executable = os.access(path, os.X_OK) and path.is_file()
    return is_executable and "npm-check-updates" not in path.resolve().parts
