"""The Jinja environment and its filters."""

from __future__ import annotations

__lazy_modules__ = ["jinja2"]

import re
import sys
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path

import jinja2

from cutlt_ncu.text import format_code_span, sanitize_text


def format_with_unit(value: float, units: Mapping[float, str]) -> str:
    """Use the first of `units`, by descending scale, that the rounded `value` reaches; else the last."""
    scale = next((scale for scale in units if value >= 0.9995 * scale), min(units))
    return f"{format_number(value / scale)} {units[scale]}"


def format_duration(nanoseconds: float | None) -> str:
    if nanoseconds is None:
        return "unknown"
    return format_with_unit(nanoseconds, {1e9: "s", 1e6: "ms", 1e3: "µs", 1: "ns"})


def format_number(value: float) -> str:
    """Format with three significant digits and no exponent."""
    for scale, suffix in ((1e12, "T"), (1e9, "G"), (1e6, "M")):
        if value >= scale:
            return format_number(value / scale) + suffix
    return f"{value:.0f}" if value >= 100 else f"{round(value, 4):.3g}"


def format_count(value: float) -> str:
    """Format 69206016 as "69.2M" and 20480 as "20.5K". Counts below 10,000 are not abbreviated."""
    return format_number(value / 1e3) + "K" if 1e4 <= value < 1e6 else format_number(round(value))


def format_byte_count(value: float) -> str:
    """Format 535914496 as "536 MB"."""
    return format_with_unit(value, {1e12: "TB", 1e9: "GB", 1e6: "MB", 1e3: "kB", 1: "B"})


def format_factor(value: float) -> str:
    """Format an estimated speedup with two decimals below 2, one below 10, else none."""
    return f"{value:.{2 if value < 2 else 1 if value < 10 else 0}f}"


def escape_table_cell(text: str) -> str:
    return text.replace("|", "\\|")


def _create_bytecode_cache(directory: Path) -> jinja2.BytecodeCache:
    """Cache compiled templates in `directory`, if it is writable, as Python caches modules."""
    salt = f"{jinja2.__version__} {Path(__file__).stat().st_mtime_ns}"  # this file's options affect the code

    class OptionalBytecodeCache(jinja2.FileSystemBytecodeCache):
        def get_source_checksum(self, source: str) -> str:
            return super().get_source_checksum(salt + source)

        def dump_bytecode(self, bucket: jinja2.bccache.Bucket) -> None:
            with suppress(OSError):
                directory.mkdir(exist_ok=True)
                super().dump_bytecode(bucket)

    return OptionalBytecodeCache(str(directory), f"jinja-%s.{sys.implementation.cache_tag}.pyc")


@cache
def get_environment() -> jinja2.Environment:
    directory = Path(__file__).parent
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([directory / name for name in ("templates", "advice", "messages")]),
        autoescape=jinja2.select_autoescape(["html.j2"], default_for_string=False),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        bytecode_cache=_create_bytecode_cache(directory / "__pycache__"),
        auto_reload=False,
    )
    environment.filters.update(
        code=format_code_span,
        plain=sanitize_text,
        cell=escape_table_cell,
        duration=format_duration,
        number=format_number,
        factor=format_factor,
        count=format_count,
        bytes=format_byte_count,
        percent="{:.0%}".format,
        fixed=lambda value, digits=0: f"{value:.{digits}f}",
    )
    return environment


def render_template(template_name: str, /, **context: object) -> str:
    """Render a template, with runs of blank lines collapsed."""
    text = get_environment().get_template(template_name).render(**context)
    return re.sub(r"\n{3,}", "\n\n", text).strip() + "\n"
