"""A block-sparse matrix times a dense one.

The sparse matrix has R rows of B×B blocks, with E stored blocks in each: values[r, e] is in block
column columns[r, e]. A shorter row ends in columns of -1, whose values are never read.
"""

import cuda.tile as ct

from cutlt_kernels import KernelError, _rows
from cutlt_kernels._gemm import load_matrix, multiply_tiles
from cutlt_kernels._tiles import Int, clamp_index, get_block_index_2d, round_up_to_power_of_two
from cutlt_kernels.spec import HALVES, Array, Case, Config, Kernel, Launches, Operand, Plan, Variant, configs

BLOCK_SIZES = (16, 32, 64, 128)


@ct.kernel
def count_blocks(columns: ct.Array, counts: ct.Array, TE: Int) -> None:
    row = ct.gather(columns, (ct.bid(0), ct.arange(TE, dtype=ct.int32)), padding_value=-1)
    ct.store(counts, (ct.bid(0),), ct.sum((row >= 0).astype(ct.int32)))


@ct.kernel
def spmm_blocked_ell_kernel(
    values: ct.Array, columns: ct.Array, counts: ct.Array, dense: ct.Array, out: ct.Array, B: Int, TN: Int
) -> None:
    column, row = get_block_index_2d(values.shape[0])  # concurrent blocks share a strip of `dense` in L2
    acc = ct.zeros((B, TN), ct.float32)
    # A counted loop is pipelined; one that tested each column for -1 would not be.
    for slot in range(ct.load(counts, (row,), ()).item()):
        k = clamp_index(ct.load(columns, (row, slot), ()).item(), dense.shape[0] // B)
        block = ct.load(values, (row, slot, 0, 0), (1, 1, B, B)).reshape((B, B))
        acc = multiply_tiles(block, load_matrix(dense, 0, k, column, (B, TN)), acc)
    ct.store(out, (row, column), acc.astype(out.dtype))


def plan_launches(p: Plan, values: Array, columns: Array, dense: Array, out: Array) -> Launches:
    counts = p.workspace((p["R"],), "i32")
    blocks = p["R"] * ct.cdiv(p["N"], p["TN"])
    return [
        p.launch(count_blocks, p["R"], columns, counts, round_up_to_power_of_two(p["E"]), main=False),
        p.launch(spmm_blocked_ell_kernel, blocks, values, columns, counts, dense, out, p["B"], p["TN"]),
    ]


def choose_config(case: Case) -> Config:
    """Two warp groups share the tile where its operands or unaligned loads take registers."""
    if not (case.aligned and case["N"] % 16 == 0):
        return {"TN": 64, "num_worker_warps": 8}
    return {"TN": 128, **({"occupancy": 2} if case.has_async_mma else {"num_worker_warps": 8})}


def validate_case(case: Case) -> None:
    if case["B"] not in BLOCK_SIZES:
        raise KernelError(f"The block size B must be one of {BLOCK_SIZES}; got {case['B']}.")
    if case["E"] * case["B"] > case["K"] or case["K"] % case["B"]:
        raise KernelError(f"K must be a multiple of B, and at least E×B; got {case['K']}.")


def validate_columns(case: Case, values: Array, columns: Array, dense: Array) -> None:
    _rows.validate_indices("columns", columns, -1, case["K"] // case["B"])
    if ((columns[:, :-1] < 0) & (columns[:, 1:] >= 0)).any():
        raise KernelError("In each row of `columns`, every -1 must come after the valid block columns.")


def generate_columns(generator: Array, case: Case) -> Array:
    columns = generator.random((case["R"], case["K"] // case["B"])).argsort(axis=1)[:, : case["E"]]
    columns.sort(axis=1)
    return columns


def compute_reference(np: Array, values: Array, columns: Array, dense: Array) -> Array:
    strips = dense.reshape(-1, values.shape[-1], dense.shape[1])
    rows = zip(values, columns, columns >= 0, strict=True)
    return np.concatenate([np.tensordot(v[used], strips[c[used]], ((0, 2), (0, 1))) for v, c, used in rows])


def gather_and_multiply(xp: Array, values: Array, columns: Array, dense: Array) -> Array:
    """Gather the dense rows that each block row needs, then do one batched product."""
    R, E, B, _ = values.shape
    strips = dense.reshape(-1, B, dense.shape[1])[columns].reshape(R, E * B, -1)
    return (values.swapaxes(1, 2).reshape(R, B, E * B) @ strips).reshape(R * B, -1)


spmm_blocked_ell = Kernel(
    name="spmm_blocked_ell",
    family="Built on GEMM",
    summary="A Blocked-ELL matrix (R rows of E blocks of B×B) times a dense K×N one",
    dims="REBKN",
    shape=(128, 32, 64, 8192, 2048),
    dtypes=HALVES,
    inputs={
        "values": Operand("REBB"),
        "columns": Operand("RE", "i32", generate_columns),
        "dense": Operand("KN"),
    },
    outputs={"out": Operand(lambda case: (case["R"] * case["B"], case["N"]))},
    variants={
        "tuned": Variant(
            plan_launches, choose_config, configs(TN=(128, 256), occupancy=(1, 2), num_worker_warps=(4, 8))
        )
    },
    reference=compute_reference,
    flops=lambda case: 2 * case.inputs["values"].size * case["N"],
    peers={"torch": gather_and_multiply},  # CuPy's batched product does not use the tensor cores
    validate=validate_case,
    validate_data=validate_columns,
)
