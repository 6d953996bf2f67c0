"""Loads and stores that transfer few bytes per instruction, or that cannot use TMA."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace

from cutlt_ncu.model import Message
from cutlt_ncu.static.accesses import ArrayAccess
from cutlt_ncu.static.arguments import ArrayDescriptor, map_arrays
from cutlt_ncu.static.build import KernelBuild
from cutlt_ncu.static.candidate import FixCandidate
from cutlt_ncu.static.edits import rewrite_source
from cutlt_ncu.static.rules.access_width import MIN_TILE_BYTES, CompiledAccess, find_main_accesses
from cutlt_ncu.static.rules.violation import RuleViolation

_HIGH_SEVERITY, _LOW_SEVERITY = 80, 40
_MAX_PADDING_RATIO = 1.25  # above this, the extra traffic outweighs the wider loads


def check_build(build: KernelBuild) -> RuleViolation | None:
    checks = (
        _check_small_tile,
        _check_alignment,
        _check_dense_gather,
        _check_divided_index,
        _check_disabled_tma,
    )
    coalesced = (compiled for compiled in find_main_accesses(build) if not compiled.uncoalesced_row_bytes)
    return next(filter(None, (check(compiled) for compiled in coalesced for check in checks)), None)


def describe_wide_gather(build: KernelBuild) -> Message | None:
    if check_build(build):
        return None
    for compiled in find_main_accesses(build):
        access, bits = compiled.access, compiled.bits
        if access.is_gather and access.is_dense and access.op.position and bits and not compiled.is_narrow:
            return Message(
                "inspect.wide_gather", is_store=access.is_store, line=access.op.position.line, bits=bits
            )
    return None


def _create_violation(
    compiled: CompiledAccess, kind: str, change: Message, **values: object
) -> RuleViolation:
    """`kind` also names the macro of the finding's detail."""
    is_severe = (
        compiled.build.mma_ops or compiled.access.tile_bytes < MIN_TILE_BYTES or (compiled.bits or 0) < 32
    )
    finding = compiled.create_finding("narrow_access", kind, change, **values)
    severity = _HIGH_SEVERITY if is_severe else _LOW_SEVERITY
    return RuleViolation(finding, severity, describe_effect=compiled.describe_effect, kind=kind)


def _check_small_tile(compiled: CompiledAccess) -> RuleViolation | None:
    if not compiled.is_small:
        return None
    values = {"tile_bytes": compiled.access.tile_bytes, "threads": compiled.build.binary.threads}
    violation = _create_violation(compiled, "small_tile", Message("inspect_rules.small_tile_fix"), **values)
    return replace(violation, iter_candidates=compiled.iter_tile_candidates)


def _check_alignment(compiled: CompiledAccess) -> RuleViolation | None:
    array, stride_bytes = compiled.access.array, compiled.access.array.unaligned_stride_bytes
    extent = None if array.unaligned_axis is None else array.shape[array.unaligned_axis]
    if not (compiled.access.is_dense and compiled.is_narrow and (stride_bytes or extent)):
        return None
    can_pad = extent is None or _can_pad(extent)
    violation = _create_violation(
        compiled,
        "unaligned_rows",
        Message("inspect_rules.unaligned_rows_fix", can_pad=can_pad),
        stride_bytes=stride_bytes,
        extent=extent,
        prevents_tma=bool(stride_bytes) and compiled.build.architecture.has_tma,
    )
    if not can_pad:
        return violation
    return replace(violation, iter_candidates=lambda probe: _iter_padding_candidates(compiled.build, array))


