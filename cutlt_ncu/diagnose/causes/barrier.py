"""Warps wait at block-wide barriers for the slowest among them."""

from __future__ import annotations

from cutlt_ncu.diagnose.candidate import FindingCandidate
from cutlt_ncu.diagnose.kernel_class import has_reduction_tree
from cutlt_ncu.diagnose.launch_metrics import LaunchMetrics
from cutlt_ncu.diagnose.performance_model import FixEffect, reduce_instructions, scale_all
from cutlt_ncu.hardware.stalls import SHARED_STALLS
from cutlt_ncu.model import Message

# In a reduction tree whose idle warps were not counted, the share of memory instructions assumed idle.
TYPICAL_IDLE_WARP_SHARE = 0.4


def detect_candidate(kernel: LaunchMetrics) -> FindingCandidate | None:
    if kernel.tma or kernel.language == "cutile":
        return None  # producer warps wait by design, and a tile program has no barriers of its author's
    stall_share = kernel.stalls.get("barrier")
    is_tree = has_reduction_tree(kernel)
    if not is_tree and (stall_share or 0) < 0.1:
        return None
    effect = FixEffect(stalls={"barrier": 0.4})
    if is_tree:
        # With shuffles, the last reduction steps run in one warp, without the idle warps.
        remaining = 1 - 0.55 * (kernel.idle_warp_share or TYPICAL_IDLE_WARP_SHARE)
        effect |= reduce_instructions(remaining, ("lsu", "l1", "alu", "adu", "sm")) | FixEffect(
            stalls=scale_all(remaining, SHARED_STALLS), open_ended=True
        )
    per_warp = kernel.mix.count("BAR") / kernel.warps if kernel.warps else 0
    return FindingCandidate(
        Message(
            "barrier.stalls",
            stall_share=stall_share,
            per_warp=per_warp,
            is_tree=is_tree,
            is_in_loop=kernel.sass.has_barrier_in_reduction_loop,
        ),
        ("stall_barrier", "warp_cycles", "block_size", "useful_threads"),
        effect,
        "barrier_stalls",
        weight=1.3 if is_tree and kernel.kernel_class == "row_reduction" else 1.0,
    )
