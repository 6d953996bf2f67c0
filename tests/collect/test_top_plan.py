from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cutlt_ncu.collect.autotuning import remove_autotuning
from cutlt_ncu.collect.timing import TimedLaunch, number_invocations
from cutlt_ncu.collect.top_plan import attribute_shares, plan_top_launches
from cutlt_ncu.errors import InputError
from cutlt_ncu.model import Launch


def create_launch(signature, duration_us, grid=1, registers=32, process_id=1):
    mangled_name = "_Z" + signature.encode().hex()
    return TimedLaunch(
        signature, mangled_name, process_id, (grid, 1, 1), (128, 1, 1), 0, registers, 1e3 * duration_us
    )


def simulate_second_run(timed, plan, launch_cap=64):
    """Return the launches that ncu profiles with the plan's filters."""
    matches = [
        launch
        for launch, number in zip(timed, number_invocations(timed), strict=True)
        if launch.mangled_name in plan.mangled_names and number in (plan.invocations or [number])
    ][plan.skip_count :][:launch_cap]
    return [
        Launch("k", item.signature, "report", index, {"duration": item.duration_ns}, item.grid, item.block)
        for index, item in enumerate(matches)
    ]


def test_growing_kernel_is_profiled_where_its_time_is():
    timed = [create_launch("decode", step) for step in range(1, 201)]
    (profiled,) = simulate_second_run(timed, plan_top_launches(timed, 1, None, 64))
    assert 120e3 < profiled.metrics["duration"] < 160e3


def test_template_instantiations_have_separate_totals():
    timed = [create_launch("void elementwise<Add>()", 6), create_launch("void elementwise<Mul>()", 6)]
    plan = plan_top_launches([*timed, create_launch("gemm", 10)], 1, None, 64)
    assert plan.signatures == ("gemm",) and len(plan.totals) == 3


@pytest.mark.parametrize("selected_grid", [1, 2, 4])
def test_autotuning_is_excluded_and_the_fastest_variant_represents_the_kernel(selected_grid):
    variants = {
        grid: create_launch("matmul", us, grid, 30 + grid)
        for grid, us in {1: 900, 2: 200, 3: 500, 4: 300}.items()
    }
    sweep = [launch for variant in variants.values() for launch in [create_launch("flush", 80), variant] * 50]
    timed = sweep + [variants[selected_grid]] * 6
    plan = plan_top_launches(timed, 1, None, 64)
    profiled = simulate_second_run(timed, plan)
    (share,) = attribute_shares(plan, profiled)
    assert profiled[share.launch].grid == (2, 1, 1) and plan.autotuning_launch_count >= len(sweep) - 1


FLUSH, OTHER = create_launch("flush", 80), create_launch("softmax", 300)
# The launches with which each autotuner measures a variant.
AUTOTUNERS = {
    "triton": lambda k: [k, *[FLUSH, k] * 5, *[k] * 3, *[FLUSH, k] * int(1e7 / k.duration_ns)],
    "inductor": lambda k: [k, FLUSH, *[FLUSH, k] * 5, *[FLUSH] * 100, *[FLUSH, k] * 20],
    "cutile": lambda k: [k] * 8,
}


def create_variants(register_counts=(40, 64, 96), signature="matmul"):
    """The last variant is the fastest."""
    return [create_launch(signature, 900 // n, n, count) for n, count in enumerate(register_counts, 1)]


def measure_variants(variants, autotuner="triton"):
    return [launch for variant in variants for launch in AUTOTUNERS[autotuner](variant)]


@pytest.mark.parametrize("autotuner", AUTOTUNERS)
@pytest.mark.parametrize("order", [(0, 1, 2), (2, 1, 0), (0, 2, 1)])
@pytest.mark.parametrize("other_count", [0, 1, 5])
def test_only_the_sweep_is_removed_wherever_the_winner_is_in_it(autotuner, order, other_count):
    variants = create_variants()
    program = [variants[-1], *[OTHER] * other_count] * 30
    sweep = measure_variants([variants[index] for index in order], autotuner)
    assert remove_autotuning([OTHER, *sweep, *program]) == [OTHER, *program]


def test_two_variants_with_equal_register_counts_are_a_triton_sweep():
    variants = create_variants((255, 255))
    assert remove_autotuning([*measure_variants(variants), variants[1]]) == [variants[1]]


def test_successive_sweeps_have_their_own_winners():
    first, other_kernel = create_variants(), create_variants(signature="norm")
    other_size = [replace(v, grid=(v.grid[0], 9, 1), duration_ns=9 * v.duration_ns) for v in first]
    winners = [variants[-1] for variants in (first, other_size, other_kernel)]
    sweeps = [launch for v in (first, other_size, other_kernel) for launch in (*measure_variants(v), v[-1])]
    assert remove_autotuning(sweeps + winners * 10) == winners * 11


def test_variants_that_the_autotuner_measures_again_are_removed():
    variants = create_variants()
    sweep = [*measure_variants(variants, "cutile"), *[variants[1]] * 5, *[variants[0]] * 10]
    assert remove_autotuning([*sweep, *[variants[2]] * 20]) == [variants[2]] * 20


def test_autotuned_kernel_keeps_its_growing_durations():
    variants = create_variants()
    program = [replace(variants[-1], duration_ns=step * 300e3) for step in range(1, 50)]
    assert remove_autotuning(measure_variants(variants) + program) == program


@pytest.mark.parametrize("other_count", [0, 1, 4])
@pytest.mark.parametrize("step_count", [1, 2, 9])
def test_model_stages_with_specialized_kernels_are_not_autotuning(other_count, step_count):
    step = [launch for variant in create_variants() for launch in [variant, *[OTHER] * other_count] * 3]
    assert remove_autotuning(step * step_count) == step * step_count


def test_benchmark_of_specialized_sizes_is_not_autotuning():
    timed = measure_variants(create_variants())
    assert remove_autotuning(timed) == timed


def test_size_sweep_is_not_autotuning():
    timed = [create_launch("copy", grid, grid) for grid in (10, 20, 40, 80) for _ in range(5)]
    plan = plan_top_launches(timed, 1, None, 64)
    assert plan.autotuning_launch_count == 0 and plan.totals[0].launch_count == 20


def test_launch_cap_does_not_precede_the_representative():
    timed = [create_launch("decode", grid, grid) for grid in range(1, 201)]
    profiled = simulate_second_run(timed, plan_top_launches(timed, 1, None, 8), 8)
    assert all(120 < launch.grid[0] < 160 for launch in profiled) and profiled


def test_unmatched_filter_lists_the_kernels():
    with pytest.raises(InputError, match="gemm"):
        plan_top_launches([create_launch("gemm", 1)], 1, "softmax", 64)


@given(
    st.lists(
        st.builds(
            create_launch,
            st.sampled_from("abc"),
            st.integers(1, 1000),
            st.integers(1, 3),
            process_id=st.integers(1, 2),
        ),
        min_size=1,
        max_size=40,
    )
)
def test_shares_of_all_kernels_sum_to_the_run(timed):
    plan = plan_top_launches(timed, 3, None, 64)
    shares = attribute_shares(plan, simulate_second_run(timed, plan))
    assert sum(share.total_ns for share in shares) == sum(launch.duration_ns for launch in timed)
