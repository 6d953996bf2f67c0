"""Roofline ceilings, measured with the kernels' timer: copy bandwidth and library GEMM throughput."""

from __future__ import annotations

import math

import cutlt_kernels
from cutlt_ncu.harness.baselines import prepare_baselines
from cutlt_ncu.harness.gpu import import_cupy
from cutlt_ncu.harness.timing import EventTimer

COPY_BYTES = 2**30
GEMM_EXTENT = 8192
EQUAL_THROUGHPUT_DTYPES = {"u8": "i8", "f8e5m2": "f8e4m3"}  # for the dtypes that no library multiplies


def measure_copy_gbps(timer: EventTimer) -> float:
    """Return the read plus write bandwidth of the faster of a memcpy and an elementwise kernel."""
    cupy = import_cupy()
    source = cupy.ones(min(COPY_BYTES, _get_free_bytes() // 4) // 8, "float64")
    target = cupy.empty_like(source)
    timings = timer.measure_workloads(
        {"memcpy": lambda: cupy.copyto(target, source), "kernel": lambda: cupy.negative(source, out=target)}
    )
    return float(2 * source.nbytes / min(timing.median_us for timing in timings.values()) / 1e3)


def measure_gemm_tflops(timer: EventTimer, dtype: str) -> float | None:
    """Return None if no installed library multiplies matrices of `dtype` on the tensor cores."""
    matmul = cutlt_kernels.get_kernel("matmul")
    if dtype not in matmul.dtypes:
        return None
    extent = min(GEMM_EXTENT, 2 ** int(math.log2(_get_free_bytes() / 64) / 2))
    case = matmul.create_case(shape=(extent,) * 3, dtype=EQUAL_THROUGHPUT_DTYPES.get(dtype, dtype))
    baselines, _ = prepare_baselines(case.allocate(import_cupy()), ("cupy", "torch"))
    if not baselines:
        return None
    return case.flops / min(timing.median_us for timing in timer.measure_workloads(baselines).values()) / 1e6


def _get_free_bytes() -> int:
    return int(import_cupy().cuda.Device().mem_info[0])
