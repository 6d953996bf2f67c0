"""Decode the 128-bit instructions of sm_70 to sm_12x, as far as control flow and register dataflow need.

NVIDIA's disassembler takes 0.3 s to start, longer than the rest of an answer. This decoder yields the base
opcode, the modifiers that set an operand's width, the guard, the registers, constant-bank addresses and
branch targets. Immediates read 0x0 and predicate operands PT, so its output is never shown to the user.
The encoding is undocumented: tests/sass/test_decoder.py compares it with nvdisasm.
"""

from __future__ import annotations

from functools import lru_cache

from cutlt_ncu.model.launch import Launch
from cutlt_ncu.sass.parser import Instruction, parse_instruction

INSTRUCTION_BYTES = 16
_SUPPORTED_MAJOR_VERSIONS = range(7, 13)

# Opcode numbers (bits 0 to 8, hexadecimal) and names, by operand layout. The letters of a layout are:
# d, the destination; u, a uniform destination; p, a predicate; a, the first source; x, the second of two;
# b and c, the second and third of three; s, stored data; g, a global address; m, a 32-bit address;
# k, a constant's address.
_OPCODES_BY_LAYOUT = {
    "d": "005 CS2R 119 S2R 155 BMOV",
    "dp": "006 VOTE",
    "dx": (
        "002 MOV 013 IABS 045 I2FP 100 FLO 101 BREV 104 F2F 105 F2I 106 I2F 107 FRND 108 MUFU 109 POPC "
        "110 F2F.F64 111 F2I.F64 112 I2F.F64 113 FRND.F64 082 UMOV 0bd UFLO 0be UBREV 0bf UPOPC"
    ),
    "da": "003 P2R 03a MOVM 1a1 MATCH",
    "dax": (
        "007 SEL 008 FSEL 009 FMNMX 00a FSET 017 IMNMX 01a SGXT 01b BMSK 020 FMUL 021 FADD 028 DMUL "
        "030 HADD2 032 HMUL2 033 HSET2 036 VIADD 040 HMNMX2 048 VIMNMX 087 USEL 09a USGXT"
    ),
    "dab": "03e F2FP",
    "dac": "029 DADD",
    "dabc": (
        "010 IADD3 011 LEA 012 LOP3 016 PRMT 019 SHF 023 FFMA 024 IMAD 025 IMAD.WIDE 026 IDP 027 IMAD.HI "
        "02b DFMA 031 HFMA2 035 HFMA2.MMA 039 I2IP 046 VIADDMNMX 049 FFMA2 037 IMMA 03c HMMA 03f DMMA "
        "07a QMMA 090 UIADD3 091 ULEA 092 ULOP3 096 UPRMT 099 USHF 0a4 UIMAD 0a5 UIMAD.WIDE 0a6 UIMAD.HI"
    ),
    "ppax": "00b FSETP 00c ISETP 02a DSETP 034 HSETP2 08c UISETP",
    "pax": "102 FCHK",
    "pda": "189 SHFL",
    "u": "1c3 S2UR",
    "up": "086 VOTEU",
    "ua": "0ca R2UR 1c2 R2UR 1c4 REDUX",
    "uk": "0b9 ULDC 1ac LDCU",
    "dk": "182 LDC",
    "dg": "180 LD 181 LDG",
    "dm": "183 LDL 184 LDS 03b LDSM",
    "gs": "185 ST 186 STG",
    "ms": "187 STL 188 STS",
    "pdgs": "18a ATOM 18b ATOM 1a2 ATOM 1a3 ATOMG 1a8 ATOMG 1a9 ATOMG",
    "dms": "18c ATOMS 18d ATOMS",
    "pd": "160 TEX 161 TEX 166 TLD 167 TLD",
    "": (
        "11d BAR 143 CALL 144 CALL 147 BRA 149 BRX 14d EXIT 150 RET 1f0 HGMMA 1f1 IGMMA 1f3 QGMMA 1ea UTCHMMA"
    ),
}
_OPCODES = {
    int(number, 16): (name, layout)
    for layout, table in _OPCODES_BY_LAYOUT.items()
    for number, name in zip(table.split()[::2], table.split()[1::2], strict=True)
}
# The asynchronous MMAs of sm_100 share one number, so all of them read UTCHMMA.
_BLACKWELL_OPCODES = _OPCODES | {0x035: ("IADD", "dab"), 0x097: ("UIADD3.64", "dabc")}
_BRANCH, _RELATIVE_CALL, _LDCU = 0x147, 0x144, 0x1AC
_ACCESS_SIZES = (".U8", ".S8", ".U16", ".S16", "", ".64", ".128", ".128")
_CARRY_OPCODES = frozenset({"IADD", "IADD3", "IMAD", "IMAD.WIDE", "LEA", "UIADD3", "ULEA", "UIMAD"})
_SCHEDULING_BIT = 105  # the bits from here on are stall counts and scoreboards
_REGISTERS = (*(f"R{number}" for number in range(255)), "RZ")
_UNIFORM_REGISTERS = tuple("URZ" if number in (63, 255) else f"UR{number}" for number in range(256))


