"""The output of the diagnosis."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib import import_module
from typing import TYPE_CHECKING, Literal

from cutlt_ncu.model.launch import Dim3, Location
from cutlt_ncu.model.message import Message
from cutlt_ncu.model.run_record import RunRecord

if TYPE_CHECKING:
    from pandas import DataFrame

    from cutlt_ncu.model.timeline import TimelineAnalysis

Language = Literal["cuda", "cutile", "triton", "library"]
Confidence = Literal["high", "medium", "low"]
Bottleneck = Literal[
    "DRAM_MEMORY_BOUND",
    "L2_BOUND",
    "L1_PRESSURE_BOUND",
    "COMPUTE_BOUND",
    "LATENCY_BOUND",
    "OCCUPANCY_BOUND",
    "MIXED_BOUND",
    "UNKNOWN",
]
KernelClass = Literal[
    "streaming",
    "row_reduction",
    "tree_reduction",
    "matrix_vector",
    "stencil",
    "gather",
    "scatter",
    "untiled_product",
    "shared_tiled_product",
    "register_tiled_product",
    "tensor_pipeline",
    "instruction_bound",
]
# What a finding rests on: waste that the file counts, the usual next step for the kernel's class, or
# stalls and unit loads that indicate the cause.
Basis = Literal["counted", "typical", "inferred"]
CopyMethod = Literal["tma", "cp.async", "registers"]
PythonDsl = Literal["cute", "numba"]
Verdict = Literal[
    "at_limit",
    "has_findings",
    "no_static_findings",
    "insufficient_metrics",
    "launch_bound",
    "inconclusive",
    "no_findings",
]
NextStep = Literal[
    "reduce_bytes", "reduce_arithmetic", "fix_findings", "profile", "amortize_launch", "reduce_unit_load"
]

MIN_SPEEDUP = 1.05  # a candidate with a lower estimate is not a finding
MIN_HEADROOM = 1.1
LAUNCH_CAUSES = ("small_grid", "tail_wave", "occupancy", "load_imbalance")  # these have no source line
MIN_WORK_RATIO = 0.9  # of measured to needed work; below it, the measured unit is not doing all of that work
MAX_HOT_LINES = 12
MIN_HOT_LINE_SHARE = 0.005
MIN_SIGNIFICANT_TIME = 0.05  # as a fraction of the longest entry's total duration


@dataclass(frozen=True)
class Evidence:
    metric: str
    value: float
    unit: str = ""


@dataclass(frozen=True)
class Finding:
    cause: str
    detail: Message  # the problem, with the values that show it
    evidence: tuple[Evidence, ...] = ()
    speedup: float | None = None
    speedup_range: tuple[float, float] | None = None
    location: Location | None = None
    change: Message | None = None  # a fix specific to this kernel, which replaces the cause's general advice
    next_limit: str | None = None  # label of the limiter after the fix
    basis: Basis | None = None  # None for a finding in compiled code
    diff: str | None = None  # of the source files, if `change` is a compiled edit


@dataclass(frozen=True)
class UnitLoad:
    """A hardware unit's utilization, 0 to 1. `useful` is the part that remains after all fixes."""

    unit: str
    label: str
    load: float
    useful: float


@dataclass(frozen=True)
class Roofline:
    """The kernel's arithmetic throughput and DRAM bandwidth, relative to the GPU's peaks."""

    pipe: str  # "FP32", "FP64" or "tensor"
    compute: float  # fraction of that pipe's peak
    dram: float  # fraction of peak DRAM bandwidth
    flops: float | None = None  # per second; None if the file cannot count them
    bytes_per_second: float | None = None


@dataclass(frozen=True)
class Absolutes:
    """One launch's work in absolute units. `flops` covers `pipe` only; a multiply-add is two."""

    dram_bytes: float | None = None
    bytes_per_second: float | None = None
    peak_bytes_per_second: float | None = None
    pipe: str | None = None  # as in `Roofline`
    flops: float | None = None
    flops_per_second: float | None = None
    peak_flops_per_second: float | None = None  # at the profiled clock
    l2_hit_rate: float | None = None  # 0 to 1


@dataclass(frozen=True)
class MinimumWork:
    """The least work that the problem needs, as the user states it, against the launch's."""

    flops: float | None
    bytes: float | None
    flops_ratio: float | None  # measured / needed
    bytes_ratio: float | None
    flops_per_second: float | None  # needed / duration
    bytes_per_second: float | None
    duration_ns: float | None  # of the needed work at the peak rates


