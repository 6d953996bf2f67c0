"""A case bound to arrays: launch it, check its outputs, and pass the same inputs to a baseline.

NumPy generates and checks the data on the host, so a check needs no cuBLAS and shares no code with the GPU.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any

import numpy as np

from cutlt_kernels import KernelError, _device
from cutlt_kernels._arrays import (
    FP8_DTYPES,
    Array,
    ArraySpec,
    allocate_array,
    get_device_dtype,
    get_numpy_dtype,
)
from cutlt_kernels._baselines import Baseline, create_baseline
from cutlt_kernels._check import OutputCheck, compare_output
from cutlt_kernels._fp8 import label_fp8

if TYPE_CHECKING:
    from cutlt_kernels._case import Case, PlannedLaunch

Arrays = Mapping[str, Array]
ReferenceFunction = Callable[[], tuple[Array, ...]]


@dataclass(frozen=True)
class BoundCase:
    """Returned by `Case.allocate`. Its launches neither modify an input nor depend on an earlier run."""

    case: Case
    xp: Any
    inputs: Arrays
    outputs: Arrays
    workspaces: tuple[Array, ...]
    launches: tuple[PlannedLaunch, ...]
    compute_reference: ReferenceFunction  # the float64 outputs; cached

    def launch(self) -> None:
        """Enqueue every launch on CuPy's current stream, without synchronizing."""
        for launch in self.launches:
            _device.enqueue_launch(launch)

    def poison_outputs(self) -> None:
        """Set every bit of the outputs and workspaces: NaN, or -1 in a signed integer."""
        for array in (*self.outputs.values(), *self.workspaces):
            array.view(np.uint8).fill(0xFF)

    def check(self, result: Any = None) -> OutputCheck:
        """Synchronize, and compare the outputs, or a baseline's `result`, with the reference."""
        results = self.outputs.values() if result is None else _convert_to_tuple(result)
        checks = [
            compare_output(name, _copy_to_host(actual), expected, spec.dtype)
            for (name, spec), actual, expected in zip(
                self.case.outputs.items(), results, self.compute_reference(), strict=True
            )
        ]
        return max(checks, key=lambda check: (not check.ok, check.error))

    def verify(self) -> OutputCheck:
        self.poison_outputs()
        self.launch()
        return self.check()

    def rebind(self, case: Case) -> BoundCase:
        """Bind another variant or configuration of the same problem to these arrays."""
        if any(getattr(case, key) != getattr(self.case, key) for key in ("kernel", "shape", "dtype")):
            raise KernelError(f"{case} cannot use the arrays of {self.case}.")
        has_same_options = case.options == self.case.options
        reference = self.compute_reference if has_same_options else _create_reference(case, self.inputs)
        return _bind_case(case, self.xp, self.inputs, self.outputs, reference)

    def create_baseline(self, name: str) -> Baseline | None:
        """Return None if the case has no baseline `name`. Its library must be installed."""
        if name not in self.case.baseline_names:
            return None
        if not name.startswith("torch"):
            return create_baseline(self.case, name, self.xp, self.inputs)
        torch = import_module("torch")
        tensors = dict(
            zip(self.inputs, map(torch.from_dlpack, _label_inputs(self.case, self.inputs)), strict=True)
        )
        return create_baseline(self.case, name, torch, tensors)


def allocate_case(case: Case, xp: Any, seed: int) -> BoundCase:
    generator = np.random.default_rng(seed)
    inputs = {}
    for name, spec in case.inputs.items():
        fill = case.kernel.inputs[name].fill
        values = fill(generator, case) if fill else _generate_values(generator, spec)
        order = "F" if spec.column_major else "C"
        values = values.astype(get_numpy_dtype(spec.dtype), order=order, copy=False)
        inputs[name] = xp.asarray(values.view(get_device_dtype(spec.dtype)), order=order)
    outputs = {name: allocate_array(xp, spec) for name, spec in case.outputs.items()}
    return _bind_case(case, xp, inputs, outputs, _create_reference(case, inputs))


def _bind_case(
    case: Case, xp: Any, inputs: Arrays, outputs: Arrays, reference: ReferenceFunction
) -> BoundCase:
    workspaces = []

    def allocate_workspace(spec: ArraySpec) -> Array:
        workspaces.append(allocate_array(xp, spec))
        return workspaces[-1]

    arrays = [*_label_inputs(case, inputs), *outputs.values()]
    launches = case.bind_launches(arrays, allocate_workspace, _device.get_sm_count(xp))
    bound = BoundCase(case, xp, inputs, outputs, tuple(workspaces), launches, reference)
    bound.poison_outputs()
    return bound


def _label_inputs(case: Case, inputs: Arrays) -> list[Any]:
    return [label_fp8(inputs[name], spec.dtype) for name, spec in case.inputs.items()]


def _generate_values(generator: np.random.Generator, spec: ArraySpec) -> Array:
    if spec.dtype in ("i8", "u8"):
        return generator.integers(0, 256, spec.shape, np.uint8).view(spec.storage)
    if spec.dtype == "i32":
        return generator.integers(-(2**20), 2**20, spec.shape, np.int32)
    if spec.dtype == "f64":
        return generator.standard_normal(spec.shape)
    values = generator.standard_normal(spec.shape, np.float32)
    # f16 has tf32's ten mantissa bits, so the tensor cores' input rounding cannot affect a check.
    return values.astype(np.float16) if spec.dtype == "tf32" else values


def _create_reference(case: Case, inputs: Arrays) -> ReferenceFunction:
    def widen_on_host(array: Array) -> Array:
        host_array = _copy_to_host(array)
        if case.dtype in FP8_DTYPES:
            host_array = host_array.view(get_numpy_dtype(case.dtype))
        return host_array.astype(np.int64 if host_array.dtype == np.int32 else np.float64)

    @functools.cache
    def compute_reference() -> tuple[Array, ...]:
        arguments = _convert_inputs(case, inputs, widen_on_host)
        return _convert_to_tuple(case.kernel.reference(np, *arguments, **case.options))

    return compute_reference


def _convert_inputs(case: Case, inputs: Arrays, convert: Callable[[Array], Array]) -> tuple[Any, ...]:
    operands = case.kernel.inputs
    return tuple(
        array.tolist() if operands[name].as_list else convert(array) for name, array in inputs.items()
    )


def _convert_to_tuple(result: Any) -> tuple[Array, ...]:
    return tuple(result) if isinstance(result, Sequence) else (result,)


def _copy_to_host(array: Array) -> Array:
    if hasattr(array, "detach"):  # a PyTorch tensor; its bf16 has no NumPy conversion
        return array.detach().cpu().double().numpy()
    return array.get() if hasattr(array, "get") else np.asarray(array)
