"""Parse a Chrome trace in chunks, so that memory does not depend on the size of its text."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from typing import Any, TextIO

_CHUNK_CHARACTERS = 1 << 18
_EVENT_ARRAY = re.compile(r'\A\s*\[|"traceEvents"\s*:\s*\[')
_THROUGH_LAST_EVENT = re.compile(r".*\}(?=\s*,\s*\{)", re.DOTALL)
# PyTorch writes control characters in names without escaping them.
_DECODER = json.JSONDecoder(strict=False)


def parse_trace(stream: TextIO, consume_events: Callable[[list[Any]], None]) -> Any:
    """Pass the events to `consume_events` in batches, and return the document with an empty event array.

    Raises JSONDecodeError, with the `lineno` in `stream`.
    """
    text = ""
    while not (array := _EVENT_ARRAY.search(text)):
        if not (chunk := stream.read(_CHUNK_CHARACTERS + len(text))):
            return _DECODER.decode(text)
        text += chunk
    head, text = text[: array.end()], text[array.end() :]
    consumed_line_count = 0
    while True:
        chunk = stream.read(_CHUNK_CHARACTERS + len(text))
        text += chunk
        batch = _THROUGH_LAST_EVENT.match(text)
        if chunk and not batch:
            continue
        array_text = f"[{batch[0]}]" if chunk and batch else f"[{text}"
        try:
            events, end = _DECODER.raw_decode(array_text)
        except json.JSONDecodeError as error:
            # A batch that ends within a string or an event fails at its end. Retry it with more text.
            if chunk and (error.pos >= len(array_text) - 2 or error.msg.startswith("Unterminated")):
                continue
            error.lineno += consumed_line_count + head.count("\n")
            raise
        consume_events(events)
        consumed_line_count += text.count("\n", 0, end - 2)
        if not chunk or end < len(array_text):  # the array's own `]` was reached
            break
        separator, _, text = text[end - 2 :].partition(",")
        consumed_line_count += separator.count("\n")
    try:
        return _DECODER.decode(head + text[end - 2 :] + stream.read())
    except json.JSONDecodeError as error:
        error.lineno += consumed_line_count * (error.pos >= len(head))
        raise