@dataclass(frozen=True)
class Outlook:
    """The estimate for the kernel with every finding fixed."""

    speedup: float
    limit: str  # label of `limit_code`
    headroom: float  # upper bound on further speedup under that limiter
    limit_code: str  # a key of hardware.units.UNIT_LABELS, "latency" or "launch"

    @property
    def has_headroom(self) -> bool:
        return self.headroom >= MIN_HEADROOM


@dataclass(frozen=True)
class Resources:
    registers: int | None = None
    shared_bytes: int | None = None
    spill_bytes: int | None = None
    threads: int | None = None
    tensor_cores: bool | None = None
    tma: bool | None = None
    load_bits: int | None = None  # width of the global loads that move the most bytes, excluding TMA
    occupancy: float | None = None  # theoretical, 0 to 1
    occupancy_limit: str | None = None  # "registers", "shared memory", "block size" or "blocks per SM"


@dataclass(frozen=True)
class KernelFacts:
    """What a kernel already does, as far as the profile shows it. None is unknown."""

    uses_shared: bool | None = None
    uses_mma: bool | None = None  # as `Resources.tensor_cores`, but also inferred where that is unknown
    prefetches: bool | None = None  # loads the next tile early: with cp.async, with TMA or into registers
    uses_shuffles: bool | None = None
    operand_bits: int | None = None  # 8 or 16, if the arguments or opcodes show narrow inputs
    fma_per_load: float | None = None  # scalar multiply-adds per load instruction
    accesses_per_thread: float | None = None
    blocks_per_sm: int | None = None  # the most that can be resident
    copy_method: CopyMethod | None = None  # how it prefetches
    tile_shape: tuple[int, ...] | None = None  # M, N and possibly K, from a library kernel's name
    stage_count: int | None = None  # from the same name
    register_tile_edge: int | None = None  # of a square tile with the same multiply-adds per operand
    shared_load_bits: int | None = None  # width of the shared loads that move the most bytes
    uses_ldmatrix: bool | None = None
    uses_exp: bool | None = None
    cluster_size: int | None = None
    python_dsl: PythonDsl | None = None  # CUDA's thread model, written in Python


@dataclass(frozen=True)
class Diagnosis:
    """The result for one entry: the launches of one kernel with one launch configuration.

    Conclusions are properties, so that they stay consistent when `findings` is replaced.
    """

    name: str
    language: Language
    file: str | None
    measured: bool
    resources: Resources
    findings: tuple[Finding, ...] = ()
    launch: int | None = None
    launches: int | None = None
    duration_ns: float | None = None
    bottleneck: Bottleneck = "UNKNOWN"
    confidence: Confidence = "low"
    at_limit: bool = False
    arguments: str | None = None  # a cuTile kernel's dtypes and constants, for display
    gpu: str | None = None  # the GPU's name, or the target architecture
    warnings: tuple[Message, ...] = ()  # reasons why the profile may be misleading
    notes: tuple[Message, ...] = ()
    signature: str | None = None
    grid: Dim3 | None = None
    block: Dim3 | None = None
    nvtx: tuple[str, ...] = ()
    total_ns: float | None = None  # sum over the profiled launches
    duration_range_ns: tuple[float, float] | None = None  # their minimum and maximum
    run_share: float | None = None  # fraction of the run's GPU time, if every launch was timed
    path: tuple[Message, ...] = ()  # the steps of the decision tree
    units: tuple[UnitLoad, ...] = ()  # by descending load
    stalls: Mapping[str, float] = field(default_factory=dict)  # fractions of warp time, descending
    roofline: Roofline | None = None
    outlook: Outlook | None = None
    missing: tuple[str, ...] = ()  # metric categories that the file lacks
    metrics: Mapping[str, float] = field(default_factory=dict, repr=False)  # by signal name
    line_samples: tuple[tuple[Location, float], ...] = field(default=(), repr=False)
    run_launches: int | None = None  # the launches that `run_share` covers
    process_id: int | None = None
    device_id: int | None = None
    compute_capability: tuple[int, int] | None = None
    kernel_class: KernelClass | None = None
    facts: KernelFacts = KernelFacts()
    # If a unit is near its peak but `at_limit` is false: the measurement that would decide it.
    limit_check: Message | None = None
    absolutes: Absolutes = Absolutes()
    minimum: MinimumWork | None = None
    stall_reasons: Mapping[str, float] = field(default_factory=dict)  # as `stalls`, by NVIDIA's names
    ruled_out: tuple[str, ...] | None = None  # the causes that `inspect` checked and did not find

    def finding(self, cause: str) -> Finding | None:
        return next((finding for finding in self.findings if finding.cause == cause), None)

    @property
    def verdict(self) -> Verdict:
        if self.at_limit:
            return "at_limit"
        if self.findings:
            return "has_findings"
        if not self.measured:
            return "no_static_findings"
        if self.bottleneck == "UNKNOWN":
            return "insufficient_metrics"
        if self.outlook and self.outlook.limit_code == "launch":
            return "launch_bound"
        return "inconclusive" if self.missing else "no_findings"

    @property
    def next_step(self) -> NextStep:
        match self.verdict:
            case "at_limit":
                return "reduce_arithmetic" if self.bottleneck == "COMPUTE_BOUND" else "reduce_bytes"
            case "has_findings":
                return "fix_findings"
            case "no_static_findings" | "insufficient_metrics":
                return "profile"
            case "launch_bound":
                return "amortize_launch"
        return "reduce_unit_load"

    @property
    def primary_causes(self) -> tuple[str, ...]:
        """The first finding's cause, and the second's if the metrics are too few to break a tie."""
        findings = self.findings[:2]
        is_tie = self.confidence == "low" and all(
            f.speedup and f.speedup == findings[0].speedup for f in findings
        )
        return tuple(finding.cause for finding in findings[: 2 if is_tie else 1])

    @property
    def needs_reprofiling(self) -> bool:
        """Whether the same on-chip unit still limits the kernel after all fixes."""
        if not self.findings or not self.outlook or self.bottleneck == "DRAM_MEMORY_BOUND":
            return False
        return any(unit.unit == self.outlook.limit_code for unit in self.units[:1])

    @property
    def hot_lines(self) -> list[tuple[Location, float]]:
        """The source lines with the largest shares of the stall samples, descending."""
        samples = [sample for sample in self.line_samples if sample[1] >= MIN_HOT_LINE_SHARE]
        return sorted(samples, key=lambda sample: -sample[1])[:MAX_HOT_LINES]

    @property
    def lacks_source_lines(self) -> bool:
        """Whether a profile with source information would add locations to the findings."""
        if not self.measured or self.language == "library" or self.line_samples:
            return False
        if any(finding.location for finding in self.findings):
            return False
        return bool(self.findings) and self.findings[0].cause not in LAUNCH_CAUSES