def _check_dense_gather(compiled: CompiledAccess) -> RuleViolation | None:
    build, access = compiled.build, compiled.access
    if not (access.is_gather and access.is_dense):
        return None
    # The compiler vectorizes a provably dense gather but never uses TMA for it, which matters in a GEMM loop.
    prevents_tma = (
        build.architecture.has_tma and access.op.loop_depth and build.mma_ops and not access.is_store
    )
    is_narrow = compiled.is_narrow and not _shares_line_with_sparse_access(build, access)
    if not (is_narrow or prevents_tma):
        return None
    change = Message("inspect_rules.dense_gather_fix", is_store=access.is_store)
    return _create_violation(compiled, "dense_gather", change, is_store=access.is_store, is_narrow=is_narrow)


def _check_divided_index(compiled: CompiledAccess) -> RuleViolation | None:
    if not (compiled.access.has_divided_index and compiled.is_narrow):
        return None
    change = Message("inspect_rules.divided_index_fix", is_store=compiled.access.is_store)
    return _create_violation(compiled, "divided_index", change, is_store=compiled.access.is_store)


def _check_disabled_tma(compiled: CompiledAccess) -> RuleViolation | None:
    build, access = compiled.build, compiled.access
    if not (build.architecture.has_tma and build.mma_ops and access.op.loop_depth and not access.is_store):
        return None
    ops = [item.op for item in build.accesses if "allow_tma = false" in item.op.text and not item.is_store]
    if access.op not in ops:
        return None
    violation = _create_violation(compiled, "disabled_tma", Message("inspect_rules.disabled_tma_fix"))
    templates = {"load": "ct.load(_0, allow_tma=True)"}
    return replace(violation, iter_candidates=lambda probe: [rewrite_source(build.request, ops, templates)])


def _shares_line_with_sparse_access(build: KernelBuild, access: ArrayAccess) -> bool:
    """If so, the narrow instructions on that line may belong to the other access."""
    return any(
        other.is_store == access.is_store and (other.op.element_count == 1 or not other.is_dense)
        for other in build.accesses
        if other.op.location == access.op.location
    )


def _iter_padding_candidates(build: KernelBuild, unaligned: ArrayDescriptor) -> Iterator[FixCandidate]:
    if unaligned.unaligned_axis is None:
        return
    extent = unaligned.shape[unaligned.unaligned_axis]
    extent_by_name = {
        access.name: access.array.shape[axis]
        for access in build.accesses
        if (axis := access.array.unaligned_axis) is not None and _can_pad(access.array.shape[axis])
    }
    extents = set(extent_by_name.values())
    values = {
        "names": list(extent_by_name),
        "padded_extent": _pad_extent(extent) if len(extents) == 1 else None,
    }

    def pad_array(array: ArrayDescriptor) -> ArrayDescriptor:
        shape = tuple(_pad_extent(extent) if extent in extents else extent for extent in array.shape)
        return array if shape == array.shape else _reallocate_array(array, shape)

    # TMA needs only aligned strides, which a view of a wider allocation has. Wide loads also need the extent.
    if unaligned.unaligned_stride_bytes and build.architecture.has_tma:
        views = map_arrays(build.request.args, lambda array: replace(pad_array(array), shape=array.shape))
        yield FixCandidate(
            Message("inspect_rules.pass_views", extent=extent, **values), replace(build.request, args=views)
        )
    request = replace(build.request, args=map_arrays(build.request.args, pad_array))
    yield FixCandidate(
        Message("inspect_rules.pad_rows", **values), request, (Message("inspect_rules.padding_caveat"),)
    )


def _reallocate_array(array: ArrayDescriptor, shape: tuple[int, ...]) -> ArrayDescriptor:
    """Return a dense array of `shape` with the axis order of `array`."""
    order = sorted(range(len(shape)), key=lambda axis: (array.strides[axis], -axis))
    strides = [math.prod(shape[inner] for inner in order[: order.index(axis)]) for axis in range(len(shape))]
    return ArrayDescriptor(array.dtype, shape, tuple(strides))


def _pad_extent(extent: int) -> int:
    return -(-extent // 16) * 16


def _can_pad(extent: int) -> bool:
    return _pad_extent(extent) <= _MAX_PADDING_RATIO * extent
