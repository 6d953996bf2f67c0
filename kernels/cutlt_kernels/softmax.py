"""Softmax over each row. A row that fits a tile is read once; a longer one twice."""

import cuda.tile as ct

from cutlt_kernels import _rows
from cutlt_kernels._tiles import LOG2_E, Bool, Int, divide_approx, exp2_approx, load_f32, store_converted
from cutlt_kernels.spec import HALVES, Array, Kernel, Launches, Operand, Plan, Variant

NEG_INF = ct.PaddingMode.NEG_INF  # padding that changes neither the maximum nor the sum
FLOAT32_LOWEST = -3.4028234663852886e38  # not -inf, or a tile of masked scores would give inf - inf


def compute_exp(x: ct.Tile, fast: bool) -> ct.Tile:
    return exp2_approx(x * LOG2_E) if fast else ct.exp(x)


def normalize_weights(weights: ct.Tile, total: ct.Tile, fast: bool) -> ct.Tile:
    return weights * divide_approx(1.0, total) if fast else weights / total


@ct.kernel
def softmax_kernel(x: ct.Array, out: ct.Array, RAGGED: Bool, TM: Int, TN: Int, FAST: Bool) -> None:
    index = (ct.bid(0), 0)
    rows = load_f32(x, index, (TM, TN), RAGGED, NEG_INF)
    weights = compute_exp(rows - ct.max(rows, axis=1, keepdims=True), FAST)
    total = ct.sum(weights, axis=1, keepdims=True)
    store_converted(out, index, normalize_weights(weights, total, FAST), RAGGED)


@ct.kernel
def softmax_long_kernel(x: ct.Array, out: ct.Array, RAGGED: Bool, TM: Int, TN: Int, FAST: Bool) -> None:
    row, columns = ct.bid(0), ct.cdiv(x.shape[1], TN)
    row_max = ct.full((TM, 1), FLOAT32_LOWEST, ct.float32)
    total = ct.zeros((TM, 1), ct.float32)
    for column in range(columns):
        tile = load_f32(x, (row, column), (TM, TN), RAGGED, NEG_INF)
        new_max = ct.maximum(row_max, ct.max(tile, axis=1, keepdims=True))
        total = total * compute_exp(row_max - new_max, FAST)
        total += ct.sum(compute_exp(tile - new_max, FAST), axis=1, keepdims=True)
        row_max = new_max
    for column in range(columns):
        weights = compute_exp(load_f32(x, (row, column), (TM, TN), RAGGED) - row_max, FAST)
        store_converted(out, (row, column), normalize_weights(weights, total, FAST), RAGGED)


def plan_launches(p: Plan, x: Array, out: Array) -> Launches:
    kernel = softmax_kernel if p["TN"] >= p["N"] else softmax_long_kernel
    ragged, fast = p.has_partial_tiles(M="TM", N="TN"), p.case.variant != "naive"
    return [p.launch(kernel, ct.cdiv(p["M"], p["TM"]), x, out, ragged, p["TM"], p["TN"], fast)]


def compute_reference(xp: Array, x: Array) -> Array:
    weights = xp.exp(x - x.max(axis=1, keepdims=True))
    return weights / weights.sum(axis=1, keepdims=True)


softmax = Kernel(
    name="softmax",
    family="Memory-bound",
    summary="Softmax over each row",
    dims="MN",
    shape=(16384, 4096),
    dtypes=(*HALVES, "f32"),
    inputs={"x": Operand("MN")},
    outputs={"out": Operand("MN")},
    variants={
        "tuned": Variant(plan_launches, _rows.choose_config, _rows.build_search_space),
        "naive": Variant(
            plan_launches,
            _rows.choose_config,
            cause="special_functions",
            mistake="It computes a full-precision exp and division for every element.",
        ),
    },
    reference=compute_reference,
    flops=lambda case: 5 * case["M"] * case["N"],
    peers={"cupy": compute_reference, "torch": lambda torch, x: torch.softmax(x, 1)},
)
