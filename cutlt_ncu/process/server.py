"""The child's side of the worker protocol: a stream of pickled requests, and a stream of pickled replies.

A request is `(function, arguments)` and its reply is `(error, result)`. The first request's result is the
worker's state, which is passed as the first argument of every later function.

As a script, `python server.py REQUEST_PATH REPLY_PATH`, this runs under any Python from 3.10, with or without
cutlt-ncu installed. So does every module that such a worker's requests refer to.
"""

from __future__ import annotations

import os
import pickle
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from types import ModuleType
from typing import IO, Any

if __name__ == "__main__":
    # Make this package importable, but neither the packages installed beside it nor this directory.
    _directory = Path(__file__).resolve().parent
    sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != _directory]
    sys.modules["cutlt_ncu"] = ModuleType("cutlt_ncu")
    sys.modules["cutlt_ncu"].__path__ = [str(_directory.parent)]

from cutlt_ncu.errors import CutltError, WorkerError

WorkerRequest = tuple[Callable[..., Any], tuple[Any, ...]]
WATCHDOG_THREAD_NAME = "cutlt-ncu-watchdog"  # it holds no lock, so it does not prevent a fork


def serve_requests(requests: Iterable[WorkerRequest], replies: IO[bytes]) -> None:
    state: list[object] = []
    for function, arguments in requests:
        try:
            result = function(*state, *arguments)
            reply = pickle.dumps((None, result if state else None))
            state = state or [result]
        except CutltError as error:
            reply = pickle.dumps((error, None))
        except Exception as error:
            reply = pickle.dumps((WorkerError(f"{type(error).__name__}: {error}"), None))
        replies.write(reply)
        replies.flush()
        if not state:
            return


def iter_pickles(stream: IO[bytes]) -> Iterator[Any]:
    while True:
        try:
            yield pickle.load(stream)
        except EOFError:
            return


def _exit_with_parent(parent_pid: int) -> None:
    while os.getppid() == parent_pid:
        time.sleep(1)
    os._exit(1)


if __name__ == "__main__":
    threading.Thread(
        target=_exit_with_parent, name=WATCHDOG_THREAD_NAME, args=(os.getppid(),), daemon=True
    ).start()
    with Path(sys.argv[1]).open("rb") as _requests, Path(sys.argv[2]).open("wb") as _replies:
        for _path in sys.argv[1:]:
            if _path.startswith("/dev/fd/"):  # a grandchild must not keep the pipe open
                os.close(int(Path(_path).name))
        serve_requests(iter_pickles(_requests), _replies)
