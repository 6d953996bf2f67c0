import pytest

from cutlt_ncu.model import Message
from cutlt_ncu.model.run_record import KernelTotal, LaunchShare, RunRecord
from tests.synthetic import METRICS_BY_CAUSE, analyze_launches, build_launch, render_analysis

FUNCTORS = ("CUDAFunctor_add<float>", "BinaryFunctor<float, float, float, at::detail::MulFunctor<float>>")
SIGNATURES = [f"void at::native::map<4, at::native::{functor}>(int, T2)" for functor in FUNCTORS]
LAUNCHES = [
    build_launch("map", i, "f", fields={"signature": s}, **METRICS_BY_CAUSE["fp64"])
    for i, s in enumerate(SIGNATURES)
]


def test_shares_are_by_signature():
    kernels = (
        KernelTotal(SIGNATURES[0], 5, 1e9),
        KernelTotal(SIGNATURES[1], 7, 2e9),
        KernelTotal("x", 1, 1e9),
    )
    record = RunRecord("complete", kernels=kernels, shares=(LaunchShare(0, 5, 1e9), LaunchShare(1, 7, 2e9)))
    result = analyze_launches(*LAUNCHES, run_records={"f": record})
    assert [(k.launch, k.run_share, k.run_launches) for k in result.kernels] == [(1, 0.5, 7), (0, 0.25, 5)]
    assert result.run_speedup == pytest.approx(1 / (0.25 + 0.75 / result.kernels[0].findings[0].speedup))
    page = render_analysis(result, "markdown")
    assert "| 7 | 50% |" in page
    assert "time 13 launches of 3 kernels, and once to profile 2" in page
    first, second = (line for line in page.splitlines() if line.startswith("## "))
    assert "MulFunctor" in first
    assert "CUDAFunctor_add" in second


def test_no_shares_without_run_record():
    result = analyze_launches(*LAUNCHES)
    assert (result.run_speedup, result.kernels[0].run_share, result.notes) == (None, None, ())


def test_devices_are_labelled_and_warnings_are_never_cut():
    launches = [build_launch(index=i, fields={"device_id": i}) for i in range(2)]
    page = render_analysis(
        analyze_launches(*launches, warnings=(Message("diagnose.debug_build"),) * 50), "markdown"
    )
    assert page.count("debug build") == 50
    assert "| `kernel` (device 1) |" in page
