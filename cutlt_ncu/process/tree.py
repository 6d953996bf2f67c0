"""Terminate a process together with its descendants."""

from __future__ import annotations

__lazy_modules__ = ["psutil"]

import os
import signal
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

import psutil

# Each signal, with the seconds to wait before the next.
Escalation = Sequence[tuple[int, float]]


def terminate_tree(
    session_id: int, escalation: Escalation = (), poll: Callable[[], object] = lambda: time.sleep(0.005)
) -> None:
    """Send each signal of `escalation`, then SIGKILL, until the session and its descendants have exited.

    `session_id` is the pid of a child started with `start_new_session`. `poll` is called while waiting.
    """
    processes: set[psutil.Process] = set()
    for signal_number, timeout_seconds in (*escalation, (signal.SIGKILL, 2.0)):
        processes = _find_live_processes(session_id, processes)
        for process in processes:
            with suppress(psutil.Error):
                process.send_signal(signal_number)
        deadline = time.monotonic() + timeout_seconds
        while (processes := _find_live_processes(session_id, processes)) and time.monotonic() < deadline:
            poll()


def _find_live_processes(session_id: int, known: set[psutil.Process]) -> set[psutil.Process]:
    """`known` retains descendants in other sessions, such as torchrun's workers, after their parent exits."""
    processes = set(known)
    for pid in psutil.pids():
        with suppress(psutil.Error, OSError):
            if os.getsid(pid) == session_id:
                processes.add(psutil.Process(pid))
    live: set[psutil.Process] = set()
    for process in processes:
        with suppress(psutil.Error):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                live.update([process], process.children(recursive=True))
    return live


def describe_exit_status(exit_status: int) -> str:
    """Describe a `Popen.returncode`: "exit status 2" or "Segmentation fault"."""
    return (exit_status < 0 and signal.strsignal(-exit_status)) or f"exit status {exit_status}"
