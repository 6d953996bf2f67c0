#!/usr/bin/env python3
"""Measure the Python time of a repeated kernel call, with `ct.launch` replaced by a function that returns.

On a GPU host it uses CuPy and PyTorch arrays. Elsewhere PyTorch's CPU tensors take their place, if it is
installed, and so do objects with a CuPy array's attributes; device and stream queries are then constants.
Exit status 1 means that a call exceeded the target.
"""

from __future__ import annotations

import functools
import itertools
import sys
import timeit
from collections.abc import Callable, Iterator
from importlib import import_module
from importlib.util import find_spec
from types import SimpleNamespace
from typing import Any
from unittest import mock

import numpy as np

from cutlt_kernels import _call, _libraries, get_kernel, list_kernel_names
from cutlt_kernels.spec import ArraySpec, clear_plan_cache
from cutlt_ncu.toolchain.driver import is_gpu_present

TARGET_US = 8
CALL_COUNT, REPEAT_COUNT = 100, 3
ROUND_COUNT = 8
MAX_EXTENT = 64
SHAPES = {
    "conv2d": "2x8x8x64x64x3x3",
    "matmul_splitk": "64x64x4096",
    "spmm_blocked_ell": "2x2x64x128x64",
    "upsample_nearest": "1x8x8x64",
}
GPU = _libraries.GpuModel("No GPU", "sm_90", 132)


class HostArray(np.ndarray[Any, Any]):
    """A NumPy array with CuPy's `data` attribute."""

    data: Any = SimpleNamespace(device_id=0, ptr=0)


def iter_libraries() -> Iterator[tuple[str, _libraries.ArrayLibrary]]:
    has_gpu = is_gpu_present()
    if has_gpu:
        yield "CuPy", _libraries.CupyLibrary(import_module("cupy"))
    else:
        stream = SimpleNamespace(ptr=0)
        cuda = SimpleNamespace(get_current_stream=lambda: stream, runtime=SimpleNamespace(getDevice=int))
        yield "CuPy stand-in", _libraries.CupyLibrary(SimpleNamespace(cuda=cuda, empty=HostArray))
    if find_spec("torch"):
        library = _libraries.TorchLibrary(import_module("torch"))
        if not has_gpu:
            library.device_type, library.get_device, library.get_stream = "cpu", int, int
        yield "PyTorch" if has_gpu else "PyTorch on the CPU", library


def measure_us(function: Callable[[], object], call_count: int = CALL_COUNT) -> float:
    return min(timeit.repeat(function, number=call_count, repeat=REPEAT_COUNT)) / call_count * 1e6


def measure_kernel(name: str, library: _libraries.ArrayLibrary) -> tuple[float, float, float]:
    """Return the µs of a call that plans, of a repeated one, and of a repeated one with `out`."""

    def allocate(index: int, spec: ArraySpec) -> Any:
        array = library.create_allocator(spec)()
        if isinstance(array, HostArray):
            array.data = SimpleNamespace(device_id=0, ptr=index << 32)
        return array

    kernel = get_kernel(name)
    case = kernel.create_case(shape=SHAPES.get(name) or [min(extent, MAX_EXTENT) for extent in kernel.shape])
    arrays = [allocate(*item) for item in enumerate((case.inputs | case.outputs).values())]
    inputs, out = arrays[: len(case.inputs)], arrays[len(case.inputs) :]
    keywords: dict[str, Any] = {"check_indices": False} if kernel.validate_data else {}
    call = functools.partial(kernel, *inputs, **keywords)
    planning_us = measure_us(lambda: (clear_plan_cache(), call()), 2)  # type: ignore[func-returns-value]
    return (
        planning_us,
        measure_us(call),
        measure_us(functools.partial(call, out=out[0] if len(out) == 1 else out)),
    )


def main() -> int:
    print("| Arrays | Kernel | Planning, µs | Repeated, µs | With `out`, µs |\n|---|---|---|---|---|")
    names, slowest_us = list_kernel_names(), 0.0
    for label, library in iter_libraries():
        with (
            mock.patch.object(_call, "ct", SimpleNamespace(launch=lambda stream, grid, kernel, values: None)),
            mock.patch.object(_libraries, "find_library", functools.cache(lambda _, found=library: found)),
            mock.patch.object(library, "get_gpu_model", lambda: GPU),
        ):
            rounds = [list(map(measure_kernel, names, itertools.repeat(library))) for _ in range(ROUND_COUNT)]
        for name, times_us in zip(names, np.min(rounds, axis=0), strict=True):
            slowest_us = max(slowest_us, *times_us[1:])
            print(f"| {label} | {name} | {' | '.join(f'{us:.1f}' for us in times_us)} |")
    return int(slowest_us >= TARGET_US)


if __name__ == "__main__":
    sys.exit(main())
