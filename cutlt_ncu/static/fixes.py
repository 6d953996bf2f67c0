"""Compile the fix candidates of each rule violation, and keep the first that is accepted."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from dataclasses import replace

from cutlt_ncu.errors import CutltError
from cutlt_ncu.model import Finding, Message
from cutlt_ncu.static import rules
from cutlt_ncu.static.build import KernelBuild, build_kernel
from cutlt_ncu.static.diff import build_diff
from cutlt_ncu.static.request import CompileRequest, Frontend
from cutlt_ncu.static.resource_changes import describe_resource_changes
from cutlt_ncu.static.rules.violation import RuleViolation
from cutlt_ncu.static.tile_sizes import TileSizeProbe


def compile_fixes(
    frontend: Frontend,
    original: KernelBuild,
    violations: Sequence[RuleViolation],
    timeout_seconds: float,
    report_progress: Callable[[str], None],
    format_path: Callable[[str], str],
) -> tuple[list[Finding], bool]:
    """Return the findings with their accepted fixes, and whether the search timed out.

    A candidate is accepted if its build has neither the violation nor a new cause.
    """
    deadline = time.monotonic() + timeout_seconds
    probe = TileSizeProbe(frontend, original)
    allowed_causes = {violation.finding.cause for violation in (*violations, *rules.check_build(original))}
    # No fix introduces these, but float64 masks the first, and scalar multiply-adds mask the second.
    allowed_causes |= {"special_functions"} | (
        {"low_reuse"} if "no_tensor_cores" in allowed_causes else set()
    )
    compiled_requests: list[CompileRequest] = []
    accepted_builds: dict[str, KernelBuild] = {}

    def evaluate_build(violation: RuleViolation, after: KernelBuild) -> Message | None:
        remaining = {(other.finding.cause, other.kind) for other in rules.check_build(after)}
        if (violation.finding.cause, violation.kind) in remaining:
            return None
        return (
            violation.describe_effect(after) if {cause for cause, _ in remaining} <= allowed_causes else None
        )

    def attach_fix(violation: RuleViolation) -> Finding:
        finding = violation.finding
        for cause, after in accepted_builds.items():
            if effect := evaluate_build(violation, after):
                return replace(finding, change=Message("inspect.shared_fix", cause=cause, effect=effect))
        for candidate in violation.iter_candidates(probe):
            remaining_seconds = deadline - time.monotonic()
            if remaining_seconds <= 0:
                break
            if candidate is None or candidate.request in compiled_requests:
                continue
            compiled_requests.append(candidate.request)
            report_progress(f"Compiling a fix for {finding.cause}")
            try:
                after = build_kernel(frontend, candidate.request, remaining_seconds)
            except CutltError:  # cuTile rejected the candidate, or tileiras crashed or timed out
                continue
            if effect := evaluate_build(violation, after):
                diff = build_diff(original.kernel, candidate.request, format_path)
                accepted_builds[finding.cause] = after
                resources = original.binary.resources, after.binary.resources
                change = Message(
                    "inspect.compiled_fix",
                    edit=candidate.edit,
                    effect=effect,
                    caveats=candidate.caveats,
                    changes=describe_resource_changes(*resources, finding.cause),
                    diff=diff,
                )
                return replace(finding, change=change, diff=diff)
        return finding

    return list(map(attach_fix, violations)), time.monotonic() >= deadline
