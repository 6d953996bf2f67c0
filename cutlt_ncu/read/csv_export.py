"""Read CSV with pandas: a row per metric (details), a row per launch (raw), or a column per launch (GUI)."""

from __future__ import annotations

__lazy_modules__ = ["pandas"]

import io
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas

from cutlt_ncu.errors import InputError
from cutlt_ncu.read.detail import get_read_detail
from cutlt_ncu.read.exported_launch import (
    EXPORT_HINT,
    ExportedLaunch,
    parse_capability,
    parse_dimensions,
    parse_id,
)
from cutlt_ncu.read.identity import UNNAMED_KERNEL
from cutlt_ncu.read.labels import get_lookup_key
from cutlt_ncu.read.raw_metrics import select_cell
from cutlt_ncu.text import sanitize_text

_NAME_COLUMNS = ("Demangled Name", "Kernel Name", "Function Name")
_KEY_COLUMNS = ("ID", "Process ID", "Host Name", "Device", "Grid Size", "Block Size", *_NAME_COLUMNS)
_IDENTITY_COLUMNS = (*_KEY_COLUMNS, "Process", "Device Name", "CC", "Invocations")
_VALUE_COLUMNS = ("Metric Value", "Average")
_METRIC_COLUMNS = (
    "Section Name",
    "Body Item Label",
    "Metric Name",
    "Metric Unit",
    "Rule Description",
    *_VALUE_COLUMNS,
)
_CANONICAL_COLUMNS = {name.lower(): name for name in (*_IDENTITY_COLUMNS, *_METRIC_COLUMNS)}
_HEADER_CELL = re.compile(
    r'(?:^|([,;\t]))[" ]{0,9}'
    r'(?:(?:Kernel|Function|Demangled)[ _]Name|Metric[ _]Unit(?![" ]*\t))[" ]{0,9}(?:([,;\t])|$)',
    re.IGNORECASE,
)
_ROW_START = re.compile(r'"?\d+"?[,;\t]')
_METRIC_FIRST = re.compile(r'"?(?:[a-z0-9]+__\w+\.[\w.]+|Duration)(?: \[[^]]*\])?"?[,;\t]')
_MAX_MULTILINE_ROW_LENGTH = 20_000
_TRUNCATED_ROW = "read.truncated_row"
_HEADING_WITH_UNIT = re.compile(r"(.*) \[([^\[\]]*)\]")
_NVTX_RANGE = re.compile(r'"(?:\d+:)?[^":]*:([^"]*?)(?::[^":]*){6}"')


@dataclass
class _CsvTable:
    header: str
    delimiter: str
    rows: list[str] = field(default_factory=list)


def is_csv(lines: Sequence[str]) -> bool:
    return any(map(_detect_delimiter, lines))


def parse_csv(lines: Sequence[str]) -> tuple[list[ExportedLaunch], list[str]]:
    """Return the launches, and the message codes of warnings."""
    header = next(filter(_detect_delimiter, lines))
    if _HEADER_CELL.match(header) and any(map(_METRIC_FIRST.match, lines)):
        return list(_parse_launch_columns(lines, _detect_delimiter(header))), []
    exported_launches: list[ExportedLaunch] = []
    launches: dict[object, tuple[ExportedLaunch, object]] = {}
    units: dict[str, list[str]] = {}
    warning_codes: list[str] = []
    for table in _split_tables(lines, warning_codes):
        columns = list(map(_normalize_column, _parse_frame([table.header], table.delimiter).iloc[0]))
        if "Metric Name" in columns:
            exported_launches += _parse_metric_rows(table, columns, launches)
        else:
            exported_launches += _parse_launch_rows(table, columns, units, warning_codes)
    return exported_launches, warning_codes


def _detect_delimiter(line: str) -> str:
    """Return the delimiter if `line` is a header, otherwise an empty string."""
    is_candidate = ("," in line or ";" in line or "\t" in line) and "name" in line.lower()
    match = _HEADER_CELL.search(line) if is_candidate else None
    return (match[2] or match[1] or "") if match else ""


def _is_ncu_header(line: str, delimiter: str) -> bool:
    """A program's own table may have a "Kernel Name" column too, but it has none of ncu's metrics."""
    if "__" in line or re.search(r"metric[ _]name", line, re.IGNORECASE):
        return True
    headings = [_split_heading(_normalize_column(cell.strip('" '))) for cell in line.split(delimiter)]
    return any(get_lookup_key(name, unit) and (unit or ("ID", "") in headings) for name, unit in headings)


