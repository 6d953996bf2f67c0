"""Broadcast, transpose and reduce in one launch: y = (x + bias).T, and the row sums of x + bias."""

import cuda.tile as ct

from cutlt_kernels._tiles import ZERO, Bool, Int
from cutlt_kernels.spec import FLOATS, Array, Case, Config, Kernel, Launches, Operand, Plan, Variant, configs


@ct.kernel
def tile_ops_kernel(
    x: ct.Array, bias: ct.Array, y: ct.Array, sums: ct.Array, RAGGED: Bool, TM: Int, TN: Int
) -> None:
    row = ct.bid(0)
    total = ct.zeros((TM, TN), ct.float32)
    for column in range(ct.cdiv(x.shape[1], TN)):
        # Both loads pad with zeros, so a partial tile adds nothing to the sums.
        x_tile = ct.load(x, (row, column), (TM, TN), padding_mode=ZERO, check_bounds=RAGGED)
        bias_tile = ct.load(bias, (column,), (TN,), padding_mode=ZERO, check_bounds=RAGGED)
        tile = x_tile.astype(ct.float32) + bias_tile.astype(ct.float32)[None, :]  # Broadcast.
        ct.store(y, (column, row), ct.transpose(tile.astype(y.dtype)), check_bounds=RAGGED)  # Transpose.
        total += tile
    ct.store(sums, (row,), ct.sum(total, axis=1))  # Reduce across threads, once.


def plan_launches(p: Plan, x: Array, bias: Array, y: Array, sums: Array) -> Launches:
    ragged = p.has_partial_tiles(M="TM", N="TN")
    return [p.launch(tile_ops_kernel, ct.cdiv(p["M"], p["TM"]), x, bias, y, sums, ragged, p["TM"], p["TN"])]


def choose_config(case: Case) -> Config:
    """Unaligned rows load through registers, so they get no occupancy hint, which would limit those."""
    is_aligned = case.aligned and case["M"] % 16 == 0 and case["N"] % 16 == 0
    return {"TM": 32, "TN": 64, "occupancy": 4 if is_aligned else None}


def compute_reference(xp: Array, x: Array, bias: Array) -> tuple[Array, Array]:
    shifted = x + bias
    return xp.ascontiguousarray(shifted.T), shifted.sum(1)


def compute_with_torch(torch: Array, x: Array, bias: Array) -> tuple[Array, Array]:
    shifted = x + bias
    return shifted.T.contiguous(), shifted.sum(1)


tile_ops = Kernel(
    name="tile_ops",
    family="Basics",
    summary="y = (x + bias).T and the row sums of x + bias, fused",
    dims="MN",
    shape=(16384, 4096),
    dtypes=FLOATS,
    inputs={"x": Operand("MN"), "bias": Operand("N")},
    outputs={"y": Operand("NM"), "sums": Operand("M", "f32")},
    variants={
        "tuned": Variant(
            plan_launches,
            choose_config,
            configs(TM=(32, 64), TN=(64, 128), occupancy=(1, 2, 4)),
        )
    },
    reference=compute_reference,
    flops=lambda case: 2 * case["M"] * case["N"],
    peers={"cupy": compute_reference, "torch": compute_with_torch},
    peer_dtypes={"cupy": ("f32",), "torch": ("f32",)},  # in 16 bits they would round before they sum
)
