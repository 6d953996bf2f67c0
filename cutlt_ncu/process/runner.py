"""Run a command with a timeout, and terminate its process tree on a timeout or a signal."""

from __future__ import annotations

import os
import select
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from cutlt_ncu.errors import HostError, InterruptError
from cutlt_ncu.process.tree import Escalation, terminate_tree

POLL_SECONDS = 0.05
# A profiler finalizes its report on SIGINT.
GRACEFUL_ESCALATION = ((signal.SIGINT, 3.0), (signal.SIGTERM, 2.0))


class OutputMonitor(Protocol):
    def feed(self, data: bytes) -> None:
        """Receive output. Also called with b"" about every POLL_SECONDS while there is none."""


@dataclass(frozen=True)
class ProcessResult:
    exit_status: int  # negative for a signal
    stdout: str = ""
    stderr: str = ""
    timed_out: bool = False
    stop_signal: int | None = None  # the signal that this process received, with a monitor


def run_command(
    command: Sequence[str | Path],
    *,
    timeout_seconds: float | None = None,
    environment: Mapping[str, str] | None = None,
    monitor: OutputMonitor | None = None,
    escalation: Escalation = GRACEFUL_ESCALATION,
) -> ProcessResult:
    """Run `command` to completion. Raises HostError if it cannot start.

    Without `monitor`, the output is captured, standard input is empty, and a signal raises InterruptError.
    With `monitor`, the command is a user's program: it inherits standard input, its merged output goes to
    `monitor`, it is terminated by `escalation`, and a signal is returned in `stop_signal`.
    """
    stdout, stderr = bytearray(), bytearray()
    deadline = float("inf") if timeout_seconds is None else time.monotonic() + timeout_seconds
    with _defer_signals() as signals, _start_process(command, environment, monitor is not None) as process:
        sinks: list[Callable[[bytes], object]] = [monitor.feed if monitor else stdout.extend, stderr.extend]
        pipes = {
            pipe.fileno(): sink
            for pipe, sink in zip((process.stdout, process.stderr), sinks, strict=True)
            if pipe
        }

        def poll() -> bool:
            if not pipes:
                with suppress(subprocess.TimeoutExpired):
                    process.wait(POLL_SECONDS)
            elif _read_pipes(pipes):
                return True
            if monitor:
                monitor.feed(b"")
            return False

        try:
            while process.poll() is None and not signals and time.monotonic() < deadline:
                poll()
        finally:
            if terminated := process.poll() is None:
                terminate_tree(process.pid, escalation if monitor else (), poll)
        # Drain the pipes, without waiting for a background process that inherited them.
        deadline = time.monotonic() + 1
        while pipes and _read_pipes(pipes) and time.monotonic() < deadline:
            pass
    if signals and not monitor:
        raise InterruptError(f"Interrupted; {Path(command[0]).name} was terminated.", signals[0])
    return ProcessResult(
        process.returncode,
        stdout.decode(errors="replace"),
        stderr.decode(errors="replace"),
        timed_out=terminated and not signals,
        stop_signal=signals[0] if signals else None,
    )


def _start_process(
    command: Sequence[str | Path], environment: Mapping[str, str] | None, monitored: bool
) -> subprocess.Popen[bytes]:
    try:
        return subprocess.Popen(
            command,
            stdin=None if monitored else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT if monitored else subprocess.PIPE,
            env=environment,
            start_new_session=True,
        )
    except OSError as error:
        raise HostError(f"Cannot run {command[0]}: {error.strerror}.") from error


def _read_pipes(pipes: dict[int, Callable[[bytes], object]]) -> bool:
    """Pass available data to each pipe's sink, and remove closed pipes. Return whether any was readable."""
    readable, _, _ = select.select(pipes, [], [], POLL_SECONDS)
    for descriptor in readable:
        if data := os.read(descriptor, 1 << 16):
            pipes[descriptor](data)
        else:
            del pipes[descriptor]
    return bool(readable)


@contextmanager
def _defer_signals() -> Iterator[list[int]]:
    """Record termination signals in the yielded list instead of handling them."""
    signals: list[int] = []
    previous_handlers = {}
    if threading.current_thread() is threading.main_thread():
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT):
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
                previous_handlers[number] = signal.signal(number, lambda number, _: signals.append(number))
    try:
        yield signals
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)
