"""Choose the launches that represent a timing run's top kernels, and attribute its time to them."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

from cutlt_ncu.collect.autotuning import remove_autotuning
from cutlt_ncu.collect.kernel_filter import build_signature_regex
from cutlt_ncu.collect.timing import TimedLaunch, number_invocations
from cutlt_ncu.errors import InputError
from cutlt_ncu.model import Launch
from cutlt_ncu.model.kernel_name import match_signatures
from cutlt_ncu.model.run_record import KernelTotal, LaunchShare
from cutlt_ncu.text import sanitize_text

DURATION_TOLERANCE = 0.1  # a launch this near the median duration represents it as well


@dataclass(frozen=True)
class TopPlan:
    """ncu takes one name filter and one invocation filter, so it profiles their cross product."""

    signatures: tuple[str, ...]
    mangled_names: tuple[str, ...]
    invocations: tuple[int, ...]
    skip_count: int  # launches of these kernels to skip; ncu accepts it only without `invocations`
    launches_by_signature: dict[str, list[TimedLaunch]]  # of the whole run, largest total time first
    autotuning_launch_count: int

    @property
    def totals(self) -> tuple[KernelTotal, ...]:
        return tuple(
            KernelTotal(signature, len(launches), _sum_durations(launches))
            for signature, launches in self.launches_by_signature.items()
        )


def plan_top_launches(
    timed: Sequence[TimedLaunch], top_count: int, kernel_regex: str | None, launch_cap: int
) -> TopPlan:
    steady = remove_autotuning(timed)
    by_signature: dict[str, list[TimedLaunch]] = defaultdict(list)
    for launch in steady:
        by_signature[launch.signature].append(launch)
    by_signature = dict(sorted(by_signature.items(), key=lambda item: -_sum_durations(item[1])))
    pattern = re.compile(build_signature_regex(kernel_regex))
    signatures = tuple(filter(pattern.search, by_signature))[:top_count]
    if not signatures:
        names = ", ".join(sanitize_text(signature, 60) for signature in list(by_signature)[:8])
        raise InputError(f"--kernel matches none of the program's kernels: {names}")

    numbers = number_invocations(timed)
    invocations: set[int] = set()
    chosen_indices = []
    for signature in signatures:
        target = _find_weighted_median(by_signature[signature])
        candidates = [
            index
            for index, launch in enumerate(timed)
            if launch.configuration == target.configuration
            and abs(launch.duration_ns - target.duration_ns) <= DURATION_TOLERANCE * target.duration_ns
        ]
        # An early invocation is the most likely to recur in the second run.
        chosen_indices.append(min(candidates, key=lambda i: (numbers[i] not in invocations, numbers[i])))
        invocations.add(numbers[chosen_indices[-1]])
    # If the launch cap would end the run before the last chosen launch, profile the launches just before it.
    preceding = [index for index in range(max(chosen_indices) + 1) if timed[index].signature in signatures]
    exceeds_cap = sum(numbers[index] in invocations for index in preceding) > launch_cap
    return TopPlan(
        signatures=signatures,
        mangled_names=tuple(timed[index].mangled_name for index in chosen_indices),
        invocations=() if exceeds_cap else tuple(sorted(invocations)),
        skip_count=len(preceding) - launch_cap if exceeds_cap else 0,
        launches_by_signature=by_signature,
        autotuning_launch_count=len(timed) - len(steady),
    )


def adopt_signatures(plan: TopPlan, profiled: Sequence[Launch]) -> TopPlan:
    """Spell the plan's signatures as the report does, since nsys and ncu demangle differently."""
    matches = match_signatures(plan.signatures, {launch.signature for launch in profiled})
    launches_by_signature: dict[str, list[TimedLaunch]] = defaultdict(list)
    for signature, launches in plan.launches_by_signature.items():
        launches_by_signature[matches.get(signature, signature)] += launches
    return replace(
        plan,
        signatures=tuple(dict.fromkeys(matches.get(signature, signature) for signature in plan.signatures)),
        launches_by_signature=launches_by_signature,
    )


def attribute_shares(plan: TopPlan, profiled: Sequence[Launch]) -> tuple[LaunchShare, ...]:
    """Assign each timed launch to the profiled launch of its kernel with the nearest grid and duration."""
    assigned: dict[int, list[TimedLaunch]] = defaultdict(list)
    for signature in plan.signatures:
        candidates = [launch for launch in profiled if launch.signature == signature]
        for timed in plan.launches_by_signature[signature] if candidates else ():
            assigned[min(candidates, key=lambda launch: _compute_distance(timed, launch)).index].append(timed)
    return tuple(
        LaunchShare(index, len(launches), _sum_durations(launches))
        for index, launches in sorted(assigned.items())
    )


def _compute_distance(timed: TimedLaunch, profiled: Launch) -> tuple[bool, float]:
    ratio = (profiled.metrics.get("duration", 0) + 1) / (timed.duration_ns + 1)
    return (profiled.grid, profiled.block) != (timed.grid, timed.block), abs(math.log(ratio))


def _find_weighted_median(launches: Sequence[TimedLaunch]) -> TimedLaunch:
    """Half of the total time is in launches at least as long as the result."""
    ordered = sorted(launches, key=lambda launch: -launch.duration_ns)
    half_ns = _sum_durations(ordered) / 2
    sums = accumulate(launch.duration_ns for launch in ordered)
    return next(launch for launch, sum_ns in zip(ordered, sums, strict=True) if sum_ns >= half_ns)


def _sum_durations(launches: Sequence[TimedLaunch]) -> float:
    return sum(launch.duration_ns for launch in launches)
