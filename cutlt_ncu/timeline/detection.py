"""Recognize timelines by content. Every `analyze` runs this, so it imports nothing slow."""

from __future__ import annotations

__lazy_modules__ = ["zlib"]

import os
import re
import sys
import zlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

HEAD_BYTES = 1 << 14
GZIP_MAGIC = b"\x1f\x8b"
_REPORT_PREFIXES = (b"NVIDIA Tegra Profiler Report", b"NVIDIA Nsight Systems")
# From the most informative format to the least. A directory is read in the first that it contains.
_FORMAT_RANKS = {"sqlite": 0, "nsys-rep": 0, "pytorch": 1, "gpu-trace": 2, "stats": 3}


def detect_format(head: bytes) -> str | None:
    """Return the key of _FORMAT_RANKS for a file that starts with `head`, which may be gzipped."""
    if head.startswith(GZIP_MAGIC):
        with suppress(zlib.error):
            head = zlib.decompressobj(31).decompress(head, HEAD_BYTES)
    if head.startswith((b"NVR\0", b"\x28\xb5\x2f\xfd")):  # ncu's reports
        return None
    if head.startswith(b"SQLite format 3\0"):
        return "sqlite"
    if head.startswith(_REPORT_PREFIXES):
        return "nsys-rep"
    text = head.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n")
    if text.startswith((b"{", b"[")) and any(
        key in text for key in (b'"traceEvents"', b'"deviceProperties"', b'"ph":')
    ):
        return "pytorch"
    if b"==PROF==" in text or b"Section: " in text:  # a log of both tools is read as ncu's
        return None
    if b"GrdX" in text and b"CorrId" in text:
        return "gpu-trace"
    is_stats = (b"Total Time" in text and b"Instances" in text) or (
        (b".sqlite" in text or b"_sum" in text)
        and re.search(
            rb"(?m)^(?:Processing \[|Generating SQLite|NOTICE: Existing SQL|\[\d+/\d+\] Exec)", text
        )
    )
    return "stats" if is_stats else None


def _peek_head(path: str) -> bytes:
    """Standard input is not consumed, and a pipe is not read. The ncu reader reports an unreadable path."""
    with suppress(OSError, AttributeError, ValueError):
        if path == "-":
            return bytes(sys.stdin.buffer.peek(HEAD_BYTES))  # type: ignore[union-attr]
        if Path(path).is_file():
            with Path(path).open("rb") as file:
                return file.read(HEAD_BYTES)
    return b""


def is_timeline_answer(path: str) -> bool:
    """Whether the JSON answer `path` has no ncu entries, which holds only for a timeline's."""
    return bool(re.match(rb'[^\[]*"kernels":\s*\[\s*\]', _peek_head(path).replace(b"\0", b"")))


def find_timelines(paths: Sequence[str]) -> dict[str, list[str]]:
    """Map each of `paths` that is a timeline, or a directory with timelines, to its timeline files."""
    found = {
        path: _list_directory(path)
        if path != "-" and os.path.isdir(path)  # noqa: PTH112  (Path("") is ".")
        else [path] * bool(detect_format(_peek_head(path)))
        for path in paths
    }
    return {path: files for path, files in found.items() if files}


def _list_directory(directory: str) -> list[str]:
    files = sorted(Path(directory).glob("[!.]*"))
    formats = {file: name for file in files if (name := detect_format(_peek_head(str(file))))}
    best_rank = min((_FORMAT_RANKS[name] for name in formats.values()), default=0)
    return [str(file) for file, name in formats.items() if _FORMAT_RANKS[name] == best_rank]


def remove_duplicates(files: Sequence[str]) -> list[str]:
    """Keep one of the files that nsys derived from one report: RUN.sqlite, RUN.nsys-rep, RUN_REPORT.csv."""
    preferences = (".sqlite", ".nsys-rep", "_cuda_gpu_trace.csv", "_cuda_gpu_kern_sum.csv")
    by_run: dict[str, str] = {}
    for file in sorted(files, key=lambda file: [not file.endswith(suffix) for suffix in preferences]):
        run = re.sub(r"\.sqlite$|\.nsys-rep$|_(?:cuda_gpu|nvtx)_[a-z_]+\.(?:csv|tsv|txt)$", "", file)
        by_run.setdefault(os.path.realpath(run), file)
    return sorted(by_run.values(), key=files.index)
