"""`trace` and `profile --top` with the real nsys. Having no GPU, a wrapper adds kernels to its export."""

import json
import os
import signal
import subprocess
import sys

import pytest

import cutlt_ncu
from tests.collect.ncu_stub import NcuStub
from tests.process.test_runner import PROCESS_TREE, list_live_processes, wait_for_process_tree
from tests.timeline.generator import MS, NCCL, build_loop, run_model

WRAPPER = """#!{python}
import os, sqlite3, subprocess, sys
if sys.argv[1] != "export":
    os.execv({nsys!r}, [{nsys!r}, *sys.argv[1:]])
subprocess.run([{nsys!r}, *sys.argv[1:]], check=True)
db = sqlite3.connect(sys.argv[sys.argv.index("-o") + 1])
db.execute("ATTACH ? AS replay", ({replay!r},))
db.execute("DELETE FROM main.StringIds WHERE id IN (SELECT id FROM replay.StringIds)")
db.execute("INSERT INTO main.StringIds SELECT * FROM replay.StringIds")
for (name,) in db.execute("SELECT name FROM replay.sqlite_master WHERE name LIKE 'CUPTI%'").fetchall():
    db.execute(f"CREATE TABLE main.{{name}} AS SELECT * FROM replay.{{name}}")
db.commit()
"""


def write_executable(path, text):
    path.write_text(text)
    path.chmod(0o755)
    return path


@pytest.fixture
def replay(nsys, tmp_path):
    def write_wrapper(timeline=None, directory=tmp_path):
        timeline = timeline or build_loop(run_model).write_sqlite(tmp_path / "replay.db")
        text = WRAPPER.format(python=sys.executable, nsys=str(nsys), replay=str(timeline))
        return write_executable(directory / "nsys", text)

    return write_wrapper


def test_program_without_kernels_runs_once_unchanged_and_saves_nothing(cli, nsys, tmp_path):
    script = "import json,os,sys; print(json.dumps([sys.argv[1:], os.getcwd(), input()]))"
    arguments = ["a b", "--help", "--", "-o", "$HOME", "%p", "it's"]
    result = cli(
        "trace", "--nsys", nsys, "--", sys.executable, "-c", script, *arguments, cwd=tmp_path, input="in\n"
    )
    assert result.stderr.count(json.dumps([arguments, str(tmp_path), "in"])) == 1, result.stderr
    assert result.returncode == 3 and "no GPU activity" in result.stderr and "qdstrm" not in result.stderr
    assert not list(tmp_path.iterdir())


def test_saved_files_contain_no_environment_arguments_or_output(cli, replay, timelines, tmp_path):
    wrapper = replay(next(timelines.glob("*/decode_baseline.sqlite")))
    environment = {**os.environ, "TOKEN": "planted-variable"}
    program = ["sh", "-c", "echo $TOKEN", "planted-argument"]
    result = cli("trace", "--nsys", wrapper, "--", *program, cwd=tmp_path, env=environment)
    assert "LAUNCH_BOUND" in result.stdout and "-- sh ARG..." in result.stdout, result.stderr
    files = sorted(tmp_path.glob("nsys_reports/[!.]*"))
    assert [file.name for file in files] == ["sh.md", "sh.run.json", "sh.sqlite"]
    assert not any(b"planted" in file.read_bytes() for file in files)
    analysis = cutlt_ncu.analyze(tmp_path / "nsys_reports")
    assert analysis.timeline.kernel_ns == 23180768 and not analysis.warnings


def test_timed_out_trace_stays_incomplete(cli, replay, tmp_path):
    result = cli("trace", "--nsys", replay(), "--timeout", "3", "--", "sleep", "60", cwd=tmp_path)
    assert result.returncode == 3 and "timed out" in result.stdout, result.stderr
    saved = tmp_path / "nsys_reports/sleep.sqlite"
    assert cutlt_ncu.compare(tmp_path / "replay.db", saved, fail_if_slower=5).gate.status == "inconclusive"


def test_failed_program_is_analyzed(replay, tmp_path):
    with pytest.raises(cutlt_ncu.CutltError, match="exit status 7") as raised:
        cutlt_ncu.trace(["sh", "-c", "exit 7"], nsys=replay(), out_dir=tmp_path / "out")
    assert "failed with exit status 7" in raised.value.partial_result.warnings[0]


@pytest.mark.parametrize(("number", "mode"), [(signal.SIGINT, "default"), (signal.SIGTERM, "default")])
def test_signal_stops_the_process_tree(replay, tmp_path, number, mode):
    program = [sys.executable, "-c", PROCESS_TREE, pids := tmp_path / "pids", mode]
    command = [sys.executable, "-m", "cutlt_ncu", "trace", "--nsys", replay(), "--", *program]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as running:
        wait_for_process_tree(pids)
        running.send_signal(number)
        assert "was interrupted" in running.communicate(timeout=60)[0]
    assert running.returncode == 128 + number and not list_live_processes(pids)


def test_qdstrm_only_host_is_detected_before_the_program_runs(cli, tmp_path):
    script = '#!/bin/sh\nwhile [ "$1" != -o ]; do shift; done\ntouch "${2%.nsys-rep}.qdstrm"\n'
    wrapper = write_executable(tmp_path / "nsys", script)
    result = cli("trace", "--nsys", wrapper, "--", "touch", "ran", cwd=tmp_path)
    assert result.returncode == 3 and "QdstrmImporter" in result.stderr and not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("has_kernels", "options", "ncu_run_count", "run_count"),
    [(True, [], 1, 2), (True, ["--ncu-arg=--nvtx"], 2, 2), (False, [], 2, 3)],
)
def test_top_times_with_nsys_or_falls_back(
    cli, ncu, samples, replay, tmp_path, has_kernels, options, ncu_run_count, run_count
):
    stub = NcuStub(tmp_path, ncu, report := samples["transposeCoalesced"])
    signature = cutlt_ncu.analyze(report).kernels[0].signature
    program = build_loop(run_model, int(has_kernels))
    if has_kernels:
        program.launch(NCCL, 90 * MS)
        program.launch(signature.replace(" *", "*"), 12 * MS)
    replay(program.write_sqlite(tmp_path / "replay.db"), stub.path.parent)
    command = ["--format", "json", "--", "sh", "-c", "echo >> runs"]
    result = cli("profile", "--ncu", stub.path, "--top", "1", *options, *command, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert len((tmp_path / "runs").read_text()) == run_count
    assert result.stderr.count("with ncu") == ncu_run_count - 1
    assert json.loads(result.stdout)["kernels"][0]["run_share"] == (0.75 if ncu_run_count == 1 else 1)


def test_timeout_bounds_the_export(nsys, tmp_path, monkeypatch):
    monkeypatch.setattr("cutlt_ncu.collect.nsys_run.MIN_EXPORT_TIMEOUT_SECONDS", 1)
    script = f'#!/bin/sh\n[ "$1" = export ] && sleep 600\nexec {nsys} "$@"\n'
    wrapper = write_executable(tmp_path / "nsys", script)
    with pytest.raises(cutlt_ncu.CutltError, match="export timed out"):
        cutlt_ncu.trace(["true"], nsys=wrapper, out_dir=tmp_path / "out", timeout=10)
