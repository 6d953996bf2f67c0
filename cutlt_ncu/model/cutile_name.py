"""Decode a cuTile kernel's mangled name without importing cuTile.

The name is the function's, then `_K` and a calling convention (`t1`), then one code per parameter:
`matmul_Kt1_A2f16_1v8l0_2t1_p16_Sf32_I128`. Codes start with a capital letter; the lower-case runs
between them are alignment assumptions. Early cuTile releases do not mangle names; only the
report's Tile Statistics section identifies their kernels.
"""

from __future__ import annotations

import re
import struct
from dataclasses import dataclass
from itertools import groupby

Constant = bool | int | float | str | None

_NAME = re.compile(r"(?P<name>\w+)_Kt[0-9]+(?P<codes>(?:_[A-Z]\w*)?)")
_STRING = r"(?:[a-zA-Z0-9]|_[^z])*_z"
_DTYPE = r"[a-z][a-z0-9]*"
_CODE = re.compile(
    rf"""_?(?:
        (?P<list>L(?:g[0-9a-f]+)*i?)?Am?(?P<rank>[0-9]+)(?P<element>{_DTYPE})[a-z0-9_]*
      | (?:S|P[0-9]*)(?P<scalar>{_DTYPE})
      | B(?P<bool>[01])
      | I(?P<int>_?[0-9]{{1,40}})
      | F(?P<float>[0-9a-f]{{16}})
      | (?P<none>Cn_)
      | Cd_(?P<dtype>{_DTYPE})
      | (?:Cs_|Ce_{_STRING}{_STRING})(?P<string>{_STRING})
      | T[0-9]+ | D{_STRING}{_STRING}[0-9]+ | [MR]  # the items of a tuple or dataclass follow as codes
    )""",
    re.VERBOSE,
)
_ESCAPE = re.compile(r"_(_|k|z|[0-9a-f]{2}|u[0-9a-f]{4}|w[0-9a-f]{8})")


@dataclass(frozen=True)
class CutileName:
    name: str
    arguments: str | None  # "3× f16[2-D], f32, 128, 64"; None if there are none, or a code is unknown
    constants: tuple[Constant, ...] = ()  # in order; parameter names are not encoded


def decode_cutile_name(name: str) -> CutileName | None:
    """Return the function name and arguments, or None if `name` is not a mangled cuTile name."""
    match = _NAME.fullmatch(name.strip().partition("(")[0].rstrip(". …"))
    if match is None:
        return None
    arguments: list[str] = []
    constants: list[Constant] = []
    codes, position = match["codes"], 0
    while position < len(codes) and (code := _CODE.match(codes, position)):
        position = code.end()
        if code["element"]:
            arguments.append(f"{'list of ' if code['list'] else ''}{code['element']}[{code['rank']}-D]")
        elif code["scalar"]:
            arguments.append(code["scalar"])
        elif code.lastgroup:
            constants.append(_parse_constant(code.lastgroup, code[code.lastgroup]))
            arguments.append(
                f"{constants[-1]:g}" if code["float"] else _sanitize_constant(str(constants[-1]))
            )
    if position < len(codes) or name.rstrip().endswith((".", "…")):  # unknown code, or truncated by ncu
        return CutileName(match["name"], None)
    return CutileName(match["name"], format_arguments(arguments) or None, tuple(constants))


def format_arguments(arguments: list[str]) -> str:
    """Join arguments for display, collapsing consecutive equal array types."""
    parts: list[str] = []
    for text, run in groupby(arguments):
        count = len(list(run))
        parts += [f"{count}× {text}"] if count > 1 and text.endswith("]") else [text] * count
    return ", ".join(parts)


def _parse_constant(kind: str, text: str) -> Constant:
    match kind:
        case "bool":
            return text == "1"
        case "int":
            return int(text.replace("_", "-"))
        case "float":
            return float(struct.unpack(">d", bytes.fromhex(text))[0])
        case "none":
            return None
        case "string":
            return _ESCAPE.sub(_decode_escape, text)
    return text


def _decode_escape(escape: re.Match[str]) -> str:
    code = escape[1]
    if len(code) == 1:
        return {"_": "_", "k": "K", "z": ""}[code]
    return chr(min(int(code.lstrip("uw"), 16), 0x10FFFF))


def _sanitize_constant(text: str) -> str:
    return "".join(char if char.isprintable() else "?" for char in text[:40])
