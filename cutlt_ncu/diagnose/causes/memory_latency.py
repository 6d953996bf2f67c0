"""Warps stall on global loads while memory bandwidth is not saturated."""

from __future__ import annotations

import math

from cutlt_ncu.diagnose.candidate import FindingCandidate
from cutlt_ncu.diagnose.launch_metrics import LaunchMetrics
from cutlt_ncu.diagnose.performance_model import FixEffect, scale_all
from cutlt_ncu.hardware.architectures import SECTOR_BYTES
from cutlt_ncu.hardware.stalls import GLOBAL_STALLS, QUEUE_STALLS
from cutlt_ncu.hardware.units import SATURATED_LOAD
from cutlt_ncu.model import Message

_SIGNALS = ("stall_long_scoreboard", "warp_cycles", "dram", "eligible_warps")
MIN_STALL_SHARE = 0.2


def detect_candidate(kernel: LaunchMetrics) -> FindingCandidate | None:
    return _detect_host_memory(kernel) or _detect_synchronous_tiles(kernel) or _detect_load_stalls(kernel)


def _detect_host_memory(kernel: LaunchMetrics) -> FindingCandidate | None:
    """A discrete GPU reads system memory over PCIe, at a tenth of DRAM's bandwidth or less."""
    host_bytes = kernel.get("sysmem_sectors", 0) * SECTOR_BYTES
    if kernel.get("is_integrated") != 0 or host_bytes < 0.1 * (kernel.dram_bytes or 0):
        return None
    if host_bytes < kernel.get("duration", math.inf):  # under 1 GB/s
        return None
    return FindingCandidate(
        Message("memory_latency.host_memory", host_bytes=host_bytes),
        ("sysmem_sectors", *_SIGNALS),
        FixEffect(stalls=scale_all(0.2, (*GLOBAL_STALLS, "other"))),
        "load_stalls",
        fix=Message("memory_latency.use_device_memory"),
        is_counted=True,
        weight=2.0,
    )


def _detect_synchronous_tiles(kernel: LaunchMetrics) -> FindingCandidate | None:
    """A tile that is loaded and then used: its latency also shows as barrier and shared-memory stalls."""
    if kernel.kernel_class not in ("register_tiled_product", "tensor_pipeline") or kernel.facts.prefetches:
        return None
    if not kernel.facts.uses_shared or kernel.language == "cutile":
        return None
    # Triton and libraries pipeline by default, and one stage rarely needs more than static shared memory.
    has_probable_stages = kernel.language != "cuda" or (kernel.shared_bytes or 0) > 49_152
    return FindingCandidate(
        Message(
            "memory_latency.synchronous_tiles",
            stall_share=kernel.stalls.get("global"),
            barrier_share=kernel.stalls.get("barrier"),
            is_confirmed=kernel.sass.has_load_store_barrier_chain,
        ),
        (*_SIGNALS, "stall_barrier", "async_copies"),
        # Once loads and arithmetic overlap, the warps no longer reach each queue in a burst.
        FixEffect(
            stalls={"global": 0.25, "barrier": 0.5} | scale_all(0.6, ("shared", "other", *QUEUE_STALLS))
        ),
        "load_stalls",
        symptoms=("barrier",),
        weight=0.7 if kernel.facts.prefetches is None and has_probable_stages else 1.0,
    )


def _detect_load_stalls(kernel: LaunchMetrics) -> FindingCandidate | None:
    stall_share = kernel.stalls.get("global")
    if stall_share is None:
        if kernel.sum_stalls("other") < 0.6 or not 0 < kernel.max_load < SATURATED_LOAD:
            return None
        return FindingCandidate(
            Message("memory_latency.unsaturated", load=kernel.max_load),
            ("dram", "sm", *_SIGNALS[1::2]),
            FixEffect(stalls={"other": 0.7}),
            weight=0.8,
        )
    if stall_share < MIN_STALL_SHARE:
        return None
    # Twice the loads in flight halve the wait. In a kernel that prefetches already, idle producer warps
    # count as waiting too, up to half of the warp time.
    is_hidden = kernel.facts.prefetches and stall_share < 0.55
    return FindingCandidate(
        Message("memory_latency.stalls", stall_share=stall_share, dram=kernel.loads.get("dram")),
        _SIGNALS,
        FixEffect(stalls={"global": 0.75 if is_hidden else 0.5}),
        "load_stalls",
        weight=0.85 if is_hidden else 1.0,
    )
