"""The Markdown sentences of a comparison, shared by its Markdown and HTML templates."""

from __future__ import annotations

from collections.abc import Sequence

from cutlt_ncu.model import Comparison, Diagnosis, Pair
from cutlt_ncu.model.comparison import Gate, TimelineChange
from cutlt_ncu.model.timeline import TimeBreakdown
from cutlt_ncu.render import advice, analysis_text, timeline_text
from cutlt_ncu.render.environment import format_duration
from cutlt_ncu.render.kernel_labels import find_signature_differences
from cutlt_ncu.text import format_code_span

MAX_GATE_REASONS = 6


def _format_ratio(ratio: float) -> str:
    return f"{ratio:.{2 if ratio < 10 else 1}f}×"


def _format_speedup(speedup: float | None) -> str:
    if speedup is None:
        return "no duration to compare"
    if round(max(speedup, 1 / speedup), 2) == 1:
        return "no change"
    return f"{_format_ratio(speedup)} faster" if speedup > 1 else f"{_format_ratio(1 / speedup)} slower"


def format_headline(comparison: Comparison) -> str:
    scope = "Whole-run GPU time" if comparison.total_scope == "whole_run" else "Total"
    scope = "Kernel time" if comparison.timeline else scope
    if comparison.total_speedup is None:
        return f"{scope}: {_format_speedup(None)}"
    result = _format_speedup(comparison.total_speedup) if comparison.comparable else "not comparable"
    before, after = map(format_duration, (comparison.total_before_ns, comparison.total_after_ns))
    headline = f"{scope}: {result}, {before} → {after}"
    if (change := comparison.timeline) and change.span_speedup:
        result = f"{_format_speedup(change.span_speedup)}, " * comparison.comparable
        before, after = map(format_duration, (change.before_span_ns, change.after_span_ns))
        return f"{headline}. Span: {result}{before} → {after}"
    return headline


def list_breakdowns(change: TimelineChange, device_limit: int | None) -> list[tuple[str, TimeBreakdown]]:
    return [
        (f"{side} (`{timeline.bottleneck}`): {label}", breakdown)
        for side, timeline in (("Before", change.before), ("After", change.after))
        for label, breakdown in timeline_text.list_breakdowns(timeline, device_limit)
    ]


def list_shares(breakdown: TimeBreakdown) -> dict[str, float]:
    return timeline_text.list_shares(breakdown)


def format_spreads(pair: Pair) -> str:
    """The shortest and the longest launch of each side."""
    ranges = (entry.duration_range_ns or () for entry in (pair.before, pair.after))
    return " → ".join("–".join(dict.fromkeys(map(format_duration, bounds))) or "unknown" for bounds in ranges)


def format_gate_status(gate: Gate) -> str:
    return f"`--fail-if-slower {gate.threshold_percent:g}`: {gate.status}."


def list_gate_reasons(gate: Gate, shown: Sequence[str] = ()) -> list[str]:
    """The reasons that are not among `shown`."""
    reasons: list[str] = [reason for reason in gate.reasons if reason not in shown]
    if gate.status == "failed" and len(reasons) > MAX_GATE_REASONS:
        reasons[MAX_GATE_REASONS:] = [f"{len(reasons) - MAX_GATE_REASONS} more kernels are slower."]
    return reasons


def list_warnings(comparison: Comparison) -> list[str]:
    pair_warnings = (warning for pair in comparison.pairs for warning in pair.warnings)
    return list(dict.fromkeys([*comparison.warnings, *pair_warnings]))


def list_unpaired(comparison: Comparison, limit: int | None) -> list[str]:
    lines = []
    for side, entries in (("before", comparison.only_before), ("after", comparison.only_after)):
        listed = [f"{_format_name(e, comparison)} ({format_duration(e.total_ns)})" for e in entries[:limit]]
        if entries:
            omitted_count = len(entries) - len(listed)
            lines.append(
                f"Only {side}: {', '.join(listed)}{f' and {omitted_count} more' * bool(omitted_count)}."
            )
    return lines


