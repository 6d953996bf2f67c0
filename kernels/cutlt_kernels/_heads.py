"""Shared by the attention kernels: tiles of one head of a [B, H, S, D] array."""

from collections.abc import Sequence

import cuda.tile as ct

from cutlt_kernels import KernelError
from cutlt_kernels._tiles import ZERO, Int, get_block_index_2d, round_up_to_power_of_two
from cutlt_kernels.spec import Array, Case, Launches, Operand, Plan

INPUTS = {"q": Operand("BHSD"), "k": Operand("BHSD"), "v": Operand("BHSD")}
COPY_TILE_ELEMENTS = 2048


def load_head(
    x: ct.Array,
    head: int,
    index: int,
    shape: tuple[int, int],
    ragged: bool,
    latency: int = 0,
    column: int = 0,
) -> ct.Tile:
    """Load tile (`index`, `column`) of one head, whose index runs over B and H. `latency=0` sets no hint."""
    tile_index, extents = (head // x.shape[1], head % x.shape[1], index, column), (1, 1, shape[0], shape[1])
    hint = latency if latency else None
    return ct.load(x, tile_index, extents, padding_mode=ZERO, check_bounds=ragged, latency=hint).reshape(
        shape
    )


def store_head(x: ct.Array, head: int, index: int, tile: ct.Tile, ragged: bool, column: int = 0) -> None:
    tile_index, extents = (head // x.shape[1], head % x.shape[1], index, column), (1, 1, *tile.shape)
    ct.store(x, tile_index, tile.astype(x.dtype).reshape(extents), check_bounds=ragged)


def has_partial_tiles(case: Case, *sequence_tiles: str) -> bool:
    """Whether the head tile exceeds D, or one of the settings `sequence_tiles` does not divide S."""
    return get_head_tile_extent(case) != case["D"] or any(case["S"] % case[key] for key in sequence_tiles)


def get_head_tile_extent(case: Case) -> int:
    """Return the smallest tile extent that holds D and that the tensor cores support."""
    return max(16, round_up_to_power_of_two(case["D"]))


@ct.kernel
def copy_heads(x: ct.Array, aligned: ct.Array, TS: Int, TD: Int) -> None:
    head, index = get_block_index_2d(ct.cdiv(x.shape[2], TS))
    store_head(aligned, head, index, load_head(x, head, index, (TS, TD), True), True)


def align_inputs(p: Plan, *inputs: Array) -> tuple[Launches, Sequence[Array]]:
    """Return the launches that copy unaligned inputs to zero-padded workspaces, and the arrays to read.

    Without wide loads the main loop would spill. TMA needs rows of a multiple of 16 bytes; without it,
    cuTile needs a multiple of 16 elements.
    """
    B, H, S, D = p.case.shape
    if p.case.aligned and D % (8 if p.case.has_tma else 16) == 0:
        return [], inputs
    copies = [p.workspace((B, H, S, ct.cdiv(D, 16) * 16), p.case.dtype) for _ in inputs]
    TD = get_head_tile_extent(p.case)
    TS = COPY_TILE_ELEMENTS // TD
    blocks, pairs = B * H * ct.cdiv(S, TS), zip(inputs, copies, strict=True)
    return [p.launch(copy_heads, blocks, *pair, TS, TD, main=False) for pair in pairs], copies


def validate_head_size(case: Case, limit: int) -> None:
    if case["D"] > limit:
        raise KernelError(f"{case.kernel.name} keeps a head in registers: D must be {limit} or less.")
