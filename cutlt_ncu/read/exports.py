"""Read a text or CSV export from its bytes."""

from __future__ import annotations

__lazy_modules__ = ["cutlt_ncu.read.source_page", "cutlt_ncu.toolchain.ncu_log"]

import re
from collections import Counter

from charset_normalizer import from_bytes

from cutlt_ncu.errors import InputError
from cutlt_ncu.model import Message, Profile
from cutlt_ncu.read.csv_export import is_csv, parse_csv
from cutlt_ncu.read.exported_launch import EXPORT_HINT, ExportedLaunch, build_launches
from cutlt_ncu.read.input_file import BINARY_DATA_ERROR, PROFILE_HINT, NotAProfileError
from cutlt_ncu.read.request import ReadRequest
from cutlt_ncu.read.source_page import decode_source_page, read_source_page
from cutlt_ncu.read.text_export import parse_text
from cutlt_ncu.read.text_lines import split_lines
from cutlt_ncu.text import format_code_span
from cutlt_ncu.toolchain.ncu_log import explain_failure, explain_missing_metrics

_ANSI_ESCAPE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_SOURCE_PAGE = re.compile(r'^"?(?:Address|#|Line No)"?(?:,| +)"?(?:Source|Address)\b', re.MULTILINE)
_UNSUPPORTED_OUTPUTS = {
    r"==\d+== (?:NVPROF|Profiling result)": "file is output from nvprof, not from Nsight Compute.",
    r"Time \(%\)\W+Total Time \(ns\)": "file is Nsight Systems output, which has no hardware counters.",
    r'^"\d+","\d+",".*","\(\d+, \d+, \d+\)",': "file has rows of ncu's CSV, but not the header row.",
}


def read_export(data: bytes, request: ReadRequest) -> Profile:
    if request.detail.source_page and (text := decode_source_page(data)):
        return read_source_page(text, request.file)
    exported_launches, warnings = parse_export(data, request.file)
    return Profile(build_launches(exported_launches, request), warnings=tuple(warnings))


def parse_export(data: bytes, file: str) -> tuple[list[ExportedLaunch], list[Message]]:
    """Return the launches of an export, and warnings."""
    decoded = from_bytes(data, preemptive_behaviour=False).best()
    if decoded is None:
        raise NotAProfileError(BINARY_DATA_ERROR)
    text = _ANSI_ESCAPE.sub("", str(decoded)).replace("\ufeff", "")
    lines = split_lines(text)
    exported_launches, warning_codes = parse_csv(lines) if is_csv(lines) else ([], [])
    if not exported_launches:
        if _is_last_row_truncated(lines):
            warning_codes.append("read.truncated_row")
            lines.pop()
        exported_launches = parse_text(lines, warning_codes)
    if not any(exported.cells for exported in exported_launches):
        if _SOURCE_PAGE.search(text):
            raise NotAProfileError(
                "file is ncu's source page, which has no launch metrics.\nRead its CSV form with "
                "`cutlt-ncu source FILE`. For a diagnosis, pass the report or "
                "`ncu --import REPORT --csv --page raw`."
            )
        if "No metrics to collect" in text:
            raise InputError(f"file is an ncu log with no metrics. {explain_failure(text)}")
        if exported_launches and not any(each.has_table for each in exported_launches):
            raise InputError(f"file lists kernels, but no metrics for them.\n{EXPORT_HINT}")
    if not exported_launches:
        raise _build_no_metrics_error(text, lines)
    warnings = [
        Message(code, file=file, **({"count": count} if code == "read.unreadable_rows" else {}))
        for code, count in Counter(warning_codes).items()
    ]
    warnings += _check_measured(exported_launches, file)
    if "==ERROR==" in text and (explanation := explain_failure(text)):
        warnings.append(Message("read.run_error", file=file, explanation=explanation.replace("\n", " ")))
    return exported_launches, warnings


def _check_measured(exported_launches: list[ExportedLaunch], file: str) -> list[Message]:
    """Return a warning if every value of some launches is n/a. Raise InputError if that holds for all."""
    unmeasured = [each for each in exported_launches if each.unavailable_label and not each.has_value]
    if len(unmeasured) == len(exported_launches):
        raise InputError(
            "every value is `n/a`, so nothing was measured: the metric names, such as "
            f"{format_code_span(unmeasured[0].unavailable_label)}, are invalid on this GPU.\n"
            "Check them with `ncu --query-metrics` (two underscores follow the unit), or use `--set full`."
        )
    return [Message("read.unmeasured_launches", file=file, count=len(unmeasured))] if unmeasured else []


def _is_last_row_truncated(lines: list[str]) -> bool:
    """Values are right-aligned with the table's ruler, so a shorter last row has lost digits."""
    ruler = next((line for line in reversed(lines) if line.lstrip().startswith("---")), "").rstrip()
    last_line = lines[-1]
    return (
        len(lines) > 1
        and len(lines[-2]) == len(ruler) > len(last_line) > ruler.rfind(" ")
        and last_line[-1:].isdigit()
    )


def _build_no_metrics_error(text: str, lines: list[str]) -> InputError:
    """Damaged or failed ncu output is not a NotAProfileError, so that a directory warns about it."""
    if not text.strip():
        return NotAProfileError(f"file contains only whitespace.\n{PROFILE_HINT}")
    if explanation := explain_missing_metrics(text):
        error_type = InputError if "==ERROR==" in text else NotAProfileError
        return error_type(f"file is an ncu log with no metrics. {explanation}")
    if is_csv(lines) and any(re.match(r'"?ID\b|.*__', line) for line in lines):
        error_type = InputError if any(line.startswith('"ID"') for line in lines) else NotAProfileError
        return error_type(f"file has a CSV header, but no complete row for any launch.\n{PROFILE_HINT}")
    causes = (
        cause
        for pattern, cause in _UNSUPPORTED_OUTPUTS.items()
        if re.search(pattern, text[:100_000], re.MULTILINE)
    )
    return NotAProfileError(f"{next(causes, 'file contains no Nsight Compute metrics.')}\n{PROFILE_HINT}")
