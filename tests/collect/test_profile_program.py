"""`profile -- PROGRAM` end to end. Only ncu's collection is a stub."""

import json
import os
import re
import signal
import subprocess
import sys

import pytest

import cutlt_ncu
from tests.conftest import require
from tests.process.test_runner import PROCESS_TREE, list_live_processes, wait_for_process_tree


@pytest.fixture
def profile(cli, ncu_stub, tmp_path):
    return lambda *args, **options: cli("profile", "--ncu", ncu_stub.path, *args, cwd=tmp_path, **options)


def list_saved_files(directory):
    return sorted(path.name for path in directory.glob("ncu_reports/[!.]*"))


def test_saved_files_give_the_same_diagnosis(profile, cli, ncu_stub, tmp_path):
    result = profile("--format", "json", "--", "true")
    assert result.returncode == 0, result.stderr
    assert list_saved_files(tmp_path) == ["true.csv", "true.md", "true.ncu-rep", "true.run.json"]
    assert (ncu_stub.get_option("--set"), ncu_stub.get_option("--import-source")) == ("full", "yes")
    assert ncu_stub.get_option("--clock-control") == "none"
    assert "sharedBankConflicts.cu" in (tmp_path / "ncu_reports/true.md").read_text()

    later = cli("analyze", "ncu_reports/true.ncu-rep", "--format", "json", cwd=tmp_path)
    (profiled,), (analyzed,) = (json.loads(each.stdout)["kernels"] for each in (result, later))
    for key in ("name", "file", "bottleneck", "confidence", "duration_ns", "resources"):
        assert profiled[key] == analyzed[key]
    summary = [
        [(f["cause"], f["location"], round(f["speedup"], 2)) for f in k["findings"]]
        for k in (profiled, analyzed)
    ]
    assert summary[0] == summary[1] and summary[0][0][0] == "bank_conflicts"


def test_program_runs_once_unchanged_with_its_output_on_stderr(profile, tmp_path):
    script = "import json,os,sys; print(json.dumps([sys.argv[1:], os.getcwd(), os.environ['MARK'], input()]))"
    arguments = ["a b", "", "--help", "--", "-o", "$HOME"]
    result = profile(
        "--", sys.executable, "-c", script, *arguments, env={**os.environ, "MARK": "1"}, input="in\n"
    )
    line = json.dumps([arguments, str(tmp_path), "1", "in"])
    assert result.stderr.count(line) == 1 and line not in result.stdout
    assert "transposeCoalesced" in result.stdout


def test_second_run_keeps_the_first_and_reports_the_launch_cap(profile, tmp_path):
    (tmp_path / "ncu_reports").mkdir()
    (tmp_path / "ncu_reports/true.ncu-rep").write_text("first")
    result = profile("--max-launches", "1", "--", "true")
    assert "true-2.ncu-rep" in result.stdout and "--max-launches" in result.stdout
    assert (tmp_path / "ncu_reports/true.ncu-rep").read_text() == "first"


def test_a_compressed_report_is_found(profile, ncu_stub, tmp_path):
    ncu_stub.configure(suffix="z")
    assert "transposeCoalesced" in profile("--", "true").stdout
    assert "true.ncu-repz" in list_saved_files(tmp_path)


def test_a_failed_programs_report_is_kept_and_analysed(profile, tmp_path):
    result = profile("--", "sh", "-c", "exit 7")
    assert result.returncode == 3 and "exit code 7" in result.stderr
    assert "exit status 7" in result.stdout and "transposeCoalesced" in result.stdout
    assert len(list_saved_files(tmp_path)) == 4


@pytest.mark.parametrize(
    ("output", "status", "remedy"),
    [
        ("==ERROR== ERR_NVGPUCTRPERM - The user does not have permission", 0, "SYS_ADMIN"),
        ("==ERROR== Cuda driver is not compatible with Nsight Compute.", 1, "update the driver"),
        ("==ERROR== Unknown Error on device 0.", 9, "doctor"),
        ("==WARNING== No kernels were profiled.", 0, "filter"),
        ("", 0, "launches a CUDA kernel"),
    ],
)
def test_a_run_with_no_report_gets_its_remedy(profile, ncu_stub, tmp_path, output, status, remedy):
    ncu_stub.configure(report=None, output=[output], status=status)
    result = profile("--", "true")
    assert (result.returncode, result.stdout) == (3, "")
    assert remedy in result.stderr.rpartition("Error: ")[2] and not list_saved_files(tmp_path)


