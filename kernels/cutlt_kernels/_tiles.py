"""Small tile functions that several kernels use."""

import math

import cuda.tile as ct

Int = ct.Constant[int]
Bool = ct.Constant[bool]

ZERO = ct.PaddingMode.ZERO
LOG2_E = math.log2(math.e)


def round_up_to_power_of_two(extent: int) -> int:
    """Return the smallest tile extent that holds `extent` elements."""
    return 1 << (extent - 1).bit_length()


def exp2_approx(x: ct.Tile) -> ct.Tile:
    """One special-function instruction, with no code for subnormal results."""
    return ct.exp2(x, flush_to_zero=True)


def divide_approx(x: ct.Tile, y: ct.Tile) -> ct.Tile:
    """A reciprocal and a multiply, accurate to 2 ulp in f32."""
    return ct.truediv(x, y, rounding_mode=ct.RoundingMode.APPROX, flush_to_zero=True)


def load_f32(
    x: ct.Array, index: tuple[int, ...], shape: tuple[int, ...], ragged: bool = True, padding: int = ZERO
) -> ct.Tile:
    """Load directly into registers. For data used once, TMA would waste shared memory and a warp.

    `ragged=False` asserts that the tile lies inside `x`, and removes the bounds checks.
    """
    tile = ct.load(x, index, shape, padding_mode=padding, check_bounds=ragged, allow_tma=False)
    return tile.astype(ct.float32)


def store_converted(out: ct.Array, index: tuple[int, ...], tile: ct.Tile, ragged: bool = True) -> None:
    """Convert `tile` to the dtype of `out`, and store it directly from registers."""
    ct.store(out, index, tile.astype(out.dtype), check_bounds=ragged, allow_tma=False)


def clamp_index(index: int, count: int) -> int:
    """Limit an index that was read from memory to 0..count - 1: an access outside an array is undefined."""
    return min(max(index, 0), count - 1)


def get_block_index_2d(columns: int) -> tuple[int, int]:
    """Return this block's (row, column) in a 1-D grid. A 2-D grid's second axis is limited to 65,535."""
    return ct.bid(0) // columns, ct.bid(0) % columns
