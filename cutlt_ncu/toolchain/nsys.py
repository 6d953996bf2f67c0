"""Locate Nsight Systems' nsys, and export its reports."""

from __future__ import annotations

import os
import re
from pathlib import Path

from cutlt_ncu.errors import ExportTimeoutError, InputError
from cutlt_ncu.process.runner import run_command
from cutlt_ncu.text import sanitize_text
from cutlt_ncu.toolchain.ncu import find_ncu

INSTALL_HINT = "Install Nsight Systems, or Nsight Compute, which contains nsys, and put it on PATH."
_INSTALL_PATTERNS = ("usr/local/cuda*/bin/nsys", "opt/nvidia/nsight-systems*/*/bin/nsys")
# Relative to ncu's real directory. In the CUDA Toolkit and in conda, `bin/ncu` is a wrapper script.
_BUNDLED_PATTERNS = (
    "nsys",
    "host/target-linux-*/nsys",
    "../nsight-compute*/host/target-linux-*/nsys",
    "../nsight-compute/*/host/target-linux-*/nsys",
)


def list_nsys_beside(ncu: Path) -> list[Path]:
    directory = ncu.resolve().parent
    return _filter_executables(
        [path for pattern in _BUNDLED_PATTERNS for path in sorted(directory.glob(pattern), reverse=True)]
    )


def list_nsys_candidates() -> list[Path]:
    """Return the first nsys on PATH, then Nsight Compute's, then those in the default directories."""
    on_path = _filter_executables([Path(directory, "nsys") for directory in os.get_exec_path()])[:1]
    bundled = list_nsys_beside(ncu) if (ncu := find_ncu()) else []
    installed = [path for pattern in _INSTALL_PATTERNS for path in sorted(Path("/").glob(pattern))[::-1]]
    return _filter_executables([*on_path, *bundled, *installed])


def _filter_executables(paths: list[Path]) -> list[Path]:
    # nsys finds its libraries relative to the path that it was started with.
    return list(dict.fromkeys(p.resolve() for p in paths if os.access(p, os.X_OK) and p.is_file()))


def summarize_nsys_output(output: str) -> str:
    lines = [line for line in output.splitlines() if line.strip() and not re.match(r"\[[\d= ]", line)]
    errors = [line for line in lines if re.search(r"(?i)error|fail|unrecognized|version|not found", line)]
    return sanitize_text(" ".join(errors[:2] or lines[-1:]), 300) or "no output"


def export_report(
    report: Path, directory: Path, nsys: Path | None = None, timeout_seconds: float | None = None
) -> Path:
    """Export `report` to an SQLite file in the empty `directory`, with `nsys` or the first that opens it."""
    link, export = directory / "input.nsys-rep", directory / "export.sqlite"
    link.symlink_to(report.absolute())  # nsys requires this suffix
    reason = None
    for candidate in [nsys] if nsys else list_nsys_candidates():
        command = (candidate, "export", "--type=sqlite", "--force-overwrite=true", "-o", export, link)
        result = run_command(command, timeout_seconds=timeout_seconds)
        if result.timed_out:
            raise ExportTimeoutError("nsys's export timed out.\nRaise --timeout, or run fewer iterations.")
        if result.exit_status == 0 and export.exists():
            return export
        reason = reason or summarize_nsys_output(result.stdout + result.stderr)
    if reason is None:
        raise InputError(
            "reading an Nsight Systems report needs nsys, which was not found.\n"
            f"{INSTALL_HINT} Or pass the file that `nsys export -t sqlite REPORT` writes."
        )
    raise InputError(
        f"nsys cannot export the Nsight Systems report, which is truncated or newer than nsys: {reason}\n"
        "Copy it again, or run `nsys export -t sqlite REPORT` where it was recorded."
    )
