"""Plan a call: infer the case from the arrays' layouts, validate them, and record the launches."""

from __future__ import annotations

import itertools
import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import itemgetter, methodcaller
from typing import TYPE_CHECKING, Any

from cutlt_kernels import KernelError
from cutlt_kernels._arrays import DTYPES, FP8_DTYPES, Array, ArrayLayout, ArraySpec, Shape, validate_layout
from cutlt_kernels._fp8 import Fp8View
from cutlt_kernels._libraries import ArrayLibrary, GpuModel
from cutlt_kernels._private_api import get_compiler_version
from cutlt_kernels._store import StoreEntry, get_store_directory

if TYPE_CHECKING:
    from cutlt_kernels._case import Case, Config
    from cutlt_kernels.spec import Kernel


@dataclass(frozen=True, slots=True)
class CallPlan:
    """What a call does for one combination of layouts and keywords. It holds no array.

    Indices refer to the call's value list: the inputs, the outputs, the workspaces, the views, and then
    the scalars.
    """

    case: Case
    output_allocators: tuple[Callable[[], Array], ...]
    workspace_allocators: tuple[Callable[[], Array], ...]
    views: tuple[tuple[int, Callable[[Array], Any]], ...]  # an index, and the view to take of that value
    scalars: tuple[Any, ...]  # the first is the value of the kernel's `runtime_option`, or None
    launches: tuple[tuple[Shape, Any, Callable[[list[Any]], Any]], ...]  # grid, kernel, argument getter
    # (output, other, low, high): they overlap if the difference of their addresses lies between the bounds.
    overlap_checks: tuple[tuple[int, int, int, int], ...] = ()


@dataclass(frozen=True)
class ArraySlot:
    """Stands for the array at `index` of the value list while a variant plans its launches."""

    index: int
    shape: Shape
    view: Callable[[Array], Any] | None = None

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def reshape(self, *shape: int) -> ArraySlot:
        return ArraySlot(self.index, shape, methodcaller("reshape", *shape))


def plan_call(
    kernel: Kernel,
    library: ArrayLibrary,
    inputs: Sequence[Array | None],
    outputs: Sequence[Array] | None,
    variant: str | None,
    dtype: str | None,
    config: Config | None,
    options: Mapping[str, Any],
) -> CallPlan:
    """Raise KernelError for everything that is wrong with a call, except overlap and the indices' values."""
    arrays = {name: array for name, array in zip(kernel.inputs, inputs, strict=True) if array is not None}
    if outputs is not None:
        if len(outputs) != len(kernel.outputs):
            raise KernelError(f"`out` must hold {len(kernel.outputs)} array(s): {', '.join(kernel.outputs)}.")
        arrays |= zip(kernel.outputs, outputs, strict=True)
    layouts = {name: library.get_layout(name, array) for name, array in arrays.items()}
    shape, dtype = _infer_shape(kernel, layouts), dtype or _infer_dtype(kernel, layouts)
    gpu, operands = library.get_gpu_model(), {**kernel.inputs, **kernel.outputs}
    aligned = all(layout.is_aligned(dtype in operands[name].column_major) for name, layout in layouts.items())
    case = kernel.create_case(variant, shape, dtype, config, options, gpu.arch, aligned)

    specs, slots = case.inputs | case.outputs, []
    for index, (name, spec) in enumerate(specs.items()):
        slot: ArraySlot | None = ArraySlot(index, spec.shape)
        if layout := layouts.get(name):
            if spec.dtype in FP8_DTYPES and layout.storage == "uint8":
                spec, slot = (
                    replace(spec, dtype="u8"),
                    ArraySlot(index, spec.shape, partial(Fp8View, dtype=dtype)),
                )
            contiguous = name in kernel.outputs or kernel.inputs[name].contiguous
            validate_layout(name, layout, spec, contiguous=contiguous)
        elif name in kernel.inputs:
            slot = None
        slots.append(slot)
    if config is None and aligned:  # `tune` verified its configuration on aligned arrays
        case = _apply_stored_config(case, gpu)
    spans = {index: layouts[name].byte_span for index, name in enumerate(specs) if name in layouts}
    pairs = (pair for pair in itertools.combinations(spans, 2) if pair[1] >= len(inputs))
    overlap_checks = tuple((output, other, -spans[other], spans[output]) for other, output in pairs)
    return replace(_record_launches(case, library, slots, gpu.sm_count), overlap_checks=overlap_checks)


