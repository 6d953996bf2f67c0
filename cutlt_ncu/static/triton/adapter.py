"""The only module that uses Triton. It runs in the user's interpreter (Python 3.10), where Triton is."""

from __future__ import annotations

import math
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from types import SimpleNamespace
from typing import Any

from cutlt_ncu.errors import HostError, InputError
from cutlt_ncu.hardware.dtypes import DTYPES
from cutlt_ncu.static.arguments import ArrayDescriptor, NameReference, bind_arguments
from cutlt_ncu.static.source import SourcePosition, find_definition

_TESTED_VERSIONS = "3.6 and 3.9"
_OPTIONS = ("num_warps", "num_stages", "num_ctas", "maxnreg")
_DTYPE_NAMES = {"tf32": "float32", "bool": "int1", "f8e4m3": "float8e4nv", "f8e5m2": "float8e5"}


@dataclass(frozen=True)
class TritonKernel:
    name: str
    cubin: bytes
    ttir: str  # Triton IR, before layouts are assigned
    metadata: Mapping[str, Any]  # `shared` and the keys of `_OPTIONS`
    definition: SourcePosition | None = None
    arguments: Mapping[str, Any] = field(default_factory=dict)  # by parameter name
    constants: Mapping[str, int] = field(default_factory=dict)  # the integer `tl.constexpr` arguments
    config_count: int = 0  # of `@triton.autotune`


class _Tensor:
    """What a launch and `@triton.heuristics` read from a PyTorch tensor."""

    def __init__(self, array: ArrayDescriptor) -> None:
        self._array, self.shape, self.ndim = array, array.shape, len(array.shape)
        self.dtype = _get_dtype(array.dtype)

    def data_ptr(self) -> int:
        return 0 if self._array.aligned else self._array.itemsize

    def stride(self, axis: int | None = None) -> Any:
        return self._array.strides if axis is None else self._array.strides[axis]

    def size(self, axis: int | None = None) -> Any:
        return self.shape if axis is None else self.shape[axis]

    def numel(self) -> int:
        return math.prod(self.shape)

    def element_size(self) -> int:
        return self._array.itemsize


def is_kernel(value: object) -> bool:
    """Whether `value` is a `@triton.jit` function, or a wrapper of one. Does not import Triton."""
    return isinstance(value, getattr(sys.modules.get("triton.runtime.jit"), "KernelInterface", ()))


def compile_kernel(
    kernel: Any, args: Sequence[Any], capability: int, overrides: Mapping[str, Any]
) -> TritonKernel:
    """Compile `kernel` as a launch with `args` would. `overrides` replaces arguments and options by name."""
    triton = import_module("triton")
    try:
        wrappers = []
        while not isinstance(kernel, triton.JITFunction):
            wrappers.append(kernel)
            kernel = kernel.fn
        target = import_module("triton.backends.compiler").GPUTarget("cuda", capability, 32)
        # With this driver, `warmup` specializes the arguments and compiles, but loads nothing.
        driver = SimpleNamespace(
            get_current_device=lambda: 0,
            get_current_stream=lambda device: 0,
            get_current_target=lambda: target,
        )
        triton.runtime.driver.set_active(driver)
        parameters, definition, warmup = kernel.params, find_definition(kernel.fn), kernel.warmup
        defaults = {parameter.name: parameter.default for parameter in parameters if parameter.has_default}
    except (AttributeError, ImportError, TypeError) as error:
        raise _build_version_error(error) from None
    name, names = kernel.fn.__name__, [parameter.name for parameter in parameters]
    configs = [config for wrapper in wrappers for config in getattr(wrapper, "configs", ())]
    heuristics = {key: rule for wrapper in wrappers for key, rule in getattr(wrapper, "values", {}).items()}
    defaults |= configs[0].all_kwargs() if configs else {}
    described = bind_arguments(name, definition, names, args, _OPTIONS, {*defaults, *heuristics})
    described |= overrides
    values = defaults | {
        key: _convert_value(value, kernel.fn.__globals__) for key, value in described.items()
    }
    try:
        for key, rule in heuristics.items():
            if key not in described:
                values[key] = rule(values)
        compiled = warmup(grid=(1,), **values)
    except Exception as error:  # the front end executes user code, which can raise any type
        raise InputError(f"Triton rejected {name}: {_describe_error(error, definition)}") from None
    try:
        metadata = {key: getattr(compiled.metadata, key) for key in ("shared", *_OPTIONS)}
        cubin, ttir = compiled.asm["cubin"], compiled.asm["ttir"]
    except (AttributeError, KeyError) as error:
        raise _build_version_error(error) from None
    constants = {
        parameter.name: values[parameter.name]
        for parameter in parameters
        if parameter.is_constexpr and type(values[parameter.name]) is int
    }
    scalars = {key: value for key, value in values.items() if type(value) in (bool, int, float)}
    arguments = {key: value for key in names if (value := (scalars | described).get(key)) is not None}
    return TritonKernel(name, cubin, ttir, metadata, definition, arguments, constants, len(configs))


def _get_dtype(name: str) -> Any:
    return getattr(import_module("triton.language"), _DTYPE_NAMES.get(name, DTYPES[name].cutile_name), name)


def _convert_value(value: Any, namespace: dict[str, Any]) -> Any:
    if isinstance(value, tuple | list):
        return tuple(_convert_value(item, namespace) for item in value)
    if isinstance(value, ArrayDescriptor):
        return _Tensor(value)
    if not isinstance(value, NameReference):
        return value
    if value.name in DTYPES:
        return _get_dtype(value.name)
    return value.resolve({"tl": import_module("triton.language"), **namespace})


def _describe_error(error: BaseException, definition: SourcePosition) -> str:
    """A `CompilationError` has the line within the kernel, and its innermost cause has the reason."""
    line_offset = getattr(getattr(error, "node", None), "lineno", 1) - 1
    while error.__cause__:
        error = error.__cause__
    reason = str(getattr(error, "error_message", None) or error).strip()[:400] or type(error).__name__
    return reason + SourcePosition(definition.file, definition.line + line_offset).format_error_line()


def _build_version_error(error: Exception) -> HostError:
    return HostError(
        f"Triton {import_module('triton').__version__} lacks an internal API that cutlt-ncu uses: {error}.\n"
        f"Install a tested release ({_TESTED_VERSIONS}), or inspect the cache directory of a run."
    )
