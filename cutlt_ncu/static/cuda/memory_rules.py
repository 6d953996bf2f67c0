"""The rules for memory accesses and synchronization."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import cache
from itertools import pairwise
from math import inf

from cutlt_ncu.hardware.architectures import (
    CACHE_LINE_BYTES,
    MAX_ACCESS_BYTES,
    SECTOR_BYTES,
    WARP_SIZE,
)
from cutlt_ncu.hardware.banks import compute_request_cost
from cutlt_ncu.hardware.opcodes import GLOBAL_ATOMICS
from cutlt_ncu.model import Evidence, Message
from cutlt_ncu.sass.dataflow import get_operand_registers
from cutlt_ncu.sass.patterns import SassPatterns
from cutlt_ncu.static.cuda.code import KernelCode, RankedFinding, WarpAccess

# From lane offsets, the access width and the row pitch, to the padding per row. All are in bytes.
PaddingFinder = Callable[[Sequence[int], int, int], int | None]

_MAX_INSTRUCTIONS_PER_ACCESS = {1: 60, 2: 40, 4: 16}  # by width; above it, the arithmetic dominates
_BARRIER_COST = 20  # in instructions
_MAX_INSTRUCTIONS_PER_BARRIER = 24
_WAVEFRONT_COST = 4  # an SM issues four instructions in the cycle that one wavefront takes


def check_local_memory(code: KernelCode) -> RankedFinding | None:
    loads, indices = code.select_indices("LDL"), code.select_indices("LDL", "STL")
    share = code.sum_weights(indices) / code.instruction_weight
    if not loads or (share < 0.01 and len(indices) < 16):  # `printf` only stores
        return None
    # R1 is the stack pointer: a spill slot is at a constant offset from it.
    operands = [operand for index in indices for operand in code.instructions[index].operands]
    is_array = any(item.startswith("[") and not item.startswith(("[R1]", "[R1+0x")) for item in operands)
    return code.create_finding(
        "register_spill",
        min(6 * share, 0.9),
        ((index, code.weights[index]) for index in indices),
        Message("cuda.local_memory", is_array=is_array, loads=len(loads), stores=len(indices) - len(loads)),
        Evidence("local_instruction_share", 100 * share, "%"),
        change=Message("cuda.local_array_fix") if is_array else None,
    )


def check_coalescing(code: KernelCode) -> RankedFinding | None:
    adjacent, total_sectors, excess = _find_adjacent_accesses(code), 0.0, {}
    for access in code.global_accesses:
        offsets = access.offsets or range(0, access.lane_count * access.width, access.width)
        sectors, lines = (_count_segments(offsets, size) for size in (SECTOR_BYTES, CACHE_LINE_BYTES))
        used_bytes = len(set(offsets)) * access.width
        total_sectors += access.weight * sectors
        is_sparse = 2 * used_bytes <= sectors * SECTOR_BYTES
        is_scattered = sectors >= 8 and lines >= 3 * -(-used_bytes // CACHE_LINE_BYTES)
        if (
            is_sparse
            and is_scattered
            and (access.index not in adjacent or abs(access.stride or 0) > MAX_ACCESS_BYTES)
        ):
            excess[access] = access.weight * (sectors - used_bytes / SECTOR_BYTES)
    wasted = sum(excess.values())
    if wasted < 0.25 * total_sectors or not (severity := _compute_share(code, 2 * wasted, 0.05)):
        return None
    worst = _select_worst_access(code, excess)
    sectors = _count_segments(worst.offsets or (), SECTOR_BYTES)
    stride = None if code.has_runtime_stride(worst) else _find_pitch(worst)
    return code.create_finding(
        "uncoalesced_global",
        severity,
        _list_costs(excess, worst),
        Message(
            "cuda.strided_access",
            is_store=not worst.opcode.startswith("LD"),
            stride=stride,
            width=worst.width,
            sectors=sectors,
            ideal=-(-len(set(worst.offsets or ())) * worst.width // SECTOR_BYTES),
        ),
        Evidence("sectors_per_request", sectors),
        *([Evidence("thread_stride", stride, "byte")] if stride else []),
    )


def check_access_width(code: KernelCode) -> RankedFinding | None:
    accesses = [access for access in code.global_accesses if access.opcode not in GLOBAL_ATOMICS]
    total_weight, adjacent = sum(access.weight for access in accesses), _find_adjacent_accesses(code)
    narrow = {access for access in accesses if access.index in adjacent}
    min_share = 0.1 if narrow else 0.4
    contiguous = [a for a in accesses if a.stride == a.width and a.lane_count >= WARP_SIZE // 2]
    # A stencil's overlapping loads are worth widening only if it also computes one small value per thread.
    if not any(access.opcode == "STG" and access.width < 4 for access in contiguous):
        contiguous = [access for access in contiguous if access.index not in code.stencil_indices]
    candidates = [access for access in contiguous if access.width < 4]
    # 32-bit loads count where they are simple to widen: in an elementwise kernel, or where a thread loads
    # four or more. A transpose is not such a case, and next to broadcast loads the problem is reuse.
    is_elementwise = len(contiguous) == len(code.global_accesses) and not code.shared_accesses
    words = [access for access in contiguous if access.width == 4 and access.opcode != "STG"]
    is_transpose = any(code.instructions[i].base_opcode == "LDS" for i in _find_stored_values(code, "STG"))
    load_weight = sum(access.weight for access in accesses if access.opcode != "STG")
    if not is_transpose and sum(access.weight for access in words) >= 0.6 * load_weight:
        counts = Counter(code.find_location(access.index) for access in words)
        candidates += [
            a for a in words if is_elementwise or counts[code.find_location(a.index)] * a.weight >= 4
        ]
    by_loop = defaultdict(list)
    for access in candidates:
        by_loop[code.control_flow.innermost_loops[access.index]].append(access)
    staged = _find_stored_values(code, "STS")
    for loop, group in by_loop.items():
        budget = sum(access.weight * _MAX_INSTRUCTIONS_PER_ACCESS[access.width] for access in group)
        copies = [access for access in group if access.index in staged or access.opcode == "LDGSTS"]
        if budget >= (code.sum_weights(loop.indices) if loop else code.instruction_weight):
            narrow.update(group)
        elif len(copies) >= 4:
            narrow.update(copies)
    costs = {a: a.weight * (1 - a.width / MAX_ACCESS_BYTES) for a in accesses if a in narrow}
    if not costs or sum(access.weight for access in narrow) < min_share * total_weight:
        return None
    worst = _select_worst_access(code, costs)
    is_store = worst.opcode == "STG"
    return code.create_finding(
        "narrow_access",
        min(3 * sum(costs.values()) / code.total_cost, 0.5),
        _list_costs(costs, worst),
        Message(
            "cuda.narrow_access", is_store=is_store, bits=8 * worst.width, is_adjacent=worst.index in adjacent
        ),
        Evidence("store_bits" if is_store else "load_bits", 8 * worst.width, "bit"),
    )


def check_bank_conflicts(code: KernelCode, find_padding: PaddingFinder | None) -> RankedFinding | None:
    excess, ways, compute_cost = {}, {}, cache(compute_request_cost)  # unrolled code repeats its offsets
    for access in code.shared_accesses:
        if access.offsets:
            cost = compute_cost(access.offsets, access.width, access.opcode == "LDS")
            wavefronts, ideal = cost.wavefronts, cost.ideal_wavefronts
            if wavefronts >= 2 * ideal and not code.has_runtime_stride(access):
                excess[access], ways[access] = access.weight * (wavefronts - ideal), wavefronts // ideal
    if not (severity := _compute_share(code, _WAVEFRONT_COST * sum(excess.values()), 0.2)):
        return None
    worst = _select_worst_access(code, excess)
    pitch = _find_pitch(worst)
    is_tile = pitch > MAX_ACCESS_BYTES
    padding = find_padding(worst.offsets or (), worst.width, pitch) if find_padding and is_tile else None
    return code.create_finding(
        "bank_conflicts",
        severity,
        _list_costs(excess, worst),
        Message(
            "cuda.bank_conflict",
            is_store="ST" in worst.opcode,
            ways=ways[worst],
            stride=pitch,
            width=worst.width,
        ),
        Evidence("conflict_ways", ways[worst]),
        Evidence("thread_stride", pitch, "byte"),
        *([Evidence("padding", padding, "byte")] if padding else []),
        change=Message("cuda.padding_fix", pitch=pitch, padding=padding) if padding else None,
    )


def check_atomics(code: KernelCode) -> RankedFinding | None:
    """Atomics on consecutive addresses, such as the flush of a block's partial results, do not count."""
    costs = {
        access: access.weight
        for access in code.global_accesses
        if access.opcode in GLOBAL_ATOMICS
        and access.lane_count > 2
        and (access.offsets is None or 2 * len(set(access.offsets)) <= access.lane_count)
    }
    weight = sum(costs.values())
    if not costs or weight < 0.2 * sum(access.weight for access in code.global_accesses):
        return None
    if not (severity := _compute_share(code, 4 * WARP_SIZE * weight, 0.1)):
        return None
    worst = _select_worst_access(code, costs)
    depth = code.control_flow.get_depth(worst.index)
    detail = Message("cuda.atomics", count=len(costs), depth=depth, is_shared_address=bool(worst.offsets))
    return code.create_finding(
        "atomics", severity, _list_costs(costs, worst), detail, Evidence("loop_depth", depth)
    )


