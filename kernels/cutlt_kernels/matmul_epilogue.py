"""C = activation(scale * A @ B + bias) + residual, applied to the accumulator before its only store.

Each part is optional, and an omitted one is not compiled.
"""

import functools
import math
from collections.abc import Callable

import cuda.tile as ct

from cutlt_kernels import KernelError, _gemm
from cutlt_kernels._gemm import run_main_loop, swizzle_block
from cutlt_kernels._tiles import Bool, Int
from cutlt_kernels.spec import HALVES, Array, Case, Config, Kernel, Launches, Operand, Plan, Variant, configs

GELU_SLOPE = math.sqrt(2 / math.pi)


def apply_identity(x: ct.Tile) -> ct.Tile:
    return x


def apply_relu(x: ct.Tile) -> ct.Tile:
    return ct.where(x < 0, 0.0, x)  # unlike ct.maximum, this propagates NaN


def apply_sigmoid_gate(x: ct.Tile, y: ct.Tile) -> ct.Tile:
    """x * sigmoid(2y), with one special-function instruction."""
    return 0.5 * x * (1 + ct.tanh(y, rounding_mode=ct.RoundingMode.APPROX))


def apply_gelu(x: ct.Tile) -> ct.Tile:
    return apply_sigmoid_gate(x, x * (GELU_SLOPE + GELU_SLOPE * 0.044715 * x * x))


def apply_silu(x: ct.Tile) -> ct.Tile:
    return apply_sigmoid_gate(x, 0.5 * x)


ACTIVATIONS = {"none": apply_identity, "relu": apply_relu, "gelu": apply_gelu, "silu": apply_silu}


@functools.cache
def create_kernel(activation: Callable[[ct.Tile], ct.Tile]) -> ct.kernel:
    """A function cannot be a kernel argument, but a kernel can capture a named function."""

    @ct.kernel
    def matmul_epilogue_kernel(
        a: ct.Array,
        b: ct.Array,
        bias: ct.Array,
        residual: ct.Array,
        c: ct.Array,
        scale: float,
        BIAS: Bool,
        RESIDUAL: Bool,
        RAGGED: Bool,
        TM: Int,
        TN: Int,
        TK: Int,
    ) -> None:
        row, column = swizzle_block(ct.bid(0), ct.cdiv(c.shape[0], TM), ct.cdiv(c.shape[1], TN))
        acc = run_main_loop(a, b, row, column, (TM, TN, TK), ragged=RAGGED) * scale
        if BIAS:
            acc += ct.load(bias, (column,), (TN,), check_bounds=RAGGED).astype(ct.float32)[None, :]
        acc = activation(acc)
        if RESIDUAL:
            acc += ct.load(residual, (row, column), (TM, TN), check_bounds=RAGGED).astype(ct.float32)
        ct.store(c, (row, column), acc.astype(c.dtype), check_bounds=RAGGED)

    return matmul_epilogue_kernel


def plan_launches(p: Plan, a: Array, b: Array, bias: Array, residual: Array, c: Array) -> Launches:
    kernel = create_kernel(ACTIVATIONS[p["activation"]])
    presence_flags = (bias is not None, residual is not None)
    arrays = (a, b, a if bias is None else bias, a if residual is None else residual, c)  # a is a placeholder
    scalars = p["scale"], *presence_flags, _gemm.has_partial_tiles(p), *_gemm.get_tile_shape(p)
    return [p.launch(kernel, _gemm.count_tiles(p), *arrays, *scalars)]


def build_search_space(case: Case) -> list[Config]:
    """At a small K the epilogue's memory traffic dominates, so also try more blocks of smaller tiles."""
    small_tiles = configs(TM=(64,), TN=(64, 128), TK=(64,), occupancy=(3, 4), num_worker_warps=(4,))
    return [*_gemm.build_search_space(case), *small_tiles, {"occupancy": 2, "num_worker_warps": 8}]


def validate_case(case: Case) -> None:
    if case["activation"] not in ACTIVATIONS:
        raise KernelError(
            f"`activation` must be one of {', '.join(ACTIVATIONS)}; got {case['activation']!r}."
        )


def compute_reference(
    xp: Array, a: Array, b: Array, bias: Array, residual: Array, activation: str, scale: float
) -> Array:
    x = scale * (a @ b) + bias
    if activation == "relu":
        x = xp.maximum(x, 0)
    elif activation != "none":
        y = GELU_SLOPE * (x + 0.044715 * x * x * x) if activation == "gelu" else x / 2
        x = x / 2 * (1 + xp.tanh(y))
    return x + residual


def compute_with_torch(
    torch: Array, a: Array, b: Array, bias: Array, residual: Array, activation: str, scale: float
) -> Array:
    x = torch.addmm(bias, a, b, alpha=scale)
    if activation == "gelu":
        x = torch.nn.functional.gelu(x, approximate="tanh")
    elif activation != "none":
        x = getattr(torch.nn.functional, activation)(x)
    return x + residual


def generate_weights(generator: Array, case: Case) -> Array:
    """Scale the weights to keep the products near 1, where the activations differ."""
    return generator.standard_normal((case["K"], case["N"]), "float32") / math.sqrt(case["K"])


matmul_epilogue = Kernel(
    name="matmul_epilogue",
    family="GEMM",
    summary="C = activation(scale * A @ B + bias) + residual, fused",
    dims="MNK",
    shape=(8192, 4096, 128),
    dtypes=HALVES,
    inputs={
        "a": Operand("MK"),
        "b": Operand("KN", fill=generate_weights),
        "bias": Operand("N", optional=True),
        "residual": Operand("MN", optional=True),
    },
    outputs={"c": Operand("MN")},
    options={"activation": "gelu", "scale": 1.0},
    runtime_option="scale",
    variants={"tuned": Variant(plan_launches, _gemm.choose_square_config, build_search_space)},
    reference=compute_reference,
    flops=_gemm.count_flops,
    peers={"cupy": compute_reference, "torch": compute_with_torch},
    validate=validate_case,
)
