"""Read the JSON answer of a timeline's `analyze`, as a baseline for `compare`."""

from __future__ import annotations

import json
import re
import sys
from pathlib import Path
from typing import Any

from cutlt_ncu.errors import InputError
from cutlt_ncu.model import Analysis, Dim3, Message
from cutlt_ncu.model.timeline import DeviceTimeline, LaunchStatistics, TimeBreakdown, TimelineAnalysis
from cutlt_ncu.text import format_code_span, sanitize_text
from cutlt_ncu.timeline.analysis import build_kernels, filter_kernels


def read_timeline_answer(file: str, kernel_pattern: re.Pattern[str] | None) -> Analysis:
    """The result has the times of the kernels and the devices, and no findings."""
    try:
        document = json.loads(sys.stdin.buffer.read() if file == "-" else Path(file).read_bytes())
        if document["schema"] != 1:
            raise ValueError("unsupported schema")
        saved = document["timeline"]
        devices = tuple(map(_parse_device, saved["devices"]))
        kernels = build_kernels(
            (str(kernel["signature"]), _parse_statistics(entry))
            for kernel in saved["kernels"]
            for entry in kernel["configurations"]
        )
        bottleneck: Any = sanitize_text(re.sub(r"\W", "", saved["bottleneck"]), 30)
        totals = _parse_count(saved["kernel_launches"]), _parse_count(saved["kernel_ns"])
        is_incomplete = any(code.startswith("timeline.incomplete") for code in document["warning_codes"])
    except (ValueError, KeyError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        raise InputError(
            f"{format_code_span(file, 300)}: JSON answer is truncated or holds no valid timeline.\n"
            "Save it again with `cutlt-ncu analyze TIMELINE -o baseline.json`."
        ) from error
    return Analysis(
        (),
        warnings=(Message("timeline.incomplete_answer", file=file),) * is_incomplete,
        timeline=TimelineAnalysis(
            bottleneck, *totals, devices, tuple(filter_kernels(kernels, kernel_pattern))
        ),
        input_files=(file,),
    )


def _parse_count(value: object, minimum: int = 0) -> int:
    if type(value) is not int or not minimum <= value < 2**63:
        raise ValueError(f"expected an integer of at least {minimum}")
    return value


def _parse_optional_count(value: object) -> int | None:
    return None if value is None else _parse_count(value)


def _parse_dimensions(values: list[object] | None) -> Dim3 | None:
    if values is None:
        return None
    x, y, z = map(_parse_count, values)
    return x, y, z


def _parse_breakdown(entry: dict[str, Any]) -> TimeBreakdown:
    return TimeBreakdown(
        *(_parse_count(entry[f"{part}_ns"]) for part in ("kernel", "communication", "copy", "idle"))
    )


def _parse_device(entry: dict[str, Any]) -> DeviceTimeline:
    return DeviceTimeline(
        id=_parse_count(entry["id"]),
        file=str(entry["file"]),
        name=entry["name"] and str(entry["name"]),
        sm_count=_parse_optional_count(entry["sm_count"]),
        whole=_parse_breakdown(entry),
        steady=_parse_breakdown(entry["steady"]),
        startup_ns=_parse_count(entry["startup_ns"]),
        teardown_ns=_parse_count(entry["teardown_ns"]),
    )


def _parse_statistics(entry: dict[str, Any]) -> LaunchStatistics:
    return LaunchStatistics(
        file=str(entry["file"]),
        device_id=_parse_optional_count(entry["device_id"]),
        grid=_parse_dimensions(entry["grid"]),
        block=_parse_dimensions(entry["block"]),
        launches=_parse_count(entry["launches"], minimum=1),
        total_ns=_parse_count(entry["total_ns"]),
        min_ns=_parse_optional_count(entry["min_ns"]),
        max_ns=_parse_optional_count(entry["max_ns"]),
    )
