"""Open an input, detect its format from its first bytes, and enforce the size limits."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from cutlt_ncu.errors import InputError
from cutlt_ncu.text import format_code_span

MAX_REPORT_BYTES = 4 * 10**9
MAX_TEXT_BYTES = 5 * 10**8
REPORT_MAGIC = b"NVR\0"
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
GZIP_MAGIC = b"\x1f\x8b\x08"
HEAD_BYTES = 4096
REPORT_SUFFIXES = (".ncu-rep", ".ncu-repz", ".nsight-cuprof-report")

PROFILE_HINT = (
    "Pass an .ncu-rep report, or ncu's CSV or text output. To create one: `cutlt-ncu profile -- PROGRAM`."
)
_SUBSET_HINT = (
    "Extract a subset with `ncu --import REPORT --launch-count 100 --export smaller`; "
    "add `--kernel-name regex:NAME` to select kernels."
)
BINARY_DATA_ERROR = f"file is binary data, not an ncu report.\n{PROFILE_HINT}"
_CONTROL_BYTE = re.compile(rb"[\x00-\x07\x0e-\x1a\x1c-\x1f]")
_NSYS_ERROR = (
    "file is an Nsight Systems report, a timeline with no hardware counters.\n"
    "Profile the kernel with Nsight Compute: `cutlt-ncu profile -- PROGRAM`."
)
_ARCHIVE_ERROR = "file is a compressed archive.\nExtract it, and pass the report."
_OTHER_FORMATS = {
    rb"\Z": f"file is empty.\nThe run or the copy may have failed. {PROFILE_HINT}",
    rb"version https://git-lfs": "file is a Git LFS pointer.\nFetch it with `git lfs pull`.",
    rb"(?:\.\./)*/?(?:\.git/)?annex/objects/": "file is a git-annex pointer.\nFetch it with `git annex get`.",
    rb"NVIDIA Tegra Profiler Report|NVIDIA Nsight Systems|QDSTRM": _NSYS_ERROR,
    rb"SQLite format 3": "file is an SQLite database, as from Nsight Systems or nvprof, not an ncu report.\n"
    "To read a timeline, pass its path to `cutlt-ncu analyze`. " + PROFILE_HINT,
    rb"PK\x03\x04.*(?:\[Content_Types\]|xl/|opendocument)": "file is a spreadsheet.\nSave it as CSV.",
    rb"PK\x03\x04|\x1f\x8b\x08|\xfd7zXZ|BZh\d1AY|7z\xbc\xaf|.{257}ustar": _ARCHIVE_ERROR,
    rb"\x7fELF": "file is an executable, not a profile.\nProfile it with `cutlt-ncu profile -- PROGRAM`.",
    rb"\s*<(?i:!doctype html|html)": "file is an HTML page, not a profile.\nDownload the raw file.",
}


class NotAProfileError(InputError):
    """The file has another format. In a directory, it is named in a note, not in a warning."""


def format_input_name(path: str) -> str:
    return "Standard input" if path == "-" else format_code_span(path, 300)


@contextmanager
def open_input(path: str) -> Iterator[BinaryIO]:
    """Open `path`, or standard input for "-"."""
    try:
        if path != "-":
            with Path(path).open("rb") as stream:
                yield stream
        elif sys.stdin is None:
            raise InputError("stream is closed.\nPipe ncu's output to the command, or pass a file.")
        else:
            yield sys.stdin.buffer
    except OSError as error:
        raise InputError(f"cannot read file: {error.strerror}.") from error


def is_compressed(head: bytes, file: str) -> bool:
    """`ncu_report` decompresses a Zstandard report itself."""
    return head.startswith(GZIP_MAGIC) or (head.startswith(ZSTD_MAGIC) and not file.endswith(REPORT_SUFFIXES))


def is_report(head: bytes) -> bool:
    """Return whether `head` starts a binary report. Raise NotAProfileError for a known other format."""
    if head.startswith((REPORT_MAGIC, ZSTD_MAGIC)):
        return True
    for pattern, message in _OTHER_FORMATS.items():
        if re.match(pattern, head, re.DOTALL):
            raise NotAProfileError(message)
    return False


def check_size(size: int, limit: int, input_kind: str) -> None:
    if size > limit:
        raise InputError(
            f"file is too large: the limit for {input_kind} is {limit / 1e6:,.0f} MB.\n{_SUBSET_HINT}"
        )


def read_text_bytes(stream: BinaryIO, head: bytes) -> bytes:
    """Return the content of a text stream. Binary data is rejected from `head` alone."""
    is_wide_text = head.startswith((b"\xff\xfe", b"\xfe\xff")) or head.count(0) > len(head) / 3
    if not is_wide_text and len(_CONTROL_BYTE.findall(head)) > len(head) / 20:
        raise NotAProfileError(BINARY_DATA_ERROR)
    return b"".join(iter_chunks(stream, head, MAX_TEXT_BYTES, "CSV and text"))


def iter_chunks(stream: BinaryIO, head: bytes, limit: int, input_kind: str) -> Iterator[bytes]:
    """Yield `head` and the rest of `stream`. A seekable file over `limit` bytes is rejected unread."""
    if stream.seekable():
        position = stream.tell()
        check_size(stream.seek(0, os.SEEK_END), limit, input_kind)
        stream.seek(position)
    size = 0
    chunk = head or stream.read(1)
    while chunk:
        check_size(size := size + len(chunk), limit, input_kind)
        yield chunk
        chunk = stream.read(1 << 20)
