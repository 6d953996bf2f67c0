from dataclasses import replace

import pytest

import cutlt_ncu
from cutlt_ncu.comparison import compare_analyses
from cutlt_ncu.model import Message
from tests.comparison.profiles import Row, build_analysis, compare_rows, render


def list_matches(comparison):
    return {(pair.before.signature, pair.after.signature, pair.match) for pair in comparison.pairs}


def test_total_is_the_headline():
    comparison = compare_rows([("gemm", 80)], [("gemm", 40, 384), ("reduce", 200)])
    assert comparison.total_speedup == pytest.approx(1 / 3)
    assert render(comparison).startswith("# Total: 3.00× slower, 80 µs → 240 µs\n")
    assert comparison.pairs[0].next_action == "revert"


def test_equal_signatures_pair_first_then_similar_names_with_a_warning():
    before, after = ([(n, 50) for n in names] for names in (["scan", "gemm_v1"], ["gemm_v2", "scan", "pack"]))
    comparison = compare_rows(before, after)
    assert list_matches(comparison) == {
        ("scan", "scan", "configuration"),
        ("gemm_v1", "gemm_v2", "similar_name"),
    }
    assert [entry.name for entry in comparison.only_after] == ["pack"]
    assert "`gemm_v1` → `gemm_v2`" in render(comparison).split("|")[0]


@pytest.mark.parametrize(("removed", "added"), [("map<Gelu>", "map<Cast>"), ("sort_kernel", "gemm_kernel")])
def test_unrelated_kernels_are_not_paired(removed, added):
    comparison = compare_rows([("map<Sub>", 50), (removed, 50)], [("map<Sub>", 50), (added, 50)])
    assert list_matches(comparison) == {("map<Sub>", "map<Sub>", "configuration")}
    assert f"Only before: `{removed}`" in render(comparison)


def test_single_kernels_pair_with_a_warning():
    [pair] = compare_rows([("sort", 50)], [("gemm", 25)]).pairs
    assert (pair.speedup, [warning.code for warning in pair.warnings]) == (2, ["comparison.unrelated_names"])


def test_launches_of_severalfold_different_time_are_separate_pairs():
    comparison = compare_rows([("scan", 20), ("scan", 900)], [("scan", 300), ("scan", 10)])
    assert [pair.speedup for pair in comparison.pairs] == [3, 2]


def test_uneven_sweep_has_a_warning():
    comparison = compare_rows(
        [("gemm", 10, 16), ("gemm", 80, 32)], [("gemm", 64, 16), ("gemm", 8, 8), ("gemm", 1, 4)]
    )
    assert "problem sizes" in render(comparison)


@pytest.mark.parametrize(
    ("instructions", "traffic", "expected"), [(8, 8, 8), (8, 4, 4), (8, 1, None), (1, 8, None)]
)
def test_work_differs_only_if_instructions_and_bytes_both_change(instructions, traffic, expected):
    before = Row("scan", 50, metrics={"instructions": 1e6, "dram_read_bytes": 1e7})
    after = Row("scan", 400, metrics={"instructions": instructions * 1e6, "dram_read_bytes": traffic * 1e7})
    comparison = compare_rows([before], [after])
    assert comparison.pairs[0].work_ratio == expected
    assert comparison.pairs[0].next_action == ("match_workloads" if expected else "revert")
    assert ("another problem size" in render(comparison)) == bool(expected)


@pytest.mark.parametrize(
    ("metrics", "expected"), [({"sm_count": 50}, "different GPUs"), ({"sm_hz": 1.2e9}, "SM clocks differ")]
)
def test_hardware_difference_follows_the_headline(metrics, expected):
    reference = {"sm_count": 100, "sm_hz": 1.5e9}
    analyses = (build_analysis([Row("scan", 900, metrics=m)]) for m in (reference, reference | metrics))
    assert expected in render(compare_analyses(*analyses)).splitlines()[2]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ([("scan", 100)], [("scan", 102)]),
        ([("scan", 100)], [Row("scan", 200, architecture=(8, 0))]),
        ([("scan", 90), ("scan", 110)], [("scan", 95), ("scan", 120)]),
    ],
)
def test_no_revert_within_noise_or_across_gpus(before, after):
    assert "Revert" not in render(compare_rows(before, after))


def test_finding_is_not_fixed_if_its_metrics_are_missing():
    metrics = {"sm": 80, "dram": 10, "l1": 10, "l2": 10, "fp64": 80, "fp64_ratio": 64}
    [pair] = compare_rows([Row("scan", 900, metrics=metrics)], [("scan", 900)]).pairs
    assert pair.before.findings
    assert (pair.fixed, [warning.code for warning in pair.warnings]) == ((), ["comparison.metrics_differ"])


def test_conflict_counters_are_shown_with_the_confirming_metric():
    before, after = ([Row("tile", None, metrics={"shared_load_conflicts": count})] for count in (64000, 0))
    markdown = render(compare_rows(before, after))
    assert "| Shared-load bank conflicts | 64000 | 0 |" in markdown
    assert "wavefronts_shared_excessive" in markdown


def test_warnings_are_never_cut_for_size():
    analysis = build_analysis([(f"kernel_{'x' * 50}_{index}", 50) for index in range(200)])
    assert len(render(compare_analyses(analysis, analysis)).encode()) <= 8000
    warnings = tuple(Message("comparison.saved_warning", file=f"rank{i}", text="x" * 200) for i in range(60))
    markdown = render(compare_analyses(analysis, replace(analysis, warnings=warnings)))
    assert all(f"`rank{index}`" in markdown for index in range(60))


def test_renamed_kernel_has_its_prediction(samples):
    [pair] = cutlt_ncu.compare(samples["transposeCoalesced"], samples["transposeNoBankConflicts"]).pairs
    assert pair.speedup == pytest.approx(1.42, abs=0.01)
    assert (pair.fixed, pair.predicted.cause, pair.next_action) == (
        ("bank_conflicts",),
        "bank_conflicts",
        "stop",
    )
    assert pair.changes[0].label == "Shared-memory wavefronts"


def test_two_launches_of_one_report(corpus):
    path = next(corpus.glob("*/dot_product.ncu-rep"))
    [pair] = cutlt_ncu.compare(path, path, before_launch=0, after_launch=1).pairs
    assert (round(pair.speedup), pair.fixed) == (28, ("atomics",))
