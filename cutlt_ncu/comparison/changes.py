"""What changed between the two entries of a match."""

from __future__ import annotations

import math
from collections.abc import Iterator

from cutlt_ncu.comparison.entries import count_launches, get_mean_ns, sum_total_ns
from cutlt_ncu.comparison.pairing import EntryMatch
from cutlt_ncu.hardware.units import LAUNCH_OVERHEAD_NS
from cutlt_ncu.model import Diagnosis, Message, MetricChange, Pair
from cutlt_ncu.model.comparison import METRIC_LABELS

NOISE_PERCENT = 3  # a smaller change between single launches is not significant
CLOCK_TOLERANCE = 0.05
MAX_METRIC_CHANGES = 5
MIN_METRIC_RATIO = 1.15
# Another problem size: instructions and bytes both change by MIN_WORK_RATIO, and by similar factors.
MIN_WORK_RATIO = 1.8
MAX_WORK_RATIO_SPREAD = 2.5
MIN_OUTPUT_BYTES = 1e6  # fewer written bytes may be evictions, while the output stays in L2

_CONFLICT_SIGNALS = ("shared_load_conflicts", "shared_store_conflicts")


def build_pair(match: EntryMatch, per_launch: bool = False) -> Pair:
    """`per_launch` compares mean times even if the launch count changed with the configuration."""
    before, after, rule = match
    launch_ratio = count_launches(after) / count_launches(before)
    is_recounted = launch_ratio != 1 and rule != "configuration" and not per_launch
    use_total = is_recounted and not _is_iteration_change(before, after, launch_ratio)
    before_ns, after_ns = (sum_total_ns([e]) if use_total else get_mean_ns(e) for e in (before, after))
    speedup = before_ns / after_ns if before_ns and after_ns else None
    is_small_change = speedup is not None and max(speedup, 1 / speedup) < 1 + NOISE_PERCENT / 100
    before_causes, after_causes = ([finding.cause for finding in e.findings] for e in (before, after))
    # A finding counts as fixed or new only if the other side has the metrics that would show it.
    fixed = [c for c in before_causes if c not in after_causes and _covers_metrics(after, before)]
    appeared = [c for c in after_causes if c not in before_causes and _covers_metrics(before, after)]
    work_ratios = _find_work_ratios(before, after, launch_ratio if use_total else 1)
    warnings = [*before.warnings, *after.warnings, *_iter_warnings(match)]
    if work_ratios:
        instructions, traffic = work_ratios
        warnings.append(
            Message("comparison.work_differs", name=after.name, instructions=instructions, traffic=traffic)
        )
    changes = _list_metric_changes(before, after)
    shows_conflicts = any(
        change.label == METRIC_LABELS[s][0] for change in changes for s in _CONFLICT_SIGNALS
    )
    return Pair(
        before,
        after,
        match=rule,
        basis="total" if use_total else "mean",
        before_ns=before_ns,
        after_ns=after_ns,
        speedup=speedup,
        predicted=next((f for f in before.findings if not fixed or f.cause == fixed[0]), None),
        fixed=tuple(fixed),
        remaining=tuple(cause for cause in after_causes if cause in before_causes),
        appeared=tuple(appeared),
        changes=changes,
        within_spread=not use_total and _are_within_spread(before, after),
        within_noise=is_small_change and count_launches(before) == count_launches(after) == 1,
        same_gpu=not have_different_gpus(before, after),
        work_ratio=work_ratios[1] if work_ratios else None,
        warnings=tuple(dict.fromkeys(warnings)),
        notes=(Message("comparison.conflict_counters"),) if shows_conflicts else (),
    )


def have_different_gpus(before: Diagnosis, after: Diagnosis) -> bool:
    # A text export names only the architecture, which is not comparable with a product name.
    names = {entry.gpu for entry in (before, after) if entry.gpu}
    if len(names) == 2 and len({name.startswith("sm_") for name in names}) == 1:
        return True
    return any(
        first and second and first != second
        for first, second in (
            (before.metrics.get("sm_count"), after.metrics.get("sm_count")),
            (before.compute_capability, after.compute_capability),
        )
    )


def _covers_metrics(entry: Diagnosis, other: Diagnosis) -> bool:
    return set(entry.missing) <= set(other.missing)


def _are_within_spread(before: Diagnosis, after: Diagnosis) -> bool:
    """Whether the ranges of launch times overlap. A range wider than 2× is not measurement noise."""
    first, second = before.duration_range_ns, after.duration_range_ns
    if not first or not second or (first[0] == first[1] and second[0] == second[1]):
        return False
    is_narrow = all(high <= 2 * low for low, high in (first, second))
    return is_narrow and first[0] <= second[1] and second[0] <= first[1]


def _get_dram_bytes(entry: Diagnosis) -> float:
    counted = entry.metrics.get("dram_read_bytes", 0) + entry.metrics.get("dram_write_bytes", 0)
    return counted or entry.metrics.get("dram_rate", 0) * (entry.duration_ns or 0) / 1e9


