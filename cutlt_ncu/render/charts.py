"""The HTML report's charts, as inline SVG that follows the page's light or dark colours.

Each chart takes one diagnosis, or two to overlay as before and after.
"""

from __future__ import annotations

import io
import re
from collections.abc import Mapping, Sequence
from typing import Any

from markupsafe import Markup
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator, PercentFormatter

from cutlt_ncu.hardware.stalls import STALL_CLASSES
from cutlt_ncu.hardware.units import ATTAINABLE_LOAD
from cutlt_ncu.model import Diagnosis, Roofline
from cutlt_ncu.render.environment import format_number

# Matplotlib writes fixed colours. `_render_svg` replaces these placeholders with CSS variables.
FOREGROUND, MUTED, ACCENT, WASTE = "#010101", "#020202", "#030303", "#040404"
_VARIABLES = {FOREGROUND: "foreground", MUTED: "muted", ACCENT: "accent", WASTE: "waste"}
_SERIES = (("before", MUTED), ("after", ACCENT))
_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "cutlt-ncu",
    "font.size": 10,
    "font.sans-serif": ["DejaVu Sans"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": MUTED,
    "legend.frameon": False,
    "legend.fontsize": 9,
    "legend.handlelength": 1.2,
    "legend.columnspacing": 1.0,
    **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.color", "ytick.color"), FOREGROUND),
}
WIDTH_INCHES = 5.2


def draw_charts(*kernels: Diagnosis) -> dict[str, Markup]:
    """Return the charts that `kernels` have data for, by title."""
    with rc_context(_STYLE):
        figures = {
            "Unit utilization, % of peak": _draw_units(kernels),
            "Warp states, % of warp time": _draw_stalls(kernels),
            "Roofline": _draw_roofline(kernels),
        }
        return {title: _render_svg(axes) for title, axes in figures.items() if axes}


def _create_axes(height: float, left: float, bottom: float = 0.35) -> Axes:
    figure = Figure(figsize=(WIDTH_INCHES, height))
    return figure.add_axes((left, bottom / height, 0.95 - left, 1 - (bottom + 0.35) / height))


def _add_legend(axes: Axes) -> None:
    axes.figure.legend(loc="upper right", ncols=4, borderaxespad=0.1)


def _draw_bars(
    series: Sequence[Mapping[str, float]], left: float, totals: Mapping[str, float] | None = None
) -> Axes | None:
    """Draw fractions as horizontal bars. With `totals`, extend each bar to its total in the WASTE colour."""
    sizes = [totals] if totals else series
    names = [
        name
        for name in dict.fromkeys(n for entry in sizes for n in entry)
        if any(entry.get(name, 0) >= 0.03 for entry in sizes)
    ]
    names = names[:8] or list(sizes[0])[:3]
    if not names:
        return None
    axes = _create_axes(0.8 + len(names) * (0.2 + 0.13 * len(series)), left)
    thickness = 0.7 / len(series)
    for index, shares in enumerate(series):
        label, colour = _SERIES[index] if len(series) > 1 else ("useful", ACCENT)
        present = [(row, name) for row, name in enumerate(names) if name in shares]
        rows = [row + (index - (len(series) - 1) / 2) * thickness for row, _ in present]
        widths = [shares[name] for _, name in present]
        ends = [(totals or shares)[name] for _, name in present]
        axes.barh(rows, widths, thickness, color=colour, label=label)
        if ends != widths:
            extra = [end - width for end, width in zip(ends, widths, strict=True)]
            axes.barh(rows, extra, thickness, widths, color=WASTE, label="wasted")
        for row, end in zip(rows, ends, strict=True):
            axes.text(end + 0.012, row, f"{end:.0%}", va="center", fontsize=9)
    axes.set_yticks(range(len(names)), names)
    axes.set(xlim=(0, 1.12), ylim=(len(names) - 0.5, -0.5), xticks=(0, 0.5, 1))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.tick_params(axis="y", length=0)
    if len(series) > 1 and left > 0.4:
        _add_legend(axes)
    return axes


