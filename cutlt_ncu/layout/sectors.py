"""The sector model: the 32-byte sectors that one warp's global load or store accesses."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

from cutlt_ncu.errors import InputError
from cutlt_ncu.hardware.architectures import ACCESS_WIDTHS, SECTOR_BYTES, WARP_SIZE
from cutlt_ncu.hardware.dtypes import Dtype


@dataclass(frozen=True)
class GlobalAccess:
    """Lane i starts at element `offset + stride * (i % block_x) + pitch * (i // block_x)`."""

    dtype: Dtype
    width: int  # bytes per lane
    stride: int
    offset: int = 0
    block_x: int = WARP_SIZE
    pitch: int = 0

    def __post_init__(self) -> None:
        length = count_vector_elements(self.dtype, self.width)
        if any(address % self.width for address in self.addresses):
            raise InputError(
                f"A {self.width}-byte access faults unless its address is a multiple of {self.width}.\n"
                f"Make --stride, --offset and --pitch multiples of {length}, or use a smaller --width."
            )

    @property
    def addresses(self) -> set[int]:
        """The lanes' byte offsets in a sector-aligned allocation."""
        indices = (divmod(lane, self.block_x) for lane in range(WARP_SIZE))
        return {(self.offset + self.stride * x + self.pitch * y) * self.dtype.size_bytes for y, x in indices}

    @property
    def used_bytes(self) -> int:
        return len(self.addresses) * self.width

    @property
    def sector_count(self) -> int:
        return len({address // SECTOR_BYTES for address in self.addresses})

    @property
    def ideal_sector_count(self) -> int:
        return -(-self.used_bytes // SECTOR_BYTES)

    @property
    def is_coalesced(self) -> bool:
        return self.sector_count == self.ideal_sector_count


@dataclass(frozen=True)
class SectorFix:
    kind: Literal["stride", "width", "alignment", "block_x"]
    value: int  # the new setting: bytes for "width", threads for "block_x", otherwise elements
    sector_count: int | None = None  # per request, after the fix


@dataclass(frozen=True)
class SectorAnalysis:
    access: GlobalAccess
    fixes: tuple[SectorFix, ...]


def iter_sector_fixes(access: GlobalAccess) -> Iterator[SectorFix]:
    if access.is_coalesced:
        return
    element_bytes = access.dtype.size_bytes
    contiguous = replace(access, stride=access.width // element_bytes if access.stride else 0)
    if abs(access.stride) > contiguous.stride:
        yield SectorFix("stride", contiguous.stride, contiguous.sector_count)
        if access.stride * element_bytes in ACCESS_WIDTHS and access.offset % access.stride == 0:
            yield SectorFix("width", access.stride * element_bytes)
    alignment = SECTOR_BYTES // element_bytes
    aligned = replace(contiguous, offset=0, pitch=access.pitch + -access.pitch % alignment)
    if aligned.sector_count < contiguous.sector_count:
        yield SectorFix("alignment", alignment, aligned.sector_count)
    if not aligned.is_coalesced and access.block_x < WARP_SIZE:
        yield SectorFix("block_x", WARP_SIZE)


def count_vector_elements(dtype: Dtype, width: int) -> int:
    """Return the elements in an access of `width` bytes. Raise InputError for an invalid `width`."""
    widths = [supported for supported in ACCESS_WIDTHS if supported >= dtype.size_bytes]
    if width not in widths:
        choices = ", ".join(map(str, widths))
        raise InputError(f"A width of {width} bytes is invalid for {dtype.name}.\nUse one of {choices}.")
    return width // dtype.size_bytes
