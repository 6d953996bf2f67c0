"""The JSON file format of a run record."""

from __future__ import annotations

__lazy_modules__ = ["json"]

import json
from typing import Any, get_args

from cutlt_ncu.errors import InputError
from cutlt_ncu.model.run_record import KernelTotal, LaunchShare, RunRecord, RunStatus

SCHEMA_VERSION = 1
RUN_RECORD_SUFFIX = ".run.json"


def dump_run_record(record: RunRecord) -> str:
    document = {
        "schema": SCHEMA_VERSION,
        "status": record.status,
        "exit_status": record.exit_status,
        "launch_count": record.launch_count,
        "launch_cap": record.launch_cap,
        "sampled": record.sampled,
        "kernels": [
            {"signature": kernel.signature, "launch_count": kernel.launch_count, "total_ns": kernel.total_ns}
            for kernel in record.kernels
        ],
        "shares": [
            {"launch": share.launch, "launch_count": share.launch_count, "total_ns": share.total_ns}
            for share in record.shares
        ],
        "autotuning_launch_count": record.autotuning_launch_count,
    }
    return json.dumps(document, indent=2) + "\n"


def parse_run_record(text: str) -> RunRecord:
    """Raise InputError if `text` is malformed or has another schema version. Unknown keys are ignored."""
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError("invalid JSON") from error
    if (schema := _get_field(document, "schema", int)) != SCHEMA_VERSION:
        raise InputError(f"schema {schema} is not supported by this version of cutlt-ncu")
    if (status := _get_field(document, "status", str)) not in get_args(RunStatus):
        raise InputError("unknown status")
    return RunRecord(
        status=status,
        exit_status=_get_field(document, "exit_status", int, type(None)),
        launch_count=_get_field(document, "launch_count", int, type(None)),
        launch_cap=_get_field(document, "launch_cap", int, type(None)),
        sampled=_get_field(document, "sampled", bool),
        kernels=tuple(
            KernelTotal(_get_field(kernel, "signature", str), *_parse_totals(kernel))
            for kernel in _get_field(document, "kernels", list)
        ),
        shares=tuple(
            LaunchShare(_get_field(share, "launch", int), *_parse_totals(share))
            for share in _get_field(document, "shares", list)
        ),
        autotuning_launch_count=_get_field(document, "autotuning_launch_count", int, type(None)) or 0,
    )


def _parse_totals(entry: object) -> tuple[int, float]:
    launch_count, total_ns = _get_field(entry, "launch_count", int), _get_field(entry, "total_ns", int, float)
    if not (0 <= launch_count < 2**63 and 0 <= total_ns < 2**63):
        raise InputError("launch_count or total_ns is out of range")
    return launch_count, float(total_ns)


def _get_field(entry: object, key: str, *types: type) -> Any:
    if not isinstance(entry, dict) or type(entry.get(key)) not in types:
        raise InputError(f"key {key} is missing or has the wrong type")
    return entry.get(key)