def check_barriers(code: KernelCode) -> RankedFinding | None:
    """Find barriers with only a short shared-memory step between them: in a loop, or unrolled."""
    barriers = [i for i in code.select_indices("BAR") if code.instructions[i].opcode.startswith("BAR.SYNC")]

    def is_short_step(indices: Sequence[int] | frozenset[int]) -> bool:
        opcodes = Counter(code.instructions[index].base_opcode for index in indices)
        is_short = len(indices) <= _MAX_INSTRUCTIONS_PER_BARRIER * opcodes["BAR"]
        return is_short and bool(opcodes["LDS"] and opcodes["STS"]) and not opcodes["LDG"] + opcodes["SHFL"]

    loops = code.control_flow.innermost_loops
    looped = [index for index in barriers if (loop := loops[index]) and is_short_step(loop.indices)]
    if any(loops[index] for index in barriers):
        reductions = SassPatterns(code.instructions).find_reduction_loops()
        looped += [index for index in barriers if loops[index] in reductions]
    unrolled = [first for first, second in pairwise(barriers) if is_short_step(range(first, second))]
    indices = sorted({*looped, *(unrolled if len(unrolled) >= 4 else ())})
    if not (severity := _compute_share(code, _BARRIER_COST * code.sum_weights(indices), 0.15)):
        return None
    return code.create_finding(
        "barrier",
        severity / 2,
        ((index, code.weights[index]) for index in indices),
        Message("cuda.barriers", count=len(indices), in_loop=bool(looped)),
        Evidence("barriers", len(indices)),
    )


