"""The parent's side of the worker protocol (see server.py): run code that may crash, hang or leak."""

from __future__ import annotations

__lazy_modules__ = ["subprocess", "tempfile"]

import atexit
import faulthandler
import os
import pickle
import select
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, Self

from cutlt_ncu.errors import HostError, WorkerError, WorkerTimeoutError
from cutlt_ncu.process import server
from cutlt_ncu.process.server import WorkerRequest
from cutlt_ncu.process.tree import describe_exit_status, terminate_tree

_PICKLE_PROTOCOL = 5  # the highest that every supported interpreter reads
# By key, the process ID, request pipe and reply pipe of each child that awaits its job.
_preforked_children: dict[str, tuple[int, IO[bytes], IO[bytes]]] = {}


class Worker[State]:
    """Holds `setup(*arguments)` in a new interpreter, and calls functions on that state there.

    `python` is another interpreter, which then uses its own packages. The child's output goes to standard
    error, or nowhere if `silent`. A CutltError raised in the child is raised here. After a WorkerError the
    child is terminated, and the next call starts a new one.
    """

    def __init__(
        self,
        setup: Callable[..., State],
        *arguments: object,
        python: str | None = None,
        environment: Mapping[str, str] | None = None,
        silent: bool = False,
    ) -> None:
        self._setup: WorkerRequest = (setup, arguments)
        self._python, self._environment, self._silent = python, environment, silent
        self._child: tuple[subprocess.Popen[bytes], IO[bytes], IO[bytes]] | None = None

    def start(self, timeout_seconds: float | None = None) -> None:
        """Start the child and run `setup`, unless it is running."""
        if self._child:
            return
        request_read, request_write = os.pipe()
        reply_read, reply_write = os.pipe()
        requests, replies = os.fdopen(request_write, "wb"), os.fdopen(reply_read, "rb")
        command = _build_command(self._python, f"/dev/fd/{request_read}", f"/dev/fd/{reply_write}")
        environment = {**os.environ, **(self._environment or {})}
        if self._python is None:
            environment["PYTHONPATH"] = os.pathsep.join(filter(None, sys.path))
        output = subprocess.DEVNULL if self._silent else 2
        try:
            process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=environment,
                pass_fds=(request_read, reply_write),
                start_new_session=True,
            )
        except OSError as error:
            requests.close()
            replies.close()
            raise HostError(f"Cannot run {command[0]}: {error.strerror}.") from error
        finally:
            os.close(request_read)
            os.close(reply_write)
        self._child = process, requests, replies
        try:
            self._send_request(self._setup, timeout_seconds)
        except BaseException:
            self.close()
            raise

    def call[Result](
        self, function: Callable[..., Result], *arguments: object, timeout_seconds: float | None = None
    ) -> Result:
        """Return `function(state, *arguments)`. `timeout_seconds` does not include `setup`."""
        self.start()
        try:
            result: Result = self._send_request((function, arguments), timeout_seconds)
        except WorkerError:
            self.close()
            raise
        return result

    def close(self) -> None:
        if self._child:
            (process, requests, replies), self._child = self._child, None
            terminate_tree(process.pid)
            process.wait()
            replies.close()
            with suppress(BrokenPipeError):
                requests.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _send_request(self, request: WorkerRequest, timeout_seconds: float | None) -> Any:
        assert self._child is not None
        process, requests, replies = self._child
        name = getattr(request[0], "__name__", "")
        try:
            pickle.dump(request, requests, _PICKLE_PROTOCOL)
            requests.flush()
            poller = select.poll()  # select() rejects descriptors from 1024 on
            poller.register(replies, select.POLLIN)
            if not poller.poll(None if timeout_seconds is None else min(timeout_seconds * 1000, 2**31 - 1)):
                raise WorkerTimeoutError(f"Worker call {name} timed out after {timeout_seconds:g} s.")
            reply = pickle.load(replies)
        except (EOFError, OSError, pickle.UnpicklingError):
            with suppress(subprocess.TimeoutExpired):
                process.wait(5)
            raise _build_crash_error(process.returncode or 0) from None
        return _unpack_reply(reply)


def prefork_child(key: str, warm_up: Callable[[], object]) -> None:
    """Fork a child that calls `warm_up`, then awaits the job of `call_isolated` with the same `key`."""
    if not can_fork() or key in _preforked_children:
        return
    request_read, request_write = os.pipe()

    def run_requested_job() -> object:
        os.close(request_write)
        with suppress(Exception):  # the job meets the same error, and reports it
            warm_up()
        return pickle.load(os.fdopen(request_read, "rb"))()

    pid, replies = _fork_child(run_requested_job)
    os.close(request_read)
    _preforked_children[key] = pid, os.fdopen(request_write, "wb"), replies


