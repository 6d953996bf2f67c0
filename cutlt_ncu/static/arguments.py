"""Descriptions of kernel arguments that allocate no memory, and the `--arg` syntax for them."""

from __future__ import annotations

import ast
import math
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

from cutlt_ncu.errors import InputError
from cutlt_ncu.hardware.dtypes import DTYPES, get_dtype
from cutlt_ncu.static.source import SourcePosition

_SYNTAX_HELP = (
    "Write an array as 'f16[4096,4096]', a transposed one as 'f16[4096,4096].T', a list as "
    "'[f16[64,64], f16[32,64]]', and a scalar as 128, 0.5 or true."
)


@dataclass(frozen=True)
class ArrayDescriptor:
    """The properties of an array that a launch specializes on. `strides` are in elements."""

    dtype: str  # a key of DTYPES
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    aligned: bool = True  # the base address is a multiple of 16

    @property
    def itemsize(self) -> int:
        return DTYPES[self.dtype].size_bytes

    @property
    def inner_axis(self) -> int | None:
        """The axis with stride 1."""
        axes = range(len(self.shape))
        return next((axis for axis in axes if self.strides[axis] == 1 and self.shape[axis] > 1), None)

    @property
    def unaligned_stride_bytes(self) -> int | None:
        """The smallest non-unit stride, in bytes, that is not a multiple of 16."""
        strides = (stride * self.itemsize for stride in sorted(self.strides) if stride != 1)
        return next((stride for stride in strides if stride % 16), None)

    @property
    def unaligned_axis(self) -> int | None:
        """`inner_axis` if its extent is not a multiple of 16, which forces per-element bounds checks."""
        return self.inner_axis if self.inner_axis is not None and self.shape[self.inner_axis] % 16 else None

    def __str__(self) -> str:
        return f"{self.dtype}[{','.join(map(str, self.shape))}]"


@dataclass(frozen=True)
class NameReference:
    """A dotted name, such as `ct.float16` or `Mode.FAST`, to look up in the kernel's module."""

    name: str

    def resolve(self, namespace: Mapping[str, Any]) -> Any:
        root, *attributes = self.name.split(".")
        try:
            return reduce(getattr, attributes, namespace[root])
        except (KeyError, AttributeError):
            raise InputError(
                f"--arg {self.name}: the name is not defined in the kernel's module. "
                "Write an array as 'f16[4096,4096]', and a string as '\"text\"'."
            ) from None

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class NamedArgument:
    """`--arg NAME=VALUE`: a parameter, or a compiler option such as `num_warps`."""

    name: str
    value: Any


def bind_arguments(
    kernel_name: str,
    definition: SourcePosition,
    names: Sequence[str],
    args: Sequence[Any],
    option_names: Collection[str],
    optional_names: Collection[str] = (),
) -> dict[str, Any]:
    """Return `args` by name. Positional arguments fill, in order, the parameters that are not named."""

    def build_error(cause: str, next_step: str) -> InputError:
        return InputError(f"{cause}{definition.format_error_line()}\n{next_step}")

    values: dict[str, Any] = {}
    for argument in args:
        if isinstance(argument, NamedArgument):
            if argument.name in values:
                raise build_error(f"--arg {argument.name} is given twice.", "Pass one --arg per parameter.")
            if argument.name not in names and argument.name not in option_names:
                raise build_error(
                    f"{kernel_name} has no parameter {argument.name!r}.",
                    f"Its parameters: {', '.join(names)}. Options: {', '.join(option_names)}.",
                )
            values[argument.name] = argument.value
    positional = [argument for argument in args if not isinstance(argument, NamedArgument)]
    unbound = [name for name in names if name not in values]
    missing = [name for name in unbound[len(positional) :] if name not in optional_names]
    if missing or len(positional) > len(unbound):
        raise build_error(
            f"{kernel_name} takes {len(names)} argument{'s' * (len(names) != 1)} ({', '.join(names)}), "
            f"but got {len(names) - len(unbound) + len(positional)}.",
            "Pass one --arg per parameter, in order or as NAME=VALUE."
            + (f" Missing: {', '.join(missing)}." if missing else ""),
        )
    return dict(zip(unbound, positional, strict=False)) | values


