"""out = x / sqrt(mean(x²) + eps) * weight, over each row."""

import cuda.tile as ct

from cutlt_kernels import _rows
from cutlt_kernels._tiles import Bool, Int, divide_approx, load_f32, store_converted
from cutlt_kernels.spec import HALVES, Array, Kernel, Launches, Operand, Plan, Variant


def compute_inverse_rms(squares: ct.Tile, length: int, eps: float) -> ct.Tile:
    mean = divide_approx(ct.sum(squares, axis=1, keepdims=True), ct.astype(length, ct.float32))
    return ct.rsqrt(mean + eps)


@ct.kernel
def rmsnorm_kernel(
    x: ct.Array, weight: ct.Array, out: ct.Array, eps: float, RAGGED: Bool, TM: Int, TN: Int
) -> None:
    index = (ct.bid(0), 0)
    rows = load_f32(x, index, (TM, TN), RAGGED)
    scale = compute_inverse_rms(rows * rows, x.shape[1], eps)
    result = rows * scale * load_f32(weight, (0,), (TN,), RAGGED)[None, :]
    store_converted(out, index, result, RAGGED)


@ct.kernel
def rmsnorm_long_kernel(
    x: ct.Array, weight: ct.Array, out: ct.Array, eps: float, RAGGED: Bool, TM: Int, TN: Int
) -> None:
    row, columns = ct.bid(0), ct.cdiv(x.shape[1], TN)
    squares = ct.zeros((TM, TN), ct.float32)
    for column in range(columns):
        tile = load_f32(x, (row, column), (TM, TN), RAGGED)
        squares += tile * tile
    scale = compute_inverse_rms(squares, x.shape[1], eps)
    for column in range(columns):
        tile = load_f32(x, (row, column), (TM, TN), RAGGED)
        result = tile * scale * load_f32(weight, (column,), (TN,), RAGGED)[None, :]
        store_converted(out, (row, column), result, RAGGED)


@ct.kernel
def rmsnorm_naive(
    x: ct.Array, weight: ct.Array, out: ct.Array, eps: float, RAGGED: Bool, TM: Int, TN: Int
) -> None:
    row, columns = ct.bid(0), ct.cdiv(x.shape[1], TN)
    total = ct.zeros((TM, 1), ct.float64)
    for column in range(columns):
        tile = load_f32(x, (row, column), (TM, TN), RAGGED).astype(ct.float64)
        total += ct.sum(tile * tile, axis=1, keepdims=True)
    rms = ct.sqrt(total / x.shape[1] + eps)
    for column in range(columns):
        tile = load_f32(x, (row, column), (TM, TN), RAGGED).astype(ct.float64)
        result = tile / rms * load_f32(weight, (column,), (TN,), RAGGED).astype(ct.float64)[None, :]
        store_converted(out, (row, column), result, RAGGED)


def plan_launches(p: Plan, x: Array, weight: Array, out: Array) -> Launches:
    kernel = rmsnorm_kernel if p["TN"] >= p["N"] else rmsnorm_long_kernel
    kernel = rmsnorm_naive if p.case.variant == "naive" else kernel
    ragged = p.has_partial_tiles(M="TM", N="TN")
    return [p.launch(kernel, ct.cdiv(p["M"], p["TM"]), x, weight, out, p["eps"], ragged, p["TM"], p["TN"])]


def compute_reference(xp: Array, x: Array, weight: Array, eps: float) -> Array:
    return x / xp.sqrt((x * x).mean(axis=1, keepdims=True) + eps) * weight


rmsnorm = Kernel(
    name="rmsnorm",
    family="Memory-bound",
    summary="out = x / sqrt(mean(x²) + eps) * weight, over each row",
    dims="MN",
    shape=(16384, 4096),
    dtypes=(*HALVES, "f32"),
    inputs={"x": Operand("MN"), "weight": Operand("N")},
    outputs={"out": Operand("MN")},
    options={"eps": 1e-6},
    runtime_option="eps",
    variants={
        "tuned": Variant(plan_launches, _rows.choose_config, _rows.build_search_space),
        "naive": Variant(
            plan_launches,
            {"TM": 1, "TN": 2048},
            cause="fp64",
            mistake="It computes in float64, with a float64 division for every element.",
        ),
    },
    reference=compute_reference,
    flops=lambda case: 4 * case["M"] * case["N"],
    peers={
        "cupy": compute_reference,
        "torch": lambda torch, x, weight, eps: torch.nn.functional.rms_norm(x, weight.shape, weight, eps),
    },
)
