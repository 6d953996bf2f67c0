"""The renderer of `bench`."""

from __future__ import annotations

from collections.abc import Sequence

from cutlt_ncu.bundle.requests import format_config
from cutlt_ncu.harness.baselines import BASELINE_NAMES, TORCH_BACKEND_NAMES
from cutlt_ncu.harness.bench import BenchmarkResult, CaseMeasurement
from cutlt_ncu.render.case_fields import build_gpu_json, build_request_json, format_measurement
from cutlt_ncu.render.environment import render_template
from cutlt_ncu.render.formats import Json


def build_json(result: BenchmarkResult) -> Json:
    return {
        "gpu": build_gpu_json(result.ceilings.gpu),
        "copy_gbps": result.ceilings.copy_gbps,
        "gemm_tflops": result.ceilings.gemm_tflops,
        "results": [
            {**build_measurement_json(case), **_build_baseline_times(case, TORCH_BACKEND_NAMES)}
            for case in result.measurements
        ],
        "notes": result.notes,
    }


def build_rows(result: BenchmarkResult) -> list[Json]:
    gpu_name = result.ceilings.gpu.name
    return [
        {
            **build_measurement_json(case),
            "config": case.config and format_config(case.config),
            "gpu": gpu_name,
        }
        for case in result.measurements
    ]


def build_measurement_json(case: CaseMeasurement) -> Json:
    """Return the same keys for every case, in the order of the CSV columns."""
    timing = case.timing
    return {
        **build_request_json(case.request),
        "verified": case.verified,
        "median_us": timing and timing.median_us,
        "p10_us": timing and timing.p10_us,
        "p90_us": timing and timing.p90_us,
        "spread": timing and timing.spread,
        "samples": timing and timing.sample_count,
        "gbps": case.gbps,
        "tflops": case.tflops,
        "ceiling": case.ceiling,
        "ceiling_share": case.ceiling_fraction,
        **_build_baseline_times(case, BASELINE_NAMES),
        "best_peer": case.fastest_baseline,
        "vs_best_peer": case.speedup,
        "tuned": case.tuned,
        "config": case.config,
        "problem": case.failure,
    }


def _build_baseline_times(case: CaseMeasurement, names: Sequence[str]) -> Json:
    times_us = {name: timing.median_us for name, timing in case.baselines.items()}
    return {f"{name.replace('-', '_')}_us": times_us.get(name) for name in names}


def render_markdown(result: BenchmarkResult, show_all: bool) -> str:
    all_names = (*BASELINE_NAMES, *TORCH_BACKEND_NAMES)
    names = [name for name in all_names if any(name in case.baselines for case in result.measurements)]
    return render_template(
        "benchmark.md.j2", result=result, baseline_names=names, format_measurement=format_measurement
    )
