"""Run a bundled kernel once, and compare its output with the float64 reference."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

from cutlt_ncu.bundle.requests import CaseRequest
from cutlt_ncu.errors import CheckError
from cutlt_ncu.harness.gpu import GpuDevice, get_current_device, import_cupy, translate_gpu_errors
from cutlt_ncu.harness.store import resolve_config
from cutlt_ncu.model.message import Message

if TYPE_CHECKING:
    from cutlt_kernels.spec import BoundCase


@dataclass(frozen=True)
class VerificationResult:
    request: CaseRequest
    gpu: GpuDevice
    config: dict[str, int | None]
    tuned: bool
    ok: bool
    error: float | None  # None if an element is NaN or was never written
    tolerance: float
    message: str
    notes: tuple[Message, ...]

    def raise_for_failure(self) -> None:
        if not self.ok:
            next_step = "Run `cutlt-ncu tune` again" if self.tuned else "Do not use this case"
            raise CheckError(
                f"{self.request} gave a wrong result. {self.message}\n"
                f"{next_step}: its configuration fails with {self.gpu.compiler} on {self.gpu.name}."
            )


@translate_gpu_errors()
def verify_case(
    request: CaseRequest, seed: int = 0, previous: BoundCase | None = None
) -> tuple[VerificationResult, BoundCase]:
    """Compile, launch and check `request`, with its stored configuration if there is one.

    `previous` supplies the arrays and the reference; it must have the same kernel, shape and dtype.
    """
    gpu = get_current_device()
    resolved = resolve_config(request, gpu)
    bound = previous.rebind(resolved.case) if previous else resolved.case.allocate(import_cupy(), seed)
    check = bound.verify()
    result = VerificationResult(
        request=request.resolve_defaults(),
        gpu=gpu,
        config=dict(resolved.case.config),
        tuned=resolved.tuned,
        ok=check.ok,
        error=check.error if math.isfinite(check.error) else None,
        tolerance=check.tolerance,
        message=check.message,
        notes=resolved.notes,
    )
    return result, bound
