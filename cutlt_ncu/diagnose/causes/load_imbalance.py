"""Some blocks or warps have far more work than others, so the rest of the GPU waits for them."""

from __future__ import annotations

from cutlt_ncu.diagnose.candidate import FindingCandidate
from cutlt_ncu.diagnose.launch_metrics import LaunchMetrics
from cutlt_ncu.diagnose.performance_model import FixEffect
from cutlt_ncu.model import Message

MIN_IMBALANCE = 1.3  # the busiest SM's work over the mean, beyond what the grid size explains
MIN_DURATION_NS = 30_000  # in a shorter kernel, the launch itself leaves the SMs idle for a while
MIN_WARP_INSTRUCTIONS = 200  # shorter warps finish faster than the GPU launches them


def detect_candidate(kernel: LaunchMetrics) -> FindingCandidate | None:
    if kernel.get("duration", 0) < MIN_DURATION_NS:
        return None
    return _detect_uneven_sms(kernel) or _detect_uneven_warps(kernel)


def _detect_uneven_sms(kernel: LaunchMetrics) -> FindingCandidate | None:
    mean, active = kernel.get("sm_ipc"), kernel.get("sm_active_cycles")
    ratio = max(
        kernel.get("max_sm_ipc", 0) / mean if mean else 0, kernel.get("cycles", 0) / active if active else 0
    )
    if "sm_count" not in kernel.metrics or (imbalance := ratio * kernel.sm_coverage) < MIN_IMBALANCE:
        return None
    return FindingCandidate(
        Message("load_imbalance.uneven_sms", ratio=ratio),
        ("max_sm_ipc", "sm_ipc", "sm_active_cycles", "cycles", "grid_size"),
        FixEffect(warps=imbalance, fills_sms=True),
        symptoms=("memory_latency", "occupancy", "tail_wave", "small_grid", "barrier"),
        is_counted=True,
        weight=1.3 if imbalance >= 2 else 0.9,
    )


def _detect_uneven_warps(kernel: LaunchMetrics) -> FindingCandidate | None:
    """A block keeps its resources until its last warp exits, so uneven warps lower achieved occupancy."""
    achieved, theoretical = kernel.get("achieved_occupancy"), kernel.get("theoretical_occupancy")
    if not achieved or not theoretical or achieved > 0.7 * theoretical or kernel.get("waves", 0) < 2:
        return None
    if kernel.facts.uses_mma or kernel.tma:
        return None  # producer warps exit early by design
    if not kernel.warps or kernel.get("instructions", 0) < MIN_WARP_INSTRUCTIONS * kernel.warps:
        return None
    return FindingCandidate(
        Message("load_imbalance.uneven_warps", achieved=achieved, theoretical=theoretical),
        ("achieved_occupancy", "theoretical_occupancy", "active_threads", "waves"),
        FixEffect(warps=0.9 * theoretical / achieved),
        weight=1.0 if kernel.get("active_threads", 32) < 24 else 0.7,
    )
