"""Benchmark bundled kernels."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from cutlt_ncu.bundle.requests import select_cases
from cutlt_ncu.harness.baselines import BASELINE_NAMES
from cutlt_ncu.harness.bench import BenchmarkResult, benchmark_cases
from cutlt_ncu.harness.gpu import require_gpu
from cutlt_ncu.model.message import Message


def benchmark_kernels(
    patterns: Sequence[str],
    *,
    variants: Sequence[str],
    shapes: Sequence[str],
    dtypes: Sequence[str],
    baseline_names: Sequence[str],
    sample_count: int | None,
    timeout_seconds: float,
    report_progress: Callable[[str], object],
) -> BenchmarkResult:
    """Verify and time every combination of the kernel globs `patterns`, `variants`, `shapes` and `dtypes`.

    An empty sequence selects the default. The baseline name "none" selects no baseline.
    """
    requests, skip_reasons = select_cases(patterns, variants, shapes, dtypes)
    require_gpu(f"inspect {requests[0].kernel}")
    baseline_names = [name for name in baseline_names or BASELINE_NAMES if name != "none"]
    result = benchmark_cases(requests, baseline_names, sample_count, timeout_seconds, report_progress)
    skip_notes = (Message("harness.case_skipped", reason=reason) for reason in skip_reasons)
    return replace(result, notes=(*result.notes, *skip_notes))
