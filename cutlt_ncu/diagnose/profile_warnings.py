"""Warnings that a profile may be misleading."""

from __future__ import annotations

import re
from collections.abc import Sequence

from cutlt_ncu.diagnose.launch_metrics import LaunchMetrics
from cutlt_ncu.model import Diagnosis, Message

_INITIALIZATION_KERNEL = re.compile(
    r"distribution_elementwise|FillFunctor|arange_cuda|gen_sequenced|generate_seed_pseudo"
    r"|^(?:void )?cupy_(?:fill|arange|random|copy__)|uninitialized_fill|FillPhiloxRandom"
)


def list_kernel_warnings(kernel: LaunchMetrics) -> tuple[Message, ...]:
    if kernel.launch.workload_type in ("range", "graph"):
        return (Message("diagnose.not_a_kernel", workload_type=kernel.launch.workload_type),)
    if _is_debug_build(kernel):
        return (Message("diagnose.debug_build"),)
    return ()


def _is_debug_build(kernel: LaunchMetrics) -> bool:
    """Without optimization, accesses use generic addressing and register moves dominate."""
    mix = kernel.mix
    generic, specific = mix.count("LD", "ST"), mix.count("LDG", "STG", "LDS", "STS")
    return generic > 4 * specific and mix.get_share("MOV", "R2UR") >= 1 / 3


def is_initialization_kernel(kernel: Diagnosis) -> bool:
    return bool(_INITIALIZATION_KERNEL.search(kernel.signature or kernel.name))


def list_profile_warnings(kernels: Sequence[Diagnosis]) -> tuple[Message, ...]:
    if kernels and all(map(is_initialization_kernel, kernels)):
        return (Message("diagnose.only_initialization"),)
    return ()
