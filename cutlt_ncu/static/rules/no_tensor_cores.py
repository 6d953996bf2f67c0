"""Matrix products that compile to scalar multiply-adds."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from cutlt_ncu.hardware.opcodes import WARP_LEVEL_MMA
from cutlt_ncu.model import Evidence, Finding, Message
from cutlt_ncu.static.build import KernelBuild
from cutlt_ncu.static.candidate import FixCandidate
from cutlt_ncu.static.edits import rewrite_source
from cutlt_ncu.static.rules.violation import RuleViolation
from cutlt_ncu.static.tile_ir import TileOp
from cutlt_ncu.static.tile_sizes import TileSizeProbe

_CAUSE = "no_tensor_cores"
_SEVERITY = 100
_MIN_FLOAT32_SHARE = 1 / 64  # of all multiply-adds; scalar ones are about 64 times slower
_TF32_TEMPLATES = {
    "mma": "ct.mma(_0.astype(ct.tfloat32), _1.astype(ct.tfloat32))",
    "matmul": "ct.matmul(_0.astype(ct.tfloat32), _1.astype(ct.tfloat32)).astype(ct.float32)",
}
_TF32_CAVEAT = Message("inspect_rules.tf32_caveat")


def check_build(build: KernelBuild) -> RuleViolation | None:
    mma_ops = [op for op in build.mma_ops if op.dtype != "f64"]
    if not mma_ops:
        return _check_multiply_and_sum(build)
    float32_ops = [op for op in mma_ops if op.operands[0].dtype == "f32"]
    float32_count, total_count = (sum(map(_count_multiply_adds, ops)) for ops in (float32_ops, mma_ops))
    if float32_count >= _MIN_FLOAT32_SHARE * total_count:
        return _report_float32_inputs(build, float32_ops)
    if build.binary.tensor_cores:
        return None
    return _report_small_mma(build, max(mma_ops, key=_count_multiply_adds))


def describe_warp_level_mma(build: KernelBuild) -> Message | None:
    opcode = build.binary.matrix_opcode
    if opcode not in WARP_LEVEL_MMA or not build.architecture.has_async_mma:
        return None
    return Message("inspect.warp_level_mma", opcode=opcode)


def _count_multiply_adds(mma: TileOp) -> int:
    return mma.weight * mma.extents[2]


def _report_float32_inputs(build: KernelBuild, mma_ops: list[TileOp]) -> RuleViolation:
    largest = max(mma_ops, key=_count_multiply_adds)
    operands = [operand for mma in mma_ops for operand in mma.operands[:2]]
    is_upcast = all(op.name == "ftof" and op.operands[0].dtype in ("f16", "bf16") for op in operands)
    ffma_count = build.binary.opcodes["FFMA"]

    def iter_candidates(probe: TileSizeProbe) -> Iterator[FixCandidate | None]:
        without_upcast = rewrite_source(build.request, operands, {"astype": "_0"}) if is_upcast else None
        with_tf32 = rewrite_source(build.request, mma_ops, _TF32_TEMPLATES, _TF32_CAVEAT)
        yield from (without_upcast, with_tf32)
        if rewrite := without_upcast or with_tf32:  # the tiles may also be too small
            for resize in filter(None, _iter_larger_tiles(probe, largest)):
                yield FixCandidate(
                    Message("inspect.combine_edits", first=rewrite.edit, second=resize.edit),
                    replace(resize.request, sources=rewrite.request.sources),
                    rewrite.caveats + resize.caveats,
                )

    finding = Finding(
        _CAUSE,
        Message("inspect_rules.float32_mma", shape=largest.extents, ffma_count=ffma_count),
        (Evidence("ffma_instructions", ffma_count),),
        location=largest.location,
        change=Message("inspect_rules.float32_mma_fix"),
    )
    return RuleViolation(finding, _SEVERITY, iter_candidates, partial(_describe_effect, build))


def _report_small_mma(build: KernelBuild, mma: TileOp) -> RuleViolation:
    finding = _create_finding("small_mma", mma, mma.extents)
    return RuleViolation(
        finding, _SEVERITY, partial(_iter_larger_tiles, mma=mma), partial(_describe_effect, build)
    )


def _iter_larger_tiles(probe: TileSizeProbe, mma: TileOp) -> Iterator[FixCandidate | None]:
    for min_extents in (128, 128, 64), (64, 64, 32), (32, 32, 32):
        yield probe.reshape_tile(mma, list(map(max, mma.extents, min_extents)))


def _check_multiply_and_sum(build: KernelBuild) -> RuleViolation | None:
    """Detect a matrix product that is written as a broadcast, a multiply and a sum."""
    for op in build.ops:
        multiply = op.operands[0] if op.name == "reduce" else None
        if multiply is None or multiply.name != "mulf" or sum(extent >= 16 for extent in multiply.shape) < 3:
            continue
        if all(
            operand.origin.element_count < multiply.element_count and operand.constant is None
            for operand in multiply.operands
        ):
            return RuleViolation(_create_finding("multiply_and_sum", multiply, multiply.shape), _SEVERITY)
    return None


def _create_finding(macro: str, op: TileOp, shape: tuple[int, ...]) -> Finding:
    detail, change = Message(f"inspect_rules.{macro}", shape=shape), Message(f"inspect_rules.{macro}_fix")
    return Finding(
        _CAUSE, detail, (Evidence("tensor_core_instructions", 0),), location=op.location, change=change
    )


def _describe_effect(before: KernelBuild, after: KernelBuild) -> Message:
    had_ffma = bool(before.binary.opcodes["FFMA"])
    return Message("inspect_rules.tensor_core_effect", had_ffma=had_ffma, opcode=after.binary.matrix_opcode)