def call_isolated[Result](
    job: Callable[[], Result],
    meanwhile: Callable[[], object] = lambda: None,
    *,
    key: str | None = None,
) -> Result:
    """Return `job()` from a child process whose output is discarded. The parent calls `meanwhile`.

    `job` must be picklable if it has a `key` (see `prefork_child`) or `can_fork()` is false.
    """
    if not can_fork():
        meanwhile()
        with Worker(_get_job, job, silent=True) as worker:
            spawned_result: Result = worker.call(_run_job)
            return spawned_result
    if key in _preforked_children:
        pid, requests, stream = _preforked_children.pop(key)
        with suppress(BrokenPipeError), requests:  # a crash is reported below
            pickle.dump(job, requests)
    else:
        pid, stream = _fork_child(job)
    replies, wait_status = [], 0
    try:
        with stream, suppress(EOFError, pickle.UnpicklingError):
            meanwhile()
            replies = [pickle.load(stream), pickle.load(stream)]
    except BaseException:
        os.kill(pid, signal.SIGKILL)
        raise
    finally:
        with suppress(ChildProcessError):  # the host program may ignore SIGCHLD
            wait_status = os.waitpid(pid, 0)[1]
    if not replies:
        raise _build_crash_error(os.waitstatus_to_exitcode(wait_status))
    result: Result = _unpack_reply(replies[1])
    return result


def _fork_child(job: Callable[[], object]) -> tuple[int, IO[bytes]]:
    """Return the process ID and the reply pipe of a child that runs `job`."""
    reply_read, reply_write = os.pipe()
    if (pid := os.fork()) == 0:
        try:
            os.close(reply_read)
            while (
                _preforked_children
            ):  # an inherited request pipe would hide the parent's exit from a sibling
                _preforked_children.popitem()[1][1].close()
            faulthandler.disable()  # the parent reports a crash
            null = os.open(os.devnull, os.O_WRONLY)
            os.dup2(null, 1)
            os.dup2(null, 2)
            server.serve_requests([(_get_job, (job,)), (_run_job, ())], os.fdopen(reply_write, "wb"))
        finally:
            os._exit(0)  # skip the interpreter's teardown, which takes seconds with a large report
    os.close(reply_write)
    return pid, os.fdopen(reply_read, "rb")


@atexit.register
def _close_children() -> None:
    while _preforked_children:
        pid, requests, replies = _preforked_children.popitem()[1]
        with requests, replies, suppress(ProcessLookupError, ChildProcessError):
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)


def can_fork() -> bool:
    """A fork saves an interpreter start-up, but is safe only on Linux and without other threads.

    That includes native threads, such as those of PyTorch, a BLAS library or NVIDIA's disassembler.
    """
    safe_count = 1 + sum(thread.name == server.WATCHDOG_THREAD_NAME for thread in threading.enumerate())
    with suppress(OSError):
        return sys.platform == "linux" and len(os.listdir("/proc/self/task")) == safe_count  # noqa: PTH208
    return False


@contextmanager
def prepare_batch(*requests: WorkerRequest) -> Iterator[tuple[list[str], Callable[[], list[Any]]]]:
    """Yield a worker command for a launcher such as ncu, and a function that reads its results afterwards.

    That function returns the results of the completed requests after the first, or raises their first error.
    """
    with tempfile.TemporaryDirectory(prefix="cutlt-ncu-") as directory:
        request_path, reply_path = Path(directory, "requests"), Path(directory, "replies")
        request_path.write_bytes(b"".join(map(pickle.dumps, requests)))
        reply_path.touch()

        def read_results() -> list[Any]:
            with reply_path.open("rb") as stream:
                return list(map(_unpack_reply, server.iter_pickles(stream)))[1:]

        yield _build_command(None, str(request_path), str(reply_path)), read_results


def _build_command(python: str | None, *paths: str) -> list[str]:
    return [python or sys.executable, "-u", server.__file__, *paths]


def _unpack_reply(reply: Sequence[Any]) -> Any:
    error, result = reply
    if error is not None:
        raise error
    return result


def _build_crash_error(exit_status: int) -> WorkerError:
    hint = ", probably out of memory" if exit_status == -signal.SIGKILL else ""
    return WorkerError(f"Worker process crashed ({describe_exit_status(exit_status)}{hint}).")


def _get_job[Job](job: Job) -> Job:
    return job


def _run_job[Result](job: Callable[[], Result]) -> Result:
    return job()
