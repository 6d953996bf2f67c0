"""SASS opcode classes, and the access width that an opcode's modifiers encode."""

from __future__ import annotations

import re

GLOBAL_LOADS = ("LDG", "LDGSTS")
GLOBAL_STORES = ("STG",)
TMA_LOAD = "UTMALDG"
TMA_STORE = "UTMASTG"
TMA_TENSOR_COPIES = (TMA_LOAD, TMA_STORE, "UTMAREDG")  # those that take a tensor map
GLOBAL_ATOMICS = ("ATOM", "ATOMG", "RED", "REDG")
WARP_LEVEL_MMA = ("HMMA", "IMMA")  # superseded where Architecture.has_async_mma

# Base opcodes by class. The classes overlap.
OPCODE_CLASSES = {
    name: frozenset(opcodes.split())
    for name, opcodes in {
        "index": (
            "IMAD IADD IADD3 VIADD LEA MOV ISETP SEL S2R CS2R ULDC LDC LDCU IABS PLOP3 R2UR S2UR "
            "UIMAD UIADD3 ULEA UMOV UISETP USEL USHF ULOP3 UPLOP3"
        ),
        "branch": "BRA BRX BSSY BSYNC CALL RET BMOV",
        "fma": "FFMA FFMA2 HFMA2 DFMA IDP",
        "fp32": "FFMA FFMA2 FADD FADD2 FMUL FMUL2 FSETP FSEL FMNMX FCHK",
        "fp64": "DADD DMUL DFMA DMMA DSETP",
        "special": "MUFU",
        "tensor": "HMMA IMMA DMMA BMMA QMMA OMMA HGMMA IGMMA QGMMA BGMMA UTCHMMA UTCIMMA UTCQMMA UTCOMMA",
        "tma": " ".join((*TMA_TENSOR_COPIES, "UBLKCP")),
        "global": " ".join((*GLOBAL_LOADS, *GLOBAL_STORES, "LD", "ST")),
        "shared": "LDS STS LDSM STSM",
        "local": "LDL STL",
        "atomic": " ".join((*GLOBAL_ATOMICS, "ATOMS")),
    }.items()
}

# Patterns for the start of an instruction. They also match classes that only a modifier identifies (F2F.F64).
SASS_MATH_PATTERNS = {
    "fp64": r"D(?:ADD|MUL|FMA|SETP|MNMX)\b|\S*\.F64",
    "fma": r"(?:[FD]FMA\w*|HFMA2|IDP\w*)\b(?!\.MMA)",
    "special": r"MUFU\b",
}
PTX_MATH_PATTERNS = {
    "fp64": r"(?!ld|st|mov)\S*\.f64",
    "fma": r"(?:fma|dp[24]a)\.",
    "special": r"(?:ex2|lg2|sin|cos|tanh|rcp|r?sqrt|div)\.\S*f(?:16|32)",
}


def get_base_opcode(opcode: str) -> str:
    """Return `opcode` without modifiers: "LDG" for "LDG.E.128"."""
    return opcode.partition(".")[0]


def get_access_bits(opcode: str) -> int:
    """Return the bits per thread of a load or store: 128 for "LDG.E.128", 32 without a width modifier."""
    match = re.search(r"\.[US]?(8|16|64|128|256)\b", opcode)
    return int(match[1]) if match else 32
