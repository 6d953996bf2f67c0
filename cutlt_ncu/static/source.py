"""Positions in the user's source, and their format in error messages."""

from __future__ import annotations

import inspect
import linecache
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class SourcePosition:
    file: str
    line: int
    column: int = 0

    def read_line(self) -> str | None:
        # IR or a binary can name any path, such as a device or a pipe.
        is_regular = self.file in linecache.cache or Path(self.file).is_file()
        return (is_regular and linecache.getline(self.file, self.line).strip()) or None

    def format_error_line(self) -> str:
        """Return the line to append to an error message."""
        text = self.read_line()
        return f"\n  {shorten_path(self.file)}, line {self.line}" + (f": {text[:160]}" if text else "")


def find_definition(function: Any) -> SourcePosition:
    """Return the position of the `def`, which follows the decorators."""
    file, first_line = function.__code__.co_filename, function.__code__.co_firstlineno
    lines = inspect.getblock(linecache.getlines(file)[first_line - 1 :])
    offset = next((index for index, line in enumerate(lines) if line.lstrip().startswith("def ")), 0)
    return SourcePosition(file, first_line + offset)


def shorten_path(file: str) -> str:
    """Return `file` relative to the working directory, if it is under that directory."""
    path = Path(file)
    return str(path.relative_to(Path.cwd())) if path.is_relative_to(Path.cwd()) else file
