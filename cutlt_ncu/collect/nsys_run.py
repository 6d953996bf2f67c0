"""One run under nsys: the SQLite export of its timeline, and how it ended."""

from __future__ import annotations

import re
import signal
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from cutlt_ncu.collect.environment import get_user_environment
from cutlt_ncu.collect.ncu_run import ProgramError
from cutlt_ncu.collect.output_monitor import OutputCallback, ProfilerOutputMonitor
from cutlt_ncu.errors import CutltError, HostError, InputError, InterruptError
from cutlt_ncu.model.run_record import RunStatus
from cutlt_ncu.process.runner import ProcessResult, run_command
from cutlt_ncu.toolchain.nsys import INSTALL_HINT, export_report, summarize_nsys_output

PROBE_TIMEOUT_SECONDS = 60
MIN_EXPORT_TIMEOUT_SECONDS = 120
_OPTIONS = (
    *("--trace=cuda,nvtx", "--cuda-graph-trace=node", "--sample=none", "--cpuctxsw=none"),
    *("--wait=primary", "--force-overwrite=true"),
)
# nsys writes its whole report after SIGINT, which takes longer than ncu's last launch.
_ESCALATION = ((signal.SIGINT, 20.0), (signal.SIGTERM, 2.0))
# nsys's progress, and the names of its temporary files.
_STATUS_LINE = re.compile(
    rb"\[\d/\d\] \[[= \d%]+\] |Generating '.*\.qdstrm'|Generated:\s*$"
    rb"|Collecting data\.\.\.|\s+/.*cutlt-ncu-\w+/"
)


@dataclass(frozen=True)
class NsysRun:
    export: Path  # holds the environment and the arguments, so it must stay in the temporary directory
    status: RunStatus
    failure: CutltError | None  # None if `status` is "complete"
    program_exit_status: int | None


def select_working_nsys(candidates: Sequence[Path]) -> Path:
    """Return the first of `candidates` that accepts the options and writes a report for `true`."""
    reasons = []
    for nsys in candidates:
        with tempfile.TemporaryDirectory(prefix="cutlt-ncu-") as directory:
            report = Path(directory, "probe.nsys-rep")
            command = _build_command_line(nsys, report, ["true"])
            try:
                result = run_command(command, timeout_seconds=PROBE_TIMEOUT_SECONDS)
            except HostError as error:
                reasons.append(str(error))
                continue
            if result.exit_status == 0 and report.exists():
                return nsys
            reasons.append(f"{nsys} {_explain_missing_report(report, result.stdout + result.stderr)}")
    raise HostError(
        f"{reasons[0] if reasons else 'nsys is not on PATH or in Nsight Compute.'}\n{INSTALL_HINT}"
    )


def run_under_nsys(
    nsys: Path, program: Sequence[str], directory: Path, on_output: OutputCallback, deadline: float | None
) -> NsysRun:
    """Run `program` and export its timeline into `directory`. Raises if there is no timeline.

    `deadline`, on the time.monotonic() clock, stops the program. What was recorded is still exported.
    """
    report = directory / "timeline.nsys-rep"
    monitor = ProfilerOutputMonitor(on_output, hidden_lines=_STATUS_LINE)
    result = run_command(
        _build_command_line(nsys, report, program),
        timeout_seconds=None if deadline is None else deadline - time.monotonic(),
        environment=get_user_environment(),
        monitor=monitor,
        escalation=_ESCALATION,
    )
    log = monitor.finish()
    status, failure = _classify_result(result)
    if not report.exists():
        if failure and status != "failed":
            raise failure
        raise HostError(
            f"nsys {_explain_missing_report(report, log)}\nCheck that the program runs without nsys."
        )
    timeout = None if deadline is None else max(deadline - time.monotonic(), MIN_EXPORT_TIMEOUT_SECONDS)
    try:
        export = export_report(report, directory, nsys, timeout)
    except InputError as error:
        raise failure or HostError(str(error)) from error
    return NsysRun(export, status, failure, result.exit_status if status == "failed" else None)


def _build_command_line(nsys: Path, report: Path, program: Sequence[str]) -> list[str]:
    first, *arguments = program
    output = str(report).replace("%", "%%")  # nsys expands %h, %p and %q{}
    return [str(nsys), "profile", *_OPTIONS, "-o", output, "./" * first.startswith("-") + first, *arguments]


def _explain_missing_report(report: Path, output: str) -> str:
    if report.with_suffix(".qdstrm").exists():
        return "writes only a .qdstrm file on this host, because its QdstrmImporter cannot start."
    return f"wrote no report: {summarize_nsys_output(output)}"


def _classify_result(result: ProcessResult) -> tuple[RunStatus, CutltError | None]:
    if result.stop_signal:
        return "interrupted", InterruptError(
            "Interrupted; nsys and the program were stopped.", result.stop_signal
        )
    if result.timed_out:
        return "timed_out", HostError(
            "Timed out; nsys and the program were stopped.\nRaise --timeout, or run fewer iterations."
        )
    if result.exit_status == 0:
        return "complete", None
    return "failed", ProgramError(
        f"The program ended with exit status {result.exit_status} under nsys.\n"
        "Check that it runs without nsys."
    )
