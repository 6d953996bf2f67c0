"""out = alpha * x + y: a scalar argument, and arithmetic in a wider type than the data."""

import cuda.tile as ct

from cutlt_kernels._tiles import Bool, Int, load_f32, store_converted
from cutlt_kernels.spec import FLOATS, Array, Kernel, Launches, Operand, Plan, Variant, configs


@ct.kernel
def saxpy_kernel(alpha: float, x: ct.Array, y: ct.Array, out: ct.Array, RAGGED: Bool, TILE: Int) -> None:
    # alpha is not a ct.Constant, so a new value needs no recompilation.
    index = (ct.bid(0),)
    result = alpha * load_f32(x, index, (TILE,), RAGGED) + load_f32(y, index, (TILE,), RAGGED)
    store_converted(out, index, result, RAGGED)


def plan_launches(p: Plan, x: Array, y: Array, out: Array) -> Launches:
    blocks, ragged = ct.cdiv(p["N"], p["TILE"]), p.has_partial_tiles(N="TILE")
    return [p.launch(saxpy_kernel, blocks, p["alpha"], x, y, out, ragged, p["TILE"])]


def compute_reference(xp: Array, x: Array, y: Array, alpha: float) -> Array:
    return alpha * x + y


saxpy = Kernel(
    name="saxpy",
    family="Basics",
    summary="out = alpha * x + y",
    dims="N",
    shape=(2**26,),
    dtypes=FLOATS,
    inputs={"x": Operand("N"), "y": Operand("N")},
    outputs={"out": Operand("N")},
    options={"alpha": 2.0},
    runtime_option="alpha",
    variants={
        "tuned": Variant(
            plan_launches,
            lambda case: {"TILE": 4096 // case.itemsize},
            configs(TILE=(512, 1024, 2048, 4096, 8192)),
        )
    },
    reference=compute_reference,
    flops=lambda case: 2 * case["N"],
    peers={"cupy": compute_reference, "torch": lambda torch, x, y, alpha: torch.add(y, x, alpha=alpha)},
)
