"""out = x[index]: an embedding lookup. Only the row is indirect, so the loads along it stay wide."""

import cuda.tile as ct

from cutlt_kernels import _rows
from cutlt_kernels._tiles import ZERO, Bool, Int, clamp_index, get_block_index_2d, round_up_to_power_of_two
from cutlt_kernels.spec import FLOATS, Array, Case, Config, Kernel, Launches, Operand, Plan, Variant, configs


@ct.kernel
def index_select_kernel(x: ct.Array, index: ct.Array, out: ct.Array, RAGGED: Bool, TI: Int, TN: Int) -> None:
    row, column = get_block_index_2d(ct.cdiv(x.shape[1], TN))
    rows = ct.load(index, (row,), (TI,), padding_mode=ZERO, check_bounds=RAGGED)
    # The compiler vectorizes these consecutive columns. ct.load_advanced_indexing emits scalar loads.
    columns = column * TN + ct.arange(TN, dtype=ct.int32)
    tile = ct.gather(x, (rows[:, None], columns[None, :]))  # an out-of-range row reads as 0
    ct.store(out, (row, column), tile, check_bounds=RAGGED)


@ct.kernel
def index_select_naive(x: ct.Array, index: ct.Array, out: ct.Array, RAGGED: Bool, TI: Int, TN: Int) -> None:
    block, column = get_block_index_2d(ct.cdiv(x.shape[1], TN))
    row = block * TI
    while row < min((block + 1) * TI, index.shape[0]):
        source = clamp_index(ct.load(index, (row,), ()).item(), x.shape[0])
        tile = ct.load(x, (source, column), (1, TN), check_bounds=RAGGED, allow_tma=False)
        ct.store(out, (row, column), tile, check_bounds=RAGGED, allow_tma=False)
        row += 1


def plan_launches(p: Plan, x: Array, index: Array, out: Array) -> Launches:
    blocks = ct.cdiv(p["I"], p["TI"]) * ct.cdiv(p["N"], p["TN"])
    kernel = index_select_naive if p.case.variant == "naive" else index_select_kernel
    return [p.launch(kernel, blocks, x, index, out, p.has_partial_tiles(I="TI", N="TN"), p["TI"], p["TN"])]


def choose_config(case: Case) -> Config:
    elements = 8192 // case.itemsize
    width = min(round_up_to_power_of_two(case["N"]), elements // 4)
    return {"TI": elements // width, "TN": width}


def select_rows(xp: Array, x: Array, index: Array) -> Array:
    return x[index]


index_select = Kernel(
    name="index_select",
    family="Memory-bound",
    summary="out = x[index]: I of x's M rows",
    dims="MNI",
    shape=(131072, 1024, 32768),
    dtypes=FLOATS,
    inputs={"x": Operand("MN"), "index": Operand("I", "i32", _rows.generate_indices)},
    outputs={"out": Operand("IN")},
    variants={
        "tuned": Variant(plan_launches, choose_config, configs(TI=(1, 2, 4, 8, 16), TN=(256, 512, 1024))),
        "naive": Variant(
            plan_launches,
            lambda case: {"TI": 64, "TN": 2048 // case.itemsize},
            cause="memory_latency",
            mistake="It copies row by row in a `while` loop, which the compiler does not pipeline.",
        ),
    },
    reference=select_rows,
    flops=lambda case: 0,
    bytes=lambda case: 2 * case.outputs["out"].nbytes + case.inputs["index"].nbytes,
    peers={"cupy": select_rows, "torch": lambda torch, x, index: torch.index_select(x, 0, index)},
    validate_data=lambda case, x, index: _rows.validate_indices("index", index, 0, case["M"]),
)
