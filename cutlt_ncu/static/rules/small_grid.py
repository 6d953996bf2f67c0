"""A grid with fewer blocks than the GPU has SMs."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from cutlt_ncu.hardware.architectures import Architecture
from cutlt_ncu.model import Evidence, Finding, Message, Resources
from cutlt_ncu.static.accesses import ArrayAccess
from cutlt_ncu.static.build import KernelBuild
from cutlt_ncu.static.candidate import FixCandidate
from cutlt_ncu.static.locations import create_location
from cutlt_ncu.static.rules.violation import RuleViolation
from cutlt_ncu.static.tile_sizes import TileSizeProbe

_MIN_SM_SHARE = 0.8  # accepts 128 blocks on 132 SMs
_MIN_MMA_EXTENT = 64  # smaller tiles underuse the tensor cores, so split-K is the better fix


def check_block_count(
    block_count: int, cta_count: int, architecture: Architecture, sm_count: int | None
) -> Finding | None:
    """`cta_count` is per block. Without `sm_count`, the GPU is the architecture's representative."""
    gpu_name = None if sm_count else architecture.gpu_name
    sm_count = sm_count or architecture.sm_count
    if block_count * cta_count >= _MIN_SM_SHARE * sm_count:
        return None
    detail = Message(
        "inspect_rules.small_grid",
        block_count=block_count,
        cta_count=cta_count,
        sm_count=sm_count,
        gpu_name=gpu_name,
    )
    return Finding("small_grid", detail, (Evidence("blocks", block_count), Evidence("sms", sm_count)))


def fills_wave(
    cta_count: int, resources: Resources, architecture: Architecture, sm_count: int | None
) -> bool:
    """Whether a grid of `cta_count` CTAs reaches the theoretical occupancy, which rules out `small_grid`."""
    per_sm = architecture.count_resident_blocks(resources.occupancy or 0, resources.threads or 1)
    return cta_count >= _MIN_SM_SHARE * max(per_sm, 1) * (sm_count or architecture.sm_count)


def check_grid(build: KernelBuild, grid: Sequence[int], sm_count: int | None) -> RuleViolation | None:
    block_count, cta_count = math.prod(grid), build.kernel.hints["num_ctas"] or 1
    if not (finding := check_block_count(block_count, cta_count, build.architecture, sm_count)):
        return None
    sm_count, output = sm_count or build.architecture.sm_count, build.main_store

    def fills_gpu(block_count: int) -> bool:
        return not check_block_count(block_count, cta_count, build.architecture, sm_count)

    finding = replace(
        finding,
        location=output.op.location if output else create_location(build.kernel.definition),
        change=Message("inspect_rules.small_grid_fix", sm_count=sm_count),
    )
    severity = 95 if 4 * block_count * cta_count <= sm_count else 55
    # The grid after a resize is known only if there is one block per output tile.
    if output is None or _count_tiles(output, output.op.shape) != block_count:
        return RuleViolation(finding, severity)

    def iter_candidates(probe: TileSizeProbe) -> Iterator[FixCandidate | None]:
        shape, axes = list(output.op.shape), probe.find_resizable_axes(output.op)
        while axes and not fills_gpu(_count_tiles(output, shape)):
            axis = max(axes, key=shape.__getitem__)
            if shape[axis] <= (_MIN_MMA_EXTENT if build.binary.tensor_cores else 1):
                return
            shape[axis] //= 2
        yield probe.reshape_tile(output.op, shape)

    def describe_effect(after: KernelBuild) -> Message | None:
        if len(after.accesses) != len(build.accesses):
            return None
        tile_count = _count_tiles(output, after.accesses[build.accesses.index(output)].op.shape)
        effect = Message("inspect_rules.grid_effect", before=block_count, after=tile_count)
        return effect if fills_gpu(tile_count) else None

    return RuleViolation(finding, severity, iter_candidates, describe_effect)


def _count_tiles(access: ArrayAccess, shape: Sequence[int]) -> int:
    """Return 0 if the array's extents are unknown."""
    return math.prod(-(-(extent or 0) // tile) for extent, tile in zip(access.extents, shape, strict=True))
