"""Decide from a kernel's IR whether a tile size can change without changing the result.

A size can change only if it merely partitions independent elements among blocks. The check compares the
kernel with a copy in which the size is doubled, and rejects whatever it cannot classify.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Sequence

from cutlt_ncu.static.tile_ir import TileOp

_BLOCK_ID = "get_tile_block_id"
_CONTROL_FLOW = ("for", "if")
_REGION_RESULTS = ("continue", "yield", "break")
_REORDERINGS = ("extract", "cat", "insert", "gather", "histogram")


def is_resize_safe(
    before: Sequence[TileOp], after: Sequence[TileOp], new_size: int, scalar_parameters: Collection[int] = ()
) -> bool:
    """`after` has the size doubled to `new_size`. `scalar_parameters` indexes the run-time scalars."""
    accesses_before, accesses = ([op for op in ops if op.is_access] for ops in (before, after))
    if len(accesses_before) != len(accesses) or _list_invariants(before) != _list_invariants(after):
        return False
    old_constants = {op.constant for op in before}
    resized: list[TileOp] = []
    fixed: list[tuple[TileOp, int]] = []  # an index that the size does not scale, and its tile extent
    for old, new in zip(accesses_before, accesses, strict=True):
        if len(old.shape) != len(new.shape):
            return False
        if indices := _list_tile_indices(new):
            for index, old_extent, extent in zip(indices, old.shape, new.shape, strict=False):
                if old_extent == extent:
                    fixed.append((index, extent))
                elif _is_block_index(index, scalar_parameters):
                    resized.append(index)
                else:
                    return False
        elif old.shape == new.shape:
            fixed.append((new.operands[0], new.element_count))
        else:
            sources = collect_sources(new.operands[:1])
            scaled = [
                other
                for op in sources
                if op.name == "muli"
                for factor, other in (op.operands, op.operands[::-1])
                if factor.constant == new_size or factor.constant not in old_constants
            ]
            if any(map(_is_induction_variable, collect_sources(scaled))):
                return False
            block_indices = [index for index in scaled if _list_block_ids(index)]
            if not block_indices and not any(op.is_access and op.element_count > 1 for op in sources):
                return False
            resized += block_indices
    # Data with one item per block, such as a scale per group, would be paired with other elements.
    block_ids = {block_id for index in resized for block_id in _list_block_ids(index)}
    origins = {index.origin for index in resized}
    return block_ids.isdisjoint(_list_block_ids(*_list_values(after))) and not any(
        index.origin in origins or (extent == 1 and not block_ids.isdisjoint(_list_block_ids(index)))
        for index, extent in fixed
    )


def collect_sources(roots: Iterable[TileOp]) -> set[TileOp]:
    """Return `roots` and their transitive operands, excluding the addresses of loads."""
    visited, pending = set(), list(roots)
    while pending:
        if (op := pending.pop()) not in visited:
            visited.add(op)
            pending += () if op.is_access else op.operands
    return visited


def _list_invariants(ops: Sequence[TileOp]) -> list[object]:
    """Return what must not depend on the size: reduced extents, loop bounds, and the values' constants."""
    invariants: list[object] = [_collect_constants(_list_values(ops))]
    for op in ops:
        if op.name in ("reduce", "scan"):
            axis, shape = re.search(r"\b(?:dim|axis) ?= ?(\d+)", op.text), op.operands[0].shape
            invariants.append(shape[int(axis[1]) :][:1] if axis else shape)
        elif op.name.startswith("mma"):
            invariants.append(op.extents[2])
        elif op.name in _CONTROL_FLOW:
            invariants.append(_collect_constants(item for item in op.operands if not item.shape))
        elif op.name in _REORDERINGS or (op.name == "reshape" and _merges_axes(op)):
            invariants.append(op.operands[0].shape)
    return invariants


def _merges_axes(reshape: TileOp) -> bool:
    before, after = ([extent for extent in op.shape if extent > 1] for op in (reshape.operands[0], reshape))
    return before != after


def _list_values(ops: Sequence[TileOp]) -> list[TileOp]:
    """Return the stored values, and those that leave a loop iteration or a branch."""
    stored = [value for op in ops if (value := op.stored_value)]
    return stored + [value for op in ops if op.name in _REGION_RESULTS for value in op.operands]


def _collect_constants(roots: Iterable[TileOp]) -> set[object]:
    constants: set[object] = set()
    for op in collect_sources(roots):
        if op.name == "constant":
            constants.add(op.constant)
        elif op.name == "iota":
            constants.add(op.shape)
        elif op.name == "get_index_space_shape":  # `ct.num_tiles`
            tile = re.search(r"tile=\(([\dx]+)\)", op.text)
            constants.add(tile[1].split("x")[op.result_index] if tile else op.text)
    return constants


def _list_tile_indices(access: TileOp) -> tuple[TileOp, ...]:
    """Return the index on each axis of a `ct.load` or `ct.store`; empty for per-element pointers."""
    views = [index for index, operand in enumerate(access.operands) if operand.name.endswith("_view")]
    return access.operands[views[0] + 1 :][: len(access.shape)] if views else ()


def _list_block_ids(*roots: TileOp) -> set[tuple[str, int]]:
    return {
        (op.text.partition(" loc")[0], op.result_index)
        for op in collect_sources(roots)
        if op.name == _BLOCK_ID
    }


def _is_induction_variable(op: TileOp) -> bool:
    return op.name == "carried" and not op.shape


def _is_block_index(index: TileOp, scalar_parameters: Collection[int]) -> bool:
    """Whether `index` is a function of the block's index, of constants and of array extents only."""
    sources = collect_sources([index])
    # Arithmetic with only literals selects another tile, as in `bid + 1` or `bid // 2`. A swizzle of a
    # 1-D grid also reads the array's extents.
    is_remapped = index.origin.name != _BLOCK_ID and not any(op.name == "parameter" for op in sources)
    has_offset = index.origin.name in ("addi", "subi") and any(op.constant for op in index.origin.operands)
    return (
        bool(_list_block_ids(index))
        and not (is_remapped or has_offset)
        and not any(
            op.is_access
            or op.name == "carried"
            or (op.name == "parameter" and int(op.text) in scalar_parameters)
            for op in sources
        )
    )
