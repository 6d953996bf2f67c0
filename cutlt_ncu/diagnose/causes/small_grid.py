"""The grid has too few blocks to occupy the GPU."""

from __future__ import annotations

from cutlt_ncu.diagnose.candidate import FindingCandidate
from cutlt_ncu.diagnose.launch_metrics import LaunchMetrics
from cutlt_ncu.diagnose.performance_model import FixEffect
from cutlt_ncu.hardware.architectures import WARP_SIZE
from cutlt_ncu.model import Message

MAX_SPLIT_FACTOR = 4  # beyond this, the cross-block reduction cancels the speedup


def detect_candidate(kernel: LaunchMetrics) -> FindingCandidate | None:
    grid, sms, waves = kernel.get("grid_size"), kernel.get("sm_count"), kernel.get("waves")
    if not grid:
        return None
    if sms and kernel.block_limits:
        waves = grid / sms / min(kernel.block_limits.values())  # ncu rounds its own figure
    elif not waves and sms and grid < sms:
        waves = grid / sms
    if not waves:
        return None
    # The share of the GPU's threads that the launch has. Blocks under one warp leave lanes empty too.
    fill = waves * kernel.lanes_launched / WARP_SIZE if waves <= 1 else waves
    if fill > 0.67 and grid >= (sms or 0):
        return None
    return FindingCandidate(
        Message("small_grid.few_blocks", grid=grid, sms=sms, waves=waves),
        ("grid_size", "sm_count", "waves", "achieved_occupancy"),
        FixEffect(warps=max(min(1 / fill, MAX_SPLIT_FACTOR), 1 / kernel.sm_coverage), fills_sms=True),
        symptoms=("occupancy", "tail_wave"),
        is_counted=True,
        # Idle SMs are certain waste. Further warps on a busy SM help less, and need smaller tiles.
        weight=1.2 if sms and grid < 0.75 * sms else 1.0 if fill < 0.3 else 0.8 if grid < (sms or 0) else 0.6,
    )
