"""Read ncu's terminal output: details, raw and summary pages, complete or partial, mixed with other output.

Rows are split into words from the right, not by column, so the column spacing does not matter.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

from cutlt_ncu.read import numbers
from cutlt_ncu.read.exported_launch import (
    ExportedLaunch,
    parse_capability,
    parse_dimensions,
    parse_id,
)
from cutlt_ncu.read.identity import UNNAMED_KERNEL
from cutlt_ncu.read.labels import get_lookup_key
from cutlt_ncu.read.signals import DURATION_KEYS
from cutlt_ncu.read.text_lines import RULER

_SIGNATURE_END = re.compile(
    r" (\(\d+, \d+, \d+\))x(\(\d+, \d+, \d+\))|, \d{4}-\w{3}-\d\d [\d:]{8}, Context|, Context \d+, Stream"
    r"|, Block Size \d+, Grid Size|, Device \d+, CC"
)
_DEVICE = re.compile(r"Device (\d{1,10}), CC (\d+\.\d)")
_PROCESS = re.compile(r"\[\d+\] .*@\S+")
_INVOCATIONS = re.compile(r"Invocations (\d[\d.,]{0,14})|, (\d{1,12}) invocations")
_NVTX_RANGE = re.compile(r"<(?:\d+,)?(?!default domain>)(.*)>")
_NUMBER = re.compile(r"-?\d[\d.,'\u2019]*(?:[eE][-+]?\d+)?|-?nan|-?inf|n/a")
_INSTANCES = re.compile(r"(?<=\s)([\d.,]+) \((?!!).*")
_SPACED_NUMBER = re.compile(r"(?<![\d.,'])\d{1,3}(?: \d{3}){0,6},\d+(?![\d.,])")
_NARROW_SPACE = re.compile(r"(?<=\d)[\u00a0\u202f](?=\d{3}(?!\d))")
_GROUP_MARK = "'"  # replaces a narrow space, keeping the number one word and the row's width
_STRING_ROW = re.compile(
    r"(device__attribute_display_name|launch__execution_model|Launch Execution Model)(?: \(\w+\))?\s+(\S.*)"
)
_GUI_ROW = re.compile(r"([^\t\[]+) \[([^\]\t]+)\]\s+(-?\d[\d.,]*)(?=\s|$)")
_BARE_VALUE = re.compile(r"(?:[a-z%/]+ {2,})?[\d.,]*\d")
# The start of a wrapped kernel line's second part.
_LAUNCH_FIELDS = re.compile(r"(?:Context |Stream )?\d*, (?:Context|Stream|Device) ")
_MAX_LABEL_WORDS = 9
_LEGACY_NAME_WIDTH = 70  # ncu before 2022.3 wrapped longer metric names onto a second line


def parse_text(lines: Sequence[str], warning_codes: list[str]) -> list[ExportedLaunch]:
    """Return the launches, and append the message codes of warnings to `warning_codes`."""
    parser = _TextParser()
    for index, line in enumerate(lines):
        if not line.isascii():
            line = _NARROW_SPACE.sub(_GROUP_MARK, line).replace("\u00a0", " ")
        if "---" in line and RULER.fullmatch(line):
            parser.set_ruler(line.rstrip())
        elif (line := parser.crop_to_table(line).strip()) and not line.startswith(("---", "==PROF==")):
            parser.parse_line(line, lines[index + 1].strip() if index + 1 < len(lines) else "")
    warning_codes += ["read.unreadable_rows"] * parser.unreadable_row_count
    exported_launches = parser.exported_launches
    if all(key.startswith("device__") for key in exported_launches[0].cells):  # as in a per-GPU summary
        del exported_launches[0]
    elif (
        len(exported_launches) > 1
        and exported_launches[1].signature != UNNAMED_KERNEL
        and not exported_launches[0].cells.keys() & set(DURATION_KEYS)
    ):
        del exported_launches[0]
        warning_codes.append("read.truncated_launch")
    return exported_launches


class _TextParser:
    def __init__(self) -> None:
        self.exported_launches = [ExportedLaunch()]
        self.ruler = self._launch_line = ""
        self.unreadable_row_count = 0
        self._bare_value_count = 0  # values without a label, since the last heading
        self._process_id: int | None = None
        self._device: re.Match[str] | None = None  # a summary states it once for several kernels
        self._section = self._table = ""
        self._first_row: tuple[str, str, str] | None = None
        self._is_summary = False
        self._in_nvtx = False
        self._summary_nvtx: tuple[str, ...] | None = None  # a per-NVTX summary lists ranges first

    def set_ruler(self, ruler: str) -> None:
        """A value without a label between two rulers is the end of a wrapped row."""
        self.unreadable_row_count += self._bare_value_count if self.ruler else 0
        self.ruler, self._bare_value_count = ruler, 0

    def crop_to_table(self, line: str) -> str:
        """Remove an annotation after a row, or program output before it: a row is as wide as its ruler."""
        width = len(self.ruler)
        if 0 < width < len(line := line.rstrip()):
            is_annotated = line[width - 1].isdigit() and re.match(r" {2}| ?[^\d\s.,'(eE]", line[width:])
            candidates = [line[:width]] if is_annotated else []
            indent = self.ruler[: self.ruler.index("-")]
            if indent and not line.startswith(indent) and line[-width:].startswith(indent):
                candidates.append(line[-width:])
            for candidate in candidates:
                if (row := self._parse_row(candidate.strip(), "")) and get_lookup_key(*row[:2], self._table):
                    return candidate
        return line

    def parse_line(self, line: str, next_line: str) -> None:
        exported = self.exported_launches[-1]
        if line.startswith(("Section: ", "Table Name")) or "Context" in line:
            self._bare_value_count = 0
        if "," in line and (end := _SIGNATURE_END.search(line)):
            if self._launch_line and not exported.has_table and _LAUNCH_FIELDS.match(line):
                self.exported_launches.pop()
                line = f"{self._launch_line} {line}".replace(" ,", ",")
            elif line.count(")") > line.count("(") or not end.start():  # the rest of a wrapped kernel line
                line = f"{''.join(exported.message_lines[-1:])} {line}".strip()
            self._launch_line = line
            self._start_launch(line, _SIGNATURE_END.search(line) or end)
        elif line.startswith("Section: "):
            self._section, self._table, self._in_nvtx = line, "", False
        elif line.startswith("Table Name"):
            self._table = line
        elif line.startswith("Metric Name"):
            exported.has_table, self._in_nvtx = True, False
            self._is_summary = "Average" in line and "Minimum" in line
        elif line.startswith("== NVTX State"):
            self._summary_nvtx = ()
        elif line.startswith("NVTX "):
            self._in_nvtx = True
        elif line[0] == "<" and (entry := _NVTX_RANGE.fullmatch(line)):
            if self._in_nvtx:
                exported.nvtx += (entry[1],)
            elif self._summary_nvtx is not None:
                self._summary_nvtx += (entry[1],)
        elif device := _DEVICE.fullmatch(line):
            self._device = device
        elif line[0] == "[" and _PROCESS.fullmatch(line):
            self._process_id = parse_id(line)
        elif "]" in line and (gui_rows := _GUI_ROW.findall(line)) and not self.ruler:
            for label, unit, value in gui_rows:
                self._add_row(label.strip(), unit, value)
        elif row := self._parse_row(line, next_line) or self._parse_annotated_row(line):
            self._add_row(*row)
        elif _BARE_VALUE.fullmatch(line):
            self._bare_value_count += 1
            exported.message_lines.append(line)
        elif "__" not in line.partition(" ")[0] or len(line.split()) > 4:
            exported.message_lines.append(line)

    def _start_launch(self, line: str, end: re.Match[str]) -> None:
        rest = line[end.start() :]
        device, count = _DEVICE.search(rest) or self._device, _INVOCATIONS.search(rest)
        self._section = self._table = ""
        self._is_summary = count is not None
        self.exported_launches.append(
            ExportedLaunch(
                signature=line[: end.start()].strip() or UNNAMED_KERNEL,
                grid=parse_dimensions(end[1] or ""),
                block=parse_dimensions(end[2] or ""),
                compute_capability=parse_capability(device[2]) if device else None,
                process_id=self._process_id,
                device_id=int(device[1]) if device else None,
                nvtx=self._summary_nvtx or (),
                summary_of=(int(re.sub(r"\D", "", count[1] or count[2])) or 1) if count else None,
            )
        )

    def _parse_row(self, line: str, next_line: str) -> tuple[str, str, str] | None:
        """Return the label, unit and value if `line` is a table row."""
        if string_row := _STRING_ROW.match(line):
            return string_row[1], "", string_row[2]
        words = (_INSTANCES.sub(r"\1", line).replace("(!)", " ") if "(" in line else line).split()
        values: list[str] = []
        while len(words) > 1 and _NUMBER.fullmatch(words[-1]):
            values.append(words.pop())
        if not values:
            return None
        has_unit = (
            len(words) > 1 and numbers.get_unit_scale(words[-1]) and not get_lookup_key(" ".join(words), "")
        )
        unit = words.pop() if has_unit else ""  # "Waves Per SM" has none, though SM is a unit
        label = " ".join(words)
        if len(label) == _LEGACY_NAME_WIDTH and get_lookup_key(label + next_line, unit):
            label += next_line
        if not (
            get_lookup_key(label, unit, self._table)
            or (len(words) == 1 and ("__" in label or ("_" in label and values == ["n/a"])))
            or unit == "%"
        ):
            if len(words) > 1 and get_lookup_key(" ".join(words[:-1]), "") == "duration":
                return " ".join(words[:-1]), words[-1], values[0]  # its unknown unit is rejected later
            return None
        # A summary's last column is the average. Elsewhere, several words are one number in groups of three.
        grouped = " ".join(reversed(values))
        if len(spaced := _SPACED_NUMBER.findall(grouped)) == 3:
            values = spaced[::-1]
        if len(values) == 3 and (self._is_summary or not numbers.parse_candidates(grouped)):
            self.exported_launches[-1].summary_of = self.exported_launches[-1].summary_of or 1
            return label, unit, values[0]
        return label, unit, grouped

    def _parse_annotated_row(self, line: str) -> tuple[str, str, str] | None:
        """Read a known label and its unit, then one number, then any text. Count such a row without one."""
        words = line.split(maxsplit=_MAX_LABEL_WORDS + 3)
        for count in range(1, min(len(words), _MAX_LABEL_WORDS + 1)):
            label, unit, rest = " ".join(words[:count]), words[count], words[count + 1 :]
            if not numbers.get_unit_scale(unit):
                if not (self.ruler and _NUMBER.fullmatch(unit)):
                    continue
                unit, rest = "", words[count:]
            if not get_lookup_key(label, unit, self._table) or (not unit and not rest[1:]):
                continue
            if rest[1:] and _NUMBER.fullmatch(rest[0]) and not re.match(r"[-=]*>|\u2192|\d|vs", rest[1]):
                return label, unit, rest[0]
            self.unreadable_row_count += 1
            break
        return None

    def _add_row(self, label: str, unit: str, value: str) -> None:
        # In an excerpt without kernel lines, a launch starts where the first row repeats.
        if self.exported_launches[-1].signature == UNNAMED_KERNEL and get_lookup_key(
            label, unit, self._table
        ):
            row = (self._section, self._table, label + " " * ("byte" in unit))
            if row == self._first_row:
                self.exported_launches.append(ExportedLaunch())
            self._first_row = self._first_row or row
        self.exported_launches[-1].add_cell(label, unit, value, self._table)
