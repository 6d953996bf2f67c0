"""Loads and stores move a few bytes each, so the same data takes more instructions and requests."""

from __future__ import annotations

import math

from cutlt_ncu.diagnose.candidate import FindingCandidate
from cutlt_ncu.diagnose.kernel_class import has_reduction_tree
from cutlt_ncu.diagnose.launch_metrics import LaunchMetrics
from cutlt_ncu.diagnose.performance_model import FixEffect, reduce_instructions, scale_all
from cutlt_ncu.diagnose.ranking import is_usual_fix
from cutlt_ncu.hardware.architectures import MAX_ACCESS_BYTES, SECTOR_BYTES, WARP_SIZE
from cutlt_ncu.hardware.stalls import GLOBAL_STALLS, SHARED_STALLS
from cutlt_ncu.model import Message

# The fraction of narrow accesses that can be merged. Half of a shared tile's accesses are along columns.
MERGEABLE = {"global": 1.0, "shared": 0.5}


def detect_candidate(kernel: LaunchMetrics) -> FindingCandidate | None:
    if kernel.mix.has_modifiers:
        return _detect_from_opcodes(kernel)
    return _detect_from_sector_use(kernel) or _suggest_wide_accesses(kernel)


def _detect_from_opcodes(kernel: LaunchMetrics) -> FindingCandidate | None:
    spaces = {
        "global": kernel.mix.count_by_width("LDG", "STG", "LDGSTS"),
        "shared": kernel.mix.count_by_width("LDS", "STS"),
    }
    sectors, excess = kernel.global_sectors or (0, 0)
    # Scattered words can't be merged, and nor can the steps of a reduction tree.
    if has_reduction_tree(kernel):
        spaces["shared"] = {}
    if excess > 0.6 * sectors and kernel.get("l1_hit_rate", 0) < 50:
        spaces["global"] = {width: n for width, n in spaces["global"].items() if width < 4}
    # A thread that re-reads its neighbours' data has adjacent elements in only one direction.
    is_rereading = kernel.kernel_class in ("stencil", "untiled_product")
    saved = {
        space: MERGEABLE["shared" if is_rereading else space]
        * sum(
            n * (1 - max(width / MAX_ACCESS_BYTES, 1 / 4))
            for width, n in widths.items()
            if width < MAX_ACCESS_BYTES
        )
        for space, widths in spaces.items()
    }
    accesses = kernel.memory_instructions
    global_bytes = {width: width * n for width, n in spaces["global"].items()}
    scalar_share = sum(n for width, n in global_bytes.items() if width <= 4) / (
        sum(global_bytes.values()) or 1
    )
    if not accesses or (sum(saved.values()) < 0.2 * accesses and scalar_share < 0.5):
        return None
    global_fraction = saved["global"] / (kernel.mix.count("global") or math.inf)
    shared_fraction = saved["shared"] / (kernel.mix.count("shared") or math.inf)
    wavefronts, conflicts = kernel.shared_wavefronts or (0, 0)
    # Threads that each walk a short run word by word conflict a few ways; one wide access each doesn't.
    # Otherwise the bytes stay the same, and only broadcasts and sub-word accesses save wavefronts.
    strided = min(conflicts, 2 * conflicts * shared_fraction) if conflicts <= 0.6 * wavefronts else 0
    fewer_wavefronts = sum(saved.values()) / 2 + strided
    effect = FixEffect(
        {
            "lsu": 1 - sum(saved.values()) / accesses,
            "l1": 1 - (kernel.compute_l1_share(fewer_wavefronts) or 0),
        },
        scale_all(1 - shared_fraction, ("shared", "shared_queue"))
        | scale_all(1 - (0 if kernel.tma else global_fraction), ("global", "global_queue")),
    ) | reduce_instructions(1 - min(2 * sum(saved.values()) / kernel.mix.total, 0.5), ("alu",))

    space = max(saved, key=saved.__getitem__)
    if kernel.kernel_class == "register_tiled_product" and scalar_share >= 0.5:
        space = "global"  # the tile copy determines the shared layout, so it changes first
    # cp.async needs wide accesses, so they precede prefetching.
    is_scalar_tile_copy = kernel.facts.uses_mma and scalar_share >= 0.5 and not kernel.facts.prefetches
    is_sequential = _has_sequential_subword_loads(kernel)
    if is_sequential:
        effect |= FixEffect({"l1": 1 - excess / sectors}, scale_all(1 - excess / sectors, GLOBAL_STALLS))
    width = max((w for w in spaces[space] if w < MAX_ACCESS_BYTES), key=spaces[space].__getitem__)
    return FindingCandidate(
        Message(
            "narrow_access.counted",
            space=space,
            width=width,
            narrow=spaces[space][width],
            total=kernel.mix.count(space),
            max_width=MAX_ACCESS_BYTES,
        ),
        (f"{space}_loads", f"{space}_stores", "lsu", "l1", "instructions"),
        effect,
        "narrow",
        is_counted=True,
        weight=1.4 if is_sequential or is_scalar_tile_copy else 1.0 if scalar_share >= 0.5 else 0.75,
    )


