"""`compare` and its gate on timelines."""

import json

import pytest

import cutlt_ncu
from cutlt_ncu.errors import InputError
from tests.timeline.generator import MS, US, Program, build_loop, run_model


@pytest.fixture
def baseline(tmp_path):
    return build_loop(run_model).write_sqlite(tmp_path / "before.sqlite")


def add_stall(program):
    run_model(program)
    program.synchronize()
    program.compute_on_host(MS)


def add_launch(program):
    run_model(program)
    program.launch("relu(float *)", MS)


def build_slow_startup():
    program = Program()
    program.launch("relu(float *)", MS)
    program.compute_on_host(900 * MS)
    program.launch("void gemm<float>(float *)", 3 * MS)
    return build_loop(run_model, 29, program)


@pytest.mark.parametrize(
    ("program", "status", "reason"),
    [
        (build_loop(run_model), "passed", None),
        (build_slow_startup(), "passed", None),
        (build_loop(lambda p: run_model(p, 1200 * US)), "failed", "total_slower"),
        (build_loop(add_stall), "failed", "span_slower"),
        (build_loop(add_launch), "failed", "total_slower"),
        (build_loop(run_model, 10), "inconclusive", "launch_count"),
        (build_loop(run_model, program=Program("Other GPU")), "inconclusive", "different_gpus"),
        (build_loop(lambda p: p.launch("relu(float *)", MS)), "inconclusive", "removed_kernels"),
    ],
)
def test_gate(baseline, tmp_path, program, status, reason):
    gate = cutlt_ncu.compare(baseline, program.write_sqlite(tmp_path / "after.sqlite"), fail_if_slower=5).gate
    assert gate.status == status
    assert f"comparison.{reason}" in [r.code for r in gate.reasons] if reason else not gate.reasons


def test_json_answer_is_a_baseline(cli, baseline, tmp_path):
    after = build_loop(lambda p: run_model(p, 2 * MS)).write_pytorch(tmp_path / "after.json")
    cli("analyze", baseline, "-o", answer := tmp_path / "baseline.json")
    result = cli("compare", answer, after, "--fail-if-slower", "5", "--format", "json")
    document = json.loads(result.stdout)
    assert (result.returncode, document["total_speedup"]) == (1, 0.5)
    assert document["timeline"]["span_speedup"] == pytest.approx(0.5, rel=0.01)
    assert document["pairs"][0]["after"]["duration_range_ns"] == [6 * MS, 6 * MS]
    assert cli("compare", answer, after, "--format", "html").stdout.count('class="breakdown"') == 2
    answer.write_text(answer.read_text().replace('"total_ns": 90000000', '"total_ns": NaN'))
    with pytest.raises(InputError, match="no valid timeline"):
        cutlt_ncu.compare(answer, after)


def test_timeline_is_not_compared_with_an_ncu_report(baseline, samples):
    with pytest.raises(InputError, match="Only BEFORE is a timeline"):
        cutlt_ncu.compare(baseline, samples["transposeCoalesced"])
