"""Forward the output of ncu and the program, report progress, and keep the lines that explain a failure."""

from __future__ import annotations

import re
import sys
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress

OutputCallback = Callable[[bytes], object]

FIRST_PROGRESS_SECONDS, MAX_PROGRESS_INTERVAL_SECONDS = 5.0, 60.0
_LAUNCH_PREFIX = b"==PROF== Profiling"
_MAX_KEPT_LINES = 200
_MAX_LINE_BYTES = 1 << 16


def write_to_stderr(data: bytes) -> None:
    """A notebook's standard error has no binary buffer."""
    stream = getattr(sys.stderr, "buffer", None)
    stream.write(data) if stream else sys.stderr.write(data.decode(errors="replace"))
    sys.stderr.flush()


class ProfilerOutputMonitor:
    """`hide_launches` suppresses ncu's line for each launch. `hidden_lines` matches nsys's status lines."""

    def __init__(
        self,
        on_output: OutputCallback,
        hide_launches: bool = False,
        hidden_lines: re.Pattern[bytes] | None = None,
    ) -> None:
        self._hidden_lines = hidden_lines
        self._on_output, self._hide_launches = on_output, hide_launches
        self._partial_line = b""
        self._error_lines: dict[bytes, None] = {}
        self._tail: deque[bytes] = deque(maxlen=_MAX_KEPT_LINES)
        self._launch_count = 0
        self._start_time, self._next_progress_seconds = time.monotonic(), FIRST_PROGRESS_SECONDS

    def feed(self, data: bytes) -> None:
        lines = (self._partial_line + data).splitlines(keepends=True)
        # Buffer an unterminated line, unless it is a prompt (no data follows) or is too long.
        unterminated = lines and not lines[-1].endswith((b"\n", b"\r")) and len(lines[-1]) < _MAX_LINE_BYTES
        self._partial_line = lines.pop() if unterminated and (data or lines[-1].startswith(b"==")) else b""
        self._process_lines(lines)
        elapsed = time.monotonic() - self._start_time
        if elapsed > self._next_progress_seconds:
            self._next_progress_seconds += min(self._next_progress_seconds, MAX_PROGRESS_INTERVAL_SECONDS)
            count = "" if self._hidden_lines else f"; launches profiled: {self._launch_count}"
            self._write(f"Still running after {elapsed:.0f} s{count}\n".encode())

    def finish(self) -> str:
        """Flush the output. Return ncu's errors and warnings, followed by the last lines of all output."""
        self._process_lines([self._partial_line] if self._partial_line else [])
        if self._tail and not self._tail[-1].endswith(b"\n"):
            self._write(b"\n")
        earlier = [line for line in self._error_lines if line not in self._tail]
        return b"".join([*earlier, *self._tail]).decode(errors="replace")

    def _process_lines(self, lines: list[bytes]) -> None:
        if hidden := self._hidden_lines:
            lines = [line for line in lines if line != b"\r" and not hidden.match(line)]
        other_lines = [line for line in lines if not line.startswith(_LAUNCH_PREFIX)]
        self._launch_count += len(lines) - len(other_lines)
        forwarded = other_lines if self._hide_launches else lines
        self._tail.extend(forwarded)
        for line in lines:
            if (b"==ERROR==" in line or b"==WARNING==" in line) and len(self._error_lines) < _MAX_KEPT_LINES:
                self._error_lines[line] = None
        if forwarded:
            self._write(b"".join(forwarded))

    def _write(self, data: bytes) -> None:
        with suppress(OSError):  # a closed terminal must not prevent the cleanup
            self._on_output(data)
