import pytest
from hypothesis import given
from hypothesis import strategies as st

from cutlt_ncu.model.run_record import KernelTotal, LaunchShare, RunRecord
from tests.comparison.profiles import Row, compare_rows, get_gate_result, render

PASSED = ("passed", None)
SAMPLED = RunRecord("complete", sampled=True)
LARGE = ("attention", 90_000)


def build_ranks(*times, stem="rank{}"):
    return [Row("stencil", time, file=f"out/{stem.format(rank)}.csv") for rank, time in enumerate(times)]


def build_work(factor):
    return {"instructions": 1e6 * factor, "dram_read_bytes": 1e7 * factor}


REGRESSIONS = {
    "second_launch": ([("scan", 80)] * 2, [("scan", 80), ("scan", 700)], "total_slower"),
    "second_launch_slightly": ([("scan", 80)] * 2, [("scan", 80), ("scan", 100)], "total_slower"),
    "split_k": ([("gemm", 80)], [("gemm", 50, 384), ("reduce", 200)], "total_slower"),
    "chunking": ([("gemm", 80, 768)], [("gemm", 30)] * 8, "total_slower"),
    "added_kernel": ([("gemm", 80)], [("gemm", 80), ("pack", 900)], "total_slower"),
    "fusion": ([("gemm", 80), ("bias", 20)], [("gemm_bias", 130)], "total_slower"),
    "pair_beside_large_kernel": ([LARGE, ("scan", 80)], [LARGE, ("scan", 90)], "pair_slower"),
    "fusion_beside_large_kernel": ([LARGE, ("a", 80), ("b", 20)], [LARGE, ("fused", 300)], "subtotal_slower"),
    "shared_function_name": (
        [("map<Gelu>", 900), ("map<Sub>", 80)],
        [("map<Sub>", 240), ("map<Cast>", 6, 4)],
        "pair_slower",
    ),
    "simplified_signatures": (
        [("void at::native::map<(int)4, Gelu>(T2)", 900), ("void at::native::map<(int)4, Sub>(T2)", 80)],
        [("void map<4, Gelu>(T2)", 500), ("void map<4, Sub>(T2)", 160)],
        "pair_slower",
    ),
    "one_rank": (build_ranks(80, 400, 80), build_ranks(90, 300, 80), "pair_slower"),
    "one_device": (
        [Row("scan", 80), Row("scan", 160, device=1)],
        [Row("scan", 160), Row("scan", 80, device=1)],
        "pair_slower",
    ),
    "short_launch_of_two_sizes": (
        [("scan", 20), ("scan", 900)],
        [("scan", 40), ("scan", 800)],
        "pair_slower",
    ),
    "many_short_launches": ([("fill", 2)] * 50, [("fill", 4)] * 50, "total_slower"),
    "short_kernel_becomes_long": ([LARGE, ("fill", 2)], [LARGE, ("fill", 60)], "pair_slower"),
    "beside_removed_kernel": ([("scan", 80), ("pack", 900)], [("scan", 160)], "pair_slower"),
}

