"""The same data is loaded many times over, and the loads are what the kernel waits for."""

from __future__ import annotations

import math
from dataclasses import replace

from cutlt_ncu.diagnose.candidate import FindingCandidate
from cutlt_ncu.diagnose.kernel_class import PRODUCTS, may_reread_tiles
from cutlt_ncu.diagnose.launch_metrics import LaunchMetrics
from cutlt_ncu.diagnose.performance_model import FixEffect, reduce_instructions, scale_all
from cutlt_ncu.hardware.architectures import SECTOR_BYTES
from cutlt_ncu.hardware.stalls import GLOBAL_STALLS
from cutlt_ncu.hardware.units import DEVICE_UNITS, HIGH_LOAD
from cutlt_ncu.model import Message

# One more level of tiling doubles a tile's edge. In registers that about halves the loads; for the
# block's tile, which is square already, it saves a quarter of the traffic.
THREAD_TILE = 0.55
BLOCK_TILE = 0.75
_REUSING_CLASSES = (*PRODUCTS, "matrix_vector", "stencil")


def detect_candidate(kernel: LaunchMetrics) -> FindingCandidate | None:
    if kernel.kernel_class == "row_reduction":
        return _detect_multiple_passes(kernel)
    if kernel.kernel_class in ("tree_reduction", "scatter"):
        return None
    if kernel.kernel_class == "tensor_pipeline" and kernel.facts.uses_shared is not False:
        candidate = _detect_l2_rereads(kernel) or _detect_l1_rereads(kernel)
    else:
        candidate = _detect_l1_rereads(kernel) or _detect_l2_rereads(kernel)
    if candidate and kernel.get("grid_size", math.inf) < kernel.get("sm_count", 0):
        return replace(candidate, weight=0.5)  # larger tiles would leave still more SMs without a block
    return candidate


def _detect_multiple_passes(kernel: LaunchMetrics) -> FindingCandidate | None:
    """A normalization that loads its row for each statistic, and again to scale it."""
    ratio, is_from_dram = _get_read_write_ratio(kernel), kernel.get("l1_hit_rate", 0) < 40
    if not kernel.sass.has_repeated_pass and ratio is not None and not 1.4 <= ratio <= 6:
        return None  # one pass, or a reduction to a few values
    if ratio is None and kernel.get_max_load("dram") >= 0.8 and not 12 <= kernel.get("l2_hit_rate", 50) < 45:
        return None  # nothing indicates that this DRAM traffic is avoidable
    return FindingCandidate(
        Message("low_reuse.multiple_passes", ratio=ratio, is_confirmed=kernel.sass.has_repeated_pass),
        (
            "dram_read_bytes",
            "dram_write_bytes",
            "load_sectors",
            "store_sectors",
            "l1_hit_rate",
            "l2_hit_rate",
        ),
        FixEffect(
            scale_all(BLOCK_TILE, ("l1", "lsu", *(DEVICE_UNITS if is_from_dram else ()))),
            scale_all(THREAD_TILE if is_from_dram else BLOCK_TILE, GLOBAL_STALLS),
            open_ended=is_from_dram,
        ),
        "loads",
        weight=1.0 if is_from_dram else 0.7,
    )


def _get_read_write_ratio(kernel: LaunchMetrics) -> float | None:
    loaded, stored = kernel.get("load_sectors"), kernel.get("store_sectors")
    if loaded is not None and stored is not None and not kernel.tma:
        return loaded / max(stored, 1)
    return math.inf if kernel.get("l2_hit_rate", 100) < 12 else None  # L2 counts every write as a hit


def _detect_l1_rereads(kernel: LaunchMetrics) -> FindingCandidate | None:
    load = kernel.get_max_load("l1", "lsu", "memory")
    sectors, excess = kernel.global_sectors or (0, 0)
    wavefronts, conflicts = kernel.shared_wavefronts or (0, 0)
    # Replays, scattered sectors and spills load L1 too, but are other causes.
    shared = kernel.compute_l1_share(wavefronts) or 0
    waste = (kernel.compute_l1_share(conflicts) or 0) + ((1 - shared) * excess / sectors if sectors else 0)
    is_unstaged = kernel.kernel_class in _REUSING_CLASSES and not kernel.facts.uses_shared
    if is_unstaged:
        waste = 0  # fewer loads also make fewer excess sectors
    useful = max(kernel.get_max_load("lsu"), load * (1 - waste))
    if kernel.local_accesses and kernel.memory_instructions:
        useful *= max(0.0, 1 - kernel.local_accesses / kernel.memory_instructions)
    dram, access_count = kernel.loads.get("dram"), kernel.accesses_per_thread
    if not load or (kernel.kernel_class not in _REUSING_CLASSES and not _has_l1_rereads(kernel, useful)):
        return None

    effect = FixEffect(
        {"l1": 1 - (1 - THREAD_TILE) * useful / load, "lsu": THREAD_TILE}
        | scale_all(BLOCK_TILE, ("l2", "dram") if may_reread_tiles(kernel) else ("l2",)),
        scale_all(THREAD_TILE, ("shared", "shared_queue", "global_queue")) | {"global": BLOCK_TILE},
        open_ended=True,
    )
    # The loads' address arithmetic goes with them; the arithmetic on the data stays.
    access_share = _estimate_access_share(kernel)
    if kernel.kernel_class in PRODUCTS:
        effect |= FixEffect(stalls={"barrier": BLOCK_TILE})  # more arithmetic between two barriers
    unnamed = () if "lsu" in kernel.loads else ("sm",)  # beside a busy L1, most likely load/store issue
    effect |= reduce_instructions(1 - (1 - THREAD_TILE) * access_share, ("alu", "adu", *unnamed))

    return FindingCandidate(
        Message("low_reuse.small_tiles", load=kernel.max_load)
        if load < 0.4
        else Message(
            "low_reuse.through_l1",
            load=load,
            dram=dram,
            fma_per_load=kernel.facts.fma_per_load
            and (kernel.sass.fma_per_load or kernel.facts.fma_per_load),
            per_thread=access_count,
        ),
        ("l1", "lsu", "dram", "l1_hit_rate", "shared_loads", "global_loads"),
        effect,
        "loads",
        symptoms=("instruction_overhead", "barrier"),
        weight=_get_weight(kernel),
    )


