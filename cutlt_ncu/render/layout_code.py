"""Layouts in CuTe's notation, and the C++ declaration of a padded or swizzled tile."""

import re
from typing import Any

from tensor_layouts import Layout, Swizzle

from cutlt_ncu.layout.bank_fixes import TileCost


def format_layout(layout: Layout) -> str:
    """Format `layout` as `cute::print` does."""
    return f"{_format_tuple(layout.shape, '({})')}:{_format_tuple(layout.stride, '({})')}"


def format_swizzle_type(swizzle: Swizzle) -> str:
    return f"Swizzle<{swizzle.bits},{swizzle.base},{swizzle.shift}>"


def format_declaration(cost: TileCost) -> str:
    """Return the CUDA declaration and index expression of `cost.tile`, then its CuTe type."""
    tile, width = cost.tile, max(access.width for access, _ in cost.requests)
    alignment = f"__align__({width}) " if width > tile.dtype.size_bytes else ""
    array = f"__shared__ {alignment}{tile.dtype.cuda_name} tile"
    row_count, column_count = shape = len(tile.row_offsets), len(tile.column_offsets)
    is_row_major = tile.layout == Layout(shape, (tile.pitch or column_count, 1))
    is_column_major = tile.layout == Layout(shape, (1, tile.pitch or row_count))
    layout_type = _format_layout_type(tile.padded_layout)
    lines = []
    if swizzle := tile.swizzle:
        layout_type = f"decltype(composition({format_swizzle_type(swizzle)}{{}}, {layout_type}{{}}))"
        index = f"row * {tile.pitch or column_count} + col" if is_row_major else "the unswizzled offset"
        index = f"col * {tile.pitch or row_count} + row" if is_column_major else index
        expression = f"i ^ ((i >> {swizzle.shift}) & {swizzle.zzz_msk:#x})"
        lines = [
            f"__device__ inline int swizzle(int i) {{ return {expression}; }}",
            f"{array}[{tile.allocated_elements}];  // every access: tile[swizzle({index})]",
        ]
    elif tile.pitch and (is_row_major or is_column_major):
        outer_extent, index = (row_count, "[row][col]") if is_row_major else (column_count, "[col][row]")
        lines = [f"{array}[{outer_extent}][{tile.pitch} + {tile.padding}];  // tile{index}"]
    return "\n".join([*lines, f"// {'or, ' * bool(lines)}in CuTe:", f"using SmemLayout = {layout_type};"])


def _format_layout_type(layout: Layout) -> str:
    text = f"Layout<{_format_tuple(layout.shape, 'Shape<{}>')},{_format_tuple(layout.stride, 'Stride<{}>')}>"
    # CuTe has `_N` aliases only for some integers; `Int<N>` always exists.
    return re.sub(r"_(\d+)", r"Int<\1>", text).replace(",", ", ")


def _format_tuple(value: Any, template: str) -> str:
    if isinstance(value, int):
        return f"_{value}"
    return template.format(",".join(_format_tuple(item, template) for item in value))
