"""Code patterns in a kernel's SASS that indicate a cause."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property

from cutlt_ncu.hardware.opcodes import OPCODE_CLASSES
from cutlt_ncu.sass import dataflow
from cutlt_ncu.sass.control_flow import Loop, build_control_flow
from cutlt_ncu.sass.parser import Instruction

_MATH = OPCODE_CLASSES["fma"] | OPCODE_CLASSES["tensor"]
_LONG_LATENCY_LOADS = frozenset({"LDG", "LD", "LDL", "TEX", "TLD", "ATOMG", "ATOM"})
_PARAMETER = re.compile(r"c\[0x0\]\[(0x[0-9a-f]+)\]")
MAX_REDUCTION_STEP_INSTRUCTIONS = 48
MAX_TRACED_INSTRUCTIONS = 64  # per address


class SassPatterns:
    """`counts` are the executions of each instruction. Without them, each loop level counts 16 times."""

    def __init__(self, instructions: Sequence[Instruction], counts: Sequence[int] | None = None) -> None:
        self._instructions = instructions
        self._flow = build_control_flow(instructions)
        self._counts = counts or [16 ** self._flow.get_depth(index) for index in range(len(instructions))]

    @cached_property
    def _dataflow(self) -> dataflow.Dataflow:
        return dataflow.Dataflow(self._instructions, self._flow)

    def _select(self, indices: Iterable[int], opcodes: Iterable[str]) -> list[int]:
        """Return, ascending, the executed instructions of `indices` that have one of the base `opcodes`."""
        names = frozenset(opcodes)
        return sorted(i for i in indices if self._counts[i] and self._instructions[i].base_opcode in names)

    def _sum_counts(self, indices: Iterable[int]) -> int:
        return sum(self._counts[index] for index in indices)

    @cached_property
    def hot_loop(self) -> Loop | None:
        """The outermost loop with the most executed instructions."""
        return max(self._flow.loops, key=lambda loop: self._sum_counts(loop.indices), default=None)

    def compute_fma_per_load(self) -> float | None:
        """Return the hot loop's scalar multiply-adds per load, or None if it lacks either."""
        indices = self.hot_loop.indices if self.hot_loop else ()
        multiply_adds = self._sum_counts(self._select(indices, OPCODE_CLASSES["fma"]))
        loads = self._sum_counts(self._select(indices, ("LDG", "LDS", "LD")))
        return multiply_adds / loads if loads and multiply_adds > 0.1 * loads else None

    def find_reduction_loops(self) -> list[Loop]:
        """Return the short loops that combine shared-memory elements into one, with a barrier per step."""
        loops = []
        for loop in self._flow.loops:
            barriers, stores, loads, global_loads = (
                len(self._select(loop.indices, (name,))) for name in ("BAR", "STS", "LDS", "LDG")
            )
            is_short = len(loop.indices) <= MAX_REDUCTION_STEP_INSTRUCTIONS
            if is_short and barriers == stores == 1 and 1 <= loads <= 2 and not global_loads:
                loops.append(loop)
        return loops

    def find_synchronous_tile_load(self) -> int | None:
        """Return a hot-loop global load that feeds a shared store and a barrier, overlapping no math."""
        indices = self.hot_loop.indices if self.hot_loop else frozenset()
        math, barriers = self._select(indices, _MATH), self._select(indices, ("BAR",))
        for store in self._select(indices, ("STS",))[:16] if math and barriers else ():
            for load in self.find_awaited_loads(store):
                overlapped = self._sum_counts(index for index in math if load < index < store)
                if (
                    load in indices
                    and load < store < barriers[-1]
                    and overlapped < 0.2 * self._sum_counts(math)
                ):
                    return load
        return None

    def find_awaited_loads(self, index: int) -> list[int]:
        """Return the long-latency loads that produce an operand of instruction `index`."""
        producers = {
            producer
            for register in dataflow.get_read_registers(self._instructions[index])
            for producer in self._dataflow.find_producers(index, register)
        }
        return self._select(producers, _LONG_LATENCY_LOADS)

    def find_repeated_pass(self) -> int | None:
        """Return a global load that reads as much of an array as another loop has read already."""
        volumes: dict[frozenset[int], dict[int, int]] = defaultdict(dict)
        for loop in self._flow.loops:
            loads = [i for i in self._select(loop.indices, ("LDG",)) if self._flow.innermost_loops[i] is loop]
            first_loads: dict[frozenset[int], int] = {}
            for load in loads[:32]:
                if pointers := self._find_pointer_parameters(load):
                    first = first_loads.setdefault(pointers, load)
                    volume = self._counts[load] * self._instructions[load].access_bits
                    volumes[pointers][first] = volumes[pointers].get(first, 0) + volume
        largest = max((volume for passes in volumes.values() for volume in passes.values()), default=0)
        for passes in volumes.values():
            if len(full := sorted(load for load, volume in passes.items() if volume >= 0.8 * largest)) > 1:
                return full[1]
        return None

    def _find_pointer_parameters(self, index: int) -> frozenset[int]:
        """Return the 64-bit kernel parameters that the address of load `index` derives from."""
        offsets: set[int] = set()
        registers = dataflow.get_address_registers(self._instructions[index])
        pending, visited = [(index, register) for register in registers], set[int]()
        while pending and len(visited) < MAX_TRACED_INSTRUCTIONS:
            for producer in set(self._dataflow.find_producers(*pending.pop())) - visited:
                visited.add(producer)
                item = self._instructions[producer]
                if item.base_opcode in _LONG_LATENCY_LOADS:
                    return frozenset()  # an indirect access
                if {"64", "X"} & set(item.opcode.split(".")):
                    operands = item.operands
                else:
                    operands = item.operands[-1:] if "WIDE" in item.opcode else ()
                offsets |= {int(match, 16) // 8 for match in _PARAMETER.findall(" ".join(operands))}
                pending += [(producer, name) for name in dataflow.get_read_registers(item) if "R" in name]
        return frozenset(offsets)
