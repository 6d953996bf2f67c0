"""A kernel's tile operations, read from the text form of its Tile IR.

Unlike the cubin, Tile IR retains tile shapes, dtypes, loops, and the exact source position of each operation.
"""

from __future__ import annotations

import math
import re
import tempfile
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path

from cutlt_ncu.errors import HostError, InputError
from cutlt_ncu.model import Location
from cutlt_ncu.static.binary import ASSUMED_TRIP_COUNT
from cutlt_ncu.static.locations import create_location
from cutlt_ncu.static.request import LoweredKernel
from cutlt_ncu.static.source import SourcePosition
from cutlt_ncu.toolchain import cuda_tools

_OP = re.compile(r"(?P<indent> +)(?:(?P<results>%[\w%:, ]+) = )?(?P<name>[a-z]\w*)(?P<text>.*)")
_TILE = re.compile(r"\btile<((?:\d+x)*)(?:ptr<)?(\w+)")
_VALUE = re.compile(r"%\w+(?:#\d+)?")
_LOC = re.compile(r"loc\((#loc\d*)\)$")
_LIBRARY_FILE = re.compile(r"/cuda/tile/|/triton/language/")
_CASTS = ("assume", "reshape", "broadcast", "exti", "trunci")


@dataclass(frozen=True, eq=False)
class TileOp:
    """An operation, or a value without a defining operation: a "parameter", or a "carried" loop variable."""

    name: str  # Tile IR's: "mmaf", "load_view_tko"
    text: str = ""  # the rest of its line; for a parameter, its index
    operands: tuple[TileOp, ...] = field(default=(), repr=False)
    shape: tuple[int, ...] = ()  # of its result, or of the tile that it stores
    dtype: str = ""
    loop_depth: int = 0  # the number of enclosing loops
    position: SourcePosition | None = None
    result_index: int = 0  # among the results of its operation

    @property
    def is_access(self) -> bool:
        return re.fullmatch(r"(load|store|atomic)_\w*tko", self.name) is not None

    @property
    def stored_value(self) -> TileOp | None:
        if not self.is_access or self.name.startswith("load"):
            return None
        if "_view" not in self.name:
            return self.operands[1]
        return next((operand for operand in self.operands if operand.shape == self.shape), None)

    @property
    def element_count(self) -> int:
        return math.prod(self.shape)

    @property
    def execution_count(self) -> int:
        """Per block, with an assumed trip count per loop."""
        return int(ASSUMED_TRIP_COUNT**self.loop_depth)

    @property
    def weight(self) -> int:
        """Elements per block. Only ratios of weights are meaningful."""
        return self.element_count * self.execution_count

    @property
    def extents(self) -> tuple[int, ...]:
        """M, N and K for a matrix product; otherwise `shape`."""
        return (*self.shape[-2:], self.operands[0].shape[-1]) if self.name.startswith("mma") else self.shape

    @property
    def location(self) -> Location | None:
        return create_location(self.position) if self.position else None

    @property
    def origin(self) -> TileOp:
        """The operation that produced these values, before broadcasts and integer casts."""
        return self.operands[0].origin if self.name in _CASTS else self

    @property
    def constant(self) -> float | None:
        origin = self.origin
        number = re.match(r" <\w+: (-?\d[\d.e+-]*)>", origin.text) if origin.name == "constant" else None
        return float(number[1]) if number else None


def disassemble_bytecode(kernel: LoweredKernel) -> tuple[TileOp, ...]:
    with tempfile.TemporaryDirectory(prefix="cutlt-ncu-") as directory:
        path = Path(directory, "kernel.bytecode")
        path.write_bytes(kernel.bytecode)
        result = cuda_tools.run_tool("tileirdisasm", "-g", path)
    if result.exit_status:  # it runs the same verifier as tileiras
        reason = re.sub(r"error: (error at offset \d+: )?", "", result.stderr.strip().partition("\n")[0])
        raise InputError(
            f"The compiler rejected {kernel.name}: {reason[:300]}{kernel.definition.format_error_line()}"
        )
    if not (ops := _parse_tile_ir(result.stdout)):
        raise HostError("tileirdisasm printed no operations.\nInstall the release that matches tileiras.")
    return ops


