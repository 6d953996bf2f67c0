"""A NumPy emulator of `cuda.tile`, which runs the unchanged kernel bodies one block at a time.

    with tile_emulator.install_emulator():
        assert case.allocate(numpy).verify().ok

It is stricter than a GPU: undetermined padding is NaN, blocks run in a shuffled order, and what cuTile
calls undefined behavior raises. It cannot detect races, cuTile's type rules or compiler faults.
"""

import itertools
import math
import random
import sys
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest

import cutlt_kernels
from cutlt_kernels import _call, _device, _libraries
from cutlt_kernels._arrays import get_numpy_dtype
from cutlt_kernels._fp8 import Fp8View
from cutlt_kernels.spec import PlannedLaunch

cutile = pytest.importorskip("cuda.tile", reason="needs cuTile")

TFLOAT32 = object()
PADDING = {cutile.PaddingMode.ZERO: 0, cutile.PaddingMode.NEG_INF: -np.inf}
UNDETERMINED = cutile.PaddingMode.UNDETERMINED
current = SimpleNamespace(block=None, grid=None)


class UndefinedBehaviorError(AssertionError):
    pass


class Tile(np.ndarray):
    def astype(self, dtype):
        if dtype is TFLOAT32:  # the low 13 bits of the mantissa are dropped
            return (super().astype(np.float32).view(np.uint32) & 0xFFFFE000).view(np.float32)
        return super().astype(dtype)


def make_tile(values):
    values = np.asarray(values)
    if any(extent & (extent - 1) for extent in values.shape):
        raise TypeError(f"tile extents must be powers of two: {values.shape}")
    return values.view(Tile)


class Array:
    """Global memory. A kernel accesses its elements only through the operations below."""

    def __init__(self, data):
        self.data, self.shape, self.dtype, self.ndim = data, data.shape, data.dtype, data.ndim

    def slice(self, axis, start, stop):
        if not (0 <= start < self.shape[axis] and start <= stop <= self.shape[axis]):
            raise UndefinedBehaviorError(f"slice {start}:{stop} of {self.shape}")
        return Array(self.data[(np.s_[:],) * axis + (np.s_[int(start) : int(stop)],)])

    def tiled_view(self, shape, *, padding_mode=UNDETERMINED, traversal_steps=None):
        def atomic_store_add(index, update):
            window = _get_window(self, index, shape)
            window += _crop_to_shape(update, window.shape)

        def load_box(index, *, latency=None):
            """Pads at negative indices too, as TMA does. cuTile does not document them."""
            axes = zip(index, traversal_steps or shape, shape, strict=True)
            indices = np.ix_(*(int(i) * step + np.arange(extent) for i, step, extent in axes))
            return gather(self, indices, padding_value=_get_padding_value(self, padding_mode))

        return SimpleNamespace(atomic_store_add=atomic_store_add, load=load_box)


def _get_window(array, index, shape, check_bounds=True):
    starts = [int(i) * extent for i, extent in zip(index, shape, strict=True)]
    if not all(0 <= start < extent for start, extent in zip(starts, array.shape, strict=True)):
        raise UndefinedBehaviorError(f"tile {index} of shape {shape} lies outside {array.shape}")
    if not check_bounds and any(np.add(starts, shape) > array.shape):
        raise UndefinedBehaviorError(f"unchecked tile {index} of shape {shape} exceeds {array.shape}")
    return array.data[tuple(np.s_[start : start + n] for start, n in zip(starts, shape, strict=True))]


def _crop_to_shape(values, shape):
    return values[tuple(np.s_[:extent] for extent in shape)]


def _get_padding_value(array, mode):
    return PADDING.get(mode, 113 if array.dtype.kind in "iu" else np.nan)


def load(array, index, shape, *, padding_mode=UNDETERMINED, check_bounds=True, latency=None, allow_tma=None):
    window = _get_window(array, index, shape or (1,) * array.ndim, check_bounds)
    if not shape:
        return make_tile(window.reshape(()).copy())
    values = np.full(shape, _get_padding_value(array, padding_mode), array.dtype)
    _crop_to_shape(values, window.shape)[...] = window
    return make_tile(values)


def store(array, index, values, *, check_bounds=True, latency=None, allow_tma=None):
    values = make_tile(values).reshape(values.shape or (1,) * array.ndim)
    window = _get_window(array, index, values.shape, check_bounds)
    window[...] = _crop_to_shape(values, window.shape)


def _mask_indices(array, indices):
    """Return the mask of in-bounds lanes, and their indices."""
    indices = np.broadcast_arrays(*indices)
    in_bounds = [(index >= 0) & (index < extent) for index, extent in zip(indices, array.shape, strict=True)]
    active = np.logical_and.reduce(in_bounds)
    return active, tuple(index[active] for index in indices)


