"""The Python API inside a long-lived process, such as a notebook or a training script."""

import subprocess
import sys

import pytest

SCRIPT = """
import ctypes, os, resource, sys, threading
from concurrent.futures import ThreadPoolExecutor
import psutil
import cutlt_ncu

report, host = sys.argv[1:]
forks = []
os.register_at_fork(before=lambda: forks.append(1))
if host == "python_thread":
    threading.Thread(target=threading.Event().wait, daemon=True).start()
if host == "native_thread":
    libc = ctypes.CDLL(None)
    assert libc.pthread_create(ctypes.byref(ctypes.c_ulong()), None, libc.pause, None) == 0
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (limit, limit))
    for _ in range(min(1100, limit - 100)):
        os.dup(0)

def get_duration(_):
    return cutlt_ncu.analyze(report).kernels[0].duration_ns

process = psutil.Process()
descriptor_count = process.num_fds()
with ThreadPoolExecutor(3) as pool:
    durations = (pool.map if host == "thread_pool" else map)(get_duration, range(3))
    assert set(durations) == {1_420_832}
assert process.children(recursive=True) == []
assert process.num_fds() == descriptor_count
assert bool(forks) == (host == "single_thread")
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")
@pytest.mark.parametrize("host", ["single_thread", "python_thread", "native_thread", "thread_pool"])
def test_calls_leave_no_child_or_descriptor_and_never_fork_beside_a_thread(samples, host):
    command = [sys.executable, "-W", "error", "-c", SCRIPT, samples["transposeCoalesced"], host]
    subprocess.run(command, stdin=subprocess.DEVNULL, check=True, timeout=120)
