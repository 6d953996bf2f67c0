"""Lanes of a warp hit different words of one shared-memory bank, so the access is replayed."""

from __future__ import annotations

from cutlt_ncu.diagnose.candidate import FindingCandidate
from cutlt_ncu.diagnose.launch_metrics import LaunchMetrics
from cutlt_ncu.diagnose.performance_model import FixEffect, scale_all
from cutlt_ncu.hardware.stalls import SHARED_STALLS
from cutlt_ncu.model import Message


def detect_candidate(kernel: LaunchMetrics) -> FindingCandidate | None:
    if kernel.replays:
        return _infer_candidate(kernel, *kernel.replays)
    if kernel.shared_wavefronts is None:
        return _detect_from_conflict_counters(kernel) or _suggest_for_tiles(kernel)
    total, excess = kernel.shared_wavefronts
    if not total or excess < 0.1 * total:
        return None
    wasted = excess / total
    l1_fraction = kernel.compute_l1_share(excess)
    return FindingCandidate(
        Message("bank_conflicts.counted", total=total, ideal=total - excess, wasted=wasted),
        (
            "shared_wavefronts",
            "shared_wavefronts_ideal",
            "shared_load_conflicts",
            "shared_store_conflicts",
            "l1",
        ),
        FixEffect(
            {"l1": 1 - (wasted if l1_fraction is None else l1_fraction)},
            scale_all(1 - wasted, ("shared", "shared_queue")),
        ),
        "excess_wavefronts",
        is_counted=True,
        weight=0.4 + wasted,
    )


def _detect_from_conflict_counters(kernel: LaunchMetrics) -> FindingCandidate | None:
    """Without wavefronts, the share of replays is unknown. Arbitration adds under one conflict per warp."""
    conflicts = kernel.sum_signals("shared_load_conflicts", "shared_store_conflicts")
    if not conflicts or conflicts < max(kernel.warps or 0, 0.2 * (kernel.memory_instructions or 0)):
        return None
    return FindingCandidate(
        Message("bank_conflicts.counters", conflicts=conflicts),
        ("shared_load_conflicts", "shared_store_conflicts", "l1"),
        FixEffect({"l1": 1 - (kernel.compute_l1_share(conflicts) or 0.5)}, scale_all(0.5, SHARED_STALLS)),
        is_counted=True,
        weight=0.9,
    )


def _suggest_for_tiles(kernel: LaunchMetrics) -> FindingCandidate | None:
    """A file without access patterns: L1 is busier than the instructions that use it explain."""
    l1, lsu = kernel.get_max_load("l1"), kernel.loads.get("lsu", kernel.get("sm", 100) / 100)
    if kernel.has_access_patterns or not kernel.facts.uses_shared or l1 < max(0.4, 1.25 * lsu):
        return None
    return FindingCandidate(
        Message("bank_conflicts.unmeasured", l1=l1),
        ("l1", "lsu", "sm"),
        FixEffect({"l1": 0.75}, scale_all(0.75, SHARED_STALLS)),
        weight=1.1 if kernel.has_multiple_wavefronts_per_access else 0.8,
    )


def _infer_candidate(kernel: LaunchMetrics, space: str, wasted: float) -> FindingCandidate | None:
    if space == "global":
        return None
    return FindingCandidate(
        Message("bank_conflicts.inferred", l1=kernel.get_max_load("l1"), sm=kernel.metrics["sm"]),
        ("l1", "sm", "static_shared", "dynamic_shared"),
        FixEffect({"l1": 1 - wasted}, scale_all(1 - wasted, ("shared", "shared_queue"))),
    )
