"""Identify the constants that are tile sizes, and create the fix candidates that change them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from cutlt_ncu.errors import InputError
from cutlt_ncu.model import Message
from cutlt_ncu.static.build import FrontendResult, run_frontend
from cutlt_ncu.static.candidate import FixCandidate
from cutlt_ncu.static.request import CompileRequest, Frontend
from cutlt_ncu.static.resize_safety import is_resize_safe
from cutlt_ncu.static.tile_ir import TileOp


@dataclass(frozen=True)
class TileSize:
    name: str
    value: int
    axes: frozenset[tuple[TileOp, int]]  # the axes of loads, stores and matrix products that it sets


class TileSizeProbe:
    """Doubles each power-of-two constant in turn, and records which tile extents double.

    `sizes` excludes the constants that the result depends on.
    """

    def __init__(self, frontend: Frontend, original: FrontendResult) -> None:
        self._frontend, self._original = frontend, original

    @cached_property
    def sizes(self) -> list[TileSize]:
        constants = {**self._original.kernel.global_constants, **self._original.kernel.parameter_constants}
        sizes = (
            self._probe_constant(name, value) for name, value in constants.items() if value.bit_count() == 1
        )
        return [size for size in sizes if size]

    def find_resizable_axes(self, op: TileOp) -> list[int]:
        """Return the axes of `op` that a tile size sets, last axis first."""
        return sorted({axis for size in self.sizes for other, axis in size.axes if other is op}, reverse=True)

    def set_sizes(self, values: Mapping[str, int]) -> FixCandidate:
        edit = Message("inspect.set_values", values=dict(values))
        return FixCandidate(
            edit, self._build_request(values), (Message("inspect.grid_caveat", count=len(values)),)
        )

    def reshape_tile(self, op: TileOp, shape: Sequence[int]) -> FixCandidate | None:
        """Return the candidate that brings `op.extents` closest to `shape`, if any tile size can change."""
        values: dict[str, int] = {}
        for axis, (before, after) in enumerate(zip(op.extents, shape, strict=True)):
            size = next((size for size in self.sizes if (op, axis) in size.axes), None)
            if size and (value := self._limit_size(size, max(size.value * after // before, 1))) != size.value:
                values[size.name] = value
        return self.set_sizes(values) if values else None

    def _build_request(self, values: Mapping[str, int]) -> CompileRequest:
        request, kernel = self._original.request, self._original.kernel
        args = tuple(map(values.get, kernel.parameter_names, request.args))
        global_constants = {
            name: value for name, value in values.items() if name not in kernel.parameter_constants
        }
        return replace(request, args=args, global_constants=global_constants)

    def _probe_constant(self, name: str, value: int) -> TileSize | None:
        try:
            doubled = run_frontend(self._frontend, self._build_request({name: value * 2}))
        except InputError:
            return None
        ops_before, ops_after = _list_tiled_ops(self._original), _list_tiled_ops(doubled)
        if len(ops_before) != len(ops_after):
            return None
        axes = frozenset(
            (op_before, axis)
            for op_before, op_after in zip(ops_before, ops_after, strict=True)
            for axis, (before, after) in enumerate(zip(op_before.extents, op_after.extents, strict=False))
            if after == 2 * before
        )
        resizes_access = any(op.is_access for op, _ in axes)
        if not resizes_access or not is_resize_safe(
            self._original.ops, doubled.ops, value * 2, self._scalar_parameters
        ):
            return None
        return TileSize(name, value, axes)

    @cached_property
    def _scalar_parameters(self) -> set[int]:
        """The indexes of the entry point's parameters that are not an array's pointer, extent or stride."""
        slots = self._original.kernel.pointer_slots
        indexes = set(range(len(slots)))
        for index, slot in enumerate(slots):
            indexes -= set(range(index, index + 1 + 2 * len(slot[1].shape))) if slot else set()
        return indexes

    def _limit_size(self, size: TileSize, value: int) -> int:
        """Reduce `value` until it divides every array extent that `size.value` divides."""
        for access in self._original.accesses:
            for axis, extent in enumerate(access.extents):
                if (access.op, axis) in size.axes:
                    for candidate in [extent] if extent else access.array.shape:
                        while candidate % size.value == 0 and candidate % value:
                            value //= 2
        return value


def _list_tiled_ops(result: FrontendResult) -> list[TileOp]:
    return [*(access.op for access in result.accesses), *result.mma_ops]
