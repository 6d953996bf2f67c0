"""The output of the readers."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from cutlt_ncu.model.message import Message
from cutlt_ncu.model.run_record import LaunchShare, RunRecord

Dim3 = tuple[int, int, int]
WorkloadType = Literal["kernel", "range", "graph"]
MemorySpace = Literal["global", "local", "shared", "global_to_shared", "other"]
AccessType = Literal["load", "store", "atomic"]


@dataclass(frozen=True)
class Location:
    file: str
    line: int
    text: str | None = None


class RawMetric(NamedTuple):
    name: str  # ncu's; the label, for a row of a details page whose metric is unknown
    value: float | str | None  # in base units
    unit: str
    label: str | None = None  # on a details page


class MemoryAccess(NamedTuple):
    """What one executed memory instruction accessed. A copy from global to shared memory is a load."""

    space: MemorySpace
    access_type: AccessType | None
    bits: int | None  # per thread
    sectors: int | None = None  # of global memory, requested from L2
    ideal_sectors: int | None = None
    wavefronts: int | None = None  # of shared memory
    ideal_wavefronts: int | None = None

    @property
    def excess_sectors(self) -> int:
        return _count_excess(self.sectors, self.ideal_sectors)

    @property
    def excess_wavefronts(self) -> int:
        return _count_excess(self.wavefronts, self.ideal_wavefronts)


def _count_excess(actual: int | None, ideal: int | None) -> int:
    return 0 if actual is None or ideal is None else max(actual - ideal, 0)


# A tuple, because a launch has thousands, and frozen dataclasses are slow to build and to unpickle.
class InstructionRecord(NamedTuple):
    """One SASS instruction's counters. A counter that was not collected is None."""

    offset: int  # in bytes, from the start of the kernel
    sass: str | None  # branch targets are offsets; None if the launch was not disassembled
    location: Location | None
    executed: int | None  # by warps
    thread_executed: int | None  # by threads that were active and not predicated off
    samples: int | None
    stalls: Mapping[str, int]  # nonzero samples by NVIDIA's stall reason: "long_scoreboard"
    memory: MemoryAccess | None = None


@dataclass(frozen=True)
class Launch:
    """One kernel launch, in any input format. Missing values are absent or None, never 0."""

    name: str  # unqualified function name
    signature: str  # the most complete name in the file: namespaces, template arguments, parameters
    file: str
    index: int  # 0-based position in the file
    metrics: Mapping[str, float]  # by signal name (hardware/signals.py), finite and in base units
    grid: Dim3 | None = None
    block: Dim3 | None = None
    gpu: str | None = None
    compute_capability: tuple[int, int] | None = None
    process_id: int | None = None
    device_id: int | None = None
    nvtx: tuple[str, ...] = ()  # enclosing ranges, outermost first
    # A per-kernel summary averages this many launches; None for a single launch.
    summary_of: int | None = None
    # Warp-level executions by opcode, with modifiers where known ("LDG.E.128").
    opcodes: Mapping[str, float] = field(default_factory=dict)
    workload_type: WorkloadType | None = None  # exports do not state it
    # Those that `ReadDetail.metric_patterns` select, and the names that the patterns were tried on.
    raw_metrics: tuple[RawMetric, ...] = field(default=(), repr=False)
    metric_names: tuple[str, ...] = field(default=(), repr=False)
    # In address order, for a binary report that has source counters or stall samples.
    instructions: tuple[InstructionRecord, ...] = field(default=(), repr=False)
    # The kernel's section of its cubin, at the offsets of `instructions`, for sass/decoder.py.
    machine_code: bytes = field(default=b"", repr=False)
    # The source line with the highest count for each key of signals.HOTSPOTS.
    hotspots: Mapping[str, Location] = field(default_factory=dict)
    # Every source line that has stall samples, with its fraction of all samples.
    line_samples: tuple[tuple[Location, float], ...] = ()
    # The launches of a `--top` timing run that this launch represents, from the run record.
    share: LaunchShare | None = None


@dataclass(frozen=True)
class Profile:
    """The launches read from one or more files."""

    launches: tuple[Launch, ...]
    notes: tuple[Message, ...] = ()
    warnings: tuple[Message, ...] = ()  # each one means that the input is incomplete
    run_records: Mapping[str, RunRecord] = field(default_factory=dict)  # by `Launch.file`
    files: tuple[str, ...] = ()  # every file that was read; /dev/stdin for standard input
