"""The renderer of `compare`."""

from __future__ import annotations

__lazy_modules__ = ["cutlt_ncu.render.html", "cutlt_ncu.render.timeline"]

from cutlt_ncu.model import Comparison, Pair
from cutlt_ncu.model.comparison import Gate, TimelineChange
from cutlt_ncu.render import comparison_text
from cutlt_ncu.render.analysis import MAX_HTML_SECTIONS, build_finding_json, build_kernel_json, round_numbers
from cutlt_ncu.render.formats import Json
from cutlt_ncu.render.html import render_page
from cutlt_ncu.render.markdown import render_within_size_limit
from cutlt_ncu.render.message import resolve_messages
from cutlt_ncu.render.timeline import build_timeline_json

# (table rows, sections, unpaired names), from the most detailed. Warnings are never limited.
_MARKDOWN_LIMITS = ((20, 4, 6), (20, 2, 6), (10, 1, 4), (5, 1, 2), (3, 1, 1))


def build_json(comparison: Comparison) -> Json:
    gate = comparison.gate
    return {
        "total_speedup": round_numbers(comparison.total_speedup),
        "total_before_ns": round_numbers(comparison.total_before_ns),
        "total_after_ns": round_numbers(comparison.total_after_ns),
        "total_scope": comparison.total_scope,
        "comparable": comparison.comparable,
        "gate": gate
        and {
            "status": gate.status,
            "threshold_percent": gate.threshold_percent,
            "reasons": [{"code": r.code.removeprefix("comparison."), "text": r} for r in gate.reasons],
        },
        "timeline": comparison.timeline and _build_timeline_change_json(comparison.timeline),
        "pairs": [_build_pair_json(pair) for pair in comparison.pairs],
        "only_before": [build_kernel_json(entry) for entry in comparison.only_before],
        "only_after": [build_kernel_json(entry) for entry in comparison.only_after],
        "warnings": comparison_text.list_warnings(comparison),
    }


def _build_timeline_change_json(change: TimelineChange) -> Json:
    return {
        "span_speedup": round_numbers(change.span_speedup),
        "span_before_ns": round_numbers(change.before_span_ns),
        "span_after_ns": round_numbers(change.after_span_ns),
        "before": build_timeline_json(change.before),
        "after": build_timeline_json(change.after),
    }


def _build_pair_json(pair: Pair) -> Json:
    return {
        "before": build_kernel_json(pair.before),
        "after": build_kernel_json(pair.after),
        "match": pair.match,
        "basis": pair.basis,
        "before_ns": round_numbers(pair.before_ns),
        "after_ns": round_numbers(pair.after_ns),
        "speedup": round_numbers(pair.speedup),
        "next_action": pair.next_action,
        "predicted": pair.predicted and build_finding_json(pair.predicted, pair.before),
        "fixed": pair.fixed,
        "remaining": pair.remaining,
        "appeared": pair.appeared,
        "changes": [
            {
                "label": c.label,
                "before": round_numbers(c.before),
                "after": round_numbers(c.after),
                "unit": c.unit,
            }
            for c in pair.changes
        ],
        "within_spread": pair.within_spread,
        "within_noise": pair.within_noise,
        "same_gpu": pair.same_gpu,
        "work_ratio": round_numbers(pair.work_ratio),
        "warnings": pair.warnings,
        "notes": pair.notes,
    }


def render_markdown(comparison: Comparison, show_all: bool) -> str:
    pairs = comparison.pairs
    detailed = [
        pair
        for pair in pairs
        if show_all
        or len(pairs) == 1
        or pair.changes
        or pair.fixed
        or pair.appeared
        or pair.next_action == "revert"
    ]
    limit_levels = [(None, None, None)] if show_all else _MARKDOWN_LIMITS
    return render_within_size_limit(
        "compare.md.j2",
        limit_levels,
        len(pairs),
        comparison=comparison,
        text=comparison_text,
        sections=() if comparison.timeline else detailed,
    )


def render_html(comparison: Comparison, show_all: bool) -> str:
    sections = () if comparison.timeline else comparison.pairs[: None if show_all else MAX_HTML_SECTIONS]
    return render_page(
        "compare.html.j2", comparison=comparison, comparison_text=comparison_text, sections=sections
    )


def format_gate_error(gate: Gate) -> str:
    """The message on standard error for a gate that did not pass."""
    lines = [
        comparison_text.format_gate_status(gate),
        *comparison_text.list_gate_reasons(resolve_messages(gate)),
    ]
    return "\n".join(lines)
