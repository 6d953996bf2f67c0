"""CuPy cannot export fp8 through DLPack, so it holds the bytes as uint8 and the export is relabelled."""

from __future__ import annotations

import ctypes
from dataclasses import dataclass
from typing import Any

from cutlt_kernels._arrays import Array

DLPACK_TYPE_CODES = {"f8e4m3": 10, "f8e5m2": 12}  # DLDataTypeCode: kDLFloat8_e4m3fn and kDLFloat8_e5m2
TYPE_CODE_OFFSET = 20  # of DLTensor.dtype.code, after `data`, `device` and `ndim`

_get_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


@dataclass(frozen=True)
class Fp8View:
    """A uint8 array that `ct.launch` and `torch.from_dlpack` read as `dtype`."""

    array: Array
    dtype: str

    def __dlpack__(self, *, stream: int | None = None, **_: object) -> Any:
        capsule = self.array.__dlpack__(stream=stream)  # without `max_version`, it starts with the DLTensor
        address = _get_capsule_pointer(capsule, b"dltensor") + TYPE_CODE_OFFSET
        ctypes.c_uint8.from_address(address).value = DLPACK_TYPE_CODES[self.dtype]
        return capsule

    def __dlpack_device__(self) -> Any:
        return self.array.__dlpack_device__()


def label_fp8(array: Array, dtype: str) -> Any:
    """Return `array` for a launch: as an Fp8View if `dtype` is an fp8 type, else unchanged."""
    return Fp8View(array, dtype) if dtype in DLPACK_TYPE_CODES else array
