"""The Markdown sentences that the Markdown and HTML templates share. External text is in code spans."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import PureWindowsPath

from cutlt_ncu.hardware.units import format_limiter
from cutlt_ncu.model import Analysis, Diagnosis, Finding, Location
from cutlt_ncu.model.analysis import MIN_SPEEDUP, MIN_WORK_RATIO
from cutlt_ncu.render.advice import load_advice
from cutlt_ncu.render.environment import (
    format_byte_count,
    format_duration,
    format_factor,
    format_number,
    format_with_unit,
)
from cutlt_ncu.render.inspection_text import format_ruled_out
from cutlt_ncu.text import format_code_span

_NCU_COMMAND = "`ncu --set full --import-source yes -o report PROGRAM`"
# By verdict: the text of a heading, and of a table cell.
_VERDICT_TEXTS = {
    "no_static_findings": ("no findings in the compiled code", "none"),
    "insufficient_metrics": ("too few metrics to diagnose", "unknown"),
    "launch_bound": ("bound by launch overhead; too short to tune", "launch overhead"),
    "inconclusive": ("no cause detected in these metrics", "unknown"),
    "no_findings": (f"no fix with an estimated speedup of {MIN_SPEEDUP}× or more", "none"),
}
_BASIS_TEXTS = {
    "counted": "from counted waste",
    "typical": "typical for this kernel class",
    "inferred": "inferred from stalls and utilization",
}
_WORK_REDUCTIONS = {
    "reduce_bytes": "move fewer bytes: fuse adjacent kernels, lower the precision, or read data once",
    "reduce_arithmetic": "do less arithmetic: lower precision, skip masked or zero work, or change algorithm",
}
_AMORTIZE_LAUNCH = "fuse it with adjacent kernels, batch more work per launch, or use a CUDA graph"
# By `KernelFacts.python_dsl` or language. Triton emits line information by default.
_SOURCE_LINE_STEPS = {
    "cuda": "compile with `-lineinfo`",
    "cute": "set `CUTE_DSL_LINEINFO=1`",
    "numba": "pass `lineinfo=True` to `cuda.jit`",
}


def format_verdict(kernel: Diagnosis) -> str:
    if kernel.verdict == "at_limit":
        return f"at the limit of {_format_top_unit(kernel)}"
    if kernel.limit_check and not kernel.findings:
        return f"near the limit of {_format_top_unit(kernel)}"
    if kernel.verdict == "has_findings":
        title = " or ".join(load_advice(cause).title for cause in kernel.primary_causes)
        speedup = kernel.findings[0].speedup
        return f"{title}, estimated speedup {format_factor(speedup)}×" if speedup else title
    if kernel.verdict == "no_static_findings":
        return format_ruled_out(kernel)
    return _VERDICT_TEXTS[kernel.verdict][0]


def format_verdict_cell(kernel: Diagnosis) -> str:
    if kernel.verdict == "at_limit":
        return "at the limit"
    if kernel.limit_check and not kernel.findings:
        return "near the limit"
    if kernel.verdict == "has_findings":
        return format_cause(kernel.findings[0])
    return _VERDICT_TEXTS[kernel.verdict][1]


def format_cause(finding: Finding) -> str:
    return f"`{finding.cause}`" + (f" {format_factor(finding.speedup)}×" if finding.speedup else "")


def _format_top_unit(kernel: Diagnosis) -> str:
    return f"{format_limiter(kernel.units[0].unit)} ({kernel.units[0].load:.0%} of peak)"


def format_launch_summary(kernel: Diagnosis, show_file: bool = False) -> str:
    parts = [format_code_span(kernel.arguments, 100)] if kernel.arguments else []
    if kernel.language == "library" and kernel.signature and "<" in kernel.signature:
        # The name alone may be just `Kernel`.
        parts.append(format_code_span(kernel.signature.removeprefix("void "), 120))
    if not kernel.measured:
        return " · ".join([*parts, f"compiled for {format_code_span(kernel.gpu or '?', 40)}"])
    duration = format_duration(kernel.duration_ns) if kernel.duration_ns is not None else "No duration"
    parts.insert(0, duration + (f" on {format_code_span(kernel.gpu, 50)}" if kernel.gpu else ""))
    if (kernel.launches or 1) > 1:
        parts.append(f"{kernel.launches} launches")
    if show_file and kernel.file:
        parts.append(format_code_span(get_file_name(kernel.file), 60))
    if kernel.launch or (kernel.launches or 1) > 1:
        parts.append(f"`--launch {kernel.launch}`")
    if kernel.run_share is not None:
        launches = f"{kernel.run_launches} launch{'es' * (kernel.run_launches != 1)}"
        parts.append(f"{kernel.run_share:.0%} of the run's GPU time, in {launches}")
    if kernel.nvtx:
        parts.append("NVTX " + format_code_span("/".join(kernel.nvtx), 60))
    return " · ".join(parts)


def format_absolutes(kernel: Diagnosis) -> str:
    work, parts = kernel.absolutes, []
    for name, dims in (("grid", kernel.grid), ("block", kernel.block)):
        if not dims and (size := kernel.metrics.get(f"{name}_size")):
            parts.append(f"{name} {size:.0f}")
        if dims:
            parts.append(
                f"{name} {'×'.join(map(str, dims[: 3 if dims[2] > 1 else 2 if dims[1] > 1 else 1]))}"
            )
    if kernel.facts.tile_shape:
        stages = f", {kernel.facts.stage_count} stages" if kernel.facts.stage_count else ""
        parts.append(f"tile {'×'.join(map(str, kernel.facts.tile_shape))}{stages}")
    if kernel.resources.registers:
        parts.append(f"{kernel.resources.registers} registers")
    if work.bytes_per_second is not None:
        moved = "" if work.dram_bytes is None else f"{format_byte_count(work.dram_bytes)} at "
        parts.append(f"DRAM {moved}{_format_bandwidth(work.bytes_per_second)}")
    if work.flops_per_second:
        parts.append(f"{_format_flop_count(work.flops_per_second)}/s {work.pipe}")
    if work.l2_hit_rate is not None:
        parts.append(f"L2 hit rate {work.l2_hit_rate:.0%}")
    return " · ".join(parts)


def _format_bandwidth(bytes_per_second: float) -> str:
    return f"{format_number(bytes_per_second / 1e9)} GB/s"


def _format_flop_count(flops: float) -> str:
    return format_with_unit(flops, {1e12: "TFLOP", 1e9: "GFLOP", 1e6: "MFLOP", 1: "FLOP"})


def format_minimum(kernel: Diagnosis) -> str:
    """Compare the launch with `--flops` and `--bytes`."""
    minimum, sentences = kernel.minimum, []
    if minimum is None:
        return ""
    if minimum.flops:
        rate = minimum.flops_per_second and f" ({_format_flop_count(minimum.flops_per_second)}/s effective)"
        executed = "this file does not count those executed"
        if minimum.flops_ratio is not None:
            executed = f"the {kernel.absolutes.pipe} pipe executes {format_factor(minimum.flops_ratio)}× that"
        sentences.append(f"The problem needs {_format_flop_count(minimum.flops)}{rate or ''}; {executed}.")
    if minimum.bytes:
        rate = minimum.bytes_per_second and f" ({_format_bandwidth(minimum.bytes_per_second)} effective)"
        moved = "this file has no DRAM byte count"
        if minimum.bytes_ratio is not None:
            moved = f"DRAM moves {format_factor(minimum.bytes_ratio)}× that"
            moved += ", so the rest stays in L2 or the count is too high" * (
                minimum.bytes_ratio < MIN_WORK_RATIO
            )
        sentences.append(f"The problem's data is {format_byte_count(minimum.bytes)}{rate or ''}; {moved}.")
    if minimum.duration_ns and kernel.duration_ns:
        sentences.append(
            f"At peak rates that takes at least {format_duration(minimum.duration_ns)}; "
            f"the launch takes {format_factor(kernel.duration_ns / minimum.duration_ns)}× as long."
        )
    return " ".join(sentences)


def format_classification(kernel: Diagnosis) -> str:
    text = f"`{kernel.bottleneck}`, {kernel.confidence} confidence: {' → '.join(kernel.path)}."
    return f"{text} Kernel class: `{kernel.kernel_class}`." if kernel.kernel_class else text


def format_resources(kernel: Diagnosis) -> str:
    """A measured kernel's block size and registers are in `format_absolutes`."""
    usage = kernel.resources
    parts = [
        not kernel.measured and usage.threads is not None and f"{usage.threads} threads",
        not kernel.measured and usage.registers is not None and f"{usage.registers} registers",
        usage.shared_bytes is not None and f"{usage.shared_bytes:,} B shared",
        usage.spill_bytes is not None
        and (f"{usage.spill_bytes:,} B spilled" if usage.spill_bytes else "no spills"),
        usage.tensor_cores is not None and ("tensor cores" if usage.tensor_cores else "no tensor cores"),
        usage.tma is not None and ("TMA" if usage.tma else "no TMA"),
        usage.load_bits is not None and f"{usage.load_bits}-bit loads",
        usage.occupancy is not None
        and f"{usage.occupancy:.0%} theoretical occupancy"
        + (f", limited by {usage.occupancy_limit}" if usage.occupancy_limit and usage.occupancy < 1 else ""),
    ]
    return " · ".join(part for part in parts if part)


