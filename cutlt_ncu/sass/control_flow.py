"""Basic blocks and natural loops of a kernel's instructions."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from cutlt_ncu.sass.parser import Instruction

_JUMPS = frozenset({"BRA", "JMP"})
_INDIRECT_JUMPS = frozenset({"BRX", "BRXU", "JMX"})
_TERMINATORS = _JUMPS | _INDIRECT_JUMPS | {"EXIT", "RET", "KILL"}


@dataclass(frozen=True)
class BasicBlock:
    indices: range  # into the instruction sequence
    successors: tuple[int, ...]  # block indices


@dataclass(frozen=True)
class Loop:
    header: int  # the index of the instruction that each iteration starts at
    indices: frozenset[int]  # its instructions, those of nested loops included
    depth: int  # 1 for an outermost loop


@dataclass(frozen=True)
class ControlFlow:
    blocks: tuple[BasicBlock, ...]
    loops: tuple[Loop, ...]  # an outer loop precedes the loops that it contains
    innermost_loops: tuple[Loop | None, ...]  # by instruction index
    # The instructions that only a CALL reaches, such as the slow path of a division.
    subroutine_indices: frozenset[int]

    def get_depth(self, index: int) -> int:
        loop = self.innermost_loops[index]
        return loop.depth if loop else 0


def build_control_flow(instructions: Sequence[Instruction]) -> ControlFlow:
    index_by_offset: dict[int | None, int] = {item.offset: i for i, item in enumerate(instructions)}
    blocks = _split_blocks(instructions, index_by_offset)
    block_by_start = {block.indices.start: number for number, block in enumerate(blocks)}
    callees = [
        block_by_start[index_by_offset[item.target]]
        for item in instructions
        if item.base_opcode not in _JUMPS and item.target in index_by_offset
    ]
    visited: set[int] = set()
    back_edges = _find_back_edges(blocks, 0, visited) if blocks else []
    kernel_blocks = set(visited)
    for callee in callees:
        back_edges += _find_back_edges(blocks, callee, visited)

    innermost: list[Loop | None] = [None] * len(instructions)
    loops = []
    for header, body in sorted(
        _collect_loop_bodies(blocks, back_edges).items(), key=lambda item: -len(item[1])
    ):
        start = blocks[header].indices.start
        parent = innermost[start]
        indices = frozenset(index for number in body for index in blocks[number].indices)
        loops.append(Loop(start, indices, parent.depth + 1 if parent else 1))
        for index in indices:
            innermost[index] = loops[-1]
    subroutines = frozenset(index for number in visited - kernel_blocks for index in blocks[number].indices)
    return ControlFlow(tuple(blocks), tuple(loops), tuple(innermost), subroutines)


def _split_blocks(
    instructions: Sequence[Instruction], index_by_offset: dict[int | None, int]
) -> list[BasicBlock]:
    boundaries = {0, len(instructions)}
    for index, item in enumerate(instructions):
        if item.base_opcode in _TERMINATORS:
            boundaries.add(index + 1)
        if item.target in index_by_offset:
            boundaries.add(index_by_offset[item.target])
    starts = sorted(boundaries)
    block_by_start = {start: number for number, start in enumerate(starts[:-1])}
    blocks = []
    for start, stop in pairwise(starts):
        last = instructions[stop - 1]
        # An indirect jump's table is not in the listing; its first case usually follows it.
        falls_through = last.is_conditional or last.base_opcode not in _TERMINATORS - _INDIRECT_JUMPS
        successors = [stop] if falls_through and stop < len(instructions) else []
        if last.base_opcode in _JUMPS and last.target in index_by_offset:
            successors.append(index_by_offset[last.target])
        blocks.append(BasicBlock(range(start, stop), tuple(block_by_start[index] for index in successors)))
    return blocks


def _find_back_edges(blocks: Sequence[BasicBlock], entry: int, visited: set[int]) -> list[tuple[int, int]]:
    """Return the (latch, header) edges of a depth-first search from `entry`, which extends `visited`."""
    if entry in visited:
        return []
    visited.add(entry)
    edges, path = [], {entry: iter(blocks[entry].successors)}
    while path:
        number = next(reversed(path))
        successor = next(path[number], None)
        if successor is None:
            del path[number]
        elif successor in path:
            edges.append((number, successor))
        elif successor not in visited:
            visited.add(successor)
            path[successor] = iter(blocks[successor].successors)
    return edges


def _collect_loop_bodies(
    blocks: Sequence[BasicBlock], back_edges: Sequence[tuple[int, int]]
) -> dict[int, set[int]]:
    """Return, by header, the blocks that reach one of its latches without passing through it."""
    predecessors = defaultdict(list)
    for number, block in enumerate(blocks):
        for successor in block.successors:
            predecessors[successor].append(number)
    bodies: dict[int, set[int]] = {}
    for latch, header in back_edges:
        body, pending = {header}, [latch]
        while pending:
            if (number := pending.pop()) not in body:
                body.add(number)
                pending += predecessors[number]
        if header == 0 or 0 not in body:  # else the header does not dominate the latch
            bodies.setdefault(header, set()).update(body)
    return bodies
