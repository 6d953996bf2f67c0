"""float64 arithmetic on whole tiles."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from cutlt_ncu.hardware.opcodes import OPCODE_CLASSES
from cutlt_ncu.model import Evidence, Finding, Message
from cutlt_ncu.static.arguments import ArrayDescriptor, map_arrays
from cutlt_ncu.static.build import KernelBuild
from cutlt_ncu.static.candidate import FixCandidate
from cutlt_ncu.static.edits import rewrite_source
from cutlt_ncu.static.rules.violation import RuleViolation
from cutlt_ncu.static.tile_ir import TileOp
from cutlt_ncu.static.tile_sizes import TileSizeProbe

_CONVERSIONS = ("ftof", "itof")
_ARITHMETIC = re.compile(
    r"(add|sub|mul|div|rem|min|max|mma)f|fma|f?pow.*|exp2?|log2?|r?sqrt|a?(sin|cos|tan).*"
)
_MIN_OPERATIONS_PER_BYTE = 1 / 64  # excludes arithmetic on a scalar or on a reduced row
_CAVEAT = Message("inspect_rules.float32_caveat")


def check_build(build: KernelBuild) -> RuleViolation | None:
    fp64_ops = [op for op in build.ops if op.dtype == "f64"]
    arithmetic = [op for op in fp64_ops if _ARITHMETIC.fullmatch(op.name) or op.name in ("reduce", "scan")]
    count = _count_instructions(build)
    if not count or sum(map(_count_operations, arithmetic)) < _MIN_OPERATIONS_PER_BYTE * build.traffic_bytes:
        return None
    casts = [op for op in fp64_ops if op.name in _CONVERSIONS and op.element_count > 1]
    array_names = list(dict.fromkeys(access.name for access in build.accesses if access.array.dtype == "f64"))
    reported_op = casts[0] if casts and not array_names else max(arithmetic, key=_count_operations)
    half_rate = build.architecture.has_half_rate_fp64

    def iter_candidates(probe: TileSizeProbe) -> Iterator[FixCandidate | None]:
        if array_names:
            request = replace(build.request, args=map_arrays(build.request.args, _convert_to_float32))
            yield FixCandidate(Message("inspect_rules.pass_float32", names=array_names), request, (_CAVEAT,))
        else:
            yield rewrite_source(build.request, fp64_ops, {".float64": "ct.float32"}, _CAVEAT)

    def describe_effect(after: KernelBuild) -> Message:
        return Message("inspect_rules.fp64_effect", before=count, after=_count_instructions(after))

    finding = Finding(
        "fp64",
        Message("inspect_rules.fp64", count=count, arch=build.request.arch, half_rate=half_rate),
        (Evidence("fp64_instructions", count),),
        location=reported_op.location,
        change=Message("inspect_rules.fp64_fix"),
    )
    return RuleViolation(finding, 60 if half_rate else 90, iter_candidates, describe_effect)


def _count_operations(op: TileOp) -> int:
    """A reduction performs one operation per input element."""
    input_count = op.operands[0].element_count if op.operands else 1
    return op.execution_count * max(op.element_count, input_count)


def _count_instructions(build: KernelBuild) -> int:
    return sum(build.binary.opcodes[name] for name in OPCODE_CLASSES["fp64"])


def _convert_to_float32(array: ArrayDescriptor) -> ArrayDescriptor:
    return replace(array, dtype="f32") if array.dtype == "f64" else array
