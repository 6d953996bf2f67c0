"""A fake CuPy, to test the harness without a GPU: NumPy arrays, the cuTile emulator and a simulated clock.

Tests put this directory first on PYTHONPATH. A launch takes 10 µs plus 1 µs for each block, and recording
an event 5 µs. FAKE_GPU is JSON: `log` is the path of the event log, `name` is the GPU's, and
`hang`, `crash`, `fault`, `wrong` and `crash_when_timed` inject that fault into the launches whose last
argument has the given value.
"""

import json
import math
import os
import signal
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from cuda.tile.tune import _tune

from cutlt_kernels import _device
from tests.kernels import tile_emulator

SETTINGS = json.loads(os.environ["FAKE_GPU"])
L2_BYTES = 1237
_clock = SimpleNamespace(us=0.0)


def __getattr__(name):
    return getattr(np, name)


def _log_event(event):
    with Path(SETTINGS["log"]).open("a") as log:
        print(event, file=log)


def _should_inject(fault_name, arguments):
    return fault_name in SETTINGS and type(arguments[-1]) is int and arguments[-1] == SETTINGS[fault_name]


def _enqueue_launch(launch):
    _log_event(
        f"launch {launch.name} {launch.arguments[-1] if type(launch.arguments[-1]) is int else ''}".strip()
    )
    if _should_inject("hang", launch.arguments):
        time.sleep(600)
    if _should_inject("crash", launch.arguments):
        os.kill(os.getpid(), signal.SIGKILL)
    if _should_inject("fault", launch.arguments):
        raise RuntimeError("cudaErrorIllegalAddress: an illegal memory access was encountered")
    if not _should_inject("wrong", launch.arguments):
        tile_emulator.emulate_launch(launch)
    _clock.us += 10 + math.prod(launch.grid)


def _benchmark_launch(stream, grid, kernel, arguments, flush_l2):
    _log_event(f"tuner {arguments[-1] if type(arguments[-1]) is int else ''}")
    if _should_inject("crash_when_timed", arguments):
        os.kill(os.getpid(), signal.SIGKILL)
    return 10.0 + math.prod(grid)


def empty(shape, dtype):
    if isinstance(shape, int) and shape % L2_BYTES == 0:
        return SimpleNamespace(fill=lambda value: _log_event("flush"))
    return np.empty(shape, dtype)


class _Event:
    def record(self):
        _log_event("event")
        _clock.us += 5
        self.us = _clock.us


class _Device:
    id, compute_capability, mem_info = 0, "90", (2**22, 2**23)
    attributes = {"MultiProcessorCount": 4}  # noqa: RUF012

    def synchronize(self):
        _log_event("synchronize")


cuda = SimpleNamespace(
    Device=_Device,
    Event=_Event,
    get_elapsed_time=lambda start, end: (end.us - start.us) / 1e3,
    get_current_stream=lambda: SimpleNamespace(ptr=0),
    runtime=SimpleNamespace(
        getDeviceProperties=lambda device: {
            "name": SETTINGS.get("name", "Fake GPU").encode(),
            "multiProcessorCount": 4,
            "l2CacheSize": L2_BYTES,
        },
        profilerStart=lambda: _log_event("start"),
        profilerStop=lambda: _log_event("stop"),
    ),
)


def get_default_memory_pool():
    return SimpleNamespace(free_all_blocks=lambda: None)


sys.modules["cupy._core._routines_linalg"] = SimpleNamespace(
    set_compute_type=lambda dtype, kind: None, COMPUTE_TYPE_DEFAULT=0, COMPUTE_TYPE_TF32=1
)
_emulator = tile_emulator.install_emulator()
_emulator.__enter__()
_device.enqueue_launch, _tune._benchmark = _enqueue_launch, _benchmark_launch
