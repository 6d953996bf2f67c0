"""The instruction width of a kernel's main accesses, for `narrow_access` and `uncoalesced_global`."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

from cutlt_ncu.hardware.architectures import MAX_ACCESS_BYTES, SECTOR_BYTES
from cutlt_ncu.hardware.opcodes import GLOBAL_LOADS, GLOBAL_STORES, TMA_LOAD, TMA_STORE
from cutlt_ncu.model import Evidence, Finding, Message
from cutlt_ncu.static.accesses import ArrayAccess
from cutlt_ncu.static.build import KernelBuild
from cutlt_ncu.static.candidate import FixCandidate
from cutlt_ncu.static.tile_sizes import TileSizeProbe

MIN_TILE_BYTES = 256  # a smaller tile is inefficient even with TMA
_MIN_VECTORIZED_TILE_BYTES = 1024  # 8 bytes for each of 128 threads
_MAX_NARROW_BITS = 32
_MIN_TRAFFIC_SHARE = 0.2  # of the largest access's traffic; excludes a bias row, for example
_TARGET_TILE_BYTES = 4096
_TARGET_ROW_BYTES = 128


@dataclass(frozen=True)
class CompiledAccess:
    build: KernelBuild
    access: ArrayAccess
    bits: int | None  # the width of its narrowest instruction; None if it uses only TMA

    @property
    def is_narrow(self) -> bool:
        return self.bits is not None and self.bits <= _MAX_NARROW_BITS

    @property
    def is_small(self) -> bool:
        """Whether the tile is too small for a vectorized access per thread."""
        return self.access.tile_bytes < (_MIN_VECTORIZED_TILE_BYTES if self.is_narrow else MIN_TILE_BYTES)

    @property
    def uncoalesced_row_bytes(self) -> int | None:
        """The tile's width along the contiguous axis, if under 16 bytes and under the array's width."""
        if self.access.is_gather or not self.access.is_dense or self.bits is None or self.is_small:
            return None
        return self._row_bytes if self._row_bytes < MAX_ACCESS_BYTES and not self._spanned_extent else None

    @property
    def uses_whole_sectors(self) -> bool:
        """False if the addresses are unknown, as those of a gather that is not dense are."""
        has_adjacent_rows = self._spanned_extent in self.access.array.strides
        return self.access.is_dense and (self._row_bytes >= SECTOR_BYTES or has_adjacent_rows)

    @property
    def _row_bytes(self) -> int:
        access, axis = self.access, self.access.inner_axis
        return access.array.itemsize * (1 if axis is None else self._spanned_extent or access.op.shape[axis])

    @property
    def _spanned_extent(self) -> int | None:
        """The array's extent along the contiguous axis, if the tile covers it."""
        if (axis := self.access.inner_axis) is None or not (extent := self.access.extents[axis]):
            return None
        return extent if extent <= self.access.op.shape[axis] else None

    def create_finding(self, cause: str, detail_macro: str, change: Message, **values: object) -> Finding:
        """`detail_macro` receives the array's `name`, the tile's `shape`, `bits` and `values`."""
        access = self.access
        detail = Message(
            f"inspect_rules.{detail_macro}", name=access.name, shape=access.op.shape, bits=self.bits, **values
        )
        evidence = [Evidence("tile_bytes", access.tile_bytes, "byte")]
        if self.bits:
            evidence.append(Evidence("store_bits" if access.is_store else "load_bits", self.bits, "bit"))
        return Finding(cause, detail, tuple(evidence), location=access.op.location, change=change)

    def describe_effect(self, after: KernelBuild) -> Message | None:
        if len(after.accesses) != len(self.build.accesses):
            return None
        access, access_after = self.access, after.accesses[self.build.accesses.index(self.access)]
        if (bits := _find_instruction_width(after, access_after)) != self.bits:
            return Message(
                "inspect_rules.width_effect", is_store=access.is_store, before=self.bits, after=bits
            )
        if access_after.tile_bytes > access.tile_bytes:
            return Message(
                "inspect_rules.tile_effect", before=access.tile_bytes, after=access_after.tile_bytes
            )
        return None

    def iter_tile_candidates(self, probe: TileSizeProbe) -> Iterator[FixCandidate | None]:
        """Grow the resizable axes, within the array, to the target row size and then the target tile size."""
        access = self.access
        shape, itemsize, inner_axis = list(access.op.shape), access.array.itemsize, access.inner_axis
        resizable_axes = probe.find_resizable_axes(access.op)

        def list_growable_axes() -> list[int]:
            return [axis for axis in resizable_axes if shape[axis] < (access.extents[axis] or math.inf)]

        while (
            inner_axis is not None
            and inner_axis in list_growable_axes()
            and shape[inner_axis] * itemsize < _TARGET_ROW_BYTES
        ):
            shape[inner_axis] *= 2
            outer_axes = [axis for axis in resizable_axes if axis != inner_axis and shape[axis] > 1]
            if outer_axes and math.prod(shape) * itemsize > max(access.tile_bytes, _TARGET_TILE_BYTES):
                shape[max(outer_axes, key=shape.__getitem__)] //= 2
        while list_growable_axes() and math.prod(shape) * itemsize < _TARGET_TILE_BYTES:
            shape[min(list_growable_axes(), key=shape.__getitem__)] *= 2
        yield probe.reshape_tile(access.op, shape)


def find_main_accesses(build: KernelBuild) -> list[CompiledAccess]:
    """Return the loads, then the stores, with the most traffic.

    Excludes atomics, small arrays and, unless all accesses are scalar, scalar accesses.
    """
    tiled = [access for access in build.accesses if access.op.element_count > 1] or build.accesses
    min_traffic_bytes = _MIN_TRAFFIC_SHARE * max((access.traffic_bytes for access in tiled), default=0)
    return [
        CompiledAccess(build, access, _find_instruction_width(build, access))
        for access in sorted(tiled, key=lambda access: (access.is_store, -access.traffic_bytes))
        if access.traffic_bytes >= min_traffic_bytes
        and not access.op.name.startswith("atomic")
        and math.prod(access.array.shape) * access.array.itemsize >= _MIN_VECTORIZED_TILE_BYTES
    ]


def _find_instruction_width(build: KernelBuild, access: ArrayAccess) -> int | None:
    families, tma_family = (GLOBAL_STORES, TMA_STORE) if access.is_store else (GLOBAL_LOADS, TMA_LOAD)
    instructions = [item for item in build.binary.instructions if item.family in (*families, tma_family)]
    line = access.op.position.line if access.op.position else None
    # Lines are approximate, so none may match.
    instructions = [item for item in instructions if item.line == line] or instructions
    widths = [item.bits for item in instructions if item.family != tma_family]
    return min((bits for bits in widths if bits >= 8 * access.array.itemsize), default=None)
