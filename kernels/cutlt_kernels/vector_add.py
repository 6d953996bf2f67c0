"""out = x + y: the smallest complete kernel."""

import cuda.tile as ct

from cutlt_kernels._tiles import Bool, Int
from cutlt_kernels.spec import FLOATS, Array, Kernel, Launches, Operand, Plan, Variant, configs


@ct.kernel
def vector_add_kernel(x: ct.Array, y: ct.Array, out: ct.Array, RAGGED: Bool, TILE: Int) -> None:
    index = (ct.bid(0),)
    # If RAGGED, the last tile extends past the end, and the store discards those elements.
    x_tile = ct.load(x, index, (TILE,), check_bounds=RAGGED)
    y_tile = ct.load(y, index, (TILE,), check_bounds=RAGGED)
    ct.store(out, index, x_tile + y_tile, check_bounds=RAGGED)


def plan_launches(p: Plan, x: Array, y: Array, out: Array) -> Launches:
    blocks, ragged = ct.cdiv(p["N"], p["TILE"]), p.has_partial_tiles(N="TILE")
    return [p.launch(vector_add_kernel, blocks, x, y, out, ragged, p["TILE"])]


def add_arrays(xp: Array, x: Array, y: Array) -> Array:
    return x + y


vector_add = Kernel(
    name="vector_add",
    family="Basics",
    summary="out = x + y",
    dims="N",
    shape=(2**26,),
    dtypes=(*FLOATS, "f64", "i32"),
    inputs={"x": Operand("N"), "y": Operand("N")},
    outputs={"out": Operand("N")},
    variants={
        "tuned": Variant(
            plan_launches,
            lambda case: {"TILE": 4096 // case.itemsize},
            configs(TILE=(512, 1024, 2048, 4096, 8192)),
        ),
        "naive": Variant(
            plan_launches,
            {"TILE": 16},
            cause="narrow_access",
            mistake="A tile of 16 elements leaves most threads idle and the rest with scalar loads.",
        ),
    },
    reference=add_arrays,
    flops=lambda case: case["N"],
    peers={"cupy": add_arrays, "torch": add_arrays},
)
