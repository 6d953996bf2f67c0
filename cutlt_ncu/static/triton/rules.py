"""Findings that need a kernel's Triton IR: block shapes, matrix products, pipelining and function calls.

All others come from the SASS rules in `static/cuda`.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from cutlt_ncu.hardware.architectures import WARP_SIZE, Architecture
from cutlt_ncu.model import Evidence, Finding, Message, Resources
from cutlt_ncu.static.resize_safety import collect_sources
from cutlt_ncu.static.rules.low_reuse import compute_reuse, loads_both_operands
from cutlt_ncu.static.rules.special_functions import is_saving_significant
from cutlt_ncu.static.tile_ir import TileOp

_LANGUAGE_FUNCTIONS = {
    "precise_divf": "tl.div_rn", "precise_sqrt": "tl.sqrt_rn",
    "sin": "tl.sin", "cos": "tl.cos", "log": "tl.log",
}  # fmt: skip
# Per element, approximately, by using the fast form. `tl.exp`, `tl.sqrt` and `/` are fast forms.
_SAVED_INSTRUCTIONS = {
    "libdevice.exp": 7, "tl.div_rn": 10, "tl.sqrt_rn": 9, "libdevice.tanh": 14, "libdevice.pow": 80,
    **dict.fromkeys(("tl.sin", "tl.cos", "tl.log", "libdevice.sin", "libdevice.cos", "libdevice.log"), 20),
}  # fmt: skip
_MIN_THREAD_BYTES = 8
_MIN_REUSE, _MIN_ASYNC_MMA_REUSE = 32, 40  # a 64×64 block has 32, and 128×64 has 43


def list_findings(
    ops: Sequence[TileOp], resources: Resources, stage_count: int, architecture: Architecture
) -> Iterator[Finding]:
    dots = sorted((op for op in ops if op.name == "mmaf" and op.dtype != "f64"), key=lambda op: -op.weight)
    for dot in dots:
        is_ieee = dot.operands[0].dtype == "f32" and not re.search(r"inputPrecision = (tf32|bf16)", dot.text)
        if is_ieee or (dot is dots[0] and not resources.tensor_cores):
            yield _create_finding("no_tensor_cores", "scalar_dot", dot, shape=dot.extents, is_ieee=is_ieee)
            break
    loop_dots = [dot for dot in dots if dot.loop_depth and resources.tensor_cores]
    if loop_dots and stage_count == 1:
        evidence = Evidence("num_stages", stage_count)
        yield _create_finding("memory_latency", "single_stage", loop_dots[0], evidence)
    min_reuse = _MIN_ASYNC_MMA_REUSE if architecture.has_async_mma else _MIN_REUSE
    for dot in filter(loads_both_operands, loop_dots[:1]):
        # A block of under 32 rows is usually the whole of a skinny matrix.
        if min(dot.extents[:2]) >= 32 and (reuse := compute_reuse(dot)) < min_reuse:
            evidence = Evidence("multiply_adds_per_element", reuse)
            yield _create_finding("low_reuse", "low_reuse", dot, evidence, shape=dot.extents[:2], reuse=reuse)
    load, thread_count = find_main_load(ops), resources.threads or WARP_SIZE
    yield from _check_special_functions(ops)
    if not dots:
        yield from _check_reductions(ops, thread_count)
    if load and (block_bytes := count_bytes(load)) < _MIN_THREAD_BYTES * thread_count:
        evidence = Evidence("tile_bytes", block_bytes, "byte")
        yield _create_finding(
            "narrow_access", "small_block", load, evidence, block_bytes=block_bytes, threads=thread_count
        )
    elif load and resources.load_bits and resources.load_bits <= 32 and _has_plain_index(load):
        evidence = Evidence("load_bits", resources.load_bits, "bit")
        yield _create_finding("narrow_access", "unvectorized_load", load, evidence, bits=resources.load_bits)


def _check_special_functions(ops: Sequence[TileOp]) -> Iterator[Finding]:
    savings = {
        op: op.weight * _SAVED_INSTRUCTIONS[name]
        for op in ops
        if op.dtype == "f32" and (name := _get_function_name(op)) in _SAVED_INSTRUCTIONS
    }
    traffic_bytes = sum(op.execution_count * count_bytes(op) for op in ops if op.is_access)
    largest = max(savings, key=savings.__getitem__, default=None)
    if largest and is_saving_significant(sum(savings.values()), traffic_bytes, largest):
        functions = list(dict.fromkeys(map(_get_function_name, savings)))
        yield _create_finding(
            "special_functions", "special_functions", largest, functions=functions, shape=largest.shape
        )


def _get_function_name(op: TileOp) -> str:
    symbol = re.search(r'symbol = "__nv_(\w+)f"', op.text)
    return f"libdevice.{symbol[1]}" if symbol else _LANGUAGE_FUNCTIONS.get(op.name, "")


def _check_reductions(ops: Sequence[TileOp], thread_count: int) -> Iterator[Finding]:
    """Warps divide a block along its first axis, so a reduction along that axis passes through barriers."""
    reductions = [op for op in ops if op.name == "reduce" and op.loop_depth and "axis = 0" in op.text]
    if reductions and thread_count > WARP_SIZE:
        detail = Message("triton.reduction_in_loop", warp_count=thread_count // WARP_SIZE)
        yield Finding("barrier", detail, location=reductions[0].location)


def find_main_load(ops: Sequence[TileOp]) -> TileOp | None:
    """Return the block load with the most traffic."""
    loads = [op for op in ops if op.name == "load_ptr_tko" and op.shape]
    return max(loads, key=lambda op: op.execution_count * count_bytes(op), default=None)


def count_bytes(op: TileOp) -> int:
    bits = re.search(r"\d+", op.dtype)
    return op.element_count * max(int(bits[0]) // 8 if bits else 1, 1)


def _has_plain_index(load: TileOp) -> bool:
    """A lookup through a loaded block of indices cannot be vectorized."""
    return not any(op.is_access and op.shape for op in collect_sources(load.operands[:1]))


def _create_finding(cause: str, macro: str, op: TileOp, *evidence: Evidence, **values: object) -> Finding:
    detail, change = Message(f"triton.{macro}", **values), Message(f"triton.{macro}_fix")
    return Finding(cause, detail, evidence, location=op.location, change=change)
