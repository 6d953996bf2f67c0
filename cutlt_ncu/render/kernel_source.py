"""The renderer of `kernels NAME`."""

from __future__ import annotations

from cutlt_ncu.api.kernels import BundledSource
from cutlt_ncu.render.formats import Json
from cutlt_ncu.render.kernel_list import build_kernel_json
from cutlt_ncu.text import format_code_span


def build_json(source: BundledSource) -> Json:
    return {
        **build_kernel_json(source.kernel),
        "path": str(source.path),
        "source": source.text,
        "imported_paths": list(map(str, source.imported_paths)),
    }


def render_markdown(source: BundledSource, show_all: bool) -> str:
    """Not a template, because those collapse the blank lines that the source must keep."""
    imports = ", ".join(f"`{path.name}`" for path in source.imported_paths)
    return (
        f"# {source.kernel.name}\n\n{format_code_span(str(source.path), 1000)}\n\n"
        f"```python\n{source.text}```\n\n"
        f"It imports {imports} from the same directory.\n"
    )
