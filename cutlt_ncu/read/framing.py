"""Read a binary report's block structure: its completeness, its size, and each launch's process and cubin.

`ncu_report` exposes neither of those, and reads a truncated report as one with fewer launches. The formats
are in Nsight Compute's Customization Guide ("Report File Format"), ProfilerReport.proto and RFC 8878.
"""

from __future__ import annotations

import io
from collections.abc import Collection, Iterator
from contextlib import suppress
from importlib import import_module
from itertools import groupby, starmap
from operator import itemgetter
from pathlib import Path
from typing import Any, BinaryIO

from cutlt_ncu.read.input_file import REPORT_MAGIC, ZSTD_MAGIC

# Field numbers of the message BlockHeader. Its session and its process both start with a process ID.
_SESSION_FIELD, _PAYLOAD_SIZE_FIELD, _PROCESS_FIELD = 3, 5, 6
_RESULT_COUNT_FIELDS = (2, 7, 8, 9)
_PROCESS_ID_FIELD = _SOURCE_COUNT_FIELD = 1
_KERNEL_COUNT_FIELD, _STRING_TABLE_FIELD = 2, 4
# Field numbers of the messages ProfileResult and SourceData.
_MANGLED_NAME_FIELD, _SOURCE_FIELD = 5, 15
_METRIC_FIELD, _SECTION_FIELD, _RULE_FIELD, _WARP_SAMPLES_FIELD = 13, 17, 19, 36
_REFERENCE_FIELD, _BINARY_FIELD = 1, 4
_METRIC_KEY, _NAME_ID_KEY = _METRIC_FIELD << 3 | 2, 1 << 3
_FIXED_SIZES = {1: 8, 5: 4}  # by protobuf wire type
_MAX_BLOCK_RESULTS = 1 << 24
_ZSTD_BLOCK_BYTES = 128 * 1024


def measure_uncompressed_size(stream: BinaryIO) -> int | None:
    """Return the report's size in bytes, an upper bound if it is compressed, or None if it is truncated."""
    size = end = stream.seek(0, io.SEEK_END)
    stream.seek(0)
    try:
        if stream.read(4) == REPORT_MAGIC:
            for _ in _iter_block_headers(stream):
                pass
        else:
            size = _measure_zstd_frames(stream, end)
    except EOFError:
        return None
    return size if stream.tell() == end else None


def read_process_ids(path: Path) -> list[int | None]:
    """Return the process ID of each launch in file order, or an empty list if they are unavailable."""
    with suppress(EOFError, ImportError), _open_report(path) as stream:
        process_ids: list[int | None] = []
        session_process_id = None
        for header in _iter_block_headers(stream):
            session_process_id = _get_process_id(header, _SESSION_FIELD) or session_process_id
            count = sum(_get_integer_field(header, field) for field in _RESULT_COUNT_FIELDS)
            process_id = _get_process_id(header, _PROCESS_FIELD) or session_process_id
            process_ids += [process_id] * min(count, _MAX_BLOCK_RESULTS)
        return process_ids
    return []


def iter_cubins(path: Path, indexes: Collection[int]) -> Iterator[tuple[int, str, bytes]]:
    """Yield the index, the mangled name and the cubin of each launch of `indexes` that has a cubin.

    A block's payload is its sources, then its results. A result refers to the source that precedes it.
    """
    source_offsets: dict[object, int] = {}
    launches = []
    with suppress(EOFError, IndexError, ImportError), _open_report(path) as stream:
        first_index = 0
        for header in _iter_block_headers(stream):
            for _ in range(_get_integer_field(header, _SOURCE_COUNT_FIELD)):
                offset, source = stream.tell(), _read_message(stream)
                if _BINARY_FIELD in source:  # a later source with the same reference may only add relocations
                    source_offsets[source.get(_REFERENCE_FIELD)] = offset
            for index in range(first_index, first_index + _get_integer_field(header, _KERNEL_COUNT_FIELD)):
                if index not in indexes:
                    stream.seek(_read_integer(stream, 4), io.SEEK_CUR)
                    continue
                result = _parse_protobuf(_filter_result(_read_record(stream), ()))
                source = _parse_protobuf(_get_bytes_field(result, _SOURCE_FIELD))
                name = _get_bytes_field(result, _MANGLED_NAME_FIELD).decode(errors="replace")
                if binary := _get_bytes_field(source, _BINARY_FIELD):
                    yield index, name, binary
                elif (reference := source.get(_REFERENCE_FIELD)) in source_offsets:
                    launches.append((source_offsets[reference], index, name))
            first_index += sum(_get_integer_field(header, field) for field in _RESULT_COUNT_FIELDS)
            if first_index > max(indexes, default=-1):
                break
        for offset, group in groupby(sorted(launches), key=itemgetter(0)):
            stream.seek(offset)
            binary = _get_bytes_field(_read_message(stream), _BINARY_FIELD)
            yield from ((index, name, binary) for _, index, name in group)


