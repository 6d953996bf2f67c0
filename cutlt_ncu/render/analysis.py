"""The renderer of `analyze`, `profile` and `inspect`. docs/json.md describes the JSON keys."""

from __future__ import annotations

__lazy_modules__ = ["cutlt_ncu.render.html"]

from typing import Any, NamedTuple

from cutlt_ncu.model import Analysis, Diagnosis, Finding
from cutlt_ncu.model.comparison import COMPARED_SIGNALS
from cutlt_ncu.render import advice, analysis_text
from cutlt_ncu.render.environment import get_environment
from cutlt_ncu.render.formats import Json
from cutlt_ncu.render.html import render_page
from cutlt_ncu.render.kernel_labels import format_kernel_labels
from cutlt_ncu.render.markdown import render_within_size_limit

MAX_HTML_SECTIONS = 6


class _MarkdownLimits(NamedTuple):
    rows: int  # entries in the table
    sections: int  # entries with a section
    findings: int  # findings per section, with detail and fix
    sketches: int  # of those, findings with code
    notes: int


# Each from the most detailed to the least.
_SINGLE_ENTRY_LIMITS = ((1, 1, 3, 3, 6), (1, 1, 3, 2, 6), (1, 1, 3, 1, 6), (1, 1, 3, 0, 6), (1, 1, 2, 1, 4))
_MULTIPLE_ENTRY_LIMITS = ((20, 4, 3, 2, 6), (20, 4, 2, 1, 6), (20, 3, 2, 1, 6), (20, 2, 2, 1, 6))
_MINIMAL_LIMITS = ((10, 1, 1, 1, 4), (5, 1, 1, 0, 2), (3, 1, 0, 0, 1))
_NO_LIMITS = ((10**9,) * 5,)


def preload_templates() -> None:
    """Import Jinja and load the templates that every Markdown answer needs."""
    for name in ("analysis.md.j2", "diagnose.md.j2"):
        get_environment().get_template(name)


def render_markdown(analysis: Analysis, show_all: bool) -> str:
    entry_count = len(analysis.kernels)
    levels = (*(_SINGLE_ENTRY_LIMITS if entry_count == 1 else _MULTIPLE_ENTRY_LIMITS), *_MINIMAL_LIMITS)
    return render_within_size_limit(
        "analysis.md.j2",
        map(_MarkdownLimits._make, _NO_LIMITS if show_all else levels),
        entry_count,
        advice=advice,
        analysis_text=analysis_text,
        **_build_context(analysis, show_all),
    )


def render_html(analysis: Analysis, show_all: bool) -> str:
    section_limit = None if show_all else MAX_HTML_SECTIONS
    return render_page("analysis.html.j2", section_limit=section_limit, **_build_context(analysis, show_all))


def _build_context(analysis: Analysis, show_all: bool) -> dict[str, object]:
    kernels = analysis.kernels
    labels = format_kernel_labels(kernels)
    return {
        "analysis": analysis,
        "kernels": kernels,
        "labels": labels,
        "warnings": analysis_text.list_warnings(analysis, labels),
        "section_indexes": range(len(kernels)) if show_all else analysis.significant_kernels,
        "show_all": show_all,
        "show_files": len({kernel.file for kernel in kernels}) > 1,
        "show_shares": any(kernel.run_share is not None for kernel in kernels),
    }


def build_json(analysis: Analysis) -> Json:
    return {
        "kernels": [build_kernel_json(kernel) for kernel in analysis.kernels],
        **_select_fields(analysis, "warnings notes run_speedup significant_kernels"),
        "warning_codes": [warning.code for warning in analysis.warnings],
        "run_records": {
            file: _select_fields(record, "status launch_cap sampled")
            | {"kernels": [_select_fields(k, "signature launch_count total_ns") for k in record.kernels]}
            for file, record in analysis.run_records.items()
        },
    }


def build_kernel_json(kernel: Diagnosis) -> Json:
    return {
        **_select_fields(
            kernel,
            "name language file launch launches measured duration_ns bottleneck confidence at_limit "
            "verdict primary_causes next_step kernel_class limit_check",
        ),
        "resources": _select_fields(
            kernel.resources,
            "registers shared_bytes spill_bytes threads tensor_cores tma load_bits occupancy occupancy_limit",
        ),
        "facts": _select_fields(
            kernel.facts,
            "uses_shared uses_mma prefetches uses_shuffles operand_bits fma_per_load accesses_per_thread "
            "blocks_per_sm copy_method tile_shape stage_count register_tile_edge shared_load_bits "
            "uses_ldmatrix uses_exp cluster_size python_dsl",
        ),
        "findings": [build_finding_json(finding, kernel) for finding in kernel.findings],
        "outlook": kernel.outlook
        and _select_fields(kernel.outlook, "speedup limit headroom limit_code has_headroom"),
        **_select_fields(
            kernel,
            "needs_reprofiling lacks_source_lines path missing warnings notes signature arguments gpu "
            "device_id compute_capability grid block nvtx total_ns duration_range_ns run_share run_launches",
        ),
        "units": [_select_fields(unit, "unit label load useful") for unit in kernel.units],
        "ruled_out": kernel.ruled_out,
        "stalls": {label: round_numbers(share) for label, share in kernel.stalls.items()},
        "stall_reasons": {reason: round_numbers(share) for reason, share in kernel.stall_reasons.items()},
        "absolutes": _select_fields(
            kernel.absolutes,
            "dram_bytes bytes_per_second peak_bytes_per_second pipe flops flops_per_second "
            "peak_flops_per_second l2_hit_rate",
        ),
        "minimum": kernel.minimum
        and _select_fields(
            kernel.minimum,
            "flops bytes flops_ratio bytes_ratio flops_per_second bytes_per_second duration_ns",
        ),
        "hot_lines": [
            _select_fields(location, "file line text") | {"share": round_numbers(share)}
            for location, share in kernel.hot_lines
        ],
        "metrics": {s: round_numbers(kernel.metrics[s]) for s in COMPARED_SIGNALS if s in kernel.metrics},
    }


def build_finding_json(finding: Finding, kernel: Diagnosis) -> Json:
    return {
        **_select_fields(finding, "cause basis detail"),
        "evidence": [_select_fields(item, "metric value unit") for item in finding.evidence],
        **_select_fields(finding, "speedup speedup_range"),
        "location": finding.location and _select_fields(finding.location, "file line text"),
        "next_limit": finding.next_limit,
        "advice": str(advice.select_fix(finding, kernel)),
        "diff": finding.diff,
    }


def _select_fields(source: object, keys: str) -> Json:
    """Return the attributes of `source` that the space-separated `keys` name."""
    return {key: round_numbers(getattr(source, key)) for key in keys.split()}


def round_numbers(value: Any) -> Any:
    """Round a float, or those of a tuple, to six decimals. Whole numbers become integers."""
    if isinstance(value, tuple):
        return [round_numbers(item) for item in value]
    if isinstance(value, float):
        return int(value) if value.is_integer() else round(value, 6)
    return value
