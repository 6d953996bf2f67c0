"""Decompress gzip and Zstandard inputs, within the size limits."""

from __future__ import annotations

import gzip
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import BinaryIO, cast

from cutlt_ncu.errors import InputError
from cutlt_ncu.read import input_file


@contextmanager
def open_decompressed(stream: BinaryIO, head: bytes) -> Iterator[BinaryIO]:
    """Yield a temporary file with the decompressed content of `head` and the rest of `stream`."""
    try:
        module = gzip if head.startswith(input_file.GZIP_MAGIC) else import_module("compression.zstd")
    except ImportError:
        raise InputError(
            "this Python has no Zstandard module.\nDecompress the file with `zstd -d`."
        ) from None
    with tempfile.TemporaryFile() as compressed, tempfile.TemporaryFile() as target:
        compressed.writelines(input_file.iter_chunks(stream, head, input_file.MAX_REPORT_BYTES, "a report"))
        compressed.seek(0)
        try:
            with module.open(compressed) as source:
                chunk = source.read(input_file.HEAD_BYTES)
                is_report = chunk.startswith(input_file.REPORT_MAGIC)
                limit = input_file.MAX_REPORT_BYTES if is_report else input_file.MAX_TEXT_BYTES
                while chunk:
                    input_file.check_size(target.tell() + len(chunk), limit, "decompressed data")
                    target.write(chunk)
                    chunk = source.read(1 << 20)
        except (EOFError, gzip.BadGzipFile, getattr(module, "ZstdError", zlib.error)) as error:
            raise InputError(
                "compressed file is truncated or damaged.\nCopy it again in binary mode."
            ) from error
        target.seek(0)
        yield cast("BinaryIO", target)
