"""Run a case in a worker process, because a kernel that hangs or faults invalidates its CUDA context."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from cutlt_ncu.errors import CutltError, HostError
from cutlt_ncu.process.worker import Worker


class CaseFailedError(HostError):
    """One case raised an exception, timed out or crashed its worker. Other cases can still run."""


def run_in_worker[Result](
    worker: Worker[Any], function: Callable[..., Result], *arguments: object, timeout_seconds: float
) -> Result:
    """Return `worker.call(function, *arguments)`, or terminate the process and raise CaseFailedError.

    An error in the worker's setup would affect every case, so it propagates unchanged.
    """
    worker.start()
    try:
        return worker.call(function, *arguments, timeout_seconds=timeout_seconds)
    except CutltError as error:
        worker.close()
        raise CaseFailedError(str(error)) from error
