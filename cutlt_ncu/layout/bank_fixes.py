"""Search for the padding and the swizzle that remove a tile's bank conflicts."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from math import inf
from typing import Literal

from tensor_layouts import Swizzle, cosize

from cutlt_ncu.errors import InputError
from cutlt_ncu.hardware.architectures import BANK_BYTES, BANK_COUNT
from cutlt_ncu.hardware.banks import RequestCost
from cutlt_ncu.hardware.dtypes import get_dtype
from cutlt_ncu.layout.access import TileAccess
from cutlt_ncu.layout.banks import find_worst_request
from cutlt_ncu.layout.tile import SharedTile, parse_tile


@dataclass(frozen=True)
class TileCost:
    tile: SharedTile
    requests: Sequence[tuple[TileAccess, RequestCost]]  # the worst request of each access

    @property
    def excess_wavefronts(self) -> int:
        return sum(cost.excess_wavefronts for _, cost in self.requests)


@dataclass(frozen=True)
class BankFix:
    """The best padding or swizzle of the base tile. `status` compares it with the input tile."""

    cost: TileCost
    status: Literal["complete", "partial", "no_improvement", "alternative"]
    extra_bytes: int  # relative to the base tile


@dataclass(frozen=True)
class BankAnalysis:
    """A fix is None if none improves on the base tile. A conflict-free base tile has a padding of 0."""

    input_cost: TileCost
    padding_fix: BankFix | None
    swizzle_fix: BankFix | None


def find_bank_fixes(tile: SharedTile, accesses: Sequence[TileAccess]) -> BankAnalysis:
    """Evaluate `accesses` on `tile`, and search its base tile's paddings and swizzles."""
    padded = _find_best_tile(accesses, _iter_paddings(tile.base_tile))
    input_cost = padded if padded and padded.tile == tile else _evaluate_tile(accesses, tile)
    if input_cost is None:
        misaligned = next(access for access in accesses if find_worst_request(access, tile) is None)
        next_step = f"Use --pad {padded.tile.padding} with no swizzle, or" if padded else "Use"
        raise InputError(
            f"{misaligned.name}: the tile's pitch, padding or swizzle splits or misaligns the "
            f"{misaligned.width}-byte vectors.\n{next_step} a smaller width."
        )
    if padded and not padded.tile.padding and not padded.excess_wavefronts:
        return BankAnalysis(input_cost, _classify_fix(padded, input_cost), None)
    swizzled = _find_best_tile(accesses, _iter_swizzles(tile.base_tile))
    return BankAnalysis(
        input_cost,
        _classify_fix(padded, input_cost) if padded and padded.tile.padding else None,
        _classify_fix(swizzled, input_cost) if swizzled and swizzled.tile.swizzle else None,
    )


def find_row_padding(offsets: Sequence[int], width: int, pitch: int) -> int | None:
    """Return the bytes per row of `pitch` bytes that remove the conflicts of the lanes at `offsets`."""
    dtype = get_dtype({1: "u8", 2: "f16"}.get(width, "f32"))
    elements = [(offset - min(offsets)) // dtype.size_bytes for offset in offsets]
    column_count = pitch // dtype.size_bytes
    try:
        tile = parse_tile(f"{max(elements) // column_count + 1}x{column_count}", dtype)
        fix = find_bank_fixes(tile, [TileAccess("warp", width, [elements])]).padding_fix
    except InputError:  # the offsets do not fit a tile
        return None
    return fix.cost.tile.padding * dtype.size_bytes if fix and fix.status == "complete" else None


def _classify_fix(cost: TileCost, input_cost: TileCost) -> BankFix:
    tile, excess = cost.tile, cost.excess_wavefronts
    extra_bytes = (tile.allocated_elements - tile.base_tile.allocated_elements) * tile.dtype.size_bytes
    if excess < input_cost.excess_wavefronts:
        return BankFix(cost, "partial" if excess else "complete", extra_bytes)
    return BankFix(
        cost, "no_improvement" if excess or tile == input_cost.tile else "alternative", extra_bytes
    )


def _iter_paddings(tile: SharedTile) -> Iterator[SharedTile]:
    """Yield ascending paddings over one 128-byte period of the bank mapping."""
    period = BANK_COUNT * BANK_BYTES // tile.dtype.size_bytes
    return (replace(tile, padding=padding) for padding in range(period + 1 if tile.pitch else 1))


def _iter_swizzles(tile: SharedTile) -> Iterator[SharedTile]:
    """Yield `tile`, then by ascending bit count each swizzle that stays within its allocation."""
    yield tile
    bank_bits = (BANK_COUNT * BANK_BYTES // tile.dtype.size_bytes - 1).bit_length()
    offset_bits = (cosize(tile.layout) - 1).bit_length()
    for bits in range(1, bank_bits + 1):
        for base in range(bank_bits - bits + 1):
            if tile.allocated_elements % (1 << base + bits) == 0:
                for shift in range(bits, offset_bits - base - bits + 1):
                    yield replace(tile, swizzle=Swizzle(bits, base, shift))


def _find_best_tile(accesses: Sequence[TileAccess], tiles: Iterable[SharedTile]) -> TileCost | None:
    """Return the cost of the first of `tiles` with the minimum excess wavefronts."""
    # Branch and bound: the first request of each access gives a lower bound that prunes most tiles.
    first_requests = [replace(access, requests=access.requests[:1]) for access in accesses]
    bounds = [
        (cost.excess_wavefronts, index, tile)
        for index, tile in enumerate(tiles)
        if (cost := _evaluate_tile(first_requests, tile))
    ]
    best, best_excess, best_index = None, inf, 0
    for bound, index, tile in sorted(bounds):
        if (bound, index) > (best_excess, best_index):
            break
        if cost := _evaluate_tile(accesses, tile, best_excess + (index < best_index)):
            best, best_excess, best_index = cost, cost.excess_wavefronts, index
    return best


def _evaluate_tile(accesses: Sequence[TileAccess], tile: SharedTile, limit: float = inf) -> TileCost | None:
    """Return None if a request is misaligned, or the total excess wavefronts reach `limit`."""
    requests = []
    for access in accesses:
        if (cost := find_worst_request(access, tile, limit)) is None:
            return None
        requests.append((access, cost))
        limit -= cost.excess_wavefronts
    return TileCost(tile, requests)
