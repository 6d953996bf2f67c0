"""Search a kernel's configurations: compile each, verify those that compile, and time the correct ones."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from cutlt_ncu.bundle.requests import CaseRequest, format_config
from cutlt_ncu.errors import CheckError, HostError, InputError
from cutlt_ncu.harness.gpu import (
    GpuDevice,
    describe_error,
    get_current_device,
    import_cupy,
    translate_gpu_errors,
)
from cutlt_ncu.harness.isolation import CaseFailedError, run_in_worker
from cutlt_ncu.harness.store import save_config
from cutlt_ncu.process.worker import Worker

if TYPE_CHECKING:
    from cutlt_kernels.spec import Config, OutputCheck, PlannedLaunch

CandidateStatus = Literal["compiled", "spills", "no_compile", "verified", "wrong", "failed", "timed"]


@dataclass(frozen=True)
class TuningCandidate:
    config: Config
    is_default: bool
    status: CandidateStatus = "compiled"  # the result of the last stage that it reached
    detail: str | None = None
    registers: int | None = None
    shared_bytes: int | None = None
    spill_bytes: int | None = None
    time_us: float | None = None  # the sum of the mean times of the case's launches

    @property
    def is_rejected(self) -> bool:
        return self.status not in ("compiled", "verified", "timed")


@dataclass(frozen=True)
class TuningResult:
    request: CaseRequest
    arch: str
    candidates: tuple[TuningCandidate, ...]  # the default configuration is first
    gpu: GpuDevice | None = None  # None for a dry run
    stored_path: Path | None = None

    @property
    def fastest(self) -> TuningCandidate | None:
        timed = (candidate for candidate in self.candidates if candidate.time_us is not None)
        return min(timed, key=lambda candidate: candidate.time_us or 0, default=None)

    @property
    def speedup(self) -> float | None:
        """The default configuration's time divided by the fastest one's."""
        default_us, fastest_us = self.candidates[0].time_us, self.fastest and self.fastest.time_us
        return default_us / fastest_us if default_us and fastest_us else None

    def raise_for_failure(self) -> None:
        if all(candidate.is_rejected for candidate in self.candidates):
            raise CheckError(f"Every configuration of {self.request} was rejected, so nothing was stored.")


class TuningSession:
    """The state of the tuner's worker process. Every configuration runs on the same arrays."""

    @translate_gpu_errors()
    def __init__(self, request: CaseRequest) -> None:
        self._request, self._gpu = request, get_current_device()
        self._bound = request.create_case(arch=self._gpu.arch).allocate(import_cupy())
        self._bound.compute_reference()  # cache it outside the timeout of any configuration

    def get_device(self) -> GpuDevice:
        return self._gpu

    @translate_gpu_errors()
    def verify_config(self, config: Config) -> OutputCheck:
        return self._bound.rebind(self._request.create_case(config, self._gpu.arch)).verify()

    @translate_gpu_errors()
    def time_configs(self, configs: Sequence[Config]) -> list[float]:
        """cuTile's tuner times single launches, so auxiliary launches are timed separately and added."""
        bound_cases = [
            self._bound.rebind(self._request.create_case(config, self._gpu.arch)) for config in configs
        ]
        for bound in bound_cases:
            bound.launch()  # initializes the workspaces that later launches read
        entries = [(index, launch) for index, bound in enumerate(bound_cases) for launch in bound.launches]
        totals_us = [0.0] * len(configs)
        for is_main in (True, False):
            if not (search_space := [entry for entry in entries if entry[1].main == is_main]):
                continue
            result = import_module("cuda.tile.tune").exhaustive_search(
                search_space,
                import_cupy().cuda.get_current_stream().ptr,
                grid_fn=lambda entry: entry[1].grid,
                kernel=lambda entry: entry[1].kernel,
                args_fn=lambda entry: entry[1].arguments,
                quiet=True,
            )
            if result.failures:
                raise HostError(result.failures[0][2])
            for measurement in result.successes:
                totals_us[measurement.config[0]] += measurement.mean_us
        return totals_us


