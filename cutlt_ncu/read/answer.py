"""Read the JSON answer of `analyze` or `profile`, as an input of `compare`."""

from __future__ import annotations

import json
import math
import re
import sys
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, get_args

from cutlt_ncu.errors import InputError
from cutlt_ncu.hardware.units import UNIT_LABELS
from cutlt_ncu.model import (
    Analysis,
    Bottleneck,
    Confidence,
    Diagnosis,
    Evidence,
    Finding,
    Language,
    Location,
    Message,
    Outlook,
    Resources,
    UnitLoad,
)
from cutlt_ncu.model.analysis import Basis, CopyMethod, KernelClass, KernelFacts, PythonDsl
from cutlt_ncu.model.run_record import KernelTotal, RunRecord, RunStatus
from cutlt_ncu.read.launch_filter import LaunchFilter
from cutlt_ncu.text import format_code_span, sanitize_text

SCHEMA = 1
HEAD_BYTES = 4096

_Json = dict[str, Any]
# `jq -S` and formatters reorder the keys, so any top-level key may come first.
_ANSWER_START = re.compile(rb'\W*\{\s*"(?:schema|generator|kernels|pairs|gate|notes|warnings|run_\w+)"\s*:')


def is_answer(path: str) -> bool:
    """Whether `path`, a regular file or "-", starts like a JSON answer. Standard input is not consumed."""
    with suppress(OSError, AttributeError):  # the profile reader reports an unreadable input
        if path == "-":
            head = sys.stdin.buffer.peek(HEAD_BYTES)  # type: ignore[union-attr]
        elif Path(path).is_file():
            with Path(path).open("rb") as file:
                head = file.read(HEAD_BYTES)
        else:
            return False
        return bool(_ANSWER_START.match(head.replace(b"\0", b"")))  # PowerShell's `>` writes UTF-16
    return False


def read_answer(path: str, launch_filter: LaunchFilter, causes: Collection[str]) -> Analysis:
    """The entries that pass `launch_filter`. Findings whose cause is not in `causes` are dropped."""
    label = "Standard input" if path == "-" else format_code_span(path, 300)
    try:
        document = json.loads(
            sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes(), parse_constant=_parse_number
        )
        if document["schema"] != SCHEMA:
            raise InputError(f"{label}: unsupported JSON schema; expected {SCHEMA}.\nUpgrade cutlt-ncu.")
        if "kernels" not in document or not all(entry["measured"] for entry in document["kernels"]):
            raise InputError(
                f"{label}: this JSON answer is not a measured profile.\n"
                "Save a baseline with `cutlt-ncu analyze REPORT -o baseline.json`."
            )
        entries = [_parse_entry(entry, path, causes) for entry in document["kernels"]]
        records = {file: _parse_run_record(r) for file, r in (document.get("run_records") or {}).items()}
        warnings = tuple(_iter_warnings(document, path))
    except (
        OSError,
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        OverflowError,
        RecursionError,
    ) as error:
        reason = f"missing key {error}" if isinstance(error, KeyError) else str(error)
        raise InputError(
            f"{label}: the JSON answer is damaged: {sanitize_text(reason)}.\n"
            "Save it again with `cutlt-ncu analyze REPORT -o baseline.json`."
        ) from error
    if not (selected := tuple(_select_entries(entries, launch_filter))):
        available = ", ".join(f"{format_code_span(e.name, 60)} (launch {e.launch})" for e in entries[:8])
        raise InputError(f"{label}: no entry matches the selection. It holds: {available or 'no kernels'}.")
    return Analysis(selected, warnings, run_records=records, input_files=(path,))


def _select_entries(entries: list[Diagnosis], launch_filter: LaunchFilter) -> Iterator[Diagnosis]:
    for entry in entries:
        if launch_filter.kernel and not any(
            map(launch_filter.kernel.search, (entry.name, entry.signature or ""))
        ):
            continue
        if launch_filter.launch is None:
            yield entry
        elif launch_filter.launch == entry.launch:
            yield replace(entry, launches=1, total_ns=entry.duration_ns, duration_range_ns=None)


def _iter_warnings(document: _Json, path: str) -> Iterator[Message]:
    # An answer without `warning_codes` has the reader's warnings among its notes.
    texts = document["warnings"] + ([] if "warning_codes" in document else document["notes"])
    for text, code in zip(texts, document.get("warning_codes", [""] * len(texts)), strict=True):
        is_input_error = (code or "").startswith("read.")
        name = "comparison.saved_input_error" if is_input_error else "comparison.saved_warning"
        yield Message(name, file=path, text=_require(text, str))


def _require[T](value: Any, expected_type: type[T]) -> T:
    if not isinstance(value, expected_type):
        raise TypeError(f"expected {expected_type.__name__}, got {value!r}")
    return value


def _parse_optional[T](value: Any, expected_type: type[T]) -> T | None:
    return None if value is None else _require(value, expected_type)


def _parse_number(value: Any) -> float:
    if not isinstance(value, int | float) or not 0 <= value < math.inf:
        raise ValueError(f"expected a finite, non-negative number, got {value!r}")
    return float(value)


def _parse_optional_number(value: Any) -> float | None:
    return None if value is None else _parse_number(value)


def _parse_tuple(values: Any, length: int, convert: type) -> Any:
    if values is not None and len(values) != length:
        raise ValueError(f"expected {length} numbers, got {values!r}")
    return None if values is None else tuple(convert(_parse_number(value)) for value in values)


