"""Fit a Markdown answer to its size limit."""

from __future__ import annotations

from collections.abc import Iterable

from cutlt_ncu.render.environment import render_template

SINGLE_ENTRY_MAX_BYTES = 3000
MAX_BYTES = 8000


def render_within_size_limit(
    template_name: str, limit_levels: Iterable[object], entry_count: int, /, **context: object
) -> str:
    """Render with each of `limit_levels` as the variable `limits`; return the first that fits, or the last.

    No level may limit warnings, so an answer with many of them can exceed the size limit.
    """
    for limits in limit_levels:
        text = render_template(template_name, limits=limits, **context)
        if len(text.encode()) <= (SINGLE_ENTRY_MAX_BYTES if entry_count == 1 else MAX_BYTES):
            break
    return text