def format_estimate(finding: Finding) -> str:
    """Return the speedup with its range, and the finding's basis."""
    parts = [_BASIS_TEXTS[finding.basis]] if finding.basis else []
    if finding.speedup is not None and finding.speedup_range is not None:
        low, high = map(format_factor, finding.speedup_range)
        parts.insert(0, f"about {format_factor(finding.speedup)}× ({low}–{high}×)")
    return ", ".join(parts)


def get_file_name(path: str) -> str:
    return PureWindowsPath(path).name  # splits at slashes and backslashes


def format_location(location: Location) -> str:
    position = format_code_span(f"{get_file_name(location.file)[-60:]}:{location.line}")
    source = (location.text or "").strip()
    return f"{position}: {format_code_span(source, 140)}" if source else position


def format_outlook(kernel: Diagnosis) -> str:
    """Describe the next step, or the limiter once the findings are fixed."""
    outlook, step = kernel.outlook, kernel.next_step
    if step in _WORK_REDUCTIONS:
        verb = "Beyond that, stop" if kernel.findings else "Stop"
        return f"{verb} tuning this kernel, or {_WORK_REDUCTIONS[step]}."
    if kernel.verdict == "no_static_findings":
        return "Latency, data reuse and atomic contention show only in a profile, so it may still be slow."
    if kernel.limit_check:
        return kernel.limit_check
    if outlook is None:
        return ""
    if step == "amortize_launch":
        return f"To amortize the overhead, {_AMORTIZE_LAUNCH}."
    headroom = f"at most {format_factor(outlook.headroom)}× of" if outlook.has_headroom else "little"
    if step == "reduce_unit_load":
        return f"Without reducing the load on {_format_top_unit(kernel)}, there is {headroom} headroom."
    combined = ""
    if len(kernel.findings) > 1 and outlook.speedup >= 1.02 * max(f.speedup or 1 for f in kernel.findings):
        combined = f"All fixes combined give about {format_factor(outlook.speedup)}×."
    prefix = (
        f"{combined} Then" if combined else "After the fix," if len(kernel.findings) == 1 else "After these,"
    )
    if outlook.limit_code == "launch":
        return f"{prefix} launch overhead dominates: {_AMORTIZE_LAUNCH}."
    if outlook.limit_code == "latency" and outlook.has_headroom:
        bound = format_factor(outlook.speedup * outlook.headroom)
        return (
            f"{combined} Hiding all remaining latency would raise the speedup to at most {bound}×.".lstrip()
        )
    if kernel.needs_reprofiling or outlook.limit_code == "latency":
        return combined
    return f"{prefix} the limiter is {outlook.limit}, with {headroom} headroom."


