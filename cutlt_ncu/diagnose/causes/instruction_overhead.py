"""Most instructions compute addresses, test bounds or run loops rather than do the work."""

from __future__ import annotations

import math

from cutlt_ncu.diagnose.candidate import FindingCandidate
from cutlt_ncu.diagnose.launch_metrics import LaunchMetrics
from cutlt_ncu.diagnose.performance_model import FixEffect, reduce_instructions, scale_all
from cutlt_ncu.hardware.architectures import WARP_SIZE
from cutlt_ncu.hardware.units import MATH_PIPES, SM_PIPES
from cutlt_ncu.model import Message


def detect_candidate(kernel: LaunchMetrics) -> FindingCandidate | None:
    instructions = kernel.get("instructions") or kernel.mix.total
    signals = ("instructions", "issue", "alu", "lsu", "useful_threads", "branches")
    if kernel.idle_warp_share or kernel.kernel_class == "tree_reduction":
        # Twice the elements per thread, summed in registers, halve the blocks that run the tree.
        remaining = 1 - 0.6 * (kernel.idle_warp_share or 0.5)
        thread_bytes = (kernel.dram_bytes or 0) / WARP_SIZE / (kernel.warps or math.inf)
        return FindingCandidate(
            Message("instruction_overhead.idle_warps", share=kernel.idle_warp_share or None),
            signals,
            reduce_instructions(remaining, (*SM_PIPES, "lsu", "l1"))
            | FixEffect(stalls=scale_all(remaining, ("shared", "shared_queue")), open_ended=True),
            "idle_lanes",
            weight=1.15 if 0 < thread_bytes < 7 else 1.0,  # one word per thread
        )
    share = _estimate_overhead_share(kernel)
    if share is None or share < (0.25 if kernel.get_max_load("issue") >= 0.5 else 0.45):
        return _infer_candidate(kernel) if not kernel.mix else None
    remaining = 1 - share / 2  # hoisting, unrolling and more work per thread remove about half
    divisions = kernel.mix.count("I2F", modifier="RP")  # each integer division starts with one
    has_divisions = divisions > 0.005 * kernel.mix.total
    pipes = (
        "alu",
        "adu",
        "sm",
        *(("fma",) if (kernel.fp32_share or 0) < 0.2 else ()),
        *(("xu",) if has_divisions else ()),
    )
    return FindingCandidate(
        Message(
            "instruction_overhead.overhead",
            share=share,
            has_opcodes=bool(kernel.mix),
            per_warp=instructions / kernel.warps if kernel.warps else None,
            divisions=divisions if has_divisions else None,
        ),
        signals,
        reduce_instructions(remaining, pipes) | FixEffect(open_ended=True),
        "instructions",
        weight=1.4 if kernel.get_max_load("issue", "alu") >= max(0.5, 0.9 * kernel.max_load) else 1.0,
    )


def _infer_candidate(kernel: LaunchMetrics) -> FindingCandidate | None:
    """Without an instruction mix: the SMs are the busiest unit, and no floating-point pipe explains it."""
    load = kernel.get_max_load("issue", "alu", "sm")
    if load < max(0.4, 0.8 * kernel.max_load) or kernel.get_max_load(*MATH_PIPES) > 0.7 * load:
        return None
    return FindingCandidate(
        Message("instruction_overhead.issue_bound", load=load),
        ("sm", "issue", "alu", "instructions"),
        reduce_instructions(0.75, ("alu", "adu", "sm", "lsu", "l1")) | FixEffect(open_ended=True),
    )


def _estimate_overhead_share(kernel: LaunchMetrics) -> float | None:
    if kernel.mix:
        return kernel.mix.get_share("index", "branch")
    instructions = kernel.get("instructions")
    if kernel.fp32_share is None or not instructions or kernel.memory_instructions is None:
        return None
    if kernel.get_max_load("tensor", "fp64", "fp16", "sm") > kernel.get_max_load("issue"):
        return None  # the work is of a kind that this file doesn't count
    # Without opcodes, integer work on the data can't be told from overhead; allow it a quarter.
    return 0.75 * (1 - kernel.fp32_share - kernel.memory_instructions / instructions)