NO_REGRESSIONS = {
    "rename": ([("scan_v1", 80), LARGE], [("scan_v2", 80), LARGE]),
    "unrelated_rename": ([("scan", 80), ("pack", 9)], [("foo", 9), ("bar", 80)]),
    "grid": ([("scan", 80)] * 2, [("scan", 78, 192)] * 2),
    "fusion": ([("gemm", 80), ("bias", 20), ("relu", 20)], [("gemm_bias_relu", 95)]),
    "split_k": ([("gemm", 80)], [("gemm", 50, 384), ("reduce", 20)]),
    "chunks_merged": ([("gemm", 30)] * 8, [("gemm", 200, 768)]),
    "chunks_with_remainder": ([("gemm", 100, 1000)], [("gemm", 30, 300)] * 3 + [("gemm", 10, 100)]),
    "autotuned_variant": ([("gemm<64>", 80), ("gemm<128>", 300)], [("gemm<128>", 300), ("gemm<32>", 70)]),
    "inductor_renumbered": (
        [("triton_red_fused_sum_3", 12), ("triton_red_fused_sum_4", 30)],
        [("triton_red_fused_sum_4", 12), ("triton_red_fused_sum_5", 30)],
    ),
    "sweep_with_new_grids": (
        [("gemm", 10, 16), ("gemm", 80, 32), ("gemm", 640, 64)],
        [("gemm", 9, 8), ("gemm", 72, 16), ("gemm", 600, 32)],
    ),
    "time_split_on_one_side": ([("scan", 20), ("scan", 200)], [("scan", 90), ("scan", 110)]),
    "ranks": (build_ranks(80, 400), build_ranks(80, 400)),
    "ranks_named_by_process": (
        build_ranks(80, 400, stem="app-4410{}"),
        build_ranks(400, 80, stem="app-5120{}"),
    ),
    "ranks_numbered_with_hyphen": (build_ranks(80, 80, 80, 80, stem="app-{}"),) * 2,
    "short_kernel_noise": ([LARGE, ("fill", 2)], [LARGE, ("fill", 3)]),
    "only_short_kernel": ([("fill", 2)], [("fill", 2.5)]),
    "work_moved_to_new_kernel": ([("gemm", 900), ("x", 10)], [("gemm", 400), ("y", 10), ("pack", 100)]),
}

INCONCLUSIVE = {
    "different_gpus": ([Row("scan", 700, architecture=(7, 5))], [("scan", 80)], "different-gpus"),
    "removed_kernels": ([("setup", 6), ("scan", 80)], [("setup", 6)], "removed-kernels"),
    "launch_count": ([("scan", 80)] * 2, [("scan", 80)] * 5, "launch-count"),
    "rank_count": (build_ranks(80, 80), build_ranks(80, 80, 80), "launch-count"),
    "several_runs": (
        [("scan", 80)],
        [Row("scan", 80, file="out/app.ncu-rep"), Row("pack", 1, file="out/app-2.ncu-rep")],
        "several-runs",
    ),
}


@pytest.mark.parametrize("case", REGRESSIONS)
def test_gate_fails_on_regression(case):
    before, after, expected = REGRESSIONS[case]
    comparison = compare_rows(before, after)
    assert get_gate_result(comparison) == ("failed", expected)
    assert ("slower" in render(comparison).splitlines()[0]) or expected != "total_slower"


@pytest.mark.parametrize("case", NO_REGRESSIONS)
def test_gate_passes_equal_or_faster_change(case):
    assert get_gate_result(compare_rows(*NO_REGRESSIONS[case])) == PASSED


@pytest.mark.parametrize("code", INCONCLUSIVE)
def test_inconclusive_gate_names_the_option_that_resolves_it(code):
    before, after, condition = INCONCLUSIVE[code]
    comparison = compare_rows(before, after)
    assert get_gate_result(comparison) == ("inconclusive", code)
    assert f"--allow {condition}" in render(comparison)
    assert render(comparison).startswith("# Total: not comparable")
    assert get_gate_result(compare_rows(before, after, allowed=[condition])) == PASSED


def test_allowed_launch_count_still_gates_the_mean():
    comparison = compare_rows([("scan", 80)] * 5, [("scan", 100)] * 2, allowed=["launch-count"])
    assert comparison.gate.status == "failed"


def test_more_iterations_do_not_make_replaced_kernels_a_regression():
    before = [("argmax", 10), ("attention", 100)]
    after = [("argmax", 10), ("partial", 50), ("merge", 10)] * 4
    assert get_gate_result(compare_rows(before, after)) == ("inconclusive", "launch_count")


def test_fewer_iterations_with_a_new_grid_do_not_hide_a_slower_kernel():
    before = [Row("scan", 80, metrics=build_work(1))] * 10
    merged, slower = ([Row("scan", 240, 48, metrics=build_work(factor))] for factor in (10, 1))
    assert get_gate_result(compare_rows(before, merged)) == PASSED
    assert get_gate_result(compare_rows(before, slower)) == ("inconclusive", "launch_count")


