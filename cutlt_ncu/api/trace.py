"""Run a program under nsys, and analyze its timeline."""

from __future__ import annotations

import sqlite3
import tempfile
import time
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike, fspath
from pathlib import Path

from cutlt_ncu.api.profile_result import raise_if_failed
from cutlt_ncu.collect.nsys_run import run_under_nsys, select_working_nsys
from cutlt_ncu.collect.output_monitor import OutputCallback, write_to_stderr
from cutlt_ncu.collect.run_files import get_program_name, reserve_stem, save_run_record
from cutlt_ncu.errors import HostError, InputError
from cutlt_ncu.model import Analysis, Message
from cutlt_ncu.model.run_record import RunRecord
from cutlt_ncu.text import sanitize_text
from cutlt_ncu.timeline.analysis import analyze_timelines
from cutlt_ncu.timeline.reading import NoActivityError
from cutlt_ncu.timeline.sqlite_export import copy_without_host_data
from cutlt_ncu.toolchain.nsys import list_nsys_candidates


def trace(
    program: Sequence[str | PathLike[str]],
    *,
    out_dir: str | PathLike[str] = "nsys_reports",
    nsys: str | PathLike[str] | None = None,
    timeout: float | None = None,
    on_output: OutputCallback = write_to_stderr,
) -> Analysis:
    """Run the command line `program` once, save its timeline in `out_dir`, and analyze it.

    The keyword arguments are the options of `cutlt-ncu trace`. `on_output` receives the program's output and
    progress messages. Raises `CutltError`; if a run that failed or timed out recorded GPU activity, the
    error's `partial_result` is its analysis.
    """
    if isinstance(program, str) or not program:
        raise InputError("trace needs a non-empty command line, as a list.")
    command = [fspath(argument) for argument in program]
    name = get_program_name(command)
    with (
        reserve_stem(Path(out_dir), name) as stem,
        tempfile.TemporaryDirectory(prefix="cutlt-ncu-") as directory,
    ):
        executable = select_working_nsys(list_nsys_candidates() if nsys is None else [Path(nsys)])
        on_output(f"Tracing {sanitize_text(name)} under nsys\n".encode(errors="replace"))
        deadline = None if timeout is None else time.monotonic() + timeout
        run = run_under_nsys(executable, command, Path(directory), on_output, deadline)
        path = stem.with_suffix(".sqlite")
        try:
            copy_without_host_data(run.export, path)
        except sqlite3.Error as error:
            path.unlink(missing_ok=True)
            raise HostError(f"Cannot write {path}: {error}.") from error
        record = RunRecord(run.status, run.program_exit_status)
        save_run_record(stem, record)
        try:
            analysis = analyze_timelines([str(path)])
        except NoActivityError as error:
            path.unlink()
            raise run.failure or HostError(
                "The program ended, but nsys recorded no GPU activity.\n"
                "Check that it launches a CUDA kernel, and that nsys is not older than the driver "
                "(`cutlt-ncu doctor`)."
            ) from error
        assert analysis.timeline
        save_run_record(stem, replace(record, launch_count=analysis.timeline.kernel_launches))
    analysis = replace(
        analysis,
        timeline=replace(analysis.timeline, program=_redact_arguments(command)),
        notes=(*analysis.notes, Message("timeline.saved", file=str(path))),
    )
    return raise_if_failed(analysis, run.failure)


def _redact_arguments(command: Sequence[str]) -> tuple[str, ...]:
    """Keep the executable and its script. Other arguments may hold secrets, and the answer is saved."""
    has_script = len(command) > 1 and command[1].endswith(".py") and Path(command[1]).name[:1] != "-"
    kept = command[: 1 + (has_script and "=" not in command[1])]
    if not all(word.isprintable() and "`" not in word for word in kept):
        return ("PROGRAM",)
    return *kept, *(("ARG...",) if len(kept) < len(command) else ())
