"""Read profiles in any format, which is detected from the content.

Only the representative launch of each group (model/grouping.py) gets all its metrics. The other launches
have their identity and duration.
"""

from __future__ import annotations

__lazy_modules__ = [
    f"cutlt_ncu.read.{name}"
    for name in ("binary", "collected", "compressed", "directory", "exports", "report_batch")
]

import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from cutlt_ncu.errors import InputError
from cutlt_ncu.model import Profile
from cutlt_ncu.model.run_record_format import RUN_RECORD_SUFFIX
from cutlt_ncu.read.binary import read_binary_report
from cutlt_ncu.read.collected import read_collected_files
from cutlt_ncu.read.compressed import open_decompressed
from cutlt_ncu.read.directory import read_directory
from cutlt_ncu.read.exports import read_export
from cutlt_ncu.read.input_file import (
    HEAD_BYTES,
    PROFILE_HINT,
    REPORT_SUFFIXES,
    is_compressed,
    is_report,
    open_input,
    read_text_bytes,
)
from cutlt_ncu.read.launch_filter import LaunchFilter
from cutlt_ncu.read.report_batch import read_report_batch
from cutlt_ncu.read.request import ReadRequest, read_with_run_record


def load_profile(
    paths: Sequence[str | Path],
    *,
    kernel: str | None = None,
    launch: int | None = None,
    meanwhile: Callable[[], object] | None = None,
) -> Profile:
    """Return the launches that match both filters in files, directories or "-" (standard input).

    `kernel` is a regular expression, searched in each name and signature. `launch` is an index in a file.
    `meanwhile` is called once, if possible while a child process parses a report.
    """
    launch_filter = LaunchFilter.parse(kernel, launch)
    if not paths:
        raise InputError(f"No input file was given.\n{PROFILE_HINT}")
    call_once = cache(meanwhile or (lambda: None))
    visited_paths: set[str] = set()
    parsed_reports: dict[str, Profile] = {}

    def parse_reports(files: Sequence[str]) -> None:
        reports = [file for file in files if file.endswith(REPORT_SUFFIXES) and os.path.isfile(file)]  # noqa: PTH113
        if len(reports) > 2:
            parsed_reports.update(read_report_batch(reports, launch_filter))

    def read_once(file: str) -> Profile:
        if (real_path := os.path.realpath(file)) in visited_paths:
            return Profile(())
        profile = parsed_reports.pop(file, None) or read_with_run_record(
            partial(_read_file, meanwhile=call_once), file, launch_filter
        )
        visited_paths.add(real_path)
        return profile

    profiles: list[Profile] = []
    parse_reports([str(path) for path in paths])
    # A shell glob also matches the run records beside the reports.
    for path in [str(p) for p in paths if not str(p).endswith(RUN_RECORD_SUFFIX)] or map(str, paths):
        is_directory = path != "-" and os.path.isdir(path)  # noqa: PTH112  (Path("") is ".", and may raise)
        profiles += read_directory(path, read_once, parse_reports) if is_directory else [read_once(path)]
    call_once()
    return Profile(
        launches=launch_filter.apply([each for profile in profiles for each in profile.launches]),
        notes=tuple(note for profile in profiles for note in profile.notes),
        warnings=tuple(dict.fromkeys(warning for profile in profiles for warning in profile.warnings)),
        run_records={file: record for profile in profiles for file, record in profile.run_records.items()},
        files=tuple(dict.fromkeys(file for profile in profiles for file in profile.files)),
    )


def load_collected_profile(csv: Path, report: Path) -> Profile:
    """Return metrics from a report's raw CSV export, with source lines and opcodes from the report."""
    profile = read_with_run_record(partial(read_collected_files, csv), str(report), LaunchFilter())
    return replace(profile, files=(*profile.files, str(csv)))


def _read_file(request: ReadRequest, meanwhile: Callable[[], object]) -> Profile:
    with ExitStack() as stack:
        stream = stack.enter_context(open_input(request.file))
        head = stream.read(HEAD_BYTES)
        if is_compressed(head, request.file):
            stream = stack.enter_context(open_decompressed(stream, head))
            head = stream.read(HEAD_BYTES)
        if is_report(head):
            return read_binary_report(stream, head, request, meanwhile)
        return read_export(read_text_bytes(stream, head), request)
