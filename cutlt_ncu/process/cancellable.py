"""Run a command from an event loop, so that it ends with its task or with this process."""

from __future__ import annotations

import asyncio
import fcntl
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from tempfile import TemporaryFile

import anyio

from cutlt_ncu.errors import HostError
from cutlt_ncu.process.runner import ProcessResult
from cutlt_ncu.process.tree import terminate_tree

MAX_STDERR_BYTES = 4000
# Signal 0 only waits, while the command terminates its own children. `trace` gives nsys over 20 s.
_WAIT_FOR_EXIT = ((0, 30.0),)


async def run_cancellable(
    command: Sequence[str], *, input_text: str = "", working_directory: str | None = None
) -> ProcessResult:
    """Run `command`, which shares no standard stream with this process. Only the end of `stderr` is kept.

    On cancellation the command receives SIGINT, and what remains of its process tree is then killed.
    """
    with ExitStack() as stack:
        # Unlike pipes, files stay writable for a command that outlives this process while it cleans up.
        stdin, stdout, stderr = (stack.enter_context(TemporaryFile()) for _ in range(3))
        stdin.write(input_text.encode(errors="replace"))
        stdin.seek(0)
        read_end, write_end = os.pipe()
        stack.callback(os.close, write_end)
        stack.callback(os.close, read_end)
        try:
            process = await asyncio.create_subprocess_exec(
                *command,
                stdin=stdin,
                stdout=stdout,
                stderr=stderr,
                cwd=working_directory,
                pass_fds=(read_end,),
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            raise HostError(f"Cannot start the command: {error}.") from error
        try:
            _interrupt_on_hangup(read_end, process.pid)
            exit_status = await process.wait()
        finally:
            if process.returncode is None:
                with suppress(ProcessLookupError):
                    process.send_signal(signal.SIGINT)
                with anyio.CancelScope(shield=True):
                    await asyncio.to_thread(terminate_tree, process.pid, _WAIT_FOR_EXIT)
        omitted_byte_count = stderr.seek(max(0, stderr.seek(0, os.SEEK_END) - MAX_STDERR_BYTES))
        prefix = f"[{omitted_byte_count} earlier bytes omitted]\n" if omitted_byte_count else ""
        stdout.seek(0)
        return ProcessResult(
            exit_status,
            stdout.read().decode(errors="replace"),
            prefix + stderr.read().decode(errors="replace"),
        )


def _interrupt_on_hangup(read_end: int, pid: int) -> None:
    """Have Linux send SIGINT to `pid` when the pipe's write end closes, as it does if this process dies."""
    if sys.platform == "linux":
        fcntl.fcntl(read_end, fcntl.F_SETOWN, pid)
        fcntl.fcntl(read_end, fcntl.F_SETSIG, signal.SIGINT)
        fcntl.fcntl(read_end, fcntl.F_SETFL, os.O_ASYNC)
