"""The input and the output of cuTile's Python front end. Both are pickled between processes."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from cutlt_ncu.static.arguments import ArrayDescriptor
from cutlt_ncu.static.source import SourcePosition

# The name and the array of an entry point's pointer parameter; None for any other parameter.
PointerSlot = tuple[str, ArrayDescriptor] | None


@dataclass(frozen=True)
class CompileRequest:
    """`hints`, `global_constants` and `sources` override the kernel's own, in memory only."""

    args: tuple[Any, ...]
    arch: str
    hints: Mapping[str, int | None] = field(default_factory=dict)
    global_constants: Mapping[str, int] = field(default_factory=dict)
    sources: Mapping[str, str] = field(default_factory=dict)  # source text by file


@dataclass(frozen=True)
class LoweredKernel:
    name: str
    request: CompileRequest  # with named arguments bound to parameters and hints
    definition: SourcePosition
    bytecode: bytes  # Tile IR
    hints: Mapping[str, int | None]  # resolved for the architecture
    parameter_names: tuple[str, ...]
    parameter_constants: Mapping[str, int]  # its integer `ct.Constant` parameters
    global_constants: Mapping[str, int]  # the module-level integers that it reads
    pointer_slots: tuple[PointerSlot, ...]


Frontend = Callable[[CompileRequest], LoweredKernel]
