"""`compare` through the command line and the Python API, and with JSON answers as inputs."""

import json
import os
from pathlib import Path

import pytest
from click.testing import CliRunner

import cutlt_ncu
from cutlt_ncu.cli import main
from cutlt_ncu.model.run_record import KernelTotal, RunRecord
from cutlt_ncu.render import analysis as analysis_renderer
from cutlt_ncu.render.formats import render_result
from tests.comparison.profiles import Row, build_analysis, compare_rows, get_gate_result, write_csv
from tests.comparison.test_gate import INCONCLUSIVE, NO_REGRESSIONS, REGRESSIONS, SAMPLED

# Written by `analyze --format json` of commit f41e9d1, from BASELINE_ROWS.
RELEASED_BASELINE = Path(__file__).with_name("baseline-f41e9d1.json")
BASELINE_ROWS = [("scan(float *)", 80), ("scan(float *)", 700), ("pack(int)", 30)]
PAIR_KEYS = "before after speedup predicted fixed remaining appeared changes within_spread same_gpu warnings"


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_csv(Path("before.csv"), BASELINE_ROWS)
    write_csv(
        Path("slower.csv"), [*BASELINE_ROWS[:2], Row("pack(int)", 45, metrics={"instructions": 3 * 10**6})]
    )


def invoke(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def run_gate(before, after, *options):
    return invoke("compare", before, after, "--fail-if-slower=5", *options)


def test_released_json_keys_and_python_fields():
    document = json.loads(invoke("compare", "before.csv", "slower.csv", "--format=json").stdout)
    released_entry = json.loads(RELEASED_BASELINE.read_text())["kernels"][0]
    pair = document["pairs"][-1]
    assert document["schema"] == 1
    assert document.keys() >= {"pairs", "only_before", "only_after", "warnings", "total_speedup"}
    assert pair.keys() >= set(PAIR_KEYS.split())
    assert pair["before"].keys() >= released_entry.keys()
    assert pair["changes"] == [
        {"label": "Warp instructions", "before": 10**6, "after": 3 * 10**6, "unit": ""}
    ]

    comparison = cutlt_ncu.compare("before.csv", "slower.csv")
    assert (comparison.only_before, comparison.only_after, comparison.warnings) == ((), (), ())
    assert all(hasattr(comparison.pairs[0], key) for key in PAIR_KEYS.split())
    assert " ".join(comparison.to_frame().columns) == (
        "before_name before_duration_ns before_bottleneck before_cause "
        "after_name after_duration_ns after_bottleneck after_cause speedup predicted within_spread"
    )
    assert comparison._repr_markdown_().startswith("# Total: 1.02× slower")


def test_gate_result_is_in_the_exit_status_standard_error_and_json():
    assert run_gate("before.csv", "before.csv").exit_code == 0
    result = run_gate("before.csv", "slower.csv", "--format=json")
    document = json.loads(result.stdout)
    assert result.exit_code == 1
    assert "`pack` is slower: 30 µs → 45 µs (+50.0%)" in result.stderr
    assert (document["gate"]["status"], document["gate"]["reasons"][0]["code"]) == ("failed", "pair_slower")
    assert document["pairs"][-1]["next_action"] == "revert"
    assert run_gate("before.csv", "slower.csv", "--kernel=scan").exit_code == 0
    assert run_gate("before.csv", "slower.csv", "--total-only").exit_code == 0


def test_html_has_the_total_and_escapes_names():
    write_csv(Path("other.csv"), [("map<script>(int)", 50), ("map<b>(int)", 50)])
    page = run_gate("before.csv", "other.csv", "--format=html").stdout
    assert "<h1>Total: 8.10× faster" in page
    assert "map&lt;script&gt;" in page


@pytest.mark.parametrize("option", ["--fail-if-slower=nan", "--fail-if-slower=inf", "--allow=sampled"])
def test_invalid_gate_options(option):
    assert invoke("compare", "before.csv", "slower.csv", option).exit_code == 2


def test_reused_output_directory_is_inconclusive():
    write_csv(Path("out/app.csv"), BASELINE_ROWS)
    write_csv(Path("out/app-2.csv"), [("scan(float *)", 9000)])
    result = run_gate("before.csv", "out")
    assert result.exit_code == 2
    assert "`app-2.csv`" in result.stderr


def test_damaged_input_is_inconclusive_also_as_a_json_baseline():
    for directory in ("intact", "damaged"):
        write_csv(Path(directory, "rank0.csv"), BASELINE_ROWS)
    Path("damaged/rank1.ncu-rep").touch()
    invoke("analyze", "damaged", "-o", "damaged.json")
    for path in ("damaged", "damaged.json"):
        result = run_gate(path, "intact")
        assert result.exit_code == 2
        assert "rank1.ncu-rep" in result.stderr
        assert run_gate(path, "intact", "--allow=incomplete-input").exit_code == 0


TOP_RECORDS = [RunRecord("complete", kernels=(KernelTotal("gemm", n, n * 3e4),)) for n in (1, 8)]


@pytest.mark.parametrize(
    ("before", "after", "records"),
    [
        *(
            (*case[:2], (None, None))
            for table in (REGRESSIONS, NO_REGRESSIONS, INCONCLUSIVE)
            for case in table.values()
        ),
        ([("gemm", 100, 768)], [("gemm", 30)] * 2, (SAMPLED, SAMPLED)),
        ([("gemm", 30, 768)], [("gemm", 30)], TOP_RECORDS),
        ([("gemm", 30)], [("gemm", 30)], (None, RunRecord("timed_out"))),
        (
            [Row("gemm", 30, metrics={"sm_count": 108})],
            [Row("gemm", 30, metrics={"sm_count": 132})],
            (None, None),
        ),
    ],
)
def test_json_answers_give_the_gate_result_of_their_profiles(before, after, records):
    for path, rows, record in zip(("before.json", "after.json"), (before, after), records, strict=True):
        Path(path).write_text(render_result(analysis_renderer, build_analysis(rows, record), "json"))
    actual = cutlt_ncu.compare("before.json", "after.json", fail_if_slower=5)
    expected = compare_rows(before, after, records)
    assert (get_gate_result(actual), actual.total_speedup) == (
        get_gate_result(expected),
        expected.total_speedup,
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_released_baseline_is_accepted_on_either_side(encoding):
    Path("baseline").write_text(RELEASED_BASELINE.read_text(), encoding=encoding)
    assert run_gate("baseline", "before.csv").exit_code == 0
    assert run_gate("baseline", "slower.csv").exit_code == 1
    assert run_gate("slower.csv", "baseline").exit_code == 0


def test_baseline_from_standard_input_and_a_pipe(cli):
    text = RELEASED_BASELINE.read_text()
    assert cli("compare", "-", "slower.csv", "--fail-if-slower=5", input=text).returncode == 1
    read_descriptor, write_descriptor = os.pipe()
    with open(read_descriptor), open(write_descriptor, "w") as writer:  # noqa: PTH123
        writer.write(text)
        writer.close()
        assert run_gate(f"/dev/fd/{read_descriptor}", "slower.csv").exit_code == 1


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ('"schema": 1', '"schema": 2', "schema"),
        ('"kernels"', '"pairs"', "not a measured profile"),
        ('"measured": true', '"measured": false', "not a measured profile"),
        ('"total_ns": 30000', '"total_ns": NaN', "finite"),
        ('"total_ns"', '"total"', "missing key 'total_ns'"),
        ('"name": "pack"', '"name": 3', "expected str"),
        ("\n}", "", "damaged"),
    ],
)
def test_invalid_json_answer_is_an_input_error(old, new, expected):
    Path("baseline.json").write_text(RELEASED_BASELINE.read_text().replace(old, new))
    result = run_gate("baseline.json", "before.csv")
    assert result.exit_code == 2
    assert expected in result.stderr
