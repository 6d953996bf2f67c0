"""Run every rule, rank the candidates, and select the findings."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import or_

from cutlt_ncu.diagnose import calibration, performance_model, ranking
from cutlt_ncu.diagnose.candidate import FindingCandidate
from cutlt_ncu.diagnose.causes import load_rules
from cutlt_ncu.diagnose.launch_metrics import LaunchMetrics
from cutlt_ncu.diagnose.performance_model import FixEffect
from cutlt_ncu.hardware.units import format_limiter
from cutlt_ncu.model import Finding
from cutlt_ncu.model.analysis import MIN_SPEEDUP

MINOR_SPEEDUP = 1.15  # a lower estimate is within the model's error
MIN_RELATIVE_PRIORITY = 0.15
MAIN_FINDING_COUNT = 3  # later findings must reach MINOR_SPEEDUP
# The model gives nothing to a fix that another limiter masks. A class's usual fixes are broader changes
# than their rules describe, so they gain at least the kernel's headroom to this power.
USUAL_FIX_EXPONENT = 0.12
OTHER_FIX_EXPONENT = 0.1  # for other inferred fixes; counted waste is worth only what it counts
_STALL_CAUSES = ("memory_latency", "barrier")  # their evidence is a stall reason
DOMINANT_SPEEDUP = 2.0  # a cause with this speedup explains its symptoms


@dataclass(frozen=True)
class RankedCandidate:
    cause: str
    candidate: FindingCandidate
    inputs: calibration.EstimateInputs | None = None  # None if the file allows no estimate

    @property
    def speedup(self) -> float | None:
        return self.inputs and calibration.calibrate_speedup(self.inputs)


def rank_candidates(kernel: LaunchMetrics, *, can_estimate: bool) -> list[RankedCandidate]:
    """Return every rule's candidate, the most promising first."""
    candidates = {
        cause: candidate
        for cause, detect_candidate in load_rules().items()
        if (candidate := detect_candidate(kernel))
    }
    if not can_estimate:
        return _rank_without_estimates(kernel, candidates)
    headroom = performance_model.compute_headroom(kernel)
    speedups, likelihoods, priorities = {}, {}, {}
    for cause, candidate in candidates.items():
        speedups[cause] = performance_model.estimate_speedup(kernel, candidate.effect).speedup
        if ranking.is_usual_fix(kernel.kernel_class, cause):
            speedups[cause] = max(speedups[cause], headroom**USUAL_FIX_EXPONENT)
        elif not candidate.is_counted and speedups[cause] > 1.005:
            speedups[cause] = max(speedups[cause], headroom**OTHER_FIX_EXPONENT)
        likelihoods[cause] = ranking.get_likelihood(kernel.kernel_class, cause, candidate)
        priorities[cause] = ranking.compute_priority(likelihoods[cause], speedups[cause])
    max_priority = max([*priorities.values(), 1e-9])
    return [
        RankedCandidate(
            cause,
            candidates[cause],
            calibration.EstimateInputs(
                speedups[cause],
                performance_model.compute_max_speedup(kernel, candidates[cause].effect),
                headroom,
                likelihoods[cause],
                priorities[cause] / max_priority,
            ),
        )
        for cause in sorted(candidates, key=lambda cause: -priorities[cause])
    ]


def _rank_without_estimates(
    kernel: LaunchMetrics, candidates: Mapping[str, FindingCandidate]
) -> list[RankedCandidate]:
    """Keep counted waste and measured stalls, in order of likelihood times the fraction that is wasted."""
    priorities = {}
    for cause, candidate in candidates.items():
        effect = candidate.effect
        wasted = 1 - min([*effect.units.values(), 1 / effect.warps])
        if not candidate.is_counted:
            wasted = kernel.sum_stalls(*effect.stalls.keys() & {"global", "barrier"}) * (
                cause in _STALL_CAUSES
            )
        if wasted >= 0.2:
            priorities[cause] = wasted * ranking.get_likelihood(kernel.kernel_class, cause, candidate)
    ranked = sorted(priorities, key=lambda cause: -priorities[cause])
    return [RankedCandidate(cause, candidates[cause]) for cause in ranked]


def select_candidates(ranked: Sequence[RankedCandidate], *, is_saturated: bool) -> list[RankedCandidate]:
    """`is_saturated` means that DRAM or a math pipe is near its peak, so that minor gains are unlikely."""
    selected: list[RankedCandidate] = []
    for item in ranked:
        if item.inputs and item.speedup:
            is_main = len(selected) < MAIN_FINDING_COUNT and not is_saturated
            if item.speedup < (MIN_SPEEDUP if is_main else MINOR_SPEEDUP):
                continue
            if item.inputs.relative_priority < MIN_RELATIVE_PRIORITY:
                continue
        if not any(
            item.cause in other.candidate.symptoms and (other.speedup or 1) >= DOMINANT_SPEEDUP
            for other in selected
        ):
            selected.append(item)
    return selected


def combine_effects(selected: Sequence[RankedCandidate]) -> FixEffect:
    """Return the main findings' fixes as one change."""
    return reduce(or_, (item.candidate.effect for item in selected[:MAIN_FINDING_COUNT]), FixEffect())


def build_finding(kernel: LaunchMetrics, item: RankedCandidate) -> Finding:
    candidate, speedup = item.candidate, item.speedup
    bounds = limit = None
    if speedup and item.inputs:
        low, high = calibration.compute_interval(speedup)
        low = low if kernel.all_units_measured else min(low, 1.0)  # a missing unit may be the limiter
        high = min(high, max(item.inputs.max_speedup, speedup * MINOR_SPEEDUP))
        speedup, bounds = round(speedup, 2), (math.floor(low * 100) / 100, math.ceil(high * 100) / 100)
        limit = format_limiter(performance_model.estimate_speedup(kernel, candidate.effect).limit)
    hotspot = candidate.hotspot or ""
    return Finding(
        cause=item.cause,
        detail=candidate.detail,
        evidence=kernel.build_evidence(*candidate.signals),
        speedup=speedup,
        speedup_range=bounds,
        location=(hotspot == "load_stalls" and kernel.sass.stalling_load)
        or kernel.launch.hotspots.get(hotspot),
        change=candidate.fix,
        next_limit=limit,
        basis=ranking.get_basis(kernel.kernel_class, item.cause, candidate),
    )