def list_warnings(analysis: Analysis, labels: Sequence[str]) -> list[str]:
    """Return the profile's warnings, then each distinct entry warning with the `labels` it applies to."""
    affected: dict[str, list[str]] = {}
    for kernel, label in zip(analysis.kernels, labels, strict=True):
        for warning in kernel.warnings:
            affected.setdefault(warning, []).append(label)
    if len(analysis.kernels) == 1:
        return [*analysis.warnings, *affected]
    labelled = (
        f"{first}{f' and {len(others)} more' if others else ''}: {warning}"
        for warning, (first, *others) in affected.items()
    )
    return [*analysis.warnings, *labelled]


def list_final_notes(analysis: Analysis, section_indexes: Sequence[int]) -> list[str]:
    notes = []
    if analysis.run_speedup and round(analysis.run_speedup, 2) > 1:
        notes.append(
            "Fixing the first finding of each profiled kernel would speed up the run's GPU time "
            f"by about {format_factor(analysis.run_speedup)}×."
        )
    kernels = [analysis.kernels[index] for index in section_indexes]
    language = next((k.facts.python_dsl or k.language for k in kernels if k.lacks_source_lines), "")
    step = _SOURCE_LINE_STEPS.get(language)
    if missing := list(dict.fromkeys(category for kernel in kernels for category in kernel.missing)):
        categories = ", ".join(missing[:-1]) + " and " * (len(missing) > 1) + missing[-1]
        notes.append(
            f"Missing or incomplete metrics: {categories}. To collect them, run {_NCU_COMMAND}."
            + (f" For source lines, {step}." if step else "")
        )
    elif language:
        prefix = (
            f"{step} and " if step else "run `cutlt-ncu inspect FILE.py:NAME`, or " * (language == "cutile")
        )
        notes.append(f"For source lines, {prefix}analyze the report of {_NCU_COMMAND}.")
    return [*notes, *analysis.notes]
