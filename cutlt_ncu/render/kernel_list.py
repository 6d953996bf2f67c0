"""The renderer of `kernels`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from cutlt_ncu.bundle.requests import format_shape
from cutlt_ncu.render.environment import render_template
from cutlt_ncu.render.formats import Json

if TYPE_CHECKING:
    from cutlt_kernels.spec import Kernel


def build_json(kernels: Sequence[Kernel]) -> Json:
    return {"kernels": [build_kernel_json(kernel) for kernel in kernels]}


def render_markdown(kernels: Sequence[Kernel], show_all: bool) -> str:
    return render_template("kernel_list.md.j2", kernels=kernels)


def build_kernel_json(kernel: Kernel) -> Json:
    return {
        "name": kernel.name,
        "family": kernel.family,
        "summary": kernel.summary,
        "shape": kernel.shape_format,
        "default_shape": format_shape(kernel.shape),
        "dtypes": kernel.dtypes,
        "options": dict(kernel.options),
        "variants": [
            {"name": name, "cause": variant.cause, "mistake": variant.mistake}
            for name, variant in kernel.variants.items()
        ],
    }
