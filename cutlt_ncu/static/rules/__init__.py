"""The compile-time rules. Each covers one cause, and returns at most one violation for a build."""

from __future__ import annotations

from cutlt_ncu.model import Message
from cutlt_ncu.static.build import KernelBuild
from cutlt_ncu.static.rules import (
    fp64,
    low_reuse,
    narrow_access,
    no_tensor_cores,
    occupancy,
    register_spill,
    special_functions,
    uncoalesced_global,
)
from cutlt_ncu.static.rules.access_width import find_main_accesses
from cutlt_ncu.static.rules.violation import RuleViolation

_RULES = (
    no_tensor_cores,
    fp64,
    uncoalesced_global,
    narrow_access,
    register_spill,
    special_functions,
    low_reuse,
    occupancy,
)


def check_build(build: KernelBuild) -> list[RuleViolation]:
    """Apply every rule except `small_grid`, which also needs the launch configuration."""
    return [violation for rule in _RULES if (violation := rule.check_build(build))]


def list_checked_causes(build: KernelBuild) -> list[str]:
    """Return the causes whose rule covers the whole kernel, so that no violation rules them out."""
    accesses = find_main_accesses(build)
    is_checked = {
        "register_spill": True,
        "fp64": True,
        "narrow_access": not any(access.is_narrow for access in accesses),
        "special_functions": not any(map(special_functions.has_unknown_cost, build.ops)),
        "no_tensor_cores": True,
        "uncoalesced_global": all(access.uses_whole_sectors for access in accesses),
    }
    return [cause for cause in is_checked if is_checked[cause]]


def collect_notes(build: KernelBuild) -> list[Message]:
    describers = (
        no_tensor_cores.describe_warp_level_mma,
        narrow_access.describe_wide_gather,
        _describe_unmet_occupancy,
    )
    return [note for describe in describers if (note := describe(build))]


def _describe_unmet_occupancy(build: KernelBuild) -> Message | None:
    hint = build.kernel.hints["occupancy"] or 0
    resident_blocks = build.architecture.count_resident_blocks(build.binary.occupancy, build.binary.threads)
    if resident_blocks >= hint:
        return None
    return Message("inspect.unmet_occupancy", hint=hint, resident_blocks=resident_blocks)
