"""The worker functions that run under ncu for `profile KERNEL`; see `process.worker.prepare_batch`."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from cutlt_ncu.bundle.requests import CaseRequest
from cutlt_ncu.harness.gpu import import_cupy, synchronize_device, translate_gpu_errors
from cutlt_ncu.harness.timing import WARM_UP_COUNT
from cutlt_ncu.harness.verify import VerificationResult, verify_case

if TYPE_CHECKING:
    from cutlt_kernels.spec import BoundCase

type ProfiledRun = tuple[VerificationResult, BoundCase]


def prepare_profiled_run(request: CaseRequest) -> ProfiledRun:
    """Verify `request`. A wrong result raises CheckError, so that nothing is profiled."""
    verification, bound = verify_case(request)
    verification.raise_for_failure()
    return verification, bound


def get_verification(state: ProfiledRun) -> VerificationResult:
    return state[0]


@translate_gpu_errors()
def launch_in_profiler_range(state: ProfiledRun) -> None:
    """Warm up, then run only the main launch between cudaProfilerStart and cudaProfilerStop."""
    _, bound = state
    for _ in range(WARM_UP_COUNT):
        bound.launch()
    main_index = next(index for index, launch in enumerate(bound.launches) if launch.main)
    replace(bound, launches=bound.launches[:main_index]).launch()
    synchronize_device()
    import_cupy().cuda.runtime.profilerStart()
    replace(bound, launches=(bound.launches[main_index],)).launch()
    synchronize_device()
    import_cupy().cuda.runtime.profilerStop()
