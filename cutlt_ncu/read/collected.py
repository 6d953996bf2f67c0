"""Read the files that `profile` collected: ncu's raw CSV export, joined to the report."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from math import isclose
from pathlib import Path

from cutlt_ncu.errors import InputError, WorkerError
from cutlt_ncu.model import Launch, Message, Profile
from cutlt_ncu.model.kernel_name import extract_function_name
from cutlt_ncu.process.worker import call_isolated
from cutlt_ncu.read.binary import validate_report
from cutlt_ncu.read.exported_launch import build_launches, identify_launches, parse_metric_values
from cutlt_ncu.read.exports import parse_export
from cutlt_ncu.read.input_file import open_input, read_text_bytes
from cutlt_ncu.read.report_parser import parse_report
from cutlt_ncu.read.request import ReadRequest


def read_collected_files(csv: Path, request: ReadRequest) -> Profile:
    """Return the joined launches. If either file is unreadable, use the other; on a mismatch, the report."""
    export, rows = None, []
    with suppress(InputError), open_input(str(csv)) as stream:
        exported, warnings = parse_export(read_text_bytes(stream, b""), str(csv))
        # The metrics are held in each row, because only picklable values reach the child process.
        rows = [
            replace(row, metrics={**values, **row.metrics})
            for row, values in zip(
                identify_launches(exported, request.file), parse_metric_values(exported), strict=True
            )
        ]
        export = exported, tuple(warnings)
    reason = "no kernel launches found"
    try:
        validate_report(report := Path(request.file))
        profile = call_isolated(partial(parse_report, report, request, partial(join_rows, rows)))
        if profile.launches:
            return profile
    except (WorkerError, InputError, OSError) as error:
        reason = str(error).partition("\n")[0].rstrip(".")
    if export is None:
        raise InputError(f"neither the report ({reason}) nor its CSV export is readable.\nProfile again.")
    note = Message("read.export_fallback", file=request.file, reason=reason)
    return Profile(build_launches(export[0], request), notes=(note,), warnings=export[1])


def join_rows(rows: Sequence[Launch], launches: Sequence[Launch]) -> list[Launch] | None:
    """Return the CSV row of each of a report's `launches`, or None if any differs from its launch.

    ncu groups the rows by process, and keeps the order of the report within each process.
    """
    if len(rows) != len(launches):
        return None
    queues: dict[int | None, deque[Launch]] = defaultdict(deque)
    has_process_ids = all(launch.process_id is not None for launch in launches)
    for row in rows:
        queues[row.process_id if has_process_ids else None].append(row)
    joined = [queue.popleft() for launch in launches if (queue := queues[launch.process_id])]
    is_valid = len(joined) == len(launches) and all(map(_is_same_launch, joined, launches))
    return joined if is_valid else None


def _is_same_launch(row: Launch, launch: Launch) -> bool:
    return (
        row.name in (launch.name, extract_function_name(launch.signature))
        and (row.grid, row.block) == (launch.grid, launch.block)
        and isclose(row.metrics.get("duration", 0), launch.metrics.get("duration", 0), abs_tol=1)
    )
