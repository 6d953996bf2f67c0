"""One GPU's time: its breakdown, its steady state and its idle gaps."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from cutlt_ncu.model.timeline import DeviceTimeline, TimeBreakdown
from cutlt_ncu.timeline.events import (
    CORRELATION,
    END,
    KERNEL_KINDS,
    LABEL,
    START,
    Activity,
    Integers,
    TimelineEvents,
    select_by_label,
)
from cutlt_ncu.timeline.intervals import IntervalSet

# Dispatching a kernel takes 5 to 100 µs in an eager framework. A longer gap is other host work.
MAX_LAUNCH_GAP_NS = 250_000
MIN_LOOP_LAUNCHES = 20
MAX_STARTUP_KERNEL_SHARE, MAX_TEARDOWN_KERNEL_SHARE = 0.25, 0.02
MIN_PHASE_SHARE = 0.01  # of the span
_SYNCHRONIZING_CALL = re.compile(
    r"cu(?:da)?(?:(?:Stream|Device|Event|Ctx|Thread)Synchronize|Free(?:Host)?|MemFree|Memcpy(?!.*Async)\w*)"
    r"(?:_\w+)?"
)


class DeviceActivity:
    """The events of one device in one file."""

    def __init__(self, events: TimelineEvents, device_id: int) -> None:
        self.events, self.id = events, device_id
        self.rows = select_by_label(events.gpu_events, [a.device_id == device_id for a in events.activities])
        self.compute_rows = self.select_rows(lambda activity: activity.kind in ("kernel", "graph"))
        self.kernels = self.compute = IntervalSet.merge(self.compute_rows)
        if len(self.select_rows(lambda activity: activity.kind == "communication")):
            self.kernels = IntervalSet.merge(self.select_rows(lambda activity: activity.kind in KERNEL_KINDS))
        self.busy = IntervalSet.merge(self.rows)
        first, last = int(self.busy.starts[0]), int(self.busy.ends[-1])
        has_loop = len(self.compute_rows) >= MIN_LOOP_LAUNCHES
        self.start, self.end = _find_steady_state(self.compute, first, last) if has_loop else (first, last)
        whole, steady = self._build_breakdown(first, last), self._build_breakdown(self.start, self.end)
        self.summary = DeviceTimeline(
            device_id,
            events.file,
            *events.gpus.get(device_id, (None, None)),
            whole=whole,
            steady=steady,
            startup_ns=self.start - first,
            teardown_ns=last - self.end,
        )
        self.gaps = self.busy.clip(self.start, self.end).gaps
        self.is_long_gap = self.gaps.durations > MAX_LAUNCH_GAP_NS
        self.waits = self._find_host_waits()

    def select_rows(self, predicate: Callable[[Activity], bool], steady: bool = False) -> Integers:
        rows = select_by_label(
            self.rows, [a.device_id == self.id and predicate(a) for a in self.events.activities]
        )
        return self.select_steady(rows) if steady else rows

    def select_steady(self, rows: Integers) -> Integers:
        if not self.summary.startup_ns and not self.summary.teardown_ns:
            return rows
        return np.compress((rows[:, START] >= self.start) & (rows[:, END] <= self.end), rows, axis=0)

    def measure_exposed_ns(self, rows: Integers) -> int:
        """Return the time of `rows` during which no kernel runs."""
        union = IntervalSet.merge(rows)
        return union.total_ns - int(self.kernels.measure_overlap(union.starts, union.ends).sum())

    @cached_property
    def follows_wait(self) -> NDArray[np.bool_]:
        """Whether the host returned from a synchronizing call during each gap."""
        ends = self.waits[:, END]
        indexes = np.searchsorted(self.gaps.starts, ends, "right") - 1
        ends, indexes = ends[indexes >= 0], indexes[indexes >= 0]
        result = np.zeros(len(self.gaps.starts), bool)
        result[indexes[ends < self.gaps.ends[indexes]]] = True
        return result

    def _build_breakdown(self, start: int, end: int) -> TimeBreakdown:
        compute, kernels, busy = (
            s.clip(start, end).total_ns for s in (self.compute, self.kernels, self.busy)
        )
        return TimeBreakdown(compute, kernels - compute, busy - kernels, end - start - busy)

    def _find_host_waits(self) -> Integers:
        """Return the steady state's API calls that block until the device has drained its queue."""
        calls = self.events.calls
        is_named = np.array([bool(_SYNCHRONIZING_CALL.fullmatch(n)) for n in self.events.call_names], bool)
        # An asynchronous copy to pageable memory blocks too.
        readbacks = self.select_rows(lambda a: a.is_pageable and a.signature == "DtoH")[:, CORRELATION]
        calls = calls[is_named[calls[:, LABEL]] | np.isin(calls[:, CORRELATION], readbacks[readbacks >= 0])]
        processes = calls[:, CORRELATION] >> 32
        is_own = (processes < 0) | np.isin(
            processes, self.rows[:: 1 + len(self.rows) // 10_000, CORRELATION] >> 32
        )
        return np.compress(is_own & (calls[:, END] > self.start) & (calls[:, END] < self.end), calls, axis=0)


def _find_steady_state(compute: IntervalSet, first: int, last: int) -> tuple[int, int]:
    """Return the span without start-up and teardown. Teardown is start-up in reversed time.

    A long teardown hides a shorter start-up, so start-up is determined again without it.
    """
    start = _find_phase_end(compute, first, last, MAX_STARTUP_KERNEL_SHARE)
    reversed_compute = IntervalSet(-compute.ends[::-1], -compute.starts[::-1]).clip(-last, -start)
    end = -_find_phase_end(reversed_compute, -last, -start, MAX_TEARDOWN_KERNEL_SHARE)
    if end < last:
        start = _find_phase_end(compute.clip(first, end), first, end, MAX_STARTUP_KERNEL_SHARE)
    return start, end


def _find_phase_end(compute: IntervalSet, first: int, last: int, max_kernel_share: float) -> int:
    """Return the end of an initial phase with little kernel time, or `first` if there is none.

    The candidate is the point at which cumulative kernel time lags furthest behind a constant rate.
    """
    if not (total_ns := compute.total_ns):
        return first
    count = int(np.searchsorted(compute.cumulative_ns, max_kernel_share * total_ns, "right")) + 1
    elapsed = compute.starts[:count] - first
    completed = compute.cumulative_ns[:count] - compute.durations[:count]
    index = int(np.argmax(elapsed / (last - first) - completed / total_ns))
    phase_ns, phase_kernel_ns = int(elapsed[index]), int(completed[index])
    if phase_ns < MIN_PHASE_SHARE * (last - first):
        return first
    later_gaps = np.sort(compute.gaps.durations[index:])
    # A stall that recurs belongs to the loop. Among many gaps, the longest may be the other phase.
    recurring_ns = int(later_gaps[-2 if len(later_gaps) > MIN_LOOP_LAUNCHES // 2 else -1 :][:1].sum())
    later_utilization = (total_ns - phase_kernel_ns) / (last - first - phase_ns)
    is_phase = (
        phase_ns - phase_kernel_ns > 2 * recurring_ns and phase_kernel_ns < later_utilization * phase_ns / 2
    )
    return first + phase_ns if is_phase else first
