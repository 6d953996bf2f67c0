"""Full-precision division, roots, powers and transcendental functions on most of the data."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

from cutlt_ncu.hardware.dtypes import DTYPES
from cutlt_ncu.model import Evidence, Finding, Message
from cutlt_ncu.static.build import KernelBuild
from cutlt_ncu.static.candidate import FixCandidate
from cutlt_ncu.static.edits import rewrite_source
from cutlt_ncu.static.rules.violation import RuleViolation
from cutlt_ncu.static.tile_ir import TileOp
from cutlt_ncu.static.tile_sizes import TileSizeProbe


class _FastForm(NamedTuple):
    function_name: str  # in cuTile
    saved_instructions: int  # per element, approximately
    template: str | None  # see `rewrite_source`; None if cuTile has no fast form


_APPROX = "rounding_mode=ct.RoundingMode.APPROX"
_FAST_FORMS = {  # by Tile IR operation
    "exp": _FastForm("exp", 7, "ct.exp2(_0 * 1.442695, flush_to_zero=True)"),
    "divf": _FastForm("truediv", 10, f"ct.truediv(_0, _1, {_APPROX}, flush_to_zero=True)"),
    "tanh": _FastForm("tanh", 14, f"ct.tanh(_0, {_APPROX})"),
    "sqrt": _FastForm("sqrt", 9, f"ct.sqrt(_0, {_APPROX}, flush_to_zero=True)"),
    "sin": _FastForm("sin", 35, None),
    "cos": _FastForm("cos", 35, None),
    "tan": _FastForm("tan", 35, None),
    "pow": _FastForm("pow", 80, None),
    "fpowf": _FastForm("pow", 80, None),
}
_MIN_THREAD_COUNT = 128
# Saved instructions per byte of traffic. An H100 issues about ten instructions per DRAM byte. The threshold
# is lower in a loop, whose data often comes from L2 and whose other work competes for issue slots.
_MIN_SAVING, _MIN_SAVING_IN_LOOP = 1.0, 0.4
_MIN_REWRITE_SHARE = 1 / 16  # of the largest operation's saving
_CAVEAT = Message("inspect_rules.approximation_caveat")


def check_build(build: KernelBuild) -> RuleViolation | None:
    ops = [op for op in build.ops if _is_full_precision(op)]
    if not ops or not build.binary.opcodes["MUFU"]:
        return None
    largest = max(ops, key=_estimate_saving)
    if not is_saving_significant(sum(map(_estimate_saving, ops)), build.traffic_bytes, largest):
        return None
    ops = [op for op in ops if _estimate_saving(op) >= _MIN_REWRITE_SHARE * _estimate_saving(largest)]
    functions = list(dict.fromkeys(_FAST_FORMS[op.name].function_name for op in ops))
    rewritable_ops = [op for op in ops if _find_template(op)]
    templates = {_FAST_FORMS[op.name].function_name: _find_template(op) or "" for op in rewritable_ops}
    count = len(build.binary.instructions)
    detail = Message(
        "inspect_rules.special_functions",
        functions=functions,
        shape=largest.shape,
        in_loop=largest.loop_depth > 0,
        instruction_count=count,
    )
    finding = Finding(
        "special_functions",
        detail,
        (Evidence("instructions", count), Evidence("mufu_instructions", build.binary.opcodes["MUFU"])),
        location=ops[0].location,
        change=Message(
            "inspect_rules.special_functions_fix",
            templates=templates,
            others=[name for name in functions if name not in templates],
        ),
    )

    def iter_candidates(probe: TileSizeProbe) -> Iterator[FixCandidate | None]:
        with_casts = {name: _add_casts(template, largest.dtype) for name, template in templates.items()}
        yield rewrite_source(build.request, rewritable_ops, with_casts, _CAVEAT)

    def describe_effect(after: KernelBuild) -> Message | None:
        count_after = len(after.binary.instructions)
        effect = Message("inspect_rules.instruction_effect", before=count, after=count_after)
        return effect if count_after < count else None

    return RuleViolation(finding, 30, iter_candidates, describe_effect)


def is_saving_significant(saved_instructions: int, traffic_bytes: int, largest: TileOp) -> bool:
    return saved_instructions >= (_MIN_SAVING_IN_LOOP if largest.loop_depth else _MIN_SAVING) * traffic_bytes


def has_unknown_cost(op: TileOp) -> bool:
    """Whether `op` is a library routine that `_FAST_FORMS` lacks, on a whole tile."""
    return op.name in ("log", "log2", "sinh", "cosh", "atan2") and op.element_count >= _MIN_THREAD_COUNT


def _find_template(op: TileOp) -> str | None:
    is_square_root = _FAST_FORMS[op.name].function_name == "pow" and op.operands[1].constant == 0.5
    return _FAST_FORMS["sqrt" if is_square_root else op.name].template


def _add_casts(template: str, dtype: str) -> str:
    """The fast forms exist only for float32."""
    if dtype not in ("f16", "bf16"):
        return template
    upcast = re.sub(r"\b_\d", r"ct.astype(\g<0>, ct.float32)", template)
    return f"{upcast}.astype(ct.{DTYPES[dtype].cutile_name})"


def _is_full_precision(op: TileOp) -> bool:
    if op.name not in _FAST_FORMS or op.dtype == "f64" or "approx" in op.text:
        return False
    divisor = op.operands[1].constant if op.name == "divf" else None
    return divisor is None or abs(math.frexp(divisor)[0]) != 0.5  # a power of two compiles to a multiply


def _estimate_saving(op: TileOp) -> int:
    form = _FAST_FORMS[op.name]
    # Every thread runs a library routine, even if the tile has fewer elements than the block has threads.
    element_count = op.element_count if form.template else max(op.element_count, _MIN_THREAD_COUNT)
    return op.execution_count * element_count * form.saved_instructions
