"""A streaming kernel that the compiler allocates for few blocks per SM, for lack of an `occupancy` hint."""

from __future__ import annotations

from cutlt_ncu.model import Evidence, Finding, Message
from cutlt_ncu.static.build import KernelBuild
from cutlt_ncu.static.candidate import set_hint
from cutlt_ncu.static.locations import create_location
from cutlt_ncu.static.rules.violation import RuleViolation

_MAX_OCCUPANCY = 0.25
_HINTS = (8, 4, 2)


def check_build(build: KernelBuild) -> RuleViolation | None:
    binary = build.binary
    # A matrix product hides latency with its pipeline, and a kernel that spills has no registers to give up.
    if (
        build.mma_ops
        or binary.spill_bytes
        or build.kernel.hints["occupancy"]
        or binary.occupancy > _MAX_OCCUPANCY
    ):
        return None
    if not any(access.op.loop_depth and access.op.element_count > 1 for access in build.accesses):
        return None

    def describe_effect(after: KernelBuild) -> Message | None:
        if after.binary.spill_bytes or after.binary.occupancy <= binary.occupancy:
            return None
        return Message(
            "inspect_rules.occupancy_effect", before=binary.occupancy, after=after.binary.occupancy
        )

    finding = Finding(
        "occupancy",
        Message("inspect_rules.occupancy", occupancy=binary.occupancy, limit=binary.occupancy_limit),
        (
            Evidence("theoretical_occupancy", 100 * binary.occupancy, "%"),
            Evidence("registers", binary.registers),
        ),
        location=create_location(build.kernel.definition),
        change=Message("inspect_rules.occupancy_fix"),
    )
    candidates = [set_hint(build.request, "occupancy", hint) for hint in _HINTS]
    return RuleViolation(finding, 45, lambda probe: candidates, describe_effect)