def gather(array, indices, *, padding_value=0, latency=None):
    active, indices = _mask_indices(array, indices)
    values = np.full(active.shape, padding_value, array.dtype)
    values[active] = array.data[indices]
    return make_tile(values)


def atomic_add(array, indices, values, *, memory_order=None):
    active, indices = _mask_indices(array, indices)
    np.add.at(array.data, indices, np.broadcast_to(values, active.shape)[active])


def mma(x, y, acc):
    if x.dtype != y.dtype:
        raise TypeError(f"mma does not promote {x.dtype} and {y.dtype}")
    return acc + (x.astype(np.float64) @ y.astype(np.float64)).astype(acc.dtype)


def _wrap_numpy_function(function):
    """Wrap `function` to ignore the options that only trade accuracy for speed."""
    return lambda *args, rounding_mode=None, flush_to_zero=False, **keywords: make_tile(
        function(*args, **keywords)
    )


_SAME_IN_NUMPY = "arange cumsum exp exp2 full max maximum sqrt sum tanh transpose where zeros"

ct = SimpleNamespace(
    **{name: _wrap_numpy_function(getattr(np, name)) for name in _SAME_IN_NUMPY.split()},
    **{name: np.dtype(name) for name in ("float16", "float32", "float64", "int8", "int32", "uint8")},
    **{
        name: getattr(cutile, name)
        for name in ("MemoryOrder", "PaddingMode", "RoundingMode", "cdiv", "kernel")
    },
    **{op.__name__: op for op in (atomic_add, gather, load, mma, store)},
    Array=Array,
    Tile=Tile,
    tfloat32=TFLOAT32,
    launch=lambda stream, grid, kernel, arguments: emulate_launch(PlannedLaunch(kernel, grid, arguments)),
    bid=lambda axis: current.block[axis],
    num_blocks=lambda axis: current.grid[axis],
    astype=lambda x, dtype: make_tile(x).astype(dtype),
    truediv=_wrap_numpy_function(np.divide),
    rsqrt=_wrap_numpy_function(lambda x: 1 / np.sqrt(x)),
)


class NumpyLibrary(_libraries.CupyLibrary):
    """Lets calls take NumPy arrays, as if they were CuPy arrays on `gpu`."""

    gpu = _libraries.GpuModel("Emulated GPU", "sm_90", 132)

    def __init__(self):
        self.cupy, self.get_device, self.get_stream = np, lambda: 0, lambda device: 0
        self.get_address = lambda array: array.ctypes.data

    def get_signatures(self, arrays):
        return [x if x is None else (x.shape, x.strides, x.dtype, x.ctypes.data % 16) for x in arrays]

    def get_layout(self, name, array):
        data = SimpleNamespace(device_id=0, ptr=array.ctypes.data)
        fields = {key: getattr(array, key) for key in ("shape", "strides", "dtype", "itemsize")}
        return super().get_layout(name, SimpleNamespace(data=data, **fields))

    def get_gpu_model(self):
        return self.gpu

    def is_capturing(self):
        return False


def _convert_argument(value):
    if isinstance(value, Fp8View):
        return _convert_argument(value.array).view(get_numpy_dtype(value.dtype))
    return np.from_dlpack(value.detach()) if hasattr(value, "detach") else value  # a PyTorch CPU tensor


def emulate_launch(launch):
    values = list(map(_convert_argument, launch.arguments))
    if not all(type(extent) is int and extent > 0 for extent in launch.grid):
        raise TypeError(f"bad grid {launch.grid}")
    if not all(type(value) in (np.ndarray, int, float, bool) for value in values):
        raise TypeError(f"ct.launch would reject an argument of {launch.name}")
    arguments = [Array(value) if isinstance(value, np.ndarray) else value for value in values]
    current.grid = launch.grid
    blocks = list(itertools.product(*map(range, launch.grid)))
    random.Random(math.prod(launch.grid)).shuffle(blocks)
    with np.errstate(all="ignore"):  # padding may be NaN
        for current.block in blocks:
            launch.function(*arguments)


@contextmanager
def install_emulator():
    """Make the bundled kernels take NumPy arrays and run on this emulator."""
    for name in cutlt_kernels.list_kernel_names():
        cutlt_kernels.get_kernel(name)
    modules = [module for name, module in sys.modules.items() if name.startswith("cutlt_kernels.")]
    numpy_library, find_gpu_library = NumpyLibrary(), _libraries.find_library

    def find_library(array_type):
        return numpy_library if array_type is np.ndarray else find_gpu_library(array_type)

    with ExitStack() as stack:
        for module in modules:
            if getattr(module, "ct", None) is cutile:
                stack.enter_context(mock.patch.object(module, "ct", ct))
        stack.enter_context(mock.patch.object(_device, "enqueue_launch", emulate_launch))
        stack.enter_context(mock.patch.object(_libraries, "find_library", find_library))
        stack.callback(_call.clear_plan_cache)
        yield
