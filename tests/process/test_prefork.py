"""Children that are forked before their job is known."""

import os
from functools import partial

import pytest

from cutlt_ncu.errors import WorkerError
from cutlt_ncu.process import worker

VARIABLE = "CUTLT_TEST_WARM_UP"


@pytest.fixture(autouse=True)
def allow_fork(monkeypatch):
    monkeypatch.setattr(worker, "can_fork", lambda: True)  # other tests may have left threads


def test_job_runs_once_in_the_child_with_its_key():
    for key in ("first", "second"):
        worker.prefork_child(key, partial(os.environ.__setitem__, VARIABLE, key))
    job = partial(os.getenv, VARIABLE)
    results = [worker.call_isolated(job, key=key) for key in ("other", "second", "first", "first")]
    assert results == [None, "second", "first", None]


def test_warm_up_exception_is_ignored():
    worker.prefork_child("key", partial(int, "text"))
    assert worker.call_isolated(partial(int, "7"), key="key") == 7


def test_warm_up_crash_is_reported():
    worker.prefork_child("key", partial(os._exit, 3))
    with pytest.raises(WorkerError, match="crashed"):
        worker.call_isolated(partial(int, "7"), key="key")


def test_unused_child_is_reaped():
    worker.prefork_child("key", int)
    pid = worker._preforked_children["key"][0]
    worker._close_children()
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)
