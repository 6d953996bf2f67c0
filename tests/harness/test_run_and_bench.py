"""`run` and `bench` on the fake GPU, whose clock is simulated: see fakes/cupy.py."""

import csv
import io
import os
import subprocess
import sys
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cutlt_ncu.render.case_fields import format_measurement
from cutlt_ncu.render.formats import render_result


@pytest.mark.parametrize("command_line", ["run matmul", "bench matmul", "tune matmul"])
def test_missing_gpu_error_suggests_alternative(no_gpu, command_line):
    process = no_gpu(command_line)
    assert (
        process.returncode == 3 and "no NVIDIA GPU" in process.stderr and "runs without one" in process.stderr
    )


@pytest.mark.parametrize(
    "command_line", ["run nope", "run matmul --shape 4x4", "bench --shape 9:1:1", "tune saxpy --dtype i8"]
)
def test_usage_error_precedes_missing_gpu_error(no_gpu, command_line):
    process = no_gpu(command_line)
    assert process.returncode == 2 and "Traceback" not in process.stderr


def test_only_gpu_commands_need_cupy(cli, fake_gpu, tmp_path):
    (tmp_path / "cupy.py").write_text("raise ImportError('libcudart.so.13: cannot open shared object file')")
    environment = fake_gpu.build_environment()
    environment["PYTHONPATH"] = f"{tmp_path}{os.pathsep}{environment['PYTHONPATH']}"
    case = ("vector_add", "--variant=naive", "--shape=64")
    assert cli("kernels", env=environment).returncode == 0
    assert cli("tune", *case, "--dry-run", env=environment).returncode == 0
    for command in ("run", "bench", "tune"):
        process = cli(command, *case, env=environment)
        assert process.returncode == 3 and process.stderr.startswith("Error: Cannot import CuPy: libcudart")


def test_run_verifies_output(fake_gpu):
    document = fake_gpu.run_json("run matmul --shape 70x33x45 --dtype bf16")
    assert document["ok"] and 0 < document["error"] <= document["tolerance"]
    document = fake_gpu.run_json("run vector_add --variant naive --shape 99", exit_status=1, wrong=16)
    assert (document["ok"], document["error"]) == (False, None)


def test_cuda_error_has_no_traceback(fake_gpu):
    process = fake_gpu("run vector_add --variant naive --shape 99", fault=16)
    assert (
        process.returncode == 3
        and "illegal memory access" in process.stderr
        and "Traceback" not in process.stderr
    )


def test_bench_verifies_then_times_kernel_and_baselines_with_cold_l2(fake_gpu):
    document = fake_gpu.run_json("bench vector_add --variant all --shape 160 --samples 4", torch=True)
    tuned, naive = document["results"]
    assert (tuned["median_us"], naive["median_us"]) == pytest.approx((16, 25))
    assert (naive["samples"], naive["spread"]) == (4, pytest.approx(0))
    assert naive["gbps"] == pytest.approx(3 * 4 * 160 / 25e-6 / 1e9)
    assert naive["tflops"] == pytest.approx(160 / 25e-6 / 1e12)
    assert naive["ceiling_share"] == pytest.approx(naive["gbps"] / document["copy_gbps"])
    assert [naive[f"{peer}_us"] for peer in ("cupy", "torch", "torch_compile")] == pytest.approx([5] * 3)
    assert naive["vs_best_peer"] == pytest.approx(5 / 25)

    events = fake_gpu.events
    _verification, *timed = [n for n, event in enumerate(events) if event == "launch vector_add_kernel 16"]
    assert len(timed) == 3 + 4
    assert all(events[n - 2 : n] == ["flush", "event"] and events[n + 1] == "event" for n in timed)


def test_gemm_is_compared_with_nearest_ceiling(fake_gpu):
    document = fake_gpu.run_json("bench matmul --shape 32,256 --samples 2 --peer cupy --dtype f16,i8")
    small, large, _, integer = document["results"]
    # With the fake's 4 MiB free, the ceilings are a 256³ product and a 1 MiB copy, each taking 5 µs.
    assert document["gemm_tflops"] == {"f16": pytest.approx(2 * 256**3 / 5e6), "i8": None}
    assert document["copy_gbps"] == pytest.approx(2 * 2**20 / 5e3)
    assert (large["ceiling"], large["ceiling_share"]) == ("gemm", pytest.approx(5 / large["median_us"]))
    copy_fraction = 3 * 2 * 32**2 / small["median_us"] / (2 * 2**20 / 5)
    assert (small["ceiling"], small["ceiling_share"]) == ("copy", pytest.approx(copy_fraction))
    assert integer["verified"] and integer["ceiling_share"] is integer["best_peer"] is None


def test_failing_baseline_is_skipped(fake_gpu):
    process = fake_gpu("bench saxpy --shape 64 --samples 2")
    assert process.returncode == 0 and "| cupy µs | vs best peer |" in process.stdout
    assert "Skipped torch" in process.stdout


@pytest.mark.parametrize(("fault", "exit_status"), [("wrong", 1), ("crash", 3), ("fault", 3)])
def test_failing_case_does_not_affect_other_cases(fake_gpu, fault, exit_status):
    command_line = "bench vector_add --variant naive,tuned --shape 64 --samples 2 --peer none --format csv"
    process = fake_gpu(command_line, name="=1+1", **{fault: 16})
    failed, timed = csv.DictReader(io.StringIO(process.stdout))
    assert process.returncode == exit_status
    assert failed["problem"] and not failed["median_us"]
    assert float(timed["median_us"]) > 0 and timed["gpu"] == "'=1+1"


def test_csv_format_reports_notes_on_stderr(fake_gpu):
    process = fake_gpu("bench saxp* vector* --shape 64 --dtype f64 --samples 2 --peer none --format csv")
    assert [row["kernel"] for row in csv.DictReader(io.StringIO(process.stdout))] == ["vector_add"]
    assert "Skipped: `saxpy has no dtype 'f64'" in process.stderr


@given(st.text("=+-@\t\r\n ,;\"'a1"))
def test_no_csv_cell_is_a_formula(text):
    renderer = SimpleNamespace(build_rows=lambda result: [{"text": result, "number": -1.5}])
    _, (cell, negative) = csv.reader(io.StringIO(render_result(renderer, text, "csv")))
    assert not cell.lstrip().startswith(tuple("=+-@")) and negative == "-1.5"
    assert cell.replace("'", "").split() == text.replace("'", "").split()


def test_measurement_format_has_three_significant_digits():
    values = (None, 0.5, 12.34, 99.99, 2987.6)
    assert list(map(format_measurement, values)) == ["–", "0.500", "12.3", "100", "2,988"]


def test_fake_cupy_api_is_subset_of_real_api(fake_gpu):
    script = """
import types, cupy
def iter_names(prefix, owner):
    for name, value in vars(owner).items():
        if not name.startswith("_"):
            yield f"{prefix}.{name}"
            if isinstance(value, (type, types.SimpleNamespace)):
                yield from iter_names(f"{prefix}.{name}", value)
print(*iter_names("cupy.cuda", cupy.cuda), "cupy.get_default_memory_pool", "cupy.ndarray.fill", sep=",")
"""
    names = subprocess.check_output(
        [sys.executable, "-c", script], env=fake_gpu.build_environment(), text=True
    )
    assert "cupy.cuda.runtime.profilerStart" in names
    subprocess.run([sys.executable, "-c", f"import cupy; {names}"], check=True)
