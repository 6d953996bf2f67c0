"""The registers that an instruction writes and reads, and the instructions that produce a register."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import lru_cache

from cutlt_ncu.sass.control_flow import ControlFlow
from cutlt_ncu.sass.parser import Instruction

_REGISTER = re.compile(r"(?<![\w.$])(desc\[)?(U?[RP])(\d+)(\.64)?")
_PREDICATE_OPERAND = re.compile(r"U?P[\dT]")
_REGISTER_OPERAND = re.compile(r"U?R(?:\d+|Z)\b")
_NO_DESTINATION = re.compile(r"(?:BR[AX]U?|JM[PX]|CALL|RET|BAR|WARPSYNC|NANOSLEEP)")
_LOAD_OR_STORE = re.compile(r"U?LD(?!SM)|ST(?!SM)|ATOM|RED(?!UX)")
_DOUBLE_OPCODES = frozenset({"DADD", "DMUL", "DFMA", "DSETP", "DMNMX"})


def count_destinations(instruction: Instruction) -> int:
    """Return how many of the leading operands are written. The rest are sources."""
    operands, opcode = instruction.operands, instruction.base_opcode
    if not operands or _NO_DESTINATION.fullmatch(opcode):
        return 0
    if opcode in ("VOTE", "VOTEU"):
        return len(operands) - 1
    if _PREDICATE_OPERAND.fullmatch(operands[0]):  # `ISETP P0, PT, ...` and `SHFL PT, R2, ...`
        return 1 if opcode == "FCHK" or len(operands) == 1 or "[" in operands[1] else 2
    if not _REGISTER_OPERAND.match(operands[0]):
        return int(operands[0] in ("PR", "UPR"))
    count = 1
    while count < len(operands) - 1 and _PREDICATE_OPERAND.fullmatch(operands[count]):
        count += 1  # a carry: `IADD3 R2, P0, ...`
    return count


def get_operand_registers(instruction: Instruction, position: int) -> tuple[str, ...]:
    """Return the registers of one operand: ("R4", "R5") for a 64-bit `R4`. RZ and PT are left out."""
    operand = instruction.operands[position]
    width = 1 if "[" in operand else _count_operand_registers(instruction, position)
    if operand in ("PR", "UPR"):
        return tuple(f"{operand[:-1]}{number}" for number in range(7))
    return tuple(
        f"{kind}{int(number) + offset}"
        for descriptor, kind, number, wide in _REGISTER.findall(operand)
        for offset in range(1 if kind.endswith("P") else 2 if wide or descriptor else width)
    )


def get_written_registers(instruction: Instruction) -> tuple[str, ...]:
    return _split_registers(instruction.opcode, instruction.operands)[0]


def get_read_registers(instruction: Instruction) -> tuple[str, ...]:
    """Return the registers of the source operands, then the guard predicate."""
    registers = _split_registers(instruction.opcode, instruction.operands)[1]
    guard = (instruction.predicate or "PT").lstrip("!")
    return registers if guard.endswith("T") else (*registers, guard)


def get_address_registers(instruction: Instruction) -> tuple[str, ...]:
    """Return the registers of the last `[...]` of the last memory operand, low half first."""
    operand = next((item for item in reversed(instruction.operands) if "[" in item), "")
    return tuple(
        f"{kind}{int(number) + offset}"
        for _, kind, number, wide in _REGISTER.findall(operand.rpartition("[")[2])
        for offset in range(2 if wide else 1)
    )


class Dataflow:
    """The reaching definitions of one kernel, computed on demand."""

    def __init__(self, instructions: Sequence[Instruction], control_flow: ControlFlow) -> None:
        self._instructions, self._blocks = instructions, control_flow.blocks
        self._block_numbers = [number for number, block in enumerate(self._blocks) for _ in block.indices]
        self._predecessors: list[list[int]] = [[] for _ in self._blocks]
        for number, block in enumerate(self._blocks):
            for successor in block.successors:
                self._predecessors[successor].append(number)
        self._writers: dict[int, dict[str, list[int]]] = {}
        self._incoming: dict[tuple[int, str], set[int]] = {}

    def find_producers(self, index: int, register: str) -> tuple[int, ...]:
        """Return, ascending, the instructions whose write to `register` can reach instruction `index`.

        A predicated write does not hide earlier ones. Calls are not followed.
        """
        number, producers = self._block_numbers[index], set[int]()
        if not self._collect_writers(number, register, index, producers):
            producers |= self._find_incoming(number, register)
        return tuple(sorted(producers))

    def _find_incoming(self, number: int, register: str) -> set[int]:
        if (number, register) not in self._incoming:
            producers = self._incoming[number, register] = set()
            pending, visited = list(self._predecessors[number]), set()
            while pending:
                if (block := pending.pop()) not in visited:
                    visited.add(block)
                    if not self._collect_writers(block, register, len(self._instructions), producers):
                        pending += self._predecessors[block]
        return self._incoming[number, register]

    def _collect_writers(self, number: int, register: str, stop: int, producers: set[int]) -> bool:
        """Add the block's last writes before `stop` to `producers`. Return whether one is unconditional."""
        if number not in self._writers:
            self._writers[number] = {}
            for index in self._blocks[number].indices:
                for name in get_written_registers(self._instructions[index]):
                    self._writers[number].setdefault(name, []).append(index)
        for index in reversed(self._writers[number].get(register, ())):
            if index < stop:
                producers.add(index)
                if not self._instructions[index].is_conditional:
                    return True
        return False


