"""out = x.T, as a contiguous copy. Square tiles make both the reads and the writes contiguous."""

import cuda.tile as ct

from cutlt_kernels._tiles import Bool, Int, get_block_index_2d
from cutlt_kernels.spec import FLOATS, Array, Kernel, Launches, Operand, Plan, Variant, configs


@ct.kernel
def transpose_kernel(x: ct.Array, out: ct.Array, RAGGED: Bool, TM: Int, TN: Int) -> None:
    row, column = get_block_index_2d(ct.cdiv(x.shape[1], TN))
    tile = ct.load(x, (row, column), (TM, TN), check_bounds=RAGGED)
    ct.store(out, (column, row), ct.transpose(tile), check_bounds=RAGGED)


def plan_launches(p: Plan, x: Array, out: Array) -> Launches:
    blocks = ct.cdiv(p["M"], p["TM"]) * ct.cdiv(p["N"], p["TN"])
    ragged = p.has_partial_tiles(M="TM", N="TN")
    return [p.launch(transpose_kernel, blocks, x, out, ragged, p["TM"], p["TN"])]


def compute_reference(xp: Array, x: Array) -> Array:
    return xp.ascontiguousarray(x.T)


transpose = Kernel(
    name="transpose",
    family="Basics",
    summary="out = x.T",
    dims="MN",
    shape=(8192, 8192),
    dtypes=FLOATS,
    inputs={"x": Operand("MN")},
    outputs={"out": Operand("NM")},
    variants={
        "tuned": Variant(
            plan_launches,
            {"TM": 64, "TN": 64, "occupancy": 4},
            configs(TM=(32, 64, 128), TN=(64, 128), occupancy=(2, 4)),
        ),
        "naive": Variant(
            plan_launches,
            {"TM": 1, "TN": 1024},
            cause="uncoalesced_global",
            mistake="A block reads part of one row and writes it as a column, one element per sector.",
        ),
    },
    reference=compute_reference,
    flops=lambda case: 0,
    peers={"cupy": compute_reference, "torch": lambda torch, x: x.T.contiguous()},
)
