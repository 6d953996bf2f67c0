"""Shared by the GEMM kernels: the block order, the main loop, and tile shapes."""

import cuda.tile as ct

from cutlt_kernels._tiles import ZERO
from cutlt_kernels.spec import Array, Case, Config, Plan, configs

GROUP_M = 8  # tile rows per swizzle group


def swizzle_block(block: int, rows: int, columns: int, group: int = GROUP_M) -> tuple[int, int]:
    """Return the (row, column) of a block's output tile.

    Blocks are ordered column-major within groups of `group` rows, so concurrent blocks cover a nearly
    square region of C and reuse tiles of A and B from L2.
    """
    first_row = block // (group * columns) * group
    group_height = min(rows - first_row, group)
    index_in_group = block % (group * columns)
    return first_row + index_in_group % group_height, index_in_group // group_height


def multiply_tiles(a: ct.Tile, b: ct.Tile, acc: ct.Tile) -> ct.Tile:
    """acc + a @ b on the tensor cores, which accept float32 only as tfloat32."""
    if a.dtype == ct.float32:
        return ct.mma(a.astype(ct.tfloat32), b.astype(ct.tfloat32), acc)
    return ct.mma(a, b, acc)


def load_matrix(
    x: ct.Array,
    batch: int,
    row: int,
    column: int,
    shape: tuple[int, int],
    ragged: bool = True,
    latency: int = 0,
) -> ct.Tile:
    """Load a zero-padded tile of the matrix x, or of x[batch]. Hopper's tensor cores require 2-D tiles.

    `ragged=False` asserts that the tile lies inside `x`. `latency=0` leaves that hint to the compiler.
    """
    index = (row, column) if x.ndim == 2 else (batch, row, column)
    extents = shape if x.ndim == 2 else (1, shape[0], shape[1])
    hint = latency if latency else None
    return ct.load(x, index, extents, padding_mode=ZERO, check_bounds=ragged, latency=hint).reshape(shape)


def run_main_loop(
    a: ct.Array,
    b: ct.Array,
    row: int,
    column: int,
    tile: tuple[int, int, int],
    steps: tuple[int, int] | None = None,
    batch: int = 0,
    ragged: bool = True,
    latency: int = 0,
) -> ct.Tile:
    """Compute one TM×TN tile of A @ B, summed over all of K or over the range `steps` of TK-wide steps."""
    TM, TN, TK = tile
    start, stop = (0, ct.cdiv(a.shape[-1], TK)) if steps is None else steps
    acc = ct.zeros((TM, TN), ct.int32 if a.dtype == ct.int8 or a.dtype == ct.uint8 else ct.float32)
    for k in range(start, stop):
        a_tile = load_matrix(a, batch, row, k, (TM, TK), ragged, latency)
        acc = multiply_tiles(a_tile, load_matrix(b, batch, k, column, (TK, TN), ragged, latency), acc)
    return acc


def has_partial_tiles(p: Plan) -> bool:
    return p.has_partial_tiles(M="TM", N="TN", K="TK")


def get_tile_shape(p: Plan) -> tuple[int, int, int]:
    return p["TM"], p["TN"], p["TK"]


def count_tiles(p: Plan) -> int:
    return int(ct.cdiv(p["M"], p["TM"]) * ct.cdiv(p["N"], p["TN"]))


def is_aligned(case: Case) -> bool:
    """Rows whose length is not divisible by 16 load through registers, not by TMA or asynchronous copies."""
    matrices = [spec for spec in (case.inputs | case.outputs).values() if len(spec.shape) > 1]
    return case.aligned and all(spec.shape[0 if spec.column_major else -1] % 16 == 0 for spec in matrices)


def choose_unaligned_config(case: Case) -> Config:
    """Loads that pass through registers leave fewer for the accumulator, above all with `mma.sync`."""
    return {"TM": 128, "TN": 128 if case.has_async_mma else 64, "TK": 32, "num_worker_warps": 8}


def choose_square_config(case: Case) -> Config:
    """128×128 tiles, where TK spans 128 bytes. With TMA, two blocks per SM let stores overlap multiplies."""
    if not is_aligned(case):
        return choose_unaligned_config(case)
    hint = {"occupancy": 2} if case.has_tma else {"num_worker_warps": 8}
    return {"TM": 128, "TN": 128, "TK": 128 // case.itemsize, **hint}


def choose_wide_config(case: Case) -> Config:
    """128×256 tiles, on two warp groups for sm_90 and on a pair of blocks for sm_100."""
    if not (is_aligned(case) and case.has_async_mma):
        return choose_square_config(case)
    hint = {"num_worker_warps": 8} if case.arch == "sm_90" else {"num_ctas": 2}
    return {"TM": 128, "TN": 256, "TK": 128 // case.itemsize, **hint}


def choose_config(case: Case, batch_size: int = 1) -> Config:
    """Choose wide tiles if they make about two waves."""
    is_large = batch_size * ct.cdiv(case["M"], 128) * ct.cdiv(case["N"], 256) >= 256
    return choose_wide_config(case) if is_large else choose_square_config(case)


def build_search_space(case: Case) -> list[Config]:
    """Tile shapes that the tensor cores run at full rate, with two-block clusters where the GPU has them."""
    k_extent = 128 // case.itemsize
    wide = {"TK": k_extent, "occupancy": 1, "num_worker_warps": 8}
    clusters: list[Config] = [
        {"TM": 256, "TN": 256, **wide, "num_ctas": 2},
        {"TM": 128, "TN": 256, **wide, "num_ctas": 2, "num_worker_warps": 4},
        {"TM": 256, "TN": 128, **wide, "num_ctas": 2, "num_worker_warps": 4, "occupancy": 2},
    ]
    space: list[Config] = [
        *({"TM": 128, "TN": 256, **wide, "TK": TK} for TK in (k_extent, k_extent // 2)),
        {"TM": 256, "TN": 128, **wide},
        *(clusters if case.has_tma else []),
        *configs(TM=(128,), TN=(128,), TK=(k_extent, k_extent // 2), occupancy=(1, 2), num_worker_warps=(4,)),
        {"TM": 128, "TN": 128, **wide},
        {"TM": 64, "TN": 128, "TK": k_extent, "occupancy": 2, "num_worker_warps": 4},
    ]
    return [{**tiles, "num_ctas": tiles.get("num_ctas")} for tiles in space]  # not the default's clusters


def build_latency_search_space(case: Case) -> list[Config]:
    """Add load latency hints, which set the pipeline's depth, to the larger tiles."""
    space = build_search_space(case)
    large_tiles = [tiles for tiles in space if tiles["TK"] == 128 // case.itemsize and tiles["TM"] != 64]
    return [*space, *({**tiles, "latency": latency} for tiles in large_tiles for latency in (3, 10))]


def count_flops(case: Case) -> int:
    return int(2 * case["M"] * case["N"] * case["K"])


def multiply_matrices(xp: Array, a: Array, b: Array) -> Array:
    return a @ b
