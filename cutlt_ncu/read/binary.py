"""Read a binary report: validate it, parse it in a child process, and fall back to an export by ncu."""

from __future__ import annotations

__lazy_modules__ = [
    "tempfile",
    "cutlt_ncu.read.exports",
    "cutlt_ncu.toolchain.ncu",
    "cutlt_ncu.toolchain.ncu_export",
]

import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import BinaryIO

from cutlt_ncu.errors import HostError, InputError, WorkerError
from cutlt_ncu.model import Message, Profile
from cutlt_ncu.process.worker import call_isolated, prefork_child
from cutlt_ncu.read.exports import read_export
from cutlt_ncu.read.framing import measure_uncompressed_size
from cutlt_ncu.read.input_file import MAX_REPORT_BYTES, REPORT_MAGIC, ZSTD_MAGIC, check_size, iter_chunks
from cutlt_ncu.read.report_parser import parse_report, preload_report
from cutlt_ncu.read.request import ReadRequest
from cutlt_ncu.text import sanitize_text
from cutlt_ncu.toolchain.ncu import find_ncu
from cutlt_ncu.toolchain.ncu_export import export_csv

# `ncu_report` leaks about ten times the size that it parses. On Linux, short-lived forks bound the leak.
_MEMORY_PER_BYTE = 1 if sys.platform == "linux" else 10
_INPUT_KIND = "a report on this machine"


def read_binary_report(
    stream: BinaryIO, head: bytes, request: ReadRequest, meanwhile: Callable[[], object]
) -> Profile:
    with _get_report_path(stream, head, request.file) as path:
        validate_report(path)
        try:
            profile = call_isolated(partial(parse_report, path, request), meanwhile, key=str(path))
        except WorkerError as error:
            return _read_via_ncu(path, request, sanitize_text(str(error), 200).rstrip("."))
        return profile if profile.launches else _read_via_ncu(path, request, "no kernel launches found")


def prefork_reader(path: Path, with_units: bool) -> None:
    """Start loading the report at `path`, for a later `read_binary_report`. Errors are left to that call."""
    with suppress(OSError, InputError):
        with path.open("rb") as stream:
            is_uncompressed = stream.read(len(REPORT_MAGIC)) == REPORT_MAGIC
        if is_uncompressed:
            validate_report(path)
            prefork_child(str(path), partial(preload_report, path, with_units))


def validate_report(path: Path) -> None:
    """Raise InputError if the report is truncated or exceeds the size limit."""
    with path.open("rb") as stream:
        size = measure_uncompressed_size(stream)
    check_size(size or path.stat().st_size, _get_size_limit(), _INPUT_KIND)
    if size is None:
        raise InputError(
            "report is truncated or damaged: its last block is incomplete.\n"
            "Copy it again in binary mode, or, if ncu was killed while writing it, profile again."
        )


def _get_size_limit() -> int:
    """Return the largest report size that fits MAX_REPORT_BYTES, physical memory and the cgroup limit."""
    limits = [MAX_REPORT_BYTES]
    with suppress(AttributeError, ValueError, OSError):
        limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") // _MEMORY_PER_BYTE)
    with suppress(ValueError, OSError):
        limits.append(int(Path("/sys/fs/cgroup/memory.max").read_text()) // _MEMORY_PER_BYTE)
    return min(limits)


@contextmanager
def _get_report_path(stream: BinaryIO, head: bytes, file: str) -> Iterator[Path]:
    """Yield a path for `ncu_report`, which detects compression by suffix and accepts only UTF-8 names."""
    suffix = ".ncu-repz" if head.startswith(ZSTD_MAGIC) else ".ncu-rep"
    path = Path(file)
    if path.suffix == suffix and file.isprintable() and path.is_file():
        yield path
        return
    with tempfile.TemporaryDirectory(prefix="cutlt-ncu-") as directory:
        copy_path = Path(directory, "report" + suffix)
        with copy_path.open("wb") as target:
            target.writelines(iter_chunks(stream, head, _get_size_limit(), _INPUT_KIND))
        yield copy_path


def _read_via_ncu(path: Path, request: ReadRequest, reason: str) -> Profile:
    if ncu := find_ncu():
        with tempfile.TemporaryDirectory(prefix="cutlt-ncu-") as directory, suppress(HostError, InputError):
            export_csv(ncu, path, csv := Path(directory, "raw.csv"))
            note = Message("read.export_fallback", file=request.file, reason=reason)
            return replace(read_export(csv.read_bytes(), request), notes=(note,))
    raise InputError(
        f"ncu_report cannot read the report: {reason}.{' The export by ncu failed too.' if ncu else ''}\n"
        "The report is empty, damaged, or from a newer ncu. Upgrade the `ncu-report` package, or pass "
        "the output of `ncu --import REPORT --csv --page raw` from the ncu that wrote it."
    )
