"""Double-precision arithmetic keeps the FP64 pipe busy."""

from __future__ import annotations

import re

from cutlt_ncu.diagnose.candidate import FindingCandidate
from cutlt_ncu.diagnose.launch_metrics import LaunchMetrics
from cutlt_ncu.diagnose.performance_model import FixEffect, reduce_instructions, scale_all
from cutlt_ncu.hardware.units import HIGH_LOAD
from cutlt_ncu.model import Message

_DOUBLE = re.compile(r"\bdouble[234]?\b")


def detect_candidate(kernel: LaunchMetrics) -> FindingCandidate | None:
    if "fp64" not in kernel.loads:
        return _infer_candidate(kernel)
    load = kernel.get_max_load("fp64")
    if load < 0.25 * kernel.sm_coverage or kernel.mix.count("DMMA"):
        return None
    ratio = _get_fp32_fp64_ratio(kernel)
    remaining = 1 / max(ratio or 2, 2)
    # Where FP64 units are few they sit behind the texture queue, and results return like shared loads.
    remote = scale_all(
        1 - min(1.0, load / kernel.max_load) * (1 - remaining), ("texture_queue", "shared", "shared_queue")
    )
    return FindingCandidate(
        Message("fp64.utilization", load=load, ratio=ratio),
        ("fp64", "stall_tex_throttle", "stall_math_pipe_throttle", "warp_cycles"),
        FixEffect(
            {"fp64": remaining, "xu": 0.5}, {"math_queue": remaining} | (remote if remaining < 0.25 else {})
        )
        | reduce_instructions(1 - min(0.5, kernel.mix.get_share("DFMA", "DADD", "DMUL"))),
        "fp64",
        is_counted=True,
    )


def _infer_candidate(kernel: LaunchMetrics) -> FindingCandidate | None:
    """Without pipe loads: on a GPU with few FP64 units, they are what saturates the SM in a double kernel."""
    load = kernel.get_max_load("sm")
    has_few_units = kernel.architecture is not None and not kernel.architecture.has_half_rate_fp64
    if (
        not has_few_units
        or load < max(HIGH_LOAD, kernel.max_load)
        or not _DOUBLE.search(kernel.launch.signature)
    ):
        return None
    return FindingCandidate(
        Message("fp64.inferred", load=load),
        ("sm",),
        FixEffect({"sm": 0.2}, {"other": 0.2}),
        symptoms=("instruction_overhead",),
    )


def _get_fp32_fp64_ratio(kernel: LaunchMetrics) -> float | None:
    single, double = kernel.get("ffma_peak"), kernel.get("dfma_peak")
    return single / double if single and double else kernel.get("fp64_ratio")