def _has_sequential_subword_loads(kernel: LaunchMetrics) -> bool:
    """Whether each thread loads a short run of bytes or halves one by one, which looks uncoalesced."""
    sectors, excess = kernel.global_sectors or (0, 0)
    loads = kernel.mix.count_by_width("LDG")
    subword_count = sum(count for width, count in loads.items() if width < 4)
    return (
        excess > 0.6 * sectors
        and kernel.get("l1_hit_rate", 0) >= 75
        and subword_count > 0.5 * sum(loads.values())
        and sectors <= 16 * kernel.mix.count("global")  # a thread's run is at most 16 bytes long
    )


def _detect_from_sector_use(kernel: LaunchMetrics) -> FindingCandidate | None:
    """However scattered, word loads use 4 bytes of each sector. Less means bytes or halves.

    L1 hits show that the rest of each sector is used too, so one wide load can fetch it.
    """
    used = kernel.get("load_bytes_per_sector")
    if not used or used >= 3 or kernel.get("l1_hit_rate", 0) < 50:
        return None
    shared = (kernel.compute_l1_share(kernel.shared_wavefronts[0]) if kernel.shared_wavefronts else None) or 0
    remaining = used / MAX_ACCESS_BYTES
    return FindingCandidate(
        Message("narrow_access.inferred", used=used, max_width=MAX_ACCESS_BYTES),
        ("load_bytes_per_sector", "l1"),
        FixEffect(
            {"l1": shared + (1 - shared) * remaining, "lsu": 0.5},
            scale_all(remaining, ("global", "global_queue", "shared_queue")),
        )
        | reduce_instructions(0.5, ("alu",)),
        "narrow",
        symptoms=("memory_latency",),
        weight=1.8,
    )


def _suggest_wide_accesses(kernel: LaunchMetrics) -> FindingCandidate | None:
    """A file without opcodes shows the width only through the bytes or sectors per request."""
    if (
        not is_usual_fix(kernel.kernel_class, "narrow_access")
        or kernel.language in ("cutile", "library")
        or kernel.tma
    ):
        return None
    sectors, requests = (
        kernel.get("global_sectors_ideal"),
        kernel.sum_signals("global_loads", "global_stores"),
    )
    request_bytes = sectors * SECTOR_BYTES / requests if sectors and requests else 0
    if not kernel.facts.uses_shared and kernel.dram_bytes and kernel.memory_instructions:
        request_bytes = max(request_bytes, kernel.dram_bytes / kernel.memory_instructions)
    if request_bytes >= 8 * WARP_SIZE or not {"dram", "l1"} & kernel.loads.keys():
        return None
    # A register tile whose accesses take several wavefronts each probably loads vectors already.
    is_probably_wide = (
        kernel.kernel_class == "register_tiled_product" and kernel.has_multiple_wavefronts_per_access
    )
    return FindingCandidate(
        Message("narrow_access.unmeasured", max_width=MAX_ACCESS_BYTES),
        ("lsu", "l1", "global_loads", "global_sectors_ideal"),
        FixEffect(
            {"lsu": 0.5, "l1": 0.75, "sm": 0.85},
            scale_all(0.5, GLOBAL_STALLS) | scale_all(0.7, SHARED_STALLS),
        )
        | reduce_instructions(0.85, ("alu",)),
        "narrow",
        weight=0.5
        if is_probably_wide
        else 0.7
        if kernel.facts.uses_mma
        else 1.1
        if kernel.facts.operand_bits
        else 0.9,
    )
