"""The only module that uses cuTile's private API. It also runs in the user's interpreter (Python 3.10)."""

from __future__ import annotations

import sys
from importlib import import_module
from operator import attrgetter
from typing import Any

from cutlt_ncu.errors import HostError

_TESTED_VERSION = "1.9.0"


def is_kernel(value: object) -> bool:
    """Whether `value` is a `@ct.kernel`. Does not import cuTile."""
    return "cuda.tile" in sys.modules and isinstance(value, sys.modules["cuda.tile"].kernel)


def get_kernel_function(kernel: Any) -> Any:
    """Return the Python function that `@ct.kernel` wraps."""
    return _get_private(kernel, "_pyfunc")


def get_kernel_hint(kernel: Any, name: str, arch: str) -> int | None:
    """Return the value of the hint `name` on `arch`, or None if it is unset."""
    value = getattr(_get_private(kernel, "_compiler_options"), name, None)
    if isinstance(value, import_module("cuda.tile").ByTarget):
        value = _get_private(value, "_by_target").get(arch, _get_private(value, "_default"))
    return value if isinstance(value, int) else None


def get_annotation_marker(annotation: Any, class_name: str) -> Any:
    """Return the instance of cuTile's class `class_name` in an `Annotated` type's metadata, or None."""
    markers = getattr(annotation, "__metadata__", ())
    return next((marker for marker in markers if type(marker).__name__ == class_name), None)


def clear_parse_cache() -> None:
    """Make cuTile read the source text and the global constants of every function again."""
    _import_private("_passes.ast2hir", "get_function_hir.cache_clear")()


def _import_private(module_name: str, attribute: str) -> Any:
    try:
        return attrgetter(attribute)(import_module(f"cuda.tile.{module_name}"))
    except (ImportError, AttributeError):
        raise _build_missing_api_error(f"cuda.tile.{module_name}.{attribute}") from None


def _get_private(owner: object, attribute: str) -> Any:
    try:
        return getattr(owner, attribute)
    except AttributeError:
        raise _build_missing_api_error(f"{type(owner).__name__}.{attribute}") from None


def _build_missing_api_error(name: str) -> HostError:
    version = import_module("cuda.tile").__version__
    return HostError(
        f"cuda-tile {version} has no {name}, a private API that cutlt-ncu uses.\n"
        f"Upgrade cutlt-ncu, or install the tested release: pip install cuda-tile=={_TESTED_VERSION}"
    )