def _find_adjacent_accesses(code: KernelCode) -> set[int]:
    """Return the scalar accesses of one thread that a single vector access could replace."""
    accesses = [
        access
        for access in code.global_accesses
        if access.stride in (2, 3, 4, 6, 8, 16, 32, 64)
        and access.width < access.stride
        and access.width <= 4
        and access.opcode not in GLOBAL_ATOMICS
        and access.index not in code.stencil_indices
    ]
    starts = {(access.opcode, access.offsets, access.start) for access in accesses}
    return {
        access.index
        for access in accesses
        for step in (-access.width, access.width)
        if (access.opcode, access.offsets, access.start + step) in starts
    }


def _find_stored_values(code: KernelCode, opcode: str) -> set[int]:
    """Return the instructions whose result a store with the base `opcode` writes."""
    return {
        producer
        for index in code.select_indices(opcode)
        for register in get_operand_registers(code.instructions[index], 1)
        for producer in code.dataflow.find_producers(index, register)
    }


def _compute_share(code: KernelCode, extra_cost: float, min_share: float) -> float | None:
    share = extra_cost / (code.total_cost + extra_cost)
    return share if share >= min_share else None


def _count_segments(offsets: Sequence[int], size: int) -> int:
    lowest = min(offsets)
    return len({(offset - lowest) // size for offset in offsets})


def _find_pitch(access: WarpAccess) -> int:
    """Return the distance between the runs of consecutive bytes that the lanes access."""
    offsets = sorted(set(access.offsets or ()))
    starts = [
        second for first, second in pairwise([offsets[0] - 2**32, *offsets]) if second - first > access.width
    ]
    return min((second - first for first, second in pairwise(starts)), default=access.width)


def _select_worst_access(code: KernelCode, costs: dict[WarpAccess, float]) -> WarpAccess:
    """Return the costliest access of the costliest source line."""
    by_line: Counter[object] = Counter()
    for access, cost in costs.items():
        by_line[code.find_location(access.index)] += round(100 * cost)
    return max(costs, key=lambda access: (by_line[code.find_location(access.index)], costs[access]))


def _list_costs(costs: dict[WarpAccess, float], worst: WarpAccess) -> list[tuple[int, float]]:
    """Return `costs` by instruction, with the line of `worst` winning any tie."""
    return [(worst.index, inf), *((access.index, cost) for access, cost in costs.items())]
