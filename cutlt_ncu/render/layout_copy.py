"""The renderer of `layout copy`."""

from itertools import batched

from cutlt_ncu.hardware.architectures import WARP_SIZE
from cutlt_ncu.layout.tiled_copy import LaneCoordinates, TiledCopy
from cutlt_ncu.render.formats import Json
from cutlt_ncu.render.layout_code import format_layout


def build_json(copy: TiledCopy) -> Json:
    return {
        "mma": copy.operand.mma_name,
        "copy": copy.atom.name,
        "operand": copy.operand.name,
        "shape": copy.operand.shape,
        "verified": copy.verified_counts,
        "layouts": {name: format_layout(layout) for name, layout in copy.layouts.items()},
        "groups": _group_fragment_indices(copy.lanes[0]),
        "lanes": [
            {"lane": index, "sources": copy.lanes[index].sources, "registers": copy.lanes[index].fragment}
            for index in copy.selected_lanes or range(WARP_SIZE)
        ],
    }


def render_markdown(copy: TiledCopy, show_all: bool = False) -> str:
    operand, counts = copy.operand, copy.verified_counts
    layouts = "\n".join(f"{name}: {format_layout(layout)}" for name, layout in copy.layouts.items())
    parts = [
        f"# {copy.atom.name} loads operand {operand.name} of {operand.mma_name}",
        f"Verified {counts['destination']} destination matches and {counts['source']} source references, "
        f"over all {WARP_SIZE} lanes.",
        f"The {operand.shape[0]}×{operand.shape[1]} ({operand.row_axis}×K) tile requires "
        f"{len(copy.lanes[0].sources)} × `{copy.atom.ptx}`. Shared memory must be {copy.major_axis}-major, "
        f"with each 16-byte row aligned. Lanes 0–{copy.address_lane_count - 1} supply the addresses.",
        f"## Layouts\n\n```text\n{layouts}\n```",
    ]
    for index in copy.selected_lanes or [0]:
        parts.append(f"## Lane {index}\n\n```text\n{_format_lane(copy.lanes[index], operand.name)}\n```")
    if not copy.selected_lanes:
        parts.append("`--lane N` shows another lane; `--format json` lists every lane.")
    return "\n\n".join(parts)


def _format_lane(lane: LaneCoordinates, operand_name: str) -> str:
    lines = [
        f"Source group {index}: " + " ".join(f"({row},{k})" for row, k in group)
        for index, group in enumerate(lane.sources)
    ]
    lines += [f"r[{index}] -> {operand_name}({row},{k})" for index, (row, k) in enumerate(lane.fragment)]
    for index, group in enumerate(_group_fragment_indices(lane)):
        lines.append(f"Copy group {index}: " + " ".join(f"r[{value}]" for value in group))
    return "\n".join(lines)


def _group_fragment_indices(lane: LaneCoordinates) -> list[tuple[int, ...]]:
    """Return the fragment indices that each instruction writes."""
    return list(batched(range(len(lane.fragment)), len(lane.destinations[0])))
