"""2-D convolution of NHWC images with RSCK filters, as an implicit GEMM: A is never materialized.

A row of A is an output pixel. At stride 1, the input pixels under one filter tap form a box, which TMA loads.
Otherwise a block gathers them by row index: channels stay contiguous, so the loads stay wide.
"""

import itertools
import math

import cuda.tile as ct

from cutlt_kernels import KernelError, _gemm
from cutlt_kernels._gemm import load_matrix, multiply_tiles, swizzle_block
from cutlt_kernels._tiles import ZERO, Int, get_block_index_2d, round_up_to_power_of_two
from cutlt_kernels.spec import HALVES, Array, Case, Config, Kernel, Launches, Operand, Plan, Shape, Variant

MAX_BOX_OVERHEAD = 1.15  # the most pixels that boxes may compute, relative to the tiles of the gather
PAD_TILE_ELEMENTS = 4096
MAX_PADDED_ELEMENTS = 2**29  # limits the padded copy to 1 GiB, and with it the grid of `pad_images`


@ct.kernel
def conv2d_tma_kernel(
    x: ct.Array,
    weight: ct.Array,
    out: ct.Array,
    S: Int,
    PADDING: Int,
    LATENCY: Int,
    TB: Int,
    TH: Int,
    TW: Int,
    TN: Int,
    TK: Int,
) -> None:
    """A block computes a box of TB images × TH rows × TW columns, for TN filters."""
    view = x.tiled_view((TB, TH, TW, TK), padding_mode=ZERO, traversal_steps=(TB, 1, 1, TK))
    box, column = get_block_index_2d(ct.cdiv(out.shape[3], TN))
    box_rows, box_columns = ct.cdiv(out.shape[1], TH), ct.cdiv(out.shape[2], TW)
    image, i, j = box // (box_rows * box_columns), box // box_columns % box_rows, box % box_columns

    steps = ct.cdiv(x.shape[3], TK)
    acc, hint = ct.zeros((TB * TH * TW, TN), ct.float32), LATENCY if LATENCY else None
    for step in range(weight.shape[0] * S * steps):
        r, s, k = step // steps // S, step // steps % S, step % steps
        pixels = view.load((image, i * TH + r - PADDING, j * TW + s - PADDING, k), latency=hint)
        filters = ct.load(weight, (r, s, k, column), (1, 1, TK, TN), padding_mode=ZERO, latency=hint)
        acc = ct.mma(pixels.reshape((TB * TH * TW, TK)), filters.reshape((TK, TN)), acc)
    ct.store(out, (image, i, j, column), acc.astype(out.dtype).reshape((TB, TH, TW, TN)))


@ct.kernel
def pad_images(x: ct.Array, padded: ct.Array, PADDING: Int, TW: Int, TC: Int) -> None:
    """Copy x into `padded`, whose images have a border of PADDING zeros."""
    row, j = get_block_index_2d(ct.cdiv(padded.shape[2], TW))
    image, h, k = row // padded.shape[1], row % padded.shape[1], ct.bid(1)
    w, c = j * TW + ct.arange(TW, dtype=ct.int32), k * TC + ct.arange(TC, dtype=ct.int32)
    pixels = ct.gather(x, (image, h - PADDING, w[:, None] - PADDING, c[None, :]))  # 0 outside x
    ct.store(padded, (image, h, j, k), pixels.reshape((1, 1, TW, TC)), allow_tma=False)


@ct.kernel
def conv2d_kernel(
    x: ct.Array,
    weight: ct.Array,
    out: ct.Array,
    H: Int,
    W: Int,
    P: Int,
    Q: Int,
    S: Int,
    STRIDE: Int,
    PADDING: Int,
    TM: Int,
    TN: Int,
    TK: Int,
) -> None:
    """x is [N·H·W, C], weight is [R·S, C, K] and out is [N·P·Q, K]. Every divisor is a constant."""
    row, column = swizzle_block(ct.bid(0), ct.cdiv(out.shape[0], TM), ct.cdiv(out.shape[1], TN))
    pixel = row * TM + ct.arange(TM, dtype=ct.int32)
    image, top, left = pixel // (P * Q), pixel // Q % P * STRIDE - PADDING, pixel % Q * STRIDE - PADDING

    steps = ct.cdiv(x.shape[1], TK)
    acc = ct.zeros((TM, TN), ct.float32)
    for step in range(weight.shape[0] * steps):
        tap, k = step // steps, step % steps
        h, w = top + tap // S, left + tap % S
        in_bounds = (h >= 0) & (h < H) & (w >= 0) & (w < W)
        rows = ct.where(in_bounds, (image * H + h) * W + w, x.shape[0])  # out-of-bounds rows read as 0
        a = ct.gather(x, (rows[:, None], k * TK + ct.arange(TK, dtype=ct.int32)[None, :]))
        acc = multiply_tiles(a, load_matrix(weight, tap, k, column, (TK, TN)), acc)
    ct.store(out, (row, column), acc.astype(out.dtype))


def get_output_shape(case: Case) -> Shape:
    p, q = (
        (case[size] + 2 * case["padding"] - case[taps]) // case["stride"] + 1 for size, taps in ("HR", "WS")
    )
    return case["N"], p, q, case["K"]


def choose_box(case: Case, pixel_count: int) -> tuple[int, Shape]:
    """Return the fewest boxes of `pixel_count` pixels that cover the output, and their (TB, TH, TW)."""
    extents = [1 << exponent for exponent in range(min(pixel_count, 256).bit_length())]  # TMA's limit is 256
    boxes = [box for box in itertools.product(extents, repeat=3) if math.prod(box) == pixel_count]
    output_shape = get_output_shape(case)
    return min((math.prod(map(ct.cdiv, output_shape, box)), box) for box in boxes)


