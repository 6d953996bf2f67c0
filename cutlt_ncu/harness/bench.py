"""Verify bundled kernels, then time them against their baselines."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from cutlt_ncu.bundle.requests import CaseRequest
from cutlt_ncu.errors import CheckError, HostError
from cutlt_ncu.harness.baselines import prepare_baselines
from cutlt_ncu.harness.ceilings import measure_copy_gbps, measure_gemm_tflops
from cutlt_ncu.harness.gpu import GpuDevice, get_current_device, import_cupy, translate_gpu_errors
from cutlt_ncu.harness.isolation import CaseFailedError, run_in_worker
from cutlt_ncu.harness.timing import EventTimer, Timing
from cutlt_ncu.harness.verify import verify_case
from cutlt_ncu.model.message import Message
from cutlt_ncu.process.worker import Worker

if TYPE_CHECKING:
    from cutlt_kernels.spec import BoundCase, Case

# The arithmetic intensity, in FLOP/byte, below which every GPU that cuTile supports is memory-bound.
MEMORY_BOUND_INTENSITY = 10


@dataclass(frozen=True)
class CaseMeasurement:
    """A quantity that was not measured is None."""

    request: CaseRequest
    verified: bool | None = None  # None if the case did not complete
    failure: str | None = None
    config: dict[str, int | None] | None = None
    tuned: bool = False
    timing: Timing | None = None
    gbps: float | None = None
    tflops: float | None = None
    ceiling: str | None = None  # "copy" or "gemm", whichever gives the higher ceiling_fraction
    ceiling_fraction: float | None = None
    baselines: dict[str, Timing] = field(default_factory=dict)
    notes: tuple[Message, ...] = ()

    @property
    def fastest_baseline(self) -> str | None:
        return min(self.baselines, key=lambda name: self.baselines[name].median_us, default=None)

    @property
    def speedup(self) -> float | None:
        """The fastest baseline's time divided by the kernel's."""
        name = self.fastest_baseline
        return self.baselines[name].median_us / self.timing.median_us if self.timing and name else None


@dataclass(frozen=True)
class DeviceCeilings:
    gpu: GpuDevice
    copy_gbps: float
    gemm_tflops: dict[str, float | None]  # by dtype, measured on first use


@dataclass(frozen=True)
class BenchmarkResult:
    ceilings: DeviceCeilings
    measurements: tuple[CaseMeasurement, ...]
    notes: tuple[Message, ...]

    def raise_for_failure(self) -> None:
        if incorrect := [str(case.request) for case in self.measurements if case.verified is False]:
            raise CheckError(f"Wrong result, so not timed: {'; '.join(incorrect)}.")
        if failed := [case for case in self.measurements if case.failure]:
            first = failed[0]
            raise HostError(
                f"{len(failed)} of {len(self.measurements)} cases failed. {first.request}: {first.failure}"
            )


class BenchmarkSession:
    """The state of the benchmark's worker process."""

    @translate_gpu_errors()
    def __init__(self, baseline_names: Sequence[str], sample_count: int | None) -> None:
        gpu = get_current_device()
        self._baseline_names, self._timer = baseline_names, EventTimer(gpu, sample_count)
        self._ceilings = DeviceCeilings(gpu, measure_copy_gbps(self._timer), {})
        # The variants of one problem share its arrays and reference, which cost more than the timing.
        self._bound_cases: dict[CaseRequest, BoundCase] = {}

    def get_ceilings(self) -> DeviceCeilings:
        return self._ceilings

    @translate_gpu_errors()
    def measure_case(self, request: CaseRequest) -> CaseMeasurement:
        problem = replace(request, variant=None)
        if problem not in self._bound_cases:
            self._bound_cases.clear()
            import_cupy().get_default_memory_pool().free_all_blocks()
        verification, bound = verify_case(request, previous=self._bound_cases.get(problem))
        self._bound_cases[problem] = bound
        untimed = CaseMeasurement(
            verification.request, verification.ok, config=verification.config, tuned=verification.tuned
        )
        if not verification.ok:
            return replace(untimed, failure=verification.message, notes=verification.notes)

        case = bound.case
        baselines, notes = prepare_baselines(bound, self._baseline_names)
        for name, baseline in baselines.items():
            if not (check := bound.check(baseline())).ok:
                notes.append(
                    Message(
                        "harness.baseline_inaccurate", baseline=name, case=str(case), detail=check.message
                    )
                )
        timings = self._timer.measure_workloads({"kernel": bound.launch, **baselines})
        timing = timings.pop("kernel")
        gbps, tflops = case.bytes / timing.median_us / 1e3, case.flops / timing.median_us / 1e6
        ceiling_fraction, ceiling = self._find_nearest_ceiling(case, gbps, tflops)
        return replace(
            untimed,
            timing=timing,
            gbps=gbps,
            tflops=tflops,
            ceiling=ceiling,
            ceiling_fraction=ceiling_fraction,
            baselines=timings,
            notes=(*verification.notes, *notes),
        )

    def _find_nearest_ceiling(
        self, case: Case, gbps: float, tflops: float
    ) -> tuple[float | None, str | None]:
        copy_ceiling = gbps / self._ceilings.copy_gbps, "copy"
        if case.flops < MEMORY_BOUND_INTENSITY * case.bytes:
            return copy_ceiling
        gemm_tflops = self._ceilings.gemm_tflops
        if case.dtype not in gemm_tflops:
            gemm_tflops[case.dtype] = measure_gemm_tflops(self._timer, case.dtype)
        peak_tflops = gemm_tflops[case.dtype]
        return max(copy_ceiling, (tflops / peak_tflops, "gemm")) if peak_tflops else (None, None)


def benchmark_cases(
    requests: Sequence[CaseRequest],
    baseline_names: Sequence[str],
    sample_count: int | None,
    timeout_seconds: float,
    report_progress: Callable[[str], object],
) -> BenchmarkResult:
    """Measure each request. A wrong result, a timeout or a crash affects only its own measurement."""
    measurements = []
    with Worker(BenchmarkSession, baseline_names, sample_count) as worker:
        ceilings = worker.call(BenchmarkSession.get_ceilings)
        for number, request in enumerate(requests, 1):
            report_progress(f"[{number}/{len(requests)}] {request}")
            try:
                measurements.append(
                    run_in_worker(
                        worker, BenchmarkSession.measure_case, request, timeout_seconds=timeout_seconds
                    )
                )
            except CaseFailedError as error:
                measurements.append(CaseMeasurement(request, failure=str(error)))
            else:
                ceilings.gemm_tflops.update(worker.call(BenchmarkSession.get_ceilings).gemm_tflops)
    notes = dict.fromkeys(note for measurement in measurements for note in measurement.notes)
    return BenchmarkResult(ceilings, tuple(measurements), tuple(notes))
