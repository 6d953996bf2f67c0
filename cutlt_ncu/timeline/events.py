"""The output of the timeline readers: one row of integers per event. Times are in nanoseconds."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from cutlt_ncu.model import Dim3
from cutlt_ncu.model.timeline import ActivityKind, LaunchStatistics

Integers = NDArray[np.int64]

# The columns of every event table. LABEL is an index in the table's list of descriptors or names.
# CORRELATION links an activity to the API call that enqueued it. Only host events have THREAD.
START, END, LABEL, CORRELATION, THREAD = range(5)
GRAPH_SIGNATURE = "CUDA graph"
KERNEL_KINDS = ("kernel", "communication", "graph")
_BLOCK_ROWS = 1024
_COMMUNICATION = re.compile(
    r"(?:void )?(?:\(anonymous namespace\)::|<unnamed>::)?(?:_Z\d+)?"
    r"(?:nccl|nvshmem|msccl|deep_ep::|\w+_on_stream_kernel|vllm::cross_device_reduce)"
)


class Activity(NamedTuple):
    """What the GPU events with one LABEL have in common."""

    kind: ActivityKind
    device_id: int
    signature: str = ""  # of a copy: "HtoD", "DtoH", "DtoD", "PtoP", "unified" or "other"
    grid: Dim3 | None = None
    block: Dim3 | None = None
    size_bytes: int = 0  # of a copy
    is_pageable: bool = False
    mangled_name: str = ""
    process_id: int = 0
    registers: int = 0
    dynamic_shared_bytes: int = 0


class NameTable(Protocol):
    def __getitem__(self, label: int, /) -> str: ...


def build_table(rows: Any = (), column_count: int = 5) -> Integers:
    return np.asarray(rows, dtype=np.int64).reshape(-1, column_count)


def compute_durations(rows: Integers) -> Integers:
    return rows[:, END] - rows[:, START]


def select_by_label(rows: Integers, is_selected: Sequence[bool]) -> Integers:
    """Return the rows whose LABEL is selected. The result may be `rows` itself."""
    if not any(is_selected):
        return rows[:0]
    mask = np.array(is_selected)[rows[:, LABEL]]
    return rows if mask.all() else np.compress(mask, rows, axis=0)


@dataclass(frozen=True)
class TimelineEvents:
    """One file. A summary has only `summary`."""

    file: str
    activities: Sequence[Activity] = ()
    gpu_events: Integers = field(default_factory=lambda: build_table(column_count=4))
    call_names: Sequence[str] = ()
    calls: Integers = field(default_factory=build_table)  # CUDA API calls
    range_names: NameTable = ()
    ranges: Integers = field(default_factory=build_table)  # NVTX ranges and PyTorch operators
    gpus: Mapping[int, tuple[str | None, int | None]] = field(default_factory=dict)  # name and SM count
    has_calls: bool = False  # whether API calls were recorded; a reader may omit those that do not block
    summary: Sequence[tuple[str, LaunchStatistics]] = ()  # with each kernel's signature
    epoch_ns: int | None = None  # the Unix time of timestamp 0

    @cached_property
    def _range_block_bounds(self) -> tuple[Integers, Integers]:
        """The first start and last end of each _BLOCK_ROWS ranges, which are nearly in time order."""
        offsets = np.arange(0, len(self.ranges), _BLOCK_ROWS)
        starts, ends = self.ranges[:, START], self.ranges[:, END]
        return np.minimum.reduceat(starts, offsets), np.maximum.reduceat(ends, offsets)

    def select_enclosing_ranges(self, start: int, end: int) -> Integers:
        first_starts, last_ends = self._range_block_bounds
        offsets = np.flatnonzero((first_starts <= start) & (last_ends >= end)) * _BLOCK_ROWS
        rows = np.concatenate([self.ranges[:0], *(self.ranges[i : i + _BLOCK_ROWS] for i in offsets)])
        return rows[(rows[:, START] <= start) & (rows[:, END] >= end)]

    @property
    def kernel_launch_count(self) -> int:
        is_kernel = np.array([a.kind in ("kernel", "communication") for a in self.activities], dtype=bool)
        return int(is_kernel[self.gpu_events[:, LABEL]].sum())


@lru_cache(maxsize=4096)
def classify_kernel(signature: str) -> ActivityKind:
    if signature == GRAPH_SIGNATURE:
        return "graph"
    return "communication" if _COMMUNICATION.match(signature) else "kernel"


def parse_copy_direction(name: str) -> str:
    """Parse `Memcpy HtoD (Pinned -> Device)` or `[CUDA memcpy Host-to-Device]`."""
    if "Unified" in name:
        return "unified"
    match = re.search(r"\b([HDP])(?:\w+-)?to-?([HDP])", name)
    return f"{match[1]}to{match[2]}" if match else "other"
