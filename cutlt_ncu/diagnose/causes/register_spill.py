"""Values live in local memory: spilled registers, or arrays indexed at run time."""

from __future__ import annotations

import math

from cutlt_ncu.diagnose.candidate import FindingCandidate
from cutlt_ncu.diagnose.launch_metrics import LaunchMetrics
from cutlt_ncu.diagnose.performance_model import FixEffect, reduce_instructions, scale_all
from cutlt_ncu.hardware.architectures import MAX_REGISTERS_PER_THREAD, SECTOR_BYTES
from cutlt_ncu.model import Message


def detect_candidate(kernel: LaunchMetrics) -> FindingCandidate | None:
    local = kernel.local_accesses
    if not local:
        return _infer_candidate(kernel) if local is None else None
    accesses = max(kernel.memory_instructions or local, local)
    sectors = kernel.sum_signals("local_load_sectors", "local_store_sectors") or 4 * local
    access_fraction = local / accesses
    l1_fraction = kernel.compute_l1_share(sectors / 4)
    # Local stores are written through to L2. Loads mostly hit in L1.
    l2 = kernel.sum_signals("l2_read_sectors", "l2_write_sectors")
    l2_fraction = min(0.9, kernel.get("local_store_sectors", sectors / 2) / l2) if l2 else access_fraction / 2
    # A pipeline hides most of the latency of TMA's sectors.
    others = kernel.sum_signals("load_sectors", "store_sectors")
    if kernel.tma:
        others = (others or 0) + kernel.get("l2_read_sectors", 0) / 8
    stall_fraction = 0.9 * (sectors / (sectors + others) if others else access_fraction)
    # Local stores that L2 evicts reach DRAM, beyond what the global stores explain.
    written = kernel.get("dram_write_bytes", 0) - kernel.get("store_sectors", math.inf) * SECTOR_BYTES
    evicted = min(max(written, 0.0), sectors * SECTOR_BYTES)
    instructions = max(kernel.get("instructions") or kernel.mix.total or math.inf, local)
    registers = kernel.get("registers")
    return FindingCandidate(
        Message(
            "register_spill.local_accesses",
            local=local,
            share=access_fraction,
            registers=registers,
            stored_bytes=kernel.get("local_store_sectors", 0) * SECTOR_BYTES or None,
            is_outside_loop=kernel.sass.is_local_traffic_outside_loop,
        ),
        ("local_loads", "local_stores", "spill_requests", "local_store_sectors", "registers"),
        FixEffect(
            {
                "lsu": 1 - access_fraction,
                "l1": 1 - (access_fraction if l1_fraction is None else l1_fraction),
                "l2": 1 - l2_fraction,
                "dram": 1 - min(0.9, 2 * evicted / (kernel.dram_bytes or math.inf)),
            },
            scale_all(1 - stall_fraction, ("global", "global_queue")),
        )
        | reduce_instructions(1 - local / instructions),
        "local",
        symptoms=("memory_latency", "low_reuse") if access_fraction > 0.3 else (),
        is_counted=True,
    )


def _infer_candidate(kernel: LaunchMetrics) -> FindingCandidate | None:
    """A file without local accesses: the compiler reaches the register limit only when it needs more."""
    if kernel.get("registers", 0) < MAX_REGISTERS_PER_THREAD or kernel.language in ("cutile", "library"):
        return None
    return FindingCandidate(
        Message("register_spill.at_register_limit", registers=MAX_REGISTERS_PER_THREAD),
        ("registers",),
        FixEffect(scale_all(0.7, ("l1", "lsu", "l2", "dram")), scale_all(0.7, ("global", "global_queue"))),
        weight=1.1 if kernel.get("sm", 100) < 30 else 0.5,
    )
