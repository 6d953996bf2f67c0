"""C = A @ B on the tensor cores."""

import functools

import cuda.tile as ct

from cutlt_kernels import KernelError, _gemm
from cutlt_kernels._gemm import load_matrix, multiply_matrices, run_main_loop, swizzle_block
from cutlt_kernels._tiles import Bool, Int
from cutlt_kernels.spec import (
    FP8_DTYPES,
    HALVES,
    Array,
    Case,
    Config,
    Kernel,
    Launches,
    Operand,
    Plan,
    Variant,
)

# The longest sum of worst-case products that an int32 holds.
MAX_K = {"i8": (2**31 - 1) // 128**2, "u8": (2**31 - 1) // 255**2}


def compute_tile(
    a: ct.Array,
    b: ct.Array,
    c: ct.Array,
    index: int,
    ragged: bool,
    group: int,
    latency: int,
    tile: tuple[int, int, int],
) -> None:
    row, column = swizzle_block(index, ct.cdiv(c.shape[0], tile[0]), ct.cdiv(c.shape[1], tile[1]), group)
    acc = run_main_loop(a, b, row, column, tile, ragged=ragged, latency=latency)
    ct.store(c, (row, column), acc.astype(c.dtype), check_bounds=ragged)


@ct.kernel
def matmul_kernel(
    a: ct.Array, b: ct.Array, c: ct.Array, RAGGED: Bool, GROUP: Int, LATENCY: Int, TM: Int, TN: Int, TK: Int
) -> None:
    compute_tile(a, b, c, ct.bid(0), RAGGED, GROUP, LATENCY, (TM, TN, TK))


@ct.kernel
def matmul_persistent(
    a: ct.Array, b: ct.Array, c: ct.Array, RAGGED: Bool, GROUP: Int, LATENCY: Int, TM: Int, TN: Int, TK: Int
) -> None:
    """One block per SM, which can load for its next tile while it stores this one."""
    for index in range(ct.bid(0), ct.cdiv(c.shape[0], TM) * ct.cdiv(c.shape[1], TN), ct.num_blocks(0)):
        compute_tile(a, b, c, index, RAGGED, GROUP, LATENCY, (TM, TN, TK))


@ct.kernel
def matmul_naive(a: ct.Array, b: ct.Array, c: ct.Array, TM: Int, TN: Int, TK: Int) -> None:
    row, column = swizzle_block(ct.bid(0), ct.cdiv(c.shape[0], TM), ct.cdiv(c.shape[1], TN))
    acc = ct.zeros((TM, TN), ct.float32)
    for k in range(ct.cdiv(a.shape[1], TK)):
        a_tile = load_matrix(a, 0, row, k, (TM, TK)).astype(ct.float32)
        b_tile = load_matrix(b, 0, k, column, (TK, TN)).astype(ct.float32)
        acc = ct.mma(a_tile, b_tile, acc)
    ct.store(c, (row, column), acc.astype(c.dtype))


def plan_launches(p: Plan, a: Array, b: Array, c: Array, tile_count: int | None = None) -> Launches:
    """Compute the first `tile_count` tiles of C, or all of them."""
    config, tiles = p.case.config, tile_count or _gemm.count_tiles(p)
    settings = _gemm.has_partial_tiles(p), config.get("group", _gemm.GROUP_M), config.get("latency", 0)
    arguments = a, b, c, *settings, *_gemm.get_tile_shape(p)
    if config.get("persistent"):
        return [p.launch(matmul_persistent, min(tiles, p.resident_blocks), *arguments)]
    return [p.launch(matmul_kernel, tiles, *arguments)]


def plan_naive_launches(p: Plan, a: Array, b: Array, c: Array) -> Launches:
    return [p.launch(matmul_naive, _gemm.count_tiles(p), a, b, c, *_gemm.get_tile_shape(p))]


def choose_config(case: Case) -> Config:
    """Only wide tiles are persistent: two blocks per SM already overlap, and would spill in the loop."""
    tiles = _gemm.choose_config(case)
    if case.dtype in FP8_DTYPES and _gemm.is_aligned(case):  # full-precision sums take a second accumulator
        tiles = {"TM": 128, "TN": 128, "TK": 128, "num_worker_warps": 8}
    is_persistent = tiles["TN"] == 256 and case.arch == "sm_90"
    return {**tiles, "persistent": int(is_persistent), "group": _gemm.GROUP_M, "latency": 0}


def build_search_space(case: Case) -> list[Config]:
    space = _gemm.build_latency_search_space(case)
    space += [{**tiles, "group": 16} for tiles in _gemm.build_search_space(case) if tiles["TN"] == 256]
    return [
        *({**tiles, "persistent": 0} for tiles in space),
        *({**tiles, "persistent": 1} for tiles in space if tiles["occupancy"] == 1),
    ]


def get_output_dtype(dtype: str) -> str:
    return "i32" if dtype in MAX_K else "bf16" if dtype in FP8_DTYPES else dtype


@functools.cache
def get_unit_scale(torch: Array, device: Array) -> Array:
    return torch.ones((), dtype=torch.float32, device=device)


def multiply_with_torch(torch: Array, a: Array, b: Array) -> Array:
    if a.dtype == torch.float8_e4m3fn:
        scale = get_unit_scale(torch, a.device)
        return torch._scaled_mm(a, b, scale, scale, out_dtype=torch.bfloat16)
    return torch._int_mm(a, b) if a.dtype == torch.int8 else a @ b


def validate_case(case: Case) -> None:
    if case.dtype in FP8_DTYPES and case.sm_version < 89:
        raise KernelError(
            f"Tensor cores support {case.dtype} from sm_89 on, and this GPU is {case.arch}. Use f16."
        )
    if case.dtype not in MAX_K:
        return
    if case.variant == "naive":
        raise KernelError("The naive matmul uses float32, which cannot hold exact integer sums. Use f16.")
    if case["K"] > MAX_K[case.dtype]:
        raise KernelError(f"{case.dtype} sums could overflow int32 when K exceeds {MAX_K[case.dtype]}.")


matmul = Kernel(
    name="matmul",
    family="GEMM",
    summary="C = A @ B; i8 and u8 give i32, and fp8 gives bf16",
    dims="MNK",
    shape=(4096, 4096, 4096),
    large_shape=(8192, 8192, 8192),
    dtypes=(*HALVES, "tf32", "i8", "u8", *FP8_DTYPES),
    # Hopper's tensor cores transpose only 16-bit operands; for the rest, K must be B's contiguous axis.
    inputs={"a": Operand("MK"), "b": Operand("KN", column_major=("tf32", "i8", "u8", *FP8_DTYPES))},
    outputs={"c": Operand("MN", get_output_dtype)},
    variants={
        "tuned": Variant(plan_launches, choose_config, build_search_space),
        "naive": Variant(
            plan_naive_launches,
            {"TM": 64, "TN": 64, "TK": 16},
            cause="no_tensor_cores",
            mistake="It multiplies the tiles as float32, which the tensor cores do not support.",
        ),
    },
    reference=multiply_matrices,
    flops=_gemm.count_flops,
    peers={"cupy": multiply_matrices, "torch": multiply_with_torch},
    peer_dtypes={"cupy": (*HALVES, "tf32"), "torch": (*HALVES, "tf32", "i8", "f8e4m3")},
    validate=validate_case,
)
