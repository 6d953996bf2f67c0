"""Export a report's raw page as CSV, with ncu."""

from __future__ import annotations

import os
import re
from pathlib import Path

from cutlt_ncu.errors import ExportTimeoutError, HostError
from cutlt_ncu.files import write_atomically
from cutlt_ncu.process.runner import run_command
from cutlt_ncu.text import sanitize_text

_CSV_OPTIONS = ("--csv", "--page", "raw", "--print-units", "base")
# These ignore the user's config.ncu-cfg (read since ncu 2023.1) and ncu-kernel-renames.yaml (since 2024.2).
_DISABLED_FEATURES = ("--config-file", "--rename-kernels")


def read_raw_page(ncu: Path, report: Path, *options: str, timeout_seconds: float | None = None) -> str:
    """Return the raw page of `report` as CSV, in base units whatever the locale."""
    features = list(_DISABLED_FEATURES)
    while True:
        disabled = [word for feature in features for word in (feature, "off")]
        result = run_command(
            [ncu, *disabled, *_CSV_OPTIONS, *options, "--import", report.absolute()],
            timeout_seconds=timeout_seconds,
            environment={**os.environ, "LC_ALL": "C"},
        )
        unknown = re.search(r"unrecognised option '([\w-]+)", result.stdout + result.stderr)
        if not unknown or unknown[1] not in features:
            break
        features.remove(unknown[1])  # this ncu predates the feature
    if result.timed_out:
        raise ExportTimeoutError(f"Timed out while ncu exported {report}.\nRaise --timeout.")
    if result.exit_status == 0 and result.stdout:
        return result.stdout
    error = re.search(r"^==ERROR== (.*)", result.stdout + result.stderr, re.MULTILINE)
    reason = error[1] if error else f"it printed no table (exit status {result.exit_status})."
    raise HostError(
        f"ncu could not export {report}: {sanitize_text(reason, 300)}\n"
        "The report may be truncated, or written by a newer ncu than this one."
    )


def export_csv(ncu: Path, report: Path, csv: Path, timeout_seconds: float | None = None) -> None:
    """Write every metric of `report` to `csv`."""
    text = read_raw_page(ncu, report, timeout_seconds=timeout_seconds)
    try:
        write_atomically(csv, text)
    except OSError as error:
        raise HostError(f"Cannot write {csv}: {error.strerror}.") from error
