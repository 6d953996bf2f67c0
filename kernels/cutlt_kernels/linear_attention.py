"""Causal linear attention: out[t] is the mean of v[s] for s ≤ t, weighted by φ(q[t])·φ(k[s]), φ = elu + 1.

A block processes TV columns of one head's output in chunks. It computes the weights within a chunk, and
accumulates earlier chunks in a D×TV state, so the cost is linear in S.
"""

import cuda.tile as ct

from cutlt_kernels import _heads
from cutlt_kernels._heads import load_head, store_head
from cutlt_kernels._tiles import LOG2_E, Bool, Int, divide_approx, exp2_approx, get_block_index_2d
from cutlt_kernels.spec import HALVES, Array, Case, Config, Kernel, Launches, Operand, Plan, Variant, configs

CHUNK_SIZE = 64  # of the PyTorch baseline and the FLOP count


def apply_feature_map(x: ct.Tile) -> ct.Tile:
    x = x.astype(ct.float32)
    return ct.where(x > 0, x + 1, exp2_approx(x * LOG2_E))


@ct.kernel
def linear_attention_kernel(
    q: ct.Array, k: ct.Array, v: ct.Array, out: ct.Array, RAGGED: Bool, TS: Int, TD: Int, TV: Int
) -> None:
    head, column = get_block_index_2d(ct.cdiv(out.shape[3], TV))
    token = ct.arange(TS, dtype=ct.int32)
    in_bounds = ct.arange(TD, dtype=ct.int32)[None, :] < out.shape[3]  # φ turns zero padding into ones
    state = ct.zeros((TD, TV), ct.float32)  # the sum of φ(k)ᵀ v so far
    key_sum = ct.zeros((1, TD), ct.float32)
    for chunk in range(ct.cdiv(q.shape[2], TS)):
        queries = apply_feature_map(load_head(q, head, chunk, (TS, TD), RAGGED)).astype(q.dtype)
        keys = apply_feature_map(load_head(k, head, chunk, (TS, TD), RAGGED))
        keys = ct.where(in_bounds, keys, 0.0).astype(k.dtype)
        values = load_head(v, head, chunk, (TS, TV), RAGGED, column=column)

        weights = ct.mma(queries, ct.transpose(keys), ct.zeros((TS, TS), ct.float32))
        weights = ct.where(token[None, :] <= token[:, None], weights, 0.0)
        weight_sum = ct.sum(weights, axis=1, keepdims=True) + ct.sum(queries * key_sum, axis=1, keepdims=True)
        # Sums grow with S and would overflow f16, so the tensor cores multiply means.
        token_count = ct.astype((chunk + 1) * TS, ct.float32)
        mean = (state * divide_approx(1.0, token_count)).astype(v.dtype)
        inverse = divide_approx(1.0, weight_sum)
        acc = ct.mma(queries, mean, ct.zeros((TS, TV), ct.float32)) * (token_count * inverse)
        acc = ct.mma((weights * inverse).astype(v.dtype), values, acc)
        store_head(out, head, chunk, acc, RAGGED, column)

        state = ct.mma(ct.transpose(keys), values, state)
        key_sum += ct.sum(keys.astype(ct.float32), axis=0, keepdims=True)


def plan_launches(p: Plan, q: Array, k: Array, v: Array, out: Array) -> Launches:
    TD = _heads.get_head_tile_extent(p.case)
    TV = min(p["TV"], TD)
    blocks, ragged = p["B"] * p["H"] * ct.cdiv(p["D"], TV), _heads.has_partial_tiles(p.case, "TS")
    copies, inputs = _heads.align_inputs(p, q, k, v)
    return [*copies, p.launch(linear_attention_kernel, blocks, *inputs, out, ragged, p["TS"], TD, TV)]


def choose_config(case: Case) -> Config:
    """Two warp groups hold a large state or a ragged store. With `mma.sync`, several blocks share a state."""
    is_small = case["D"] <= 64
    if not case.has_async_mma:
        return {"TS": 32, "TV": 64 if is_small else 32, "num_worker_warps": 8}
    if not (case.aligned and case["D"] % 8 == 0):
        return {"TS": 64, "TV": 64, "num_worker_warps": 8}
    return {"TS": 64, "TV": 128, **({"occupancy": 2} if is_small else {"num_worker_warps": 8})}


def compute_reference(np: Array, q: Array, k: Array, v: Array) -> Array:
    """The definition, which is quadratic in S."""
    q, k = (np.where(x > 0, x + 1, np.exp(np.minimum(x, 0))) for x in (q, k))
    out = np.empty_like(v)
    for b, h in np.ndindex(q.shape[:2]):
        for first_row in range(0, q.shape[2], 256):
            rows, prefix = np.s_[b, h, first_row : first_row + 256], np.s_[b, h, : first_row + 256]
            weights = np.tril(q[rows] @ k[prefix].T, first_row)
            out[rows] = weights @ v[prefix] / weights.sum(axis=1, keepdims=True)
    return out


def compute_with_torch(torch: Array, q: Array, k: Array, v: Array) -> Array:
    """The same chunked algorithm, in f32 so that its sums do not overflow."""
    F, length = torch.nn.functional, q.shape[2]
    features = F.elu(q.float()) + 1, F.elu(k.float()) + 1, F.pad(v.float(), (0, 1), value=1.0)
    queries, keys, values = (
        F.pad(x, (0, 0, 0, -length % CHUNK_SIZE)).unflatten(2, (-1, CHUNK_SIZE)) for x in features
    )
    states = keys.mT @ values
    out = queries @ (states.cumsum(2) - states) + (queries @ keys.mT).tril() @ values
    out = out.flatten(2, 3)[:, :, :length]
    return (out[..., :-1] / out[..., -1:]).to(v.dtype)  # the last column is the sum of the weights


linear_attention = Kernel(
    name="linear_attention",
    family="Built on GEMM",
    summary="Causal linear attention with the feature map elu + 1",
    dims="BHSD",
    shape=(16, 32, 1024, 64),
    dtypes=HALVES,
    inputs=_heads.INPUTS,
    outputs={"out": Operand("BHSD")},
    variants={
        "tuned": Variant(
            plan_launches,
            choose_config,
            configs(TS=(32, 64, 128), TV=(64, 128), occupancy=(1, 2), num_worker_warps=(4, 8)),
        )
    },
    reference=compute_reference,
    flops=lambda case: 4 * case.outputs["out"].size * (case["D"] + CHUNK_SIZE // 2),
    peers={"torch": compute_with_torch},
    validate=lambda case: _heads.validate_head_size(case, 128),
)
