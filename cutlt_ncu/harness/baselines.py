"""Baselines: a case's computation in CuPy or PyTorch, on the same inputs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

from cutlt_ncu.harness.gpu import describe_error, synchronize_device
from cutlt_ncu.model.message import Message

if TYPE_CHECKING:
    from cutlt_kernels.spec import Baseline, BoundCase

BASELINE_NAMES = ("cupy", "torch", "torch-compile")
TORCH_BACKEND_NAMES = ("torch-flash", "torch-cudnn", "torch-efficient")  # of attention; "torch" selects them


def prepare_baselines(bound: BoundCase, names: Sequence[str]) -> tuple[dict[str, Baseline], list[Message]]:
    """Run each available baseline once. Return those that succeeded, and a note for each that failed."""
    baselines, notes = {}, []
    for name in (*names, *(TORCH_BACKEND_NAMES if "torch" in names else ())):
        try:
            if baseline := _create_baseline(bound, name):
                baseline()
                synchronize_device()
                baselines[name] = baseline
        except Exception as error:  # a third-party failure must not abort the kernel's measurement
            notes.append(
                Message(
                    "harness.baseline_failed",
                    baseline=name,
                    kernel=bound.case.kernel.name,
                    error=describe_error(error),
                    needs_cublas="cublas" in str(error).lower(),
                )
            )
    return baselines, notes


def _create_baseline(bound: BoundCase, name: str) -> Baseline | None:
    eager_name, library = name.removesuffix("-compile"), name.partition("-")[0]
    baseline = bound.create_baseline(eager_name) if find_spec(library) else None
    if baseline is None or eager_name == name:
        return baseline
    torch = import_module("torch")
    torch.compiler.reset()  # at its recompilation limit, torch.compile silently falls back to eager mode
    return replace(baseline, function=torch.compile(baseline.function, dynamic=False))