def test_profiling_error_with_exit_status_0_marks_the_run_as_failed(profile, ncu_stub, tmp_path):
    ncu_stub.configure(output=["==ERROR== LaunchFailed"], status=0)
    result = profile("--", "true")
    assert result.returncode == 3 and "transposeCoalesced" in result.stdout
    assert json.loads((tmp_path / "ncu_reports/true.run.json").read_text())["status"] == "failed"


def test_top_works_with_an_ncu_that_predates_the_export_options(profile, ncu_stub, tmp_path):
    ncu_stub.configure(unknown_options=["--config-file", "--rename-kernels"])
    result = profile("--top", "1", "--", "true")
    assert result.returncode == 0, result.stderr
    assert "true.csv" in list_saved_files(tmp_path)
    assert ncu_stub.get_option("--target-processes") == "all"


def test_ci_recipe_in_a_reused_workspace(profile, cli, ncu_stub, samples, tmp_path):
    """The cap is reached, but with `--top` that loses no time of the run."""

    def run_job(sample, answer="after.json"):
        ncu_stub.configure(report=samples[sample])
        assert profile("--top=3", "--max-launches=1", "-o", answer, "--", "true").returncode == 0
        return cli("compare", "baseline.json", answer, "--fail-if-slower=5", cwd=tmp_path)

    assert run_job("sobelFloat", "baseline.json").returncode == 0
    regression = run_job("sobelDouble")
    assert regression.returncode == 1
    assert regression.stdout.startswith("# Whole-run GPU time: 19.7× slower")
    assert run_job("sobelFloat").returncode == 0


def test_damaged_report_is_kept_and_exits_3(profile, ncu_stub, tmp_path):
    (tmp_path / "cut").write_bytes(b"NVR\0\1")
    ncu_stub.configure(report=tmp_path / "cut")
    result = profile("--", "true")
    assert result.returncode == 3 and "Traceback" not in result.stderr
    assert list_saved_files(tmp_path) == ["true.ncu-rep", "true.run.json"]


def test_real_ncu_errors_are_explained(cli, ncu, tmp_path):
    result = cli("profile", "--ncu", ncu, "--", "true", cwd=tmp_path)
    assert result.returncode == 3 and re.search("found no GPU|No kernels were profiled", result.stderr)
    assert cli("profile", "--ncu", ncu, "--ncu-arg=--bogus", "--", "true", cwd=tmp_path).returncode == 2


@pytest.fixture
def three_process_report(samples, tmp_path):
    home = samples["sobelDouble"].parents[2]
    tool = require(next(home.rglob("ReportMergeTool"), None), "needs ncu's ReportMergeTool")
    (tmp_path / "parts").mkdir()
    for name in ("sobelFloat", "transposeCoalesced", "addConstDouble"):
        (tmp_path / f"parts/{name}.ncu-rep").symlink_to(samples[name])
    subprocess.run(
        [tool, "-i", tmp_path / "parts", "-o", tmp_path / "all.ncu-rep", "-r", "concat"], check=True
    )
    return tmp_path / "all.ncu-rep"


@pytest.mark.parametrize(("launch_cap", "expected"), [(1, 1), (2, None), (3, 3), (4, None)])
def test_cap_is_reached_by_the_run_or_by_a_process(
    ncu_stub, three_process_report, tmp_path, launch_cap, expected
):
    ncu_stub.configure(report=three_process_report)
    analysis = cutlt_ncu.profile(["true"], ncu=ncu_stub.path, out_dir=tmp_path, max_launches=launch_cap)
    assert [record.launch_cap for record in analysis.run_records.values()] == [expected]


