"""Tiles that are narrow along the contiguous axis, and arrays with no contiguous axis."""

from __future__ import annotations

from cutlt_ncu.model import Message
from cutlt_ncu.static.build import KernelBuild
from cutlt_ncu.static.rules.access_width import find_main_accesses
from cutlt_ncu.static.rules.violation import RuleViolation

_CAUSE = "uncoalesced_global"
_SEVERITY = 85


def check_build(build: KernelBuild) -> RuleViolation | None:
    compiled = next(
        (compiled for compiled in find_main_accesses(build) if compiled.uncoalesced_row_bytes), None
    )
    if compiled is None:
        return None
    if compiled.access.inner_axis is None:
        finding = compiled.create_finding(_CAUSE, "strided_array", Message("inspect_rules.strided_array_fix"))
        return RuleViolation(finding, _SEVERITY, describe_effect=compiled.describe_effect)
    change = Message("inspect_rules.column_tile_fix")
    finding = compiled.create_finding(_CAUSE, "column_tile", change, row_bytes=compiled.uncoalesced_row_bytes)
    return RuleViolation(finding, _SEVERITY, compiled.iter_tile_candidates, compiled.describe_effect)
