"""Call a kernel on the caller's arrays. A repeated call finds its plan in a cache, and only launches."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import cuda.tile as ct

from cutlt_kernels import KernelError, _libraries
from cutlt_kernels._arrays import Array
from cutlt_kernels._call_plan import CallPlan, plan_call
from cutlt_kernels._libraries import ArrayLibrary, export_dlpack_array, import_dlpack_array

if TYPE_CHECKING:
    from cutlt_kernels._case import Config
    from cutlt_kernels.spec import Kernel

MAX_CACHED_PLANS = 4096

_plans: dict[Hashable, CallPlan] = {}


def clear_plan_cache() -> None:
    """Make later calls plan again, and so read configurations that `tune` has stored since."""
    _plans.clear()


def call_kernel(
    kernel: Kernel,
    *positional: Array,
    out: Array | Sequence[Array] | None = None,
    variant: str | None = None,
    dtype: str | None = None,
    config: Config | None = None,
    check_indices: bool = True,
    **options: Any,
) -> Any:
    """Run `kernel` on the current stream. `options` also holds the inputs that are passed by name."""
    values = list(positional)
    input_count = len(kernel.inputs)
    if len(values) != input_count:
        values = _bind_inputs(kernel, values, options)
    if out is not None:
        values += out if isinstance(out, (list, tuple)) else (out,)
    library = _libraries.find_library(values[0].__class__)
    if library is None:
        settings = {"variant": variant, "dtype": dtype, "config": config, "check_indices": check_indices}
        return _call_through_dlpack(kernel, values, options, settings, out is not None)

    name = kernel.runtime_option
    scalar = options.pop(name) if name and type(options.get(name)) is float else None
    key: Hashable
    try:
        device = library.get_device()
        # The key includes types, because 1, 1.0 and True are equal but not equally valid.
        key = (
            kernel,
            device,
            variant,
            dtype,
            out is None,
            config is not None and (*config.items(), *map(type, config.values())),
            (*options.items(), *map(type, options.values())) if options else None,
            *library.get_signatures(values),
        )
        plan = _plans.get(key)
    except (AssertionError, AttributeError, RuntimeError, TypeError):  # planning names the invalid argument
        key = plan = None
    if plan is None:
        inputs, outputs = _bind_inputs(kernel, values[:input_count], options), values[input_count:]
        _validate_library(kernel, library, values)
        plan = plan_call(
            kernel, library, inputs, None if out is None else outputs, variant, dtype, config, options
        )
        device = library.get_device()
        if len(_plans) >= MAX_CACHED_PLANS:
            _plans.clear()
        if key is not None:
            _plans[key] = plan

    if check_indices and kernel.validate_data:
        if library.is_capturing():
            raise KernelError(
                f"{kernel.name} checks its indices on the host, which a CUDA graph cannot capture. "
                "Pass check_indices=False."
            )
        kernel.validate_data(plan.case, *values[:input_count])
    if out is None:
        for allocate in plan.output_allocators:
            values.append(allocate())
    else:
        get_address = library.get_address
        for index, other, low, high in plan.overlap_checks:  # cuTile assumes that an output has no alias
            if low < get_address(values[other]) - get_address(values[index]) < high:
                names = [*kernel.inputs, *kernel.outputs]
                raise KernelError(
                    f"The output `{names[index]}` overlaps `{names[other]}`. Allocate it separately."
                )
    result = values[input_count] if len(values) == input_count + 1 else tuple(values[input_count:])
    for allocate in plan.workspace_allocators:
        values.append(allocate())
    for index, create_view in plan.views:
        values.append(create_view(values[index]))
    values += plan.scalars
    if scalar is not None:
        values[-len(plan.scalars)] = scalar
    stream = library.get_stream(device)
    for grid, tile_kernel, get_arguments in plan.launches:
        ct.launch(stream, grid, tile_kernel, get_arguments(values))
    return result


def _bind_inputs(kernel: Kernel, positional: list[Array], keywords: dict[str, Any]) -> list[Array]:
    """Return one value per input, None if it is omitted. Removes the named inputs from `keywords`."""
    inputs, is_valid = positional.copy(), len(positional) <= len(kernel.inputs)
    for index, (name, operand) in enumerate(kernel.inputs.items()):
        if index >= len(positional):
            inputs.append(keywords.pop(name, None))
        if name in keywords or (inputs[index] is None and not operand.optional):
            is_valid = False
    if not is_valid:
        names = [f"{name}=None" if operand.optional else name for name, operand in kernel.inputs.items()]
        raise KernelError(f"Call {kernel.name}({', '.join(names)}), with each array once.")
    return inputs


def _validate_library(kernel: Kernel, library: ArrayLibrary | None, values: Sequence[Array]) -> None:
    """Each library has its own current stream, so a call takes its arrays from one of them."""
    names = [*kernel.inputs, *kernel.outputs]
    for name, array in zip(names, values, strict=False):
        is_omitted = array is None and name in kernel.inputs
        if not is_omitted and _libraries.find_library(array.__class__) is not library:
            expected, actual = (f"{type(x).__module__}.{type(x).__name__}" for x in (values[0], array))
            raise KernelError(f"`{name}` must be a {expected}, as `{names[0]}` is, not {actual}.")


def _call_through_dlpack(
    kernel: Kernel, values: list[Any], options: dict[str, Any], settings: Mapping[str, Any], has_out: bool
) -> Any:
    """Run on CuPy views, and wait: otherwise the producer could reuse memory that the stream still reads."""
    count = len(kernel.inputs)
    inputs = _bind_inputs(kernel, values[:count], options)
    names = [*kernel.inputs, *kernel.outputs, *["out"] * len(values)]
    views = [x if x is None else import_dlpack_array(name, x) for name, x in zip(names, values, strict=False)]
    _validate_library(kernel, None, values)
    result = call_kernel(
        kernel, *views[:count], out=views[count:] if has_out else None, **settings, **options
    )
    _libraries.synchronize_cupy_stream()
    outputs = values[count:] or [
        export_dlpack_array(array, inputs[0])
        for array in (result if isinstance(result, tuple) else (result,))
    ]
    return outputs[0] if len(outputs) == 1 else tuple(outputs)
