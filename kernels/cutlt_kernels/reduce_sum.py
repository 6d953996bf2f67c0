"""The sum of a vector, in f32. Two passes and no atomics, so the result is bitwise reproducible."""

import cuda.tile as ct

from cutlt_kernels._tiles import Bool, Int, load_f32, round_up_to_power_of_two
from cutlt_kernels.spec import FLOATS, Array, Case, Config, Kernel, Launches, Operand, Plan, Variant, configs


@ct.kernel
def reduce_sum_kernel(x: ct.Array, sums: ct.Array, RAGGED: Bool, TILE: Int) -> None:
    total = ct.zeros((TILE,), ct.float32)
    for index in range(ct.bid(0), ct.cdiv(x.shape[0], TILE), ct.num_blocks(0)):
        total += load_f32(x, (index,), (TILE,), RAGGED)
    ct.store(sums, (ct.bid(0),), ct.sum(total))


@ct.kernel
def finish_sum(sums: ct.Array, out: ct.Array, TILE: Int) -> None:
    ct.store(out, (0,), ct.sum(load_f32(sums, (0,), (TILE,))))


@ct.kernel
def clear_sum(out: ct.Array) -> None:
    ct.store(out, (0,), ct.zeros((1,), ct.float32))


@ct.kernel
def reduce_sum_naive(x: ct.Array, out: ct.Array, TILE: Int) -> None:
    values = load_f32(x, (ct.bid(0),), (TILE,))
    ct.atomic_add(out, (ct.zeros((TILE,), ct.int32),), values, memory_order=ct.MemoryOrder.RELAXED)


def plan_launches(p: Plan, x: Array, out: Array) -> Launches:
    blocks = min(ct.cdiv(p["N"], p["TILE"]), p.resident_blocks)
    sums = p.workspace((blocks,), "f32")
    return [
        p.launch(reduce_sum_kernel, blocks, x, sums, p.has_partial_tiles(N="TILE"), p["TILE"]),
        p.launch(finish_sum, 1, sums, out, round_up_to_power_of_two(blocks), main=False),
    ]


def plan_naive_launches(p: Plan, x: Array, out: Array) -> Launches:
    return [
        p.launch(clear_sum, 1, out, main=False),
        p.launch(reduce_sum_naive, ct.cdiv(p["N"], p["TILE"]), x, out, p["TILE"]),
    ]


def choose_config(case: Case) -> Config:
    """Scalar loads take more registers than six blocks per SM leave."""
    return {"TILE": 4096, "occupancy": 6 if case.aligned and case["N"] % 16 == 0 else 4}


def generate_small_integers(generator: Array, case: Case) -> Array:
    """Their sum is exact in any order, so a check detects one missing element among millions."""
    return generator.integers(-8, 9, case["N"], "int8")


reduce_sum = Kernel(
    name="reduce_sum",
    family="Basics",
    summary="The sum of x, as one f32",
    dims="N",
    shape=(2**26,),
    large_shape=(2**27,),
    dtypes=FLOATS,
    inputs={"x": Operand("N", fill=generate_small_integers)},
    outputs={"out": Operand(lambda case: (1,), "f32")},
    variants={
        "tuned": Variant(
            plan_launches,
            choose_config,
            configs(TILE=(2048, 4096, 8192), occupancy=(4, 6, 8)),
        ),
        "naive": Variant(
            plan_naive_launches,
            {"TILE": 1024},
            cause="atomics",
            mistake="It adds every element to the result atomically, without reducing its tile first.",
        ),
    },
    reference=lambda np, x: x.sum(keepdims=True),
    flops=lambda case: case["N"],
    peers={
        "cupy": lambda cupy, x: x.sum(dtype="float32", keepdims=True),
        "torch": lambda torch, x: x.sum(0, keepdim=True, dtype=torch.float32),
    },
)
