"""Read the Chrome trace that the PyTorch profiler exports."""

from __future__ import annotations

import json
from array import array
from typing import Any, TextIO

from cutlt_ncu.errors import InputError
from cutlt_ncu.model import Dim3
from cutlt_ncu.timeline.events import (
    Activity,
    TimelineEvents,
    build_table,
    classify_kernel,
    parse_copy_direction,
)
from cutlt_ncu.timeline.trace_json import parse_trace

# The categories in lower case. PyTorch renamed them in 1.12 and 1.13.
_GPU_CATEGORIES = {"kernel", "gpu_memcpy", "memcpy", "gpu_memset", "memset"}
_CALL_CATEGORIES = {"cuda_runtime", "cuda_driver", "runtime"}
_RANGE_CATEGORIES = {"cpu_op", "operator", "user_annotation"}


def read_pytorch_trace(stream: TextIO, file: str) -> TimelineEvents:
    activities: dict[Activity, int] = {}
    call_names: dict[str, int] = {}
    range_names: dict[str, int] = {}
    threads: dict[object, int] = {}
    gpu_events, calls, ranges = array("q"), array("q"), array("q")

    def store_events(events: list[dict[str, Any]]) -> None:
        for event in events:
            category = str(event.get("cat")).lower() if event.get("ph") == "X" else None
            if category in _GPU_CATEGORIES:
                label = activities.setdefault(_describe_activity(category, event), len(activities))
                gpu_events.extend(_build_row(event, label))
            elif category in _CALL_CATEGORIES or category in _RANGE_CATEGORIES:
                table, names = (calls, call_names) if category in _CALL_CATEGORIES else (ranges, range_names)
                table.extend(_build_row(event, names.setdefault(str(event["name"]), len(names))))
                table.append(threads.setdefault((event.get("pid"), event.get("tid")), len(threads)))

    try:
        document = parse_trace(stream, store_events)
        properties = document.get("deviceProperties", ()) if isinstance(document, dict) else ()
        gpus = {gpu["id"]: (str(gpu["name"]), int(gpu.get("numSms", 0)) or None) for gpu in properties}
    except json.JSONDecodeError as error:
        raise InputError(
            f"trace is truncated or is not valid JSON, at line {error.lineno:,}.\nCopy or export it again."
        ) from error
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError, RecursionError) as error:
        raise InputError(
            f"trace has an unknown schema ({type(error).__name__}).\n"
            "Export it with torch.profiler's `export_chrome_trace`."
        ) from error
    return TimelineEvents(
        file,
        list(activities),
        build_table(gpu_events, 4),
        list(call_names),
        build_table(calls),
        list(range_names),
        build_table(ranges),
        gpus,
        has_calls=bool(calls),
    )


def _build_row(event: dict[str, Any], label: int) -> tuple[int, int, int, int]:
    start = round(event["ts"] * 1000)
    return start, start + round(event["dur"] * 1000), label, event.get("args", {}).get("correlation", -1)


def _describe_activity(category: str, event: dict[str, Any]) -> Activity:
    name, arguments = str(event["name"]), event.get("args", {})
    device_id = int(arguments["device"] if "device" in arguments else event["pid"])
    if category == "kernel":
        grid, block = (_parse_dimensions(arguments.get(key)) for key in ("grid", "block"))
        return Activity(classify_kernel(name), device_id, name, grid, block)
    if category.endswith("memset"):
        return Activity("memset", device_id)
    size_bytes, direction = int(arguments.get("bytes", 0)), parse_copy_direction(name)
    return Activity("copy", device_id, direction, size_bytes=size_bytes, is_pageable="Pageable" in name)


def _parse_dimensions(values: list[int] | None) -> Dim3 | None:
    return (int(values[0]), int(values[1]), int(values[2])) if values and len(values) == 3 else None
