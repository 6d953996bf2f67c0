"""Run a bundled kernel and verify its output."""

from __future__ import annotations

from cutlt_ncu.bundle.requests import CaseRequest
from cutlt_ncu.harness.gpu import require_gpu
from cutlt_ncu.harness.verify import VerificationResult, verify_case


def run_kernel(request: CaseRequest, seed: int = 0) -> VerificationResult:
    """Run `request` on inputs generated from `seed`. A wrong result is returned, not raised."""
    request = request.resolve_defaults()
    require_gpu(f"inspect {request.kernel}")
    return verify_case(request, seed)[0]
