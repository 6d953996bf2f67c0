"""The request to read one file, which includes the run record that `profile` saved beside it."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from cutlt_ncu.errors import InputError
from cutlt_ncu.model import Launch, Message, Profile
from cutlt_ncu.model.grouping import group_launches
from cutlt_ncu.model.run_record import RunRecord
from cutlt_ncu.model.run_record_format import RUN_RECORD_SUFFIX, parse_run_record
from cutlt_ncu.read.detail import ReadDetail, get_read_detail
from cutlt_ncu.read.input_file import REPORT_SUFFIXES, format_input_name
from cutlt_ncu.read.launch_filter import LaunchFilter


@dataclass(frozen=True)
class ReadRequest:
    file: str  # as the user named it
    launch_filter: LaunchFilter
    record: RunRecord | None = None
    detail: ReadDetail = field(default_factory=get_read_detail)

    def select_representatives(self, launches: Sequence[Launch]) -> list[Launch]:
        """Return those of the file's `launches` that need all their metrics."""
        launches = _attach_shares(launches, _match_record(self, launches))
        return [group.median for group in group_launches(filter(self.launch_filter.matches, launches))]


def read_with_run_record(
    read_file: Callable[[ReadRequest], Profile], file: str, launch_filter: LaunchFilter
) -> Profile:
    """Call `read_file`, and add the run record of `file`, if it has one, and the record's warnings."""
    files = ["/dev/stdin" if file == "-" else file]
    warnings: list[Message] = []
    request = ReadRequest(file, launch_filter)
    if record_path := _find_record(Path(file)):
        files.append(str(record_path))
        try:
            request = replace(request, record=parse_run_record(record_path.read_text("utf-8-sig", "replace")))
        except (InputError, OSError) as error:
            reason = error.strerror if isinstance(error, OSError) else str(error)
            warnings.append(Message("read.invalid_run_record", file=str(record_path), reason=reason))
    try:
        profile = read_file(request)
    except InputError as error:
        raise type(error)(f"{format_input_name(file)}: {error}") from error
    if record := _match_record(request, profile.launches):
        if record.status != "complete":
            values = {"status": record.status, "exit_status": record.exit_status}
            warnings.append(Message("read.run_incomplete", file=file, **values))
        if record.launch_cap is not None:
            warnings.append(Message("read.launch_cap", file=file, limit=record.launch_cap))
    elif request.record:
        values = {"expected": request.record.launch_count, "actual": len(profile.launches)}
        warnings.append(Message("read.launch_count_mismatch", file=file, **values))
    return replace(
        profile,
        launches=_attach_shares(profile.launches, record),
        warnings=(*profile.warnings, *warnings),
        run_records={file: record} if record else {},
        files=tuple(files),
    )


def _find_record(path: Path) -> Path | None:
    if path.suffix not in (*REPORT_SUFFIXES, ".csv"):
        return None
    record_path = path.with_suffix(RUN_RECORD_SUFFIX)
    return record_path if os.path.lexists(record_path) else None


def _match_record(request: ReadRequest, launches: Sequence[Launch]) -> RunRecord | None:
    """Return the request's record, or None if it contradicts `launches`."""
    record = request.record
    if record is None or record.launch_count not in (None, len(launches)):
        return None
    # Shares hold indexes in the report, but a CSV export is ordered by process.
    if request.file.endswith(".csv") and len({launch.process_id for launch in launches}) > 1:
        return replace(record, shares=())
    return record


def _attach_shares(launches: Sequence[Launch], record: RunRecord | None) -> tuple[Launch, ...]:
    shares = {share.launch: share for share in record.shares} if record else {}
    return tuple(
        replace(each, share=shares[each.index]) if each.index in shares else each for each in launches
    )
