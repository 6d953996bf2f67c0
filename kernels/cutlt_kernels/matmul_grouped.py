"""A mixture-of-experts layer: the next sizes[g] rows of A are multiplied by B[g], for each group g.

The sizes stay on the GPU. A small first pass builds a schedule with one entry per row of tiles.
"""

import itertools

import cuda.tile as ct

from cutlt_kernels import KernelError, _gemm
from cutlt_kernels._gemm import run_main_loop, swizzle_block
from cutlt_kernels._tiles import ZERO, Int, round_up_to_power_of_two
from cutlt_kernels.spec import HALVES, Array, Case, Kernel, Launches, Operand, Plan, Variant

MAX_GROUPS = 4096  # the sizes must fit one tile


@ct.kernel
def schedule_groups(sizes: ct.Array, schedule: ct.Array, TG: Int, TM: Int) -> None:
    """schedule[entry] is (group, first row, end row). An unused entry has first row >= end row."""
    entry = ct.bid(0)
    size = ct.load(sizes, (0,), (TG,), padding_mode=ZERO)
    entry_count = (size + TM - 1) // TM
    end = ct.cumsum(entry_count)
    is_earlier = end <= entry
    group_start = ct.sum(ct.where(is_earlier, size, 0))
    first_row = group_start + (entry - ct.sum(ct.where(is_earlier, entry_count, 0))) * TM
    ct.store(schedule, (entry, 0), ct.sum(is_earlier.astype(ct.int32)))
    ct.store(schedule, (entry, 1), first_row)
    ct.store(schedule, (entry, 2), ct.sum(ct.where(end - entry_count <= entry, size, 0)))


@ct.kernel
def matmul_grouped_kernel(
    a: ct.Array, b: ct.Array, schedule: ct.Array, c: ct.Array, TM: Int, TN: Int, TK: Int
) -> None:
    entry, column = swizzle_block(ct.bid(0), schedule.shape[0], ct.cdiv(c.shape[1], TN))
    group = ct.load(schedule, (entry, 0), ()).item()
    first_row = ct.load(schedule, (entry, 1), ()).item()
    end = min(ct.load(schedule, (entry, 2), ()).item(), c.shape[0])
    if first_row >= 0 and first_row < end and group < b.shape[0]:  # holds the bounds for unchecked sizes too
        # The slices end with the group, so a tile neither reads nor writes the next group's rows.
        acc = run_main_loop(a.slice(0, first_row, end), b, 0, column, (TM, TN, TK), batch=group)
        ct.store(c.slice(0, first_row, end), (0, column), acc.astype(c.dtype))


def plan_launches(p: Plan, a: Array, b: Array, sizes: Array, c: Array) -> Launches:
    entry_count = min(ct.cdiv(p["M"], p["TM"]) + p["G"] - 1, p["M"])  # an upper bound for any sizes
    schedule = p.workspace((entry_count, 3), "i32")
    group_extent, blocks = round_up_to_power_of_two(p["G"]), entry_count * ct.cdiv(p["N"], p["TN"])
    return [
        p.launch(schedule_groups, entry_count, sizes, schedule, group_extent, p["TM"], main=False),
        p.launch(matmul_grouped_kernel, blocks, a, b, schedule, c, *_gemm.get_tile_shape(p)),
    ]


def generate_group_sizes(generator: Array, case: Case) -> Array:
    return generator.multinomial(case["M"], generator.dirichlet([2.0] * case["G"]))


def validate_case(case: Case) -> None:
    if case["G"] > MAX_GROUPS:
        raise KernelError(f"matmul_grouped takes at most {MAX_GROUPS} groups; got {case['G']}.")


def validate_sizes(case: Case, a: Array, b: Array, sizes: Array) -> None:
    counts = sizes.tolist()
    if min(counts) < 0 or sum(counts) != case["M"]:
        raise KernelError(f"`sizes` must be non-negative and sum to the {case['M']} rows of `a`.")


def multiply_each_group(xp: Array, a: Array, b: Array, sizes: list[int]) -> Array:
    ends = itertools.accumulate(sizes)
    return xp.concatenate([a[end - sizes[g] : end] @ b[g] for g, end in enumerate(ends) if sizes[g]])


matmul_grouped = Kernel(
    name="matmul_grouped",
    family="GEMM",
    summary="G groups of A's rows, of any sizes, each times its own B[g]",
    dims="GMNK",
    shape=(64, 16384, 1024, 1024),
    dtypes=HALVES,
    inputs={
        "a": Operand("MK"),
        "b": Operand("GKN"),
        "sizes": Operand("G", "i32", generate_group_sizes, as_list=True),
    },
    outputs={"c": Operand("MN")},
    variants={
        "tuned": Variant(plan_launches, _gemm.choose_square_config, _gemm.build_search_space),
        "naive": Variant(
            plan_launches,
            {"TM": 64, "TN": 32, "TK": 64, "occupancy": 2},
            cause="low_reuse",
            mistake="Its 64×32 tiles load three times as much of A and B per product as 128×128 tiles do.",
        ),
    },
    reference=multiply_each_group,
    flops=_gemm.count_flops,
    peers={"cupy": multiply_each_group, "torch": multiply_each_group},
    validate=validate_case,
    validate_data=validate_sizes,
)
