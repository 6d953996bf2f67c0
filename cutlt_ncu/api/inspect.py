"""Diagnose a kernel from its compiled code."""

from __future__ import annotations

__lazy_modules__ = [
    "cutlt_ncu.layout.bank_fixes",
    *(
        f"cutlt_ncu.static.{name}"
        for name in ("bundled", "cuda.inputs", "inspection", "triton.cache", "user_file")
    ),
]

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from math import prod
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from cutlt_kernels import list_kernel_names
from cutlt_ncu.errors import InputError
from cutlt_ncu.hardware.architectures import (
    DEFAULT_ARCHITECTURE,
    MAX_THREADS_PER_BLOCK,
    normalize_architecture_name,
)
from cutlt_ncu.layout.bank_fixes import find_row_padding
from cutlt_ncu.model import Analysis, Message
from cutlt_ncu.static.arguments import describe_argument, parse_argument
from cutlt_ncu.static.bundled import inspect_bundled
from cutlt_ncu.static.compiler import DEFAULT_TIMEOUT_SECONDS as DEFAULT_TIMEOUT_SECONDS
from cutlt_ncu.static.compiler import create_frontend
from cutlt_ncu.static.cuda.inputs import CudaOptions, inspect_cuda_file
from cutlt_ncu.static.inspection import InspectionOptions, inspect_kernel
from cutlt_ncu.static.triton.cache import inspect_cache_directory
from cutlt_ncu.static.user_file import inspect_user_file
from cutlt_ncu.toolchain.cutile import is_kernel

_MAX_TIMEOUT_SECONDS = 86400


def inspect(
    target: str | PathLike[str] | Any,
    *,
    args: Sequence[Any] = (),
    grid: str | int | Sequence[int] | None = None,
    python: str | PathLike[str] | None = None,
    variant: str | None = None,
    shape: str | int | Sequence[int] | None = None,
    dtype: str | None = None,
    kernel: str | None = None,
    block: str | int | Sequence[int] | None = None,
    dynamic_shared: int | None = None,
    nvcc_args: Sequence[str] = (),
    arch: str | None = None,
    sms: int | None = None,
    fixes: bool = True,
    timeout: float = DEFAULT_TIMEOUT_SECONDS,
    progress: Callable[[str], None] = lambda text: None,
) -> Analysis:
    """Compile kernels for `arch` (default sm_90) and diagnose them. Needs no GPU; measures nothing.

    For CUDA C++, `target` is a `.cu` file, a cubin, or a binary with device code. `kernel` is a regex that
    selects kernels by signature. `block` and `dynamic_shared` (bytes) describe the launch.

    A directory is read as a Triton cache. Any other `target` is a bundled kernel's name, `"FILE.py:NAME"`,
    or a `@ct.kernel` object. A file is imported, and so runs, in a child process of the interpreter
    `python`; `:NAME` is optional if it has one kernel.

    For your own kernel, `args` has one item per parameter: a string in `--arg` syntax, or the value for
    `ct.launch`. Only the dtype, shape, strides and alignment of a NumPy, CuPy or PyTorch array are read.
    `grid` enables the `small_grid` check, against `sms` SMs. For a bundled kernel, `variant`, `shape` and
    `dtype` select the case.

    `fixes` compiles candidate fixes, and calls `progress` with a line of text before each. `timeout` is in
    seconds, for the kernel and again for all of its fixes. Raises `CutltError` for invalid input or a
    compiler failure.
    """
    if not 0 < timeout <= _MAX_TIMEOUT_SECONDS:
        raise InputError(f"--timeout must be above 0 and at most {_MAX_TIMEOUT_SECONDS} s; got {timeout}.")
    if sms is not None and sms < 1:
        raise InputError(f"--sms must be positive; got {sms}.")
    if isinstance(args, str):
        raise InputError("args must be a sequence with one item per parameter, not a string.")
    if isinstance(nvcc_args, str):
        raise InputError("nvcc_args must be a sequence of arguments, not a string.")
    if dynamic_shared is not None and dynamic_shared < 0:
        raise InputError(f"--dynamic-shared must not be negative; got {dynamic_shared}.")
    target = fspath(target) if isinstance(target, PathLike) else target
    file_target = parse_file_target(target) if isinstance(target, str) else None
    options = InspectionOptions(sms, fixes, timeout, progress)
    launch_options = {"arg": args or None, "grid": grid, "python": python}
    case_options = {"variant": variant, "shape": shape, "dtype": dtype}
    cuda_options = {"block": block, "dynamic_shared": dynamic_shared, "nvcc_arg": nvcc_args or None}

    if isinstance(target, str) and not file_target and _is_path(target):
        _reject_options("a kernel given as FILE.py:NAME", **launch_options)
        _reject_options("bundled kernels", **case_options)
        if Path(target).is_dir():
            _reject_options("CUDA C++", **cuda_options)
            _reject_options("code that is compiled here, not a cache directory", arch=arch)
            return _add_scope(inspect_cache_directory(Path(target), _compile_pattern(kernel), options))
        if arch and not normalize_architecture_name(arch):
            raise InputError(f"--arch takes an architecture such as sm_90; got {arch!r}.")
        file_options = CudaOptions(
            arch=normalize_architecture_name(arch or ""),
            kernel_pattern=_compile_pattern(kernel),
            block=None if block is None else _parse_block(_join_extents(block)),
            dynamic_shared_bytes=dynamic_shared or 0,
            nvcc_arguments=nvcc_args,
            timeout_seconds=timeout,
            find_padding=find_row_padding,
        )
        return _add_scope(inspect_cuda_file(Path(target), file_options))

    _reject_options("CUDA C++", kernel=kernel, **cuda_options)
    arch = arch or DEFAULT_ARCHITECTURE
    if isinstance(target, str) and not file_target:
        _reject_options("your own kernel, given as FILE.py:NAME", **launch_options)
        shape = None if shape is None else _join_extents(shape)
        return _add_scope(inspect_bundled(target, variant, shape, dtype, arch, options=options))

    _reject_options("bundled kernels; describe your own with --arg", **case_options)
    values = [parse_argument(value) if isinstance(value, str) else describe_argument(value) for value in args]
    extents = None if grid is None else _parse_extents("--grid", _join_extents(grid))
    if file_target:
        interpreter = None if python is None else fspath(python)
        return _add_scope(inspect_user_file(*file_target, values, arch, extents, interpreter, options))
    if not is_kernel(target):
        raise InputError(f"target must be a name, a path or a @ct.kernel; got {type(target).__name__}.")
    _reject_options("a kernel given as FILE.py:NAME", python=python)
    return _add_scope(Analysis((inspect_kernel(create_frontend(target), values, arch, extents, options),)))


