"""A timeline's bottleneck class and findings, from the steady state of its devices."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from cutlt_ncu.model import Message
from cutlt_ncu.model.analysis import MIN_SPEEDUP
from cutlt_ncu.model.timeline import TimelineBottleneck, TimelineFinding
from cutlt_ncu.timeline.attribution import find_enclosing_range
from cutlt_ncu.timeline.device import DeviceActivity
from cutlt_ncu.timeline.events import END, LABEL, START, compute_durations
from cutlt_ncu.timeline.intervals import IntervalSet
from cutlt_ncu.timeline.names import format_kernel_label

MIN_ACTIVE_SHARE = 0.1  # of the busiest device's busy time
MIN_REPETITIONS = 3
MIN_KERNEL_NS = 3000  # no grid makes a kernel shorter than about this
SMALL_COPY_BYTES = 1 << 16  # below this size, a copy's latency exceeds its transfer time
_HOST_DIRECTIONS = ("HtoD", "DtoH")

# A cause, the time that removing it saves on one device at most, and the values of its message.
_Saving = tuple[str, float, dict[str, Any]]


def select_active_devices(devices: Sequence[DeviceActivity]) -> list[DeviceActivity]:
    """Omit devices on which the program did little more than create a context."""
    min_busy_ns = MIN_ACTIVE_SHARE * max((device.summary.whole.busy_ns for device in devices), default=0)
    return [d for d in devices if d.summary.whole.busy_ns >= min_busy_ns and d.summary.whole.span_ns]


def diagnose_devices(
    devices: Sequence[DeviceActivity],
) -> tuple[TimelineBottleneck, tuple[TimelineFinding, ...]]:
    """The class is the largest part of the steady state, summed over `devices`."""
    times: Counter[TimelineBottleneck] = Counter()
    savings: dict[str, list[_Saving]] = defaultdict(list)
    for device in devices:
        steady, gaps = device.summary.steady, device.gaps
        peer_ns = _measure_peer_work(device, devices)
        launch_ns = int(gaps.durations[~device.is_long_gap & ~device.follows_wait].sum())
        peer_copy_ns = device.measure_exposed_ns(device.select_rows(lambda a: a.signature == "PtoP", True))
        times["KERNEL_BOUND"] += steady.kernel_ns + peer_ns
        times["COMMUNICATION_BOUND"] += steady.communication_ns + peer_copy_ns
        times["TRANSFER_BOUND"] += steady.copy_ns - peer_copy_ns
        times["LAUNCH_BOUND"] += launch_ns
        times["HOST_BOUND"] += steady.idle_ns - launch_ns - peer_ns
        for saving in (
            *_iter_idle_savings(device, launch_ns, peer_ns),
            *_iter_copy_savings(device),
            (
                "exposed_communication",
                steady.communication_ns + peer_copy_ns,
                _describe_communication(device),
            ),
            *_iter_small_grid_savings(device),
            ("startup", device.summary.startup_ns, {"duration": device.summary.startup_ns}),
        ):
            savings[saving[0]].append(saving)
    if not times.total():
        return "UNKNOWN", ()
    # Idle time competes with the other parts as a whole.
    is_launch_bound = times["LAUNCH_BOUND"] > times["HOST_BOUND"]
    idle_ns = times.pop("LAUNCH_BOUND") + times.pop("HOST_BOUND")
    times["LAUNCH_BOUND" if is_launch_bound else "HOST_BOUND"] = idle_ns

    whole_ns = sum(device.summary.whole.span_ns for device in devices)
    steady_ns = sum(device.summary.steady.span_ns for device in devices)
    saved = {cause: sum(saving[1] for saving in entries) for cause, entries in savings.items()}
    findings = []
    for cause in sorted(saved, key=lambda cause: (cause == "startup", -saved[cause])):
        if saved[cause] >= (1 - 1 / MIN_SPEEDUP) * (whole_ns if cause == "startup" else steady_ns):
            findings.append(
                TimelineFinding(
                    cause,
                    Message(f"timeline.{cause}", **max(savings[cause], key=lambda saving: saving[1])[2]),
                    Message(f"timeline.fix_{cause}"),
                    compute_speedup(whole_ns, saved[cause]),
                    compute_speedup(steady_ns, 0 if cause == "startup" else saved[cause]),
                )
            )
    return times.most_common(1)[0][0], tuple(findings)


def compute_speedup(span_ns: float, saved_ns: float) -> float | None:
    return span_ns / (span_ns - saved_ns) if saved_ns < span_ns else None


def _measure_peer_work(device: DeviceActivity, devices: Sequence[DeviceActivity]) -> int:
    """Return the time in long gaps during which another device computes, as in a pipeline of GPUs."""
    peers = [other.compute for other in devices if other is not device and other.events is device.events]
    if not peers or not device.is_long_gap.any():
        return 0
    union = IntervalSet.merge(np.concatenate([np.column_stack([p.starts, p.ends]) for p in peers]))
    return int(union.measure_overlap(device.gaps.starts, device.gaps.ends)[device.is_long_gap].sum())


def _iter_idle_savings(device: DeviceActivity, launch_ns: int, peer_ns: int) -> Iterator[_Saving]:
    gaps, events = device.gaps, device.events
    kernels = device.select_steady(device.compute_rows)
    if len(kernels) >= MIN_REPETITIONS:
        median_ns = int(np.sort(compute_durations(kernels))[len(kernels) // 2])
        yield "launch_overhead", launch_ns, {"count": len(kernels), "median": median_ns, "idle": launch_ns}

    drain_count = int(device.follows_wait.sum())
    if drain_count >= MIN_REPETITIONS:
        # Without a wait, the host gains the time that it was blocked, which fills gaps until the next wait.
        waits = IntervalSet.merge(device.waits).clip(device.start, device.end)
        last_of_gap = np.diff(np.searchsorted(gaps.ends, waits.ends), append=-1) != 0
        blocked = np.diff(np.cumsum(waits.durations)[last_of_gap], prepend=0)
        ends = waits.ends[last_of_gap]
        idle = gaps.measure_overlap(ends, np.append(ends[1:], device.end))
        latency_ns = int(gaps.measure_overlap(waits.starts, waits.ends).sum())
        saved_ns = min(int(np.minimum(blocked, idle).sum()) + latency_ns, gaps.total_ns - peer_ns)
        durations = compute_durations(device.waits)
        label = int(np.argmax(np.bincount(device.waits[:, LABEL], durations)))
        values = {
            "count": drain_count,
            "call": events.call_names[label].partition("_")[0],
            "blocked": waits.total_ns,
            "origin": find_enclosing_range(events, device.waits, durations),
        }
        yield "synchronization", saved_ns, values

    if len(long_gaps := gaps.durations[device.is_long_gap]):
        idle_ns = int(long_gaps.sum()) - peer_ns
        longest = int(np.argmax(gaps.durations))
        values = {
            "count": len(long_gaps),
            "idle": idle_ns,
            "longest": int(long_gaps.max()),
            "activity": _find_host_activity(device, int(gaps.starts[longest]), int(gaps.ends[longest])),
        }
        yield "gpu_starvation", idle_ns, values
        yield "device_imbalance", peer_ns, {"device": device.id, "idle": peer_ns}


def _find_host_activity(device: DeviceActivity, start: int, end: int) -> str | None:
    """Return the shortest range or API call that covers most of a gap and lies mostly within it."""
    events, candidates = device.events, []
    for table, names in ((events.ranges, events.range_names), (events.calls, events.call_names)):
        overlaps = np.minimum(table[:, END], end) - np.maximum(table[:, START], start)
        rows = table[2 * overlaps > np.maximum(end - start, compute_durations(table))]
        candidates += [(row[END] - row[START], names[row[LABEL]]) for row in rows.tolist()]
    return min(candidates)[1] if candidates else None


def _iter_copy_savings(device: DeviceActivity) -> Iterator[_Saving]:
    """Each copy counts for the first cause that it matches."""
    activities = device.events.activities
    rows = device.select_rows(lambda a: a.kind in ("copy", "memset") and a.signature != "PtoP", steady=True)
    counts = np.bincount(rows[:, LABEL], minlength=len(activities))
    labels_by_cause = defaultdict(list)
    for label in np.flatnonzero(counts).tolist():
        activity = activities[label]
        if activity.signature == "unified":
            cause = "page_migration"
        elif activity.signature not in _HOST_DIRECTIONS:
            cause = "device_copies"
        elif activity.is_pageable and activity.size_bytes >= SMALL_COPY_BYTES:
            cause = "pageable_copies"
        else:
            cause = "exposed_copies"
        labels_by_cause[cause].append(label)
    if counts[labels_by_cause.get("exposed_copies", [])].max(initial=0) >= MIN_REPETITIONS:
        labels_by_cause["repeated_copies"] = labels_by_cause.pop("exposed_copies")
    for cause, labels in labels_by_cause.items():
        selected = rows[np.isin(rows[:, LABEL], labels)]
        size_bytes = sum(activities[label].size_bytes * int(counts[label]) for label in labels)
        exposed_ns = device.measure_exposed_ns(selected)
        rate = size_bytes / max(1, int(compute_durations(selected).sum()))
        yield (
            cause,
            exposed_ns,
            {"count": len(selected), "size": size_bytes, "rate": rate, "time": exposed_ns},
        )


def _describe_communication(device: DeviceActivity) -> dict[str, Any]:
    rows = device.select_rows(lambda a: a.kind == "communication" or a.signature == "PtoP", steady=True)
    union = IntervalSet.merge(rows)
    hidden_ns = int(device.compute.measure_overlap(union.starts, union.ends).sum())
    return {"count": len(rows), "total": union.total_ns, "exposed": union.total_ns - hidden_ns}


def _iter_small_grid_savings(device: DeviceActivity) -> Iterator[_Saving]:
    """A grid of fewer blocks than SMs could use all of them, while no other kernel runs."""
    rows = device.select_steady(device.compute_rows)
    if not (sm_count := device.summary.sm_count) or not len(rows):
        return
    if (rows[1:, START] < rows[:-1, START]).any():
        rows = np.take(rows, np.argsort(rows[:, START], kind="stable"), axis=0)
    previous_ends = np.append(device.start, np.maximum.accumulate(rows[:-1, END]))
    next_starts = np.append(rows[1:, START], device.end)
    solo_ns = np.minimum(rows[:, END], next_starts) - np.maximum(rows[:, START], previous_ends)
    activities = device.events.activities
    blocks = np.array([min(math.prod(a.grid or (sm_count,)), sm_count) for a in activities])
    saved = np.maximum(0, solo_ns - np.maximum(solo_ns * blocks[rows[:, LABEL]] / sm_count, MIN_KERNEL_NS))
    label = int(np.argmax(np.bincount(rows[:, LABEL], saved)))
    name = format_kernel_label(activities[label].signature)
    values = {
        "count": int((saved > 0).sum()),
        "name": name,
        "blocks": int(blocks[label]),
        "sm_count": sm_count,
    }
    yield "small_grid", float(saved.sum()), values