def test_top_profiles_the_kernel_with_the_largest_total(
    profile, cli, ncu_stub, three_process_report, tmp_path
):
    ncu_stub.configure(timing_report=three_process_report)
    result = profile("--top", "1", "--", "sh", "-c", "echo ran >> runs")
    assert result.returncode == 0, result.stderr
    assert (tmp_path / "runs").read_text() == "ran\nran\n" and "ran twice" in result.stdout
    assert ncu_stub.get_option("--launch-count", call=0) is ncu_stub.get_option("--kernel-id", call=0) is None
    pattern = ncu_stub.get_option("--kernel-name").removeprefix("regex:")
    assert re.fullmatch(r"\^\(\?:_Z18transposeCoalesced\w+\)\$", pattern)
    assert "92%" in result.stdout  # 1,421 µs of 1,542
    assert "92%" in cli("analyze", "ncu_reports", cwd=tmp_path).stdout
    assert list_saved_files(tmp_path) == ["sh.csv", "sh.md", "sh.ncu-rep", "sh.run.json"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_signal_terminates_the_process_tree(ncu_stub, tmp_path, number):
    pids = tmp_path / "pids"
    line = [
        sys.executable,
        "-m",
        "cutlt_ncu",
        "profile",
        "--ncu",
        ncu_stub.path,
        "--",
        sys.executable,
        "-c",
        PROCESS_TREE,
        pids,
    ]
    with subprocess.Popen(line, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as running:
        wait_for_process_tree(pids)
        running.send_signal(number)
        assert "Interrupted" in running.communicate(timeout=60)[1]
    assert (
        running.returncode == 128 + number
        and not list_live_processes(pids)
        and not list_saved_files(tmp_path)
    )


def test_timed_out_run_is_analyzed_and_stays_marked_incomplete(profile, cli, ncu_stub, tmp_path):
    ncu_stub.configure(early=True)
    result = profile("--timeout", "5", "--", "sleep", "60")
    assert result.returncode == 3 and "Timed out" in result.stderr
    for answer in (result.stdout, cli("analyze", "ncu_reports", cwd=tmp_path).stdout):
        assert "timed out" in answer and "transposeCoalesced" in answer
    gate = cli("compare", "ncu_reports", "ncu_reports", "--fail-if-slower=5", cwd=tmp_path)
    assert gate.returncode == 2


def test_timeout_covers_the_export(profile, ncu_stub):
    ncu_stub.configure(export_delay_seconds=600)
    result = profile("--timeout", "8", "--", "true")
    assert result.returncode == 3 and "Timed out while ncu exported" in result.stderr
    assert "transposeCoalesced" in result.stdout


def test_program_arguments_are_neither_echoed_nor_recorded(profile, tmp_path):
    result = profile("--", "true", "--token=secret")
    assert (
        "secret" not in result.stdout + result.stderr + (tmp_path / "ncu_reports/true.run.json").read_text()
    )


@pytest.mark.parametrize("output", ["ncu_reports/sh.ncu-rep", "ncu_reports/sh.csv", "script.sh"])
def test_output_does_not_replace_the_report_or_the_program(profile, tmp_path, output):
    (tmp_path / "script.sh").write_text("true")
    result = profile("-o", output, "--", "sh", "script.sh")
    assert result.returncode == 2 and "would overwrite" in result.stderr
    assert b"<!-- cutlt-ncu" not in (tmp_path / output).read_bytes()


def test_python_function_returns_text_and_attaches_partial_results(ncu_stub, tmp_path):
    analysis = cutlt_ncu.profile(["true"], ncu=ncu_stub.path, out_dir=tmp_path)
    assert analysis.kernels[0].name == "transposeCoalesced" and analysis.notes[-1].startswith("Saved ")
    with pytest.raises(cutlt_ncu.CutltError) as raised:
        cutlt_ncu.profile(["false"], ncu=ncu_stub.path, out_dir=tmp_path)
    assert "exit status 1" in raised.value.partial_result.warnings[0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "a program after `--`"),
        ("matmul -- true", "a program after `--`"),
        ("python train.py", "a program after `--`"),
        ("./my_app", "profile -- ./my_app"),
        ("./my_app --size 4", "go after `--`"),
        ("--shape 4 -- true", "only for a bundled kernel"),
        ("matmul --top 2", "only for a program"),
        ("--kernel ( -- true", "not a regular expression"),
        ("--top 1 --ncu-arg=-kfoo -- true", "kernel filter"),
        ("--timeout nan -- true", "--timeout"),
        ("-o missing/answer.md -- true", "Cannot write"),
    ],
)
def test_bad_usage_runs_nothing(profile, ncu_stub, arguments, message):
    result = profile(*arguments.split())
    assert result.returncode == 2 and message in result.stderr
    assert not ncu_stub.calls