def _draw_stalls(kernels: Sequence[Diagnosis]) -> Axes | None:
    terms = {stall.label: stall.term for stall in STALL_CLASSES.values()}
    series = [{terms[label]: share for label, share in kernel.stalls.items()} for kernel in kernels]
    return _draw_bars(series, left=0.5)


def _draw_units(kernels: Sequence[Diagnosis]) -> Axes | None:
    loads = [{unit.label: unit.load for unit in kernel.units} for kernel in kernels]
    if len(kernels) > 1:
        axes = _draw_bars(loads, left=0.33)
    else:
        axes = _draw_bars(
            [{unit.label: unit.useful for unit in kernels[0].units}], left=0.33, totals=loads[0]
        )
    if axes:
        axes.axvline(ATTAINABLE_LOAD, color=MUTED, linestyle="--", linewidth=1, label="attainable", zorder=0)
        _add_legend(axes)
    return axes


def _draw_roofline(kernels: Sequence[Diagnosis]) -> Axes | None:
    points = [kernel.roofline for kernel in kernels]
    if not any(points):
        return None
    # Without an operation count, the axes are relative to the ridge point.
    is_absolute = all(point.flops and point.bytes_per_second for point in points if point)
    axes = _create_axes(3.2, 0.16, bottom=0.55)
    coordinates = [
        (index, point, *_get_coordinates(point, is_absolute)) for index, point in enumerate(points) if point
    ]
    xs = [value for _, _, x, _, ridge, _ in coordinates for value in (x, ridge)]
    low, high = min(xs) / 5, max(xs) * 5
    for pipe, (ridge, peak) in {
        point.pipe: (ridge, peak) for _, point, _, _, ridge, peak in coordinates
    }.items():
        axes.plot([low, ridge, high], [peak * low / ridge, peak, peak], color=FOREGROUND, linewidth=1.2)
        peak_text = f", {format_number(peak / 1e12)} TFLOP/s" * is_absolute
        axes.text(high, peak * 1.15, f"{pipe} roof{peak_text}", ha="right", fontsize=9)
    for index, _, x, y, _, _ in coordinates:
        label, colour = _SERIES[index] if len(kernels) > 1 else ("this kernel", ACCENT)
        axes.plot([x], [y], "o", color=colour, markersize=8, label=label)
    axes.set(xscale="log", yscale="log", xlim=(low, high))
    axes.set_ylim(top=3 * max(peak for *_, peak in coordinates))
    axes.set_xlabel(
        "FLOP per DRAM byte" if is_absolute else "arithmetic intensity, relative to the ridge point"
    )
    axes.set_ylabel("TFLOP/s" if is_absolute else "fraction of peak")
    for axis in (axes.xaxis, axes.yaxis):
        start, end = axis.get_view_interval()
        axis.set_major_locator(LogLocator(subs=(1, 2, 5) if end < 300 * start else (1,)))
        axis.set_minor_locator(NullLocator())
    y_scale = 1e12 if is_absolute else 1
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: format_number(value)))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: format_number(value / y_scale)))
    _add_legend(axes)
    return axes


def _get_coordinates(point: Roofline, is_absolute: bool) -> tuple[float, float, float, float]:
    """Return the kernel's x and y, then the ridge point's."""
    if is_absolute and point.flops and point.bytes_per_second:
        intensity = point.flops / point.bytes_per_second
        return intensity, point.flops, intensity * point.dram / point.compute, point.flops / point.compute
    return point.compute / point.dram, point.compute, 1.0, 1.0


def _render_svg(axes: Axes) -> Markup:
    buffer = io.StringIO()
    figure = axes.get_figure(root=True)
    assert figure is not None
    figure.savefig(
        buffer, format="svg", transparent=True, metadata=dict.fromkeys(("Date", "Creator", "Format", "Type"))
    )
    svg = buffer.getvalue()
    svg = svg[svg.index("<svg") :]
    svg = re.sub(r' xmlns(:\w+)?="[^"]*"| id="(?![mp][0-9a-f]{10})[^"]*"', "", svg)
    svg = re.sub("|".join(_VARIABLES), lambda colour: f"var(--{_VARIABLES[colour[0]]})", svg)
    return Markup(svg)  # no label comes from a report