def test_output_size_tells_iterations_from_chunks_and_merged_passes():
    def build_rows(count, microseconds, blocks, instructions, read, written):
        metrics = {"instructions": instructions, "dram_read_bytes": read, "dram_write_bytes": written}
        return [Row("gemm", microseconds, blocks, metrics=metrics)] * count

    once = build_rows(1, 700, 96, 3e8, 9e9, 6e7)
    iterations = build_rows(3, 500, 24, 2e8, 1e9, 6e7)
    chunks = build_rows(3, 500, 32, 1e8, 3e9, 2e7)
    passes = build_rows(3, 500, 24, 1e8, 3e9, 6e7)
    assert get_gate_result(compare_rows(once, iterations)) == ("inconclusive", "launch_count")
    assert get_gate_result(compare_rows(iterations, once)) == ("inconclusive", "launch_count")
    six, seven = build_rows(6, 500, 96, 1e8, 1e9, 6e7), build_rows(7, 480, 24, 0.9e8, 1e9, 6e7)
    assert get_gate_result(compare_rows(six, seven)) == ("inconclusive", "launch_count")
    for rows in (chunks, passes):
        assert get_gate_result(compare_rows(once, rows)) == ("failed", "total_slower")
        assert get_gate_result(compare_rows(rows, once)) == PASSED


def test_short_new_kernel_replaces_long_ones_only_if_the_run_completed():
    before, after = [("setup", 6), ("gemm", 800), ("softmax", 90)], [("setup", 6), ("pack", 9)]
    assert get_gate_result(compare_rows(before, after)) == ("inconclusive", "removed_kernels")
    assert get_gate_result(compare_rows(before, after, (None, RunRecord("complete")))) == PASSED


def test_new_kernel_does_not_replace_a_missing_file():
    before = [Row("scan", 80, file="a/rank0.csv"), Row("sort", 500, file="a/rank1.csv")]
    after = [Row("scan", 80, file="b/rank0.csv"), Row("pack", 9, file="b/rank0.csv")]
    comparison = compare_rows(before, after)
    assert get_gate_result(comparison) == ("inconclusive", "removed_kernels")
    assert "rank1.csv" in render(comparison)


def test_total_only_accepts_work_that_moved_between_kernels():
    before, after = [("gemm", 80), ("bias", 40)], [("gemm", 90), ("bias", 10)]
    assert compare_rows(before, after).gate.status == "failed"
    assert get_gate_result(compare_rows(before, after, total_only=True)) == PASSED


@pytest.mark.parametrize("after", [[("scan", None)], [("scan", 80), ("scan", None)]])
def test_missing_duration_is_inconclusive(after):
    comparison = compare_rows([("scan", 80)] * len(after), after)
    assert get_gate_result(comparison) == ("inconclusive", "no_duration")
    assert comparison.total_speedup is None


@pytest.mark.parametrize("record", [RunRecord("timed_out"), RunRecord("complete", launch_cap=1)])
def test_incomplete_run_is_inconclusive(record):
    rows = [("scan", 80)]
    assert get_gate_result(compare_rows(rows, rows, (None, record))) == ("inconclusive", "incomplete_input")


