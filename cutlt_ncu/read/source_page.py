"""Read `ncu --page source --csv`, with `--print-source sass` (the default) or `cuda,sass`."""

from __future__ import annotations

import csv
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from cutlt_ncu.errors import InputError
from cutlt_ncu.hardware.stalls import STALL_ABBREVIATIONS
from cutlt_ncu.model import Launch, Location, Message, Profile
from cutlt_ncu.model.kernel_name import extract_function_name
from cutlt_ncu.model.launch import AccessType, InstructionRecord, MemoryAccess, MemorySpace
from cutlt_ncu.read.identity import UNNAMED_KERNEL
from cutlt_ncu.read.report_instructions import normalize_sass

_HEADER = re.compile(r'^"?(?:Address|#|Line No)"?,"?(?:Source|Address)"?(?:,|\s*$)', re.MULTILINE)
# Not parsed as CSV, because ncu does not escape the quotes in a source line.
_CUDA_ROW = re.compile(r'"?(\d{1,9})"?,"?(.*?)"?,"?-"?,"?-"?,')
_ADDRESS = re.compile(r"(?:0x)?[0-9a-f]{6,16}")
_COUNT = re.compile(r"\d{1,20}|\d{1,3}(?:[,.'\s]\d{3}){1,6}", re.ASCII)
_MEMORY_SPACES: dict[str, MemorySpace] = {"Global": "global", "Local": "local", "Shared": "shared"}
_ACCESS_TYPES: dict[str, AccessType] = {"Load": "load", "Store": "store"}
_TRAFFIC_COLUMNS = [
    name + suffix
    for name in ("L2 Theoretical Sectors Global", "L1 Wavefronts Shared")
    for suffix in ("", " Ideal")
]
_SAMPLE_COLUMNS = (
    "# Samples",
    "Warp Stall Sampling (All Samples)",
    "Warp Stall Sampling (All Cycles)",
    "Sampling Data (All)",
)
_Row = tuple[dict[str, str], Location | None]


@dataclass
class _LaunchRows:
    signature: str
    rows: dict[int, _Row] = field(default_factory=dict)  # by address
    files: set[str] = field(default_factory=set)


def decode_source_page(data: bytes) -> str | None:
    """Return the text of a source page, or None if `data` is something else."""
    encoding = "utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
    is_source_page = _HEADER.search(data[:100_000].decode(encoding, "replace"))
    return data.decode(encoding, "replace") if is_source_page else None


def read_source_page(text: str, file: str) -> Profile:
    incomplete_rows: list[list[str]] = []
    try:
        tables = [each for each in list(_split_launches(text, incomplete_rows)) if each.rows]
    except csv.Error as error:
        raise InputError(f"source page is not valid CSV: {error}.\nExport it again.") from error
    if not tables:
        raise InputError(
            "source page has no SASS rows.\n"
            "Export it with `ncu --import REPORT --page source --csv --print-source cuda,sass`."
        )
    launches = []
    for index, table in enumerate(tables):
        start = min(table.rows)
        records = tuple(_build_record(address, start, *table.rows[address]) for address in sorted(table.rows))
        name = extract_function_name(table.signature)
        launches.append(Launch(name, table.signature, file, index, {}, instructions=records))
    warnings = (Message("read.truncated_row", file=file),) if incomplete_rows else ()
    return Profile(tuple(launches), warnings=warnings)


def _split_launches(text: str, incomplete_rows: list[list[str]]) -> Iterator[_LaunchRows]:
    """With CUDA lines, a launch has one table for each source file, so it ends where a file repeats."""
    launch, columns = _LaunchRows(UNNAMED_KERNEL), list[str]()
    source_file, location = "", None
    yield launch
    for line in text.replace("\r", "").split("\n"):
        if columns[:1] == ["Line No"] and (match := _CUDA_ROW.match(line)):
            location = Location(source_file, int(match[1]), match[2].strip() or None)
            continue
        row = next(csv.reader([line]), [])
        if len(row) < 2:
            continue
        cells = dict(zip(columns, row, strict=False))
        if row[0] in ("File Path", "File Name"):
            source_file = row[1]
        elif row[0] in ("Kernel Name", "Function Name"):
            if row[1] != launch.signature or row[0] == "Kernel Name" or source_file in launch.files:
                yield (launch := _LaunchRows(row[1]))
            launch.files.add(source_file)
        elif _HEADER.match(line):
            columns, location = row, None
        elif _ADDRESS.fullmatch(cells.get("Address", "")):
            if len(row) < len(columns):
                incomplete_rows.append(row)
            else:
                launch.rows.setdefault(int(cells["Address"], 16), (cells, location))


def _build_record(
    address: int, start: int, cells: Mapping[str, str], location: Location | None
) -> InstructionRecord:
    stalls: dict[str, int] = defaultdict(int)
    for column in cells:
        if column.startswith("stall_") and "(" not in column and (count := _parse_count(cells, column)):
            reason = column.removeprefix("stall_")
            stalls[STALL_ABBREVIATIONS.get(reason, reason)] += count
    return InstructionRecord(
        address - start,
        normalize_sass(cells.get("Source", ""), start),
        location,
        _parse_count(cells, "Instructions Executed"),
        _parse_count(cells, "Predicated-On Thread Instructions Executed"),
        _parse_count(cells, *_SAMPLE_COLUMNS),
        dict(stalls),
        _build_memory_access(cells),
    )


def _build_memory_access(cells: Mapping[str, str]) -> MemoryAccess | None:
    space = cells.get("Address Space", "-")
    if space in ("", "-"):
        return None
    is_copy = "Global" in space and "Shared" in space
    return MemoryAccess(
        "global_to_shared" if is_copy else _MEMORY_SPACES.get(space, "other"),
        "load" if is_copy else _ACCESS_TYPES.get(cells.get("Access Operation", ""), "atomic"),
        _parse_count(cells, "Access Size"),
        *(_parse_count(cells, column) or None for column in _TRAFFIC_COLUMNS),
    )


def _parse_count(cells: Mapping[str, str], *columns: str) -> int | None:
    text = next((cells[column] for column in columns if column in cells), "")
    return int(re.sub(r"\D", "", text)) if _COUNT.fullmatch(text) else None
