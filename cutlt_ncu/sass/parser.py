"""Parse SASS text, from a report or from nvdisasm, into instructions."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache

from cutlt_ncu.hardware.opcodes import get_access_bits, get_base_opcode
from cutlt_ncu.model import Location

_INSTRUCTION = re.compile(r"[\s{]*(?:@(!?\w+)\s+)?([A-Z][\w.]*)?\s*([^;}]*)")
_OPERAND = re.compile(r"(?:[^,\[(]+|\[[^\]]*\]|\([^)]*\))+")
_LABEL_REFERENCE = re.compile(r"`\(([^)]+)\)")
_LISTING_LINE = re.compile(
    r"""^(?:
        \s*\.section\s+\.text\.(?P<function>[^,\s]+)
      | \s*//\#\#\ File\ "(?P<file>[^"]*)",\ line\ (?P<line>\d+)
      | (?P<label>[\w.$]+):
      | \s*/\*(?P<offset>[0-9a-f]+)\*/\s+(?P<text>[@{A-Z].*)
    )""",
    re.VERBOSE | re.MULTILINE,
)
_TARGET_OPCODES = frozenset({"BRA", "JMP", "CALL", "CAL"})


@dataclass(frozen=True, slots=True)
class Instruction:
    offset: int  # in bytes, from the start of the kernel
    opcode: str  # with its modifiers: "LDG.E.128"
    base_opcode: str  # "LDG"
    operands: tuple[str, ...]
    predicate: str | None = None  # "P0" or "!P0"
    target: int | None = None  # the offset that a branch or a call transfers to
    # The source line, then the call sites that it was inlined at, innermost first.
    locations: tuple[Location, ...] = ()
    callee: str | None = None  # the symbol that a call names, in a listing

    @property
    def access_bits(self) -> int:
        return get_access_bits(self.opcode)

    @property
    def is_conditional(self) -> bool:
        """A branch also takes a predicate as an operand: `BRA !P1, 0x40`."""
        guarded = self.predicate not in (None, "PT", "UPT")
        return guarded or (self.base_opcode == "BRA" and len(self.operands) > 1)


def parse_instruction(offset: int, text: str, locations: tuple[Location, ...] = ()) -> Instruction:
    """Parse one instruction whose branch target, if any, is an offset: `@!P0 BRA 0x6f0`."""
    return Instruction(offset, *_parse_text(text), locations)


@lru_cache(maxsize=1 << 14)
def _parse_text(text: str) -> tuple[str, str, tuple[str, ...], str | None, int | None]:
    match = _INSTRUCTION.match(text)
    assert match  # every group is optional
    predicate, opcode = match[1], match[2] or ""
    operands = tuple(filter(None, map(str.strip, _OPERAND.findall(match[3]))))
    base_opcode, target = get_base_opcode(opcode), None
    if base_opcode in _TARGET_OPCODES and operands and re.fullmatch(r"0x[0-9a-f]+", operands[-1]):
        target = int(operands[-1], 16)
    return opcode, base_opcode, operands, predicate, target


def parse_listing(listing: str) -> dict[str, tuple[Instruction, ...]]:
    """Parse the output of `nvdisasm -c`, with `-g` or `-gi` for source lines, by mangled function name."""
    sections: dict[str, list[re.Match[str]]] = {}
    current: list[re.Match[str]] = []
    for match in _LISTING_LINE.finditer(listing):
        if match["function"]:
            current = sections.setdefault(match["function"], [])
        else:
            current.append(match)
    return {name: tuple(_parse_section(lines)) for name, lines in sections.items()}


def _parse_section(lines: list[re.Match[str]]) -> Iterator[Instruction]:
    label_offsets: dict[str, str] = {}
    next_offset = None
    for line in reversed(lines):
        next_offset = line["offset"] or next_offset
        if line["label"] and next_offset:
            label_offsets[line["label"]] = hex(int(next_offset, 16))
    locations: tuple[Location, ...] = ()
    pending: list[Location] = []
    for line in lines:
        if line["file"]:
            pending.append(Location(line["file"], int(line["line"])))
        elif line["text"]:
            locations, pending = tuple(pending) or locations, []
            text = line["text"]
            if label := "`" in text and _LABEL_REFERENCE.search(text):
                text = text.replace(label[0], label_offsets.get(label[1], label[0]))
            instruction = parse_instruction(int(line["offset"], 16), text, locations)
            is_call = instruction.base_opcode == "CALL"
            yield replace(instruction, callee=label[1]) if label and is_call else instruction
