"""Decide whether a kernel is at a hardware limit, so that its author can stop tuning it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from cutlt_ncu.diagnose.classification import TIE_MARGIN
from cutlt_ncu.diagnose.findings import MINOR_SPEEDUP, RankedCandidate
from cutlt_ncu.diagnose.kernel_class import PRODUCTS, may_reread_tiles
from cutlt_ncu.diagnose.launch_metrics import LaunchMetrics
from cutlt_ncu.hardware.architectures import SECTOR_BYTES
from cutlt_ncu.hardware.units import MATH_PIPES, format_limiter
from cutlt_ncu.model import Message

NEAR_LIMIT_LOAD = 0.8
# The utilization that tuned kernels reach. Refresh and bus turnarounds cost HBM more than GDDR.
HBM_CEILING, GDDR_CEILING, MATH_CEILING = 0.93, 0.96, 0.95
MAX_REMAINING_SPEEDUP = 1.11


class LimitCheck(NamedTuple):
    at_limit: bool = False
    is_saturated: bool = False  # DRAM or a math pipe is near its ceiling
    open_question: Message | None = None  # what would decide `at_limit`


def check_limit(kernel: LaunchMetrics, candidates: Sequence[RankedCandidate]) -> LimitCheck:
    # Load on caches and issue slots may be avoidable. The FP32 pipe also executes IMAD.
    required = [unit for unit in ("dram", *MATH_PIPES) if unit != "fma" or (kernel.fp32_share or 0) >= 0.5]
    unit = max(required, key=kernel.get_max_load)
    load, label = kernel.get_max_load(unit), format_limiter(unit)
    if load < max(NEAR_LIMIT_LOAD, kernel.max_load - TIE_MARGIN):
        return LimitCheck()
    has_hbm = kernel.architecture is not None and kernel.architecture.has_half_rate_fp64
    ceiling = MATH_CEILING if unit != "dram" else HBM_CEILING if has_hbm else GDDR_CEILING
    is_saturated = ceiling / load <= MAX_REMAINING_SPEEDUP
    question: Message | None
    if unit == "dram" and _may_reread(kernel):
        question = Message("diagnose.check_traffic", load=load, dram_bytes=kernel.dram_bytes)
    elif any((item.speedup or 1) >= MINOR_SPEEDUP for item in candidates):
        question = None
    elif not is_saturated:
        question = Message("diagnose.check_ceiling", unit=label, load=load, attainable=ceiling)
    elif not kernel.has_access_patterns:
        question = Message("diagnose.check_access_patterns", unit=label, load=load)
    else:
        return LimitCheck(at_limit=True, is_saturated=True)
    return LimitCheck(is_saturated=is_saturated, open_question=question)


def _may_reread(kernel: LaunchMetrics) -> bool:
    """Whether DRAM may serve the same bytes more than once."""
    if kernel.kernel_class in PRODUCTS:
        return may_reread_tiles(kernel)
    if kernel.sass.has_repeated_pass and kernel.get("l1_hit_rate", 0) < 40:
        return True
    if kernel.kernel_class != "row_reduction":
        return False
    # A normalization in one pass reads as much as it writes, and a plain reduction writes almost nothing.
    read, stored = kernel.get("dram_read_bytes"), kernel.get("store_sectors")
    written = max(kernel.get("dram_write_bytes", 0), (stored or 0) * SECTOR_BYTES)
    if read is not None:
        return 1.4 * written <= read <= 6 * written
    return 12 <= kernel.get("l2_hit_rate", 12) < 45  # L2 counts every write as a hit
