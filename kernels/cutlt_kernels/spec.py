"""The declaration of a kernel, and the interface for tools that compile, run, time or tune it.

    case = cutlt_kernels.get_kernel("matmul").create_case("naive", "512x512x256", "bf16", {"TM": 64})
    case.plan_launches()            # needs no GPU: the array arguments are ArraySpecs
    case.flops, case.bytes, case.config, case.list_configs()

    bound = case.allocate(cupy)     # seeded inputs and poisoned outputs; launches nothing
    bound.launch()                  # enqueues the launches; repeatable, and allocates nothing
    bound.check().ok                # compares with the float64 reference
    bound.rebind(other_case)        # another variant or configuration on the same arrays
    bound.create_baseline("torch")  # the same computation in another library, or None

Bad input raises `cutlt_kernels.KernelError`; a missing package, `cutlt_kernels.UnavailableError`.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any

from cutlt_kernels import KernelError
from cutlt_kernels._arrays import DTYPES, FP8_DTYPES, Array, ArraySpec, Shape
from cutlt_kernels._baselines import Baseline, create_baseline
from cutlt_kernels._bound_case import BoundCase
from cutlt_kernels._call import call_kernel, clear_plan_cache
from cutlt_kernels._case import DEFAULT_ARCH, HINTS, Case, Config, Launches, Plan, PlannedLaunch, configs
from cutlt_kernels._check import OutputCheck

__all__ = [
    "DTYPES",
    "FLOATS",
    "FP8_DTYPES",
    "HALVES",
    "HINTS",
    "Array",
    "ArraySpec",
    "Baseline",
    "BoundCase",
    "Case",
    "Config",
    "Kernel",
    "Launches",
    "Operand",
    "OutputCheck",
    "Plan",
    "PlannedLaunch",
    "Shape",
    "Variant",
    "clear_plan_cache",
    "configs",
    "create_baseline",
]

HALVES = ("f16", "bf16")
FLOATS = ("f32", *HALVES)


@dataclass(frozen=True)
class Operand:
    """An input or output array."""

    shape: str | Callable[[Case], Shape]  # names of the kernel's dims ("MK"); an output may compute it
    dtype: str | Callable[[str], str] | None = None  # None: the case's dtype
    fill: Callable[[Any, Case], Array] | None = None  # test data from (generator, case); None: normal
    column_major: tuple[str, ...] = ()  # dtypes for which test data is column-major
    contiguous: bool = False  # the plan reshapes it, so other strides are rejected
    optional: bool = False  # a caller may omit it, and the plan then gets None
    as_list: bool = False  # the reference and the baselines receive it as a Python list
    torch_axis_order: tuple[int, ...] = ()  # the baselines' memory order, outermost axis first


@dataclass(frozen=True)
class Variant:
    """One implementation. A naive one names its mistake and the cause that should be diagnosed."""

    plan: Callable[..., Sequence[PlannedLaunch]]  # (Plan, *inputs, *outputs)
    config: Config | Callable[[Case], Config]  # tile extents (T...), hints, latency, group and flags
    space: Sequence[Config] | Callable[[Case], Sequence[Config]] = ()  # overrides that `tune` searches
    cause: str | None = None
    mistake: str | None = None
    options: Mapping[str, Any] = field(default_factory=dict)  # replaces the kernel's defaults


@dataclass(frozen=True, eq=False)
class Kernel:
    """A kernel with its variants. Call it on GPU arrays, or create a case of it."""

    name: str
    family: str
    summary: str
    dims: str  # one letter per extent, in the order of `--shape`
    shape: Shape  # the default: large enough to fill an H100 and exceed its L2
    dtypes: tuple[str, ...]  # the first is the default
    inputs: Mapping[str, Operand]
    outputs: Mapping[str, Operand]
    variants: Mapping[str, Variant]  # "tuned" is the default
    reference: Callable[..., Any]  # (numpy, *float64 inputs, **options) gives the output, or a tuple
    flops: Callable[[Case], int]
    bytes: Callable[[Case], int] | None = None  # None: each operand is transferred once
    # Baselines by name ("cupy", "torch", "torch-cudnn"): (module, *inputs, **options), like the reference.
    peers: Mapping[str, Callable[..., Any]] = field(default_factory=dict)
    peer_dtypes: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # if a subset of `dtypes`
    options: Mapping[str, Any] = field(default_factory=dict)  # scalar parameters and their defaults
    runtime_option: str | None = None  # a float option that plans only pass on: no value replans
    validate: Callable[[Case], None] | None = None  # raises KernelError for shapes or options
    validate_data: Callable[..., None] | None = None  # the same for a caller's (case, *inputs)
    large_shape: Shape | None = None  # for benchmarks, if the default is too small

    @property
    def bench_shape(self) -> Shape:
        return self.large_shape or self.shape

    @property
    def shape_format(self) -> str:
        """The format of `--shape`: "MxNxK"."""
        return "x".join(self.dims)

    def parse_shape(self, shape: str | Sequence[int] | None) -> Shape:
        """Parse "512x512x64" or a sequence of extents. None selects the default shape."""
        if shape is None:
            return self.shape
        parts = re.split("[xX×]", shape.strip()) if isinstance(shape, str) else [str(n) for n in shape]
        if len(parts) != len(self.dims) or not all(re.fullmatch("0*[1-9][0-9]{0,17}", n) for n in parts):
            raise KernelError(
                f"{self.name} takes the shape {self.shape_format} in positive integers, such as "
                f"{'x'.join(map(str, self.shape))}; got {'x'.join(parts)!r}."
            )
        return tuple(map(int, parts))

    def create_case(
        self,
        variant: str | None = None,
        shape: str | Sequence[int] | None = None,
        dtype: str | None = None,
        config: Config | None = None,
        options: Mapping[str, Any] | None = None,
        arch: str | None = None,
        aligned: bool = True,
    ) -> Case:
        """Validate a request and fill in the defaults for `arch`. `config` and `options` may be partial."""
        variant = self._validate_choice("variant", variant, "tuned", tuple(self.variants))
        dtype = self._validate_choice("dtype", dtype, self.dtypes[0], self.dtypes)
        overrides = {name: self._convert_option(name, value) for name, value in (options or {}).items()}
        options = {**self.options, **self.variants[variant].options, **overrides}
        case = Case(self, variant, self.parse_shape(shape), dtype, {}, options, arch or DEFAULT_ARCH, aligned)
        return case.apply_config(config or {})

    __call__ = call_kernel  # not a wrapper, whose frame would add to every call

    def _convert_option(self, name: str, value: object) -> object:
        """Convert `value` to the built-in type of the option's default, as `ct.launch` requires."""
        option_type = type(self.options[self._validate_choice("option", name, name, tuple(self.options))])
        if not isinstance(value, {float: Real, int: Integral}.get(option_type, option_type)):
            raise KernelError(f"`{name}` must be of type {option_type.__name__}; got {value!r}.")
        return option_type(value)

    def _validate_choice(
        self, field_name: str, value: str | None, default: str, choices: Sequence[str]
    ) -> str:
        if value is not None and value not in choices:
            raise KernelError(
                f"{self.name} has no {field_name} {value!r}. It has: {', '.join(choices) or 'none'}."
            )
        return value or default
