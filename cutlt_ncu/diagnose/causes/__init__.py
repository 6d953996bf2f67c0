"""The causes. Each has a module here with `detect_candidate`, and a template in render/advice."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from cutlt_ncu.diagnose.candidate import FindingCandidate
    from cutlt_ncu.diagnose.launch_metrics import LaunchMetrics

# Tie-break order for equal priorities: the more specific and cheaper fix comes first.
CAUSES = (
    "atomics",
    "fp64",
    "register_spill",
    "uncoalesced_global",
    "bank_conflicts",
    "small_grid",
    "load_imbalance",
    "tail_wave",
    "no_tensor_cores",
    "low_reuse",
    "narrow_access",
    "special_functions",
    "divergence",
    "instruction_overhead",
    "barrier",
    "occupancy",
    "memory_latency",
)


@cache
def load_rules() -> dict[str, Callable[[LaunchMetrics], FindingCandidate | None]]:
    return {cause: import_module(f"{__name__}.{cause}").detect_candidate for cause in CAUSES}
