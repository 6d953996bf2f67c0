"""The renderer of an analysis that has a timeline. docs/timelines.md describes the JSON keys."""

from __future__ import annotations

__lazy_modules__ = ["cutlt_ncu.render.html"]

from dataclasses import replace

from cutlt_ncu.model import Analysis
from cutlt_ncu.model.timeline import TimeBreakdown, TimelineAnalysis, TimelineKernel
from cutlt_ncu.render import analysis as analysis_renderer
from cutlt_ncu.render import timeline_text
from cutlt_ncu.render.analysis import round_numbers
from cutlt_ncu.render.formats import Json
from cutlt_ncu.render.html import render_page
from cutlt_ncu.render.markdown import render_within_size_limit

MAX_HTML_ROWS = 30
# (kernel rows, findings with text, devices), from the most detailed.
_MARKDOWN_LIMITS = ((8, 4, 8), (6, 3, 8), (5, 3, 4), (5, 2, 4), (4, 1, 2))


def _build_context(analysis: Analysis, row_limit: int | None) -> dict[str, object]:
    """With ncu entries, their renderer prints the warnings and the notes."""
    assert analysis.timeline
    return {
        "timeline": analysis.timeline,
        "text": timeline_text,
        "labels": timeline_text.format_labels(analysis.timeline.kernels[:row_limit]),
        "warnings": () if analysis.kernels else analysis.warnings,
        "notes": () if analysis.kernels else analysis.notes,
    }


def render_markdown(analysis: Analysis, show_all: bool) -> str:
    levels = [(None, None, None)] if show_all else _MARKDOWN_LIMITS[3 * bool(analysis.kernels) :]
    text = render_within_size_limit(
        "timeline_analysis.md.j2", levels, 1, **_build_context(analysis, levels[0][0])
    )
    if not analysis.kernels:
        return text
    return f"{text}\n{analysis_renderer.render_markdown(replace(analysis, timeline=None), show_all)}"


def render_html(analysis: Analysis, show_all: bool) -> str:
    row_limit = None if show_all else MAX_HTML_ROWS
    page = render_page("timeline.html.j2", row_limit=row_limit, **_build_context(analysis, row_limit))
    if not analysis.kernels:
        return page
    entries_page = analysis_renderer.render_html(replace(analysis, timeline=None), show_all)
    return page.rpartition("</body>")[0] + entries_page.partition("<body>")[2]


def build_json(analysis: Analysis) -> Json:
    assert analysis.timeline
    return analysis_renderer.build_json(analysis) | {"timeline": build_timeline_json(analysis.timeline)}


def build_timeline_json(timeline: TimelineAnalysis) -> Json:
    return {
        **_select_attributes(timeline, "bottleneck kernel_launches kernel_ns"),
        "devices": [
            {
                **_select_attributes(device, "id file name sm_count"),
                **_build_breakdown_json(device.whole),
                **_select_attributes(device, "startup_ns teardown_ns"),
                "steady": _build_breakdown_json(device.steady),
            }
            for device in timeline.devices
        ],
        "kernels": [_build_timeline_kernel_json(kernel) for kernel in timeline.kernels],
        "findings": [
            _select_attributes(finding, "cause speedup steady_speedup detail advice")
            for finding in timeline.findings
        ],
        "profile_command": timeline_text.format_profile_command(timeline) if timeline.top_kernel else None,
        "top_kernel_speedup": round_numbers(timeline.top_kernel_speedup),
    }


def _build_timeline_kernel_json(kernel: TimelineKernel) -> Json:
    return {
        **_select_attributes(
            kernel, "name label signature kind launches total_ns share min_ns max_ns launched_by"
        ),
        "configurations": [
            _select_attributes(statistics, "file device_id grid block launches total_ns min_ns max_ns")
            for statistics in kernel.configurations
        ],
    }


def _build_breakdown_json(breakdown: TimeBreakdown) -> Json:
    return _select_attributes(breakdown, "span_ns busy_ns kernel_ns communication_ns copy_ns idle_ns")


def _select_attributes(source: object, names: str) -> Json:
    return {name: round_numbers(getattr(source, name)) for name in names.split()}
