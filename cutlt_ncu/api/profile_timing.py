"""The first run of `profile --top`: time every launch with nsys where it works, and otherwise with ncu."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from cutlt_ncu.collect import ncu_options
from cutlt_ncu.collect.kernel_filter import build_signature_regex
from cutlt_ncu.collect.ncu_options import NcuOptions
from cutlt_ncu.collect.ncu_run import NcuRun, NcuSession
from cutlt_ncu.collect.nsys_run import run_under_nsys, select_working_nsys
from cutlt_ncu.collect.timing import TIMING_METRICS, TimedLaunch, parse_timed_launches
from cutlt_ncu.errors import HostError, InputError
from cutlt_ncu.timeline.events import CORRELATION, TimelineEvents
from cutlt_ncu.timeline.sqlite_export import read_sqlite_export
from cutlt_ncu.toolchain.ncu_export import read_raw_page
from cutlt_ncu.toolchain.nsys import list_nsys_beside, list_nsys_candidates

# Every launch of a run, and the run if it failed.
Timing = tuple[list[TimedLaunch], NcuRun | None]


def time_launches(
    session: NcuSession, program: Sequence[str], user_options: NcuOptions, is_ncu_explicit: bool
) -> Timing:
    nsys = None
    if ncu_options.selects_every_launch(user_options):
        with suppress(HostError):
            nsys = select_working_nsys(
                list_nsys_beside(session.ncu) if is_ncu_explicit else list_nsys_candidates()
            )
    session.report_progress(
        f"--top runs the program twice. Run 1 of 2: timing every launch with {'nsys' if nsys else 'ncu'}"
    )
    if nsys:
        if timing := _time_with_nsys(session, nsys, program):
            return timing
        session.report_progress("nsys recorded no usable launches. Repeating run 1 with ncu")
    return _time_with_ncu(session, program, user_options)


def _time_with_nsys(session: NcuSession, nsys: Path, program: Sequence[str]) -> Timing | None:
    with tempfile.TemporaryDirectory(prefix="cutlt-ncu-") as directory:
        try:
            run = run_under_nsys(nsys, program, Path(directory), session.on_output, session.deadline)
        except HostError:
            if session.deadline is not None and (session.remaining_seconds or 0) <= 0:
                raise
            return None
        if run.failure and run.status != "failed":
            raise run.failure
        try:
            launches = _list_timed_launches(read_sqlite_export(run.export, "", for_replay=True))
        except InputError:
            return None
    failed_run = (
        NcuRun(run.export, run.status, run.failure, run.program_exit_status, "") if run.failure else None
    )
    return (launches, failed_run) if launches else None


def _list_timed_launches(events: TimelineEvents) -> list[TimedLaunch]:
    """Return the launches that ncu would count, or none if one of them cannot be identified."""
    is_profiled = re.compile(build_signature_regex(None)).search
    kernels = {
        label: activity
        for label, activity in enumerate(events.activities)
        if activity.kind not in ("copy", "memset") and is_profiled(activity.signature)
    }
    if not all(activity.mangled_name for activity in kernels.values()):
        return []
    # ncu numbers launches in API order. A graph's nodes share one correlation ID, and follow in time.
    rows = sorted(events.gpu_events.tolist(), key=lambda row: (row[CORRELATION], row))
    return [
        TimedLaunch(
            signature=kernel.signature,
            mangled_name=kernel.mangled_name,
            process_id=kernel.process_id,
            grid=kernel.grid or (),
            block=kernel.block or (),
            dynamic_shared_bytes=kernel.dynamic_shared_bytes,
            registers=kernel.registers,
            duration_ns=end - start,
        )
        for start, end, label, _ in rows
        if (kernel := kernels.get(label))
    ]


def _time_with_ncu(session: NcuSession, program: Sequence[str], user_options: NcuOptions) -> Timing:
    with tempfile.TemporaryDirectory(prefix="cutlt-ncu-") as directory:
        options = ncu_options.build_timing_options(user_options)
        run = session.run(program, options, Path(directory, "timing"), hide_launches=True)
        if run.failure and run.status != "failed":
            raise run.failure
        demangled, mangled = (
            read_raw_page(
                session.ncu,
                run.report,
                *("--print-kernel-base", base, "--metrics", ",".join(TIMING_METRICS)),
                timeout_seconds=session.remaining_seconds,
            )
            for base in ("demangled", "mangled")
        )
    return parse_timed_launches(demangled, mangled), run if run.failure else None
