"""The CI gate: whether a pair or the total is slower than a threshold."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from cutlt_ncu.comparison.changes import compute_work_ratios
from cutlt_ncu.comparison.conditions import (
    DetectedCondition,
    has_changed_launch_count,
    is_truncated,
    list_replicas,
)
from cutlt_ncu.comparison.entries import count_launches, get_display_name, get_mean_ns, label_entries
from cutlt_ncu.model import Analysis, Comparison, Diagnosis, Message, Pair
from cutlt_ncu.model.comparison import Gate, GateCondition

MIN_GATED_NS = 5000  # below this, launch overhead and timer noise exceed any useful threshold


@dataclass(frozen=True)
class GatePolicy:
    threshold_percent: float
    allowed: Collection[GateCondition] = ()
    total_only: bool = False

    def is_slower(self, before_ns: float | None, after_ns: float | None) -> bool:
        if not before_ns or not after_ns or after_ns < MIN_GATED_NS:
            return False
        return 100 * (after_ns / before_ns - 1) > self.threshold_percent + 1e-9


def evaluate_gate(
    comparison: Comparison,
    policy: GatePolicy,
    input_conditions: Sequence[DetectedCondition],
    kernel_conditions: Sequence[DetectedCondition],
    extra_pairs: Sequence[Pair] = (),
    uncertain_pairs: Sequence[Pair] = (),
    regressions: Sequence[Message] = (),
) -> Gate:
    """An input condition overrides a regression, which overrides a kernel condition.

    `extra_pairs` are gated but not part of the total. `uncertain_pairs` have an unknown launch count.
    `regressions` were found outside the kernels.
    """
    input_reasons, kernel_reasons = (
        [message for condition, message in conditions if condition not in policy.allowed]
        for conditions in (input_conditions, kernel_conditions)
    )
    if untimed := [entry for entry in _iter_entries(comparison) if get_mean_ns(entry) is None]:
        kernel_reasons.insert(0, Message("comparison.no_duration", names=label_entries(untimed)))
    if input_reasons:
        return Gate("inconclusive", policy.threshold_percent, (*input_reasons, *kernel_reasons))

    pairs = [
        pair
        for pair in comparison.pairs
        if pair not in uncertain_pairs
        and ("launch-count" in policy.allowed or not has_changed_launch_count(pair))
    ]
    # More iterations also increase every total, so only the means show a regression then.
    has_more_iterations = "launch-count" not in policy.allowed and any(
        has_changed_launch_count(pair) and count_launches(pair.after) > count_launches(pair.before)
        for pair in comparison.pairs
    )
    if has_more_iterations:
        pairs = [pair for pair in pairs if pair.basis == "mean"]
    elif not untimed:
        regressions = [*regressions, *_iter_total_regressions(comparison, policy, pairs)]
    regressions = list(regressions)
    if not policy.total_only:
        slower = [p for p in (*pairs, *extra_pairs) if policy.is_slower(p.before_ns, p.after_ns)]
        slower.sort(key=lambda pair: pair.speedup or 0)
        regressions += [
            Message(
                "comparison.pair_slower", name=get_display_name(p.after), before=p.before_ns, after=p.after_ns
            )
            for p in slower
        ]
    if regressions:
        return Gate("failed", policy.threshold_percent, tuple(dict.fromkeys(regressions)))
    return Gate(
        "inconclusive" if kernel_reasons else "passed", policy.threshold_percent, tuple(kernel_reasons)
    )


def _iter_entries(comparison: Comparison) -> Iterator[Diagnosis]:
    yield from (entry for pair in comparison.pairs for entry in (pair.before, pair.after))
    yield from (*comparison.only_before, *comparison.only_after)


def _iter_total_regressions(
    comparison: Comparison, policy: GatePolicy, pairs: Sequence[Pair]
) -> Iterator[Message]:
    """Check the total, then the subtotal of restructured kernels, which unchanged kernels would dilute."""
    replicas = list_replicas(comparison)
    removed, added = (
        [entry for entry in side if entry not in replicas]
        for side in (comparison.only_before, comparison.only_after)
    )
    # A pair that is left out of `pairs` counts as unchanged.
    gated = set(map(id, pairs))
    excluded_ns = sum(pair.before.total_ns or 0 for pair in comparison.pairs if id(pair) not in gated)
    before_ns, after_ns = (time_ns + excluded_ns for time_ns in _sum_times(pairs, removed, added))
    if policy.is_slower(before_ns, after_ns):
        yield Message("comparison.total_slower", before=before_ns, after=after_ns)
    elif added and not policy.total_only and (removed or any(p.match != "configuration" for p in pairs)):
        # A pair that became faster may have moved work into the added kernels.
        changed = [
            p for p in pairs if p.match != "configuration" or policy.is_slower(p.after_ns, p.before_ns)
        ]
        before_ns, after_ns = _sum_times(changed, removed, added)
        if policy.is_slower(before_ns, after_ns):
            yield Message(
                "comparison.subtotal_slower", names=label_entries(added), before=before_ns, after=after_ns
            )


def _sum_times(
    pairs: Sequence[Pair], removed: Sequence[Diagnosis], added: Sequence[Diagnosis]
) -> tuple[float, float]:
    """The before and after totals. A pair that is compared by its mean is weighted by its earlier count."""
    before_ns = sum(entry.total_ns or 0 for entry in (*removed, *(pair.before for pair in pairs)))
    after_ns = sum((pair.before.total_ns or 0) / (pair.speedup or 1) for pair in pairs)
    return before_ns, after_ns + sum(entry.total_ns or 0 for entry in added)


def _estimate_work_ratio(pair: Pair) -> float:
    """The after / before ratio of work. Without instruction and byte counts, fewer threads may be a chunk."""
    if compute_work_ratios(pair.before, pair.after):
        return pair.work_ratio or 1
    if not (pair.before.grid and pair.after.grid):
        return 1
    before_threads, after_threads = (
        math.prod((*(entry.grid or ()), *(entry.block or ()))) for entry in (pair.before, pair.after)
    )
    return after_threads / before_threads if 0 < after_threads < before_threads else 1


def find_uncertain_entries(
    comparison: Comparison, before: Analysis, after: Analysis, policy: GatePolicy
) -> tuple[list[Pair], list[Diagnosis]]:
    """The pairs and added entries whose result depends on launches that `profile` did not sample."""
    changed = [pair for pair in comparison.pairs if pair.match != "configuration"]
    pairs = []
    for pair in comparison.pairs:
        before_truncated, after_truncated = is_truncated(pair.before, before), is_truncated(pair.after, after)
        if policy.is_slower(pair.before_ns, pair.after_ns):
            # Fewer, larger launches: the earlier total is only a lower bound.
            is_merged = count_launches(pair.before) > count_launches(pair.after) or (pair.work_ratio or 1) > 1
            is_uncertain = before_truncated and is_merged and pair.match != "configuration"
        else:
            # More, smaller launches: the later total is only a lower bound.
            same_work_ns = (pair.after_ns or 0) / _estimate_work_ratio(pair)
            is_split = pair.basis == "total" and count_launches(pair.before) < count_launches(pair.after)
            is_uncertain = after_truncated and (is_split or policy.is_slower(pair.before_ns, same_work_ns))
        if is_uncertain:
            pairs.append(pair)
    # An added kernel is assumed to run in the same loop as the kernels that it replaces or accompanies.
    replaced = [*comparison.only_before, *(pair.before for pair in changed)] or before.kernels
    if any(count_launches(entry) > 1 for entry in replaced):
        return pairs, []
    return pairs, [entry for entry in comparison.only_after if is_truncated(entry, after)]
