"""Import a user's file and find a kernel in it. This runs in a worker, in the user's interpreter."""

from __future__ import annotations
import __future__

import ast
import importlib
import importlib.util
import re
import sys
import traceback
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from types import ModuleType
from typing import Any

from cutlt_ncu.errors import HostError, InputError
from cutlt_ncu.static.source import SourcePosition, shorten_path
from cutlt_ncu.static.triton import adapter
from cutlt_ncu.toolchain import cutile
from cutlt_ncu.toolchain.installation import format_install_advice

_CUTILE_IMPORT = re.compile(rb"\bcuda\.tile\b|\bfrom cuda import\b.*\btile\b")
_TRITON_IMPORT = re.compile(rb"^\s*(import|from)\s+triton\b", re.MULTILINE)
_ARRAY_PACKAGES = ("torch", "cupy", "jax", "numba", "pycuda")  # launch code needs them; kernels do not
_DEFINITIONS = (ast.Import, ast.ImportFrom, ast.FunctionDef, ast.ClassDef, ast.Assign, ast.AnnAssign)


@dataclass(frozen=True)
class LoadedKernel:
    language: str  # "cutile" or "triton"
    kernel: Any
    failures: list[tuple[SourcePosition, str]]  # the module-level statements that raised, with the reasons


def load_kernel(file: str, name: str, fallback_directory: str) -> LoadedKernel:
    """Return the worker's state. cuTile comes from `fallback_directory` if the interpreter has none."""
    source = Path(file).read_bytes()
    if _CUTILE_IMPORT.search(source) or not _TRITON_IMPORT.search(source):
        _import_cutile(fallback_directory)
    path = Path(file)
    root, parts = path.parent, [path.stem]
    while (root / "__init__.py").is_file() and root.name.isidentifier():
        root, parts = root.parent, [root.name, *parts]
    try:
        module, errors = _import_file(path, root, parts)
    except BaseException as error:  # includes SystemExit
        raise InputError(_describe_import_error(error, path, root)) from None
    try:
        kernel = _find_kernel(module, name)
    except InputError:
        if errors and not any(map(_is_kernel, vars(module).values())):
            raise InputError(_describe_import_error(errors[0][1], path, root)) from None
        raise
    failures = [(SourcePosition(file, line), f"{type(error).__name__}: {error}") for line, error in errors]
    return LoadedKernel("cutile" if cutile.is_kernel(kernel) else "triton", kernel, failures)


def describe_loaded_kernel(loaded: LoadedKernel) -> LoadedKernel:
    return replace(loaded, kernel=None)


def compile_loaded_kernel(loaded: LoadedKernel, *arguments: Any) -> Any:
    if loaded.language == "triton":
        return adapter.compile_kernel(loaded.kernel, *arguments)
    # The front end requires cuTile on sys.path.
    return importlib.import_module("cutlt_ncu.static.frontend").lower_kernel(loaded.kernel, *arguments)


def _import_cutile(fallback_directory: str) -> ModuleType:
    try:
        try:
            tile = importlib.import_module("cuda.tile")
        except ModuleNotFoundError:
            sys.path.append(fallback_directory)  # last, so that the user's packages take precedence
            tile = importlib.import_module("cuda.tile")
    except (ImportError, OSError) as error:  # early releases load the driver on import
        raise HostError(
            f"Cannot import cuTile in {sys.executable}: {error}.\n"
            + format_install_advice(
                "Install it in that environment with: pip install --upgrade cuda-tile. "
                "It does not support macOS."
            )
        ) from None
    if importlib.util.find_spec("cuda.tile.compilation") is None:
        raise HostError(
            f"cuda-tile {tile.__version__} in {sys.executable} cannot compile without a GPU.\n"
            "Upgrade it with: pip install --upgrade cuda-tile"
        )
    return tile


def _import_file(
    path: Path, root: Path, parts: list[str]
) -> tuple[ModuleType, list[tuple[int, BaseException]]]:
    """Import `path` as `python -m` would from `root`, but not as `__main__`.

    A statement may fail for lack of a GPU. After one does, only imports, definitions and assignments run.
    Returns the module, and the line and the error of each statement that failed.
    """
    sys.path[:0] = [str(root), str(Path.cwd())]
    sys.path.append(str(path.parent))
    sys.argv, sys.dont_write_bytecode = [str(path)], True
    name = f"_{path.stem}_" if path.stem in sys.modules else path.stem
    if len(parts) > 1 and path.stem.isidentifier():
        name = ".".join(parts).removesuffix(".__init__")
        with suppress(Exception):  # raised again below, if the file needs its package
            importlib.import_module(name.rpartition(".")[0] or name)
        if name in sys.modules:
            return sys.modules[name], []
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec  # the suffix is .py
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    errors: list[tuple[int, BaseException]] = []
    future_flags = 0
    for statement in ast.parse(path.read_bytes(), str(path)).body:
        if errors and not isinstance(statement, _DEFINITIONS):
            continue
        code = compile(ast.Module([statement], []), str(path), "exec", future_flags, dont_inherit=True)
        future_flags |= code.co_flags & __future__.annotations.compiler_flag
        try:
            exec(code, vars(module))
        except (Exception, SystemExit) as error:
            if isinstance(error, ModuleNotFoundError) and error.name not in _ARRAY_PACKAGES:
                raise
            errors.append((statement.lineno, error))
    return module, errors


def _describe_import_error(error: BaseException, path: Path, root: Path) -> str:
    frames = [(frame.filename, frame.lineno or 1) for frame in traceback.extract_tb(error.__traceback__)]
    if isinstance(error, SyntaxError) and error.filename and error.lineno:
        frames.append((error.filename, error.lineno))
    user_frames = [
        SourcePosition(file, line)
        for file, line in frames
        if file == str(path)
        or (Path(file).is_relative_to(root) and "site-packages" not in file and file != __file__)
    ]
    reason = str(error.msg if isinstance(error, SyntaxError) else error).strip().partition("\n")[0][:300]
    if isinstance(error, ImportError):
        next_step = "If the module is in another environment, pass its interpreter: --python PATH."
    elif isinstance(error, SyntaxError):
        next_step = "Correct the syntax, or pass the interpreter that the file targets: --python PATH."
    else:
        next_step = 'Importing runs the file. Put launches and GPU calls under `if __name__ == "__main__":`.'
    error_line = user_frames[-1].format_error_line() if user_frames else ""
    cause = f"Importing {shorten_path(str(path))} failed: {type(error).__name__}: {reason}"
    return f"{cause}{error_line}\n{next_step}"


def _is_kernel(value: object) -> bool:
    return cutile.is_kernel(value) or adapter.is_kernel(value)


def _find_kernel(module: ModuleType, name: str) -> Any:
    file = shorten_path(module.__file__ or "")
    kernel_names = [key for key, value in vars(module).items() if _is_kernel(value)]
    if not name and len(kernel_names) == 1:
        name = kernel_names[0]
    value: Any = module
    for attribute in name.split("."):
        value = getattr(value, attribute, None)
    if _is_kernel(value):
        return value
    if not name:
        cause = f"Name the kernel: {file}:NAME."
    else:
        cause = (
            f"{file} has no {name!r}."
            if value is None
            else f"{name!r} in {file} is not a @ct.kernel or a @triton.jit."
        )
    if kernel_names:
        raise InputError(f"{cause} Its kernels: {', '.join(kernel_names[:20])}.")
    raise InputError(f"{cause} It has no module-level kernel; assign a factory's result to a global name.")
