"""Facts about a `profile` run that its report does not contain."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

RunStatus = Literal["complete", "timed_out", "interrupted", "failed"]


@dataclass(frozen=True)
class LaunchShare:
    """The launches of the timing run that one profiled launch represents."""

    launch: int  # index of the profiled launch in the report
    launch_count: int
    total_ns: float


@dataclass(frozen=True)
class KernelTotal:
    """All launches of one kernel signature in the timing run."""

    signature: str
    launch_count: int
    total_ns: float


@dataclass(frozen=True)
class RunRecord:
    status: RunStatus
    exit_status: int | None = None  # of the profiled program, if it failed
    launch_count: int | None = None  # launches in the report
    launch_cap: int | None = None  # the cap on profiled launches, if it was reached
    # Whether the report holds only the first launches of each kernel and launch configuration.
    sampled: bool = False
    # With `--top`: every kernel of the timing run, and the part that each profiled launch represents.
    kernels: tuple[KernelTotal, ...] = ()
    shares: tuple[LaunchShare, ...] = ()
    autotuning_launch_count: int = 0  # launches of the timing run that `kernels` and `shares` leave out

    @property
    def is_complete(self) -> bool:
        return self.status == "complete" and self.launch_cap is None
