"""A warning, note, finding detail or fix as data: a code and its values."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Self


class Message(str):
    """`Message("read.truncated_row", file=path)` is the macro `truncated_row` of `read.md.j2` in `render/`.

    Code inspects `code` and `values`, never the string. The string is a canonical form of both, so equal
    messages deduplicate, until `render/` replaces it with Markdown. Subclassing `str` lets the public Python
    API expose these fields as text.
    """

    code: str
    values: Mapping[str, Any]

    def __new__(cls, code: str, /, **values: Any) -> Self:
        return cls._create(f"{code}{values!r}", code, values)

    def with_text(self, text: str) -> Self:
        return self._create(text, self.code, self.values)

    def __reduce__(self) -> tuple[Any, ...]:
        return self._create, (str(self), self.code, self.values)

    @classmethod
    def _create(cls, text: str, code: str, values: Mapping[str, Any]) -> Self:
        message = super().__new__(cls, text)
        message.code, message.values = code, values
        return message
