"""The output of `compare`."""

from __future__ import annotations

from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Literal

from cutlt_ncu.model.analysis import Diagnosis, Finding
from cutlt_ncu.model.message import Message

if TYPE_CHECKING:
    from pandas import DataFrame

    from cutlt_ncu.model.timeline import TimelineAnalysis

# How a pair was matched, from the strongest evidence to the weakest.
MatchRule = Literal["configuration", "signature", "name", "similar_name", "only_kernel"]
NextAction = Literal["profile_on_one_gpu", "match_workloads", "revert", "fix_next_finding", "stop"]
# The values of `--allow`: conditions under which the gate is otherwise inconclusive.
GateCondition = Literal[
    "different-gpus", "incomplete-input", "several-runs", "removed-kernels", "launch-count", "sampled"
]

# Work counts and launch properties, which explain a change. Unit loads only result from it.
METRIC_LABELS = {
    "shared_wavefronts": ("Shared-memory wavefronts", ""),
    "shared_load_conflicts": ("Shared-load bank conflicts", ""),
    "shared_store_conflicts": ("Shared-store bank conflicts", ""),
    "global_sectors": ("Global sectors requested", ""),
    "l2_read_sectors": ("Sectors read from L2", ""),
    "dram_read_bytes": ("Read from DRAM", "B"),
    "dram_write_bytes": ("Written to DRAM", "B"),
    "local_stores": ("Local-memory stores", ""),
    "red_sectors": ("Atomic sectors", ""),
    "instructions": ("Warp instructions", ""),
    "useful_threads": ("Active threads per warp", ""),
    "achieved_occupancy": ("Achieved occupancy", "%"),
    "registers": ("Registers per thread", ""),
    "grid_size": ("Blocks", ""),
}
# The metrics that `compare` reads, which a JSON answer stores so that it can serve as a baseline.
COMPARED_SIGNALS = (*METRIC_LABELS, "dram", "dram_rate", "sm_count", "sm_hz", "dram_hz")


@dataclass(frozen=True)
class MetricChange:
    label: str
    before: float
    after: float
    unit: str


@dataclass(frozen=True)
class Pair:
    """One kernel before and after a change."""

    before: Diagnosis
    after: Diagnosis
    match: MatchRule
    # "total" where the launch count changed with the configuration, so a launch does other work.
    basis: Literal["mean", "total"]
    before_ns: float | None
    after_ns: float | None
    speedup: float | None  # before_ns / after_ns
    next_action: NextAction = "stop"
    predicted: Finding | None = None  # the earlier finding that the change addressed
    fixed: tuple[str, ...] = ()  # causes
    remaining: tuple[str, ...] = ()
    appeared: tuple[str, ...] = ()
    changes: tuple[MetricChange, ...] = ()
    within_spread: bool = False
    within_noise: bool = False  # a small change between single launches
    same_gpu: bool = True  # False only if the inputs show different GPUs
    work_ratio: float | None = (
        None  # bytes after / before, if instructions and bytes both changed severalfold
    )
    warnings: tuple[str, ...] = ()  # why the two may not be comparable
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Gate:
    """The result of `--fail-if-slower`."""

    status: Literal["passed", "failed", "inconclusive"]
    threshold_percent: float
    reasons: tuple[Message, ...] = ()


@dataclass(frozen=True)
class TimelineChange:
    before: TimelineAnalysis
    after: TimelineAnalysis
    before_span_ns: float | None  # without start-up and teardown; None for a summary
    after_span_ns: float | None

    @property
    def span_speedup(self) -> float | None:
        return (
            self.before_span_ns / self.after_span_ns if self.before_span_ns and self.after_span_ns else None
        )


@dataclass(frozen=True)
class Comparison:
    pairs: tuple[Pair, ...]
    only_before: tuple[Diagnosis, ...] = ()
    only_after: tuple[Diagnosis, ...] = ()
    warnings: tuple[str, ...] = ()
    total_before_ns: float | None = None  # None if a launch has no duration
    total_after_ns: float | None = None
    total_speedup: float | None = None
    total_scope: Literal["profiled_launches", "whole_run"] = "profiled_launches"
    comparable: bool = True  # False if a `GateCondition` holds and is not allowed
    gate: Gate | None = None
    timeline: TimelineChange | None = None  # if the inputs are timelines
    input_files: tuple[str, ...] = ()

    def to_frame(self) -> DataFrame:
        """One row per pair."""
        columns = [
            f"{side}_{column}"
            for side in ("before", "after")
            for column in ("name", "duration_ns", "bottleneck", "cause")
        ]
        rows = [
            (
                *_get_frame_cells(pair.before),
                *_get_frame_cells(pair.after),
                pair.speedup,
                pair.predicted.speedup if pair.predicted else None,
                pair.within_spread,
            )
            for pair in self.pairs
        ]
        frame: DataFrame = import_module("pandas").DataFrame(
            rows, columns=[*columns, "speedup", "predicted", "within_spread"]
        )
        return frame

    def _repr_markdown_(self) -> str:
        renderer = import_module("cutlt_ncu.render.comparison")
        return str(import_module("cutlt_ncu.render.formats").render_result(renderer, self, "markdown"))


def _get_frame_cells(entry: Diagnosis) -> tuple[object, ...]:
    cause = entry.findings[0].cause if entry.findings else None
    return entry.name, entry.duration_ns, entry.bottleneck, cause
