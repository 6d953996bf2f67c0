"""out = x, then out[index[i]] += source[i]. Indices may repeat, so the adds are atomic."""

import cuda.tile as ct

from cutlt_kernels import _rows
from cutlt_kernels._tiles import Bool, Int, get_block_index_2d, round_up_to_power_of_two
from cutlt_kernels.spec import Array, Kernel, Launches, Operand, Plan, Variant, configs


@ct.kernel
def index_add_kernel(index: ct.Array, source: ct.Array, out: ct.Array, RAGGED: Bool, TN: Int) -> None:
    row, column = get_block_index_2d(ct.cdiv(source.shape[1], TN))
    target = ct.load(index, (row,), ()).item()
    update = ct.load(source, (row, column), (1, TN), check_bounds=RAGGED)
    if target >= 0 and target < out.shape[0]:
        # Unlike ct.atomic_add this returns nothing, so a whole tile compiles to one reduction.
        out.tiled_view((1, TN)).atomic_store_add((target, column), update)


@ct.kernel
def copy_rows(x: ct.Array, out: ct.Array, TM: Int, TN: Int) -> None:
    index = get_block_index_2d(ct.cdiv(x.shape[1], TN))
    ct.store(out, index, ct.load(x, index, (TM, TN)))


def plan_launches(p: Plan, x: Array, index: Array, source: Array, out: Array) -> Launches:
    columns, rows = ct.cdiv(p["N"], p["TN"]), max(1, 2048 // p["TN"])
    return [
        p.launch(copy_rows, ct.cdiv(p["M"], rows) * columns, x, out, rows, p["TN"], main=False),
        p.launch(
            index_add_kernel, p["I"] * columns, index, source, out, p.has_partial_tiles(N="TN"), p["TN"]
        ),
    ]


def compute_reference(xp: Array, x: Array, index: Array, source: Array) -> Array:
    out = x.copy()
    xp.add.at(out, index, source)
    return out


index_add = Kernel(
    name="index_add",
    family="Memory-bound",
    summary="out = x, then out[index[i]] += source[i] for I rows, with atomics",
    dims="MNI",
    shape=(8192, 1024, 32768),
    dtypes=("f32", "i32"),
    inputs={
        "x": Operand("MN"),
        "index": Operand("I", "i32", _rows.generate_indices),
        "source": Operand("IN"),
    },
    outputs={"out": Operand("MN")},
    variants={
        "tuned": Variant(
            plan_launches,
            lambda case: {"TN": min(round_up_to_power_of_two(case["N"]), 1024)},
            configs(TN=(256, 512, 1024, 2048), occupancy=(None, 8)),
        )
    },
    reference=compute_reference,
    flops=lambda case: case["I"] * case["N"],
    peers={"cupy": compute_reference, "torch": lambda torch, x, index, source: x.index_add(0, index, source)},
    validate_data=lambda case, x, index, source: _rows.validate_indices("index", index, 0, case["M"]),
)