def parse_file_target(target: str) -> tuple[Path, str] | None:
    """Split `FILE.py[:NAME]` into its path and its name, which may be empty. Otherwise return None."""
    match = re.fullmatch(r"(.+\.py)(?:::?([^/]*))?", target)
    return (Path(match[1]), match[2] or "") if match else None


def _add_scope(analysis: Analysis) -> Analysis:
    """State that nothing was measured, and which causes each kernel's rules exclude."""
    kernels = tuple(
        replace(kernel, notes=(*kernel.notes, Message("inspect.ruled_out", causes=kernel.ruled_out)))
        for kernel in analysis.kernels
    )
    return replace(analysis, kernels=kernels, warnings=(Message("inspect.unmeasured"), *analysis.warnings))


def _is_path(target: str) -> bool:
    """A bare word is a path if it names a file, or a directory that is not named as a bundled kernel."""
    if re.search(r"[:/.]", target) or Path(target).is_file():
        return True
    return target not in ("", *list_kernel_names()) and Path(target).is_dir()


def _compile_pattern(regex: str | None) -> re.Pattern[str] | None:
    try:
        return re.compile(regex) if regex else None
    except re.error as error:
        raise InputError(f"--kernel {regex!r} is not a regular expression: {error}.") from None


def _reject_options(valid_target: str, **options: object) -> None:
    for name, value in options.items():
        if value is not None:
            raise InputError(f"--{name.replace('_', '-')} is only for {valid_target}.")


def _join_extents(extents: str | int | Sequence[int]) -> str:
    return "x".join(map(str, extents)) if isinstance(extents, tuple | list) else str(extents)


def _parse_block(text: str) -> tuple[int, ...]:
    extents = _parse_extents("--block", text)
    if prod(extents) > MAX_THREADS_PER_BLOCK:
        raise InputError(f"--block has at most {MAX_THREADS_PER_BLOCK} threads; got {text!r}.")
    return extents


def _parse_extents(option: str, text: str) -> tuple[int, ...]:
    extents = re.split(r"\s*[x×,]\s*", text.strip("() ,"))
    if len(extents) > 3 or not all(re.fullmatch("[1-9][0-9]{0,9}", extent) for extent in extents):
        raise InputError(f"{option} takes one to three positive integers, such as 32x32; got {text!r}.")
    return tuple(map(int, extents))
