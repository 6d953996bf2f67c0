"""Find and run NVIDIA's compiler and disassemblers."""

from __future__ import annotations

__lazy_modules__ = ["ctypes"]

import ctypes
import os
import shutil
import sys
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from cutlt_ncu.errors import HostError
from cutlt_ncu.process.runner import ProcessResult, run_command
from cutlt_ncu.toolchain.installation import format_install_advice

# If one of these variables points to an older toolkit, tileiras loads that toolkit's libraries and fails.
_TOOLKIT_VARIABLES = ("CUDA_HOME", "CUDA_PATH", "CUDA_ROOT")
_TILEIRAS_REQUIREMENT = "'nvidia-cuda-tileiras>=13.4'"
_REQUIREMENTS = {"tileiras": "'cuda-tile[tileiras]'", "tileirdisasm": _TILEIRAS_REQUIREMENT}


@cache
def find_tool(tool: str) -> str | None:
    """Return the path of `tool` in NVIDIA's wheels, else on PATH, else in a CUDA toolkit."""
    wheels = [f"{directory}/nvidia/cu13/bin" for directory in sys.path if directory]
    return shutil.which(tool, path=os.pathsep.join([*wheels, *_list_user_directories()]))


def find_nvcc() -> str | None:
    """Return the user's nvcc, from PATH or a CUDA toolkit, else the one in NVIDIA's wheels."""
    return shutil.which("nvcc", path=os.pathsep.join(_list_user_directories())) or find_tool("nvcc")


def _list_user_directories() -> list[str]:
    toolkits = [f"{os.environ[name]}/bin" for name in _TOOLKIT_VARIABLES if os.environ.get(name)]
    return [*os.get_exec_path(), *toolkits, "/usr/local/cuda/bin"]


def run_tool(
    tool: str,
    *arguments: str | Path,
    temporary_directory: Path | None = None,
    working_directory: Path | None = None,
    timeout_seconds: float | None = None,
) -> ProcessResult:
    """Run `tool` with TMPDIR set to `temporary_directory`. Raises HostError if it is not installed."""
    path = find_tool(tool)
    if path is None:
        if sys.platform == "darwin":
            raise HostError("NVIDIA's cuTile compiler does not run on macOS. Use a Linux machine.")
        requirement = _REQUIREMENTS.get(tool, f"nvidia-cuda-{tool}")
        advice = format_install_advice(f"Install it with: pip install {requirement}")
        raise HostError(f"{tool} was not found. {advice}")
    environment = {name: value for name, value in os.environ.items() if name not in _TOOLKIT_VARIABLES}
    if temporary_directory is not None:
        environment["TMPDIR"] = str(temporary_directory)
    prefix = ["sh", "-c", 'cd "$0" && exec "$@"', str(working_directory)] if working_directory else []
    return run_command([*prefix, path, *arguments], timeout_seconds=timeout_seconds, environment=environment)


def run_nvcc(
    arguments: Sequence[str | Path], temporary_directory: Path, timeout_seconds: float
) -> ProcessResult:
    if not (path := find_nvcc()):
        advice = format_install_advice("On Linux, install it with: pip install nvidia-cuda-nvcc")
        raise HostError(f"nvcc was not found. {advice}")
    environment = os.environ | {"TMPDIR": str(temporary_directory), "LC_ALL": "C"}
    return run_command([path, *arguments], timeout_seconds=timeout_seconds, environment=environment)


def demangle_name(name: str) -> str:
    """Return the C++ signature of the symbol `name`, or `name` if it is not mangled."""
    if not name.startswith("_Z") or (library := _load_cxx_library()) is None:
        return name
    if not (pointer := library.__cxa_demangle(name.encode(), None, None, None)):
        return name
    signature = ctypes.string_at(pointer).decode(errors="replace")
    library.free(ctypes.c_void_p(pointer))
    return signature


@cache
def _load_cxx_library() -> ctypes.CDLL | None:
    try:
        library = ctypes.CDLL("libstdc++.so.6")
    except OSError:
        return None
    library.__cxa_demangle.restype = ctypes.c_void_p
    return library


def read_tool_output(tool: str, *arguments: str | Path) -> str:
    """Return the standard output of `tool`. Raises HostError if it fails."""
    result = run_tool(tool, *arguments)
    if result.exit_status:
        raise HostError(
            f"{find_tool(tool)} failed: {result.stderr.strip()[:300]}\n"
            f"Install the release of {tool} that matches tileiras."
        )
    return result.stdout


@cache
def list_bytecode_versions() -> tuple[str, ...]:
    """Return the Tile IR versions that tileiras reads, newest first."""
    result = run_tool("tileiras", "--list-versions")
    if result.exit_status:
        raise HostError(
            f"`{find_tool('tileiras')} --list-versions` failed: {result.stderr.strip()[:200]}\n"
            f"tileiras 13.4 or later is required: pip install --upgrade {_TILEIRAS_REQUIREMENT}"
        )
    return tuple(reversed(result.stdout.split()))
