"""Inspect a cuTile or Triton kernel in a user's file, which a worker process imports."""

from __future__ import annotations

import importlib.util
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from cutlt_ncu.errors import HostError, InputError, WorkerError, WorkerTimeoutError
from cutlt_ncu.hardware.architectures import get_architecture
from cutlt_ncu.model import Analysis, Message
from cutlt_ncu.process.worker import Worker
from cutlt_ncu.static.arguments import ArrayDescriptor, NamedArgument, NameReference
from cutlt_ncu.static.compiler import DEFAULT_TIMEOUT_SECONDS
from cutlt_ncu.static.inspection import InspectionOptions, inspect_kernel
from cutlt_ncu.static.triton.inspection import inspect_triton_kernel
from cutlt_ncu.static.user_module import compile_loaded_kernel, describe_loaded_kernel, load_kernel
from cutlt_ncu.text import sanitize_text
from cutlt_ncu.toolchain import cuda_tools


def inspect_user_file(
    file: Path,
    name: str,
    args: Sequence[Any],
    arch: str,
    grid: Sequence[int] | None,
    python: str | None,
    options: InspectionOptions,
) -> Analysis:
    """`name` may be empty if `file` has one kernel. `args` are the results of `parse_argument`."""
    timeout_seconds = max(options.timeout_seconds, DEFAULT_TIMEOUT_SECONDS)  # of each worker call
    arch = get_architecture(arch).name
    _check_picklable(tuple(args))
    if not file.is_file():
        raise InputError(f"{file}: no such file.")
    interpreter = None if python is None else _find_interpreter(python)

    @contextmanager
    def translate_worker_errors(action: str, timeout_seconds: float) -> Iterator[None]:
        try:
            yield
        except WorkerTimeoutError:
            raise HostError(f"{action} timed out after {timeout_seconds:g} s. Raise --timeout.") from None
        except WorkerError as error:
            raise HostError(
                f"{action} failed in {interpreter or sys.executable}: {error}\n"
                "Check that this is Python 3.10 or later, and that it can import the file."
            ) from None

    def compile_in_worker(*arguments: object, timeout_seconds: float = timeout_seconds) -> Any:
        with translate_worker_errors(f"Compiling the kernel in {file}", timeout_seconds):
            return worker.call(compile_loaded_kernel, *arguments, timeout_seconds=timeout_seconds)

    arguments = str(file.resolve()), name, _find_cutile_directory()
    with (
        tempfile.TemporaryDirectory(prefix="cutlt-ncu-") as directory,
        Worker(
            load_kernel,
            *arguments,
            python=interpreter,
            environment={
                "CUDA_TILE_TEMP_DIR": directory,
                "TRITON_CACHE_DIR": directory,
                "TRITON_INTERPRET": "0",
                "PYTHONWARNINGS": "ignore:::triton.knobs",
                "TRITON_DISABLE_LINE_INFO": "0",
            },
        ) as worker,
    ):
        with translate_worker_errors(f"Importing {file}", timeout_seconds):
            worker.start(timeout_seconds)
            loaded = worker.call(describe_loaded_kernel, timeout_seconds=timeout_seconds)
        try:
            if loaded.language == "triton":
                diagnosis = inspect_triton_kernel(compile_in_worker, args, arch, grid, options)
            else:
                diagnosis = inspect_kernel(
                    lambda request: compile_in_worker(request, cuda_tools.list_bytecode_versions()),
                    args,
                    arch,
                    grid,
                    options,
                )
        except InputError as error:
            if not loaded.failures:
                raise
            position, reason = loaded.failures[0]
            raise InputError(
                f"{error}\nThe import also failed: {sanitize_text(reason)}{position.format_error_line()}"
            ) from None
    notes = [
        Message("inspect.failed_statements", line=position.line, reason=reason, count=len(loaded.failures))
        for position, reason in loaded.failures[:1]
    ]
    return Analysis((diagnosis,), notes=tuple(notes))


def _check_picklable(value: object) -> None:
    """Reject a value whose class the worker may be unable to import."""
    if type(value) is tuple or type(value) is list:
        for item in value:
            _check_picklable(item)
    elif isinstance(value, NamedArgument):
        _check_picklable(value.value)
    elif type(value) not in (ArrayDescriptor, NameReference, bool, int, float, str, type(None)):
        raise InputError(
            f"Cannot pass an argument of type {type(value).__name__} to a kernel in a file.\n"
            "Pass its name in that file as a string, such as 'ct.float16' or 'Mode.FAST'."
        )


def _find_interpreter(python: str) -> str:
    """`python` is a virtual environment's directory (often `env`, also a command), a path or a command."""
    path = shutil.which("python", path=Path(python, "bin")) or shutil.which(python)
    if path is None:
        raise InputError(f"--python {python} is not an interpreter. Pass a path such as .venv/bin/python.")
    return path


def _find_cutile_directory() -> str:
    """Return the sys.path entry that contains this environment's cuTile, or ""."""
    spec = importlib.util.find_spec("cuda")
    directories = map(Path, spec.submodule_search_locations or ()) if spec else ()
    return next((str(directory.parent) for directory in directories if (directory / "tile").is_dir()), "")
