"""What the readers extract beyond the signals. The default is what `analyze` needs."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Literal

Disassembly = Literal["always", "if_no_lines", "never"]


@dataclass(frozen=True)
class ReadDetail:
    """NVIDIA's disassembler takes 0.3 s to start, longer than the rest of a read, hence `disassemble`."""

    metric_patterns: tuple[re.Pattern[str], ...] = ()  # select `Launch.raw_metrics`
    instructions: bool = True
    disassemble: Disassembly = "never"
    max_disassembled: int | None = 8  # entries of each file, by descending total duration
    source_page: bool = False  # whether ncu's source page is valid input
    # The result of `selects` by name. Its keys are the names that a reader has seen.
    selections: dict[str, bool] = field(default_factory=dict, compare=False)

    def selects(self, name: str) -> bool:
        if not self.metric_patterns:
            return False
        if name not in self.selections:
            self.selections[name] = any(pattern.search(name) for pattern in self.metric_patterns)
        return self.selections[name]


_DEFAULT_DETAIL = ReadDetail()
# A context variable, because the export parsers drop unused cells many calls below `load_profile`.
_current_detail = ContextVar("read_detail", default=_DEFAULT_DETAIL)


def get_read_detail() -> ReadDetail:
    return _current_detail.get()


@contextmanager
def use_read_detail(detail: ReadDetail) -> Iterator[None]:
    token = _current_detail.set(detail)
    try:
        yield
    finally:
        _current_detail.reset(token)
