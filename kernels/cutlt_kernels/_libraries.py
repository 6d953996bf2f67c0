"""Adapters for the array libraries that a call accepts. None of them is imported before its arrays appear."""

from __future__ import annotations

import functools
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import import_module
from operator import attrgetter
from typing import Any

from cutlt_kernels import KernelError, UnavailableError
from cutlt_kernels._arrays import Array, ArrayLayout, ArraySpec, get_device_dtype
from cutlt_kernels._private_api import get_torch_stream_function

DLPACK_CUDA = 2  # DLDeviceType.kDLCUDA

# Never freed: unlike PyTorch's, CuPy's pool would reuse memory that a captured graph writes on each replay.
_captured_workspaces: list[Array] = []


@dataclass(frozen=True)
class GpuModel:
    name: str
    arch: str
    sm_count: int


class ArrayLibrary(ABC):
    """The three function attributes and `get_signatures` run on every call, so they must be fast."""

    get_device: Callable[[], int]  # the current GPU's index
    get_stream: Callable[[int], int]  # the handle of the current stream on that GPU
    get_address: Callable[[Array], int]

    @abstractmethod
    def get_signatures(self, arrays: Sequence[Array | None]) -> list[Any]:
        """Return all that `get_layout` depends on: equal signatures pass or fail the same checks."""

    @abstractmethod
    def get_layout(self, name: str, array: Array) -> ArrayLayout:
        """Raise KernelError unless a kernel on the current GPU can access `array`."""

    @abstractmethod
    def get_gpu_model(self) -> GpuModel: ...

    @abstractmethod
    def create_allocator(self, spec: ArraySpec) -> Callable[[], Array]: ...

    def create_workspace_allocator(self, spec: ArraySpec) -> Callable[[], Array]:
        return self.create_allocator(spec)

    @abstractmethod
    def is_capturing(self) -> bool:
        """Whether the current stream is being captured into a CUDA graph."""


class CupyLibrary(ArrayLibrary):
    def __init__(self, cupy: Any) -> None:
        self.cupy, get_current_stream = cupy, cupy.cuda.get_current_stream
        self.get_device = cupy.cuda.runtime.getDevice
        self.get_stream = lambda device: get_current_stream().ptr
        self.get_address = attrgetter("data.ptr")

    def get_signatures(self, arrays: Sequence[Array | None]) -> list[Any]:
        return [
            x
            if x is None
            else (type(x), x.shape, x.strides, x.dtype, (data := x.data).device_id, data.ptr % 16)
            for x in arrays
        ]

    def get_layout(self, name: str, array: Array) -> ArrayLayout:
        if array.data.device_id != self.get_device():
            raise KernelError(
                f"`{name}` is on GPU {array.data.device_id}. Call inside `with {name}.device:`."
            )
        if not array.dtype.isnative:
            raise KernelError(f"`{name}` must be in native byte order. Convert it with astype().")
        copy = f"cupy.ascontiguousarray({name})"
        return ArrayLayout(array.shape, array.strides, array.dtype.name, array.itemsize, array.data.ptr, copy)

    def get_gpu_model(self) -> GpuModel:
        return _query_cupy_gpu(self.cupy, self.get_device())

    def create_allocator(self, spec: ArraySpec) -> Callable[[], Array]:
        return functools.partial(self.cupy.empty, spec.shape, get_device_dtype(spec.dtype))

    def create_workspace_allocator(self, spec: ArraySpec) -> Callable[[], Array]:
        allocate = self.create_allocator(spec)

        def allocate_workspace() -> Array:
            workspace = allocate()
            if self.is_capturing():
                _captured_workspaces.append(workspace)
            return workspace

        return allocate_workspace

    def is_capturing(self) -> bool:
        stream = self.cupy.cuda.get_current_stream()
        return bool(stream.ptr and stream.is_capturing())


