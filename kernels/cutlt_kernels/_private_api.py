"""The only module of this package that uses the private API of cuTile, CuPy or PyTorch."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from cutlt_kernels import UnavailableError


def get_kernel_function(kernel: Any) -> Any:
    """Return the Python function that `@ct.kernel` wraps."""
    with _translate_api_errors("cuda-tile", "kernel._pyfunc"):
        return kernel._pyfunc


def get_compiler_version() -> str:
    """Return the versions of cuTile and of the tileiras that a launch uses. Stored file names hash this."""
    with _translate_api_errors("cuda-tile", "cuda.tile._compile._get_compiler_version_string"):
        output = import_module("cuda.tile._compile")._get_compiler_version_string() or "unknown"
    match = re.search(r"V(\d[\d.]+)", output)
    return f"cuTile {import_module('cuda.tile').__version__}, tileiras {match[1] if match else 'unknown'}"


def get_torch_stream_function(torch: Any) -> Callable[[int], int]:
    """Return a function from a GPU index to its current stream's handle. The public one builds an object."""
    return getattr(
        torch._C, "_cuda_getCurrentRawStream", lambda gpu: torch.cuda.current_stream(gpu).cuda_stream
    )


def set_cupy_tf32(enabled: bool) -> None:
    """Select TF32 or the default compute type for CuPy's float32 matrix products, process-wide."""
    with _translate_api_errors("CuPy", "cupy._core._routines_linalg.set_compute_type"):
        linalg = import_module("cupy._core._routines_linalg")
        compute_type = linalg.COMPUTE_TYPE_TF32 if enabled else linalg.COMPUTE_TYPE_DEFAULT
        linalg.set_compute_type(import_module("numpy").float32, compute_type)


@contextmanager
def _translate_api_errors(package: str, api_name: str) -> Iterator[None]:
    try:
        yield
    except (ImportError, AttributeError) as error:
        raise UnavailableError(
            f"The installed {package} has no {api_name}, a private API that cutlt_kernels uses.\n"
            f"Upgrade cutlt-ncu, or install an earlier release of {package}."
        ) from error