@lru_cache(maxsize=1 << 15)
def _split_registers(opcode: str, operands: tuple[str, ...]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    instruction = Instruction(0, opcode, opcode.partition(".")[0], operands)
    count = count_destinations(instruction)
    registers = [get_operand_registers(instruction, position) for position in range(len(operands))]
    return sum(registers[:count], ()), sum(registers[count:], ())


def _count_operand_registers(instruction: Instruction, position: int) -> int:
    opcode, *modifiers = instruction.opcode.split(".")
    if _LOAD_OR_STORE.match(opcode):
        return 2 if "F64" in modifiers else max(instruction.access_bits // 32, 1)
    if opcode in ("LDSM", "STSM"):
        return int(modifiers[-1]) if modifiers[-1:] in (["2"], ["4"]) else 1
    if "WIDE" in modifiers:
        return 2 if position in (0, count_destinations(instruction) + 2) else 1
    if opcode in ("F2F", "I2F", "F2I"):
        types = [modifier for modifier in modifiers if re.fullmatch(r"B?[FSU]\d+", modifier)]
        if opcode == "F2F":
            types = types[position : position + 1]
        else:
            is_float = (opcode == "I2F") == (position == 0)
            types = [name for name in types if ("F" in name) == is_float]
        return 2 if any(name.endswith("64") for name in types) else 1
    if opcode.endswith("MMA"):
        return _count_fragment_registers(opcode, modifiers, position)
    is_wide = opcode in _DOUBLE_OPCODES or "64" in modifiers or (opcode == "FRND" and "F64" in modifiers)
    return 2 if is_wide or (opcode == "CS2R" and "32" not in modifiers) else 1


def _count_fragment_registers(opcode: str, modifiers: list[str], position: int) -> int:
    """Exact for 16-bit, TF32 and 8-bit dense shapes, and for a warpgroup's accumulator."""
    shape, halves = next(iter(modifiers), ""), 1 + (modifiers[1:2] == ["F16"])
    if match := re.fullmatch(r"64x(\d+)x\d+", shape):
        return 4 if position == 1 else int(match[1]) // 2 // halves
    if match := re.fullmatch(r"168(\d+)", shape):
        bits = 32 if "TF32" in modifiers else 16 if opcode == "HMMA" else 8
        a_count = max(int(match[1]) * bits // 64, 2)
        return {1: a_count, 2: a_count // 2}.get(position, 4 // halves)
    return 1
