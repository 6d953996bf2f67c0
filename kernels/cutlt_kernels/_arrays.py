"""Dtypes, array descriptors, and the validation of array layouts."""

from __future__ import annotations

import math
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np

from cutlt_kernels import KernelError, UnavailableError

Shape = tuple[int, ...]
Array = Any  # a CuPy, NumPy or PyTorch array, or an ArraySpec

MAX_ELEMENTS = 2**31 - 2**20  # cuTile indexes with int32, and the last tile extends past the end


@dataclass(frozen=True)
class StorageType:
    storage: str  # the name in NumPy, CuPy, PyTorch and cuTile
    size: int
    tolerance: float  # relative; for the 8-bit and 16-bit floats, six roundings


DTYPES = {
    "f64": StorageType("float64", 8, 1e-12),
    "f32": StorageType("float32", 4, 2e-5),
    "tf32": StorageType("float32", 4, 2e-3),
    "f16": StorageType("float16", 2, 3e-3),
    "bf16": StorageType("bfloat16", 2, 2.4e-2),
    "f8e4m3": StorageType("float8_e4m3fn", 1, 0.375),
    "f8e5m2": StorageType("float8_e5m2", 1, 0.75),
    "i32": StorageType("int32", 4, 0),
    "i8": StorageType("int8", 1, 0),
    "u8": StorageType("uint8", 1, 0),
}
FP8_DTYPES = ("f8e4m3", "f8e5m2")


def get_numpy_dtype(dtype: str) -> np.dtype[Any]:
    if dtype in ("bf16", *FP8_DTYPES):
        try:
            import_module("ml_dtypes")  # registers the name with NumPy
        except ImportError as error:
            message = f"CuPy and NumPy need ml_dtypes for {dtype}: pip install ml_dtypes"
            raise UnavailableError(message) from error
    return np.dtype(DTYPES[dtype].storage)


@dataclass(frozen=True)
class ArraySpec:
    """Describes a dense array whose address is 16-byte aligned."""

    shape: Shape
    dtype: str  # a key of DTYPES
    column_major: bool = False

    @property
    def storage(self) -> str:
        """The element type's name in `cuda.tile`: "float32" for tf32."""
        return DTYPES[self.dtype].storage

    @property
    def strides(self) -> Shape:
        """In elements."""
        axes = range(len(self.shape))
        return tuple(math.prod(self.shape[:i] if self.column_major else self.shape[i + 1 :]) for i in axes)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * DTYPES[self.dtype].size

    def reshape(self, *shape: int) -> ArraySpec:
        return ArraySpec(shape, self.dtype)


@dataclass(frozen=True)
class ArrayLayout:
    """Describes a caller's array, of any library."""

    shape: Shape
    byte_strides: Shape
    storage: str
    itemsize: int
    address: int
    copy_expression: str  # the code that makes it contiguous, for error messages

    @property
    def byte_span(self) -> int:
        """From the first element to the end of the last."""
        return self.itemsize + sum((extent - 1) * stride for extent, stride in self._list_axes())

    def is_dense(self, column_major: bool = False) -> bool:
        axes = zip(self._list_axes(), ArraySpec(self.shape, "u8", column_major).strides, strict=True)
        return all(extent == 1 or stride == dense * self.itemsize for (extent, stride), dense in axes)

    def is_aligned(self, column_major: bool) -> bool:
        """Whether it allows the same wide loads as a new array of its shape, in the order `column_major`."""
        if self.address % 16 or self.is_dense(column_major):
            return self.address % 16 == 0
        if column_major and self.itemsize == 1 and self.byte_strides[0] != 1:
            return False  # 8-bit operands are transposed through registers
        (stride, extent), *outer_axes = sorted((s, n) for n, s in self._list_axes() if n > 1)
        return stride == self.itemsize and extent % 16 == 0 and all(s % 16 == 0 for s, _ in outer_axes)

    def _list_axes(self) -> list[tuple[int, int]]:
        return list(zip(self.shape, self.byte_strides, strict=True))


def get_device_dtype(dtype: str) -> np.dtype[Any]:
    """Return the dtype of a CuPy array that holds `dtype`: uint8 for fp8, which CuPy cannot export."""
    return get_numpy_dtype("u8" if dtype in FP8_DTYPES else dtype)


def allocate_array(xp: Any, spec: ArraySpec) -> Array:
    return xp.empty(spec.shape, get_device_dtype(spec.dtype))


def validate_layout(name: str, layout: ArrayLayout, spec: ArraySpec, *, contiguous: bool) -> None:
    """Raise KernelError unless `layout` matches `spec` and has strides that a launch supports."""
    if layout.shape != spec.shape:
        raise KernelError(f"`{name}` must have shape {spec.shape}, not {layout.shape}.")
    if layout.storage != spec.storage:
        raise KernelError(f"`{name}` must be {spec.storage}, not {layout.storage}.")
    next_step, strides = f"Pass {layout.copy_expression}.", layout.byte_strides
    if contiguous and not layout.is_dense():
        raise KernelError(f"`{name}` must be C-contiguous. {next_step}")
    axes = zip(layout.shape, strides, strict=True)
    if any(stride < 0 or stride % layout.itemsize or (stride == 0 and extent > 1) for extent, stride in axes):
        raise KernelError(
            f"`{name}` has strides {strides} in bytes: negative, zero or misaligned. {next_step}"
        )
    if layout.byte_span // layout.itemsize > MAX_ELEMENTS:
        raise KernelError(f"`{name}` spans more elements than a 32-bit index can address. {next_step}")