@dataclass(frozen=True)
class Analysis:
    """The result of `analyze`, `profile` or `inspect`."""

    kernels: tuple[Diagnosis, ...]
    warnings: tuple[Message, ...] = ()
    notes: tuple[Message, ...] = ()
    run_speedup: float | None = None  # of the run's GPU time, with each entry's first finding fixed
    timeline: TimelineAnalysis | None = None
    input_files: tuple[str, ...] = field(default=(), repr=False)
    run_records: Mapping[str, RunRecord] = field(default_factory=dict, repr=False)  # by `Diagnosis.file`

    @property
    def significant_kernels(self) -> tuple[int, ...]:
        """Indexes of the entries with significant time, excluding repeats of a kernel's first finding."""
        min_total_ns = MIN_SIGNIFICANT_TIME * max(
            (kernel.total_ns or 0 for kernel in self.kernels), default=0
        )
        indexes: dict[object, int] = {}
        for index, kernel in enumerate(self.kernels):
            if indexes and kernel.verdict == "insufficient_metrics":
                continue
            if (kernel.total_ns or 0) >= min_total_ns or kernel.run_share:
                key = kernel.name, kernel.signature, kernel.at_limit, kernel.primary_causes[:1]
                indexes.setdefault(key, index)
        return tuple(indexes.values())

    def to_frame(self) -> DataFrame:
        """Return one row per entry, with its first finding."""
        # Not in `__lazy_modules__`: before Python 3.15, that would load pandas in every command and worker.
        frame: DataFrame = import_module("pandas").DataFrame([_build_row(kernel) for kernel in self.kernels])
        return frame

    def _repr_markdown_(self) -> str:
        from cutlt_ncu.render import analysis, formats, timeline

        return formats.render_result(timeline if self.timeline else analysis, self, "markdown")


def _build_row(kernel: Diagnosis) -> dict[str, object]:
    columns = "name language file launch launches duration_ns total_ns bottleneck confidence at_limit"
    finding = next(iter(kernel.findings), None)
    location = finding and finding.location
    return {column: getattr(kernel, column) for column in columns.split()} | {
        "cause": finding and finding.cause,
        "speedup": finding and finding.speedup,
        "location": location and f"{location.file}:{location.line}",
        "findings": len(kernel.findings),
    }
