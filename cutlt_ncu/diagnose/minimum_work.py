"""Compare a launch with the least arithmetic and traffic that its problem needs."""

from __future__ import annotations

from dataclasses import replace

from cutlt_ncu.errors import InputError
from cutlt_ncu.model import Analysis
from cutlt_ncu.model.analysis import MIN_WORK_RATIO, MinimumWork


def add_minimum_work(analysis: Analysis, flops: float | None, byte_count: float | None) -> Analysis:
    """Raises `InputError` unless `analysis` has exactly one entry."""
    if len(analysis.kernels) != 1:
        raise InputError(
            f"--flops and --bytes describe one profiled kernel, but the input has {len(analysis.kernels)}.\n"
            "Select one of an ncu profile with --kernel REGEX or --launch N."
        )
    (kernel,) = analysis.kernels
    measured, seconds = kernel.absolutes, (kernel.duration_ns or 0) / 1e9
    bounds = (
        _divide(flops, measured.peak_flops_per_second),
        _divide(byte_count, measured.peak_bytes_per_second),
    )
    ratios = (_divide(measured.flops, flops), _divide(measured.dram_bytes, byte_count))
    # A unit that does less than the stated work does not bound it: another pipe or a cache does the rest.
    min_seconds = max(
        (
            bound
            for bound, ratio in zip(bounds, ratios, strict=True)
            if bound and ratio and ratio >= MIN_WORK_RATIO
        ),
        default=None,
    )
    minimum = MinimumWork(
        flops=flops,
        bytes=byte_count,
        flops_ratio=ratios[0],
        bytes_ratio=ratios[1],
        flops_per_second=_divide(flops, seconds),
        bytes_per_second=_divide(byte_count, seconds),
        duration_ns=min_seconds and min_seconds * 1e9,
    )
    return replace(analysis, kernels=(replace(kernel, minimum=minimum),))


def _divide(numerator: float | None, denominator: float | None) -> float | None:
    return numerator / denominator if numerator is not None and denominator else None
