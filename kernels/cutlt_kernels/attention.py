"""Flash attention: softmax(Q Kᵀ / √D) V, with an online softmax so that the scores never reach memory."""

import functools
import math

import cuda.tile as ct

from cutlt_kernels import _heads
from cutlt_kernels._heads import load_head, store_head
from cutlt_kernels._tiles import LOG2_E, Bool, Int, divide_approx, exp2_approx, get_block_index_2d
from cutlt_kernels.spec import HALVES, Array, Case, Config, Kernel, Launches, Operand, Plan, Variant, configs

DEFAULT_LATENCY = 4  # for V, and half of it for K; on sm_90 this gives the causal kernel a third buffer

SoftmaxState = tuple[ct.Tile, ct.Tile, ct.Tile]  # per query: the maximum score, the weight sum, the output


def accumulate_softmax(state: SoftmaxState, scores: ct.Tile, values: ct.Tile, scale: float) -> SoftmaxState:
    """Add a tile of keys. `scale` includes log2(e), so a weight is one multiply-add and one exp2."""
    row_max, row_sum, acc = state
    new_max = ct.maximum(row_max, ct.max(scores, axis=1, keepdims=True) * scale)
    weights = exp2_approx(scores * scale - new_max)
    correction = exp2_approx(row_max - new_max)
    row_sum = row_sum * correction + ct.sum(weights, axis=1, keepdims=True)
    return new_max, row_sum, ct.mma(weights.astype(values.dtype), values, acc * correction)