def _normalize_column(name: str) -> str:
    """Return the column name in ncu's spelling."""
    name = name.strip()
    return _CANONICAL_COLUMNS.get(
        name.lower().replace("_", " "), name.lower() if "__" in name and "[" not in name else name
    )


def _split_tables(lines: Sequence[str], warning_codes: list[str]) -> list[_CsvTable]:
    """Group rows by header. Quotes must balance in a row, so that program output cannot absorb rows."""
    tables: list[_CsvTable] = []
    partial_row = ""
    for line in lines:
        line = line.strip(" ")
        delimiter = _detect_delimiter(line)
        if partial_row and (
            delimiter or _ROW_START.match(line) or len(partial_row) > _MAX_MULTILINE_ROW_LENGTH
        ):
            warning_codes.append(_TRUNCATED_ROW)
        elif partial_row:
            line = f"{partial_row} {line}"  # a quoted cell that contains a newline
        partial_row = ""
        if delimiter and not _is_ncu_header(line, delimiter):
            continue
        if delimiter:  # program output without a final newline may precede the header
            tables.append(_CsvTable(line[max(line.find('"ID"' + delimiter), 0) :], delimiter))
        elif tables and line.count(tables[-1].delimiter) >= 2 and not line.startswith("=="):
            if line.count('"') % 2 == 0:
                tables[-1].rows.append(line)
            elif _ROW_START.match(line):
                partial_row = line
    warning_codes += [_TRUNCATED_ROW] if partial_row else []
    return tables


def _parse_frame(rows: Sequence[str], delimiter: str, **options: Any) -> Any:
    try:
        return pandas.read_csv(
            io.BytesIO("\n".join(rows).encode(errors="replace")),
            sep=delimiter,
            header=None,
            index_col=False,
            dtype=object,
            na_filter=False,
            skipinitialspace=True,
            **options,
        )
    except ValueError as error:
        raise InputError(f"malformed CSV ({sanitize_text(str(error))}).\n{EXPORT_HINT}") from error


def _iter_records(
    table: _CsvTable, rows: Sequence[str], width: int, column_indexes: Sequence[int]
) -> Iterator[Sequence[str]]:
    """Yield each row's cells at `column_indexes`. The header is included to set the width for pandas."""
    frame = _parse_frame([table.header, *rows], table.delimiter, names=range(width), usecols=column_indexes)
    for row in frame.to_numpy()[1:]:
        yield [cell.strip() for cell in row]


def _is_identity_column(column: str) -> bool:
    return column in _IDENTITY_COLUMNS or "_Range:" in column


def _parse_identity(cells: Mapping[str, str]) -> ExportedLaunch | None:
    """Return the launch that a row's identity columns describe, or None for any other row."""
    names = [cells[column] for column in _NAME_COLUMNS if column in cells]
    signature = next(filter(None, names), UNNAMED_KERNEL if "Metric Name" in cells and not names else "")
    if not signature or not re.fullmatch(r"\d[\d.,]*", cells.get("ID", "0")):
        return None
    if signature.startswith("device__attribute_"):
        raise InputError(
            "the CSV columns are misaligned, as ncu prints them for `--page raw --print-summary per-gpu`.\n"
            + EXPORT_HINT
        )
    count = re.sub(r"[^0-9]", "", cells.get("Invocations", ""))[:12]
    ranges = sorted((name for name in cells if "_Range:" in name), key=lambda name: "Push" in name)
    return ExportedLaunch(
        signature=signature,
        grid=parse_dimensions(cells.get("Grid Size", "")),
        block=parse_dimensions(cells.get("Block Size", "")),
        gpu=cells.get("Device Name") or None,
        compute_capability=parse_capability(cells.get("CC", "")),
        process_id=parse_id(cells.get("Process ID") or cells.get("Process", "")),
        device_id=parse_id(cells.get("Device", "")),
        nvtx=tuple(name for column in ranges for name in _NVTX_RANGE.findall(cells[column][:4000])),
        summary_of=int(count) or 1 if count else None,
    )


