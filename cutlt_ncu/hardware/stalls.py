"""Warp stall reasons, grouped into the classes that a fix affects."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple


class StallClass(NamedTuple):
    label: str  # the key in `Diagnosis.stalls` and in JSON answers
    term: str  # NVIDIA's term, for text and charts
    reasons: str  # space-separated


STALL_CLASSES = {
    "execute": StallClass(
        "executing",
        "selected, wait (execution)",
        "selected wait dispatch_stall branch_resolving no_instruction imc_miss misc",
    ),
    "math_queue": StallClass(
        "queued for a math pipe", "math pipe throttle, not selected", "not_selected math_pipe_throttle gmma"
    ),
    "shared": StallClass(
        "waiting for shared memory or MUFU", "short scoreboard (shared, MUFU)", "short_scoreboard"
    ),
    "shared_queue": StallClass("queued for shared memory", "MIO throttle (shared memory)", "mio_throttle"),
    "global": StallClass("waiting for global loads", "long scoreboard (global loads)", "long_scoreboard"),
    "global_queue": StallClass(
        "queued for global memory", "LG throttle, drain, membar", "lg_throttle drain membar"
    ),
    # Includes FP64 instructions on GPUs with few FP64 units.
    "texture_queue": StallClass("queued for texture or FP64", "TEX throttle (texture, FP64)", "tex_throttle"),
    "barrier": StallClass("waiting at barriers", "barrier", "barrier"),
    "sleeping": StallClass("sleeping", "sleeping (nanosleep, spin waits)", "sleeping"),
    "other": StallClass("not broken down", "unattributed", ""),
}
# More warps lengthen these queues. They hide the latency of every other class.
QUEUE_STALLS = ("math_queue", "shared_queue", "global_queue", "texture_queue")
GLOBAL_STALLS = ("global", "global_queue")
SHARED_STALLS = ("shared", "shared_queue")


def compute_stall_shares(metrics: Mapping[str, float]) -> dict[str, float]:
    """Return each measured class's fraction of warp time. `other` is the remainder."""
    cycles = {}
    for name, stall in STALL_CLASSES.items():
        if signals := [s for reason in stall.reasons.split() if (s := f"stall_{reason}") in metrics]:
            cycles[name] = sum(max(metrics[signal], 0) for signal in signals)
    total = metrics.get("warp_cycles", 0)
    if total <= 0:
        # A table that lists both `selected` and `wait` omits only reasons that are near zero.
        is_table = "stall_selected" in metrics and "stall_wait" in metrics and len(cycles) >= 4
        if not is_table:
            return {"other": 1.0}
    elif "stall_selected" not in metrics:
        cycles["execute"] = cycles.get("execute", 0) + 1  # an instruction takes one cycle to issue
    total = max(total, sum(cycles.values()))
    if total <= 0:
        return {"other": 1.0}
    shares = {name: value / total for name, value in cycles.items()}
    return shares | {"other": max(0.0, 1 - sum(shares.values()))}


# The source page's column names, after `stall_`, with the reasons as warp sampling spells them.
STALL_ABBREVIATIONS = {
    "dispatch": "dispatch_stall",
    "imc": "imc_miss",
    "lg": "lg_throttle",
    "long_sb": "long_scoreboard",
    "math": "math_pipe_throttle",
    "mio": "mio_throttle",
    "no_inst": "no_instructions",
    "short_sb": "short_scoreboard",
    "sleep": "sleeping",
    "tex": "tex_throttle",
}
