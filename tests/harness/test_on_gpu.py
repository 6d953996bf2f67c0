"""The harness commands on a real GPU."""

import json
import os
import sys

import pytest

pytestmark = pytest.mark.gpu


@pytest.fixture
def run_json(cli, tmp_path):
    def run_command(*args):
        environment = {**os.environ, "CUTLT_NCU_TUNED": str(tmp_path / "tuned")}
        process = cli(*args[:1], "--format=json", *args[1:], env=environment, cwd=tmp_path)
        assert process.returncode == 0, process.stderr
        return json.loads(process.stdout)

    return run_command


def test_bench_times_sweep_against_cupy(run_json):
    results = run_json("bench", "vector_add", "--shape=1000001,16000000", "--peer=cupy")["results"]
    assert [row["verified"] and row["median_us"] > 0 and row["cupy_us"] > 0 for row in results] == [
        True,
        True,
    ]


def test_run_uses_tuned_config(run_json):
    case = ("matmul", "--shape=1000x520x264")
    winner = run_json("tune", *case)["winner"]["config"]
    verification = run_json("run", *case)
    assert verification["ok"] and verification["tuned"] and verification["config"].items() <= winner.items()


def test_profile_measures_one_launch_of_bundled_kernel(run_json, ncu):
    (kernel,) = run_json("profile", "matmul", "--variant=naive", "--shape=2048x2048x2048", "--ncu", ncu)[
        "kernels"
    ]
    assert (kernel["measured"], kernel["launches"], kernel["language"]) == (True, 1, "cutile")
    assert kernel["findings"][0]["cause"] == "no_tensor_cores"


@pytest.mark.parametrize(("options", "kernel_count"), [((), 2), (("--top=1",), 1)])
def test_profile_captures_two_launches_per_kernel(run_json, ncu, options, kernel_count):
    loop = (
        "import cupy\nx = cupy.empty(2**22)\nfor _ in range(50): cupy.sin(x, x), cupy.negative(x[:9], x[:9])"
    )
    kernels = run_json("profile", "--ncu", ncu, *options, "--", sys.executable, "-c", loop)["kernels"]
    assert [kernel["launches"] for kernel in kernels] == [2] * kernel_count and "sin" in kernels[0]["name"]
