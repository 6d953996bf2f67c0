"""Evaluate integer arithmetic for the 32 lanes of a block's first warp, in each loop's first iteration.

A value that is unknown but the same in every lane, such as a kernel parameter, is replaced by a multiple of
`probe`. A result that is the same for two probes does not depend on such values.
"""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Sequence
from itertools import repeat

from cutlt_ncu.hardware.architectures import WARP_SIZE
from cutlt_ncu.sass.dataflow import (
    Dataflow,
    count_destinations,
    get_read_registers,
    get_written_registers,
)
from cutlt_ncu.sass.parser import Instruction

Lanes = tuple[int, ...]  # one unsigned 32-bit value per lane; 0 or 1 for a predicate

_MASK = 0xFFFFFFFF
_MAX_DEPTH = 120  # of the recursion over producers
_ZEROS: Lanes = (0,) * WARP_SIZE
_OPERAND = re.compile(r"([-~!]?)(?:(U?[RP]\d+)|(U?RZ|SRZ)|(U?PT)|(0x[0-9a-f]+)|(c\[.*\]))(?:\.reuse)?")
_BLOCK_SIZE_OFFSETS = {base + 4 * axis: axis for base in (0, 0x360) for axis in range(3)}  # 0x360 from sm_100
_COMPARISONS = {name.upper(): getattr(operator, name) for name in ("lt", "le", "eq", "ne", "gt", "ge")}
_COMBINATIONS = {"AND": operator.and_, "OR": operator.or_, "XOR": operator.xor}
_PER_THREAD_RESULTS = frozenset({"ATOM", "ATOMG", "ATOMS", "LDL", "LDSM", "S2R"})


def convert_to_signed(value: int) -> int:
    return ((value + 0x80000000) & _MASK) - 0x80000000


def compute_offsets(lanes: Sequence[int]) -> tuple[int, ...]:
    """Return each lane's value relative to the first lane's."""
    return tuple([convert_to_signed(value - lanes[0]) for value in lanes])


