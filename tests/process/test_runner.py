import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from cutlt_ncu.collect import output_monitor
from cutlt_ncu.collect.output_monitor import ProfilerOutputMonitor
from cutlt_ncu.errors import HostError
from cutlt_ncu.process import runner
from cutlt_ncu.process.runner import run_command

# Forks a worker into a new session, as torchrun does. "ignore-signals" applies to both processes.
PROCESS_TREE = """
import os, signal, sys, time
for number in (signal.SIGINT, signal.SIGTERM):
    signal.signal(number, signal.SIG_IGN if "ignore-signals" in sys.argv else signal.SIG_DFL)
if os.fork() == 0:
    os.setsid()
with open(sys.argv[1], "a") as pids:
    print(os.getpid(), file=pids)
time.sleep(60)
"""


def list_live_processes(pids):
    states = subprocess.run(
        ["ps", "-o", "stat=", "-p", ",".join(pids.read_text().split())], capture_output=True
    )
    return [state for state in states.stdout.split() if not state.startswith(b"Z")]


def wait_for_process_tree(pids):
    deadline = time.monotonic() + 60
    while not pids.exists() or len(pids.read_text().split()) < 2:
        assert time.monotonic() < deadline
        time.sleep(0.02)


def run_script(script, **options):
    chunks = []
    monitor = ProfilerOutputMonitor(chunks.append, **options)
    result = run_command(["sh", "-c", script], monitor=monitor)
    log = monitor.finish()
    return result.exit_status, log, b"".join(chunks)


def test_output_passes_through_unchanged():
    exit_status, _, output = run_script(r"printf 'a\377\r'; sleep 0.2; printf 'no end' >&2; exit 4")
    assert (exit_status, output) == (4, b"a\xff\rno end\n")


def test_log_keeps_early_errors():
    _, log, _ = run_script("echo ==ERROR== first; seq 100000")
    assert log.startswith("==ERROR== first") and log.endswith("100000\n")
    assert len(log) < 5000


def test_progress_counts_hidden_launches(monkeypatch):
    monkeypatch.setattr(output_monitor, "FIRST_PROGRESS_SECONDS", 0.1)
    _, _, output = run_script(
        """printf '==PROF== Profiling "k"'; sleep 0.2; echo ' 100%'; sleep 1""", hide_launches=True
    )
    assert b"launches profiled: 1" in output and b"100%" not in output


def test_timeout_kills_descendants_that_ignore_signals(tmp_path, monkeypatch):
    monkeypatch.setattr(
        runner, "GRACEFUL_ESCALATION", [(number, 0.3) for number, _ in runner.GRACEFUL_ESCALATION]
    )
    pids = tmp_path / "pids"
    command = [
        "sh",
        "-c",
        'echo started; "$@"; exit',
        "sh",
        sys.executable,
        "-c",
        PROCESS_TREE,
        str(pids),
        "ignore-signals",
    ]
    assert run_command(
        command, monitor=ProfilerOutputMonitor(lambda _: wait_for_process_tree(pids)), timeout_seconds=0.5
    ).timed_out
    assert not list_live_processes(pids)


def test_background_child_is_neither_awaited_nor_killed():
    exit_status, _, output = run_script("sleep 60 & echo $!")
    assert exit_status == 0 and Path(f"/proc/{int(output)}").exists()
    os.kill(int(output), signal.SIGKILL)


def test_unstartable_command_raises(tmp_path):
    with pytest.raises(HostError, match="Cannot run"):
        run_command([tmp_path])


def test_coerced_locale_is_not_inherited():
    script = "from cutlt_ncu.collect.environment import get_user_environment as get; print(get())"
    result = subprocess.run(
        [sys.executable, "-c", script],
        env={"PATH": os.defpath, "PYTHONPATH": os.pathsep.join(sys.path)},
        capture_output=True,
    )
    assert b"PATH" in result.stdout and b"LC_CTYPE" not in result.stdout
