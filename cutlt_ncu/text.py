"""Sanitize text from a report or a user for inclusion in Markdown or an error message."""

from __future__ import annotations


def sanitize_text(text: str, max_bytes: int = 120) -> str:
    """Return one line of at most `max_bytes` UTF-8 bytes, without control or invisible characters."""
    line = " ".join("".join(c if c.isprintable() else " " for c in text[: 8 * max_bytes]).split())
    data = line.encode()
    return line if len(data) <= max_bytes else data[: max_bytes - 3].decode(errors="ignore") + "…"


def format_code_span(text: str, max_bytes: int = 120) -> str:
    """Return `sanitize_text(text)` as a Markdown code span that `text` cannot close."""
    return "`" + (sanitize_text(text, max_bytes).replace("`", "'") or "?") + "`"
