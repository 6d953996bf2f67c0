"""One kernel's SASS, with the execution weights and the memory accesses that the rules read."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from cutlt_ncu.hardware.architectures import WARP_SIZE, Architecture
from cutlt_ncu.hardware.opcodes import GLOBAL_ATOMICS, OPCODE_CLASSES
from cutlt_ncu.model import Evidence, Finding, Location, Message
from cutlt_ncu.sass.control_flow import build_control_flow
from cutlt_ncu.sass.dataflow import Dataflow
from cutlt_ncu.sass.lanes import WarpEvaluator, compute_offsets
from cutlt_ncu.sass.parser import Instruction

LOOP_WEIGHT = 16  # the assumed trip count of each loop
_SINGLE_LANE_WEIGHT = 1 / 8  # such code usually runs in one warp of the block
# An H100 issues about 9 instructions per thread in the time that DRAM moves one byte. This is lower
# because some of the bytes come from a cache.
_INSTRUCTIONS_PER_BYTE = 4
_PROBES = (4096, 5136)
_ALL_LANES = (1 << WARP_SIZE) - 1
_SLOW_PATH = re.compile(r"slowpath|mediumpath|div_\w*f64|(?:div|rem)_[su]64")
_LIBRARY_FILE = re.compile(
    r"/(?:targets/[^/]+|cuda[^/]*|cu\d+|bin/\.\.)/+include/|^/usr/(?:include|lib)/|/triton/language/"
)


@dataclass(frozen=True)
class WarpAccess:
    """A load, store or atomic of one warp."""

    index: int
    opcode: str  # without modifiers
    width: int  # bytes per lane
    weight: float
    lane_count: int  # active lanes
    start: int  # the first active lane's address
    offsets: tuple[int, ...] | None  # of the active lanes, from `start`; None if they depend on data
    stride: int | None  # the most frequent difference between consecutive offsets


@dataclass(frozen=True)
class RankedFinding:
    finding: Finding
    severity: float  # the share of the kernel's estimated cost that the fix removes


class KernelCode:
    def __init__(
        self, instructions: Sequence[Instruction], architecture: Architecture, block: Sequence[int]
    ) -> None:
        self.instructions, self.architecture = instructions, architecture
        self.control_flow = build_control_flow(instructions)
        self.dataflow = Dataflow(instructions, self.control_flow)
        self._evaluator, self._second_evaluator = (
            WarpEvaluator(instructions, self.dataflow, block, probe) for probe in _PROBES
        )
        self._indices_by_opcode: dict[str, list[int]] = defaultdict(list)
        for index, instruction in enumerate(instructions):
            self._indices_by_opcode[instruction.base_opcode].append(index)
        self._lane_masks = [0] * len(instructions)
        self.weights = self._compute_weights()  # estimated executions per thread; 0 on a slow path
        self.instruction_weight = max(sum(self.weights), 1)

    def select_indices(self, *opcodes: str) -> list[int]:
        """Return the instructions with one of the base `opcodes`, except those of slow paths."""
        return sorted(i for name in opcodes for i in self._indices_by_opcode.get(name, ()) if self.weights[i])

    def sum_weights(self, indices: Iterable[int]) -> float:
        return sum(self.weights[index] for index in indices)

    @cached_property
    def global_accesses(self) -> list[WarpAccess]:
        return [self._trace_access(i) for i in self.select_indices("LDG", "STG", "LDGSTS", *GLOBAL_ATOMICS)]

    @cached_property
    def shared_accesses(self) -> list[WarpAccess]:
        return [self._trace_access(index) for index in self.select_indices(*OPCODE_CLASSES["shared"])]

    @cached_property
    def stencil_indices(self) -> frozenset[int]:
        """The loads of an element that an adjacent lane loads with another instruction."""
        loads = [a for a in self.global_accesses + self.shared_accesses if a.stride and "LD" in a.opcode]
        starts = {(access.opcode, access.offsets, access.start) for access in loads}
        return frozenset(
            access.index
            for access in loads
            for step in (-1, 1)
            if (access.opcode, access.offsets, access.start + step * (access.stride or 0)) in starts
        )

    @cached_property
    def memory_cost(self) -> float:
        """The time of the global memory traffic, in instructions per thread."""
        # The blocks of a matrix product share their tiles, so most of its loads hit in L2.
        reuse = 4 if self.select_indices(*OPCODE_CLASSES["tensor"]) else 1
        return _INSTRUCTIONS_PER_BYTE / reuse * sum(
            access.weight * access.width * (len(set(access.offsets)) if access.offsets else WARP_SIZE)
            for access in self.global_accesses
            if access.index not in self.stencil_indices
        ) / WARP_SIZE  # fmt: skip

    @property
    def total_cost(self) -> float:
        return max(self.instruction_weight, self.memory_cost)

    def estimate_saving(self, removed_weight: float) -> float:
        """Return the share of `total_cost` that is saved without `removed_weight` instructions."""
        return 1 - max(self.instruction_weight - removed_weight, self.memory_cost) / self.total_cost

    def has_runtime_stride(self, access: WarpAccess) -> bool:
        """Whether the distance between lanes depends on a value such as a kernel parameter."""
        return self._trace_access(access.index, self._second_evaluator).offsets != access.offsets

    def find_location(self, index: int) -> Location | None:
        """Return the innermost source line that is not in a toolkit or system header."""
        locations = self.instructions[index].locations
        user_locations = (item for item in locations if not _LIBRARY_FILE.search(item.file))
        return next(user_locations, locations[-1] if locations else None)

    def create_finding(
        self,
        cause: str,
        severity: float,
        costs: Iterable[tuple[int, float]],
        detail: Message,
        *evidence: Evidence,
        change: Message | None = None,
    ) -> RankedFinding:
        """Locate a finding at the source line with the highest total of `costs`, given by instruction."""
        by_line: dict[Location, float] = defaultdict(float)
        for index, cost in costs:
            if location := self.find_location(index):
                by_line[location] += cost
        location = max(by_line, key=by_line.__getitem__, default=None)
        other_lines = sorted(item.line for item in by_line if location and item.file == location.file)
        if location and len(other_lines) > 1:
            other_lines.remove(location.line)
            detail = Message("cuda.with_lines", detail=detail, lines=other_lines)
        return RankedFinding(Finding(cause, detail, evidence, location=location, change=change), severity)

    def _trace_access(self, index: int, evaluator: WarpEvaluator | None = None) -> WarpAccess:
        instruction = self.instructions[index]
        operand = next((item for item in reversed(instruction.operands) if "[" in item), "")
        addresses = (evaluator or self._evaluator).evaluate_address(index, operand)
        mask = self._lane_masks[index] or _ALL_LANES
        mask = mask & (self._evaluate_guard(index) or mask) or mask
        is_matrix = instruction.base_opcode in ("LDSM", "STSM")
        if is_matrix:  # eight lanes address the 16-byte rows of each matrix
            mask = (1 << 8 * {"2": 2, "4": 4}.get(instruction.opcode[-1], 1)) - 1
        width = 16 if is_matrix else instruction.access_bits // 8
        start, offsets, stride = 0, None, None
        if addresses:
            if mask != _ALL_LANES:
                addresses = tuple(value for lane, value in enumerate(addresses) if mask >> lane & 1)
            start, offsets = addresses[0], compute_offsets(addresses)
            strides = Counter([second - first for first, second in pairwise(offsets)])
            stride = max(strides, key=strides.__getitem__, default=0)
        weight = self.weights[index]
        return WarpAccess(
            index, instruction.base_opcode, width, weight, mask.bit_count(), start, offsets, stride
        )

    def _evaluate_guard(self, index: int) -> int | None:
        """Return the mask of the lanes that execute instruction `index`, if it is known and divergent."""
        predicate = self.instructions[index].predicate
        lanes = predicate and self._evaluator.evaluate_operand(index, predicate)
        return sum(on << lane for lane, on in enumerate(lanes)) if lanes and len(set(lanes)) > 1 else None

    def _compute_weights(self) -> list[float]:
        """Propagate the active lanes along forward edges, and weigh each block by its loop depth."""
        blocks, instructions = self.control_flow.blocks, self.instructions
        weights, slow_indices = [0.0] * len(instructions), self._find_trigonometric_slow_paths()
        block_by_offset = {instructions[block.indices[0]].offset: n for n, block in enumerate(blocks)}
        masks, scales = defaultdict(int, {0: _ALL_LANES}), defaultdict(float, {0: 1.0})
        for number, block in enumerate(blocks):
            mask, last = masks[number], block.indices[-1]
            weight = scales[number] * LOOP_WEIGHT ** self.control_flow.get_depth(last)
            weight *= _SINGLE_LANE_WEIGHT if mask.bit_count() == 1 else 1
            for index in block.indices:
                instruction = instructions[index]
                if index not in slow_indices and instruction.base_opcode != "NOP":
                    weights[index], self._lane_masks[index] = weight, mask
                if instruction.base_opcode == "CALL" and not _SLOW_PATH.search(instruction.callee or ""):
                    callee = block_by_offset.get(instruction.target or -1, -1)
                    masks[callee], scales[callee] = _ALL_LANES, scales[callee] + weights[index]
            is_branch = instructions[last].base_opcode in ("BRA", "EXIT") and last not in slow_indices
            is_forward = min(block.successors, default=0) > number and len(instructions[last].operands) < 2
            taken = self._evaluate_guard(last) if weight and is_branch and is_forward else None
            successors: Iterable[int] = block.successors
            if instructions[last].base_opcode in ("BRX", "BRXU"):
                successors = range(number + 1, len(blocks))  # the jump table is not in the listing
                successors = [
                    n for n in successors if blocks[n].indices[0] not in self.control_flow.subroutine_indices
                ]
            for successor in successors:
                lanes = mask if taken is None else mask & (~taken if successor == number + 1 else taken)
                masks[successor] |= lanes or mask
                scales[successor] = max(scales[successor], scales[number])
        return weights

    def _find_trigonometric_slow_paths(self) -> set[int]:
        """Return the inlined argument reductions of `sinf`, `cosf` and `tanf`, for arguments above 105615."""
        instructions, indices = self.instructions, set[int]()
        if not any("105615" in instructions[i].operands for i in self._indices_by_opcode.get("FSETP", ())):
            return indices
        for marker in self._indices_by_opcode.get("I2F", ()):
            if instructions[marker].opcode != "I2F.F64.S64":
                continue
            for start in range(marker, max(marker - 250, 0), -1):
                branch = instructions[start]
                if branch.base_opcode == "BRA" and (branch.target or 0) > instructions[marker].offset:
                    block = next(block for block in self.control_flow.blocks if marker in block.indices)
                    indices.update(range(start + 1, block.indices.stop))
                    break
        return indices
