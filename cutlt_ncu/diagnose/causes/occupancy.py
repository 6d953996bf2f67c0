"""Registers, shared memory or the block size leave an SM too few warps to hide latency."""

from __future__ import annotations

import math

from cutlt_ncu.diagnose.candidate import FindingCandidate
from cutlt_ncu.diagnose.kernel_class import PRODUCTS
from cutlt_ncu.diagnose.launch_metrics import LaunchMetrics
from cutlt_ncu.diagnose.performance_model import FixEffect, reduce_instructions
from cutlt_ncu.hardware.architectures import (
    MAX_REGISTERS_PER_THREAD,
    REGISTER_GRANULARITY,
    REGISTERS_PER_SM,
    WARP_SIZE,
)
from cutlt_ncu.hardware.units import SM_PIPES
from cutlt_ncu.model import Message

FULL_OCCUPANCY = 90  # percent; blocks that start and finish keep a kernel below 100
_RESIZE_BLOCK = Message("occupancy.resize_block")


def detect_candidate(kernel: LaunchMetrics) -> FindingCandidate | None:
    return _detect_partial_warps(kernel) or _detect_low_occupancy(kernel)


def _detect_partial_warps(kernel: LaunchMetrics) -> FindingCandidate | None:
    active_share = kernel.lanes_launched / WARP_SIZE
    if active_share > 0.8:
        return None
    remaining = math.sqrt(
        active_share
    )  # full warps need fewer instructions, but there are fewer of them in flight
    return FindingCandidate(
        Message("occupancy.partial_warps", threads=kernel.metrics["block_size"], inactive=1 - active_share),
        ("block_size", "active_threads"),
        reduce_instructions(active_share, (*SM_PIPES, "lsu"))
        | FixEffect({"l1": remaining}, warps=1 / remaining),
        fix=_RESIZE_BLOCK if kernel.language == "cuda" else None,
        is_counted=True,
        weight=1.6,
    )


def _detect_low_occupancy(kernel: LaunchMetrics) -> FindingCandidate | None:
    theoretical, limit = kernel.get("theoretical_occupancy"), kernel.occupancy_limit
    if not theoretical or kernel.get("waves", 2) <= 1:
        return None  # every block is resident already, so room for more changes nothing
    blocks = min(kernel.block_limits.values(), default=None)
    warp_factor = min(100 / theoretical, 2.0, kernel.get("waves", 2))
    if blocks and limit in ("limit_registers", "limit_shared"):
        warp_factor = min(
            warp_factor, max((blocks + 1) / blocks, 1.5)
        )  # a one-third reduction in resource usage is realistic
    achieved = kernel.get("achieved_occupancy")
    is_single_block = blocks == 1 and limit == "limit_warps"
    is_small_block = kernel.get("block_size", math.inf) <= 2 * WARP_SIZE and not (
        kernel.facts.uses_shared and kernel.kernel_class in PRODUCTS
    )
    if is_single_block and (achieved or 0) < FULL_OCCUPANCY:
        # The warps of a single resident block run in phase, and the SM drains between blocks.
        warp_factor = max(warp_factor, 2.0)
    elif is_small_block and achieved:
        # An SM holds few blocks, and short ones finish faster than the GPU launches them.
        warp_factor = max(warp_factor, min(FULL_OCCUPANCY / achieved, 2.0, kernel.get("waves", 2)))
    if warp_factor < 1.2:
        return None
    return FindingCandidate(
        Message(
            "occupancy.limited",
            theoretical=theoretical,
            achieved=achieved,
            blocks=blocks,
            is_single_block=is_single_block,
            limiters=[name for name, n in kernel.block_limits.items() if n == blocks],
            threads=kernel.get("block_size"),
            registers=kernel.get("registers"),
            shared=kernel.shared_bytes,
        ),
        (
            "theoretical_occupancy",
            "achieved_occupancy",
            "registers",
            "static_shared",
            "dynamic_shared",
            "block_size",
        ),
        FixEffect(warps=warp_factor),
        fix=_select_fix(kernel, blocks, max(round(blocks * warp_factor), round(blocks) + 1))
        if blocks
        else None,
        weight=1.9 if is_single_block or is_small_block else 1.3 if blocks == 1 else 1.0,
    )


def _select_fix(kernel: LaunchMetrics, blocks: float, target_blocks: int) -> Message | None:
    threads, limit = kernel.get("block_size"), kernel.occupancy_limit
    if kernel.language == "cutile":
        return Message("occupancy.set_occupancy_hint", blocks=target_blocks)
    if kernel.language != "cuda" or not threads:
        return None
    if kernel.tma and kernel.tensor_cores:
        return Message("occupancy.add_warpgroup")
    if limit in ("limit_warps", "limit_blocks") or (threads <= 2 * WARP_SIZE and limit != "limit_shared"):
        return _RESIZE_BLOCK
    at_cap = kernel.get("registers", 0) >= MAX_REGISTERS_PER_THREAD
    if limit == "limit_registers" and at_cap and kernel.local_accesses != 0:
        return Message("occupancy.reduce_live_values", registers=MAX_REGISTERS_PER_THREAD)
    if limit == "limit_registers" and kernel.block_limits.get("limit_shared", math.inf) > blocks:
        available = REGISTERS_PER_SM // (math.ceil(threads / WARP_SIZE) * WARP_SIZE * target_blocks)
        registers = available - available % REGISTER_GRANULARITY
        return Message(
            "occupancy.set_launch_bounds", registers=registers, threads=threads, blocks=target_blocks
        )
    return None
