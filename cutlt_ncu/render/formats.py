"""Render a result in an output format, through the renderer module of its command.

A renderer module defines `build_json(result)`, which lists its keys explicitly, and
`render_markdown(result, show_all)`. It may define `render_html(result, show_all)` and `build_rows(result)`,
for CSV.
"""

from __future__ import annotations

__lazy_modules__ = ["csv", "json"]

import csv
import io
import json
from collections.abc import Mapping, Sequence
from types import ModuleType
from typing import Any

from cutlt_ncu.render.message import resolve_messages

JSON_SCHEMA = 1
GENERATOR = "cutlt-ncu"
Json = dict[str, Any]


def render_result(renderer: ModuleType, result: object, output_format: str, show_all: bool = False) -> str:
    """`show_all` lifts the size limits of Markdown and HTML."""
    result = resolve_messages(result)
    if output_format == "json":
        document = {"schema": JSON_SCHEMA, "generator": GENERATOR, **renderer.build_json(result)}
        text = json.dumps(document, indent=1, allow_nan=False)
    elif output_format == "csv":
        text = _format_csv(renderer.build_rows(result))
    else:
        text = getattr(renderer, f"render_{output_format}")(result, show_all)
    return text.rstrip("\n") + "\n"


def _format_csv(rows: Sequence[Mapping[str, object]]) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows({key: _escape_csv_formula(value) for key, value in row.items()} for row in rows)
    return text.getvalue()


def _escape_csv_formula(value: object) -> object:
    """A spreadsheet evaluates a cell that starts like a formula, unless an apostrophe precedes it."""
    if not isinstance(value, str):
        return value
    line = " ".join(value.split())
    return f"'{line}" if line.startswith(("=", "+", "-", "@")) else line
