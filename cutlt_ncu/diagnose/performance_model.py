"""The performance model that estimates every fix's speedup.

A kernel's time has two parts that overlap imperfectly: the time that its busiest unit needs at a
realistic share of peak, and latency that its warps fail to hide. A fix takes work out of some units
and time out of some stalls, or adds warps or SMs; the model says how long the kernel then takes.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from cutlt_ncu.diagnose.launch_metrics import LaunchMetrics
from cutlt_ncu.hardware import stalls, units

WARP_SCALING_EXPONENT = 0.8  # n times the warps hide latency n**0.8 times better, as they also contend
MAX_LOAD = 0.97  # the highest utilization that any unit reaches


@dataclass(frozen=True)
class FixEffect:
    """A fix's effect. `units` and `stalls` map to the remaining fraction, which defaults to 1."""

    units: Mapping[str, float] = field(default_factory=dict)
    stalls: Mapping[str, float] = field(default_factory=dict)
    warps: float = 1.0  # factor on the warps in flight
    fills_sms: bool = False  # no SM is left without a block
    # Whether the fractions are one typical step of a repeatable fix, rather than counted waste.
    open_ended: bool = False

    def __or__(self, other: FixEffect) -> FixEffect:
        """Combine two fixes. Where both affect a unit or stall, the larger reduction applies."""
        return FixEffect(
            _merge_minimum(self.units, other.units),
            _merge_minimum(self.stalls, other.stalls),
            max(self.warps, other.warps),
            self.fills_sms or other.fills_sms,
            self.open_ended or other.open_ended,
        )


def _merge_minimum(a: Mapping[str, float], b: Mapping[str, float]) -> dict[str, float]:
    return {key: min(a.get(key, 1.0), b.get(key, 1.0)) for key in {*a, *b}}


def scale_all(share: float, names: Iterable[str]) -> dict[str, float]:
    return dict.fromkeys(names, share)


def reduce_instructions(remaining: float, pipes: Iterable[str] = ()) -> FixEffect:
    """Only this share of the instructions is left to issue, and as much of these pipes' work."""
    return FixEffect(scale_all(remaining, ("issue", *pipes)), scale_all(remaining, ("execute", "math_queue")))


@dataclass(frozen=True)
class SpeedupEstimate:
    speedup: float
    limit: str  # a unit, "latency" or "launch"
    headroom: float  # how much faster still the kernel would be with that unit's latency all hidden


def estimate_speedup(kernel: LaunchMetrics, effect: FixEffect) -> SpeedupEstimate:
    """Return the model's speedup for `effect`, before calibration.py corrects it."""
    launch, ceiling = _get_launch_share(kernel), units.ATTAINABLE_LOAD

    # The time that each unit needs, as a share of today's. SM units work only on SMs that have a block.
    before, after = {}, {}
    for unit, load in kernel.loads.items():
        fill = 1.0 if unit in units.DEVICE_UNITS else max(kernel.sm_coverage, load)
        reached = max(ceiling, load / fill)
        before[unit] = load / fill / reached
        spread = fill if effect.fills_sms else 1.0
        after[unit] = before[unit] * _get_remaining(effect.units, unit) * spread
    limit = max(after, key=after.__getitem__)
    if not kernel.all_units_measured:
        # A unit that the file leaves out is not idle: take it to be half as busy as the busiest.
        after[limit] = max(after[limit], kernel.max_load / 2 / ceiling)
    body = max(1 - launch, *before.values(), 1e-9)
    bound, new_bound = _combine_unit_times(before) / body, _combine_unit_times(after) / body

    # A saturated unit masks latency that shows once the unit is relieved.
    masked = 0.5 * (1 - kernel.sum_stalls(*stalls.QUEUE_STALLS)) * (1 - kernel.sum_stalls("other") / 2)
    latency = max(math.sqrt(max(0.0, 1 - bound**2)), masked)
    new_latency = latency * _compute_remaining_latency(kernel, effect)
    overlapped = math.hypot(new_bound, new_latency) / math.hypot(bound, latency)
    time = min(1.0, max(launch + (1 - launch) * overlapped, after[limit], 1e-3))

    floor = max(after[limit], launch, 1e-3)
    if launch > time / 2:
        limit = "launch"
    elif after[limit] < 0.6 * time:
        limit = "latency"
    return SpeedupEstimate(1 / time, limit, max(1.0, time / floor))


def compute_max_speedup(kernel: LaunchMetrics, effect: FixEffect) -> float:
    """Return the speedup at which a unit that the fix does not relieve reaches its peak."""
    exponent = 3 if effect.open_ended else 1  # three more steps of a repeatable fix
    loads = (load * _get_remaining(effect.units, unit) ** exponent for unit, load in kernel.loads.items())
    return max(1.0, MAX_LOAD / max(*loads, _get_launch_share(kernel), 1e-3))


def compute_headroom(kernel: LaunchMetrics) -> float:
    """Return the speedup at which DRAM, a math pipe or the launch overhead would limit the kernel."""
    load = max(
        kernel.get_max_load("dram", *units.MATH_PIPES),
        0.6 * kernel.get_max_load("issue", "sm"),  # some of the instructions are avoidable
        _get_launch_share(kernel),
        0.1,
    )
    return max(1.0, units.ATTAINABLE_LOAD / load)


def _get_launch_share(kernel: LaunchMetrics) -> float:
    return min(1.0, units.LAUNCH_OVERHEAD_NS / (kernel.get("duration") or math.inf))


def _combine_unit_times(times: Mapping[str, float]) -> float:
    """The busiest unit's time, stretched where another part of the chip is nearly as busy."""
    parts = (units.DEVICE_UNITS, ("l1", "lsu"), units.SM_PIPES)
    return float(sum(max(times.get(unit, 0.0) for unit in part) ** 6 for part in parts) ** (1 / 6))


def _get_remaining(shares: Mapping[str, float], key: str) -> float:
    default = shares.get("l1", 1.0) if key == "memory" else 1.0  # an unidentified memory unit is usually L1
    return min(1.0, max(0.0, shares.get(key, default)))


def _compute_remaining_latency(kernel: LaunchMetrics, effect: FixEffect) -> float:
    remaining = {name: _get_remaining(effect.stalls, name) for name in stalls.STALL_CLASSES}
    if "other" not in effect.stalls:
        remaining["other"] = sum(remaining[s] for s in ("execute", "shared", "shared_queue", "global")) / 4
    # Warps at a barrier wait for the slowest one, so that wait shrinks with the others.
    rest = {name: share for name, share in kernel.stalls.items() if name != "barrier"}
    if (rest_total := sum(rest.values())) > 0:
        remaining["barrier"] *= sum(share * remaining[name] for name, share in rest.items()) / rest_total
    hidden = max(effect.warps, 1.0) ** WARP_SCALING_EXPONENT
    spread = 1 / kernel.sm_coverage if effect.fills_sms else 1.0
    return sum(
        share * remaining[name] / (spread if name in stalls.QUEUE_STALLS else hidden)
        for name, share in kernel.stalls.items()
    )
