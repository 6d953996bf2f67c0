"""The renderer of `metrics`."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial

from cutlt_ncu.model import Launch
from cutlt_ncu.model.query import KernelMetrics, MetricRow, QueryResult
from cutlt_ncu.render.environment import format_byte_count, format_count, format_number
from cutlt_ncu.render.formats import Json
from cutlt_ncu.render.query import (
    build_launch_json,
    build_query_json,
    describe_launch,
    format_code_block,
    render_query,
)
from cutlt_ncu.text import sanitize_text

MAX_ROWS, MAX_CHANGED_COUNTERS, MAX_STALLS = 50, 24, 6
_UNIT_LOADS = ("sm", "dram", "l2", "l1", "issue", "lsu", "fma", "alu", "fp16", "fp64", "xu", "tensor")
_INSTRUCTION_COUNTS = {
    "global_loads": "global loads",
    "global_stores": "global stores",
    "shared_loads": "shared loads",
    "shared_stores": "shared stores",
    "local_loads": "local loads",
    "local_stores": "local stores",
    "async_copies": "cp.async",
    "tma_loads": "TMA loads",
    "tma_stores": "TMA stores",
    "shared_atomics": "shared atomics",
    "atom_requests": "global atomics",
    "red_requests": "global reductions",
}


def build_json(result: QueryResult[KernelMetrics]) -> Json:
    return build_query_json(result, _build_kernel_json)


def _build_kernel_json(kernel: KernelMetrics) -> Json:
    def build_row(row: MetricRow) -> Json:
        label = {"label": row.label} if row.label else {}
        change = {"baseline": row.baseline, "ratio": row.ratio} if kernel.baseline else {}
        return {"name": row.name, "value": row.value, "unit": row.unit, **label, **change}

    return {
        "baseline": kernel.baseline and build_launch_json(kernel.baseline),
        "metrics": list(map(build_row, kernel.metrics)),
        "counters": list(map(build_row, kernel.counters)),
    }


def render_markdown(result: QueryResult[KernelMetrics], show_all: bool) -> str:
    first = result.kernels[0]
    max_kernels = 1 if first.counters else max(1, MAX_ROWS // (len(first.metrics) + 4))
    render_kernel = partial(_render_kernel, show_all=show_all)
    return render_query(result, render_kernel, len(result.kernels) if show_all else max_kernels)


def _render_kernel(kernel: KernelMetrics, show_all: bool) -> list[str]:
    if kernel.counters and not kernel.baseline:
        return [_render_summary(kernel.launch)]
    rows = kernel.counters or kernel.metrics
    if not rows:
        return ["No matching metric."]
    limit = MAX_ROWS
    if kernel.counters:
        limit = min(MAX_CHANGED_COUNTERS, sum(row.value != row.baseline for row in rows))
    shown = rows if show_all else rows[:limit]
    omitted = f"{len(rows) - len(shown)} more: pass `--all`, or a narrower pattern." * (
        len(shown) < len(rows)
    )
    if not kernel.baseline:
        lines = [f"{_format_name(row)} = {_format_exact(row.value)} {_format_unit(row)}" for row in shown]
        return [format_code_block(lines), omitted]
    heading = (
        f"Baseline → this launch, largest changes first. Baseline: {describe_launch(kernel.baseline, True)}."
    )
    return [heading, format_code_block(list(map(_format_change, shown))) or "No counter changed.", omitted]


def _format_name(row: MetricRow) -> str:
    return sanitize_text(row.name, 160) + (
        f" ({sanitize_text(row.label)})" if row.label not in (None, row.name) and row.label else ""
    )


def _format_unit(row: MetricRow) -> str:
    return sanitize_text(row.unit, 24)


def _format_exact(value: float | str | None) -> str:
    if value is None or isinstance(value, str):
        return "n/a" if value is None else sanitize_text(value, 100)
    return f"{value:.0f}" if abs(value) >= 1e5 else f"{value:.6g}"


def _format_change(row: MetricRow) -> str:
    before, after = (
        (format_count if value >= 1e4 else format_number)(value)
        if isinstance(value, int | float) and value >= 0
        else _format_exact(value)
        for value in (row.baseline, row.value)
    )
    ratio = f"({row.ratio:.3g}×)" if row.ratio else ""
    return " ".join(filter(None, [f"{_format_name(row)}: {before} → {after}", _format_unit(row), ratio]))


def _render_summary(launch: Launch) -> str:
    values = launch.metrics

    def show(template: str, *signals: str, convert: Callable[[float], str] = format_number) -> str:
        is_known = all(signal in values for signal in signals)
        return template.format(*(convert(values[signal]) for signal in signals)) if is_known else ""

    def show_ratio(template: str, numerator: str, denominator: str) -> str:
        if numerator not in values or not values.get(denominator):
            return ""
        counts = values[numerator], values[denominator]
        return template.format(*map(format_count, counts), format_number(counts[0] / counts[1]))

    show_count = partial(show, convert=format_count)
    show_percent = partial(show, convert="{:.0f}%".format)
    show_bytes = partial(show, convert=format_byte_count)
    show_sectors = partial(show, convert=lambda sectors: format_byte_count(32 * sectors))
    limits = [show(f"{name} {{}}", f"limit_{name}") for name in ("registers", "shared", "warps", "blocks")]
    capability = launch.compute_capability
    groups = {
        "GPU": [
            sanitize_text(launch.gpu or "", 40),
            "sm_{}{}".format(*capability) if capability else "",
            show("{} SMs", "sm_count"),
        ],
        "Launch": [
            _format_dimensions("grid", launch.grid) or show_count("grid {}", "grid_size"),
            _format_dimensions("block", launch.block) or show("block {}", "block_size"),
            show("{} waves", "waves"),
            show("{} registers", "registers"),
            show_bytes("shared {} static + {} dynamic", "static_shared", "dynamic_shared"),
        ],
        "Occupancy": [
            show_percent("{} achieved", "achieved_occupancy"),
            show_percent("{} theoretical", "theoretical_occupancy"),
        ],
        "Blocks per SM, limit by": limits,
        "Unit loads": [
            show_percent(f"{name} {{}}", name)
            for name in _UNIT_LOADS
            if name in _UNIT_LOADS[:4] or values.get(name, 0) >= 0.5
        ],
        "Hit rates": [show_percent("L1 {}", "l1_hit_rate"), show_percent("L2 {}", "l2_hit_rate")],
        "DRAM": [
            show_bytes("read {}", "dram_read_bytes"),
            show_bytes("written {}", "dram_write_bytes"),
            show_bytes("{}/s", "dram_rate"),
        ],
        "L2 traffic of the SMs": [
            show_sectors("read {}", "l2_read_sectors"),
            show_sectors("written {}", "l2_write_sectors"),
        ],
        "Local memory": [
            show_sectors(f"{verb} {{}}", name)
            for verb, name in (("read", "local_load_sectors"), ("written", "local_store_sectors"))
            if values.get(name)
        ],
        "Warp instructions": [
            show_count("{}", "instructions"),
            show("{} of 32 threads active", "useful_threads"),
            *(
                show_count(f"{label} {{}}", name)
                for name, label in _INSTRUCTION_COUNTS.items()
                if values.get(name)
            ),
        ],
        "Opcodes": _list_shares(_sum_base_opcodes(launch.opcodes)),
        "Sectors per request": [
            show_ratio(f"{kind}s {{2}}", f"{kind}_sectors", f"{kind}_requests") for kind in ("load", "store")
        ],
        "Bytes used per sector": [
            show(f"{kind}s {{}}", name)
            for kind in ("load", "store")
            if values.get(name := f"{kind}_bytes_per_sector")
        ],
        "Actual/ideal": [
            show_ratio("global sectors {}/{} ({}×)", "global_sectors", "global_sectors_ideal"),
            show_ratio("shared wavefronts {}/{} ({}×)", "shared_wavefronts", "shared_wavefronts_ideal"),
        ],
        "Scheduler": [
            show("{} eligible warps", "eligible_warps"),
            show("{} warp cycles per instruction", "warp_cycles"),
        ],
        "Stalls": _list_shares(
            {name[len("stall_") :]: value for name, value in values.items() if name.startswith("stall_")},
            values.get("warp_cycles", 0),
        ),
    }
    return "\n".join(
        f"- {title}: {', '.join(filter(None, parts))}" for title, parts in groups.items() if any(parts)
    )


def _sum_base_opcodes(opcodes: Mapping[str, float]) -> dict[str, float]:
    sums: dict[str, float] = {}
    for opcode, count in opcodes.items():
        name = sanitize_text(opcode.partition(".")[0], 12)
        sums[name] = sums.get(name, 0) + count
    return sums


def _list_shares(counts: Mapping[str, float], min_total: float = 0) -> list[str]:
    total = max(sum(counts.values()), min_total)
    largest = sorted(counts, key=lambda name: -counts[name])[:MAX_STALLS]
    return [f"{name} {counts[name] / total:.0%}" for name in largest if counts[name] > 0.02 * total]


def _format_dimensions(name: str, dimensions: Sequence[int] | None) -> str:
    return (
        f"{name} {'×'.join(map(str, dimensions)).removesuffix('×1').removesuffix('×1')}" if dimensions else ""
    )
