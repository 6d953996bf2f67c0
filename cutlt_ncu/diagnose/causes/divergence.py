"""Lanes of a warp take different paths or are predicated off, so each instruction does less."""

from __future__ import annotations

from cutlt_ncu.diagnose.candidate import FindingCandidate
from cutlt_ncu.diagnose.launch_metrics import LaunchMetrics
from cutlt_ncu.diagnose.performance_model import FixEffect, reduce_instructions, scale_all
from cutlt_ncu.hardware.units import SM_PIPES
from cutlt_ncu.model import Message


def detect_candidate(kernel: LaunchMetrics) -> FindingCandidate | None:
    active = kernel.get("active_threads")
    # Branch efficiency misses predication; the lanes that did the work show both.
    useful = active if kernel.idle_warp_share else kernel.get("useful_threads", active)
    if not useful or kernel.language == "cutile":
        return None  # a tile program has no per-thread control flow
    active_share = useful / kernel.lanes_launched
    if active_share > 0.8:
        return None
    remaining = max(active_share, 0.35)  # sorting or compacting the work has its own cost
    return FindingCandidate(
        Message("divergence.inactive_threads", useful=useful, launched=kernel.lanes_launched),
        ("useful_threads", "active_threads", "branch_efficiency"),
        reduce_instructions(remaining, (*SM_PIPES, "lsu"))
        | FixEffect(
            {
                "l1": max(
                    remaining,
                    1 - kernel.get_max_load("lsu") * (1 - remaining) / (kernel.get_max_load("l1") or 1),
                )
            },
            scale_all(remaining, ("shared", "shared_queue")),
        ),
        "idle_lanes",
        is_counted=True,
        weight=_get_weight(kernel),
    )


def _get_weight(kernel: LaunchMetrics) -> float:
    if kernel.facts.uses_mma:
        return 0.5  # the inactive lanes are in the tile copies, not in the MMA loop
    if kernel.kernel_class in ("tree_reduction", "row_reduction") and kernel.facts.uses_shared:
        # Every tree has inactive lanes. Interleaved ones keep all warps issuing, for the index arithmetic.
        is_interleaved = kernel.get_max_load("issue", "sm") > kernel.get_max_load("lsu")
        return 1.5 if is_interleaved and kernel.kernel_class == "tree_reduction" else 0.6
    return 1.0
