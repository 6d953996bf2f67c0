"""C = A @ B without a partial last wave.

The first `wave_tiles` tiles fill whole waves and run data-parallel. The K steps of the remaining tiles are
concatenated and partitioned into `block_steps` per block. A last pass reduces the partial sums, so no block
waits for another. The first two stages are separate launches because a kernel with both main loops
serializes its matrix instructions.
"""

import cuda.tile as ct

from cutlt_kernels import _gemm
from cutlt_kernels._gemm import multiply_matrices, run_main_loop, swizzle_block
from cutlt_kernels._tiles import Bool, Int
from cutlt_kernels.matmul import plan_launches as plan_data_parallel
from cutlt_kernels.spec import HALVES, Array, Case, Config, Kernel, Launches, Operand, Plan, Variant


@ct.kernel
def matmul_streamk_kernel(
    a: ct.Array,
    b: ct.Array,
    partials: ct.Array,
    wave_tiles: int,
    block_steps: int,
    RAGGED: Bool,
    LATENCY: Int,
    TM: Int,
    TN: Int,
    TK: Int,
) -> None:
    block = ct.bid(0)
    rows, columns, steps = ct.cdiv(a.shape[0], TM), ct.cdiv(b.shape[1], TN), ct.cdiv(a.shape[1], TK)
    start, stop = block * block_steps, min((block + 1) * block_steps, (rows * columns - wave_tiles) * steps)
    for tile in range(start // steps, ct.cdiv(stop, steps)):  # at most two tiles
        row, column = swizzle_block(wave_tiles + tile, rows, columns)
        k_range = (max(start - tile * steps, 0), min(stop - tile * steps, steps))
        acc = run_main_loop(a, b, row, column, (TM, TN, TK), k_range, ragged=RAGGED, latency=LATENCY)
        # Each partial sum increments the block or the tile, so their sum is a unique index.
        ct.store(partials, (block + tile, 0), acc, check_bounds=False)


@ct.kernel
def sum_pieces(
    partials: ct.Array,
    c: ct.Array,
    wave_tiles: int,
    block_steps: int,
    steps: int,
    TM: Int,
    TN: Int,
    STRIP: Int,
) -> None:
    """Reduce one strip of rows of one remainder tile."""
    tile, strip, strips = ct.bid(0), ct.bid(1), TM // STRIP
    row, column = swizzle_block(wave_tiles + tile, ct.cdiv(c.shape[0], TM), ct.cdiv(c.shape[1], TN))
    total = ct.zeros((STRIP, TN), ct.float32)
    for block in range(tile * steps // block_steps, ct.cdiv((tile + 1) * steps, block_steps)):
        total += ct.load(partials, ((block + tile) * strips + strip, 0), (STRIP, TN))
    if row * TM + strip * STRIP < c.shape[0]:
        ct.store(c, (row * strips + strip, column), total.astype(c.dtype))


def plan_launches(p: Plan, a: Array, b: Array, c: Array) -> Launches:
    TM, TN, TK = _gemm.get_tile_shape(p)
    blocks, tiles, steps = p.resident_blocks, _gemm.count_tiles(p), ct.cdiv(p["K"], TK)
    remainder = tiles % blocks
    if not remainder:
        return plan_data_parallel(p, a, b, c)
    wave_tiles, block_steps, strip = tiles - remainder, ct.cdiv(remainder * steps, blocks), min(TM, 8)
    partials = p.workspace(((blocks + remainder) * TM, TN), "f32")
    wave_launches = plan_data_parallel(p, a, b, c, wave_tiles) if wave_tiles else []
    streamk_arguments = (
        a,
        b,
        partials,
        wave_tiles,
        block_steps,
        _gemm.has_partial_tiles(p),
        p["latency"],
        TM,
        TN,
        TK,
    )
    sum_arguments = partials, c, wave_tiles, block_steps, steps, TM, TN, strip
    return [
        *wave_launches,
        p.launch(matmul_streamk_kernel, blocks, *streamk_arguments, main=not wave_tiles, hinted=True),
        p.launch(sum_pieces, (remainder, TM // strip), *sum_arguments, main=False),
    ]


def choose_config(case: Case) -> Config:
    """The loop over tiles takes registers, so loads that do not use TMA get the shortest pipeline."""
    tiles = _gemm.choose_wide_config(case)
    if not _gemm.is_aligned(case):
        return {**tiles, "TM": 128 if case.has_async_mma else 64, "TN": 64, "latency": 1}
    return {**tiles, "latency": 0 if case.has_tma else 1}


matmul_streamk = Kernel(
    name="matmul_streamk",
    family="GEMM",
    summary="C = A @ B with the last wave's work shared evenly among the SMs",
    dims="MNK",
    shape=(1536, 3072, 8192),  # 144 tiles, for an H100's 132 SMs
    dtypes=HALVES,
    inputs={"a": Operand("MK"), "b": Operand("KN")},
    outputs={"c": Operand("MN")},
    variants={
        "tuned": Variant(plan_launches, choose_config, _gemm.build_latency_search_space),
        "naive": Variant(
            plan_data_parallel,
            _gemm.choose_wide_config,
            cause="tail_wave",
            mistake="It launches one block per tile, so a few excess tiles add a nearly empty second wave.",
        ),
    },
    reference=multiply_matrices,
    flops=_gemm.count_flops,
    peers={"cupy": multiply_matrices, "torch": multiply_matrices},
)
