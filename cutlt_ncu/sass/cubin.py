"""Read a cubin's architecture and its kernels' resources from the ELF file, without disassembling it."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from math import prod
from mmap import ACCESS_READ, mmap
from pathlib import Path

from cutlt_ncu.errors import InputError
from cutlt_ncu.hardware.architectures import ComputeCapability

_ELF_MAGIC = b"\x7fELF\x02"  # 64-bit
_CUDA_MACHINE = struct.pack("<H", 190)
_ENTRY_FLAG = 0x10
_PARSE_ERRORS = (struct.error, LookupError, OverflowError)
# The attribute codes of `.nv.info`, which `cuobjdump -elf` prints as EIATTR_*.
_MAX_THREADS, _REQUIRED_THREADS, _FRAME_SIZE, _REGISTER_COUNT = 0x05, 0x10, 0x11, 0x2F


@dataclass(frozen=True)
class KernelSymbol:
    name: str  # mangled
    index: int  # in the symbol table, for `nvdisasm -fun`
    registers: int
    stack_bytes: int
    shared_bytes: int  # static; from sm_90 on, includes the 1 KiB that the driver reserves
    max_threads: int | None  # `__launch_bounds__`, or the block size that the kernel requires


def is_cubin(data: bytes) -> bool:
    return data.startswith(_ELF_MAGIC) and data[18:20] == _CUDA_MACHINE


def read_compute_capability(data: bytes) -> ComputeCapability:
    return divmod(data[49 if data[8] >= 8 else 48], 10)  # its byte of e_flags depends on the ABI version


def list_kernel_symbols(data: bytes) -> list[KernelSymbol]:
    try:
        return list(_iter_kernel_symbols(data))
    except _PARSE_ERRORS:
        raise InputError("The cubin is truncated or corrupt.\nCompile it again.") from None


def read_function_code(data: bytes, name: str) -> bytes:
    """Return the machine code of the function with the mangled `name`; empty if `data` lacks it."""
    try:
        offset, size = _read_sections(data)[f".text.{name}"] if is_cubin(data) else (0, 0)
    except _PARSE_ERRORS:
        return b""
    return data[offset : offset + size]


def read_device_code_size(binary: Path) -> int:
    """Return the bytes of a host binary's fatbin section, or 0 if it is not a 64-bit ELF file with one."""
    with binary.open("rb") as file, mmap(file.fileno(), 0, access=ACCESS_READ) as data:
        try:
            return _read_sections(data).get(".nv_fatbin", (0, 0))[1] if data[:5] == _ELF_MAGIC else 0
        except _PARSE_ERRORS:
            return 0


def _read_string(data: bytes | mmap, offset: int) -> str:
    return data[offset : data.find(b"\0", offset)].decode(errors="replace")


def _read_sections(data: bytes | mmap) -> dict[str, tuple[int, int]]:
    """Return the offset and the size of each section, by name."""
    table_offset, entry_size, count, names_index = struct.unpack_from("<Q10xHHH", data, 40)
    headers = [struct.unpack_from("<I20xQQ", data, table_offset + i * entry_size) for i in range(count)]
    return {
        _read_string(data, headers[names_index][1] + name): (start, size) for name, start, size in headers
    }


def _iter_kernel_symbols(data: bytes) -> Iterator[KernelSymbol]:
    def read_section(name: str) -> bytes:
        offset, size = sections.get(name, (0, 0))
        return data[offset : offset + size]

    sections = _read_sections(data)
    by_symbol = {(code, *words[:1]): words[-1] for code, words in _iter_attributes(read_section(".nv.info"))}
    for index, (name_offset, flags) in enumerate(struct.iter_unpack("<IxB18x", read_section(".symtab"))):
        if flags & _ENTRY_FLAG and (_REGISTER_COUNT, index) in by_symbol:
            name = _read_string(data, sections[".strtab"][0] + name_offset)
            attributes = dict(_iter_attributes(read_section(f".nv.info.{name}")))
            block = attributes.get(_REQUIRED_THREADS) or attributes.get(_MAX_THREADS)
            yield KernelSymbol(
                name,
                index,
                by_symbol[_REGISTER_COUNT, index],
                by_symbol.get((_FRAME_SIZE, index), 0),
                sections.get(f".nv.shared.{name}", (0, 0))[1],
                prod(block) if block else None,
            )


def _iter_attributes(section: bytes) -> Iterator[tuple[int, tuple[int, ...]]]:
    """Yield the code and the 32-bit words of each attribute that has a payload."""
    offset = 0
    while offset < len(section):
        value_format, code, size = struct.unpack_from("<BBH", section, offset)
        size *= value_format == 4
        if size >= 4:
            yield code, struct.unpack_from(f"<{size // 4}I", section, offset + 4)
        offset += 4 + size
