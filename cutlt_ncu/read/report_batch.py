"""Parse many reports in one child process, which initializes `ncu_report` once and not per report."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from cutlt_ncu.errors import InputError, WorkerError
from cutlt_ncu.model import Profile
from cutlt_ncu.process.worker import call_isolated
from cutlt_ncu.read.binary import validate_report
from cutlt_ncu.read.bounded_memory import map_in_bounded_memory
from cutlt_ncu.read.detail import ReadDetail, get_read_detail, use_read_detail
from cutlt_ncu.read.launch_filter import LaunchFilter
from cutlt_ncu.read.report_parser import parse_report
from cutlt_ncu.read.request import ReadRequest, read_with_run_record


def read_report_batch(files: Sequence[str], launch_filter: LaunchFilter) -> dict[str, Profile]:
    """Return the profile of each file that parses. The caller reads the others singly, for their errors."""
    if len(files) < 2:
        return {}
    try_read = partial(_try_read, launch_filter, get_read_detail())  # a spawned child has its own context
    try:
        profiles = call_isolated(partial(map_in_bounded_memory, try_read, files))
    except WorkerError:
        return {}
    return {file: profile for file, profile in zip(files, profiles, strict=True) if profile.launches}


def _try_read(launch_filter: LaunchFilter, detail: ReadDetail, file: str) -> Profile:
    try:
        with use_read_detail(detail):
            return read_with_run_record(_parse_file, file, launch_filter)
    except (InputError, OSError):
        return Profile(())


def _parse_file(request: ReadRequest) -> Profile:
    validate_report(path := Path(request.file))
    return parse_report(path, request)
