"""Compare two timelines with the pairing and the gate of ncu profiles, and compare their spans."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace

from cutlt_ncu.comparison import add_input_facts, compare_entries, iter_pairing_warnings
from cutlt_ncu.comparison.conditions import (
    find_input_conditions,
    find_kernel_conditions,
    has_changed_launch_count,
)
from cutlt_ncu.comparison.gate import GatePolicy, evaluate_gate
from cutlt_ncu.comparison.whole_run import compare_recounted_by_total
from cutlt_ncu.errors import InputError
from cutlt_ncu.model import Analysis, Comparison, Diagnosis, Message, Resources
from cutlt_ncu.model.comparison import TimelineChange
from cutlt_ncu.model.timeline import TimelineAnalysis


def compare_timelines(
    before: Analysis, after: Analysis, policy: GatePolicy | None, *, is_filtered: bool = False
) -> Comparison:
    """The total is the summed kernel time. `is_filtered` means `--kernel`, which the span cannot follow."""
    if not before.timeline or not after.timeline:
        raise InputError(
            f"Only {'BEFORE' if before.timeline else 'AFTER'} is a timeline. ncu serializes launches and "
            "flushes caches, so its times are not comparable.\nPass two timelines or two ncu profiles."
        )
    change = TimelineChange(
        before.timeline, after.timeline, _get_span_ns(before.timeline), _get_span_ns(after.timeline)
    )
    before = replace(before, kernels=_build_entries(before.timeline))
    after = replace(after, kernels=_build_entries(after.timeline))
    if not before.kernels or not after.kernels:
        raise InputError(f"{'AFTER' if before.kernels else 'BEFORE'} has no kernel launch to compare.")
    comparison = compare_recounted_by_total(compare_entries(before.kernels, after.kernels, False))
    input_conditions = list(find_input_conditions(before, after, comparison.pairs))
    kernel_conditions = list(find_kernel_conditions(comparison, after))

    gate = None
    if policy:
        # The span follows the iteration count, which is unknown where launch counts differ.
        gates_span = not is_filtered and not any(map(has_changed_launch_count, comparison.pairs))
        regressions = []
        if gates_span and policy.is_slower(change.before_span_ns, change.after_span_ns):
            regressions = [
                Message("comparison.span_slower", before=change.before_span_ns, after=change.after_span_ns)
            ]
        gate = evaluate_gate(comparison, policy, input_conditions, kernel_conditions, regressions=regressions)
    comparison = replace(comparison, total_scope="whole_run", gate=gate, timeline=change)
    renames = (
        warning for warning in iter_pairing_warnings(comparison) if warning.code == "comparison.renamed"
    )
    return add_input_facts(
        comparison, before, after, policy, (*input_conditions, *kernel_conditions), renames
    )


def _get_span_ns(timeline: TimelineAnalysis) -> float | None:
    """The busiest device's steady state, scaled to include the iterations that start-up contains."""
    device = max(timeline.devices, key=lambda device: device.whole.busy_ns, default=None)
    if device is None:
        return None
    return device.steady.span_ns * max(device.whole.kernel_ns, 1) / max(device.steady.kernel_ns, 1)


def _build_entries(timeline: TimelineAnalysis) -> tuple[Diagnosis, ...]:
    """One entry per signature, file and device. It has a grid if all its launches share one."""
    devices = {(device.file, device.id): device for device in timeline.devices}
    entries = []
    for kernel in timeline.kernels:
        by_device = defaultdict(list)
        for statistics in kernel.configurations:
            by_device[statistics.file, statistics.device_id].append(statistics)
        for (file, device_id), group in by_device.items():
            device = None if device_id is None else devices.get((file, device_id))
            shapes = {(statistics.grid, statistics.block) for statistics in group}
            grid, block = shapes.pop() if len(shapes) == 1 else (None, None)
            bounds = [bound for s in group for bound in (s.min_ns, s.max_ns) if bound is not None]
            launches, total_ns = sum(s.launches for s in group), max(1, sum(s.total_ns for s in group))
            entries.append(
                Diagnosis(
                    name=kernel.label,
                    language="cuda",
                    file=file,
                    measured=True,
                    resources=Resources(),
                    signature=kernel.signature,
                    grid=grid,
                    block=block,
                    launches=launches,
                    duration_ns=total_ns / launches,
                    total_ns=total_ns,
                    duration_range_ns=(min(bounds), max(bounds)) if bounds else None,
                    device_id=device_id,
                    gpu=device.name if device else None,
                    metrics={"sm_count": device.sm_count} if device and device.sm_count else {},
                )
            )
    return tuple(entries)
