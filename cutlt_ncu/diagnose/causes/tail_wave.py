"""The last wave of blocks leaves much of the GPU idle."""

from __future__ import annotations

import math

from cutlt_ncu.diagnose.candidate import FindingCandidate
from cutlt_ncu.diagnose.launch_metrics import LaunchMetrics
from cutlt_ncu.diagnose.performance_model import FixEffect
from cutlt_ncu.model import Message


def detect_candidate(kernel: LaunchMetrics) -> FindingCandidate | None:
    waves = kernel.get("waves")
    if not waves or waves <= 0.67:
        return None
    # Blocks of a partial last wave have less contention and finish early, so half the gap is lost.
    slowdown = max(1 / kernel.sm_coverage, (1 + math.ceil(waves) / waves) / 2 if waves > 1 else 1.0)
    if slowdown < 1.08:
        return None
    grid, sms = kernel.get("grid_size"), kernel.get("sm_count")
    return FindingCandidate(
        Message("tail_wave.partial_wave", waves=waves, grid=grid, sms=sms, idle=1 - kernel.sm_coverage),
        ("waves", "grid_size", "sm_count", "sm_active_cycles", "cycles"),
        FixEffect(warps=slowdown, fills_sms=True),
        is_counted=True,
    )