def _parse_tile_ir(text: str) -> tuple[TileOp, ...]:
    lines = text.split("\n")
    aliases = dict(re.findall(r"^(#loc\d*) = (.*)", text, re.MULTILINE))
    values: dict[str, TileOp] = {}
    loop_indents: list[int] = []  # the indentation of each enclosing loop
    ops: list[TileOp] = []
    for line_index, line in enumerate(lines):
        if line.startswith("entry "):
            values = {
                name: TileOp("parameter", str(index)) for index, name in enumerate(_VALUE.findall(line))
            }
        elif line.lstrip().startswith("("):  # the arguments of a reduction's body
            values.update(dict.fromkeys(_VALUE.findall(line), TileOp("carried")))
        elif match := _OP.fullmatch(line):
            name, op_text, indent = match["name"], match["text"], match["indent"]
            loop_indents = [outer for outer in loop_indents if outer < len(indent)]
            # An operation with a body has its location after the closing brace.
            outer_lines = (
                other for other in islice(lines, line_index, None) if not other.startswith(indent + " ")
            )
            alias = next((loc_match[1] for other in outer_lines if (loc_match := _LOC.search(other))), "")
            operands = tuple(values[value] for value in _VALUE.findall(op_text) if value in values)
            op = TileOp(
                name,
                op_text,
                operands,
                *_parse_tile_type(name, op_text),
                len(loop_indents),
                resolve_position(alias, aliases),
            )
            ops.append(op)
            for index, result in enumerate(_VALUE.findall(match["results"] or "")):
                values[result] = replace(op, result_index=index) if index else op
            if multi_result := re.fullmatch(r"(%\w+):(\d+)", match["results"] or ""):
                types = op_text.rpartition("->")[2].split(", ")
                for index in range(int(multi_result[2])):
                    shape, dtype = _parse_tile_type("", types[min(index, len(types) - 1)])
                    values[f"{multi_result[1]}#{index}"] = replace(
                        op, shape=shape, dtype=dtype, result_index=index
                    )
            if name in ("for", "loop"):
                loop_indents.append(len(indent))
                values.update(dict.fromkeys(re.findall(r"(%\w+) in \(", op_text), TileOp("carried")))
                for variable, initial in re.findall(r"(%\w+) = (%[\w#]+)", op_text):
                    initial_value = values.get(initial, TileOp("carried"))
                    values[variable] = TileOp(
                        "carried", "", (initial_value,), initial_value.shape, initial_value.dtype
                    )
    return tuple(ops)


def _parse_tile_type(name: str, text: str) -> tuple[tuple[int, ...], str]:
    types = _TILE.findall(text.rpartition(" : ")[2])
    if not types:
        return (), ""
    uses_first_type = name.startswith(("store", "atomic_red", "offset"))
    extents, dtype = types[0 if uses_first_type else 2 if name.startswith("mma") else -1]
    return tuple(map(int, extents.split("x")[:-1])), dtype


def resolve_position(alias: str, aliases: dict[str, str]) -> SourcePosition | None:
    """Resolve `alias` to its innermost position outside the cuTile and Triton packages."""
    definition = aliases.get(alias, "")
    if match := re.fullmatch(r'loc\("(.*)":(\d+):(\d+)\)', definition):
        escaped = re.sub(rb"\\([0-9A-F]{2})", lambda byte: bytes.fromhex(byte[1].decode()), match[1].encode())
        file = escaped.decode(errors="surrogateescape")
        return None if _LIBRARY_FILE.search(file) else SourcePosition(file, int(match[2]), int(match[3]))
    nested_positions = (resolve_position(name, aliases) for name in re.findall(r"#loc\d*", definition))
    return next(filter(None, nested_positions), None)
