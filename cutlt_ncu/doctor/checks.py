"""Read-only checks of the requirements for profiling."""

import os
import platform
import re
import shutil
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path
from typing import Literal

from cutlt_ncu.errors import HostError
from cutlt_ncu.process.runner import run_command
from cutlt_ncu.toolchain.cuda_tools import find_nvcc, find_tool
from cutlt_ncu.toolchain.driver import QUERY_TIMEOUT_SECONDS, is_gpu_present
from cutlt_ncu.toolchain.ncu import find_ncu, parse_version
from cutlt_ncu.toolchain.nsys import list_nsys_beside, list_nsys_candidates

_CAP_SYS_ADMIN, _CAP_PERFMON = 1 << 21, 1 << 38
_PERFMON_DRIVER = (565,)
_CUTILE_DRIVER, _CUTILE_GPU, _CUTILE_NCU, _CUTILE_COMPILER = (580,), (8, 0), (2025, 4), (13, 4)
_TILE_PROFILING_DRIVER = (580, 126, 9)  # by cuTile's documentation; ncu's says 590


@dataclass(frozen=True)
class HostCheck:
    """The result of a check. The status "warning" rules out only cuTile kernels.

    `code` and `values` select a text in render/doctor.py. They are not a Message, because formatting one
    needs Jinja, which check_env.sh may lack.
    """

    name: str
    status: Literal["ok", "warning", "missing", "unknown"]
    code: str
    values: Mapping[str, object] = field(default_factory=dict)


def check_package() -> HostCheck:
    versions = {name: _get_package_version(name) for name in ("cutlt-ncu", "ncu-report", "pandas")}
    values = {"python": platform.python_version(), **versions}
    if missing := [name for name, version in versions.items() if not version]:
        return HostCheck("package", "missing", "package_missing", {**values, "missing": missing})
    return HostCheck("package", "ok", "package", values)


def check_gpu_and_driver() -> tuple[HostCheck, HostCheck]:
    listing = _query_gpus("name,compute_cap,driver_version")
    gpus = re.findall(r"^(.+), (\d+\.\d+), (\d[\d.]+)\s*$", listing, re.MULTILINE)
    if not gpus and not is_gpu_present():
        return HostCheck("gpu", "missing", "no_gpu"), HostCheck("driver", "missing", "no_driver")
    if not gpus:
        error = listing.strip().partition("\n")[0]
        driver = HostCheck("driver", "unknown", "smi_error" if error else "no_smi", {"error": error})
        return HostCheck("gpu", "unknown", "gpu_unidentified"), driver

    names = {"gpus": list(dict.fromkeys(f"{name} (sm_{cc.replace('.', '')})" for name, cc, _ in gpus))}
    gpu = HostCheck("gpu", "ok", "gpu", names)
    if not is_gpu_present():
        gpu = HostCheck("gpu", "missing", "gpu_hidden", names)
    elif max(parse_version(cc) for _, cc, _ in gpus) < _CUTILE_GPU:
        gpu = HostCheck("gpu", "warning", "gpu_too_old", names)
    if parse_version(version := gpus[0][2]) < _CUTILE_DRIVER:
        return gpu, HostCheck("driver", "warning", "driver_too_old", {"version": version})
    return gpu, HostCheck("driver", "ok", "version", {"version": version})


def check_tile_profiling(driver: HostCheck) -> HostCheck:
    """Profiling a cuTile kernel needs a later driver than running it."""
    if not (version := _get_driver_version(driver)):
        return HostCheck("tile_profiling", "unknown", "driver_unknown")
    if version < _TILE_PROFILING_DRIVER:
        return HostCheck("tile_profiling", "warning", "profiling_driver_too_old", driver.values)
    return HostCheck("tile_profiling", "ok", "profiling_driver", driver.values)


def check_mig(driver: HostCheck) -> HostCheck:
    if not _get_driver_version(driver):
        return HostCheck("mig", "unknown", "driver_unknown")
    modes = [line.strip() for line in _query_gpus("mig.mode.current").splitlines()]
    if indices := [index for index, mode in enumerate(modes) if mode == "Enabled"]:
        return HostCheck("mig", "unknown", "mig_enabled", {"indices": indices})
    return HostCheck("mig", "ok", "mig_disabled")


def check_ncu(ncu_path: Path | None = None) -> HostCheck:
    if not (path := find_ncu(ncu_path)):
        return HostCheck("ncu", "missing", "ncu_not_at_path" if ncu_path else "no_ncu", {"path": ncu_path})
    if not (version := re.search(r"Version (\d+\.\d+\.\d+)", _read_output(path, "--version"))):
        return HostCheck("ncu", "missing", "ncu_broken", {"path": path})
    values = {"version": version[1], "path": path}
    if parse_version(version[1]) < _CUTILE_NCU:
        return HostCheck("ncu", "warning", "ncu_too_old", values)
    return HostCheck("ncu", "ok", "tool", values)


