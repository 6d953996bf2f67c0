"""Restore ncu's lines from a log or a paste: remove line prefixes, separate ranks, and undo hard wrapping."""

from __future__ import annotations

import re
from collections import defaultdict
from itertools import pairwise

RULER = re.compile(r"\s*-{3,}(?: +-+)*\s*")

_MAX_PREFIX_LENGTH = 300
_MAX_PREFIX_PATTERNS = 64
_MIN_WRAP_WIDTH = 40
# Text that starts a line of ncu's output. Whatever precedes it is a prefix.
_HEADING = re.compile(
    r'Section: [A-Z]|Metric Name\s+(?:Metric Unit|Min)|"ID"[,;\t]"|\bID[,;\t](?:Process|Time)'
)
_NUMBER_FIELD = re.compile(r"\s*\d+(?:[-:.,/T]\d+){2,}|\s*\d+[.:]\d+|\s*(\d+)")  # a time, or an integer
_CSV_ROW = re.compile(r'"(?:ID|\d+)","(?:Process ID|\d+)","')
_LAUNCH_LINE_END = re.compile(r", CC \d+\.\d$")


def split_lines(text: str) -> list[str]:
    lines = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
    return _join_wrapped_lines(_join_wrapped_csv(_remove_prefixes(lines)))


def _build_prefix_pattern(prefix: str) -> str:
    """Return a pattern for `prefix` with any digits. Each integer, which may be a rank, is a group."""
    pattern, position = "", 0
    for field in _NUMBER_FIELD.finditer(prefix):
        pattern += re.escape(prefix[position : field.start()])
        pattern += (
            r"\s*+(\d++)" if field[1] else r"\s*+" + re.sub(r"\d+", r"\\d++", re.escape(field[0].strip()))
        )
        position = field.end()
    return pattern + re.escape(prefix[position:])


def _remove_prefixes(lines: list[str]) -> list[str]:
    """Return the lines without prefixes, grouped by rank, because the ranks' output is interleaved."""
    heading_prefixes: dict[str, list[str]] = defaultdict(list)
    for line in lines:
        is_candidate = "Section" in line or "Metric Name" in line or "ID" in line
        heading = _HEADING.search(line, 0, _MAX_PREFIX_LENGTH) if is_candidate else None
        if heading and (prefix := line[: heading.start()].rstrip()) and prefix[-1] not in ',;"':
            heading_prefixes[_build_prefix_pattern(prefix)].append(prefix)
    patterns = [
        (
            pattern,
            [match.groups() for match in map(pattern.match, heading_prefixes[pattern.pattern]) if match],
        )
        for pattern in map(re.compile, sorted(heading_prefixes, key=len, reverse=True)[:_MAX_PREFIX_PATTERNS])
    ]
    streams: list[object] = [None] * len(lines)
    lines = list(lines)
    for pattern, heading_fields in patterns:
        matches = {
            i: match for i, line in enumerate(lines) if not streams[i] and (match := pattern.match(line))
        }
        table_fields = [
            match.groups() for match in matches.values() if _is_table_line(match.string[match.end() :])
        ]
        if not table_fields:  # program output without a final newline, before one heading
            continue
        # An integer is a rank if each of its values in a table also has a heading, unlike an index.
        rank_indexes = [
            i
            for i in range(pattern.groups)
            if {fields[i] for fields in table_fields} <= {fields[i] for fields in heading_fields}
        ]
        for index, match in matches.items():
            streams[index] = (pattern, *(match[i + 1] for i in rank_indexes))
            lines[index] = match.string[match.end() :].removeprefix(" ")
    if not any(streams):
        return lines
    by_stream: dict[object, list[str]] = defaultdict(list)
    for stream, line in zip(streams, lines, strict=True):
        by_stream[stream].append(line)
    return [line for stream_lines in by_stream.values() for line in stream_lines]


def _is_table_line(line: str) -> bool:
    return bool(re.match(r'\s*(?:-{5}|"?\d+"?[,;\t]"?\w|"?(?:Duration|\w+__[\w.]+)\s)', line))


def _join_wrapped_csv(lines: list[str]) -> list[str]:
    """Join the rows of a quoted CSV export that a terminal broke at its width."""
    start = next((i for i, line in enumerate(lines[:-1]) if line.startswith('"ID","')), None)
    if start is None:
        return lines
    width = max(map(len, lines[start:]))
    if not any(
        len(row) >= width - 1 and '"' in line and not _is_row_boundary(row, line) and not _CSV_ROW.match(line)
        for row, line in pairwise(lines[start:])
    ):
        return lines
    joined = lines[: start + 1]
    for previous, line in pairwise(lines[start:]):
        if len(previous) >= width - 1 and line and not _is_row_boundary(joined[-1], line):
            joined[-1] += " " * (width - len(previous)) + line
        else:
            joined.append(line)
    return joined


def _is_row_boundary(row: str, next_line: str) -> bool:
    return row.endswith('"') and row.count('"') % 2 == 0 and not next_line.startswith(",")


def _join_wrapped_lines(lines: list[str]) -> list[str]:
    """Join the lines that a terminal broke at its width. ncu indents every line of a launch."""
    width = max((len(line) for line in lines if line.startswith("  ")), default=0)
    if width < _MIN_WRAP_WIDTH:
        return lines
    joined: list[str] = []
    table_width = 0
    for line in lines:
        previous = joined[-1] if joined else ""
        is_ruler = "---" in previous and RULER.fullmatch(previous)
        table_width = len(previous) if is_ruler else table_width
        if not line.strip() or not previous.startswith("  ") or line.startswith(("==PROF==", "    ---")):
            is_continuation = False
        elif is_ruler:
            is_continuation = len(previous) % width == 0 and not line.strip("- ")
        elif table_width > width and len(previous) < table_width and len(line) <= table_width - width:
            # A terminal drops the spaces before a break, so a right-aligned row is recognized by its end.
            is_continuation = len(previous) <= width and len(line) == table_width - width
            is_continuation |= len(previous) % width == 0
        else:
            is_continuation = (
                len(previous) % width == 0
                and (table_width > width or not line.startswith("  "))
                and (len(previous) != table_width or "(" in previous.partition(" (")[0])
                and not _LAUNCH_LINE_END.search(previous)
            )
        if is_continuation:
            joined[-1] = previous.ljust(-(-len(previous) // width) * width) + line
        else:
            joined.append(line)
    return joined