def write_metric_subset(path: Path, target: BinaryIO, metric_names: Collection[str]) -> bool:
    """Copy a report with only `metric_names`, and without sources, sections and rule results.

    Return False if that is impossible: the report is damaged, or has workloads other than kernels.
    """
    encoded_names = {name.encode() for name in metric_names}
    name_ids: set[int] = set()
    string_count = 0
    with suppress(EOFError, IndexError, ImportError), _open_report(path) as stream:
        target.write(REPORT_MAGIC + _add_length(_read_record(stream)))
        stream.seek(len(REPORT_MAGIC))
        for header in _iter_block_headers(stream):
            if any(header.get(field) for field in _RESULT_COUNT_FIELDS[1:]):
                return False
            for _, name in _iter_fields(_get_bytes_field(header, _STRING_TABLE_FIELD)):
                if name in encoded_names:
                    name_ids.add(string_count)
                string_count += 1
            for _ in range(_get_integer_field(header, _SOURCE_COUNT_FIELD)):
                stream.seek(_read_integer(stream, 4), io.SEEK_CUR)
            payload = b"".join(
                _add_length(_filter_result(_read_record(stream), name_ids))
                for _ in range(_get_integer_field(header, _KERNEL_COUNT_FIELD))
            )
            header = header | {_SOURCE_COUNT_FIELD: 0, _PAYLOAD_SIZE_FIELD: len(payload)}
            target.write(_add_length(b"".join(starmap(_encode_field, header.items()))) + payload)
        return True
    return False


def _filter_result(data: bytes, name_ids: Collection[int]) -> bytes:
    """Return a ProfileResult with only the metrics of `name_ids`. It has thousands, hence the inlining."""
    parts, offset, size = [], 0, len(data)
    while offset < size:
        start = offset
        if data[offset] == _METRIC_KEY:
            length, offset = data[offset + 1], offset + 2
            if length > 0x7F:
                length, offset = _parse_varint(data, offset - 1)
            name_id = data[offset + 1]
            if name_id > 0x7F:
                name_id, _ = _parse_varint(data, offset + 1)
            is_kept = name_id in name_ids or data[offset] != _NAME_ID_KEY
            offset += length
        else:
            field, _, offset = _parse_field(data, offset)
            is_kept = field not in (_SECTION_FIELD, _RULE_FIELD, _WARP_SAMPLES_FIELD)
        if is_kept:
            parts.append(data[start:offset])
    return b"".join(parts)


def _add_length(data: bytes) -> bytes:
    return len(data).to_bytes(4, "little") + data


def _encode_field(field: int, value: int | bytes) -> bytes:
    if isinstance(value, int):
        return _encode_varint(field << 3) + _encode_varint(value)
    return _encode_varint(field << 3 | 2) + _encode_varint(len(value)) + value


def _encode_varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _encode_varint(value >> 7)


def _open_report(path: Path) -> BinaryIO:
    """Return the decompressed stream after the magic number. compression.zstd is new in Python 3.14."""
    is_compressed = path.suffix == ".ncu-repz"
    stream: BinaryIO = import_module("compression.zstd").open(path) if is_compressed else path.open("rb")
    stream.read(len(REPORT_MAGIC))
    return stream


