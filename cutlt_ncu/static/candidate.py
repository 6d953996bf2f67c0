"""A possible fix, before it is compiled."""

from __future__ import annotations

from dataclasses import dataclass, replace

from cutlt_ncu.model import Message
from cutlt_ncu.static.request import CompileRequest


@dataclass(frozen=True)
class FixCandidate:
    edit: Message  # what the author changes
    request: CompileRequest  # the kernel with that edit
    caveats: tuple[Message, ...] = ()


def set_hint(request: CompileRequest, name: str, value: int) -> FixCandidate:
    return FixCandidate(
        Message("inspect.set_values", values={name: value}),
        replace(request, hints={**request.hints, name: value}),
        (Message("inspect.hint_caveat"),),
    )