def _record_launches(
    case: Case, library: ArrayLibrary, slots: Sequence[ArraySlot | None], sm_count: int
) -> CallPlan:
    workspaces: list[ArraySpec] = []

    def allocate_workspace(spec: ArraySpec) -> ArraySlot:
        workspaces.append(spec)
        return ArraySlot(len(slots) + len(workspaces) - 1, spec.shape)

    option_name, option_slot = case.kernel.runtime_option or "", object()
    traced_case = replace(case, options={**case.options, option_name: option_slot})
    launches = traced_case.bind_launches(slots, allocate_workspace, sm_count)
    arguments = [value for launch in launches for value in launch.arguments]
    views = {value: value.view for value in arguments if isinstance(value, ArraySlot) and value.view}
    first_view, scalars = len(slots) + len(workspaces), [case.options.get(option_name)]

    def assign_index(value: Any) -> int:
        if isinstance(value, ArraySlot):
            return first_view + list(views).index(value) if value.view else value.index
        if value is option_slot:
            return first_view + len(views)
        scalars.append(value)
        return first_view + len(views) + len(scalars) - 1

    def create_getter(values: Sequence[Any]) -> Callable[[list[Any]], Any]:
        indices = list(map(assign_index, values))
        return itemgetter(*indices) if len(indices) > 1 else lambda items: (items[indices[0]],)

    recorded = tuple((launch.grid, launch.kernel, create_getter(launch.arguments)) for launch in launches)
    return CallPlan(
        case=case,
        output_allocators=tuple(map(library.create_allocator, case.outputs.values())),
        workspace_allocators=tuple(map(library.create_workspace_allocator, workspaces)),
        views=tuple((slot.index, view) for slot, view in views.items()),
        scalars=tuple(scalars),
        launches=recorded,
    )


def _apply_stored_config(case: Case, gpu: GpuModel) -> Case:
    if not get_store_directory().is_dir():
        return case
    stored_case = case
    if case.variant == "tuned":  # `tune` stores attention(causal=True) under the variant "causal"
        for name, variant in case.kernel.variants.items():
            if variant.options and variant.options.items() <= case.options.items():
                stored_case = replace(case, variant=name)
    entry = StoreEntry(stored_case, gpu.name, gpu.sm_count, get_compiler_version())
    try:
        return entry.load_case() or case
    except ValueError as error:
        warnings.warn(f"Ignored {entry.path} ({error}). `cutlt-ncu tune` replaces it.", stacklevel=4)
        return case


def _infer_shape(kernel: Kernel, layouts: Mapping[str, ArrayLayout]) -> Shape:
    extents: dict[str, int] = {}
    for name, operand in kernel.inputs.items():
        if layout := layouts.get(name):
            dims = str(operand.shape)
            if len(layout.shape) != len(dims) or 0 in layout.shape:
                raise KernelError(f"`{name}` must be a non-empty {'x'.join(dims)} array, not {layout.shape}.")
            extents = dict(zip(dims, layout.shape, strict=True)) | extents
    return tuple(extents[dim] for dim in kernel.dims)


def _infer_dtype(kernel: Kernel, layouts: Mapping[str, ArrayLayout]) -> str:
    name, layout = next(iter(layouts.items()))
    matches = [dtype for dtype in kernel.dtypes if DTYPES[dtype].storage == layout.storage]
    if matches == ["tf32"]:
        raise KernelError(
            f'{kernel.name} multiplies float32 as tf32, with 10 mantissa bits. Pass dtype="tf32" to allow it.'
        )
    if not matches:
        raise KernelError(f"`{name}` is {layout.storage}; {kernel.name} takes {', '.join(kernel.dtypes)}.")
    return matches[0]