def test_run_records_identify_renamed_runs():
    rows = [Row("scan", 80, file="monday.ncu-rep"), Row("scan", 80, file="tuesday.ncu-rep")]
    assert get_gate_result(compare_rows(rows, rows, (SAMPLED, SAMPLED))) == ("inconclusive", "several_runs")


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ([("gemm", 100, 768)], [("gemm", 30)] * 2, "inconclusive"),  # 8 chunks, of which 2 are sampled
        ([("gemm", 100, 768)], [("gemm", 70)] * 2, "failed"),
        ([("gemm", 30)] * 2, [("gemm", 100, 768)], "inconclusive"),
        ([("gemm", 70)] * 2, [("gemm", 100, 768)], "passed"),
        ([("gemm", 100)], [("gemm", 50, 384), ("reduce", 9), ("reduce", 9)], "inconclusive"),
        ([("gemm", 100)] * 2, [("gemm", 50, 384), ("reduce", 9)] * 2, "passed"),
        ([("gemm", 100, 768)] * 2, [("gemm", 30)] * 2, "inconclusive"),  # chunks in a loop, no work metrics
        ([("gemm", 100)] * 2, [("gemm", 90, 48)] * 2, "inconclusive"),
        ([("gemm", 100)] * 2, [("gemm", 40, 48)] * 2, "passed"),  # faster even as two chunks
        ([("gemm", 100)] * 2, [("gemm", 90, 192)] * 2, "passed"),
        (
            [Row("gemm", 100, metrics=build_work(1))] * 2,
            [Row("gemm", 90, 48, metrics=build_work(1))] * 2,
            "passed",
        ),
        (
            [Row("gemm", 100, 768, metrics=build_work(8))] * 2,
            [Row("gemm", 30, metrics=build_work(1))] * 2,
            "inconclusive",
        ),
        (  # chunks of a persistent kernel keep its grid
            [Row("gemm", 100, metrics=build_work(8))] * 2,
            [Row("gemm", 30, metrics=build_work(1))] * 2,
            "inconclusive",
        ),
        (
            [Row("gemm", 30, metrics=build_work(1))] * 2,
            [Row("gemm", 90, metrics=build_work(3))] * 2,
            "failed",
        ),
    ],
)
def test_sampled_launch_counts_are_lower_bounds(before, after, expected):
    assert compare_rows(before, after, (SAMPLED, SAMPLED)).gate.status == expected


def build_top_record(**totals):
    kernels = tuple(KernelTotal(name, count, time * 1000.0) for name, (count, time) in totals.items())
    return RunRecord("complete", sampled=True, kernels=kernels)


def test_whole_run_totals_expose_chunking():
    records = build_top_record(gemm=(1, 100)), build_top_record(gemm=(8, 240))
    comparison = compare_rows([("gemm", 100, 768)], [("gemm", 30)], records)
    assert (comparison.total_scope, comparison.total_speedup) == ("whole_run", pytest.approx(100 / 240))
    assert get_gate_result(comparison) == ("failed", "total_slower")


def test_whole_run_totals_cover_kernels_that_were_not_profiled():
    before = build_top_record(gemm=(9, 9000), scan=(9, 900), pack=(9, 90))
    faster = build_top_record(gemm=(9, 800), scan=(9, 900), pack=(3, 90))
    slower = build_top_record(gemm=(9, 800), scan=(9, 900), pack=(9, 180))
    rows = [("gemm", 1000)], [("scan", 100)]
    assert get_gate_result(compare_rows(*rows, (before, faster))) == PASSED
    assert get_gate_result(compare_rows(*rows, (before, slower))) == ("failed", "pair_slower")
    assert get_gate_result(compare_rows(*rows, (SAMPLED, faster))) == ("inconclusive", "top_on_one_side")


def test_more_iterations_are_not_a_regression_of_the_unprofiled_kernels():
    rows, before = [("gemm", 1000)], build_top_record(gemm=(9, 9000), scan=(9, 900))
    more = build_top_record(gemm=(18, 18000), scan=(18, 1800))
    fewer_and_slower = build_top_record(gemm=(3, 3000), scan=(3, 800))
    assert get_gate_result(compare_rows(rows, rows, (before, more))) == ("inconclusive", "launch_count")
    for after, expected in ((more, "passed"), (fewer_and_slower, "failed")):
        assert compare_rows(rows, rows, (before, after), allowed=["launch-count"]).gate.status == expected


