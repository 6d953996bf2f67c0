"""A kernel with a variant, shape, dtype and configuration, and the launches that it plans."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from cutlt_kernels import KernelError
from cutlt_kernels._arrays import DTYPES, MAX_ELEMENTS, Array, ArraySpec, Shape
from cutlt_kernels._bound_case import BoundCase, allocate_case
from cutlt_kernels._private_api import get_kernel_function

if TYPE_CHECKING:
    from cutlt_kernels.spec import Kernel, Operand, Variant

Config = Mapping[str, int | None]  # None leaves a hint to the compiler

HINTS = {
    "occupancy": tuple(range(1, 33)),
    "num_ctas": (1, 2, 4, 8, 16),
    "num_worker_warps": (1, 2, 4, 8, 16, 32),
}
SETTING_VALUES = {"latency": tuple(range(11)), "group": (1, 2, 4, 8, 16, 32)}  # latency=0 sets no hint
DEFAULT_ARCH = "sm_90"
H100_SM_COUNT = 132
MAX_GRID = (2**24 - 1, 65535, 65535)


def configs(**choices: Sequence[int | None]) -> list[Config]:
    """Return the Cartesian product: configs(TM=(64, 128), occupancy=(1, 2)) has four elements."""
    return [dict(zip(choices, values, strict=True)) for values in itertools.product(*choices.values())]


@dataclass(frozen=True)
class PlannedLaunch:
    """The last three arguments of `ct.launch`."""

    kernel: Any  # a ct.kernel, with the configuration's hints
    grid: Shape
    arguments: tuple[Any, ...]  # arrays (or ArraySpecs), ints, floats and bools
    main: bool = True  # False for an auxiliary launch; a case has exactly one main launch

    @property
    def function(self) -> Any:
        """The Python function that `@ct.kernel` wraps."""
        return get_kernel_function(self.kernel)

    @property
    def name(self) -> str:
        """The prefix of the kernel's symbol in a profile."""
        return str(self.function.__name__)


Launches = list[PlannedLaunch]


@dataclass(frozen=True)
class Case:
    """Returned by `Kernel.create_case`. `case["M"]` is an extent, an option or a configuration value."""

    kernel: Kernel
    variant: str
    shape: Shape
    dtype: str
    config: Config
    options: Mapping[str, Any]
    arch: str = DEFAULT_ARCH  # selects the default configuration and the search space
    aligned: bool = True  # False if a caller's array has an address or strides that rule out wide loads

    def __getitem__(self, key: str) -> Any:
        return {**dict(zip(self.kernel.dims, self.shape, strict=True)), **self.options, **self.config}[key]

    def __str__(self) -> str:
        return f"{self.kernel.name} {self.variant} {'x'.join(map(str, self.shape))} {self.dtype}"

    @property
    def implementation(self) -> Variant:
        return self.kernel.variants[self.variant]

    @property
    def sm_version(self) -> int:
        """90 for sm_90."""
        return int(self.arch.removeprefix("sm_"))

    @property
    def has_tma(self) -> bool:
        """Whether the GPU has TMA and block clusters."""
        return self.sm_version >= 90

    @property
    def has_async_mma(self) -> bool:
        """Whether the tensor cores read shared memory (sm_90 to sm_110), so operands take no registers."""
        return 90 <= self.sm_version < 120

    @property
    def baseline_names(self) -> list[str]:
        kernel = self.kernel
        return [name for name in kernel.peers if self.dtype in kernel.peer_dtypes.get(name, kernel.dtypes)]

    @property
    def itemsize(self) -> int:
        return DTYPES[self.dtype].size

    @property
    def inputs(self) -> dict[str, ArraySpec]:
        return {name: self._describe_operand(operand) for name, operand in self.kernel.inputs.items()}

    @property
    def outputs(self) -> dict[str, ArraySpec]:
        return {name: self._describe_operand(operand) for name, operand in self.kernel.outputs.items()}

    @property
    def flops(self) -> int:
        """Useful operations; a multiply-add is two."""
        return self.kernel.flops(self)

    @property
    def bytes(self) -> int:
        """The minimum memory traffic of the problem, for any variant."""
        if self.kernel.bytes:
            return self.kernel.bytes(self)
        return sum(spec.nbytes for spec in (self.inputs | self.outputs).values())

    def apply_config(self, overrides: Config) -> Case:
        """Return this case with `overrides` applied to the variant's default configuration."""
        if self.kernel.validate:
            self.kernel.validate(self)
        for name, spec in (self.inputs | self.outputs).items():
            _validate_size(self, f"`{name}`", spec)
        default = self.implementation.config
        config = dict(default(self) if callable(default) else default)
        for key, value in overrides.items():
            _validate_setting(self, key, value, config)
        config = {key: value for key, value in {**config, **overrides}.items() if value is not None}
        case = replace(self, config=config)
        case.plan_launches()  # a grid or a workspace may be out of range
        return case

    def list_configs(self) -> list[Config]:
        """Return the search space as complete configurations, with every hint named. The default is first."""
        space = self.implementation.space
        default = {**dict.fromkeys(HINTS), **self.apply_config({}).config}
        candidates: list[Config] = []
        for overrides in ({}, *(space(self) if callable(space) else space)):
            try:
                self.apply_config(overrides)
            except KernelError:
                continue  # invalid for this shape
            if (config := {**default, **overrides}) not in candidates:
                candidates.append(config)
        return candidates

    def plan_launches(self, sm_count: int | None = None) -> tuple[PlannedLaunch, ...]:
        """Return the launches with an ArraySpec for each array. `sm_count` defaults to an H100's."""
        specs = [*self.inputs.values(), *self.outputs.values()]
        return self.bind_launches(specs, lambda spec: spec, sm_count)

    def bind_launches(
        self, arrays: Sequence[Array], allocate: Callable[[ArraySpec], Array], sm_count: int | None
    ) -> tuple[PlannedLaunch, ...]:
        """Return the launches on `arrays` (inputs, then outputs), with workspaces from `allocate`."""
        return tuple(self.implementation.plan(Plan(self, allocate, sm_count or H100_SM_COUNT), *arrays))

    def allocate(self, xp: Any, seed: int = 0) -> BoundCase:
        """Allocate seeded inputs and poisoned outputs in `xp`. CuPy and NumPy get the same values."""
        return allocate_case(self, xp, seed)

    def _describe_operand(self, operand: Operand) -> ArraySpec:
        shape = operand.shape(self) if callable(operand.shape) else tuple(self[dim] for dim in operand.shape)
        dtype = operand.dtype(self.dtype) if callable(operand.dtype) else operand.dtype or self.dtype
        return ArraySpec(shape, dtype, self.dtype in operand.column_major)


