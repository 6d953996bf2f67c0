"""The results of `metrics` and `source`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from cutlt_ncu.model.launch import InstructionRecord, Launch, Location
from cutlt_ncu.model.message import Message


@dataclass(frozen=True)
class MetricRow:
    name: str
    value: float | str | None
    unit: str
    label: str | None = None
    baseline: float | str | None = None

    @property
    def ratio(self) -> float | None:
        if isinstance(self.value, int | float) and isinstance(self.baseline, int | float) and self.baseline:
            return self.value / self.baseline
        return None


@dataclass(frozen=True)
class KernelMetrics:
    launch: Launch = field(repr=False)  # the representative of `launch_count` launches
    launch_count: int
    metrics: tuple[MetricRow, ...] = field(repr=False)  # under ncu's names
    counters: tuple[MetricRow, ...] = field(repr=False)  # under signal names; only without patterns
    baseline: Launch | None = field(default=None, repr=False)


@dataclass(frozen=True)
class HotLine:
    location: Location
    sample_share: float | None
    stalls: Mapping[str, float]  # fractions of the line's samples, largest first
    executed: int | None
    instruction_share: float | None
    excess_sectors: int | None
    excess_wavefronts: int | None
    sector_ratio: float | None  # actual to ideal
    wavefront_ratio: float | None
    waits_for: Location | None


@dataclass(frozen=True)
class HotInstruction:
    record: InstructionRecord
    sample_share: float | None
    stalls: Mapping[str, float]
    loop: int | None  # the header offset of the innermost loop
    waits_for: InstructionRecord | None
    caused_share: float | None  # of the launch's samples, spent waiting for this instruction
    # The instructions with this one's loop, source line and opcode, as unrolling makes them; itself included.
    copy_count: int = 1
    copies_share: float | None = None

    @property
    def copy_key(self) -> object:
        opcode = next((word for word in (self.record.sass or "").split() if word[0] != "@"), "")
        return self.loop, self.record.location or self.record.offset, opcode


@dataclass(frozen=True)
class LoopSummary:
    """`sample_share` and `opcodes` exclude nested loops."""

    header: int | None  # an offset; None for the code outside every loop
    parent: int | None
    depth: int
    iterations: float | None  # per warp, over the whole launch
    instruction_count: int
    sample_share: float | None
    opcodes: Mapping[str, int]  # counts in the body, most frequent first


@dataclass(frozen=True)
class KernelSource:
    launch: Launch = field(repr=False)
    launch_count: int
    sample_count: int | None
    lines: tuple[HotLine, ...] = field(repr=False)  # hottest first
    instructions: tuple[HotInstruction, ...] = field(repr=False)  # in address order
    loops: tuple[LoopSummary, ...] = field(repr=False)
    omitted_lines: int = 0
    omitted_instructions: int = 0


@dataclass(frozen=True)
class QueryResult[Kernel]:
    kernels: tuple[Kernel, ...]  # by descending total duration
    warnings: tuple[Message, ...]
    notes: tuple[Message, ...]
    input_files: tuple[str, ...]
