"""Resolve kernel globs, shape sweeps, variants and dtypes to cases of the bundled kernels."""

from __future__ import annotations

import fnmatch
import itertools
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

import cutlt_kernels
from cutlt_ncu.errors import HostError, InputError
from cutlt_ncu.toolchain.installation import format_install_advice

if TYPE_CHECKING:
    from cutlt_kernels.spec import Case, Config, Kernel

MAX_SHAPES = 1000


@dataclass(frozen=True)
class CaseRequest:
    """A picklable reference to a case. None selects the kernel's default."""

    kernel: str
    variant: str | None = None
    shape: str | None = None
    dtype: str | None = None

    def create_case(self, config: Config | None = None, arch: str | None = None) -> Case:
        """`arch` selects the default configuration; None means sm_90."""
        with translate_kernel_errors():
            kernel = cutlt_kernels.get_kernel(self.kernel)
            return kernel.create_case(self.variant, self.shape, self.dtype, config, arch=arch)

    def resolve_defaults(self) -> CaseRequest:
        """Validate this request, and return it with no field left None."""
        case = self.create_case()
        return CaseRequest(self.kernel, case.variant, format_shape(case.shape), case.dtype)

    def __str__(self) -> str:
        return " ".join(filter(None, (self.kernel, self.variant, self.shape, self.dtype)))


@contextmanager
def translate_kernel_errors() -> Iterator[None]:
    """Convert the exceptions of `cutlt_kernels` to errors that have an exit status."""
    try:
        yield
    except cutlt_kernels.KernelError as error:
        raise InputError(str(error)) from error
    except cutlt_kernels.UnavailableError as error:
        cause, _, pip_advice = str(error).rpartition("\n")
        message = f"{cause}\n{format_install_advice(pip_advice)}" if cause else pip_advice
        raise HostError(message) from error


def select_cases(
    patterns: Sequence[str], variants: Sequence[str], shapes: Sequence[str], dtypes: Sequence[str]
) -> tuple[list[CaseRequest], list[str]]:
    """Return every supported combination, and the error message of each skipped one.

    An unsupported combination is skipped if a glob or the variant `all` selected it; otherwise it raises.
    """
    variants, shapes, dtypes = map(_split_commas, (variants, shapes, dtypes))
    sweep = [shape for text in shapes for shape in expand_shape_sweep(text)]
    requests: dict[CaseRequest, None] = {}
    skip_reasons: dict[str, None] = {}
    for kernel in find_kernels(patterns):
        kernel_variants = list(kernel.variants) if "all" in variants else variants or ["tuned"]
        for dtype, shape, variant in itertools.product(
            dtypes or kernel.dtypes[:1], sweep or [kernel.shape], kernel_variants
        ):
            extents = shape * len(kernel.dims) if len(shape) == 1 else shape
            try:
                requests[
                    CaseRequest(kernel.name, variant, format_shape(extents), dtype).resolve_defaults()
                ] = None
            except InputError as error:
                if kernel.name in patterns and (variant == "tuned" or "all" not in variants):
                    raise
                skip_reasons[str(error)] = None
    if not requests:
        fields = {"shape": shapes, "dtype": dtypes, "variant": variants}
        selection = ", ".join(f"{name}={','.join(values)}" for name, values in fields.items() if values)
        raise InputError(f"No kernel supports {selection}. {next(iter(skip_reasons))}")
    return list(requests), list(skip_reasons)


def find_kernels(patterns: Sequence[str]) -> list[Kernel]:
    """Return the kernels that match the globs `patterns`, in that order. An empty list matches all."""
    all_names = cutlt_kernels.list_kernel_names()
    for pattern in patterns:
        if not fnmatch.filter(all_names, pattern):
            raise InputError(f"No bundled kernel matches {pattern!r}. Choose from: {', '.join(all_names)}.")
    names = (name for pattern in patterns or ["*"] for name in fnmatch.filter(all_names, pattern))
    with translate_kernel_errors():
        return [cutlt_kernels.get_kernel(name) for name in dict.fromkeys(names)]


def format_shape(shape: Sequence[int]) -> str:
    return "x".join(map(str, shape))


def format_config(config: Config) -> str:
    """Format the tile extents in the kernel's order, then the hints that are set."""
    ordered = sorted(config.items(), key=lambda item: item[0].islower())
    return " ".join(f"{key}={value}" for key, value in ordered if value is not None)


def expand_shape_sweep(text: str) -> list[tuple[int, ...]]:
    """Expand `64:256:64x32` to 64x32, 128x32, 192x32 and 256x32."""
    ranges = [_parse_extent_range(part, text) for part in re.split("[xX×]", text)]
    if (shape_count := math.prod(map(len, ranges))) > MAX_SHAPES:
        raise InputError(
            f"--shape {text} expands to {shape_count:,} shapes; the limit is {MAX_SHAPES:,}. "
            "Use a larger step."
        )
    return list(itertools.product(*ranges))


def _parse_extent_range(part: str, shape_text: str) -> range:
    if re.fullmatch(r"[0-9]{1,18}((:[0-9]{1,18}){2})?", part):
        start, stop, step = map(int, part.split(":") if ":" in part else (part, part, "1"))
        if 0 < start <= stop and step:
            return range(start, stop + 1, step)
    raise InputError(
        f"Cannot parse the shape {shape_text!r}.\n"
        "Join extents with x. Each is a positive integer or START:STOP:STEP, as in 1024:8192:1024x4096x64."
    )


def _split_commas(values: Sequence[str]) -> list[str]:
    return [item.strip() for value in values for item in value.split(",")]
