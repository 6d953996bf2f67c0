"""A matrix product whose output tile is so small that loading its operands dominates."""

from __future__ import annotations

import math
from collections.abc import Iterator

from cutlt_ncu.model import Evidence, Finding, Message
from cutlt_ncu.static.build import KernelBuild
from cutlt_ncu.static.candidate import FixCandidate
from cutlt_ncu.static.resize_safety import collect_sources
from cutlt_ncu.static.rules.violation import RuleViolation
from cutlt_ncu.static.tile_ir import TileOp
from cutlt_ncu.static.tile_sizes import TileSizeProbe

_MIN_REUSE = 32  # that of a 64×64 tile
_TARGET_EXTENTS = ((128, 128), (128, 64), (64, 64))


def compute_reuse(mma: TileOp) -> float:
    """Return the multiply-adds per loaded element."""
    rows, columns, _ = mma.extents
    return rows * columns / (rows + columns)


def loads_both_operands(mma: TileOp) -> bool:
    """Whether every iteration of the loop around `mma` loads both of its operands."""
    return mma.loop_depth > 0 and all(
        any(op.is_access and op.loop_depth == mma.loop_depth for op in sources)
        and not any(op.name.startswith("mma") for op in sources)
        for sources in (collect_sources([operand]) for operand in mma.operands[:2])
    )


def check_build(build: KernelBuild) -> RuleViolation | None:
    mma = max(filter(loads_both_operands, build.mma_ops), key=lambda op: op.weight, default=None)
    output = build.main_store
    if mma is None or output is None or not build.binary.tensor_cores or compute_reuse(mma) >= _MIN_REUSE:
        return None
    # Larger tiles must fit in the output, and still give every SM a block.
    min_extent = min((extent or math.inf for extent in output.extents[-2:]), default=0)
    targets = [
        (rows, columns)
        for rows, columns in _TARGET_EXTENTS
        if rows <= min_extent
        and math.prod(output.array.shape) >= rows * columns * build.architecture.sm_count
    ]
    if not targets:
        return None

    def iter_candidates(probe: TileSizeProbe) -> Iterator[FixCandidate | None]:
        for target in targets:
            yield probe.reshape_tile(mma, list(map(max, mma.extents, (*target, 1))))

    def describe_effect(after: KernelBuild) -> Message:
        reuse = compute_reuse(after.mma_ops[build.mma_ops.index(mma)])
        return Message("inspect_rules.reuse_effect", before=compute_reuse(mma), after=reuse)

    finding = Finding(
        "low_reuse",
        Message("inspect_rules.low_reuse", shape=mma.extents[:2], reuse=compute_reuse(mma)),
        (Evidence("multiply_adds_per_element", compute_reuse(mma)),),
        location=mma.location,
        change=Message("inspect_rules.low_reuse_fix"),
    )
    return RuleViolation(finding, 75, iter_candidates, describe_effect)