def check_nsys(ncu_path: Path | None = None) -> HostCheck:
    ncu = ncu_path and find_ncu(ncu_path)
    for path in (*(list_nsys_beside(ncu) if ncu else ()), *list_nsys_candidates()):
        if version := re.search(r"Systems version (\d+\.\d+\.\d+)", _read_output(path, "--version")):
            return HostCheck("nsys", "ok", "tool", {"version": version[1], "path": path})
    return HostCheck("nsys", "missing", "no_nsys")


def check_counters(driver: HostCheck, proc_directory: Path = Path("/proc")) -> HostCheck:
    """Check whether the driver's settings permit this process to read the performance counters."""
    parameters = _read_file(proc_directory / "driver/nvidia/params")
    if not (restricted := re.search(r"^RmProfilingAdminOnly: *(\d+)", parameters, re.MULTILINE)):
        code = "driver_unknown" if driver.status == "missing" else "counters_unknown"
        return HostCheck("counters", "unknown", code)
    if restricted[1] == "0":
        return HostCheck("counters", "ok", "counters_unrestricted")

    effective = re.search(r"^CapEff:\s*(\w+)", _read_file(proc_directory / "self/status"), re.MULTILINE)
    sufficient = _CAP_SYS_ADMIN | (_CAP_PERFMON if _get_driver_version(driver) >= _PERFMON_DRIVER else 0)
    # A rootless container's capabilities apply only in its user namespace, which the driver ignores.
    is_rootless = _read_file(proc_directory / "self/uid_map").split() not in ([], ["0", "0", "4294967295"])
    if effective and int(effective[1], 16) & sufficient and not is_rootless:
        return HostCheck("counters", "ok", "counters_permitted")
    return HostCheck("counters", "missing", "counters_denied")


def check_compiler() -> HostCheck:
    if sys.platform == "darwin":
        return HostCheck("compiler", "missing", "macos")
    cutile = _get_package_version("cuda-tile")
    tools = {tool: find_tool(tool) for tool in ("tileiras", "cuobjdump", "nvdisasm")}
    if missing := [name for name, found in {"cuda-tile": cutile, **tools}.items() if not found]:
        return HostCheck("compiler", "missing", "not_installed", {"missing": missing})
    version = re.search(r"V(\d+\.\d+\.\d+)", _read_output(tools["tileiras"] or "", "--version"))
    if not version or parse_version(version[1]) < _CUTILE_COMPILER:
        return HostCheck("compiler", "missing", "compiler_broken", {"path": tools["tileiras"]})
    return HostCheck("compiler", "ok", "compiler", {"cutile": cutile, "tileiras": version[1]})


def check_cupy() -> HostCheck:
    if version := _get_package_version("cupy-cuda13x") or _get_package_version("cupy"):
        return HostCheck("cupy", "ok", "version", {"version": version})
    code = "macos" if sys.platform == "darwin" else "not_installed"
    return HostCheck("cupy", "missing", code, {"missing": ["cupy-cuda13x"]})


def check_nvcc() -> HostCheck:
    """Check the nvcc that `inspect` runs, and its default host compiler."""
    path = find_nvcc()
    if not path or not (version := re.search(r"release (\d+\.\d+)", _read_output(path, "--version"))):
        code = "macos" if sys.platform == "darwin" else "not_installed"
        return HostCheck("nvcc", "missing", code, {"missing": ["nvcc"]})
    values = {"version": version[1], "path": path}
    if not os.environ.get("NVCC_CCBIN") and not shutil.which("gcc"):
        return HostCheck("nvcc", "missing", "no_host_compiler", values)
    return HostCheck("nvcc", "ok", "tool", values)


def check_skill(directories: list[Path]) -> HostCheck:
    if directories:
        return HostCheck("skill", "ok", "skill", {"directories": directories})
    return HostCheck("skill", "missing", "no_skill")


def _get_package_version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def _get_driver_version(driver: HostCheck) -> tuple[int, ...]:
    return parse_version(str(driver.values.get("version", "")))


def _query_gpus(fields: str) -> str:
    return _read_output("nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader")


def _read_output(*command: str | Path) -> str:
    try:
        result = run_command(command, timeout_seconds=QUERY_TIMEOUT_SECONDS)
    except HostError:
        return ""
    return result.stdout + result.stderr


def _read_file(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8", errors="replace")
    except OSError:
        return ""
