"""Parse an `--access` specification into the warp requests that cover a tile."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from tensor_layouts import Layout, cosize, mode, rank, size

from cutlt_ncu.errors import InputError
from cutlt_ncu.hardware.architectures import ACCESS_WIDTHS, LDMATRIX_ROW_BYTES, LDMATRIX_ROW_COUNT, WARP_SIZE
from cutlt_ncu.layout.notation import list_offsets, parse_layout
from cutlt_ncu.layout.sectors import count_vector_elements
from cutlt_ncu.layout.tile import MAX_TILE_BYTES, SharedTile


@dataclass(frozen=True)
class TileAccess:
    name: str
    width: int  # bytes per lane
    requests: Sequence[Sequence[int]] = field(repr=False)  # the logical offset of each lane's first element
    is_ldmatrix: bool = False


def parse_access(text: str, tile: SharedTile) -> TileAccess:
    """Parse `row[:BYTES]`, `column[:BYTES]`, `ldmatrix.xN[.trans]` or `TV_LAYOUT[:BYTES]`."""
    normalized = text.replace(" ", "").lower()
    if match := re.fullmatch(r"(row|col|column)(?::(\d+))?", normalized):
        return _build_linear_access(text, tile, match[1] == "row", int(match[2] or tile.dtype.size_bytes))
    if match := re.fullmatch(r"(?:ld|st)matrix\.x([124])(?:\.trans)?", normalized):
        return _build_ldmatrix_access(text, tile, int(match[1]))
    if match := re.fullmatch(r"([\d(_][^:]*:[^:]+)(?::(\d+))?", normalized):
        return _build_tv_access(text, tile, parse_layout(match[1]), int(match[2]) if match[2] else None)
    raise InputError(
        f"{text!r} is not an access.\nUse row or column, with an optional width in bytes (row:16), "
        "ldmatrix.x1, .x2 or .x4, or a CuTe thread-value layout such as ((4,8),2):((64,1),32)."
    )


def _build_linear_access(name: str, tile: SharedTile, along_row: bool, width: int) -> TileAccess:
    """Assign consecutive lanes along a row or column, wrapping to the next if it is shorter than a warp."""
    rows, vectors = _list_vector_offsets(name, tile, width)
    inner, outer = (vectors, rows) if along_row == tile.is_row_major else (rows, vectors)
    runs = [[base + offset for offset in inner] for base in outer]
    if len(inner) < WARP_SIZE:
        runs = [[offset for run in runs for offset in run]]
    return TileAccess(name, width, [request for run in runs for request in _batch_items(run, WARP_SIZE)])


def _build_ldmatrix_access(name: str, tile: SharedTile, matrix_count: int) -> TileAccess:
    """Assign each group of eight lanes one matrix: the same 16 bytes of eight consecutive rows."""
    rows, vectors = _list_vector_offsets(name, tile, LDMATRIX_ROW_BYTES)
    rows = rows[: len(rows) - len(rows) % LDMATRIX_ROW_COUNT]
    row_groups = _batch_items(rows, 2 * LDMATRIX_ROW_COUNT)
    offsets = [row + vector for group in row_groups for vector in vectors for row in group]
    lane_count = matrix_count * LDMATRIX_ROW_COUNT
    if len(offsets) < lane_count:
        raise InputError(f"--tile is too small for {name}, which reads {matrix_count} × 8 rows of 16 bytes.")
    return TileAccess(name, LDMATRIX_ROW_BYTES, _batch_items(offsets, lane_count), is_ldmatrix=True)


def _list_vector_offsets(name: str, tile: SharedTile, width: int) -> tuple[list[int], list[int]]:
    """Return the offsets of the rows (columns, if column-major) and of the `width`-byte vectors in one."""
    length = count_vector_elements(tile.dtype, width)
    modes = tile.row_offsets, tile.column_offsets
    outer, inner = modes if tile.is_row_major else modes[::-1]
    vectors = [vector for vector in _batch_items(inner, length) if len(vector) == length]
    if not vectors or not all(map(_is_contiguous, vectors)):
        raise InputError(f"{name} requires {length} contiguous elements in --tile.\nUse a smaller width.")
    return outer, [vector[0] for vector in vectors]


def _build_tv_access(name: str, tile: SharedTile, layout: Layout, width: int | None) -> TileAccess:
    """`layout` maps (thread, value) to `row + rows * column`, as in CuTe. Contiguous values form a vector."""
    rows, columns, element_bytes = tile.row_offsets, tile.column_offsets, tile.dtype.size_bytes
    if rank(layout) > 2:
        raise InputError(f"{name} must have two modes, threads and values.\nGroup the value modes into one.")
    if cosize(layout) > size(tile.layout) or size(layout) > MAX_TILE_BYTES:
        raise InputError(f"{name} is larger than the tile.\nMap (thread, value) to row + {len(rows)}*column.")
    values = list_offsets(mode(layout, 1)) if rank(layout) == 2 else [0]
    thread_offsets = [
        [rows[(thread + value) % len(rows)] + columns[(thread + value) // len(rows)] for value in values]
        for thread in list_offsets(mode(layout, 0))
    ]

    def is_vectorizable(length: int) -> bool:
        vectors = (vector for offsets in thread_offsets for vector in _batch_items(offsets, length))
        return all(len(v) == length and v[0] % length == 0 and _is_contiguous(v) for v in vectors)

    if width is None:
        width = max(w for w in ACCESS_WIDTHS if w >= element_bytes and is_vectorizable(w // element_bytes))
    length = count_vector_elements(tile.dtype, width)
    if not is_vectorizable(length):
        raise InputError(f"The values of {name} do not form aligned {width}-byte vectors.\nOmit the width.")
    warps, starts = _batch_items(thread_offsets, WARP_SIZE), range(0, len(values), length)
    return TileAccess(name, width, [[lane[start] for lane in warp] for warp in warps for start in starts])


def _is_contiguous(offsets: Sequence[int]) -> bool:
    return all(offset == offsets[0] + index for index, offset in enumerate(offsets))


def _batch_items[T](items: Sequence[T], length: int) -> list[Sequence[T]]:
    return [items[start : start + length] for start in range(0, len(items), length)]
