"""A tile in shared memory, and its element offsets after padding and swizzling."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cached_property
from math import inf

from tensor_layouts import Layout, Swizzle, cosize, mode, rank, size, transform_tuple

from cutlt_ncu.errors import InputError
from cutlt_ncu.hardware.dtypes import Dtype
from cutlt_ncu.layout.notation import list_leaf_modes, list_offsets, parse_layout, parse_swizzle

MAX_TILE_BYTES = 256 * 1024  # above every architecture's shared memory per block


@dataclass(frozen=True)
class SharedTile:
    """`layout` maps (row, column) to a logical offset in elements, before `padding` and `swizzle`."""

    layout: Layout
    dtype: Dtype
    padding: int = 0  # elements inserted after every `pitch` elements
    swizzle: Swizzle | None = None

    @cached_property
    def row_offsets(self) -> list[int]:
        """An element's logical offset is `row_offsets[row] + column_offsets[column]`."""
        return list_offsets(mode(self.layout, 0))

    @cached_property
    def column_offsets(self) -> list[int]:
        return list_offsets(mode(self.layout, 1))

    @cached_property
    def is_row_major(self) -> bool:
        return _get_min_stride(mode(self.layout, 1)) <= _get_min_stride(mode(self.layout, 0))

    @cached_property
    def pitch(self) -> int | None:
        """The leading dimension in elements, or None if `layout` has no constant one."""
        pitch = _get_min_stride(mode(self.layout, 0 if self.is_row_major else 1))
        modes = list_leaf_modes(self.layout)
        inner_cosize = 1 + sum((extent - 1) * stride for extent, stride in modes if stride < pitch)
        if (
            pitch == inf
            or inner_cosize > pitch
            or any(stride % pitch for _, stride in modes if stride > pitch)
        ):
            return None
        return int(pitch)

    @property
    def base_tile(self) -> SharedTile:
        """The same tile without padding or swizzle."""
        return SharedTile(self.layout, self.dtype)

    @property
    def padded_layout(self) -> Layout:
        return Layout(self.layout.shape, transform_tuple(self.layout.stride, self._apply_padding))

    @property
    def allocated_elements(self) -> int:
        count = self._apply_padding(cosize(self.layout) - 1) + 1
        if self.pitch:
            count += -count % (self.pitch + self.padding)
        if self.swizzle and self.swizzle.bits:
            count += -count % (1 << self.swizzle.zzz_msk.bit_length())
        return count

    def map_offset(self, offset: int) -> int:
        """Return the physical offset of the logical `offset`."""
        offset = self._apply_padding(offset)
        return self.swizzle(offset) if self.swizzle else offset

    def _apply_padding(self, offset: int) -> int:
        return offset + self.padding * (offset // self.pitch) if self.padding and self.pitch else offset


def parse_tile(text: str, dtype: Dtype, padding: int = 0, swizzle: str | None = None) -> SharedTile:
    """Parse `ROWSxCOLUMNS` (row-major), a length, or a CuTe layout with an optional `Sw<B,M,S> o` prefix."""
    if match := re.fullmatch(r"\s*(Sw\w*<.*>)\s*o\s*(?:_?0\s*o\s*)?(.*)", text):
        swizzle, text = swizzle or match[1], match[2]
    if match := re.fullmatch(r"(?:([1-9]\d*)\s*[xX×]\s*)?([1-9]\d*)", text.strip()):
        row_count, column_count = int(match[1] or 1), int(match[2])
        layout = Layout((row_count, column_count), (column_count, 1))
    elif ":" in text:
        layout = parse_layout(text)
    else:
        raise InputError(f"{text!r} is not a tile.\nWrite 32x32, or a CuTe layout such as (128,64):(64,1).")
    if rank(layout) != 2:
        raise InputError(f"--tile {text} must have two modes, rows and columns.\nPass one pipeline stage.")
    if (tile_bytes := max(size(layout), cosize(layout)) * dtype.size_bytes) > MAX_TILE_BYTES:
        raise InputError(
            f"--tile {text} requires {tile_bytes // 1024:,} KiB, which exceeds a block's shared memory.\n"
            "Pass the shared-memory tile, not the whole matrix."
        )
    tile = SharedTile(layout, dtype, padding, parse_swizzle(swizzle) if swizzle else None)
    if padding and tile.pitch is None:
        raise InputError(
            f"--pad: tile {text} has no constant row pitch.\nInclude the padding in its strides."
        )
    return tile


def _get_min_stride(layout: Layout) -> float:
    return min((stride for _, stride in list_leaf_modes(layout) if stride), default=inf)
