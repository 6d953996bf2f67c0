"""The `layout` use cases: bank conflicts, global sectors and ldmatrix copies."""

from __future__ import annotations

__lazy_modules__ = [
    f"cutlt_ncu.layout.{name}" for name in ("access", "atoms", "bank_fixes", "tile", "tiled_copy")
]

from collections.abc import Sequence
from dataclasses import replace

from cutlt_ncu.errors import InputError
from cutlt_ncu.hardware.architectures import WARP_SIZE
from cutlt_ncu.hardware.dtypes import get_dtype
from cutlt_ncu.layout.access import parse_access
from cutlt_ncu.layout.atoms import get_copy_atom, get_operand
from cutlt_ncu.layout.bank_fixes import BankAnalysis, find_bank_fixes
from cutlt_ncu.layout.sectors import GlobalAccess, SectorAnalysis, count_vector_elements, iter_sector_fixes
from cutlt_ncu.layout.tile import parse_tile
from cutlt_ncu.layout.tiled_copy import TiledCopy, derive_tiled_copy


def analyze_banks(
    tile: str, dtype: str, accesses: Sequence[str], padding: int = 0, swizzle: str | None = None
) -> BankAnalysis:
    shared_tile = parse_tile(tile, get_dtype(dtype), padding, swizzle)
    return find_bank_fixes(shared_tile, [parse_access(text, shared_tile) for text in accesses])


def analyze_sectors(
    dtype: str, stride: int | None, offset: int, width: int | None, block_x: int, pitch: int | None
) -> SectorAnalysis:
    """`width` defaults to one element, and `stride` to contiguous lanes."""
    if block_x < WARP_SIZE and pitch is None:
        raise InputError(
            f"With --block-x {block_x} a warp spans several rows.\nPass the row stride as --pitch."
        )
    element_type = get_dtype(dtype)
    width = element_type.size_bytes if width is None else width
    stride = count_vector_elements(element_type, width) if stride is None else stride
    access = GlobalAccess(element_type, width, stride, offset, block_x, pitch or 0)
    return SectorAnalysis(access, tuple(iter_sector_fixes(access)))


def analyze_copy(
    mma: str, atom: str, operand: str, lanes: Sequence[int], tile: str | None, major: str | None
) -> TiledCopy:
    tiled_copy = derive_tiled_copy(get_operand(mma, operand.upper(), tile), get_copy_atom(atom), major)
    return replace(tiled_copy, selected_lanes=lanes)
