"""The analysis of a whole-program timeline. docs/timelines.md defines each figure."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from cutlt_ncu.model.launch import Dim3
from cutlt_ncu.model.message import Message

TimelineBottleneck = Literal[
    "KERNEL_BOUND", "LAUNCH_BOUND", "HOST_BOUND", "TRANSFER_BOUND", "COMMUNICATION_BOUND", "UNKNOWN"
]
TimelineCause = Literal[
    "launch_overhead",
    "synchronization",
    "gpu_starvation",
    "device_imbalance",
    "pageable_copies",
    "repeated_copies",
    "exposed_copies",
    "device_copies",
    "page_migration",
    "exposed_communication",
    "small_grid",
    "startup",
]
# "graph" is a CUDA graph launch whose nodes were not traced.
ActivityKind = Literal["kernel", "communication", "graph", "copy", "memset"]


@dataclass(frozen=True)
class TimeBreakdown:
    """A partition of an interval. Overlapping activities count as the first of these fields."""

    kernel_ns: int
    communication_ns: int
    copy_ns: int  # copies and memsets
    idle_ns: int

    @property
    def busy_ns(self) -> int:
        return self.kernel_ns + self.communication_ns + self.copy_ns

    @property
    def span_ns(self) -> int:
        return self.busy_ns + self.idle_ns


@dataclass(frozen=True)
class DeviceTimeline:
    id: int
    file: str
    name: str | None
    sm_count: int | None
    whole: TimeBreakdown  # from the first activity's start to the last one's end
    steady: TimeBreakdown
    startup_ns: int
    teardown_ns: int


@dataclass(frozen=True)
class LaunchStatistics:
    """The launches of one kernel with one launch configuration on one device."""

    file: str
    device_id: int | None
    grid: Dim3 | None
    block: Dim3 | None
    launches: int
    total_ns: int
    min_ns: int | None
    max_ns: int | None


@dataclass(frozen=True)
class TimelineKernel:
    """All launches of one signature."""

    name: str
    label: str  # `name`, with the operation that a generic kernel is instantiated for
    signature: str
    kind: ActivityKind
    launches: int
    total_ns: int
    share: float  # of the summed duration of all kernels and graphs
    min_ns: int | None
    max_ns: int | None
    launched_by: str | None  # the innermost NVTX range or PyTorch operator
    configurations: tuple[LaunchStatistics, ...] = field(repr=False)


@dataclass(frozen=True)
class TimelineFinding:
    cause: str
    detail: Message
    advice: Message
    speedup: float | None  # upper bound for the whole span; None if no other work remains
    steady_speedup: float | None


@dataclass(frozen=True)
class TimelineAnalysis:
    bottleneck: TimelineBottleneck
    kernel_launches: int
    kernel_ns: int
    devices: tuple[DeviceTimeline, ...]  # by id; empty for a summary
    kernels: tuple[TimelineKernel, ...]  # by descending total time
    findings: tuple[TimelineFinding, ...] = ()
    top_kernel: TimelineKernel | None = None  # the first that ncu can profile
    top_kernel_speedup: float | None = None  # upper bound for the whole span
    profile_arguments: tuple[str, ...] = ()  # the options of `profile` that select `top_kernel`
    program: tuple[str, ...] = ("PROGRAM",)
