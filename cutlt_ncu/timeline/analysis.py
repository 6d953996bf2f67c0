"""TimelineEvents → TimelineAnalysis, and the shares that a timeline gives to the entries of an ncu report."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from cutlt_ncu.errors import InputError
from cutlt_ncu.model import Analysis, Diagnosis, Message
from cutlt_ncu.model.kernel_name import match_signatures
from cutlt_ncu.model.timeline import LaunchStatistics, TimelineAnalysis, TimelineKernel
from cutlt_ncu.text import format_code_span
from cutlt_ncu.timeline.attribution import find_enclosing_range, sample_rows
from cutlt_ncu.timeline.device import DeviceActivity
from cutlt_ncu.timeline.events import (
    CORRELATION,
    END,
    KERNEL_KINDS,
    LABEL,
    TimelineEvents,
    classify_kernel,
    compute_durations,
    select_by_label,
)
from cutlt_ncu.timeline.findings import compute_speedup, diagnose_devices, select_active_devices
from cutlt_ncu.timeline.intervals import IntervalSet
from cutlt_ncu.timeline.names import build_profile_arguments, format_kernel_label, get_kernel_name
from cutlt_ncu.timeline.reading import read_run_record, read_timeline

MAX_ATTRIBUTED_KERNELS = 20
MAX_CLOCK_SKEW_NS = 10**9  # between the hosts of one run


def analyze_timelines(
    files: Sequence[str], kernel_pattern: re.Pattern[str] | None = None, optional_files: Collection[str] = ()
) -> Analysis:
    """Analyze `files` as the ranks of one run. `kernel_pattern` filters only the list of kernels.

    One of `optional_files` that is unreadable gives a warning, unless no file is readable.
    """
    timelines, errors = [], []
    for file in files:
        try:
            timelines.append(read_timeline(file))
        except InputError as error:
            if file not in optional_files:
                raise
            errors.append(error)
    if not timelines:
        raise errors[0]
    _check_concurrent(timelines)
    devices = [
        DeviceActivity(events, device_id)
        for events in timelines
        for device_id in {activity.device_id for activity in events.activities}
    ]
    devices.sort(key=lambda device: device.id)
    active_devices = select_active_devices(devices)
    bottleneck, findings = diagnose_devices(active_devices)

    all_kernels = build_kernels(entry for events in timelines for entry in _iter_statistics(events))
    kernels = filter_kernels(all_kernels, kernel_pattern)
    launchers = _find_launchers(timelines[0], [k.signature for k in kernels[:MAX_ATTRIBUTED_KERNELS]])
    kernels = [replace(kernel, launched_by=launchers.get(kernel.signature)) for kernel in kernels]
    launched = [kernel for kernel in all_kernels if kernel.kind != "graph"]
    timeline = TimelineAnalysis(
        bottleneck,
        kernel_launches=sum(kernel.launches for kernel in launched),
        kernel_ns=sum(kernel.total_ns for kernel in launched),
        devices=tuple(device.summary for device in devices),
        kernels=tuple(kernels),
        findings=findings,
    )
    if top_kernel := next((kernel for kernel in kernels if kernel.kind == "kernel"), None):
        timeline = replace(
            timeline,
            top_kernel=top_kernel,
            top_kernel_speedup=_compute_kernel_bound(active_devices, top_kernel.signature),
            profile_arguments=build_profile_arguments(top_kernel, [k.signature for k in all_kernels]),
        )
    records = {events.file: read_run_record(events) for events in timelines}
    warnings = [warning for _, file_warnings in records.values() for warning in file_warnings]
    warnings += [Message("timeline.incomplete_directory", reason=str(e).partition("\n")[0]) for e in errors]
    if len(launched) < len(all_kernels):
        warnings.append(Message("timeline.untraced_graphs"))
    notes = [Message("timeline.summary")] if any(events.summary for events in timelines) else []
    if any(events.activities and not events.has_calls for events in timelines):
        notes.append(Message("timeline.no_api_calls"))
    if len(timelines) > 1:
        notes.append(Message("timeline.several_files", count=len(timelines)))
    return Analysis(
        (),
        warnings=tuple(warnings),
        notes=tuple(notes),
        timeline=timeline,
        input_files=tuple("/dev/stdin" if file == "-" else file for file in files),
        run_records={file: record for file, (record, _) in records.items() if record},
    )


def _check_concurrent(timelines: Sequence[TimelineEvents]) -> None:
    """Raise InputError if one timeline's session started after another's last GPU activity."""
    sessions = [
        (events.epoch_ns, events.epoch_ns + int(events.gpu_events[:, END].max()), events.file)
        for events in timelines
        if events.epoch_ns
    ]
    if not sessions:
        return
    last_start, _, last_file = max(sessions)
    _, first_end, first_file = min(sessions, key=lambda session: session[1])
    if last_start > first_end + MAX_CLOCK_SKEW_NS:
        raise InputError(
            f"{format_code_span(first_file, 200)} and {format_code_span(last_file, 200)} are separate runs, "
            "not the ranks of one.\nPass one of them, or use `cutlt-ncu compare BEFORE AFTER`."
        )


def _iter_statistics(events: TimelineEvents) -> Iterator[tuple[str, LaunchStatistics]]:
    yield from events.summary
    if not len(rows := events.gpu_events):
        return
    labels, durations = np.ascontiguousarray(rows[:, LABEL]), compute_durations(rows)
    counts = np.bincount(labels)
    reductions = [np.full(len(counts), initial) for initial in (0, durations.max(), 0)]
    for function, reduction in zip((np.add, np.minimum, np.maximum), reductions, strict=True):
        function.at(reduction, labels, durations)
    for label, values in enumerate(np.column_stack([counts, *reductions]).tolist()):
        if (activity := events.activities[label]).kind in KERNEL_KINDS and values[0]:
            statistics = LaunchStatistics(
                events.file, activity.device_id, activity.grid, activity.block, *values
            )
            yield activity.signature, statistics


def build_kernels(configurations: Iterable[tuple[str, LaunchStatistics]]) -> list[TimelineKernel]:
    by_signature = defaultdict(list)
    for signature, statistics in configurations:
        by_signature[signature].append(statistics)
    totals = {signature: sum(c.total_ns for c in entries) for signature, entries in by_signature.items()}
    run_ns = sum(totals.values())
    return [
        TimelineKernel(
            name=get_kernel_name(signature),
            label=format_kernel_label(signature),
            signature=signature,
            kind=classify_kernel(signature),
            launches=sum(c.launches for c in entries),
            total_ns=totals[signature],
            share=totals[signature] / max(run_ns, 1),
            min_ns=min((c.min_ns for c in entries if c.min_ns is not None), default=None),
            max_ns=max((c.max_ns for c in entries if c.max_ns is not None), default=None),
            launched_by=None,
            configurations=tuple(sorted(entries, key=lambda c: -c.total_ns)),
        )
        for signature, entries in sorted(by_signature.items(), key=lambda item: (-totals[item[0]], item[0]))
    ]


def filter_kernels(kernels: list[TimelineKernel], pattern: re.Pattern[str] | None) -> list[TimelineKernel]:
    if pattern is None:
        return list(kernels)
    if matching := [k for k in kernels if any(map(pattern.search, (k.name, k.label, k.signature)))]:
        return matching
    names = ", ".join(format_code_span(name, 60) for name in list(dict.fromkeys(k.name for k in kernels))[:8])
    raise InputError(
        f"No kernel of the timeline matches --kernel {format_code_span(pattern.pattern)}.\n"
        f"Its top kernels: {names or 'none'}."
    )


def _find_launchers(events: TimelineEvents, signatures: Sequence[str]) -> dict[str, str | None]:
    if not len(events.ranges):
        return {}
    correlations = events.gpu_events[:, CORRELATION]
    correlated = events.gpu_events[(correlations > 0) & (correlations & 0xFFFFFFFF > 0)]
    launchers = {}
    for signature in signatures:
        if len(rows := select_by_label(correlated, [a.signature == signature for a in events.activities])):
            sample = sample_rows(rows, compute_durations(rows))
            calls = events.calls[np.isin(events.calls[:, CORRELATION], sample[:, CORRELATION])]
            launchers[signature] = find_enclosing_range(events, calls)
    return launchers


def _compute_kernel_bound(devices: Sequence[DeviceActivity], signature: str) -> float | None:
    """Return the speedup of the span if the kernel took no time."""
    unions = [IntervalSet.merge(d.select_rows(lambda a: a.signature == signature)) for d in devices]
    return compute_speedup(sum(d.summary.whole.span_ns for d in devices), sum(u.total_ns for u in unions))


def assign_run_shares(entries: Sequence[Diagnosis], timeline: TimelineAnalysis) -> tuple[Diagnosis, ...]:
    """Assign each configuration's time to its kernel's entry with the nearest grid and duration."""
    signatures = [entry.signature or entry.name for entry in entries]
    matches = match_signatures([kernel.signature for kernel in timeline.kernels], set(signatures))
    assigned = defaultdict(list)
    for kernel in timeline.kernels:
        indexes = [i for i, signature in enumerate(signatures) if signature == matches.get(kernel.signature)]
        for statistics in kernel.configurations if indexes else ():
            index = min(indexes, key=lambda i: _compute_distance(entries[i], statistics))
            assigned[index].append((kernel.share * statistics.total_ns / max(kernel.total_ns, 1), statistics))
    updated = [
        replace(
            entry,
            run_share=sum(share for share, _ in assigned[index]) or None,
            run_launches=sum(statistics.launches for _, statistics in assigned[index]) or None,
        )
        for index, entry in enumerate(entries)
    ]
    return tuple(sorted(updated, key=lambda entry: -(entry.run_share or 0)))


def _compute_distance(entry: Diagnosis, statistics: LaunchStatistics) -> tuple[bool, float]:
    ratio = ((entry.duration_ns or 0) + 1) / (statistics.total_ns / statistics.launches + 1)
    return (entry.grid, entry.block) != (statistics.grid, statistics.block), abs(math.log(ratio))
