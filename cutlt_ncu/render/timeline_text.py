"""The Markdown sentences of a timeline, shared by its Markdown and HTML templates."""

from __future__ import annotations

import re
import shlex
from collections import defaultdict
from collections.abc import Sequence
from pathlib import PureWindowsPath

from cutlt_ncu.model.timeline import TimeBreakdown, TimelineAnalysis, TimelineFinding, TimelineKernel
from cutlt_ncu.render.environment import format_duration, format_factor
from cutlt_ncu.render.kernel_labels import find_signature_differences
from cutlt_ncu.text import format_code_span, sanitize_text

_LITERAL_CAST = re.compile(r"\([\w: ]+\)(?=-?\d)")  # `(int)` in `(int)4`
_HEADLINES = {
    "KERNEL_BOUND": "kernels take most of the GPU's time",
    "LAUNCH_BOUND": "the GPU mostly waits for the host to launch the next kernel",
    "HOST_BOUND": "the GPU mostly waits for the host",
    "TRANSFER_BOUND": "copies take most of the GPU's time",
    "COMMUNICATION_BOUND": "communication that overlaps no computation is the largest part of the GPU's time",
    "UNKNOWN": "kernel times only, with no gaps",
}


def format_headline(timeline: TimelineAnalysis) -> str:
    return f"`{timeline.bottleneck}`: {_HEADLINES[timeline.bottleneck]}"


def list_shares(breakdown: TimeBreakdown) -> dict[str, float]:
    times = {
        "kernels": breakdown.kernel_ns,
        "exposed communication": breakdown.communication_ns,
        "exposed copies": breakdown.copy_ns,
        "idle": breakdown.idle_ns,
    }
    return {part: time_ns / max(breakdown.span_ns, 1) for part, time_ns in times.items()}


def list_breakdowns(timeline: TimelineAnalysis, limit: int | None = None) -> list[tuple[str, TimeBreakdown]]:
    """Return a labelled row for each device, and one for its steady state where that differs."""
    has_several_files = len({device.file for device in timeline.devices}) > 1
    rows = []
    for device in timeline.devices[:limit]:
        label = f"GPU {device.id}"
        if has_several_files:
            label += f" of {format_code_span(PureWindowsPath(device.file).name, 40)}"
        rows.append((f"{label}, {format_code_span(device.name, 40)}" if device.name else label, device.whole))
        phases = {"start-up": device.startup_ns, "teardown": device.teardown_ns}
        if excluded := [f"{format_duration(ns)} of {phase}" for phase, ns in phases.items() if ns]:
            rows.append((f"{label}, steady state (without {' and '.join(excluded)})", device.steady))
    return rows


def format_finding_title(finding: TimelineFinding) -> str:
    if finding.speedup is None:
        return f"`{finding.cause}`: the whole span"
    whole, steady = format_factor(finding.speedup), format_factor(finding.steady_speedup or 1)
    suffix = (
        f" ({steady}× in the steady state)" if (finding.steady_speedup or 1) > 1.02 * finding.speedup else ""
    )
    return f"`{finding.cause}`: at most {whole}×{suffix}"


def format_labels(kernels: Sequence[TimelineKernel]) -> list[str]:
    """Add the part of the signature that distinguishes kernels with equal labels."""
    uncast = [_LITERAL_CAST.sub("", kernel.signature) for kernel in kernels]
    signatures = defaultdict(list)
    for kernel, signature in zip(kernels, uncast, strict=True):
        signatures[sanitize_text(kernel.label, 72)].append(signature)
    differences = {
        signature: f" ({format_code_span(difference, 32)})" if difference else ""
        for group in signatures.values()
        for signature, difference in find_signature_differences(group).items()
    }
    return [format_code_span(k.label, 72) + differences[s] for k, s in zip(kernels, uncast, strict=True)]


def format_totals(timeline: TimelineAnalysis, row_limit: int | None) -> str:
    text = f"{timeline.kernel_launches:,} kernel launches take {format_duration(timeline.kernel_ns)}."
    if omitted := timeline.kernels[row_limit:] if row_limit else ():
        share = sum(kernel.share for kernel in omitted)
        text += f" {len(omitted)} more kernels take {share:.0%} of that; `--all` lists them."
    return text


def format_next_step(timeline: TimelineAnalysis) -> str:
    label = format_code_span(timeline.top_kernel.label if timeline.top_kernel else "", 72)
    speedup = timeline.top_kernel_speedup
    bound = f", which can give the run at most {format_factor(speedup)}×" if speedup else ""
    if timeline.findings and timeline.bottleneck != "KERNEL_BOUND":
        return f"Fix `{timeline.findings[0].cause}` first. Then profile {label}{bound}:"
    return f"Profile {label}{bound}:"


def format_profile_command(timeline: TimelineAnalysis) -> str:
    return shlex.join(["cutlt-ncu", "profile", *timeline.profile_arguments, "--", *timeline.program])