def _read_message(stream: BinaryIO) -> dict[int, Any]:
    return _parse_protobuf(_read_record(stream))


def _read_record(stream: BinaryIO) -> bytes:
    return stream.read(_read_integer(stream, 4))


def _iter_block_headers(stream: BinaryIO) -> Iterator[dict[int, Any]]:
    """After the magic number come a file header, then blocks: a header length, a header and a payload."""
    stream.seek(_read_integer(stream, 4), io.SEEK_CUR)
    while prefix := stream.read(4):
        length = int.from_bytes(prefix, "little")
        data = stream.read(length)
        if not length or len(data) < length:  # length 0: space that a copy preallocated and never wrote
            raise EOFError
        header = _parse_protobuf(data)
        end = stream.tell() + _get_integer_field(header, _PAYLOAD_SIZE_FIELD)
        yield header
        stream.seek(end)


def _get_process_id(header: dict[int, Any], field: int) -> int:
    return _get_integer_field(_parse_protobuf(_get_bytes_field(header, field)), _PROCESS_ID_FIELD)


def _get_bytes_field(message: dict[int, Any], field: int) -> bytes:
    value = message.get(field)
    return value if isinstance(value, bytes) else b""


def _get_integer_field(message: dict[int, Any], field: int) -> int:
    value = message.get(field)
    return value if isinstance(value, int) and value < 2**32 else 0


def _parse_protobuf(data: bytes) -> dict[int, Any]:
    """Return a message's fields by number: an integer for a varint, otherwise bytes."""
    return dict(_iter_fields(data))


def _iter_fields(data: bytes) -> Iterator[tuple[int, Any]]:
    offset = 0
    while offset < len(data):
        field, value, offset = _parse_field(data, offset)
        yield field, value


def _parse_field(data: bytes, offset: int) -> tuple[int, int | bytes, int]:
    """Return the number and the value of the field at `offset`, and the offset after it."""
    key, offset = _parse_varint(data, offset)
    field, wire_type = key >> 3, key & 7
    if not field:
        raise EOFError
    value = _FIXED_SIZES.get(wire_type)
    if value is None:
        value, offset = _parse_varint(data, offset)
    return (field, data[offset : offset + value], offset + value) if wire_type else (field, value, offset)


def _read_integer(stream: BinaryIO, size: int) -> int:
    data = stream.read(size)
    if len(data) < size:
        raise EOFError
    return int.from_bytes(data, "little")


def _parse_varint(data: bytes, offset: int) -> tuple[int, int]:
    """Return the integer at `offset`, and the offset after it."""
    value = shift = 0
    for byte in data[offset : offset + 10]:
        value |= (byte & 0x7F) << shift
        shift += 7
        if byte < 0x80:
            return value, offset + shift // 7
    raise EOFError


def _measure_zstd_frames(stream: BinaryIO, end: int) -> int:
    """Zstandard frames: each a header, then blocks that decompress to at most 128 KiB."""
    size = 0
    stream.seek(0)
    while stream.tell() < end:
        if stream.read(4) != ZSTD_MAGIC:
            raise EOFError
        flags = _read_integer(stream, 1)
        single_segment = flags >> 5 & 1
        content_size = (single_segment, 2, 4, 8)[flags >> 6]
        stream.seek(1 - single_segment + (0, 1, 2, 4)[flags & 3] + content_size, io.SEEK_CUR)
        is_last = False
        while not is_last:
            block = _read_integer(stream, 3)
            if not block:
                raise EOFError
            is_last, block_type, length = bool(block & 1), block >> 1 & 3, block >> 3
            stream.seek(1 if block_type == 1 else length, io.SEEK_CUR)
            size += _ZSTD_BLOCK_BYTES if block_type == 2 else length
        stream.seek(4 * (flags >> 2 & 1), io.SEEK_CUR)
    return size