@ct.kernel
def attention_kernel(
    q: ct.Array,
    k: ct.Array,
    v: ct.Array,
    out: ct.Array,
    scale: float,
    CAUSAL: Bool,
    MASKED: Bool,
    RAGGED: Bool,
    LATENCY: Int,
    TM: Int,
    TN: Int,
    TD: Int,
) -> None:
    length = q.shape[2]
    head, row = get_block_index_2d(ct.cdiv(length, TM))
    row = ct.cdiv(length, TM) - 1 - row  # later causal rows have more keys, so schedule them first
    queries = load_head(q, head, row, (TM, TD), RAGGED)
    zeros = ct.zeros((TM, TN), ct.float32)
    state = (
        ct.full((TM, 1), -math.inf, ct.float32),
        ct.zeros((TM, 1), ct.float32),
        ct.zeros((TM, TD), ct.float32),
    )

    first_masked_tile = (row * TM if CAUSAL else length) // TN
    last_key = row * TM + ct.arange(TM, dtype=ct.int32)[:, None] if CAUSAL else length - 1
    for column in range(ct.cdiv(min((row + 1) * TM, length) if CAUSAL else length, TN)):
        keys = load_head(k, head, column, (TN, TD), RAGGED, LATENCY // 2)
        scores = ct.mma(queries, ct.transpose(keys), zeros)
        if MASKED and column >= first_masked_tile:  # diagonal and partial tiles
            key_index = column * TN + ct.arange(TN, dtype=ct.int32)[None, :]
            scores = ct.where(key_index <= last_key, scores, -math.inf)
        values = load_head(v, head, column, (TN, TD), RAGGED, LATENCY)
        state = accumulate_softmax(state, scores, values, scale)

    _, row_sum, acc = state
    store_head(out, head, row, acc * divide_approx(1.0, row_sum), RAGGED)


def plan_launches(p: Plan, q: Array, k: Array, v: Array, out: Array) -> Launches:
    blocks = p["B"] * p["H"] * ct.cdiv(p["S"], p["TM"])
    is_masked, is_ragged = (
        p["causal"] or p.has_partial_tiles(S="TN"),
        _heads.has_partial_tiles(p.case, "TM", "TN"),
    )
    settings = p["causal"], is_masked, is_ragged, p.case.config.get("latency", DEFAULT_LATENCY)
    tile = p["TM"], p["TN"], _heads.get_head_tile_extent(p.case)
    copies, inputs = _heads.align_inputs(p, q, k, v)
    scale = LOG2_E / math.sqrt(p["D"])
    return [*copies, p.launch(attention_kernel, blocks, *inputs, out, scale, *settings, *tile)]


def choose_config(case: Case) -> Config:
    """Two warp groups of 64 queries: one can multiply while the other computes its softmax.

    With `mma.sync` the operands take registers too, so the tiles are smaller and the pipeline shorter.
    """
    head_size = case["D"]
    if head_size > 128:
        TM, TN, warps = (128 if case.arch == "sm_90" else 64, 64, 8) if case.has_async_mma else (32, 32, 8)
    elif case.has_async_mma:
        TM, TN, warps = 128, 128, 8
    else:
        TM, TN, warps = (128, 64, 8) if head_size <= 64 or case.has_tma else (64, 64, 4)
    latency = DEFAULT_LATENCY if case.has_async_mma else 2
    return {"TM": TM, "TN": TN, "num_worker_warps": warps, "latency": latency}


SEARCH_SPACE = [
    *configs(TM=(128,), TN=(128, 64), occupancy=(1,), num_worker_warps=(8,), latency=(0, 2, 4, 10)),
    *configs(TM=(64,), TN=(64, 128), occupancy=(2, 3), num_worker_warps=(4,), latency=(0, 4)),
    *configs(TM=(128,), TN=(64, 32), occupancy=(1, 2), num_worker_warps=(4, 8)),
    *configs(TM=(256,), TN=(64, 128), occupancy=(1,), num_worker_warps=(8, 16)),
    {"TM": 256, "TN": 128, "num_ctas": 2, "num_worker_warps": 8},
]


def compute_reference(np: Array, q: Array, k: Array, v: Array, causal: bool) -> Array:
    length, out = q.shape[2], np.empty_like(q)
    for b, h in np.ndindex(q.shape[:2]):
        for first_row in range(0, length, 256):  # chunking bounds the memory
            rows = np.arange(first_row, min(first_row + 256, length))
            key_count = rows[-1] + 1 if causal else length
            scores = q[b, h, rows] / math.sqrt(q.shape[3]) @ k[b, h, :key_count].T
            if causal:
                scores[np.arange(key_count) > rows[:, None]] = -np.inf
            weights = np.exp(scores - scores.max(axis=1, keepdims=True))
            out[b, h, rows] = weights @ v[b, h, :key_count] / weights.sum(axis=1, keepdims=True)
    return out


def count_flops(case: Case) -> int:
    B, H, S, D = case.shape
    return 4 * B * H * D * (S * (S + 1) // 2 if case["causal"] else S * S)


def compute_with_torch(torch: Array, q: Array, k: Array, v: Array, causal: bool) -> Array:
    return torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=causal)


def compute_with_backend(
    backend_name: str, torch: Array, q: Array, k: Array, v: Array, causal: bool
) -> Array:
    backends = torch.nn.attention
    with backends.sdpa_kernel(getattr(backends.SDPBackend, backend_name)):
        return compute_with_torch(torch, q, k, v, causal)


attention = Kernel(
    name="attention",
    family="Built on GEMM",
    summary="Flash attention over B×H heads of S tokens, causal or not",
    dims="BHSD",
    shape=(2, 16, 4096, 128),
    dtypes=HALVES,
    inputs=_heads.INPUTS,
    outputs={"out": Operand("BHSD")},
    options={"causal": False},
    variants={
        "tuned": Variant(plan_launches, choose_config, SEARCH_SPACE),
        "causal": Variant(plan_launches, choose_config, SEARCH_SPACE, options={"causal": True}),
        "naive": Variant(
            plan_launches,
            {"TM": 64, "TN": 64},
            cause="occupancy",
            mistake="Without an occupancy hint an SM runs one small block, so no work overlaps its softmax.",
        ),
    },
    reference=compute_reference,
    flops=count_flops,
    peers={
        "torch": compute_with_torch,
        "torch-flash": functools.partial(compute_with_backend, "FLASH_ATTENTION"),  # FlashAttention-2
        "torch-cudnn": functools.partial(compute_with_backend, "CUDNN_ATTENTION"),
        "torch-efficient": functools.partial(compute_with_backend, "EFFICIENT_ATTENTION"),
    },
    validate=lambda case: _heads.validate_head_size(case, 256),
)
