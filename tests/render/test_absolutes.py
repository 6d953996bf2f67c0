"""Absolute work, `--flops` and `--bytes`, and the completeness of docs/json.md."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

import cutlt_ncu
from cutlt_ncu.api.quantity import parse_quantity
from cutlt_ncu.diagnose.causes import CAUSES
from cutlt_ncu.diagnose.minimum_work import add_minimum_work
from cutlt_ncu.errors import InputError
from cutlt_ncu.model import Location, Message
from cutlt_ncu.model.run_record import KernelTotal, RunRecord
from cutlt_ncu.read.answer import read_answer
from cutlt_ncu.read.launch_filter import LaunchFilter
from tests.synthetic import METRICS_BY_CAUSE, analyze_launches, build_launch, diagnose_launch, render_analysis
from tests.timeline.generator import build_loop, run_model

# 1 ms at 1.5 GHz: 3 TFLOP/s of a peak of 30, and 400 GB/s of a peak of 2,000.
COUNTED = {"ffma_per_cycle": 1000, "ffma_peak": 10_000, "l2_hit_rate": 40}


@pytest.mark.parametrize(
    ("text", "expected"),
    [("2*4096**3", 2**37), ("2 * 16^2", 512), ("1.3e9", 1.3e9), ("(3+1)*1_000/2", 2000), (7, 7)],
)
def test_parse_quantity(text, expected):
    assert parse_quantity(text, "--flops") == expected


@pytest.mark.parametrize(
    "text", ["", "0", "-5", "1/0", "9**9**9", "nan", "1e999", "2*N", "len('a')", "1 GB", "2j"]
)
def test_invalid_quantity_names_the_option(text):
    with pytest.raises(InputError, match="--bytes: expected a count"):
        parse_quantity(text, "--bytes")


def test_absolutes_line():
    result = analyze_launches(build_launch(**COUNTED, fields={"grid": (400, 200, 1), "block": (256, 1, 1)}))
    expected = (
        "grid 400×200 · block 256 · 32 registers · DRAM 400 MB at 400 GB/s · 3 TFLOP/s FP32 · L2 hit rate 40%"
    )
    assert expected in render_analysis(result, "markdown")


@pytest.mark.parametrize(
    ("opcode", "expected"),
    [
        ("HMMA.16816.F32", 2 * 16 * 8 * 16),
        ("IMMA.8816.S8.S8", 2 * 8 * 8 * 16),
        ("HGMMA.64x128x16.F32.BF16", 2 * 16 * 128 * 16),
        ("HMMA", None),
        ("HMMA.884.F32.F32.STEP0", None),
        ("HMMA.SP.16832.F32", None),
        ("UTCHMMA", None),
    ],
)
def test_tensor_flops_per_warp_instruction(opcode, expected):
    flops = diagnose_launch(opcodes={opcode: 1e6}, tensor=50).absolutes.flops
    assert flops == (expected and pytest.approx(expected * 1e6))


def test_minimum_work():
    result = add_minimum_work(analyze_launches(build_launch(**COUNTED)), 1.5e9, 2e8)
    minimum = result.kernels[0].minimum
    assert (minimum.flops_ratio, minimum.bytes_ratio, minimum.duration_ns) == pytest.approx((2, 2, 1e5))
    assert "at least 100 µs; the launch takes 10× as long" in render_analysis(result, "markdown")
    assert (
        add_minimum_work(analyze_launches(build_launch(**COUNTED)), 1e12, 1e10).kernels[0].minimum.duration_ns
        is None
    )
    uncounted = add_minimum_work(analyze_launches(build_launch()), 1e9, None)
    assert uncounted.kernels[0].minimum.flops_ratio is None
    assert "(1 TFLOP/s effective)" in render_analysis(uncounted, "markdown")


def test_minimum_work_needs_one_entry():
    with pytest.raises(InputError, match="--kernel"):
        add_minimum_work(analyze_launches(build_launch("first"), build_launch("second", 1)), 1e9, None)


def build_document():
    samples = (
        (Location("a.cu", 3), 0.2),
        (Location("a.cu", 9, "x *= 0.5;"), 0.799),
        (Location("a.cu", 1), 0.001),
    )
    fields = {"hotspots": {"fp64": samples[1][0]}, "line_samples": samples}
    result = add_minimum_work(
        analyze_launches(build_launch(**METRICS_BY_CAUSE["fp64"], fields=fields)), 1e9, 1e8
    )
    record = RunRecord(
        status="failed", launch_cap=None, sampled=False, kernels=(KernelTotal("kernel", 1, 1e6),)
    )
    return json.loads(render_analysis(replace(result, run_records={"synthetic": record}), "json"))


def test_json_has_hot_lines_and_stall_reasons():
    (kernel,) = build_document()["kernels"]
    assert [(line["line"], line["share"]) for line in kernel["hot_lines"]] == [(9, 0.799), (3, 0.2)]
    assert list(kernel["stall_reasons"]) == ["tex_throttle", "wait", "selected"]
    assert sum(kernel["stall_reasons"].values()) == pytest.approx(1, abs=1e-5)


def iter_keys(node):
    if isinstance(node, list):
        for item in node:
            yield from iter_keys(item)
    elif isinstance(node, dict):
        for key, value in node.items():
            yield key
            if key not in ("stalls", "stall_reasons", "metrics"):  # their keys are data
                yield from iter_keys(list(value.values()) if key == "run_records" else value)


def test_every_json_key_is_documented():
    page = (
        (Path(__file__).parents[2] / "docs/json.md").read_text(encoding="utf-8").partition("## `compare`")[0]
    )
    assert [
        key for key in iter_keys(build_document()) if f"`{key}`" not in page and f'"{key}"' not in page
    ] == []


def test_saved_answer_keeps_class_basis_and_facts(tmp_path):
    result = analyze_launches(build_launch(**METRICS_BY_CAUSE["no_tensor_cores"] | {"static_shared": 8192}))
    original = replace(result.kernels[0], limit_check=Message("diagnose.summary"))
    path = tmp_path / "baseline.json"
    path.write_text(render_analysis(replace(result, kernels=(original,)), "json"), encoding="utf-8")
    (saved,) = read_answer(str(path), LaunchFilter(), CAUSES).kernels
    assert (saved.kernel_class, saved.facts) == (original.kernel_class, original.facts)
    assert saved.findings[0].basis == original.findings[0].basis is not None
    assert "per-kernel summary" in saved.limit_check.values["text"]


def test_ruled_out_causes_are_in_the_heading_and_the_json():
    causes = ("register_spill", "fp64")
    kernel = replace(diagnose_launch(), measured=False, findings=(), at_limit=False, ruled_out=causes)
    result = replace(analyze_launches(build_launch()), kernels=(kernel,))
    assert render_analysis(result, "markdown").startswith("## `kernel`: ruled out spills, FP64\n")
    assert json.loads(render_analysis(result, "json"))["kernels"][0]["ruled_out"] == list(causes)


def test_flops_and_bytes_options(cli, tmp_path):
    path = tmp_path / "raw.csv"
    path.write_text(
        '"ID","Kernel Name","gpu__time_duration.sum","dram__bytes_read.sum"\n'
        '"","","us","Mbyte"\n"0","copy","100","30"\n',
        encoding="utf-8",
    )
    answer = cli("analyze", path, "--flops=2*1000**3", "--bytes=1e7").stdout
    assert "2 GFLOP (20 TFLOP/s effective)" in answer
    assert "10 MB (100 GB/s effective); DRAM moves 3.0× that" in answer
    assert cli("analyze", path, "--flops=2*N").returncode == 2


def test_notebook_shows_a_timeline_as_the_command_does(cli, tmp_path):
    path = build_loop(run_model).write_sqlite(tmp_path / "run.sqlite")
    assert cutlt_ncu.analyze(path)._repr_markdown_() == cli("analyze", path).stdout
