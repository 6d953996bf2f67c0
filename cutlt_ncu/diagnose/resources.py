"""A launch's resource usage, absolute work and roofline point, which are reported but affect no finding."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping

from cutlt_ncu.diagnose.launch_metrics import LaunchMetrics
from cutlt_ncu.hardware.opcodes import GLOBAL_LOADS
from cutlt_ncu.hardware.signals import STALLS
from cutlt_ncu.hardware.units import OCCUPANCY_LIMIT_LABELS
from cutlt_ncu.model import Resources, Roofline
from cutlt_ncu.model.analysis import Absolutes


def build_resources(kernel: LaunchMetrics) -> Resources:
    static, dynamic = kernel.get("static_shared"), kernel.get("dynamic_shared")
    widths = kernel.mix.count_by_width(*GLOBAL_LOADS)
    occupancy = kernel.get("theoretical_occupancy")
    return Resources(
        registers=_round_optional(kernel.get("registers")),
        shared_bytes=None if static is None or dynamic is None else round(static + dynamic),
        spill_bytes=0
        if kernel.local_accesses == 0
        else None,  # a profile counts local accesses, not the frame's size
        threads=_round_optional(kernel.get("block_size")),
        tensor_cores=kernel.tensor_cores,
        tma=kernel.tma,
        load_bits=8 * max(widths, key=lambda width: width * widths[width]) if widths else None,
        occupancy=None if occupancy is None else occupancy / 100,
        occupancy_limit=OCCUPANCY_LIMIT_LABELS.get(kernel.occupancy_limit or ""),
    )


def _round_optional(value: float | None) -> int | None:
    return None if value is None else round(value)


def build_roofline(kernel: LaunchMetrics) -> Roofline | None:
    """The kernel against the roof of the arithmetic that it uses most."""
    dram, arithmetic = kernel.loads.get("dram"), _measure_arithmetic(kernel)
    if not dram or not arithmetic:
        return None
    pipe, load, flops_per_second = arithmetic
    return Roofline(pipe, load, dram, flops_per_second, _get_dram_rate(kernel))


def build_absolutes(kernel: LaunchMetrics) -> Absolutes:
    pipe, load, flops_per_second = _measure_arithmetic(kernel) or (None, None, None)
    rate, dram = _get_dram_rate(kernel), kernel.loads.get("dram")
    duration, hit_rate = kernel.get("duration"), kernel.get("l2_hit_rate")
    return Absolutes(
        dram_bytes=kernel.dram_bytes,
        bytes_per_second=rate,
        # Exports round percentages to two decimals, which makes a peak from a lower load imprecise.
        peak_bytes_per_second=rate / dram if rate and dram and dram >= 0.002 else None,
        pipe=pipe if flops_per_second else None,
        flops=flops_per_second * duration / 1e9 if flops_per_second and duration else None,
        flops_per_second=flops_per_second,
        peak_flops_per_second=flops_per_second / load if flops_per_second and load else None,
        l2_hit_rate=None if hit_rate is None else min(hit_rate / 100, 1.0),  # replay passes can exceed 100%
    )


def compute_stall_reasons(kernel: LaunchMetrics) -> dict[str, float]:
    """Return each nonzero stall reason's fraction of warp time, descending."""
    cycles = {reason: value for reason in STALLS if (value := kernel.get(f"stall_{reason}"))}
    total = max(sum(cycles.values()), kernel.get("warp_cycles", 0))
    if "warp_cycles" not in kernel.metrics and not kernel.stalls:
        return {}
    return {reason: cycles[reason] / total for reason in sorted(cycles, key=lambda reason: -cycles[reason])}


def _get_dram_rate(kernel: LaunchMetrics) -> float | None:
    duration = kernel.get("duration")
    derived = kernel.dram_bytes / duration * 1e9 if kernel.dram_bytes is not None and duration else None
    return kernel.get("dram_rate", derived)


def _measure_arithmetic(kernel: LaunchMetrics) -> tuple[str, float, float | None] | None:
    """Return the busiest arithmetic pipe, its fraction of peak, and its FLOP/s if they can be counted."""
    duration, hz = kernel.get("duration"), kernel.get("sm_hz")
    if kernel.tensor_cores and kernel.facts.uses_mma and kernel.get_max_load("tensor"):
        flops = _count_tensor_flops(kernel.launch.opcodes)
        return "tensor", kernel.loads["tensor"], flops / duration * 1e9 if flops and duration else None
    if kernel.facts.uses_mma:
        return None  # its scalar arithmetic is not its work
    points: list[tuple[str, float, float | None]] = []
    for pipe, prefix in (("FP32", "f"), ("FP64", "d")):
        operations = kernel.sum_signals(*(f"{prefix}{op}_per_cycle" for op in ("add", "mul", "fma", "fma")))
        peak, of_peak = kernel.get(f"{prefix}fma_peak"), kernel.get(f"{pipe.lower()}_of_peak")
        if operations and peak:
            points.append((pipe, operations / (2 * peak), hz and operations * hz))
        elif of_peak:
            points.append((pipe, of_peak / 100, None))
    return max(points, key=lambda point: point[1], default=None)


def _count_tensor_flops(opcodes: Mapping[str, float]) -> float | None:
    """Sum 2·M·N·K over the MMA instructions. None if an opcode does not state its shape."""
    total = 0.0
    for opcode, count in opcodes.items():
        base, *modifiers = opcode.split(".")
        if not base.endswith("MMA") or not count:
            continue
        if match := re.fullmatch(r"[HIQ]GMMA\.(\d+)x(\d+)x(\d+)\b.*", opcode):
            warp_count = 4  # the warps of a warpgroup share one product
        elif match := re.fullmatch(r"[HIQD]MMA\.(16|8)x?(8)x?(\d+)\b.*", opcode):
            warp_count = 1
        if not match or any(modifier.startswith(("SP", "STEP")) for modifier in modifiers):
            return None
        total += 2 * math.prod(map(int, match.groups())) * count / warp_count
    return total
