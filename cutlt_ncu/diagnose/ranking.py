"""How promising a candidate is: the likelihood that its fix is the next step, and the size of the gain."""

from __future__ import annotations

import math

from cutlt_ncu.diagnose.candidate import FindingCandidate
from cutlt_ncu.model.analysis import Basis, KernelClass

# The likelihood of each cause in a kernel of any class. A rule's `weight` scales it by the evidence.
BASE_LIKELIHOODS = {
    "atomics": 1.0,
    "fp64": 1.2,
    "register_spill": 0.9,
    "uncoalesced_global": 1.0,
    "bank_conflicts": 0.85,
    "small_grid": 1.0,
    "load_imbalance": 1.0,
    "tail_wave": 0.55,
    "no_tensor_cores": 0.4,
    "low_reuse": 0.6,
    "narrow_access": 0.6,
    "special_functions": 0.7,
    "divergence": 0.75,
    "instruction_overhead": 0.5,
    "barrier": 0.5,
    "occupancy": 0.55,
    "memory_latency": 0.5,
}
# The usual next steps for each class, whose likelihoods replace those above.
USUAL_FIXES: dict[KernelClass, dict[str, float]] = {
    "streaming": {"narrow_access": 0.9, "memory_latency": 0.65},
    "row_reduction": {"low_reuse": 0.9, "narrow_access": 0.85, "barrier": 0.7, "memory_latency": 0.6},
    "tree_reduction": {"barrier": 0.85, "instruction_overhead": 0.75, "narrow_access": 0.6},
    "matrix_vector": {"low_reuse": 0.85, "narrow_access": 0.8, "memory_latency": 0.6},
    "stencil": {"low_reuse": 0.7, "narrow_access": 0.65, "instruction_overhead": 0.5},
    "gather": {"memory_latency": 0.7},
    "scatter": {"atomics": 1.1},
    "untiled_product": {"low_reuse": 1.0, "no_tensor_cores": 0.4},
    "shared_tiled_product": {"low_reuse": 1.0, "narrow_access": 0.6, "no_tensor_cores": 0.4},
    "register_tiled_product": {
        "narrow_access": 1.25,
        "memory_latency": 0.9,
        "bank_conflicts": 0.85,
        "no_tensor_cores": 0.28,
    },
    "tensor_pipeline": {
        "memory_latency": 0.95,
        "bank_conflicts": 0.9,
        "narrow_access": 0.7,
        "occupancy": 0.65,
        "low_reuse": 0.6,
        "instruction_overhead": 0.5,
    },
    "instruction_bound": {"instruction_overhead": 0.7, "special_functions": 0.8},
}
# Beyond this speedup, the likelihood alone orders fixes: the first of them invalidates the other estimates.
DECISIVE_SPEEDUP = 2.0


def is_usual_fix(kernel_class: KernelClass | None, cause: str) -> bool:
    return kernel_class is not None and cause in USUAL_FIXES[kernel_class]


def get_likelihood(kernel_class: KernelClass | None, cause: str, candidate: FindingCandidate) -> float:
    usual = USUAL_FIXES[kernel_class] if kernel_class else {}
    return usual.get(cause, BASE_LIKELIHOODS[cause]) * candidate.weight


def compute_priority(likelihood: float, speedup: float) -> float:
    """The square root reflects that an estimate is a weak predictor of which of two fixes gains more."""
    return likelihood * math.sqrt(math.log(min(max(speedup, 1.0), DECISIVE_SPEEDUP)))


def get_basis(kernel_class: KernelClass | None, cause: str, candidate: FindingCandidate) -> Basis:
    if candidate.is_counted:
        return "counted"
    return "typical" if is_usual_fix(kernel_class, cause) else "inferred"
