"""Inspect a bundled kernel, and merge its compile-time facts into a measured diagnosis."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, replace

from cutlt_ncu.bundle.requests import CaseRequest, translate_kernel_errors
from cutlt_ncu.hardware.architectures import DEFAULT_ARCHITECTURE, get_architecture
from cutlt_ncu.model import Analysis, Diagnosis, Finding, Message
from cutlt_ncu.static.arguments import describe_argument
from cutlt_ncu.static.compiler import create_frontend
from cutlt_ncu.static.inspection import InspectionOptions, inspect_kernel

_TUNED_VARIANT_FIX = "inspect.tuned_variant_fix"
_MAX_UNCONFIRMED_NOTES = 2


def inspect_bundled(
    name: str,
    variant: str | None = None,
    shape: str | None = None,
    dtype: str | None = None,
    arch: str = DEFAULT_ARCHITECTURE,
    config: Mapping[str, int | None] | None = None,
    options: InspectionOptions | None = None,
) -> Analysis:
    """Diagnose the main launch of a bundled kernel. None selects the kernel's default."""
    options = options or InspectionOptions()
    case = CaseRequest(name, variant, shape, dtype).create_case(config, get_architecture(arch).name)
    with translate_kernel_errors():
        launches = case.plan_launches(options.sm_count or get_architecture(arch).sm_count)
    main = next(launch for launch in launches if launch.main)
    frontend, args = create_frontend(main.kernel), describe_argument(main.arguments)
    ignored_causes = ["fp64"] if case.dtype == "f64" else []
    diagnosis = inspect_kernel(frontend, args, arch, main.grid, options, ignored_causes, _format_package_path)

    cause, notes, closing_notes = case.implementation.cause, list(diagnosis.notes), []
    if cause:
        detected = any(finding.cause == cause for finding in diagnosis.findings)
        notes.insert(
            0, Message("inspect.slow_variant", mistake=case.implementation.mistake, detected=detected)
        )
        if not detected:
            closing_notes.append(Message("inspect.undetected_cause", cause=cause))
    elif diagnosis.findings and diagnosis.gpu != DEFAULT_ARCHITECTURE:
        notes.append(Message("inspect.untuned_architecture"))
    if len(launches) > 1:
        notes.append(Message("inspect.main_launch", launch_count=len(launches)))
    findings = tuple(
        replace(finding, change=Message(_TUNED_VARIANT_FIX, fix=finding.change))
        if finding.cause == cause
        else finding
        for finding in diagnosis.findings
    )
    return Analysis((replace(diagnosis, findings=findings, notes=tuple(notes)),), notes=tuple(closing_notes))


def merge_compile_facts(measured: Analysis, static: Analysis) -> Analysis:
    """Add the resources, locations, fixes and notes of `static` to the same-named kernels of `measured`.

    `measured` alone determines the findings and their speed-ups.
    """
    static_kernels = {kernel.name: kernel for kernel in static.kernels}
    kernels = (
        _merge_diagnosis(kernel, static_kernels[kernel.name]) if kernel.name in static_kernels else kernel
        for kernel in measured.kernels
    )
    return replace(measured, kernels=tuple(kernels))


def _merge_diagnosis(measured: Diagnosis, static: Diagnosis) -> Diagnosis:
    static_findings = {finding.cause: finding for finding in static.findings}
    measured_causes = {finding.cause for finding in measured.findings}

    def merge_finding(finding: Finding) -> Finding:
        other = static_findings.get(finding.cause, finding)
        location, change = other.location or finding.location, other.change or finding.change
        return replace(finding, location=location, change=change, diff=other.diff)

    unconfirmed_notes = [
        Message(
            "inspect.unconfirmed_cause",
            cause=finding.cause,
            fixed_in_tuned=finding.change is not None and finding.change.code == _TUNED_VARIANT_FIX,
        )
        for finding in static.findings
        if finding.cause not in measured_causes
    ][:_MAX_UNCONFIRMED_NOTES]
    measured_resources = {
        name: value for name, value in asdict(measured.resources).items() if value is not None
    }
    return replace(
        measured,
        language="cutile",
        resources=replace(static.resources, **measured_resources),
        findings=tuple(map(merge_finding, measured.findings)),
        arguments=static.arguments or measured.arguments,
        notes=tuple(dict.fromkeys((*measured.notes, *static.notes, *unconfirmed_notes))),
    )


def _format_package_path(file: str) -> str:
    """Return a path such as `cutlt_kernels/matmul.py`, wherever the package is installed."""
    _, package, relative_path = file.rpartition("cutlt_kernels/")
    return package + relative_path
