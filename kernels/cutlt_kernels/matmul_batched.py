"""C[i] = A[i] @ B[i] for a batch of matrices of one shape."""

import cuda.tile as ct

from cutlt_kernels import _gemm
from cutlt_kernels._gemm import multiply_matrices, run_main_loop, swizzle_block
from cutlt_kernels._tiles import Bool, Int, get_block_index_2d
from cutlt_kernels.spec import HALVES, Array, Kernel, Launches, Operand, Plan, Variant


@ct.kernel
def matmul_batched_kernel(
    a: ct.Array, b: ct.Array, c: ct.Array, RAGGED: Bool, LATENCY: Int, TM: Int, TN: Int, TK: Int
) -> None:
    rows, columns = ct.cdiv(c.shape[1], TM), ct.cdiv(c.shape[2], TN)
    batch, tile = get_block_index_2d(rows * columns)
    row, column = swizzle_block(tile, rows, columns)
    acc = run_main_loop(a, b, row, column, (TM, TN, TK), batch=batch, ragged=RAGGED, latency=LATENCY)
    ct.store(c, (batch, row, column), acc.astype(c.dtype).reshape((1, TM, TN)), check_bounds=RAGGED)


def plan_launches(p: Plan, a: Array, b: Array, c: Array) -> Launches:
    constants = _gemm.has_partial_tiles(p), p.case.config.get("latency", 0), *_gemm.get_tile_shape(p)
    return [p.launch(matmul_batched_kernel, p["B"] * _gemm.count_tiles(p), a, b, c, *constants)]


matmul_batched = Kernel(
    name="matmul_batched",
    family="GEMM",
    summary="C[i] = A[i] @ B[i]",
    dims="BMNK",
    shape=(32, 1024, 1024, 2048),
    dtypes=HALVES,
    inputs={"a": Operand("BMK"), "b": Operand("BKN")},
    outputs={"c": Operand("BMN")},
    variants={
        "tuned": Variant(
            plan_launches,
            lambda case: {**_gemm.choose_config(case, case["B"]), "latency": 0},
            _gemm.build_latency_search_space,
        ),
        "naive": Variant(
            plan_launches,
            {"TM": 128, "TN": 256, "TK": 64},
            cause="register_spill",
            mistake="It uses a 128×256 tile without num_worker_warps=8, so the accumulator spills.",
        ),
    },
    reference=multiply_matrices,
    flops=lambda case: case["B"] * _gemm.count_flops(case),
    peers={"torch": multiply_matrices},  # CuPy's batched product does not use the tensor cores
)
