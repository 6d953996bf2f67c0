"""cuTile kernels for CuPy, PyTorch and other DLPack arrays, one module each.

    from cutlt_kernels.matmul import matmul
    c = matmul(a, b)

Tools find a kernel with `get_kernel(name)`; `spec.py` documents its interface. Importing this package
and calling `list_kernel_names()` loads neither cuTile nor NumPy.
"""

from __future__ import annotations

import pkgutil
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from cutlt_kernels.spec import Kernel


class KernelError(ValueError):
    """A name, shape, dtype, stride or configuration that a kernel does not support."""


class UnavailableError(ImportError):
    """A package that the kernels need is missing or incompatible."""


def list_kernel_names() -> list[str]:
    """Each public module NAME, except `spec`, defines a `Kernel` called NAME."""
    modules = (module.name for module in pkgutil.iter_modules(__path__))
    return sorted(name for name in modules if not name.startswith("_") and name != "spec")


def get_kernel(name: str) -> Kernel:
    """Return the kernel `name`. Imports cuTile, which needs no GPU."""
    if name not in list_kernel_names():
        raise KernelError(
            f"No bundled kernel is named {name!r}. Choose from: {', '.join(list_kernel_names())}."
        )
    try:
        import_module("cuda.tile")
    except ImportError as error:
        raise UnavailableError(
            f"The bundled kernels need cuTile, which failed to import ({error}).\n"
            "On Linux or Windows, run: pip install 'cuda-tile[tileiras]'. There is no cuTile for macOS."
        ) from error
    kernel: Kernel = getattr(import_module(f"{__name__}.{name}"), name)
    return kernel
