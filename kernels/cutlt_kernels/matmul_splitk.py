"""C = A @ B where C has too few tiles to fill the GPU: several blocks share each tile's K.

A second pass reduces their f32 partial sums without atomics, so the result is bitwise reproducible.
"""

import cuda.tile as ct

from cutlt_kernels import _gemm
from cutlt_kernels._gemm import load_matrix, multiply_matrices, run_main_loop, swizzle_block
from cutlt_kernels._tiles import Bool, Int, get_block_index_2d
from cutlt_kernels.matmul import plan_launches as plan_unsplit_launches
from cutlt_kernels.spec import HALVES, Array, Kernel, Launches, Operand, Plan, Variant

SUM_TILE = (8, 128)


@ct.kernel
def matmul_splitk_kernel(
    a: ct.Array, b: ct.Array, partial: ct.Array, RAGGED: Bool, TM: Int, TN: Int, TK: Int
) -> None:
    row, column = swizzle_block(ct.bid(0), ct.cdiv(a.shape[0], TM), ct.cdiv(b.shape[1], TN))
    split, steps = ct.bid(1), ct.cdiv(a.shape[1], TK)
    steps_per_split = ct.cdiv(steps, partial.shape[0])
    k_range = (split * steps_per_split, min((split + 1) * steps_per_split, steps))
    acc = run_main_loop(a, b, row, column, (TM, TN, TK), k_range, ragged=RAGGED)
    ct.store(partial, (split, row, column), acc.reshape((1, TM, TN)), check_bounds=RAGGED)


@ct.kernel
def sum_splits(partial: ct.Array, c: ct.Array) -> None:
    row, column = get_block_index_2d(ct.cdiv(c.shape[1], SUM_TILE[1]))
    total = ct.zeros(SUM_TILE, ct.float32)
    for split in range(partial.shape[0]):
        total += load_matrix(partial, split, row, column, SUM_TILE)
    ct.store(c, (row, column), total.astype(c.dtype))


def plan_launches(p: Plan, a: Array, b: Array, c: Array) -> Launches:
    tiles = _gemm.count_tiles(p)
    splits = min(p.resident_blocks // tiles, ct.cdiv(p["K"], p["TK"]))
    if splits <= 1:
        return plan_unsplit_launches(p, a, b, c)
    partial = p.workspace((splits, p["M"], p["N"]), "f32")
    blocks = ct.cdiv(p["M"], SUM_TILE[0]) * ct.cdiv(p["N"], SUM_TILE[1])
    constants = _gemm.has_partial_tiles(p), *_gemm.get_tile_shape(p)
    return [
        p.launch(matmul_splitk_kernel, (tiles, splits), a, b, partial, *constants),
        p.launch(sum_splits, blocks, partial, c, main=False),
    ]


matmul_splitk = Kernel(
    name="matmul_splitk",
    family="GEMM",
    summary="C = A @ B for small M and N: K is split across blocks",
    dims="MNK",
    shape=(512, 512, 32768),
    dtypes=HALVES,
    inputs={"a": Operand("MK"), "b": Operand("KN")},
    outputs={"c": Operand("MN")},
    variants={
        "tuned": Variant(plan_launches, _gemm.choose_square_config, _gemm.build_search_space),
        "naive": Variant(
            plan_unsplit_launches,
            _gemm.choose_square_config,
            cause="small_grid",
            mistake="It launches one block per tile of C, so a small C leaves most SMs idle.",
        ),
    },
    reference=multiply_matrices,
    flops=_gemm.count_flops,
    peers={"cupy": multiply_matrices, "torch": multiply_matrices},
)