def compute_work_ratios(before: Diagnosis, after: Diagnosis) -> list[float]:
    """The after / before ratios of instructions and DRAM bytes per launch; empty if one is unknown."""
    old, new = ((entry.metrics.get("instructions", 0), _get_dram_bytes(entry)) for entry in (before, after))
    return [second / first for first, second in zip(old, new, strict=True)] if all(old + new) else []


def _is_iteration_change(before: Diagnosis, after: Diagnosis, launch_ratio: float) -> bool:
    """Whether each launch still solves the same problem, which chunks or merged launches would not."""
    if not (ratios := compute_work_ratios(before, after)):
        return False
    instruction_change, byte_change = (abs(math.log(ratio)) for ratio in ratios)
    tolerance = math.log(MIN_METRIC_RATIO)
    written = [entry.metrics.get("dram_write_bytes", 0) for entry in (before, after)]
    # An optimization changes the instructions and the reads, but not the size of the output.
    has_equal_output = min(written) >= MIN_OUTPUT_BYTES and max(written) < MIN_METRIC_RATIO * min(written)
    # Merged passes over one output keep the bytes per launch, but the instructions only in total.
    total_change = abs(math.log(ratios[0] * launch_ratio))
    return (has_equal_output or byte_change < tolerance) and instruction_change < max(tolerance, total_change)


def _find_work_ratios(before: Diagnosis, after: Diagnosis, launch_ratio: float) -> tuple[float, float] | None:
    """The after / before ratios of instructions and DRAM bytes, if they indicate another problem size."""
    if not (ratios := compute_work_ratios(before, after)):
        return None
    instructions, traffic = (launch_ratio * ratio for ratio in ratios)
    low, high = sorted((instructions, traffic))
    is_severalfold = low >= MIN_WORK_RATIO or high <= 1 / MIN_WORK_RATIO
    return (instructions, traffic) if is_severalfold and high <= MAX_WORK_RATIO_SPREAD * low else None


def _list_metric_changes(before: Diagnosis, after: Diagnosis) -> tuple[MetricChange, ...]:
    """The counts that changed most, then the load of each side's busiest unit."""
    counts = [
        MetricChange(label, before.metrics[signal], after.metrics[signal], unit)
        for signal, (label, unit) in METRIC_LABELS.items()
        if signal in before.metrics and signal in after.metrics and _is_informative(signal, before, after)
    ]
    counts = [change for change in counts if _compute_log_ratio(change) > math.log(MIN_METRIC_RATIO)]
    counts.sort(key=_compute_log_ratio, reverse=True)
    old, new = ({load.unit: load for load in entry.units} for entry in (before, after))
    loads = [
        MetricChange(
            f"{old[unit].label[:1].upper()}{old[unit].label[1:]} load",
            100 * old[unit].load,
            100 * new[unit].load,
            "%",
        )
        for unit in dict.fromkeys(entry.units[0].unit for entry in (before, after) if entry.units)
        if unit in old and unit in new and abs(old[unit].load - new[unit].load) >= 0.03
    ]
    return (*counts[: MAX_METRIC_CHANGES - len(loads)], *loads)


def _is_informative(signal: str, before: Diagnosis, after: Diagnosis) -> bool:
    if signal in _CONFLICT_SIGNALS:  # the wavefront count is exact; these counters include arbitration
        return not all("shared_wavefronts" in entry.metrics for entry in (before, after))
    # DRAM traffic that is a small fraction of the kernel's time varies with the cache contents.
    return not signal.startswith("dram") or any(
        e.metrics.get("dram", 100) >= 10 and e.metrics[signal] >= 0.2 * e.metrics.get("dram_read_bytes", 0)
        for e in (before, after)
    )


def _compute_log_ratio(change: MetricChange) -> float:
    return abs(math.log((change.after + 1) / (change.before + 1)))


def _iter_warnings(match: EntryMatch) -> Iterator[Message]:
    before, after, rule = match
    if rule == "only_kernel":
        yield Message("comparison.unrelated_names", before=before.name, after=after.name)
    for signal, clock in (("sm_hz", "SM"), ("dram_hz", "DRAM")):
        before_hz, after_hz = before.metrics.get(signal), after.metrics.get(signal)
        if not before_hz or not after_hz or have_different_gpus(before, after):
            continue
        # ncu derives a clock from cycles and time, which differ by up to the launch overhead.
        error = LAUNCH_OVERHEAD_NS / min(before.duration_ns or math.inf, after.duration_ns or math.inf)
        if abs(math.log(before_hz / after_hz)) > CLOCK_TOLERANCE + error:
            before_ghz, after_ghz = round(before_hz / 1e9, 2), round(after_hz / 1e9, 2)
            yield Message("comparison.clocks_differ", clock=clock, before=before_ghz, after=after_ghz)
    if set(before.missing) != set(after.missing):
        yield Message("comparison.metrics_differ")
