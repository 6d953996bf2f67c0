"""Derive from the checks which commands work on this host."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from cutlt_ncu.doctor.checks import HostCheck

HostSummary = Literal["not_installed", "complete", "programs_only", "no_profiling", "profiling_unknown"]

_RUN = ("package", "gpu", "driver", "compiler", "cupy")
_PROFILE = ("ncu", "counters", "mig")
_REQUIRED_CHECKS = {
    "analyze": ("package",),
    "inspect": ("package", "compiler"),
    "inspect_cuda": ("package", "nvcc"),
    "trace": ("package", "gpu", "driver", "nsys"),
    "profile_program": ("package", "gpu", "driver", *_PROFILE),
    "profile_kernel": (*_RUN, *_PROFILE, "tile_profiling"),
    "run": _RUN,
}
_RUNS_CUTILE = ("profile_kernel", "run")


@dataclass(frozen=True)
class Capability:
    works: bool | None  # None if unknown
    blocking_checks: tuple[str, ...]


@dataclass(frozen=True)
class HostReport:
    checks: tuple[HostCheck, ...]
    capabilities: dict[str, Capability]
    summary: HostSummary


def build_host_report(checks: Sequence[HostCheck]) -> HostReport:
    capabilities = {name: _evaluate_capability(name, checks) for name in _REQUIRED_CHECKS}
    return HostReport(tuple(checks), capabilities, _summarize_capabilities(capabilities))


def _evaluate_capability(name: str, checks: Sequence[HostCheck]) -> Capability:
    required = [check for check in checks if check.name in _REQUIRED_CHECKS[name]]
    failing_statuses = ("missing", "warning") if name in _RUNS_CUTILE else ("missing",)
    if failed := tuple(check.name for check in required if check.status in failing_statuses):
        return Capability(False, failed)
    unknown = tuple(check.name for check in required if check.status == "unknown")
    return Capability(None if unknown else True, unknown)


def _summarize_capabilities(capabilities: dict[str, Capability]) -> HostSummary:
    if not capabilities["analyze"].works:
        return "not_installed"
    if capabilities["profile_kernel"].works:
        return "complete"
    if (works := capabilities["profile_program"].works) is None:
        return "profiling_unknown"
    return "programs_only" if works else "no_profiling"
