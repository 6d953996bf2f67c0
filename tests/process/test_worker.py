import operator
import os
import time

import pytest

from cutlt_ncu.errors import InputError, WorkerError, WorkerTimeoutError
from cutlt_ncu.model.run_record_format import parse_run_record
from cutlt_ncu.process import worker
from cutlt_ncu.process.runner import run_command
from cutlt_ncu.process.worker import Worker, call_isolated, prepare_batch


def test_worker_keeps_its_state_and_restarts_after_a_timeout():
    with Worker(int, "60") as child:
        assert child.call(operator.add, 1) == 61
        with pytest.raises(WorkerTimeoutError, match=r"sleep timed out after 0\.1 s"):
            child.call(time.sleep, timeout_seconds=0.1)
        assert child.call(operator.mul, 2) == 120


def test_expected_errors_keep_their_type():
    with Worker(str, "{") as child, pytest.raises(InputError):
        child.call(parse_run_record)


@pytest.mark.filterwarnings("ignore:.*multi-threaded")
@pytest.mark.parametrize("fork", [True, False])
def test_isolated_call_returns_a_result_or_reports_a_crash(monkeypatch, fork):
    monkeypatch.setattr(worker, "can_fork", lambda: fork)
    assert call_isolated(os.getppid) == os.getpid()
    with pytest.raises(WorkerError, match="Aborted"):
        call_isolated(os.abort)


def test_batch_runs_under_a_launcher():
    with prepare_batch((int, ("4",)), (operator.add, (1,))) as (command, read_results):
        assert read_results() == []
        run_command(["env", *command])
        assert read_results() == [5]
