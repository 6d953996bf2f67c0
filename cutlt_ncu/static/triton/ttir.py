"""Read Triton IR into `TileOp`s, under the names of the equivalent Tile IR operations."""

from __future__ import annotations

import re
from dataclasses import replace

from cutlt_ncu.static.tile_ir import TileOp, resolve_position

_OP = re.compile(r'(?P<indent> +)(?:(?P<results>%[^=]+) = )?"?\w+\.(?P<name>[\w.]+)"?(?P<text>.*)')
_VALUE = re.compile(r"%[\w$.-]+(?:#\d+)?")
_TYPE = re.compile(r"tensor<((?:\d+x)*)(?:!tt\.ptr<)?(\w+)")
_NAMES = {
    "load": "load_ptr_tko",
    "store": "store_ptr_tko",
    "atomic_rmw": "atomic_rmw_tko",
    "atomic_cas": "atomic_cas_tko",
    "dot": "mmaf",
    "dot_scaled": "mmaf_scaled",
    "make_range": "iota",
    "get_program_id": "get_tile_block_id",
    "splat": "broadcast",
    "expand_dims": "reshape",
    "extsi": "exti",
    "extui": "exti",
    "while": "loop",
    "condition": "if",
}


def parse_ttir(text: str) -> tuple[TileOp, ...]:
    aliases = dict(re.findall(r"^(#loc\d*) = (.*)", text, re.MULTILINE))
    values: dict[str, TileOp] = {}
    loop_indents: list[int] = []
    ops: list[TileOp] = []
    for match in filter(None, map(_OP.fullmatch, text.split("\n"))):
        name, indent = _NAMES.get(match["name"], match["name"]), len(match["indent"])
        op_text, _, location = match["text"].partition(" loc(")
        if name == "func":
            names = _VALUE.findall(match["text"])
            values = {value: TileOp("parameter", str(index)) for index, value in enumerate(names)}
            continue
        loop_indents = [outer for outer in loop_indents if outer < indent]
        if name in ("for", "loop"):
            for index, (variable, initial) in enumerate(re.findall(r"(%\S+) = (%[^\s,)]+)", op_text)):
                value = values.get(initial, TileOp("carried"))
                is_induction = name == "for" and index == 0
                values[variable] = TileOp(
                    "carried", "", () if is_induction else (value,), value.shape, value.dtype
                )
        operands = tuple(values.get(value, TileOp("carried")) for value in _VALUE.findall(op_text))
        types = _TYPE.findall(op_text.rpartition("->")[2]) or [("", op_text.rpartition(" ")[2])]
        extents, dtype = types[0 if name == "addptr" else -1]
        if name == "constant":
            op_text = re.sub(
                r" (?:dense<)?([^\s>]+).*", rf" <{dtype if dtype.isalnum() else 'i'}: \1>", op_text
            )
        if name == "reduce":  # its location follows its body
            location = text[text.index(match.string) :].partition("\n" + " " * indent + "})")[2]
        alias = re.search(r"#loc\d*", location)
        position = resolve_position(alias[0], aliases) if alias else None
        op = TileOp(
            name,
            op_text,
            operands,
            tuple(map(int, extents.split("x")[:-1])),
            dtype,
            len(loop_indents),
            position,
        )
        ops.append(op)
        for result in _VALUE.findall(match["results"] or ""):
            values[result] = op
            if count := re.search(rf"{re.escape(result)}:(\d+)", match["results"]):
                values |= {
                    f"{result}#{index}": replace(op, result_index=index) for index in range(int(count[1]))
                }
        if name in ("for", "loop"):
            loop_indents.append(indent)
    return tuple(ops)