def decode_instruction(code: bytes, offset: int, major_version: int) -> Instruction:
    """Decode the instruction at `offset`. The opcode is "" if the table does not list it."""
    encoding = int.from_bytes(code[offset : offset + INSTRUCTION_BYTES], "little")
    opcode, base_opcode, operands, guard = _decode_fields(encoding % (1 << _SCHEDULING_BIT), major_version)
    if encoding & 0x1FF not in (_BRANCH, _RELATIVE_CALL):
        return Instruction(offset, opcode, base_opcode, operands, guard)
    words = (encoding >> 34 & (1 << 47) - 1) - (encoding >> 34 & 1 << 47)
    if major_version >= 9:
        words = words << 8 | encoding >> 16 & 0xFF
    target = offset + INSTRUCTION_BYTES + 4 * words
    # A predicate operand, a uniform one, or the modifier DIV or CONV.
    has_condition = encoding >> 87 & 15 != 7 or encoding >> 91 & 1 or encoding >> 32 & 3
    operands = ("PT", hex(target)) if has_condition and opcode == "BRA" else (hex(target),)
    return Instruction(offset, opcode, base_opcode, operands, guard, target)


def list_instructions(launch: Launch) -> list[Instruction]:
    """Return one instruction per record of `launch`, from its SASS text or its machine code; else none."""
    records = launch.instructions
    if any(record.sass for record in records):
        return [parse_instruction(record.offset, record.sass or "") for record in records]
    major_version, _ = launch.compute_capability or (0, 0)
    if not launch.machine_code or major_version not in _SUPPORTED_MAJOR_VERSIONS:
        return []
    return [decode_instruction(launch.machine_code, record.offset, major_version) for record in records]


@lru_cache(maxsize=1 << 14)
def _decode_fields(word: int, major_version: int) -> tuple[str, str, tuple[str, ...], str | None]:
    name, layout = (_BLACKWELL_OPCODES if major_version >= 10 else _OPCODES).get(word & 0x1FF, ("", ""))
    is_uniform = name.startswith("U")
    registers = _UNIFORM_REGISTERS if is_uniform else _REGISTERS
    operands = tuple([_decode_operand(word, letter, registers) for letter in layout])
    guard = None
    if word >> 12 & 15 != 7:
        guard = f"{'!' * (word >> 15 & 1)}{'U' * is_uniform}P{'0123456T'[word >> 12 & 7]}"
    return _add_modifiers(word, name, layout, major_version), name.partition(".")[0], operands, guard


def _add_modifiers(word: int, name: str, layout: str, major_version: int) -> str:
    match name:
        case "LDSM":
            return f"LDSM.{1 << (word >> 72 & 3)}"
        case "HMMA":
            shape = 8 << (word >> 75 & 1)
            return f"HMMA.168{shape}.F{16 << (word >> 76 & 1)}{'.TF32' * (word >> 83 & 1)}"
        case "IMMA" if word >> 86 & 1:
            return "IMMA.16832"
        case "F2F.F64" | "F2I.F64" | "I2F.F64":  # either side may be the 64-bit one
            source_type, result_type = name[:3].replace("I", "S").split("2")
            return f"{name[:3]}.{result_type}{8 << (word >> 75 & 3)}.{source_type}{8 << (word >> 84 & 3)}"
        case "MOV" | "UMOV" if major_version >= 10 and (word >> 9 & 7 == 2 or word >> 80 & 1):
            return name + ".64"
        case "IADD" if word >> 73 & 1:
            return "IADD.64"
    if layout in ("dg", "dm", "gs", "ms", "dk", "uk"):
        return name + _ACCESS_SIZES[word >> 73 & 7]
    return name + ".X" if word >> 74 & 1 and name in _CARRY_OPCODES else name


def _decode_operand(word: int, letter: str, registers: tuple[str, ...]) -> str:
    # The form says whether bits 32 to 63 hold a register (1), an immediate (2, 4), a constant (3, 5) or a
    # uniform register (6, 7). In forms 2, 3 and 7 they are the third source, and bits 64 to 71 the second.
    form = word >> 9 & 7
    match letter:
        case "d":
            return registers[word >> 16 & 255]
        case "a":
            return registers[word >> 24 & 255]
        case "b" | "c" if (letter == "c") != (form in (2, 3, 7)):
            return registers[word >> 64 & 255]
        case "b" | "c" | "x" if form in (2, 4):
            return "0x0"
        case "b" | "c" | "x" if form not in (3, 5):
            return (registers if form == 1 else _UNIFORM_REGISTERS)[word >> 32 & 255]
        case "b" | "c" | "x" | "k":
            offset = word >> 37 & 0x1FFFF if word & 0x1FF == _LDCU else word >> 38 & 0xFFFF
            return f"c[{word >> 54 & 31:#x}][{offset:#x}]"
        case "u":
            return _UNIFORM_REGISTERS[word >> 16 & 255]
        case "s":
            return registers[word >> 32 & 255]
        case "g":
            # The uniform register of a load is a base address, unless bit 76 makes it a descriptor.
            has_base = word & 0x1FE == 0x180 and word >> 91 & 1 and not word >> 76 & 1
            base = "+" + _UNIFORM_REGISTERS[word >> 32 & 255] if has_base else ""
            return f"[{registers[word >> 24 & 255]}{'.64' * (word >> 90 & 1)}{base}]"
        case "m":
            return f"[{registers[word >> 24 & 255]}]"
    return "PT"
