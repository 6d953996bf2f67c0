"""Read the GPU trace and the kernel summaries of `nsys stats`, in any of its text formats."""

from __future__ import annotations

import csv
import json
import re
from array import array
from collections.abc import Iterator, Sequence
from itertools import chain, islice, takewhile

from cutlt_ncu.errors import InputError
from cutlt_ncu.model import Dim3
from cutlt_ncu.model.timeline import LaunchStatistics
from cutlt_ncu.timeline.events import (
    Activity,
    TimelineEvents,
    build_table,
    classify_kernel,
    parse_copy_direction,
)

_UNIT_SCALES = {"us": 1e3, "μs": 1e3, "µs": 1e3, "ms": 1e6, "s": 1e9, "sec": 1e9}
_UNIT_SCALES |= {"KB": 1e3, "MB": 1e6, "GB": 1e9, "KiB": 2**10, "MiB": 2**20, "GiB": 2**30}
_COLUMN_ALIASES = {"Minimum": "Min", "Maximum": "Max", "Operation": "Name"}
_TRACE_HEADER = re.compile(r"Start.*Duration.*GrdX.*Name")
_SUMMARY_HEADER = re.compile(r"Total Time.*Instances.*(?:Name|Category.*Operation)")


class _Table:
    """Iterates over rows, as mappings from column names without units."""

    def __init__(self, lines: Sequence[str], header_index: int) -> None:
        header = lines[header_index]
        body = takewhile(str.strip, islice(lines, header_index + 1, None))
        rule = "".join(lines[header_index + 1 : header_index + 2])
        self._rows: Iterator[list[str]]
        self._decimal_comma = False
        if header.strip() == "[":
            records = json.loads("\n".join([header, *body]))
            titles = list(records[0])
            cells = (
                ["" if record[key] is None else str(record[key]) for key in titles] for record in records
            )
            self._rows = chain([titles], cells)
        elif rule.startswith("+-"):
            boxed = (line for line in chain([header], body) if not line.startswith("+-"))
            splits = header.count("|") - 2  # a name may contain the separator
            self._rows = ([cell.strip() for cell in line.strip("|").split("|", splits)] for line in boxed)
        elif rule.lstrip().startswith("--"):
            starts = [match.start() for match in re.finditer(r"-+", rule)]
            spans = list(zip(starts, [*starts[1:], None], strict=True))
            aligned = chain([header], islice(body, 1, None))
            self._rows = ([line[start:end].strip() for start, end in spans] for line in aligned)
        else:
            delimiter = max(",\t;", key=header.count)
            self._decimal_comma = delimiter == ";"
            self._rows = csv.reader(chain([header], body), delimiter=delimiter, strict=True)
        self._scales = {}
        for title in next(self._rows):
            name, _, unit = title.partition("(")
            self._scales[_COLUMN_ALIASES.get(name.strip(), name.strip())] = _UNIT_SCALES.get(unit[:-1], 1)

    def __iter__(self) -> Iterator[dict[str, str]]:
        return (dict(zip(self._scales, row, strict=True)) for row in self._rows)

    def parse_number(self, row: dict[str, str], column: str) -> int:
        """Return the value in nanoseconds or bytes."""
        text = row[column].replace(",", "." if self._decimal_comma else "")
        if self._scales[column] == 1 and column != "Bytes":
            text = re.sub(r"[.\s'](?=\d{3}\b)", "", text)  # the thousands separators of other locales
        return round(float(text) * self._scales[column])


def read_stats_report(text: str, file: str) -> TimelineEvents:
    lines = text.splitlines()
    try:
        for header, read_table in ((_TRACE_HEADER, _read_trace), (_SUMMARY_HEADER, _read_summary)):
            for index, line in enumerate(lines):
                # A JSON report has one key on each line.
                is_json = line.strip() == "["
                if header.search(" ".join(lines[index : index + 30]) if is_json else line[:1000]):
                    return read_table(_Table(lines, index), file)
    except (csv.Error, ValueError, OverflowError, TypeError, RecursionError) as error:
        raise InputError("`nsys stats` table has a truncated or invalid row.\nExport it again.") from error
    except KeyError as error:
        raise InputError(
            f"`nsys stats` table has an unknown schema: no column {error}.\n"
            "Pass the .nsys-rep or .sqlite file."
        ) from error
    raise InputError(
        "`nsys stats` output has no table of GPU kernels.\n"
        "Pass the .nsys-rep or .sqlite file, or the report cuda_gpu_trace or cuda_gpu_kern_sum."
    )


def _parse_dimensions(values: Sequence[str]) -> Dim3 | None:
    if len(values) != 3 or not all(values):
        return None
    x, y, z = (int(value.replace(",", "")) for value in values)
    return x, y, z


def _read_trace(table: _Table, file: str) -> TimelineEvents:
    activities: dict[Activity, int] = {}
    gpus: dict[int, tuple[str | None, int | None]] = {}
    events = array("q")
    for row in table:
        device = re.fullmatch(r"(.*) \((\d+)\)", row["Device"])
        device_id, name = int(device[2]) if device else 0, row["Name"]
        if not name:
            raise ValueError("row has no name")
        gpus[device_id] = device[1] if device else None, None
        if grid := _parse_dimensions([row["GrdX"], row["GrdY"], row["GrdZ"]]):
            block = _parse_dimensions([row["BlkX"], row["BlkY"], row["BlkZ"]])
            activity = Activity(classify_kernel(name), device_id, name, grid, block)
        elif "memset" in name:
            activity = Activity("memset", device_id)
        else:
            activity = Activity(
                "copy",
                device_id,
                parse_copy_direction(name),
                size_bytes=table.parse_number(row, "Bytes") if row.get("Bytes") else 0,
                is_pageable="Pageable" in (row.get("SrcMemKd"), row.get("DstMemKd")),
            )
        start, duration = table.parse_number(row, "Start"), table.parse_number(row, "Duration")
        events.extend((start, start + duration, activities.setdefault(activity, len(activities)), -1))
    return TimelineEvents(file, list(activities), build_table(events, 4), gpus=gpus)


def _read_summary(table: _Table, file: str) -> TimelineEvents:
    summary = []
    for row in table:
        if row.get("Category", "CUDA_KERNEL") == "CUDA_KERNEL":
            grid, block = (_parse_dimensions(row.get(key, "").split()) for key in ("GridXYZ", "BlockXYZ"))
            launches, total_ns = table.parse_number(row, "Instances"), table.parse_number(row, "Total Time")
            if launches < 1 or total_ns < 0 or not row["Name"]:
                raise ValueError("row has no launch or no name")
            min_ns, max_ns = (table.parse_number(row, key) if key in row else None for key in ("Min", "Max"))
            statistics = LaunchStatistics(file, None, grid, block, launches, total_ns, min_ns, max_ns)
            summary.append((row["Name"], statistics))
    return TimelineEvents(file, summary=summary)