class TorchLibrary(ArrayLibrary):
    device_type = "cuda"

    def __init__(self, torch: Any) -> None:
        self.torch = torch
        self.get_device = torch.cuda.current_device
        self.get_stream = get_torch_stream_function(torch)
        self.get_address = torch.Tensor.data_ptr

    def get_signatures(self, arrays: Sequence[Array | None]) -> list[Any]:
        is_recording = self.torch.is_grad_enabled
        return [
            x
            if x is None
            else (
                x.shape,
                x.stride(),
                x.dtype,
                x.get_device(),
                x.data_ptr() % 16,
                x.requires_grad and is_recording(),
            )
            for x in arrays
        ]

    def get_layout(self, name: str, array: Array) -> ArrayLayout:
        if array.device.type != self.device_type:
            raise KernelError(f"`{name}` is on the device {array.device}. Move it with {name}.cuda().")
        if (array.device.index or 0) != self.get_device():
            raise KernelError(
                f"`{name}` is on GPU {array.device.index}. "
                f"Call inside `with torch.cuda.device({name}.device):`."
            )
        if array.layout != self.torch.strided or array.is_nested:
            raise KernelError(f"`{name}` must be a dense tensor, not a sparse or nested one.")
        if array.requires_grad and self.torch.is_grad_enabled():
            raise KernelError(
                f"`{name}` requires a gradient, and the kernels have no backward pass. "
                f"Pass {name}.detach(), or call inside `with torch.no_grad():`."
            )
        itemsize, storage = array.element_size(), str(array.dtype).removeprefix("torch.")
        strides = tuple(stride * itemsize for stride in array.stride())
        copy = f"{name}.contiguous()"
        return ArrayLayout(tuple(array.shape), strides, storage, itemsize, array.data_ptr(), copy)

    def get_gpu_model(self) -> GpuModel:
        gpu = self.torch.cuda.get_device_properties(self.get_device())
        return GpuModel(gpu.name, f"sm_{gpu.major}{gpu.minor}", gpu.multi_processor_count)

    def create_allocator(self, spec: ArraySpec) -> Callable[[], Array]:
        device = self.torch.device(self.device_type, self.get_device())
        dtype = getattr(self.torch, spec.storage)
        # PyTorch parses separate extents in half the time of a tuple.
        return functools.partial(self.torch.empty, *spec.shape, dtype=dtype, device=device)

    def is_capturing(self) -> bool:
        return bool(self.torch.cuda.is_current_stream_capturing())


@functools.cache
def find_library(array_type: Any) -> ArrayLibrary | None:
    """Return the adapter for `array_type`, or None if its arrays must be imported through DLPack."""
    for module_name, class_name in (("torch", "Tensor"), ("cupy", "ndarray")):
        base_class = getattr(sys.modules.get(module_name), class_name, None)
        if base_class and issubclass(array_type, base_class):
            return _create_library(module_name)
    return None


def import_dlpack_array(name: str, array: Any) -> Array:
    """Return a CuPy view of `array`, whose producer orders its writes before CuPy's current stream."""
    if not hasattr(array, "__dlpack_device__") or array.__dlpack_device__()[0] != DLPACK_CUDA:
        type_name = f"{type(array).__module__}.{type(array).__name__}"
        raise KernelError(
            f"`{name}` must be a CuPy array, a PyTorch tensor or a DLPack array on a GPU, not {type_name}. "
            "Convert it with cupy.asarray()."
        )
    try:
        cupy = import_module("cupy")
    except ImportError as error:
        raise UnavailableError("DLPack arrays are imported with CuPy: pip install cupy-cuda13x") from error
    return cupy.from_dlpack(array)


def export_dlpack_array(array: Array, like: Any) -> Any:
    """Convert a CuPy array to the type of `like`. It stays a CuPy array if that library cannot import one."""
    if hasattr(like, "__array_namespace__"):
        namespace = like.__array_namespace__()
    else:
        namespace = sys.modules.get(type(like).__module__.partition(".")[0])
    return namespace.from_dlpack(array) if hasattr(namespace, "from_dlpack") else array


def synchronize_cupy_stream() -> None:
    import_module("cupy").cuda.get_current_stream().synchronize()


@functools.cache
def _create_library(module_name: str) -> ArrayLibrary:
    return (TorchLibrary if module_name == "torch" else CupyLibrary)(sys.modules[module_name])


@functools.cache  # getDeviceProperties takes milliseconds
def _query_cupy_gpu(cupy: Any, device: int) -> GpuModel:
    gpu = cupy.cuda.runtime.getDeviceProperties(device)
    name = gpu["name"].decode(errors="replace")
    return GpuModel(name, f"sm_{gpu['major']}{gpu['minor']}", gpu["multiProcessorCount"])
