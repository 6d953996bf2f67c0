"""Matrix-shaped work runs on the scalar multiply-add pipes."""

from __future__ import annotations

from cutlt_ncu.diagnose.candidate import FindingCandidate
from cutlt_ncu.diagnose.kernel_class import SCALAR_PRODUCTS
from cutlt_ncu.diagnose.launch_metrics import LaunchMetrics
from cutlt_ncu.diagnose.performance_model import FixEffect, scale_all
from cutlt_ncu.hardware.architectures import TF32_SINCE, has_tensor_cores
from cutlt_ncu.hardware.stalls import GLOBAL_STALLS, SHARED_STALLS
from cutlt_ncu.hardware.units import DEVICE_UNITS, SM_PIPES
from cutlt_ncu.model import Message


def detect_candidate(kernel: LaunchMetrics) -> FindingCandidate | None:
    capability = kernel.launch.compute_capability
    if kernel.kernel_class not in SCALAR_PRODUCTS or not has_tensor_cores(capability, kernel.launch.gpu):
        return None
    # N-body sums and Fourier transforms have the multiply-adds, but also special functions.
    if kernel.mix.get_share("MUFU") > 0.02 or kernel.get_max_load("fp64", "xu") > 0.5 * kernel.max_load:
        return None
    if kernel.language != "cuda" and kernel.tensor_cores is None and not _get_fma_share(kernel):
        return None
    rate = kernel.architecture.min_tensor_speedup if kernel.architecture else 4
    # Inputs that are narrow already lose no precision. A compiler or library needs only another dtype.
    is_direct = kernel.facts.operand_bits or (kernel.language != "cuda" and _get_fma_share(kernel))
    # An untiled kernel with a 3D grid is probably a convolution, which must first be recast as a product.
    is_convolution = kernel.kernel_class == "untiled_product" and (kernel.launch.grid or (1, 1, 1))[2] > 1
    is_math_bound = kernel.get_max_load("issue", "fma", "sm") >= max(0.7, 0.99 * kernel.max_load)
    return FindingCandidate(
        Message(
            "no_tensor_cores.scalar_fma",
            share=_get_fma_share(kernel) or None,
            operand_bits=kernel.facts.operand_bits,
            has_tf32=(capability or TF32_SINCE) >= TF32_SINCE,
            is_measured=kernel.tensor_cores is not None,
        ),
        ("fma", "tensor", "issue", "fp32_of_peak", "instructions"),
        FixEffect(
            scale_all(1 / rate, (*SM_PIPES, "l1", "lsu")) | scale_all(0.5, DEVICE_UNITS),
            scale_all(1 / rate, ("execute", "math_queue", *SHARED_STALLS, *GLOBAL_STALLS)),
            open_ended=True,
        ),
        "fma",
        symptoms=("instruction_overhead",),
        weight=2.5 if is_direct and not is_convolution else 2.0 if is_math_bound else 1.0,
    )


def _get_fma_share(kernel: LaunchMetrics) -> float | None:
    if kernel.mix:
        return kernel.mix.get_share("FFMA", "FFMA2", "HFMA2", "IDP")
    fused, instructions = kernel.get("fp32_fused"), kernel.get("instructions")
    return fused / instructions if fused is not None and instructions else kernel.fp32_share
