"""Diagnose one compiled Triton kernel."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from cutlt_ncu.hardware.architectures import ARCHITECTURES
from cutlt_ncu.model import Diagnosis, Finding, Message
from cutlt_ncu.model.cutile_name import format_arguments
from cutlt_ncu.static.cuda.diagnosis import diagnose_cubin
from cutlt_ncu.static.locations import format_finding_path
from cutlt_ncu.static.triton import rules
from cutlt_ncu.static.triton.adapter import TritonKernel
from cutlt_ncu.static.triton.ttir import parse_ttir

# By descending severity. Triton lays out shared memory itself, so its bank conflicts are not reported.
_CAUSES = (
    "no_tensor_cores", "fp64", "uncoalesced_global", "register_spill", "narrow_access", "low_reuse",
    "memory_latency", "atomics", "special_functions", "instruction_overhead", "barrier",
)  # fmt: skip
_CAUSES_WITH_FIX = ("fp64", "register_spill", "special_functions", "instruction_overhead")
_MIN_SPILL_BYTES = 32  # a smaller spill holds addresses and counters


def diagnose_kernel(kernel: TritonKernel) -> Diagnosis:
    with TemporaryDirectory(prefix="cutlt-ncu-") as directory:
        cubin = Path(directory, "kernel.cubin")
        cubin.write_bytes(kernel.cubin)
        compiled, *_ = diagnose_cubin(cubin, dynamic_shared_bytes=kernel.metadata["shared"])
    ops, resources = parse_ttir(kernel.ttir), compiled.resources
    architecture = ARCHITECTURES[compiled.gpu or ""]
    findings = {finding.cause: _convert_finding(finding) for finding in compiled.findings}
    if ops:  # the IR decides these exactly
        findings.pop("no_tensor_cores", None)
    if (resources.spill_bytes or 0) <= _MIN_SPILL_BYTES:
        findings.pop("register_spill", None)
    for finding in rules.list_findings(ops, resources, kernel.metadata["num_stages"], architecture):
        if finding.detail.code != "triton.unvectorized_load" or "uncoalesced_global" not in findings:
            findings[finding.cause] = format_finding_path(finding)
    lacks_lines = any(note.code == "cuda.no_line_information" for note in compiled.notes)
    notes = [Message("triton.no_line_information")] * lacks_lines
    if resources.occupancy == 0:
        notes.append(Message("triton.out_of_resources", shared_bytes=resources.shared_bytes))
    if kernel.config_count:
        notes.append(Message("triton.autotuned", config_count=kernel.config_count))
    arguments = [
        f"{name}={value}" if name in kernel.constants else str(value)
        for name, value in kernel.arguments.items()
    ]
    options = [f"{name}={kernel.metadata[name]}" for name in ("num_warps", "num_stages")]
    return replace(
        compiled,
        name=kernel.name,
        language="triton",
        findings=tuple(findings[cause] for cause in _CAUSES if cause in findings),
        arguments=format_arguments([*arguments, *options]),
        ruled_out=tuple(c for c in compiled.ruled_out or () if c in _CAUSES and c not in findings),
        notes=tuple(notes),
    )


def _convert_finding(finding: Finding) -> Finding:
    """Replace the CUDA C++ advice. Without a `change`, the cause's general Triton advice applies."""
    has_fix = finding.cause in _CAUSES_WITH_FIX
    return replace(finding, change=Message(f"triton.{finding.cause}_fix") if has_fix else None)
