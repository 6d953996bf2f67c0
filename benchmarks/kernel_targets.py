"""The bundled kernels' targets on an H100 or H200, which validate_gpu.py measures."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from cutlt_kernels.spec import Kernel
from cutlt_ncu.bundle.requests import CaseRequest, format_shape

GAIN_TOLERANCE = 1.3

Answers = Mapping[str, Any]  # JSON answers by step name: "bench CASE" or "profile CASE"
Measurement = tuple[str, CaseRequest]  # the command and its case
Evaluation = tuple[str, str, bool | None]  # the target, the measured value, and whether it meets the target


def get_bench_row(answers: Answers, request: CaseRequest) -> dict[str, Any]:
    answer = answers.get(f"bench {request}")
    return {**answer["results"][0], "copy_gbps": answer["copy_gbps"]} if answer else {}


@dataclass(frozen=True)
class SpeedTarget:
    """At least `minimum_ratio` times the speed of the fastest of `baselines`, or else of a copy."""

    request: CaseRequest
    minimum_ratio: float
    reference: str
    baselines: tuple[str, ...] = ()  # the keys of `bench`, without "_us"
    is_required: bool = True  # False for an aim, which is reported but cannot fail

    def list_measurements(self) -> list[Measurement]:
        return [("bench", self.request)]

    def evaluate(self, answers: Answers) -> Evaluation:
        target, row = f"≥ {self.minimum_ratio:g}× {self.reference}", get_bench_row(answers, self.request)
        target = target if self.is_required else f"aim: {target}"
        if not row.get("median_us"):
            return target, "not measured", None
        times = [row[f"{name}_us"] for name in self.baselines if row.get(f"{name}_us")]
        if self.baselines and not times:
            return target, "the baseline did not run", None
        ratio = min(times) / row["median_us"] if self.baselines else row["gbps"] / row["copy_gbps"]
        return target, f"{ratio:.2f}×", ratio >= self.minimum_ratio or (False if self.is_required else None)


@dataclass(frozen=True)
class DiagnosisTarget:
    """A flawed variant's cause is the first finding, with an estimate near the tuned variant's speed-up."""

    request: CaseRequest
    cause: str

    def list_measurements(self) -> list[Measurement]:
        return [
            ("bench", replace(self.request, variant="tuned")),
            ("bench", self.request),
            ("profile", self.request),
        ]

    def evaluate(self, answers: Answers) -> Evaluation:
        target = f"`{self.cause}` first, gain within {GAIN_TOLERANCE}×"
        tuned, flawed = (get_bench_row(answers, request) for _, request in self.list_measurements()[:2])
        analysis = answers.get(f"profile {self.request}")
        if not (tuned.get("median_us") and flawed.get("median_us") and analysis):
            return target, "not measured", None
        measured = flawed["median_us"] / tuned["median_us"]
        if not (findings := analysis["kernels"][0]["findings"]):
            return target, f"no finding; measured {measured:.2f}×", False
        cause, predicted = findings[0]["cause"], findings[0]["speedup"] or 1
        is_near = max(predicted / measured, measured / predicted) <= GAIN_TOLERANCE
        summary = f"`{cause}` first; predicted {predicted:.2f}×, measured {measured:.2f}×"
        return target, summary, is_near and cause == self.cause


def iter_targets(kernels: Sequence[Kernel]) -> Iterator[SpeedTarget | DiagnosisTarget]:
    for kernel in kernels:
        large = CaseRequest(kernel.name, shape=format_shape(kernel.bench_shape)).resolve_defaults()
        if kernel.family in ("Basics", "Memory-bound") and kernel.name != "index_add":
            yield SpeedTarget(large, 0.9, "copy bandwidth")
            yield SpeedTarget(large, 1, "`torch.compile`", ("torch_compile",))
        elif kernel.name == "matmul":  # both libraries call cuBLAS
            for extent in (4096, 8192):
                request = replace(large, shape=format_shape([extent] * 3), dtype="bf16")
                yield SpeedTarget(request, 0.9, "cuBLAS", ("cupy", "torch"))
        elif kernel.name == "conv2d":
            yield SpeedTarget(large, 0.9, "cuDNN", ("torch",))
        elif kernel.name == "attention":
            for request in (replace(large, variant=variant) for variant in ("tuned", "causal")):
                yield SpeedTarget(request, 1.3, "FlashAttention-2", ("torch_flash",))
                yield SpeedTarget(request, 1, "cuDNN", ("torch_cudnn",), is_required=False)
        elif kernel.name in ("matmul_epilogue", "matmul_grouped", "linear_attention"):
            yield SpeedTarget(large, 2, "eager PyTorch", ("torch",))
        for name, variant_spec in kernel.variants.items():
            if variant_spec.cause:
                yield DiagnosisTarget(CaseRequest(kernel.name, name).resolve_defaults(), variant_spec.cause)