def _parse_choice(value: Any, choices: Any, default: str | None) -> Any:
    """A later release may add values."""
    return value if value in get_args(choices) else default


def _parse_text(value: Any) -> str:
    return sanitize_text(_require(value, str), 1000)


def _parse_message(value: Any) -> Message:
    return Message("comparison.saved_text", text=_parse_text(value))


def _parse_entry(entry: _Json, path: str, causes: Collection[str]) -> Diagnosis:
    outlook = entry["outlook"] if entry["units"] else None
    return Diagnosis(
        name=_require(entry["name"], str),
        signature=_parse_optional(entry["signature"], str),
        arguments=_parse_optional(entry["arguments"], str),
        language=_parse_choice(entry["language"], Language, "cuda"),
        file=_parse_optional(entry["file"], str),
        measured=True,
        launch=_parse_optional(entry["launch"], int),
        launches=int(_parse_number(entry["launches"])),
        duration_ns=_parse_optional_number(entry["duration_ns"]),
        total_ns=_parse_optional_number(entry["total_ns"]),
        duration_range_ns=_parse_tuple(entry["duration_range_ns"], 2, float),
        run_share=_parse_optional_number(entry["run_share"]),
        run_launches=_parse_optional(entry.get("run_launches"), int),
        gpu=_parse_optional(entry["gpu"], str),
        compute_capability=_parse_tuple(entry.get("compute_capability"), 2, int),
        device_id=_parse_optional(entry.get("device_id"), int),
        grid=_parse_tuple(entry["grid"], 3, int),
        block=_parse_tuple(entry["block"], 3, int),
        nvtx=tuple(map(_parse_text, entry["nvtx"])),
        bottleneck=_parse_choice(entry["bottleneck"], Bottleneck, "UNKNOWN"),
        confidence=_parse_choice(entry["confidence"], Confidence, "low"),
        at_limit=bool(entry["at_limit"] and entry["units"]),
        path=tuple(map(_parse_message, entry["path"])),
        missing=tuple(map(_parse_text, entry["missing"])),
        resources=Resources(
            **{field.name: entry["resources"].get(field.name) for field in fields(Resources)}
        ),
        kernel_class=_parse_choice(entry.get("kernel_class"), KernelClass, None),
        limit_check=_parse_message(entry["limit_check"]) if entry.get("limit_check") else None,
        facts=_parse_facts(entry.get("facts") or {}),
        findings=tuple(_parse_finding(f) for f in entry["findings"] if f["cause"] in causes),
        outlook=outlook
        and Outlook(
            _parse_number(outlook["speedup"]),
            _parse_text(outlook["limit"]),
            _parse_number(outlook["headroom"]),
            _parse_text(outlook.get("limit_code", "")),
        ),
        units=tuple(
            UnitLoad(u["unit"], UNIT_LABELS[u["unit"]], _parse_number(u["load"]), _parse_number(u["useful"]))
            for u in entry["units"]
            if u["unit"] in UNIT_LABELS
        ),
        stalls={_parse_text(name): _parse_number(share) for name, share in entry["stalls"].items()},
        metrics={name: _parse_number(value) for name, value in entry.get("metrics", {}).items()},
        warnings=tuple(
            Message("comparison.saved_warning", file=path, text=_require(text, str))
            for text in entry["warnings"]
        ),
    )


def _parse_facts(facts: _Json) -> KernelFacts:
    """Read the facts that select a finding's advice."""
    flags = "uses_shared uses_mma prefetches uses_shuffles uses_ldmatrix uses_exp"
    counts = "operand_bits blocks_per_sm stage_count register_tile_edge shared_load_bits cluster_size"
    values: _Json = {name: _parse_optional(facts.get(name), bool) for name in flags.split()}
    values |= {name: _parse_optional(facts.get(name), int) for name in counts.split()}
    return KernelFacts(
        **values,
        fma_per_load=_parse_optional_number(facts.get("fma_per_load")),
        accesses_per_thread=_parse_optional_number(facts.get("accesses_per_thread")),
        tile_shape=_parse_tuple(shape, max(len(shape), 2), int)
        if (shape := facts.get("tile_shape"))
        else None,
        copy_method=_parse_choice(facts.get("copy_method"), CopyMethod, None),
        python_dsl=_parse_choice(facts.get("python_dsl"), PythonDsl, None),
    )


def _parse_finding(finding: _Json) -> Finding:
    location = finding["location"]
    return Finding(
        cause=finding["cause"],
        detail=_parse_message(finding["detail"]),
        evidence=tuple(
            Evidence(
                _parse_text(item["metric"]), _parse_number(abs(item["value"])), _parse_text(item["unit"])
            )
            for item in finding["evidence"]
        ),
        speedup=_parse_optional_number(finding["speedup"]),
        speedup_range=_parse_tuple(finding["speedup_range"], 2, float),
        location=location
        and Location(
            _require(location["file"], str),
            _require(location["line"], int),
            _parse_optional(location["text"], str),
        ),
        next_limit=finding["next_limit"] and _parse_text(finding["next_limit"]),
        basis=_parse_choice(finding.get("basis"), Basis, None),
    )


def _parse_run_record(record: _Json) -> RunRecord:
    return RunRecord(
        status=_parse_choice(record["status"], RunStatus, "failed"),
        launch_cap=_parse_optional(record["launch_cap"], int),
        sampled=bool(record["sampled"]),
        kernels=tuple(
            KernelTotal(
                _require(k["signature"], str), _require(k["launch_count"], int), _parse_number(k["total_ns"])
            )
            for k in record["kernels"]
        ),
    )
