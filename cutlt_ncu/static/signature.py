"""The signature that `ct.launch` would derive from the same arguments.

cuTile's own `KernelSignature.from_kernel_args` needs the driver. The compiled code depends on every
constraint, so these match those of its launcher: unit strides and divisibility by 16.
"""

from __future__ import annotations

import inspect
import typing
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise, repeat
from typing import Any

import cuda.tile as ct
from cuda.tile import compilation

from cutlt_ncu.errors import InputError
from cutlt_ncu.hardware.dtypes import DTYPES
from cutlt_ncu.static.arguments import ArrayDescriptor
from cutlt_ncu.static.request import PointerSlot
from cutlt_ncu.toolchain.cutile import get_annotation_marker

_MAX_SPECIALIZED_RANK = 5
_INT32_RANGE = range(-(2**31), 2**31)


@dataclass(frozen=True)
class KernelParameter:
    name: str
    annotation: Any

    @property
    def is_constant(self) -> bool:
        return self.get_marker("ConstantAnnotation") is not None

    def get_marker(self, class_name: str) -> Any:
        return get_annotation_marker(self.annotation, class_name)

    def iter_items(self, count: int) -> Iterator[KernelParameter]:
        """Yield one parameter for each of the `count` items of a tuple argument."""
        inner = self.annotation.__origin__ if hasattr(self.annotation, "__metadata__") else self.annotation
        item_types = (
            typing.get_args(inner) if typing.get_origin(inner) is tuple and not self.is_constant else ()
        )
        annotations = (
            repeat(item_types[0]) if ... in item_types else chain(item_types, repeat(self.annotation))
        )
        for index, annotation in zip(range(count), annotations, strict=False):
            yield KernelParameter(f"{self.name}[{index}]", annotation)


def list_parameters(function: Any) -> list[KernelParameter]:
    hints = typing.get_type_hints(function, include_extras=True)
    return [KernelParameter(name, hints.get(name)) for name in inspect.signature(function).parameters]


def build_signature(parameters: Sequence[KernelParameter], args: Sequence[Any]) -> Any:
    """Return the signature under the oldest calling convention that can express it."""
    constraints = [
        _build_constraint(parameter, value) for parameter, value in zip(parameters, args, strict=True)
    ]
    last_error: Exception | None = None
    for name in sorted(name for name in dir(compilation.CallingConvention) if name.startswith("cutile_")):
        try:
            return compilation.KernelSignature(constraints, getattr(compilation.CallingConvention, name)())
        except (TypeError, ValueError) as error:
            last_error = error
    raise InputError(f"cuTile does not support these arguments: {last_error}.")


def list_pointer_slots(parameters: Sequence[KernelParameter], args: Sequence[Any]) -> list[PointerSlot]:
    """Return one slot for each parameter of the compiled entry point."""
    slots: list[PointerSlot] = []
    for parameter, value in zip(parameters, args, strict=True):
        if isinstance(value, ArrayDescriptor):
            slots += [(parameter.name, value), *[None] * 2 * len(value.shape)]
        elif isinstance(value, list):
            least_aligned = min(value, key=lambda item: item.unaligned_axis is None)
            slots += [(parameter.name, least_aligned), None]
        elif isinstance(value, tuple):
            slots += list_pointer_slots(list(parameter.iter_items(len(value))), value)
        elif isinstance(value, int | float) and not parameter.is_constant:
            slots.append(None)
    return slots


def _build_constraint(parameter: KernelParameter, value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_build_constraint, parameter.iter_items(len(value)), value))
    if parameter.is_constant and isinstance(value, ArrayDescriptor | list):
        raise InputError(f"`{parameter.name}` is a constant, but got an array. Check the argument order.")
    if isinstance(value, ArrayDescriptor):
        return _build_array_constraint(parameter.name, [value], parameter.get_marker("ArrayAnnotation"))
    if isinstance(value, list):
        item_types = {
            (item.dtype, len(item.shape)) if isinstance(item, ArrayDescriptor) else None for item in value
        }
        if len(item_types) != 1 or None in item_types:
            raise InputError(f"The list for `{parameter.name}` must contain arrays of one dtype and rank.")
        element = _build_array_constraint(
            parameter.name, value, getattr(parameter.get_marker("ListAnnotation"), "element", None)
        )
        return compilation.ListConstraint(element, alias_groups=(), elements_may_alias=True)
    if parameter.is_constant or not isinstance(value, int | float):
        return value
    if isinstance(value, bool | float):
        return compilation.ScalarConstraint(ct.bool_ if isinstance(value, bool) else ct.float32)
    dtype = getattr(parameter.get_marker("ScalarAnnotation"), "dtype", ct.int32)
    if dtype == ct.int32 and value not in _INT32_RANGE:
        raise InputError(f"`{parameter.name}` does not fit in 32 bits. Annotate it with ct.ScalarInt64.")
    return compilation.ScalarConstraint(dtype)


def _build_array_constraint(name: str, arrays: Sequence[ArrayDescriptor], marker: Any) -> Any:
    """Return the strongest constraint that all `arrays` satisfy."""
    first, rank = arrays[0], len(arrays[0].shape)
    index_dtype = getattr(marker, "index_dtype", ct.int32)
    if index_dtype == ct.int32 and any(
        size not in _INT32_RANGE for array in arrays for size in array.shape + array.strides
    ):
        raise InputError(f"`{name}` is too large for 32-bit indices. Annotate it with ct.IndexedWithInt64.")
    static_shape = {axis % rank for axis in getattr(marker, "static_shape_dims", ())}
    static_strides = {axis % rank for axis in getattr(marker, "static_stride_dims", ())}
    stride_constant: list[int | None] = [None] * rank
    stride_factor, shape_factor = [1] * rank, [1] * rank
    for axis in range(rank if rank <= _MAX_SPECIALIZED_RANK else 0):
        pairs = [(array.shape[axis], array.strides[axis]) for array in arrays]
        if not static_strides and all(stride == 1 and extent != 1 for extent, stride in pairs):
            stride_constant[axis] = 1
        # The stride of an axis with one element does not affect addresses, so it counts as aligned.
        if all(
            stride * first.itemsize % 16 == 0 or (extent == stride == 1 and not static_strides)
            for extent, stride in pairs
        ):
            stride_factor[axis] = 16 // first.itemsize
        if all(extent % 16 == 0 for extent, _ in pairs):
            shape_factor[axis] = 16
    for axis in static_strides:
        stride_constant[axis] = first.strides[axis]
    shape_constant = [first.shape[axis] if axis in static_shape else None for axis in range(rank)]
    return compilation.ArrayConstraint(
        getattr(ct, DTYPES[first.dtype].cutile_name),
        rank,
        index_dtype=index_dtype,
        stride_lower_bound_incl=0,
        alias_groups=(),
        may_alias_internally=not all(map(_has_disjoint_elements, arrays)),
        stride_constant=stride_constant,
        stride_divisible_by=stride_factor,
        shape_divisible_by=shape_factor,
        base_addr_divisible_by=16 if all(array.aligned for array in arrays) else 1,
        **({"shape_constant": shape_constant} if static_shape else {}),
    )


def _has_disjoint_elements(array: ArrayDescriptor) -> bool:
    axes = sorted(zip(array.strides, array.shape, strict=True))
    return all(stride > 0 for stride in array.strides) and all(
        outer >= stride * extent for (stride, extent), (outer, _) in pairwise(axes)
    )
