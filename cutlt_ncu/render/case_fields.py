"""Fields that the renderers of `run`, `bench` and `tune` share."""

from __future__ import annotations

from cutlt_ncu.bundle.requests import CaseRequest
from cutlt_ncu.harness.gpu import GpuDevice
from cutlt_ncu.render.formats import Json


def build_request_json(request: CaseRequest) -> Json:
    return {
        "kernel": request.kernel,
        "variant": request.variant,
        "shape": request.shape,
        "dtype": request.dtype,
    }


def build_gpu_json(gpu: GpuDevice) -> Json:
    return {
        "name": gpu.name,
        "arch": gpu.arch,
        "sm_count": gpu.sm_count,
        "l2_bytes": gpu.l2_bytes,
        "compiler": gpu.compiler,
    }


def format_measurement(value: float | None, unit: str = "") -> str:
    """Format `value` with three significant digits, or as an integer from 100 up. None is a dash."""
    if value is None:
        return "–"
    return (f"{value:,.0f}" if value >= 99.95 else f"{value:#.3g}") + unit
