"""Tune a bundled kernel."""

from __future__ import annotations

from collections.abc import Callable

from cutlt_ncu.bundle.requests import CaseRequest
from cutlt_ncu.hardware.architectures import get_architecture
from cutlt_ncu.harness.gpu import require_gpu
from cutlt_ncu.harness.tune import Tuner, TuningResult
from cutlt_ncu.static.compiler import compile_kernel
from cutlt_ncu.toolchain.cuda_tools import list_bytecode_versions


def tune_kernel(
    request: CaseRequest,
    *,
    dry_run_arch: str | None,
    timeout_seconds: float,
    report_progress: Callable[[str], object],
) -> TuningResult:
    """Search the configurations of `request` and store the fastest. `dry_run_arch` only compiles them."""
    request = request.resolve_defaults()
    if dry_run_arch is None:
        require_gpu(f"tune {request.kernel} --dry-run")
    list_bytecode_versions()  # report a missing compiler once, not for each configuration
    tuner = Tuner(
        request,
        lambda launch, arch: compile_kernel(launch.kernel, launch.arguments, arch, timeout=timeout_seconds),
        timeout_seconds,
        report_progress,
    )
    if dry_run_arch is None:
        return tuner.search_configs()
    return tuner.compile_candidates(get_architecture(dry_run_arch).name)