def _has_l1_rereads(kernel: LaunchMetrics, useful_load: float) -> bool:
    """For a kernel whose class implies no reuse: a busy L1 that serves several accesses per thread."""
    access_count = kernel.accesses_per_thread
    if kernel.replays or useful_load < max(0.4, 1.5 * kernel.get_max_load("dram")):
        return False
    hit_rate = kernel.get("l1_hit_rate", 100 if useful_load >= HIGH_LOAD else 0)
    has_hits = hit_rate >= 50 and (access_count is None or access_count >= 4)
    return has_hits or (access_count or 0) >= 48


def _get_weight(kernel: LaunchMetrics) -> float:
    """Larger tiles are likely if the kernel has none, or has spare registers or a pipeline already."""
    if kernel.kernel_class == "tensor_pipeline" and kernel.facts.uses_shared is False:
        return 1.8
    if kernel.kernel_class == "tensor_pipeline" and kernel.facts.prefetches:
        return 1.2
    if kernel.kernel_class == "register_tiled_product" and kernel.get("registers", math.inf) <= 64:
        return 1.6
    return 0.7 if kernel.kernel_class == "instruction_bound" else 1.0


def _estimate_access_share(kernel: LaunchMetrics) -> float:
    """The share of instructions that are accesses, or compute their addresses: up to five for each."""
    instructions = kernel.get("instructions") or kernel.mix.total
    if not instructions or kernel.memory_instructions is None:
        return 0.5
    accesses = min(1.0, kernel.memory_instructions / instructions)
    index = kernel.mix.get_share("index") if kernel.mix else max(0.0, 1 - accesses - (kernel.fp32_share or 0))
    return min(1.0, accesses + min(index, 5 * accesses))


def _detect_l2_rereads(kernel: LaunchMetrics) -> FindingCandidate | None:
    load, dram = kernel.get_max_load("l2"), kernel.loads.get("dram")
    sectors, excess = kernel.global_sectors or (0, 0)
    is_product = kernel.kernel_class in PRODUCTS
    if dram is None or (excess > 0.5 * sectors and not is_product):
        return None
    read_bytes = kernel.get("l2_read_sectors", 0) * SECTOR_BYTES
    if read_bytes and kernel.dram_bytes:
        repeats = read_bytes / kernel.dram_bytes
    else:
        repeats = 100 / max(100 - kernel.get("l2_hit_rate", 0), 1)
    # In a product, the tiles that L2 evicts come from DRAM again.
    busiest = max(load, dram) if is_product else load
    if repeats < (1.7 if is_product else 2.5) or busiest < max(HIGH_LOAD - 0.1, 0.85 * kernel.max_load):
        return None
    remaining = BLOCK_TILE if kernel.facts.uses_mma else THREAD_TILE
    return FindingCandidate(
        Message(
            "low_reuse.through_l2",
            read_bytes=read_bytes or None,
            min_repeats=repeats,
            repeats=_estimate_tile_repeats(kernel, read_bytes) if is_product else None,
            load=load,
            dram=dram,
        ),
        ("l2", "dram", "l2_read_sectors", "dram_read_bytes", "l2_hit_rate"),
        FixEffect(
            scale_all(remaining, ("l2", "l1")) | {"dram": BLOCK_TILE if is_product else 1.0},
            scale_all(remaining, GLOBAL_STALLS),
            open_ended=True,
        ),
        "loads",
        weight=1.5 if busiest >= HIGH_LOAD else 1.0,
    )


def _estimate_tile_repeats(kernel: LaunchMetrics, read_bytes: float) -> float | None:
    """In a square product of n × n blocks, n blocks read each input byte.

    Return n if the traffic agrees within 2.5×, given two inputs of about the output's size.
    """
    edge, written = math.sqrt(kernel.get("grid_size", 0)), kernel.get("store_sectors", 0) * SECTOR_BYTES
    return edge if edge and written and 0.4 <= read_bytes / (2 * written) / edge <= 2.5 else None
