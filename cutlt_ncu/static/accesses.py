"""Extract a kernel's global loads and stores from its Tile IR: the array, the tile and the indexing."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from cutlt_ncu.static.arguments import ArrayDescriptor
from cutlt_ncu.static.request import PointerSlot
from cutlt_ncu.static.tile_ir import TileOp

# The address stride along each axis of a tile, in elements; None if it is known only at run time.
_Strides = tuple[int | None, ...]


@dataclass(frozen=True)
class ArrayAccess:
    op: TileOp
    name: str  # the kernel's parameter
    array: ArrayDescriptor
    is_gather: bool  # indexed per element, as by `ct.gather` and `ct.scatter`
    is_dense: bool  # a dense, aligned block, which `ct.load` could also read
    extents: tuple[int | None, ...]  # the array's extent along each tile axis, if known
    inner_axis: int | None  # the tile axis with stride 1
    constant_index: tuple[bool, ...]  # per axis, whether the tile index is a constant
    has_divided_index: bool = False  # the indices use `//` or `%`, and no loaded data

    @property
    def is_store(self) -> bool:
        return not self.op.name.startswith("load")

    @property
    def tile_bytes(self) -> int:
        return self.op.element_count * self.array.itemsize

    @property
    def traffic_bytes(self) -> int:
        return self.op.weight * self.array.itemsize


def find_accesses(ops: Sequence[TileOp], pointer_slots: Sequence[PointerSlot]) -> tuple[ArrayAccess, ...]:
    accesses = []
    for op in ops:
        if not op.is_access:
            continue
        target = next((operand for operand in op.operands if operand.name.endswith("_view")), op.operands[0])
        index = _find_parameter_index(target)
        pointer = pointer_slots[index] if index is not None and index < len(pointer_slots) else None
        if pointer is not None:
            describe = _describe_view_access if target.name.endswith("_view") else _describe_gather
            accesses.append(describe(op, target, *pointer))
    return tuple(accesses)


def _find_parameter_index(op: TileOp) -> int | None:
    """Follow first operands: views, offsets and list lookups all take their base pointer first."""
    while op.name != "parameter" and op.operands:
        op = op.operands[0]
    return int(op.text) if op.name == "parameter" else None


def _describe_view_access(op: TileOp, view: TileOp, name: str, array: ArrayDescriptor) -> ArrayAccess:
    rank = len(op.shape)
    start = op.operands.index(view) + 1
    constant_index = tuple(index.constant is not None for index in op.operands[start : start + rank])
    dim_map = re.search(r"dim_map=\[(.*?)\]", view.text)
    order = [int(axis) for axis in dim_map[1].split(",")] if dim_map else list(range(rank))
    if rank != len(array.shape) or not re.search(rf"tensor_view<([\d?]+x)*{op.dtype}\b", view.text):
        return ArrayAccess(op, name, array, False, False, (None,) * rank, None, (True,) * rank)
    inner_axis = order.index(array.inner_axis) if array.inner_axis in order else None
    return ArrayAccess(
        op, name, array, False, True, tuple(array.shape[axis] for axis in order), inner_axis, constant_index
    )


def _describe_gather(op: TileOp, pointer: TileOp, name: str, array: ArrayDescriptor) -> ArrayAccess:
    rank = len(op.shape)
    strides = _compute_strides(pointer.operands[1]) if pointer.name == "offset" else None
    axis_strides = [stride for stride, extent in zip(strides or (), op.shape, strict=False) if extent > 1]
    is_dense = axis_strides.count(1) == 1 and all(stride in (1, None) for stride in axis_strides)
    inner_axis = strides.index(1) if strides and is_dense else None
    dependencies = _collect_dependencies(pointer)
    has_divided_index = not dependencies.isdisjoint({"divi", "remi"}) and not any(
        name.startswith("load") for name in dependencies
    )
    return ArrayAccess(
        op, name, array, True, is_dense, (None,) * rank, inner_axis, (False,) * rank, has_divided_index
    )


def _collect_dependencies(op: TileOp) -> set[str]:
    """Return the names of the non-scalar operations that `op` depends on."""
    visited, pending = {op}, [op]
    while pending:
        unvisited = {source for source in pending.pop().operands if source.element_count > 1} - visited
        visited |= unvisited
        pending += unvisited
    return {source.name for source in visited}


def _compute_strides(op: TileOp) -> _Strides | None:
    """Return the strides of an index tile that is a sum of `arange`s and aligned offsets; otherwise None."""
    if op.origin.element_count == 1 or op.origin.name == "constant":
        return (0,) * len(op.shape) if _is_aligned(op) else None
    if op.name == "iota":
        return (1,)
    if op.name == "muli":
        if all(operand.origin.element_count == 1 for operand in op.operands):  # such as a page's offset
            return (0,) * len(op.shape)
        tile, factor = sorted(
            op.operands, key=lambda operand: operand.constant is not None or operand.origin.element_count == 1
        )
        strides = _compute_strides(tile)
        if strides is None or factor.constant == 1:
            return strides
        is_runtime_stride = (
            factor.origin.element_count == 1 and factor.constant is None and set(strides) <= {0, 1}
        )
        return tuple(None if stride else 0 for stride in strides) if is_runtime_stride else None
    if op.name == "addi":
        left, right = map(_compute_strides, op.operands)
        if left is None or right is None or any(0 not in pair for pair in zip(left, right, strict=True)):
            return None
        return tuple(b if a == 0 else a for a, b in zip(left, right, strict=True))
    if op.origin is op and not (op.name == "carried" and op.operands):
        return None
    source = op.operands[0]
    strides = _compute_strides(source)
    if strides is None or op.name != "reshape":
        return strides
    if [extent for extent in source.shape if extent > 1] != [extent for extent in op.shape if extent > 1]:
        return None
    axis_strides = (stride for stride, extent in zip(strides, source.shape, strict=True) if extent > 1)
    return tuple(next(axis_strides) if extent > 1 else 0 for extent in op.shape)


def _is_aligned(offset: TileOp) -> bool:
    """Estimate whether a uniform `offset` is a multiple of the tile size."""
    origin = offset.origin
    if origin.name == "addi":
        return all(map(_is_aligned, origin.operands))
    return origin.name in ("muli", "carried") or (origin.constant is not None and origin.constant % 16 == 0)
