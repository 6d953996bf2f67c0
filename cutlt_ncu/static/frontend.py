"""Run cuTile's Python front end, which lowers a kernel and its arguments to Tile IR bytecode."""

from __future__ import annotations

import io
import linecache
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import cuda.tile as ct
from cuda.tile.compilation import export_kernel

from cutlt_ncu.errors import HostError, InputError
from cutlt_ncu.hardware.dtypes import DTYPES
from cutlt_ncu.static.arguments import NameReference, bind_arguments
from cutlt_ncu.static.request import CompileRequest, LoweredKernel
from cutlt_ncu.static.signature import build_signature, list_parameters, list_pointer_slots
from cutlt_ncu.static.source import SourcePosition, find_definition
from cutlt_ncu.toolchain import cutile

_HINTS = ("occupancy", "num_ctas", "num_worker_warps", "opt_level")


def lower_kernel(kernel: Any, request: CompileRequest, bytecode_versions: Sequence[str]) -> LoweredKernel:
    """Lower `kernel` to the first of `bytecode_versions` that cuTile can write."""
    function = cutile.get_kernel_function(kernel)
    parameters, definition = list_parameters(function), find_definition(function)
    names = tuple(parameter.name for parameter in parameters)
    values = bind_arguments(function.__name__, definition, names, request.args, _HINTS)
    hints = {name: value for name, value in values.items() if name not in names}
    request = replace(request, args=tuple(values[name] for name in names), hints={**hints, **request.hints})
    args = [_resolve_references(value, function.__globals__) for value in request.args]
    try:
        kernel = kernel.replace_hints(**request.hints) if request.hints else kernel
        with _apply_overrides(function, request):
            bytecode = _export_bytecode(
                kernel, build_signature(parameters, args), request.arch, bytecode_versions
            )
    except HostError:
        raise
    except InputError as error:
        raise InputError(f"{error}{definition.format_error_line()}") from None
    except Exception as error:  # the front end executes user code, which can raise any type
        message = str(getattr(error, "message", error)).strip()[:600] or type(error).__name__
        position = _find_error_position(error) or definition
        raise InputError(
            f"cuTile rejected {function.__name__}: {message}{position.format_error_line()}"
        ) from None
    return LoweredKernel(
        name=function.__name__,
        request=request,
        definition=definition,
        bytecode=bytecode,
        hints={hint: cutile.get_kernel_hint(kernel, hint, request.arch) for hint in _HINTS},
        parameter_names=names,
        parameter_constants={
            parameter.name: value
            for parameter, value in zip(parameters, args, strict=True)
            if parameter.is_constant and type(value) is int
        },
        global_constants={
            name: request.global_constants.get(name, value)
            for name in function.__code__.co_names
            if type(value := function.__globals__.get(name)) is int
        },
        pointer_slots=tuple(list_pointer_slots(parameters, args)),
    )


def _export_bytecode(kernel: Any, signature: Any, arch: str, versions: Sequence[str]) -> bytes:
    # With an explicit version, cuTile does not probe for tileiras, which the user's environment may lack.
    for version in versions:
        output = io.BytesIO()
        try:
            export_kernel(
                kernel,
                [signature],
                output,
                gpu_code=arch,
                output_format="tileir_bytecode",
                bytecode_version=version,
            )
        except ValueError as error:
            if "bytecode version" not in str(error):
                raise
        else:
            return output.getvalue()
    raise InputError(
        f"cuda-tile {ct.__version__} and tileiras have no common bytecode version. Upgrade both."
    )


def _find_error_position(error: Exception) -> SourcePosition | None:
    """Return the innermost call site of a cuTile error that is outside the cuTile package."""
    call_site = getattr(error, "loc", None)
    while call_site is not None:
        if call_site.filename and call_site.line and not call_site.filename.startswith(ct.__path__[0]):
            return SourcePosition(call_site.filename, call_site.line)
        call_site = call_site.call_site
    return None


def _resolve_references(value: Any, namespace: dict[str, Any]) -> Any:
    if isinstance(value, tuple):
        return tuple(_resolve_references(item, namespace) for item in value)
    if not isinstance(value, NameReference):
        return value
    if value.name in DTYPES:
        return getattr(ct, DTYPES[value.name].cutile_name)
    return value.resolve({"ct": ct, **namespace})


@contextmanager
def _apply_overrides(function: Any, request: CompileRequest) -> Iterator[None]:
    """Make cuTile read `request.global_constants` and `request.sources` instead of the module's own."""
    if not (request.global_constants or request.sources):
        yield
        return
    cutile.clear_parse_cache()
    original_constants = {name: function.__globals__[name] for name in request.global_constants}
    function.__globals__.update(request.global_constants)
    # A notebook cell's source exists only in linecache.
    original_entries = {file: linecache.cache[file] for file in request.sources if file in linecache.cache}
    for file, text in request.sources.items():  # cuTile reads source with `inspect`, which uses linecache
        linecache.cache[file] = (len(text), None, io.StringIO(text).readlines(), file)
    try:
        yield
    finally:
        function.__globals__.update(original_constants)
        for file in request.sources:
            linecache.cache.pop(file, None)
        linecache.cache.update(original_entries)
        cutile.clear_parse_cache()
