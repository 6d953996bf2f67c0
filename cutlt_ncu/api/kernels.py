"""List the bundled kernels, and read their source."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import cutlt_kernels
from cutlt_ncu.bundle.requests import find_kernels, translate_kernel_errors

if TYPE_CHECKING:
    from cutlt_kernels.spec import Kernel

FAMILY_ORDER = ("Basics", "Memory-bound", "GEMM", "Built on GEMM")


@dataclass(frozen=True)
class BundledSource:
    kernel: Kernel
    path: Path
    text: str
    imported_paths: tuple[Path, ...]  # the bundle's modules that it imports, except `spec`


def read_kernel_source(name: str) -> BundledSource:
    """Return the module that defines the kernel `name`. Needs cuTile but no GPU."""
    with translate_kernel_errors():
        kernel = cutlt_kernels.get_kernel(name)
    path = Path(cutlt_kernels.__file__).with_name(f"{name}.py")
    text = path.read_text(encoding="utf-8")
    imports = re.findall(r"^from cutlt_kernels(\.\w+| import .*)", text, re.MULTILINE)
    imported_names = set(re.findall(r"\w+", " ".join(imports)))
    paths = (path.with_stem(module) for module in sorted(imported_names - {"spec"}))
    return BundledSource(kernel, path, text, tuple(filter(Path.is_file, paths)))


def list_kernels() -> list[Kernel]:
    """Return every kernel's declaration, sorted by family and then by name. Needs cuTile but no GPU."""
    return sorted(find_kernels([]), key=lambda kernel: (*FAMILY_ORDER, kernel.family).index(kernel.family))
