"""Diagnose a kernel from its front end and its arguments, without measuring it."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

from cutlt_ncu.hardware.architectures import get_architecture
from cutlt_ncu.model import Diagnosis, Message
from cutlt_ncu.model.cutile_name import format_arguments
from cutlt_ncu.static import rules
from cutlt_ncu.static.build import KernelBuild, build_kernel
from cutlt_ncu.static.compiler import DEFAULT_TIMEOUT_SECONDS
from cutlt_ncu.static.fixes import compile_fixes
from cutlt_ncu.static.locations import format_finding_path
from cutlt_ncu.static.request import CompileRequest, Frontend
from cutlt_ncu.static.rules.small_grid import check_grid, fills_wave
from cutlt_ncu.static.source import shorten_path


@dataclass(frozen=True)
class InspectionOptions:
    sm_count: int | None = None  # None: that of the architecture's reference GPU
    compile_fixes: bool = True
    timeout_seconds: float = DEFAULT_TIMEOUT_SECONDS  # for the kernel, and again for all of its fixes
    report_progress: Callable[[str], None] = lambda text: None


def inspect_kernel(
    frontend: Frontend,
    args: Sequence[Any],
    arch: str,
    grid: Sequence[int] | None,
    options: InspectionOptions,
    ignored_causes: Collection[str] = (),
    format_path: Callable[[str], str] = shorten_path,
) -> Diagnosis:
    build = build_kernel(
        frontend, CompileRequest(tuple(args), get_architecture(arch).name), options.timeout_seconds
    )
    results = [*rules.check_build(build), check_grid(build, grid, options.sm_count) if grid else None]
    violations = [result for result in results if result and result.finding.cause not in ignored_causes]
    violations.sort(key=lambda violation: -violation.severity)
    findings, notes = [violation.finding for violation in violations], rules.collect_notes(build)
    if options.compile_fixes:
        findings, timed_out = compile_fixes(
            frontend, build, violations, options.timeout_seconds, options.report_progress, format_path
        )
        if timed_out:
            notes.append(Message("inspect.fix_timeout", seconds=options.timeout_seconds))
    checked_causes = rules.list_checked_causes(build)
    cta_count = math.prod(grid or [0]) * (build.kernel.hints["num_ctas"] or 1)
    if fills_wave(cta_count, build.binary.resources, build.architecture, options.sm_count):
        checked_causes.append("small_grid")
    found_causes = {*ignored_causes, *(finding.cause for finding in findings)}
    return Diagnosis(
        name=build.kernel.name,
        language="cutile",
        file=format_path(build.kernel.definition.file),
        measured=False,
        resources=build.binary.resources,
        findings=tuple(format_finding_path(finding, format_path) for finding in findings),
        ruled_out=tuple(cause for cause in checked_causes if cause not in found_causes),
        arguments=_describe_arguments(build),
        gpu=build.request.arch,
        notes=tuple(notes),
    )


def _describe_arguments(build: KernelBuild) -> str | None:
    def format_argument(name: str, value: Any) -> str:
        if isinstance(value, list):
            return f"list of {len(value)} {value[0].dtype} arrays"
        if isinstance(value, tuple):
            return f"({', '.join(format_argument('', item) for item in value)})"
        text = f"{value:g}" if isinstance(value, float) else str(value)
        show_name = name in build.kernel.parameter_constants or (name and isinstance(value, bool))
        return f"{name}={text}" if show_name else text

    return (
        format_arguments(list(map(format_argument, build.kernel.parameter_names, build.request.args))) or None
    )
