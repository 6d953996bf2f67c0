"""The GPU's hardware units, and the load of each: its utilization over the kernel's duration, 0 to 1."""

from __future__ import annotations

from collections.abc import Mapping

SCHEDULERS_PER_SM = 4
HIGH_LOAD = 0.6  # from here, a unit is the main limiter, although latency adds to the duration
SATURATED_LOAD = 0.75  # from here, a unit alone limits the kernel
ATTAINABLE_LOAD = 0.9  # the fraction of a unit's peak that real kernels reach
LAUNCH_OVERHEAD_NS = 3000  # grid start, one DRAM round trip and drain; no fix shortens it

# The labels are values in JSON answers.
UNIT_LABELS = {
    "dram": "DRAM",
    "l2": "L2",
    "l1": "L1/shared memory",
    "lsu": "load/store issue",
    "issue": "instruction issue",
    "alu": "integer pipe",
    "fma": "FP32 pipe",
    "fp16": "FP16 pipe",
    "fp64": "FP64 pipe",
    "xu": "special-function pipe",
    "tensor": "tensor cores",
    "tex": "texture pipe",
    "adu": "branch and barrier unit",
    "sm": "busiest SM pipe",  # if the file does not identify it
    "memory": "busiest memory unit",  # likewise
}
# By the signal that counts the blocks per SM which the resource allows.
OCCUPANCY_LIMIT_LABELS = {
    "limit_warps": "block size",
    "limit_registers": "registers",
    "limit_shared": "shared memory",
    "limit_blocks": "blocks per SM",
    "limit_barriers": "barriers",
}
# Every other unit belongs to an SM, and is idle while that SM has no block.
DEVICE_UNITS = ("dram", "l2", "memory")
MATH_PIPES = ("tensor", "fma", "fp16", "fp64")
SM_PIPES = ("issue", "alu", "fma", "fp16", "fp64", "xu", "tensor", "tex", "adu", "sm")


def compute_unit_loads(metrics: Mapping[str, float]) -> dict[str, float]:
    """Return the load of every unit that `metrics` covers."""
    percents = {unit: metrics[unit] for unit in UNIT_LABELS if unit in metrics}
    sm, l1 = percents.pop("sm", None), percents.get("l1")

    if "issue" not in percents and "sm_ipc" in metrics:
        percents["issue"] = 100 * metrics["sm_ipc"] / SCHEDULERS_PER_SM

    # The roofline section gives the FP64 pipe's load, as instructions over the peak rate.
    fp64_rates = [metrics.get(f"{op}_per_cycle") for op in ("dadd", "dmul", "dfma")]
    if "fp64" not in percents and None not in fp64_rates and metrics.get("dfma_peak"):
        percents["fp64"] = 100 * sum(filter(None, fp64_rates)) / metrics["dfma_peak"]

    # ncu's L1 and SM throughputs are each the maximum of several units, and both include the LSU.
    if "lsu" not in percents:
        if "mem_pipes" in metrics:
            percents["lsu"] = min(metrics["mem_pipes"], 100 if l1 is None else l1)
        elif sm is not None and l1 is not None and _is_close(sm, l1):
            percents["lsu"] = sm
    if l1 is not None and "l1_wavefronts" in metrics and _is_close(l1, percents.get("lsu", 0)):
        percents["l1"] = min(l1, metrics["l1_wavefronts"])
    if sm is not None:
        max_pipe = max(percents.get(unit, 0) for unit in (*SM_PIPES, "lsu"))
        if sm > max_pipe and not _is_close(sm, max_pipe):
            percents["sm"] = sm
    # ncu's memory throughput is the maximum of DRAM, L2 and L1.
    memory = percents.pop("memory", 0)
    if not {"l1", "l2"} <= metrics.keys() or not {"dram", "is_integrated"} & metrics.keys():
        max_level = max(metrics.get(unit, 0) for unit in ("dram", "l2", "l1", "lsu", "mem_pipes"))
        if memory > max_level and not _is_close(memory, max_level):
            percents["memory"] = memory
    return {unit: min(max(percent / 100, 0.0), 1.0) for unit, percent in percents.items()}


def format_limiter(code: str) -> str:
    """Return the label of a unit, "latency" or "launch", with the article that it needs in a sentence."""
    if code not in UNIT_LABELS:
        return {"launch": "launch cost", "latency": "latency"}[code]
    return UNIT_LABELS[code] if code in ("dram", "l2", "l1", "lsu", "issue") else f"the {UNIT_LABELS[code]}"


def _is_close(a: float, b: float) -> bool:
    """Whether `a` and `b` are equal within the noise between two replay passes."""
    return abs(a - b) <= 0.04 * max(a, b)
