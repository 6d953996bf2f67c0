"""Read a timeline in any format, from a file or standard input, plain or gzipped."""

from __future__ import annotations

__lazy_modules__ = ["gzip", "tempfile", "cutlt_ncu.toolchain.nsys"]

import codecs
import gzip
import sys
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO

from cutlt_ncu.errors import InputError
from cutlt_ncu.model import Message
from cutlt_ncu.model.run_record import RunRecord
from cutlt_ncu.model.run_record_format import RUN_RECORD_SUFFIX, parse_run_record
from cutlt_ncu.text import format_code_span
from cutlt_ncu.timeline.detection import GZIP_MAGIC, HEAD_BYTES, detect_format
from cutlt_ncu.timeline.events import END, START, TimelineEvents
from cutlt_ncu.timeline.pytorch_trace import read_pytorch_trace
from cutlt_ncu.timeline.sqlite_export import read_sqlite_export
from cutlt_ncu.timeline.stats_report import read_stats_report
from cutlt_ncu.toolchain.nsys import export_report

MAX_FILE_BYTES = 20 * 10**9
MAX_TEXT_BYTES = 4 * 10**9


class NoActivityError(InputError):
    """The timeline is valid, but has no kernel, copy or memset."""


def read_timeline(file: str) -> TimelineEvents:
    try:
        with ExitStack() as stack:
            path = Path(file)
            if file == "-":
                path = stack.enter_context(_spool_stream(sys.stdin.buffer))
            if _read_head(path).startswith(GZIP_MAGIC):
                path = stack.enter_context(_spool_stream(stack.enter_context(gzip.open(path))))
            events = _read_plain_file(path, file)
        if (events.gpu_events[:, END] < events.gpu_events[:, START]).any():
            raise InputError("timeline is damaged: an activity ends before it starts.\nRecord it again.")
        if not len(events.gpu_events) and not events.summary:
            raise NoActivityError(
                "timeline has no GPU activity.\n"
                "Record a program that launches kernels, with `cutlt-ncu trace -- PROGRAM`, "
                "`nsys profile -t cuda` or PyTorch's ProfilerActivity.CUDA."
            )
    except InputError as error:
        raise type(error)(f"{_format_file(file)}: {error}") from error
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(
            f"{_format_file(file)}: gzip file is truncated or damaged.\nCopy it again."
        ) from error
    return events


def _format_file(file: str) -> str:
    return "Standard input" if file == "-" else format_code_span(file, 300)


def _read_head(path: Path) -> bytes:
    with path.open("rb") as stream:
        return stream.read(HEAD_BYTES)


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise InputError(
            f"timeline is too large: the limit for this format is {limit / 1e9:g} GB, uncompressed.\n"
            "Record fewer iterations."
        )


@contextmanager
def _spool_stream(stream: BinaryIO | gzip.GzipFile) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="cutlt-ncu-", ignore_cleanup_errors=True) as directory:
        with (path := Path(directory, "timeline")).open("wb") as copy:
            while chunk := stream.read(1 << 20):
                copy.write(chunk)
                _check_size(copy.tell(), MAX_FILE_BYTES)
        yield path


def _read_plain_file(path: Path, file: str) -> TimelineEvents:
    head = _read_head(path)
    format_name = detect_format(head)
    _check_size(path.stat().st_size, MAX_FILE_BYTES)
    if format_name == "sqlite":
        return read_sqlite_export(path, file)
    if format_name == "nsys-rep":
        with tempfile.TemporaryDirectory(prefix="cutlt-ncu-", ignore_cleanup_errors=True) as directory:
            return read_sqlite_export(export_report(path, Path(directory)), file)
    is_utf16 = head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))  # PowerShell's `>`
    with path.open(encoding="utf-16" if is_utf16 else "utf-8-sig", errors="replace", newline="") as stream:
        if format_name == "pytorch":
            return read_pytorch_trace(stream, file)
        _check_size(path.stat().st_size, MAX_TEXT_BYTES)
        return read_stats_report(stream.read(), file)


def read_run_record(events: TimelineEvents) -> tuple[RunRecord | None, tuple[Message, ...]]:
    """Return the record that `trace` saved beside the file, and warnings that the timeline is incomplete."""
    path = Path(events.file.removesuffix(".gz"))
    if path.suffix != ".sqlite" or not (path := path.with_suffix(RUN_RECORD_SUFFIX)).exists():
        return None, ()
    try:
        record = parse_run_record(path.read_text("utf-8-sig", "replace"))
    except (InputError, OSError):
        return None, (Message("timeline.incomplete_record", file=str(path)),)
    if record.launch_count not in (None, events.kernel_launch_count):
        return None, (Message("timeline.incomplete_record", file=str(path)),)
    warning = Message(
        "timeline.incomplete_run", file=events.file, status=record.status, exit_status=record.exit_status
    )
    return record, () if record.status == "complete" else (warning,)
