"""The renderer of `layout banks`."""

from collections.abc import Iterator, Sequence
from math import inf

from cutlt_ncu.hardware.architectures import BANK_BYTES, BANK_COUNT
from cutlt_ncu.hardware.banks import BankPhase
from cutlt_ncu.layout.bank_fixes import BankAnalysis, BankFix, TileCost
from cutlt_ncu.layout.tile import SharedTile
from cutlt_ncu.render.formats import Json
from cutlt_ncu.render.layout_code import format_declaration, format_layout, format_swizzle_type
from cutlt_ncu.text import format_code_span

_DIAGRAM_COLUMNS = 16  # fits 80 characters
_DIAGRAM_ROWS = 4


def build_json(analysis: BankAnalysis) -> Json:
    document: Json = {"accesses": _build_accesses_json(analysis.input_cost), "fix": {}, "best": {}}
    for key, fix in (("pad", analysis.padding_fix), ("swizzle", analysis.swizzle_fix)):
        document["fix"][key] = document["best"][key] = None
        if fix:
            swizzle = fix.cost.tile.swizzle
            value = [swizzle.bits, swizzle.base, swizzle.shift] if swizzle else fix.cost.tile.padding
            document["fix"][key] = None if fix.cost.excess_wavefronts else value
            document["best"][key] = {
                "value": value,
                "status": fix.status,
                "extra_bytes": fix.extra_bytes,
                "accesses": _build_accesses_json(fix.cost),
                "code": format_declaration(fix.cost),
            }
    return document


def render_markdown(analysis: BankAnalysis, show_all: bool = False) -> str:
    tile, requests = analysis.input_cost.tile, analysis.input_cost.requests
    description = f"Tile `{format_layout(tile.layout).replace('_', '')}` of {tile.dtype.name}"
    description += f", padded by {tile.padding}" if tile.padding else ""
    description += f", with {_describe_change(tile)}" if tile.swizzle else ""
    table = ["| Access | Bytes per lane | Wavefronts per request | Ideal |", "|---|---|---|---|"] + [
        f"| {format_code_span(access.name)} | {access.width} | {cost.wavefronts} | {cost.ideal_wavefronts} |"
        for access, cost in requests
    ]
    parts = [f"# {_format_title(analysis)}", f"{description}.", "\n".join(table)]
    fixes = {"padding": analysis.padding_fix, "swizzle": analysis.swizzle_fix}
    for kind, fix in sorted(
        fixes.items(), key=lambda item: item[1].cost.excess_wavefronts if item[1] else inf
    ):
        parts += _render_fix(kind, fix, analysis.input_cost)
    parts.append("## Lanes by bank")
    for access, cost in [request for request in requests if request[1].excess_wavefronts] or requests:
        parts.append(_render_diagram(access.name, cost.worst_phase))
    is_wide = any(access.width > BANK_BYTES for access, _ in requests)
    parts.append("Computed, not measured." + is_wide * " Accesses over 4 bytes follow NVIDIA's phase model.")
    return "\n\n".join(parts)


def _build_accesses_json(tile_cost: TileCost) -> list[Json]:
    return [
        {"access": access.name, "wavefronts": cost.wavefronts, "ideal": cost.ideal_wavefronts}
        for access, cost in tile_cost.requests
    ]


def _format_title(analysis: BankAnalysis) -> str:
    if not analysis.input_cost.excess_wavefronts:
        return "No bank conflicts"
    degree, name = max(
        (cost.worst_phase.wavefronts, access.name) for access, cost in analysis.input_cost.requests
    )
    fixes = filter(None, (analysis.padding_fix, analysis.swizzle_fix))
    changes = " or ".join(_describe_change(fix.cost.tile) for fix in fixes if fix.status == "complete")
    advice = f"use {changes}" if changes else "no padding or swizzle removes it"
    return f"{degree}-way bank conflict in {format_code_span(name)}: {advice}"


def _render_fix(kind: str, fix: BankFix | None, input_cost: TileCost) -> Iterator[str]:
    if fix is None or fix.status == "no_improvement":
        if input_cost.excess_wavefronts:
            qualifier = "other " if input_cost.tile.padding or input_cost.tile.swizzle else ""
            yield f"No {qualifier}{kind} reduces the conflicts."
        return
    change = _describe_change(fix.cost.tile)
    memory = f"Allocates {fix.extra_bytes:,} more bytes." if fix.extra_bytes else "Allocates no more memory."
    if fix.status == "alternative":
        yield f"Also conflict-free: {change}."
        return
    if fix.status == "complete":
        yield f"## Fix: {change}\n\nEvery access is conflict-free. {memory}"
    else:
        remaining = ", ".join(
            f"{format_code_span(access.name)} at {cost.wavefronts} wavefronts against {cost.ideal_wavefronts}"
            for access, cost in fix.cost.requests
            if cost.excess_wavefronts
        )
        yield f"## Partial fix: {change}"
        yield f"No {kind} removes every conflict; this one leaves {remaining}. {memory}"
    yield f"```cpp\n{format_declaration(fix.cost)}\n```"


def _describe_change(tile: SharedTile) -> str:
    if tile.swizzle:
        return f"`{format_swizzle_type(tile.swizzle)}`"
    if tile.padding:
        return f"padding of {tile.padding} element{'s' * (tile.padding > 1)}"
    return "the tile without padding or swizzle"


def _render_diagram(access_name: str, phase: BankPhase) -> str:
    """Render `phase` with one column per bank group and one row per wavefront."""
    lanes_by_address: dict[int, list[int]] = {}
    for lane, address in enumerate(phase.addresses, phase.first_lane):
        lanes_by_address.setdefault(address, []).append(lane)
    columns: list[list[str]] = [[] for _ in range(phase.group_count)]
    for address, lanes in lanes_by_address.items():
        columns[address % phase.group_count].append(f"{lanes[0]}{'+' * (len(lanes) > 1)}")
    span = BANK_COUNT // phase.group_count
    headers = [f"{bank}-{bank + span - 1}" if span > 2 else str(bank) for bank in range(0, BANK_COUNT, span)]

    def format_row(label: str, cells: Sequence[str]) -> str:
        return f"{label:<12}" + "".join(f"{cell:>{7 if span > 2 else 4}}" for cell in cells)

    lines = []
    for start in range(0, phase.group_count, _DIAGRAM_COLUMNS):
        visible_columns = columns[start : start + _DIAGRAM_COLUMNS]
        if row_count := max(map(len, visible_columns)):
            lines.append(format_row("bank", headers[start : start + _DIAGRAM_COLUMNS]))
            for row in range(min(row_count, _DIAGRAM_ROWS)):
                cells = [column[row] if row < len(column) else "." for column in visible_columns]
                lines.append(format_row(f"wavefront {row + 1}", cells))
            if row_count > _DIAGRAM_ROWS:
                lines.append(f"and {row_count - _DIAGRAM_ROWS} more")
    last_lane = phase.first_lane + len(phase.addresses) - 1
    caption = f"{format_code_span(access_name)}, lanes {phase.first_lane}–{last_lane}"
    if len(lanes_by_address) < len(phase.addresses):
        caption += " (+ marks a word that is broadcast to several lanes)"
    return "\n".join([f"{caption}:", "", "```text", *lines, "```"])
