"""The decision tree: which class of bottleneck a kernel has, and the numbers that decide it."""

from __future__ import annotations

from dataclasses import dataclass

from cutlt_ncu.diagnose.launch_metrics import LaunchMetrics
from cutlt_ncu.hardware import stalls
from cutlt_ncu.hardware.units import HIGH_LOAD, SATURATED_LOAD, format_limiter
from cutlt_ncu.model import Bottleneck, Confidence, Message

TIE_MARGIN = 0.05  # units whose loads differ by less are joint limiters
MARGIN = 0.03  # a load this close to its threshold lowers the confidence

_CLASSES: dict[str, Bottleneck] = {
    "dram": "DRAM_MEMORY_BOUND",
    "l2": "L2_BOUND",
    "l1": "L1_PRESSURE_BOUND",
    "lsu": "L1_PRESSURE_BOUND",
    "tex": "L1_PRESSURE_BOUND",
}


@dataclass(frozen=True)
class BottleneckClassification:
    bottleneck: Bottleneck
    confidence: Confidence
    path: tuple[Message, ...]
    missing: tuple[str, ...]


def classify_bottleneck(kernel: LaunchMetrics) -> BottleneckClassification:
    missing = _list_missing_metrics(kernel)
    bottleneck, path, is_decisive = _walk_decision_tree(kernel)
    confidence: Confidence = "high" if is_decisive and not missing else "medium"
    if (
        bottleneck == "UNKNOWN"
        or not kernel.all_units_measured
        or (len(missing) > 1 and (not is_decisive or len(missing) > 2))
    ):
        confidence = "low"
    return BottleneckClassification(bottleneck, confidence, path, missing)


def _list_missing_metrics(kernel: LaunchMetrics) -> tuple[str, ...]:
    present = {
        "throughput": kernel.all_units_measured,
        "stall reasons": kernel.sum_stalls("other") < 0.25,
        "instruction mix": bool(kernel.mix),
        "access patterns": kernel.has_access_patterns,
        "occupancy": "theoretical_occupancy" in kernel.metrics,
    }
    return tuple(kind for kind, result in present.items() if not result)


def _walk_decision_tree(kernel: LaunchMetrics) -> tuple[Bottleneck, tuple[Message, ...], bool]:
    ranked = sorted(kernel.loads.items(), key=lambda item: -item[1])
    if not ranked:
        return "UNKNOWN", (Message("diagnose.no_throughput"),), False
    unit, load = ranked[0]
    bottleneck = _get_bottleneck_class(unit)
    second_unit, second_load = next(
        ((u, x) for u, x in ranked if _get_bottleneck_class(u) != bottleneck and u != "memory"), (None, 0.0)
    )

    path: tuple[Message, ...]
    if unit == "memory" and load >= HIGH_LOAD:
        return "UNKNOWN", (Message("diagnose.unidentified_memory_unit", load=load),), False
    if load >= HIGH_LOAD:
        path = (Message("diagnose.top_unit", unit=format_limiter(unit), load=load),)
        if second_unit is None:
            return (
                bottleneck if load >= SATURATED_LOAD else "UNKNOWN",
                (*path, Message("diagnose.other_units_missing")),
                False,
            )
        # L2 passes on all of DRAM's traffic, so those two rise together.
        if load - second_load < TIE_MARGIN and not (
            load >= SATURATED_LOAD and {unit, second_unit} == {"dram", "l2"}
        ):
            return (
                "MIXED_BOUND",
                (*path, Message("diagnose.tied_unit", unit=format_limiter(second_unit), load=second_load)),
                load >= SATURATED_LOAD,
            )
        return (
            bottleneck,
            (*path, Message("diagnose.second_unit", unit=format_limiter(second_unit), load=second_load)),
            load >= SATURATED_LOAD,
        )

    is_partial = not kernel.all_units_measured
    path = (Message("diagnose.low_throughput", unit=format_limiter(unit), load=load, is_partial=is_partial),)
    if "sm" not in kernel.metrics or not {"dram", "memory"} & kernel.metrics.keys():
        return "UNKNOWN", (*path, Message("diagnose.other_units_missing")), False
    is_decisive = load < HIGH_LOAD - MARGIN
    if kernel.sm_coverage < 0.7:
        return (
            "OCCUPANCY_BOUND",
            (*path, Message("diagnose.sm_coverage", fraction=kernel.sm_coverage)),
            is_decisive,
        )
    occupancy = kernel.get("achieved_occupancy", kernel.get("theoretical_occupancy"))
    if occupancy is not None and occupancy < 35:
        return (
            "OCCUPANCY_BOUND",
            (*path, Message("diagnose.occupancy", percent=occupancy, is_low=True)),
            is_decisive,
        )
    if occupancy is not None:
        path += (Message("diagnose.occupancy", percent=occupancy, is_low=False),)
    name, share = max(kernel.stalls.items(), key=lambda item: item[1])
    if name != "other":
        path += (Message("diagnose.top_stall", term=stalls.STALL_CLASSES[name].term, share=share),)
    return "LATENCY_BOUND", path, is_decisive


def _get_bottleneck_class(unit: str) -> Bottleneck:
    return _CLASSES.get(unit, "COMPUTE_BOUND")