@dataclass(frozen=True)
class Tuner:
    request: CaseRequest
    # (launch, arch) gives a binary with `registers`, `shared_bytes` and `spill_bytes`.
    compile_launch: Callable[[PlannedLaunch, str], Any]
    timeout_seconds: float  # for verifying or timing one configuration
    report_progress: Callable[[str], object]

    def compile_candidates(self, arch: str, sm_count: int | None = None) -> TuningResult:
        """Run only the compilation stage, which needs no GPU."""
        configs = self.request.create_case(arch=arch).list_configs()
        candidates = []
        for number, config in enumerate(configs, 1):
            self.report_progress(f"Compiling {number}/{len(configs)}: {format_config(config)}")
            candidates.append(self._compile_candidate(TuningCandidate(config, number == 1), arch, sm_count))
        return TuningResult(self.request, arch, tuple(candidates))

    def search_configs(self) -> TuningResult:
        """Run every stage, and store the fastest configuration if there is one."""
        with Worker(TuningSession, self.request) as worker:
            gpu = worker.call(TuningSession.get_device)
            result = self.compile_candidates(gpu.arch, gpu.sm_count)
            candidates = [
                c if c.is_rejected else self._verify_candidate(worker, c) for c in result.candidates
            ]
            verified = [candidate for candidate in candidates if not candidate.is_rejected]
            self.report_progress(f"Timing {len(verified)} verified configurations")
            timed = iter(self._time_candidates(worker, verified) if verified else ())
        candidates = [candidate if candidate.is_rejected else next(timed) for candidate in candidates]
        result = replace(result, candidates=tuple(candidates), gpu=gpu)
        if (fastest := result.fastest) is None or fastest.time_us is None:
            return result
        self.report_progress(f"The fastest is {format_config(fastest.config)}")
        return replace(result, stored_path=save_config(self.request, gpu, fastest.config, fastest.time_us))

    def _compile_candidate(
        self, candidate: TuningCandidate, arch: str, sm_count: int | None
    ) -> TuningCandidate:
        try:
            launches = self.request.create_case(candidate.config, arch).plan_launches(sm_count)
            main_first = sorted(launches, key=lambda launch: not launch.main)
            binaries = [self.compile_launch(launch, arch) for launch in main_first]
        except (InputError, HostError) as error:  # InterruptError propagates
            return replace(candidate, status="no_compile", detail=describe_error(error))
        spill_bytes = max(binary.spill_bytes for binary in binaries)
        return replace(
            candidate,
            status="spills" if spill_bytes else "compiled",
            registers=binaries[0].registers,
            shared_bytes=binaries[0].shared_bytes,
            spill_bytes=spill_bytes,
        )

    def _verify_candidate(self, worker: Worker[TuningSession], candidate: TuningCandidate) -> TuningCandidate:
        self.report_progress(f"Verifying {format_config(candidate.config)}")
        try:
            check = run_in_worker(
                worker, TuningSession.verify_config, candidate.config, timeout_seconds=self.timeout_seconds
            )
        except CaseFailedError as error:
            return replace(candidate, status="failed", detail=describe_error(error))
        if not check.ok:
            worker.close()  # the kernel may have overwritten the shared inputs
            return replace(candidate, status="wrong", detail=check.message)
        return replace(candidate, status="verified")

    def _time_candidates(
        self, worker: Worker[TuningSession], candidates: Sequence[TuningCandidate]
    ) -> list[TuningCandidate]:
        """Time `candidates` in one search. If it fails, time each alone to isolate the failing ones."""
        configs = [candidate.config for candidate in candidates]
        try:
            times_us = run_in_worker(
                worker,
                TuningSession.time_configs,
                configs,
                timeout_seconds=self.timeout_seconds * len(configs),
            )
        except CaseFailedError as error:
            if len(candidates) == 1:
                return [replace(candidates[0], status="failed", detail=describe_error(error))]
            return [self._time_candidates(worker, [candidate])[0] for candidate in candidates]
        return [replace(c, status="timed", time_us=us) for c, us in zip(candidates, times_us, strict=True)]
