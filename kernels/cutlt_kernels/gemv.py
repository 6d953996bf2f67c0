"""y = A @ x. Each element of A is used once, so throughput depends on the loads in flight."""

import cuda.tile as ct

from cutlt_kernels._gemm import multiply_matrices
from cutlt_kernels._tiles import Bool, Int, load_f32, round_up_to_power_of_two, store_converted
from cutlt_kernels.spec import HALVES, Array, Case, Config, Kernel, Launches, Operand, Plan, Variant, configs


@ct.kernel
def gemv_kernel(a: ct.Array, x: ct.Array, y: ct.Array, RAGGED: Bool, TM: Int, TK: Int) -> None:
    row = ct.bid(0)
    products = ct.zeros((TM, TK), ct.float32)
    for k in range(ct.cdiv(a.shape[1], TK)):
        products += load_f32(a, (row, k), (TM, TK), RAGGED) * load_f32(x, (k,), (TK,), RAGGED)[None, :]
    store_converted(y, (row,), ct.sum(products, axis=1), RAGGED)  # one cross-thread reduction


def plan_launches(p: Plan, a: Array, x: Array, y: Array) -> Launches:
    ragged = p.has_partial_tiles(M="TM", K="TK")
    return [p.launch(gemv_kernel, ct.cdiv(p["M"], p["TM"]), a, x, y, ragged, p["TM"], p["TK"])]


def choose_config(case: Case) -> Config:
    """A TK of 2 KiB is one 128-bit load for each of a block's 128 threads."""
    k_extent = min(round_up_to_power_of_two(case["K"]), 2048 // case.itemsize)
    return {"TM": 8192 // case.itemsize // k_extent, "TK": k_extent}


gemv = Kernel(
    name="gemv",
    family="Memory-bound",
    summary="y = A @ x",
    dims="MK",
    shape=(16384, 8192),
    dtypes=(*HALVES, "f32"),
    inputs={"a": Operand("MK"), "x": Operand("K")},
    outputs={"y": Operand("M")},
    variants={
        "tuned": Variant(
            plan_launches, choose_config, configs(TM=(2, 4, 8), TK=(512, 1024, 2048), occupancy=(None, 8))
        )
    },
    reference=multiply_matrices,
    flops=lambda case: 2 * case["M"] * case["K"],
    peers={"cupy": multiply_matrices, "torch": multiply_matrices},
)
