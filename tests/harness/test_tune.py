import json
import subprocess
import sys
from dataclasses import replace

import pytest

from cutlt_kernels.matmul import matmul
from cutlt_ncu.bundle.requests import CaseRequest
from cutlt_ncu.errors import HostError, InterruptError
from cutlt_ncu.harness.tune import Tuner
from cutlt_ncu.static.compiler import compile_kernel

CASE = "vector_add --shape 20000"


def get_status_by_tile(document):
    return {candidate["config"]["TILE"]: candidate["status"] for candidate in document["candidates"]}


def test_dry_run_needs_no_gpu_and_stores_nothing(no_gpu, tmp_path):
    document = json.loads(no_gpu(f"tune {CASE} --dry-run --arch sm_80 --format json").stdout)
    assert (document["measured"], document["winner"], document["arch"]) == (False, None, "sm_80")
    assert all(
        candidate["registers"] and candidate["time_us"] is None for candidate in document["candidates"]
    )
    assert len(document["candidates"]) == 5
    assert not (tmp_path / "tuned").exists()


def test_configs_that_spill_or_fail_to_compile_are_rejected(monkeypatch):
    def compile_launch(launch, arch):
        if launch.arguments[-1] == 16:
            raise HostError("The compiler crashed.")
        return compile_kernel(launch.kernel, launch.arguments, arch)

    space = [{"TM": 128, "TN": 256, "TK": 64, "occupancy": 1, "num_worker_warps": 4}, {"TK": 16}]
    monkeypatch.setitem(matmul.variants, "tuned", replace(matmul.variants["tuned"], space=space))
    result = Tuner(CaseRequest("matmul"), compile_launch, 120, print).compile_candidates("sm_90")
    assert [candidate.status for candidate in result.candidates] == ["compiled", "spills", "no_compile"]


def test_interrupt_during_compilation_stops_search():
    def compile_launch(launch, arch):
        raise InterruptError("Interrupted; tileiras was terminated.")

    with pytest.raises(InterruptError):
        Tuner(CaseRequest("vector_add"), compile_launch, 120, print).compile_candidates("sm_90")


def test_fastest_config_is_stored_and_used(fake_gpu):
    document = fake_gpu.run_json(f"tune {CASE}")
    assert set(get_status_by_tile(document).values()) == {"timed"}
    assert (document["winner"]["config"]["TILE"], document["winner"]["time_us"]) == (8192, 13)
    for command in ("run", "bench --samples 2"):
        assert fake_gpu(f"{command} {CASE}").returncode == 0
        assert {event for event in fake_gpu.events if "launch" in event} == {"launch vector_add_kernel 8192"}
    assert not fake_gpu.run_json(f"run {CASE}", name="Another GPU")["tuned"]


def test_search_continues_after_wrong_results_timeouts_and_crashes(fake_gpu):
    document = fake_gpu.run_json(
        f"tune {CASE} --timeout 8", wrong=8192, hang=4096, crash_when_timed=2048, fault=512
    )
    assert get_status_by_tile(document) == {
        8192: "wrong",
        4096: "failed",
        2048: "failed",
        1024: "timed",
        512: "failed",
    }
    assert document["winner"]["config"]["TILE"] == 1024
    assert {event for event in fake_gpu.events if "tuner" in event} == {"tuner 1024", "tuner 2048"}


def test_nothing_is_stored_if_every_config_fails(fake_gpu):
    process = fake_gpu("tune vector_add --variant naive --shape 64", wrong=16)
    assert process.returncode == 1 and "No configuration works" in process.stdout
    assert not fake_gpu.store_directory.exists()


def test_config_time_includes_auxiliary_launches(fake_gpu):
    script = """
import math
from cutlt_ncu.harness.tune import CaseRequest, TuningSession
request = CaseRequest("reduce_sum", shape="50000")
launches = request.create_case().plan_launches(4)
(time_us,) = TuningSession(request).time_configs([{}])
print(len(launches), time_us, sum(10 + math.prod(launch.grid) for launch in launches))
"""
    output = subprocess.check_output([sys.executable, "-c", script], env=fake_gpu.build_environment())
    launch_count, actual, expected = map(float, output.split())
    assert launch_count > 1 and actual == pytest.approx(expected)
