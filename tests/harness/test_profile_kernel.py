"""`profile KERNEL` and the validation script, on the fake GPU and the ncu stub."""

import json
import subprocess
import sys

import pytest

from benchmarks.kernel_targets import DiagnosisTarget, SpeedTarget, iter_targets
from cutlt_ncu.bundle.requests import CaseRequest, find_kernels
from tests.conftest import ROOT


def test_without_gpu_the_kernel_is_inspected(no_gpu, tmp_path):
    result = no_gpu("profile vector_add --variant naive")
    first = result.stdout.splitlines()[0]
    assert result.returncode == 0 and "no GPU" in first and "nothing was measured" in first
    profiled, inspected = (
        json.loads(no_gpu(f"{verb} matmul --format json").stdout) for verb in ("profile", "inspect")
    )
    (profiled_kernel,), (inspected_kernel,) = profiled["kernels"], inspected["kernels"]
    assert {**profiled_kernel, "notes": None} == {**inspected_kernel, "notes": None}
    assert profiled_kernel["measured"] is False
    assert not (tmp_path / "ncu_reports").exists()


def test_main_launch_is_profiled_after_verification_and_warm_up(fake_gpu, ncu_stub):
    (fake_gpu.directory / "pickle.py").write_text("raise SystemExit('shadowed')")
    command = [
        sys.executable,
        "-P",
        "-m",
        "cutlt_ncu",
        "profile",
        "reduce_sum",
        "--shape=50000",
        f"--ncu={ncu_stub.path}",
    ]
    result = subprocess.run(
        command, env=fake_gpu.build_environment(), cwd=fake_gpu.directory, capture_output=True, text=True
    )
    assert result.returncode == 0 and "passed verification" in result.stdout, result.stderr
    assert (ncu_stub.get_option("--profile-from-start"), ncu_stub.get_option("--set")) == ("off", "full")
    main = next(
        step for step in CaseRequest("reduce_sum", shape="50000").create_case().plan_launches() if step.main
    )
    *before, start, launch, wait, stop = fake_gpu.events
    assert (before[-1], start, wait, stop) == ("synchronize", "start", "synchronize", "stop")
    assert launch.split()[1] == main.name and before.count(launch) >= 4
    assert (fake_gpu.directory / "ncu_reports/reduce_sum.md").read_text().startswith(result.stdout)


@pytest.mark.parametrize(
    ("fault", "output", "status", "message"),
    [
        ({"wrong": 16}, "", 1, "wrong result"),
        ({"fault": 16}, "", 3, "illegal memory access"),
        ({}, "==ERROR== ERR_NVGPUCTRPERM", 3, "performance counters"),
        ({}, "==WARNING== No kernels were profiled.", 3, "2025.4"),
    ],
)
def test_with_a_gpu_a_failure_is_an_error(fake_gpu, ncu_stub, fault, output, status, message):
    ncu_stub.configure(report=None, output=[output])
    result = fake_gpu(f"profile vector_add --variant naive --shape 64 --ncu {ncu_stub.path}", **fault)
    assert (result.returncode, result.stdout) == (status, "") and message in result.stderr.rpartition(
        "\nError: "
    )[2]
    assert ("start" in fake_gpu.events) == (not fault)


def test_explicit_ncu_without_gpu_exits_3(no_gpu, ncu):
    result = no_gpu(f"profile vector_add --ncu {ncu}")
    assert (result.returncode, result.stdout) == (3, "")


def test_validation_script_stops_resumes_and_retries(fake_gpu, ncu_stub):
    workloads, output_directory = fake_gpu.directory / "workloads", fake_gpu.directory / "out"
    (workloads / "apps").mkdir(parents=True)
    (workloads / "apps/app.py").touch()

    def run_script(*options):
        command = [sys.executable, ROOT / "benchmarks/validate_gpu.py", "apps", "--workloads", workloads]
        command += ["--out", output_directory, "--ncu", ncu_stub.path, *options]
        return subprocess.run(command, capture_output=True, text=True)

    stopped = run_script("--budget=0")
    assert stopped.returncode == 4 and "2 remain" in stopped.stdout
    assert run_script("--only=top").returncode == 0
    ncu_stub.configure(status=9, report=None)
    assert run_script().returncode == 1
    ncu_stub.configure(status=0, report=output_directory / "reports/app.ncu-rep")
    retried = run_script("--retry")
    assert retried.returncode == 0 and len(retried.stderr.splitlines()) == 1


def test_every_flawed_variant_and_speed_class_has_a_target():
    kernels = find_kernels([])
    targets = list(iter_targets(kernels))
    diagnosed = {(t.request.kernel, t.request.variant) for t in targets if isinstance(t, DiagnosisTarget)}
    assert diagnosed == {(k.name, name) for k in kernels for name, spec in k.variants.items() if spec.cause}
    assert "matmul tuned 8192x8192x8192 bf16" in {
        str(t.request) for t in targets if isinstance(t, SpeedTarget)
    }


@pytest.mark.parametrize(
    ("cause", "predicted", "expected"),
    [("fp64", 2.5, True), ("fp64", 2.7, False), ("fp64", 1.5, False), ("atomics", 2, False)],
)
def test_diagnosis_target_needs_the_cause_and_a_near_estimate(cause, predicted, expected):
    answers = {
        "bench k tuned": {"results": [{"median_us": 10}], "copy_gbps": 1},
        "bench k naive": {"results": [{"median_us": 20}], "copy_gbps": 1},
        "profile k naive": {"kernels": [{"findings": [{"cause": cause, "speedup": predicted}]}]},
    }
    assert DiagnosisTarget(CaseRequest("k", "naive"), "fp64").evaluate(answers)[2] is expected
