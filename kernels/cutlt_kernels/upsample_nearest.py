"""Nearest-neighbour upsampling of NHWC images: load each tile once, and store it scale² times."""

import cuda.tile as ct

from cutlt_kernels import KernelError
from cutlt_kernels._tiles import Bool, Int, get_block_index_2d, round_up_to_power_of_two
from cutlt_kernels.spec import HALVES, Array, Case, Config, Kernel, Launches, Operand, Plan, Variant, configs


@ct.kernel
def upsample_nearest_kernel(x: ct.Array, out: ct.Array, SCALE: Int, RAGGED: Bool, TW: Int, TC: Int) -> None:
    """x is [N·H, W, C] and out is [N·H, SCALE, W, SCALE, C], so the views do the index arithmetic."""
    row, w = get_block_index_2d(ct.cdiv(x.shape[1], TW))
    c = ct.bid(1)
    pixels = ct.load(x, (row, w, c), (1, TW, TC), check_bounds=RAGGED).reshape((1, 1, TW, 1, TC))
    for dy in range(SCALE):
        for dx in range(SCALE):
            ct.store(out, (row, dy, w, dx, c), pixels, check_bounds=RAGGED)


@ct.kernel
def upsample_nearest_naive(x: ct.Array, out: ct.Array, scale: int, TILE: Int) -> None:
    """out is flat."""
    _, height, width, channels = x.shape
    flat = ct.bid(0) * TILE + ct.arange(TILE, dtype=ct.int32)
    c = flat % channels
    w = flat // channels % (width * scale)
    h = flat // (channels * width * scale) % (height * scale)
    n = flat // (channels * width * scale * height * scale)
    ct.store(out, (ct.bid(0),), ct.gather(x, (n, h // scale, w // scale, c)))


def plan_launches(p: Plan, x: Array, out: Array) -> Launches:
    rows, scale = p["N"] * p["H"], p["scale"]
    grid = (rows * ct.cdiv(p["W"], p["TW"]), ct.cdiv(p["C"], p["TC"]))
    x, out = x.reshape(rows, p["W"], p["C"]), out.reshape(rows, scale, p["W"], scale, p["C"])
    ragged = p.has_partial_tiles(W="TW", C="TC")
    return [p.launch(upsample_nearest_kernel, grid, x, out, scale, ragged, p["TW"], p["TC"])]


def plan_naive_launches(p: Plan, x: Array, out: Array) -> Launches:
    size = p.case.outputs["out"].size
    blocks = ct.cdiv(size, p["TILE"])
    return [p.launch(upsample_nearest_naive, blocks, x, out.reshape(size), p["scale"], p["TILE"])]


def choose_config(case: Case) -> Config:
    channels = min(round_up_to_power_of_two(case["C"]), 256)
    return {"TW": min(round_up_to_power_of_two(case["W"]), 8192 // case.itemsize // channels), "TC": channels}


def validate_case(case: Case) -> None:
    if case["scale"] < 1:
        raise KernelError(f"`scale` must be 1 or more; got {case['scale']}.")


def compute_reference(xp: Array, x: Array, scale: int) -> Array:
    n, h, w, c = x.shape
    copies = xp.broadcast_to(x[:, :, None, :, None], (n, h, scale, w, scale, c))
    return copies.reshape(n, h * scale, w * scale, c)


def compute_with_torch(torch: Array, x: Array, scale: int) -> Array:
    return torch.nn.functional.interpolate(x.permute(0, 3, 1, 2), scale_factor=scale).permute(0, 2, 3, 1)


upsample_nearest = Kernel(
    name="upsample_nearest",
    family="Memory-bound",
    summary="Repeat each pixel of NHWC images scale × scale times",
    dims="NHWC",
    shape=(16, 128, 128, 64),
    dtypes=(*HALVES, "f32"),
    inputs={"x": Operand("NHWC", contiguous=True)},
    outputs={"out": Operand(lambda c: (c["N"], c["H"] * c["scale"], c["W"] * c["scale"], c["C"]))},
    options={"scale": 2},
    variants={
        "tuned": Variant(plan_launches, choose_config, configs(TW=(16, 32, 64, 128), occupancy=(None, 4, 8))),
        "naive": Variant(
            plan_naive_launches,
            {"TILE": 1024},
            cause="instruction_overhead",
            mistake="It recovers n, h, w and c from a flat index, with integer divisions for each element.",
        ),
    },
    reference=lambda np, x, scale: x.repeat(scale, axis=1).repeat(scale, axis=2),
    flops=lambda case: 0,
    peers={"cupy": compute_reference, "torch": compute_with_torch},
    validate=validate_case,
)