def test_kernel_that_left_the_top_is_paired_with_itself():
    before = build_top_record(gemm=(9, 9000), scan=(9, 900), pack=(9, 90))
    after = build_top_record(gemm=(9, 450), scan=(9, 900), pack=(9, 90))
    comparison = compare_rows([("gemm", 1000)], [("scan", 100)], (before, after))
    pairs = [(pair.before.name, pair.after.name, pair.speedup) for pair in comparison.pairs]
    assert pairs == [("gemm", "gemm", 20), ("scan", "scan", 1)]
    assert "20.0× faster" in render(comparison) and "Only before" not in render(comparison)


def test_timing_run_decides_between_the_launches_of_one_kernel():
    def build_record(*shares):
        kernels = (KernelTotal("gemm", sum(s.launch_count for s in shares), sum(s.total_ns for s in shares)),)
        return RunRecord("complete", kernels=kernels, shares=shares)

    # One grid serves two problem sizes, and either may be the weighted median.
    record = build_record(LaunchShare(0, 12, 1800e3))
    comparison = compare_rows([("gemm", 100)], [("gemm", 300)], (record, record))
    assert get_gate_result(comparison) == PASSED
    assert "timing run of all its launches is not" in render(comparison)
    assert comparison.pairs[0].next_action != "revert"

    before = build_record(LaunchShare(0, 9, 9000e3), LaunchShare(1, 9, 900e3))
    after = build_record(LaunchShare(0, 9, 8100e3), LaunchShare(1, 9, 1800e3))
    rows = [("gemm", 1000), ("gemm", 100, 8)], [("gemm", 900), ("gemm", 200, 8)]
    assert get_gate_result(compare_rows(*rows, (before, after))) == ("failed", "pair_slower")


def test_slower_unprofiled_kernel_is_shown_in_every_format():
    records = (build_top_record(gemm=(9, 9000), pack=(9, time)) for time in (90, 180))
    comparison = compare_rows([("gemm", 1000)], [("gemm", 1000)], tuple(records))
    assert "`pack`: 2.00× slower" in render(comparison)
    assert "2.00× slower" in render(comparison, "html") and '"revert"' in render(comparison, "json")


SIGNATURES = ["scan", "scan_v2", "gemm<64>", "gemm<128>", "map<Sub>", "map<Gelu>", "triton_poi_fused_add_1"]
ROWS = st.builds(
    Row,
    st.sampled_from([*SIGNATURES, "triton_poi_fused_add_2"]),
    st.floats(6, 5000),
    st.sampled_from([16, 32, 64]),
    st.sampled_from(["rank0.csv", "rank1.csv"]),
    st.sampled_from([0, 1]),
    st.just((9, 0)),
    st.none(),
)
PROFILES = st.lists(ROWS, min_size=1, max_size=8)


@given(PROFILES, st.randoms(), st.floats(0.05, 1))
def test_reordered_equal_or_faster_profile_passes(rows, random, factor):
    for scale in (1, factor):
        after = [
            row._replace(microseconds=row.microseconds * scale) for row in random.sample(rows, len(rows))
        ]
        comparison = compare_rows(rows, after, threshold=0.001)
        assert get_gate_result(comparison) == PASSED
        assert comparison.total_speedup == pytest.approx(1 / scale)


@given(PROFILES, st.randoms(), st.floats(1.06, 20))
def test_slower_kernel_never_passes(rows, random, factor):
    signature = random.choice(rows).signature
    after = [
        r._replace(microseconds=r.microseconds * factor) if r.signature == signature else r for r in rows
    ]
    assert compare_rows(rows, random.sample(after, len(after))).gate.status == "failed"


@given(PROFILES, PROFILES, st.randoms())
def test_slower_total_never_passes_and_no_launch_is_lost(before, after, random):
    comparison = compare_rows(before, after)
    before_us, after_us = (sum(row.microseconds for row in rows) for rows in (before, after))
    assert comparison.gate.status != "passed" or after_us <= 1.0501 * before_us
    entries = [*(pair.after for pair in comparison.pairs), *comparison.only_after]
    assert sum(entry.launches for entry in entries) == len(after)