class WarpEvaluator:
    """Results are None where they depend on per-thread data or on an unsupported instruction."""

    def __init__(
        self, instructions: Sequence[Instruction], dataflow: Dataflow, block: Sequence[int], probe: int
    ) -> None:
        self._instructions, self._dataflow, self._block, self._probe = instructions, dataflow, block, probe
        self._results: dict[tuple[int, str], Lanes | None] = {}
        self._depth = 0

    def evaluate_address(self, index: int, operand: str) -> Lanes | None:
        """Return the low 32 bits of a memory `operand` of instruction `index`: `desc[UR4][R2.64+0x10]`."""
        total, immediate = _ZEROS, 0
        for term in operand.rpartition("[")[2].rstrip("]").split("+"):
            if "0x" in term:
                immediate += int(term, 16)
                continue
            name, _, suffix = term.partition(".")
            if (lanes := self.evaluate_operand(index, name)) is None:
                return None
            if suffix.startswith("X"):
                lanes = tuple([value * int(suffix[1:]) for value in lanes])
            total = lanes if total is _ZEROS else tuple(map(operator.add, total, lanes))
        return tuple([(value + immediate) & _MASK for value in total]) if immediate else total

    def evaluate_operand(self, index: int, operand: str) -> Lanes | None:
        """Return the value of a source `operand` just before instruction `index`."""
        if not (match := _OPERAND.fullmatch(operand)):
            return None
        sign, register, zero, true, immediate, constant = match.groups()
        lanes: Lanes | None
        if register:
            lanes = self._evaluate_register(index, register)
        elif constant:
            lanes = self._read_constant(index, constant, 0)
        else:
            lanes = (0 if zero else 1 if true else int(immediate, 16),) * WARP_SIZE
        if not sign or lanes is None:
            return lanes
        bias = {"-": 0, "~": -1, "!": 1}[sign]
        return tuple([(bias - value) & _MASK for value in lanes])

    def _evaluate_register(self, index: int, register: str) -> Lanes | None:
        producers = [item for item in self._dataflow.find_producers(index, register) if item < index]
        if producers and self._instructions[producers[-1]].predicate == (
            self._instructions[index].predicate or "PT"
        ):
            del producers[:-1]  # the write and the read have the same guard
        result = self._evaluate_result(producers[0], register) if producers else None
        for producer in producers[1:]:
            if result is None or (lanes := self._evaluate_result(producer, register)) is None:
                return None
            predicate = self._instructions[producer].predicate
            if guard := predicate and self.evaluate_operand(producer, predicate):
                result = tuple(
                    [new if on else old for on, new, old in zip(guard, lanes, result, strict=True)]
                )
            elif compute_offsets(lanes) != compute_offsets(result):
                return None
        return result

    def _evaluate_result(self, index: int, register: str) -> Lanes | None:
        if (index, register) not in self._results:
            if self._depth >= _MAX_DEPTH:
                return None
            self._depth += 1
            self._results[index, register] = self._execute_instruction(index, register)
            self._depth -= 1
        return self._results[index, register]

    def _execute_instruction(self, index: int, register: str) -> Lanes | None:
        instruction = self._instructions[index]
        opcode, *modifiers = instruction.opcode.removeprefix("U").split(".")
        sources = list(instruction.operands[count_destinations(instruction) :])
        written = [name for name in get_written_registers(instruction) if ("P" in name) == ("P" in register)]
        position = written.index(register)
        if opcode in ("S2R", "S2UR", "CS2R"):
            return self._read_special_register(sources[0])
        if opcode in ("LDC", "LDCU"):
            return self._read_constant(index, sources[0], position)
        if opcode == "HFMA2" and [name.lstrip("-U") for name in sources[:2]] == ["RZ", "RZ"]:
            return _decode_half_pair(sources[2:])
        if "P" in register:
            function = None if position else _select_predicate_function(opcode, modifiers)
        elif "X" in modifiers or (position and opcode != "IMAD"):
            if not opcode.startswith("LD"):
                return _ZEROS  # the high half of a 64-bit index
            function = None
        elif opcode == "IMAD" and (position or "HI" in modifiers):
            sources[2] = re.sub(r"(?<=R)\d+", lambda number: str(int(number[0]) + 1), sources[2])
            function = _select_high_product(modifiers)
            # The reciprocal of a run-time divisor is a probe value, so a uniform quotient has to be one too.
            producers = self._dataflow.find_producers(index, sources[0].partition(".")[0])
            is_division = "HI" in modifiers and (
                "0x" not in sources[1]
                or any(self._instructions[i].opcode == "IMAD.HI.U32" for i in producers)
            )
            if is_division and (quotient := self._evaluate_opaque_result(index, register)):
                return quotient
        else:
            function = _select_function(opcode, modifiers, len(sources))
        if function is None:
            return self._evaluate_opaque_result(index, register)
        values = []
        for source in sources[: function.__code__.co_argcount]:
            if (lanes := self.evaluate_operand(index, source)) is None:
                return None
            values.append(lanes)
        if len(values) < function.__code__.co_argcount:
            return None
        if all(lanes.count(lanes[0]) == WARP_SIZE for lanes in values):
            return (function(*[lanes[0] for lanes in values]) & _MASK,) * WARP_SIZE
        return tuple(map(operator.and_, map(function, *values), repeat(_MASK)))

    def _evaluate_opaque_result(self, index: int, register: str) -> Lanes | None:
        """Return a probe value if every input is uniform, as the result then is."""
        instruction = self._instructions[index]
        if "P" in register or instruction.base_opcode in _PER_THREAD_RESULTS:
            return None
        is_broadcast = instruction.opcode == "SHFL.IDX" and instruction.operands[3] == "RZ"
        if instruction.base_opcode == "R2UR" or is_broadcast:
            lanes = self.evaluate_operand(index, instruction.operands[2 if is_broadcast else -1])
            return (lanes[0] if lanes else self._probe,) * WARP_SIZE
        for name in get_read_registers(instruction):
            if name.startswith("R"):
                lanes = self._evaluate_register(index, name)
                if lanes is None or lanes.count(lanes[0]) < WARP_SIZE:
                    return None
        return (self._probe,) * WARP_SIZE

    def _read_constant(self, index: int, operand: str, position: int) -> Lanes | None:
        bank, _, address = operand[2:-1].partition("][")
        if not re.fullmatch(r"0x[0-9a-f]+|U?RZ", address):
            lanes = self.evaluate_address(index, operand)
            return (self._probe,) * WARP_SIZE if lanes and len(set(lanes)) == 1 else None
        offset = (int(address, 16) if "x" in address else 0) + 4 * position
        if bank == "0x0" and offset in _BLOCK_SIZE_OFFSETS:
            return (self._block[_BLOCK_SIZE_OFFSETS[offset]],) * WARP_SIZE
        return (self._probe * (1 + offset // 4 % 16),) * WARP_SIZE

    def _read_special_register(self, name: str) -> Lanes | None:
        width, height, _ = self._block
        divisor, modulus = {
            "SR_LANEID": (1, WARP_SIZE),
            "SR_TID.X": (1, width),
            "SR_TID.Y": (width, height),
            "SR_TID.Z": (width * height, WARP_SIZE),
        }.get(name, (0, 0))
        if divisor:
            return tuple(lane // divisor % modulus for lane in range(WARP_SIZE))
        # Block 1 avoids the special cases at an array's edge.
        return None if name.endswith("MASK") else (int(name.startswith("SR_CTAID")),) * WARP_SIZE


def _decode_half_pair(halves: Sequence[str]) -> Lanes | None:
    """Decode a small integer that the compiler loads as two FP16 immediates, the low one subnormal."""
    if len(halves) == 2 and halves[0] == "0" and re.fullmatch(r"0|[\d.]+e-0[5-8]", halves[1]):
        return (round(float(halves[1]) * 2**24),) * WARP_SIZE
    return None


def _select_high_product(modifiers: list[str]) -> Callable[..., int]:
    convert = int if "U32" in modifiers else convert_to_signed
    return lambda a, b, high: (convert(a) * convert(b) >> 32) + high


def _select_predicate_function(opcode: str, modifiers: list[str]) -> Callable[..., int] | None:
    if opcode == "LOP3":
        return lambda a, b, c, table: int(_apply_truth_table(a, b, c, table) & _MASK != 0)
    if opcode != "ISETP" or "EX" in modifiers or modifiers[0] not in _COMPARISONS:
        return None
    compare, combine = _COMPARISONS[modifiers[0]], _COMBINATIONS.get(modifiers[-1], operator.and_)
    bias = 0 if "U32" in modifiers else 0x80000000
    return lambda a, b, other: int(combine(compare(a ^ bias, b ^ bias), other))


def _select_function(opcode: str, modifiers: list[str], source_count: int) -> Callable[..., int] | None:
    extend = convert_to_signed if {"S32", "S64", "SX32"} & set(modifiers) else int
    is_unsigned, result_shift = "U32" in modifiers, 32 * ("HI" in modifiers)
    key = int if is_unsigned else convert_to_signed
    match opcode:
        case "MOV":
            return lambda a: a
        case "IMAD":
            return lambda a, b, c: a * b + c
        case "IADD3":
            return lambda a, b, c: a + b + c
        case "IADD" | "VIADD":
            return lambda a, b: a + b
        case "IABS":
            return lambda a: abs(convert_to_signed(a))
        case "LEA" if not result_shift:
            return lambda a, b, shift: (a << (shift & 31)) + b
        case "LEA" if source_count == 3:
            return lambda a, b, shift: (extend(a) << (shift & 31) >> 32) + b
        case "LEA":
            return lambda a, b, high, shift: ((high << 32 | a) << (shift & 31) >> 32) + b
        case "SHF" if "L" in modifiers:
            return lambda low, shift, high: (high << 32 | low) << min(shift, 63) >> result_shift
        case "SHF":
            return lambda low, shift, high: (extend(high) << 32 | low) >> min(shift, 63) >> result_shift
        case "LOP3":
            return _apply_truth_table
        case "SEL":
            return lambda a, b, condition: a if condition else b
        case "IMNMX" | "VIMNMX" if source_count == 3:
            return lambda a, b, is_minimum: (min if is_minimum else max)(a, b, key=key)
        case "VIADDMNMX":
            return lambda a, b, c, is_minimum: (min if is_minimum else max)(a + b & _MASK, c, key=key)
        case "BREV":
            return lambda a: int(f"{a:032b}"[::-1], 2)
        case "SGXT" if is_unsigned:
            return lambda a, bits: a & ((1 << min(bits, 32)) - 1)
        case "PRMT" if not modifiers:
            return _permute_bytes
    return None


def _apply_truth_table(a: int, b: int, c: int, table: int) -> int:
    if table == 0xC0:
        return a & b
    result = 0
    for row in range(8):
        if table >> row & 1:
            result |= (a if row & 4 else ~a) & (b if row & 2 else ~b) & (c if row & 1 else ~c)
    return result


def _permute_bytes(low: int, selectors: int, high: int) -> int:
    result = 0
    for position in range(4):
        selector = selectors >> 4 * position
        byte = (high << 32 | low) >> 8 * (selector & 7) & 0xFF
        result |= (0xFF * (byte >> 7) if selector & 8 else byte) << 8 * position
    return result
