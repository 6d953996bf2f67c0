"""Atomics are serialized: in L2 for global addresses, in the SM for shared ones."""

from __future__ import annotations

import math

from cutlt_ncu.diagnose.candidate import FindingCandidate
from cutlt_ncu.diagnose.launch_metrics import LaunchMetrics
from cutlt_ncu.diagnose.performance_model import FixEffect, scale_all
from cutlt_ncu.hardware.architectures import WARP_SIZE
from cutlt_ncu.hardware.opcodes import GLOBAL_ATOMICS
from cutlt_ncu.model import Message

CYCLES_PER_ATOMIC = 2  # L2 applies about one atomic every other cycle to a single address
MEMORY_STALLS = ("global", "global_queue", "shared", "shared_queue")
SYMPTOMS = ("memory_latency", "occupancy", "narrow_access", "uncoalesced_global", "barrier", "bank_conflicts")


def detect_candidate(kernel: LaunchMetrics) -> FindingCandidate | None:
    requests = kernel.sum_signals("atom_requests", "red_requests")
    if requests is None and kernel.mix:
        requests = kernel.mix.count(*GLOBAL_ATOMICS)
    if requests is None:
        return _infer_candidate(kernel)
    shared = kernel.get("shared_atomics") or kernel.mix.count("ATOMS")
    if shared > requests:
        return _detect_shared_atomics(kernel, shared)
    return _detect_global_atomics(kernel, requests) if requests else None


def _detect_global_atomics(kernel: LaunchMetrics, requests: float) -> FindingCandidate:
    sectors = kernel.sum_signals("atom_sectors", "red_sectors") or requests
    signals = (
        "red_requests",
        "red_sectors",
        "atom_requests",
        "atom_sectors",
        "l2_atomic",
        "stall_drain",
        "warp_cycles",
    )
    # Atomics on one address are applied one after another. The L2 figures average that away, since one
    # slice does all the work; so compare the time that such a queue needs with the kernel's.
    queued = sectors * CYCLES_PER_ATOMIC / (kernel.get("cycles") or math.inf)
    stall_share = kernel.sum_stalls(*MEMORY_STALLS)
    if (
        0.25 <= queued <= 3
        and kernel.max_load < 0.5
        and stall_share >= 0.5
        and _is_contended(kernel, requests)
    ):
        remaining = 1 - min(1.0, 2 * queued) * (1 - 1 / max(sectors / requests, 8))
        return FindingCandidate(
            Message("atomics.serialized", sectors=sectors, stall_share=stall_share),
            signals,
            FixEffect({"l2": 0.25, "l1": 0.25}, scale_all(remaining, MEMORY_STALLS)),
            "atomics",
            symptoms=SYMPTOMS,
            is_counted=True,
            weight=1.3,
        )
    # Spread addresses: an atomic sector is read and written, so it costs L2 twice a plain one.
    plain = kernel.sum_signals("load_sectors", "store_sectors") or 4 * kernel.mix.count("global")
    share = 2 * sectors / (2 * sectors + plain)
    remaining = 1 - 0.75 * share
    return FindingCandidate(
        Message("atomics.distributed", requests=requests, sectors=sectors, share=share),
        signals,
        FixEffect(scale_all(remaining, ("l2", "l1")), scale_all(remaining, ("global", "global_queue"))),
        "atomics",
        symptoms=SYMPTOMS if share > 0.5 else (),
        is_counted=True,
        weight=min(1.2, 0.4 + share),
    )


def _is_contended(kernel: LaunchMetrics, requests: float) -> bool:
    """Whether a warp's atomics share a sector, or failing that count, whether writes back up."""
    distinct, plain = kernel.get("global_sectors"), kernel.sum_signals("load_sectors", "store_sectors")
    shared_sector = distinct is not None and plain is not None and distinct - plain < 2 * requests
    return shared_sector or kernel.sum_stalls("global_queue") >= 0.3


def _detect_shared_atomics(kernel: LaunchMetrics, shared: float) -> FindingCandidate:
    share = min(1.0, shared / (kernel.memory_instructions or shared))
    remaining = 1 - 0.75 * min(1.0, 2 * share)  # each reads and writes
    return FindingCandidate(
        Message("atomics.shared", shared=shared, share=share),
        ("shared_atomics", "stall_short_scoreboard", "stall_mio_throttle", "warp_cycles"),
        FixEffect(scale_all(remaining, ("l1", "lsu")), scale_all(remaining, ("shared", "shared_queue"))),
        "atomics",
        symptoms=("bank_conflicts",),
        is_counted=True,
        weight=min(1.0, 0.5 + share),
    )


def _infer_candidate(kernel: LaunchMetrics) -> FindingCandidate | None:
    """A details page counts no atomics, but nothing else stalls a full GPU this long on idle units."""
    if "warp_cycles" not in kernel.metrics:
        return _infer_from_idle_units(kernel)
    cycles = kernel.metrics["warp_cycles"]
    if cycles < 500 or not kernel.loads or kernel.max_load > 0.25 or kernel.sum_stalls("global_queue") < 0.3:
        return None
    return FindingCandidate(
        Message("atomics.inferred", cycles=cycles, load=kernel.max_load),
        ("warp_cycles", "stall_drain", "stall_lg_throttle"),
        FixEffect({"l2": 0.25}, scale_all(1 / WARP_SIZE, (*MEMORY_STALLS, "execute"))),
        symptoms=SYMPTOMS,
        weight=1.2,
    )


def _infer_from_idle_units(kernel: LaunchMetrics) -> FindingCandidate | None:
    """With this many warps resident, even dependent DRAM loads keep some unit above 10%."""
    is_full = kernel.get("achieved_occupancy", 0) >= 50 and kernel.get("waves", 0) >= 2
    if not is_full or not kernel.all_units_measured or kernel.max_load > 0.1:
        return None
    return FindingCandidate(
        Message("atomics.idle_units", load=kernel.max_load),
        ("achieved_occupancy", "sm", "dram", "l2"),
        FixEffect({"l2": 0.25}, {"other": 0.1}),
        symptoms=SYMPTOMS,
    )
