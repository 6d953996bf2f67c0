"""Atomic file replacement."""

from __future__ import annotations

__lazy_modules__ = ["shutil", "tempfile"]

import os
import shutil
import tempfile
from pathlib import Path


def write_atomically(path: Path, content: str | bytes) -> None:
    """Write `content` so that a reader sees the previous or the new content of `path`, never a prefix.

    A symbolic link is followed, and an existing file keeps its permissions.
    """
    path = path.resolve()
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".") as directory:
        temporary_path = Path(directory, path.name)
        with temporary_path.open("wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, temporary_path)
        temporary_path.replace(path)