def create_array(dtype: object, *shape: int) -> ArrayDescriptor:
    """Return a contiguous row-major array: `create_array("f16", 4096, 4096)`."""
    return ArrayDescriptor(
        _normalize_dtype(dtype), shape, tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
    )


def describe_argument(value: Any) -> Any:
    """Replace NumPy, CuPy and PyTorch arrays, also inside lists and tuples, with descriptors."""
    if type(value) in (list, tuple):
        return type(value)(describe_argument(item) for item in value)
    if isinstance(value, ArrayDescriptor | type) or not (hasattr(value, "shape") and hasattr(value, "dtype")):
        return value
    if type(value).__module__ == "numpy" and type(value).__name__ != "ndarray":
        return value.item()
    if type(value).__name__ == "ArraySpec":  # from cutlt_kernels
        return ArrayDescriptor(_normalize_dtype(value.storage), value.shape, value.strides)
    contiguous = create_array(value.dtype, *map(int, value.shape))
    if hasattr(value, "data_ptr"):
        return replace(contiguous, strides=tuple(value.stride()), aligned=value.data_ptr() % 16 == 0)
    if getattr(value, "strides", None) is None:
        return contiguous
    address = getattr(getattr(value, "data", None), "ptr", 0) if type(value).__module__ != "numpy" else 0
    strides = tuple(stride // contiguous.itemsize for stride in value.strides)
    return replace(contiguous, strides=strides, aligned=address % 16 == 0)


def map_arrays(value: Any, transform: Callable[[ArrayDescriptor], ArrayDescriptor]) -> Any:
    """Return `value` with `transform` applied to every array, also inside lists and tuples."""
    if type(value) in (list, tuple):
        return type(value)(map_arrays(item, transform) for item in value)
    return transform(value) if isinstance(value, ArrayDescriptor) else value


def parse_argument(text: str) -> Any:
    """Parse one `--arg` as a Python expression, without evaluating it."""
    if named := re.fullmatch(r"\s*([^\W\d]\w*)\s*=([^=]*(?:['\"].*)?)", text):
        return NamedArgument(named[1], parse_argument(named[2]))
    try:
        return _parse_node(ast.parse(text.strip(), mode="eval").body)
    except (SyntaxError, ValueError, TypeError, RecursionError):
        raise InputError(f"Cannot parse --arg {text[:80]!r}. {_SYNTAX_HELP}") from None


def _normalize_dtype(dtype: object) -> str:
    return get_dtype(str(dtype).removeprefix("torch.")).name


def _parse_node(node: ast.expr) -> Any:
    match node:
        case ast.Subscript(ast.Name(dtype), extents):
            return create_array(
                dtype, *_parse_extents(extents.elts if isinstance(extents, ast.Tuple) else [extents])
            )
        case ast.Attribute(ast.Subscript() as inner, "T"):
            contiguous = _parse_node(inner)
            return replace(contiguous, shape=contiguous.shape[::-1], strides=contiguous.strides[::-1])
        case ast.Call(ast.Attribute(ast.Subscript() as inner, "strides"), strides, []):
            contiguous = _parse_node(inner)
            if len(strides) != len(contiguous.shape):
                raise InputError(
                    f"{contiguous} needs {len(contiguous.shape)} strides, one per axis, in elements."
                )
            return replace(contiguous, strides=_parse_extents(strides))
        case ast.List(items):
            return [_parse_node(item) for item in items]
        case ast.Tuple(items):
            return tuple(_parse_node(item) for item in items)
        case ast.Name("true" | "false" as literal):
            return literal == "true"
        case ast.Name("inf" | "nan") | ast.UnaryOp(ast.USub(), ast.Name("inf")):
            return float(ast.unparse(node))
        case ast.Name() | ast.Attribute() if all(
            part.isidentifier() for part in ast.unparse(node).split(".")
        ):
            return NameReference(ast.unparse(node))
    value = ast.literal_eval(node)
    if not isinstance(value, int | float | str | None):
        raise ValueError(value)
    return value


def _parse_extents(nodes: list[ast.expr]) -> tuple[int, ...]:
    values = tuple(ast.literal_eval(node) for node in nodes)
    if not all(type(value) is int and 0 <= value < 2**63 for value in values):
        raise ValueError(values)
    return values