def _format_name(entry: Diagnosis, comparison: Comparison) -> str:
    """The name, or the signature if one side has several kernels of that name."""
    sides = (
        (*(pair.before for pair in comparison.pairs), *comparison.only_before),
        (*(pair.after for pair in comparison.pairs), *comparison.only_after),
    )
    if any(len({e.signature for e in side if e.name == entry.name}) > 1 for side in sides):
        if comparison.timeline:  # a library's signature is too long to tell apart from its start
            namesakes = [e.signature or "" for side in sides for e in side if e.name == entry.name]
            difference = find_signature_differences(namesakes)[entry.signature or ""]
            return f"{format_code_span(entry.name, 60)} ({format_code_span(difference, 40)})"
        if entry.arguments:
            return format_code_span(f"{entry.name}({entry.arguments})", 120)
        return format_code_span((entry.signature or entry.name).removeprefix("void "), 120)
    return format_code_span(entry.name, 60)


def format_pair_name(pair: Pair, comparison: Comparison) -> str:
    return " → ".join(dict.fromkeys(_format_name(entry, comparison) for entry in (pair.before, pair.after)))


def format_pair_origin(pair: Pair, comparison: Comparison) -> str:
    """The file, device or grid that distinguishes `pair` from the other pairs of its kernel."""
    entry = pair.after
    siblings = [other.after for other in comparison.pairs if other.after.signature == entry.signature]
    parts = []
    if any(other.file != entry.file for other in siblings):
        parts.append(format_code_span(analysis_text.get_file_name(entry.file or ""), 40))
    if any(other.device_id != entry.device_id for other in siblings):
        parts.append(f"device {entry.device_id}")
    if entry.grid and any(other.grid != entry.grid for other in siblings):
        parts.append(f"{'×'.join(str(extent) for extent in entry.grid if extent > 1) or 1} blocks")
    return f" ({', '.join(parts)})" if parts else ""


def format_pair_change(pair: Pair) -> str:
    text = _format_speedup(pair.speedup) + " in total" * (pair.basis == "total")
    return text + ", within the spread of the launches" * (pair.within_spread and text != "no change")


def format_pair_summary(pair: Pair) -> str:
    before, after = pair.before, pair.after
    text = f"{format_duration(pair.before_ns)} → {format_duration(pair.after_ns)}"
    if (before.launches, after.launches) != (1, 1):
        text += f" ({pair.basis} of {before.launches} → {after.launches} launches)"
    text += f"; {' → '.join(dict.fromkeys(f'`{entry.bottleneck}`' for entry in (before, after)))}."
    if pair.predicted and pair.speedup and (estimate := analysis_text.format_estimate(pair.predicted)):
        text += (
            f" Predicted for `{pair.predicted.cause}`: {estimate}; measured: {_format_ratio(pair.speedup)}"
        )
        text += ", and that finding remains." if pair.predicted.cause in pair.remaining else "."
    if pair.within_noise:
        text += " With one launch per side, this is within measurement noise."
    return " ".join((text, *pair.notes))


def list_finding_changes(pair: Pair) -> list[str]:
    groups = {"Fixed": pair.fixed, "Remaining": pair.remaining, "New": pair.appeared}
    return [f"{label}: {', '.join(f'`{c}`' for c in causes)}" for label, causes in groups.items() if causes]


def format_next_action(pair: Pair) -> str:
    after = pair.after
    summary = analysis_text.format_verdict(after)
    match pair.next_action:
        case "profile_on_one_gpu":
            return "Profile both versions on one GPU."
        case "match_workloads":
            return "Resolve the warnings above: the two sides may not measure the same work."
        case "revert":
            return "Revert the change" + (f", or fix the new `{pair.appeared[0]}`." if pair.appeared else ".")
        case "fix_next_finding":
            finding = after.findings[0]
            location = f" ({analysis_text.format_location(finding.location)})" if finding.location else ""
            return f"`{finding.cause}`: {summary}{location}. {advice.select_fix(finding, after).text}"
    return f"{summary[0].upper()}{summary[1:]}. {analysis_text.format_outlook(after)}"
