"""A warp's addresses are spread out, so it touches more 32-byte sectors than its bytes need."""

from __future__ import annotations

from cutlt_ncu.diagnose.candidate import FindingCandidate
from cutlt_ncu.diagnose.launch_metrics import LaunchMetrics
from cutlt_ncu.diagnose.performance_model import FixEffect, scale_all
from cutlt_ncu.hardware.architectures import SECTOR_BYTES
from cutlt_ncu.model import Message


def detect_candidate(kernel: LaunchMetrics) -> FindingCandidate | None:
    if kernel.replays:
        return _infer_candidate(kernel, *kernel.replays)
    if kernel.global_sectors is None and not kernel.has_access_patterns:
        return _infer_from_low_issue(kernel)
    total, excess = kernel.global_sectors or (0, 0)
    # Without the access width, any sectors beyond 16 per request are excess, and probably many more.
    is_lower_bound = not {"global_sectors_ideal", "load_bytes_per_sector"} & kernel.metrics.keys()
    if not total or excess < (0.05 if is_lower_bound else 0.15) * total:
        return None
    min_ratio = total / max(total - excess, total / SECTOR_BYTES)
    if is_lower_bound:
        excess = total - (total - excess) / 2
    ideal, wasted = max(total - excess, total / SECTOR_BYTES), excess / total

    def compute_remaining(moved: float | None) -> float:
        """A level's share of traffic that stays. Excess that hit in a cache above never reached it."""
        return 1 - min(excess, max(0.0, moved - ideal)) / moved if moved else 1.0

    shared = kernel.compute_l1_share(kernel.shared_wavefronts[0]) if kernel.shared_wavefronts else None
    l2_remaining = compute_remaining(_estimate_l2_sectors(kernel, total))
    dram_remaining = compute_remaining(kernel.dram_bytes and kernel.dram_bytes / SECTOR_BYTES)
    # Warps also wait for TMA's sectors, although a pipeline hides most of their latency.
    own_share = total / (total + kernel.get("l2_read_sectors", 0) / 8) if kernel.tma else 1.0
    kinds = [
        k
        for k in ("load", "store")
        if 0 < kernel.get(f"{k}_bytes_per_sector", SECTOR_BYTES) <= 0.75 * SECTOR_BYTES
    ]
    bytes_used = {kind: kernel.metrics[f"{kind}_bytes_per_sector"] for kind in kinds}
    return FindingCandidate(
        Message("uncoalesced_global.lower_bound", ratio=min_ratio)
        if is_lower_bound
        else Message("uncoalesced_global.counted", total=total, ideal=ideal, bytes_used=bytes_used),
        (
            "global_sectors",
            "global_sectors_ideal",
            "load_sectors",
            "load_bytes_per_sector",
            "store_bytes_per_sector",
        ),
        FixEffect(
            {"l1": 1 - wasted * (1 - (shared or 0)), "l2": l2_remaining, "dram": dram_remaining},
            {
                "global": 1 - own_share * wasted * 0.75,
                "global_queue": 1 - wasted,
                "shared_queue": 1 - wasted * (1 - (shared or 0)),
            },
        ),
        "excess_sectors",
        symptoms=("memory_latency",),
        is_counted=True,
        weight=0.35 + wasted,
    )


def _infer_candidate(kernel: LaunchMetrics, space: str, wasted: float) -> FindingCandidate | None:
    if space == "shared":
        return None
    return FindingCandidate(
        Message(
            "uncoalesced_global.inferred",
            cache=kernel.get_max_load("l1", "l2"),
            sm=kernel.metrics["sm"],
            is_ambiguous=space == "either",
        ),
        ("l1", "l2", "sm", "dram"),
        FixEffect(
            scale_all(1 - wasted, ("l1", "l2")),
            scale_all(1 - wasted, ("global", "global_queue", "shared_queue")),
        ),
        symptoms=("memory_latency",),
        weight=0.7 if kernel.facts.uses_mma else 1.1,  # fragment loads are strided, and tiles fix that too
    )


def _infer_from_low_issue(kernel: LaunchMetrics) -> FindingCandidate | None:
    """Caches that are busier than DRAM while the SMs issue almost nothing serve many sectors per request."""
    cache, sm = kernel.get_max_load("l1", "l2"), kernel.get("sm")
    if not kernel.all_units_measured or kernel.facts.uses_shared or sm is None:
        return None
    if cache < max(0.4 * kernel.sm_coverage, 1.3 * kernel.get_max_load("dram"), 0.04 * sm):
        return None
    return _infer_candidate(kernel, "global", 0.6)


def _estimate_l2_sectors(kernel: LaunchMetrics, requested: float) -> float | None:
    counted = kernel.sum_signals("l2_read_sectors", "l2_write_sectors")
    if counted is not None or "l1_hit_rate" not in kernel.metrics:
        return counted
    if kernel.get("store_bytes_per_sector", SECTOR_BYTES) < kernel.get("load_bytes_per_sector", SECTOR_BYTES):
        return requested  # stores are written through, hit or miss
    return requested * (1 - kernel.metrics["l1_hit_rate"] / 100)
