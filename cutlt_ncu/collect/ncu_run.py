"""One run under ncu: the report that it wrote, and how it ended."""

from __future__ import annotations

import re
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from cutlt_ncu.collect.environment import get_user_environment
from cutlt_ncu.collect.ncu_options import NcuOptions, build_command_line
from cutlt_ncu.collect.output_monitor import OutputCallback, ProfilerOutputMonitor
from cutlt_ncu.collect.run_files import find_report
from cutlt_ncu.errors import CutltError, HostError, InputError, InterruptError
from cutlt_ncu.model.run_record import RunStatus
from cutlt_ncu.process.runner import ProcessResult, run_command
from cutlt_ncu.text import sanitize_text
from cutlt_ncu.toolchain.ncu_log import explain_failure

# ncu may return the program's exit status 0 after these errors.
_LOST_LAUNCH = re.compile(r"==ERROR== (?:Failed to profile|An error occurred while|LaunchFailed|ERR_NVGPU)")


class ProgramError(HostError):
    """The program failed, and ncu reported no other error."""


class NoLaunchesError(HostError):
    """The run succeeded, but ncu profiled no launch."""


@dataclass(frozen=True)
class NcuRun:
    report: Path
    status: RunStatus
    failure: CutltError | None  # None if `status` is "complete"
    program_exit_status: int | None
    log: str


@dataclass(frozen=True)
class NcuSession:
    """The runs of one `profile` command, which share a deadline."""

    ncu: Path
    on_output: OutputCallback
    deadline: float | None = None  # on the time.monotonic() clock

    @property
    def remaining_seconds(self) -> float | None:
        return None if self.deadline is None else self.deadline - time.monotonic()

    def report_progress(self, message: str) -> None:
        self.on_output(f"{message}\n".encode(errors="replace"))

    def run(
        self, program: Sequence[str], options: NcuOptions, stem: Path, hide_launches: bool = False
    ) -> NcuRun:
        """Run `program` and save the report at `stem`. Raises the failure if ncu wrote no report."""
        monitor = ProfilerOutputMonitor(self.on_output, hide_launches)
        result = run_command(
            build_command_line(self.ncu, options, stem.with_suffix(".ncu-rep"), program),
            timeout_seconds=self.remaining_seconds,
            environment=get_user_environment(),
            monitor=monitor,
        )
        log = monitor.finish()
        status, failure = _classify_result(result, log)
        if (report := find_report(stem)) is None:
            raise failure or _build_no_report_error(log)
        return NcuRun(report, status, failure, _parse_program_exit_status(log), log)


def _classify_result(result: ProcessResult, log: str) -> tuple[RunStatus, CutltError | None]:
    if result.stop_signal:
        return "interrupted", InterruptError(
            "Interrupted; ncu and the program were stopped.", result.stop_signal
        )
    if result.timed_out:
        return "timed_out", HostError(
            "Timed out; ncu and the program were stopped.\n"
            "Raise --timeout, or profile less with --kernel REGEX or --max-launches N."
        )
    if result.exit_status == 0 and not _LOST_LAUNCH.search(log):
        return "complete", None
    if rejection := re.search(r"==ERROR== (.*(?:Use --help for further details|Invalid regex).*)", log):
        return "failed", InputError(
            f"ncu rejected its command line: {sanitize_text(rejection[1], 300)}\n"
            "Check --ncu-arg and --kernel."
        )
    error_type = HostError if _parse_program_exit_status(log) is None else ProgramError
    return "failed", error_type(
        explain_failure(log)
        or f"The run under ncu ended with exit status {result.exit_status}.\n"
        "Check that the program runs without ncu, then run `cutlt-ncu doctor`."
    )


def _parse_program_exit_status(log: str) -> int | None:
    """Return the program's exit status, if that is ncu's first error."""
    match = re.match(r" The application returned an error code \((-?\d+)\)", log.partition("==ERROR==")[2])
    return int(match[1]) if match else None


def _build_no_report_error(log: str) -> HostError:
    error_type = HostError if "==ERROR==" in log else NoLaunchesError
    return error_type(
        explain_failure(log)
        or "The program ended, but ncu profiled no kernel and wrote no report.\n"
        "Check that the program launches a CUDA kernel, and that --kernel matches its signature."
    )