def supports_tma(case: Case) -> bool:
    return case["stride"] == 1 and case.has_tma and _gemm.is_aligned(case)


def plan_launches(p: Plan, x: Array, weight: Array, out: Array) -> Launches:
    plan = plan_tma_launches if p["tma"] and supports_tma(p.case) else plan_gather_launches
    return plan(p, x, weight, out)


def plan_tma_launches(p: Plan, x: Array, weight: Array, out: Array) -> Launches:
    """Without `pad_copy`, boxes start at negative indices: valid for TMA, but undocumented in cuTile."""
    N, H, W, C, K, _, S = p.case.shape
    padding, launches = p["padding"], []
    if padding and p["pad_copy"]:
        height, width = H + 2 * padding, W + 2 * padding
        padded, TC = p.workspace((N, height, width, C), p.case.dtype), min(round_up_to_power_of_two(C), 256)
        TW = min(PAD_TILE_ELEMENTS // TC, round_up_to_power_of_two(width))
        grid = (N * height * ct.cdiv(width, TW), ct.cdiv(C, TC))
        launches = [p.launch(pad_images, grid, x, padded, padding, TW, TC, main=False)]
        x, padding = padded, 0
    box_count, box = choose_box(p.case, p["TM"])
    blocks, constants = box_count * ct.cdiv(K, p["TN"]), (S, padding, p["latency"], *box, p["TN"], p["TK"])
    return [*launches, p.launch(conv2d_tma_kernel, blocks, x, weight, out, *constants)]


def plan_gather_launches(p: Plan, x: Array, weight: Array, out: Array) -> Launches:
    N, H, W, C, K, R, S = p.case.shape
    _, P, Q, _ = out.shape
    arrays = x.reshape(N * H * W, C), weight.reshape(R * S, C, K), out.reshape(N * P * Q, K)
    blocks = ct.cdiv(N * P * Q, p["TM"]) * ct.cdiv(K, p["TN"])
    constants = H, W, P, Q, S, p["stride"], p["padding"], *_gemm.get_tile_shape(p)
    return [p.launch(conv2d_kernel, blocks, *arrays, *constants)]


def choose_config(case: Case) -> Config:
    """Choose GEMM tiles, narrowed if there are few filters or channels."""
    tiles = _gemm.choose_wide_config(case)
    TN, TK = max(64, round_up_to_power_of_two(case["K"])), max(16, round_up_to_power_of_two(case["C"]))
    TM, pixel_count = tiles["TM"] or 1, math.prod(get_output_shape(case)[:3])
    use_tma = supports_tma(case) and choose_box(case, TM)[0] <= MAX_BOX_OVERHEAD * ct.cdiv(pixel_count, TM)
    use_tma = use_tma and count_padded_elements(case) <= MAX_PADDED_ELEMENTS
    extents = {"TN": min(TN, tiles["TN"] or TN), "TK": min(TK, tiles["TK"] or TK)}
    return {**tiles, **extents, "tma": int(use_tma), "pad_copy": 1, "latency": 0}


def count_padded_elements(case: Case) -> int:
    return int(case["N"] * (case["H"] + 2 * case["padding"]) * (case["W"] + 2 * case["padding"]) * case["C"])


def build_search_space(case: Case) -> list[Config]:
    space: list[Config] = [{**tiles, "tma": 0} for tiles in _gemm.build_search_space(case)]
    if not supports_tma(case):
        return space
    return [
        *({**tiles, "tma": 1, "pad_copy": 0} for tiles in _gemm.build_latency_search_space(case)),
        *({**tiles, "tma": 1} for tiles in _gemm.build_search_space(case)),
        *space,
    ]


def validate_case(case: Case) -> None:
    if case["stride"] < 1 or case["padding"] < 0:
        raise KernelError("conv2d needs a `stride` of 1 or more and a `padding` of 0 or more.")
    if min(get_output_shape(case)) < 1:
        raise KernelError(f"A {case['R']}×{case['S']} filter is larger than the padded image.")


def compute_reference(xp: Array, x: Array, weight: Array, stride: int, padding: int) -> Array:
    x = xp.pad(x, ((0, 0), (padding, padding), (padding, padding), (0, 0)))
    R, S = weight.shape[:2]
    height, width = x.shape[1] - R + 1, x.shape[2] - S + 1
    return sum(
        xp.tensordot(x[:, r : r + height : stride, s : s + width : stride], weight[r, s], 1)
        for r, s in itertools.product(range(R), range(S))
    )


def compute_with_torch(torch: Array, x: Array, weight: Array, stride: int, padding: int) -> Array:
    out = torch.nn.functional.conv2d(x.permute(0, 3, 1, 2), weight.permute(3, 2, 0, 1), None, stride, padding)
    return out.permute(0, 2, 3, 1)


conv2d = Kernel(
    name="conv2d",
    family="Built on GEMM",
    summary="NHWC images convolved with K filters of R×S×C, as an implicit GEMM",
    dims="NHWCKRS",
    shape=(32, 56, 56, 256, 256, 3, 3),
    dtypes=HALVES,
    inputs={
        "x": Operand("NHWC", contiguous=True),
        "weight": Operand("RSCK", contiguous=True, torch_axis_order=(3, 0, 1, 2)),  # cuDNN prefers KRSC
    },
    outputs={"out": Operand(get_output_shape)},
    options={"stride": 1, "padding": 1},
    variants={"tuned": Variant(plan_launches, choose_config, build_search_space)},
    reference=compute_reference,
    flops=lambda case: 2 * case.outputs["out"].size * case["R"] * case["S"] * case["C"],
    peers={"torch": compute_with_torch},
    validate=validate_case,
)