def _parse_metric_rows(
    table: _CsvTable, columns: list[str], launches: dict[object, tuple[ExportedLaunch, object]]
) -> Iterator[ExportedLaunch]:
    """`launches` holds each launch and its first row, so that it can continue after a repeated header."""
    value_column = next((name for name in _VALUE_COLUMNS if name in columns), None)
    if value_column is None:
        raise InputError(f"CSV header has no Metric Value column.\n{EXPORT_HINT}")
    column_indexes = [
        i for i, name in enumerate(columns) if _is_identity_column(name) or name in _METRIC_COLUMNS
    ]
    names = [columns[i] for i in column_indexes]
    value_index = columns.index(value_column)
    rows = [row for row in table.rows if row.count(table.delimiter) >= value_index]
    for record in _iter_records(table, rows, len(columns), column_indexes):
        cells = dict(zip(names, record, strict=True))
        launch = tuple(map(cells.get, _KEY_COLUMNS))
        label, body = cells["Metric Name"], cells.get("Body Item Label", "")
        row = (cells.get("Section Name"), body, label, cells.get("Rule Description"))
        if launch not in launches or launches[launch][1] == row:  # a second run's IDs restart
            if (exported := _parse_identity(cells)) is None:
                continue
            launches[launch] = exported, row
            yield exported
        exported = launches[launch][0]
        if label:
            exported.add_cell(label, cells.get("Metric Unit", ""), cells[value_column], body)
        elif message := cells.get("Rule Description"):
            exported.message_lines.append(message)


def _split_heading(column: str) -> tuple[str, str]:
    """The GUI writes "name [unit]"."""
    match = _HEADING_WITH_UNIT.fullmatch(column)
    return (match[1], match[2]) if match else (column, "")


def _parse_launch_rows(
    table: _CsvTable, columns: list[str], units_by_header: dict[str, list[str]], warning_codes: list[str]
) -> Iterator[ExportedLaunch]:
    """`units_by_header` supplies the units for a header that repeats without its unit row."""
    headings = [_split_heading(column) for column in columns]
    column_indexes = [
        i
        for i, (name, unit) in enumerate(headings)
        if _is_identity_column(name)
        or get_lookup_key(name, unit)
        or select_cell(name, unit, "", get_read_detail())
    ]
    if len(columns) < 100:  # with few metrics, any cell may determine the decimal separator
        column_indexes = list(range(len(columns)))
    names = [headings[i][0] for i in column_indexes]
    units = units_by_header.get(table.header, [headings[i][1] for i in column_indexes])
    rows = [row for row in table.rows if row.count(table.delimiter) >= len(columns) - 1]
    if any(
        _ROW_START.match(row) and 10 < row.count(table.delimiter) < len(columns) - 1 for row in table.rows
    ):
        warning_codes.append(_TRUNCATED_ROW)
    for record in _iter_records(table, rows, len(columns), column_indexes):
        cells = dict(zip(names, record, strict=True))
        if exported := _parse_identity(cells):
            yield _add_cells(exported, zip(names, units, record, strict=True))
        elif any(record) and not any(map(cells.get, ("ID", *_NAME_COLUMNS))):
            units = units_by_header[table.header] = list(record)


def _add_cells(exported: ExportedLaunch, cells: Iterable[tuple[str, str, str]]) -> ExportedLaunch:
    for name, unit, value in cells:
        if not _is_identity_column(name):
            exported.add_cell(name, unit, value)
    return exported


def _parse_launch_columns(lines: Sequence[str], delimiter: str) -> Iterator[ExportedLaunch]:
    rows = [line for line in lines if delimiter in line and line.count('"') % 2 == 0]
    width = max(
        (_parse_frame([row], delimiter).shape[1] for row in filter(_detect_delimiter, rows)), default=2
    )
    frame = _parse_frame(
        [delimiter * (width - 1), *rows], delimiter, names=range(width), usecols=range(width)
    )
    # Each "ID" row starts another export.
    for _, export in frame.groupby((frame[0] == "ID").cumsum()):
        headings = [_split_heading(_normalize_column(name)) for name in export[0]]
        for column in range(1, width):
            cells = [(*heading, cell.strip()) for heading, cell in zip(headings, export[column], strict=True)]
            if exported := _parse_identity({name: value for name, _, value in cells}):
                yield _add_cells(exported, cells)