@dataclass(frozen=True)
class Plan:
    """The context in which a variant plans its launches. `plan["TM"]` reads from the case."""

    case: Case
    allocate: Callable[[ArraySpec], Array]
    sm_count: int

    def __getitem__(self, key: str) -> Any:
        return self.case[key]

    @property
    def resident_blocks(self) -> int:
        """The block count of one full wave, according to the hints."""
        config = self.case.config
        return max(1, self.sm_count * (config.get("occupancy") or 1) // (config.get("num_ctas") or 1))

    def has_partial_tiles(self, **tile_by_dim: str) -> bool:
        """Whether accesses need bounds checks: `has_partial_tiles(M="TM")` if TM does not divide M."""
        return any(self[dim] % self[tile] for dim, tile in tile_by_dim.items())

    def workspace(self, shape: Shape, dtype: str) -> Array:
        """Allocate an uninitialized workspace of `shape` and `dtype`."""
        spec = ArraySpec(shape, dtype)
        _validate_size(self.case, "the workspace", spec)
        return self.allocate(spec)

    def launch(
        self, kernel: Any, grid: int | Shape, *arguments: Any, main: bool = True, hinted: bool = False
    ) -> PlannedLaunch:
        """Describe a launch. The configuration's hints apply if `main` or `hinted` is true."""
        grid = (grid,) if isinstance(grid, int) else grid
        if any(extent > limit for extent, limit in zip(grid, MAX_GRID, strict=False)):
            raise KernelError(f"{self.case} needs grid={grid}; the limit is {MAX_GRID}. Use a smaller shape.")
        hints = {key: value for key, value in self.case.config.items() if (main or hinted) and key in HINTS}
        return PlannedLaunch(_apply_hints(kernel, **hints), grid, arguments, main)


@functools.cache  # each kernel object has its own compilation cache
def _apply_hints(kernel: Any, **hints: int) -> Any:
    return kernel.replace_hints(**hints) if hints else kernel


def _validate_size(case: Case, array_name: str, spec: ArraySpec) -> None:
    if spec.size > MAX_ELEMENTS:
        raise KernelError(
            f"{case}: {array_name} would have {spec.size:,} elements, "
            f"and 32-bit indices allow {MAX_ELEMENTS:,}. Use a smaller shape."
        )


def _validate_setting(case: Case, key: str, value: object, default: Config) -> None:
    if key not in HINTS and key not in default:
        raise KernelError(f"{case} has no setting {key!r}. It has: {', '.join({**default, **HINTS})}.")
    if choices := HINTS.get(key) or SETTING_VALUES.get(key):
        is_unset_hint = key in HINTS and value is None
        if not is_unset_hint and (type(value) is not int or value not in choices):
            raise KernelError(f"{key} must be one of {', '.join(map(str, choices))}; got {value!r}.")
    elif not key.startswith("T"):
        if value not in (0, 1):
            raise KernelError(f"{key} is a flag, so it must be 0 or 1; got {value!r}.")
    elif type(value) is not int or value < 1 or value & (value - 1):
        raise KernelError(f"{key} is a tile extent, so it must be a power of two; got {value!r}.")
