"""Read a cubin: its resources and its instructions."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from cutlt_ncu.errors import HostError
from cutlt_ncu.hardware.architectures import Architecture
from cutlt_ncu.hardware.opcodes import (
    GLOBAL_LOADS,
    OPCODE_CLASSES,
    TMA_LOAD,
    TMA_TENSOR_COPIES,
    get_access_bits,
    get_base_opcode,
)
from cutlt_ncu.model import Resources
from cutlt_ncu.sass.control_flow import build_control_flow
from cutlt_ncu.sass.cubin import list_kernel_symbols
from cutlt_ncu.sass.parser import parse_listing
from cutlt_ncu.toolchain import cuda_tools

ASSUMED_TRIP_COUNT = 32  # the weight of a loop, whose real trip count is unknown at compile time

_MAX_SCALAR_LOADS = 8


@dataclass(frozen=True)
class CubinInstruction:
    opcode: str  # with its modifiers: "LDG.E.128"
    file: str | None
    line: int | None  # approximate: the compiler moves and merges instructions
    in_loop: bool = False

    @property
    def family(self) -> str:
        return get_base_opcode(self.opcode)

    @property
    def bits(self) -> int:
        """The width of a load or store, per thread."""
        return get_access_bits(self.opcode)


@dataclass(frozen=True)
class Binary:
    """The resources and the instructions of a compiled kernel."""

    registers: int
    shared_bytes: int
    stack_bytes: int
    threads: int
    occupancy: float
    occupancy_limit: str
    instructions: tuple[CubinInstruction, ...]

    @cached_property
    def opcodes(self) -> Counter[str]:
        """Static instruction counts by family ("HGMMA", "LDG")."""
        return Counter(instruction.family for instruction in self.instructions)

    @property
    def spill_bytes(self) -> int:
        """Per thread. Excludes a stack that is never loaded from, such as that of `printf`."""
        return self.stack_bytes if self.opcodes["LDL"] else 0

    @property
    def matrix_opcode(self) -> str | None:
        """The most frequent tensor-core instruction."""
        names = (name for name, _ in self.opcodes.most_common())
        return next((name for name in names if name in OPCODE_CLASSES["tensor"]), None)

    @property
    def tensor_cores(self) -> bool:
        return self.matrix_opcode is not None

    @property
    def tma(self) -> bool:
        return not self.opcodes.keys().isdisjoint(TMA_TENSOR_COPIES)

    @property
    def load_bits(self) -> int | None:
        """The width of the global loads with the most traffic; None if all but a few scalars use TMA."""
        loads = [item for item in self.instructions if item.family in GLOBAL_LOADS]
        only_scalars = len(loads) <= _MAX_SCALAR_LOADS and all(item.bits <= 64 for item in loads)
        if not loads or (only_scalars and self.opcodes[TMA_LOAD]):
            return None
        traffic_by_width: Counter[int] = Counter()
        for load in loads:
            traffic_by_width[load.bits] += load.bits * (ASSUMED_TRIP_COUNT if load.in_loop else 1)
        return traffic_by_width.most_common(1)[0][0]

    @property
    def resources(self) -> Resources:
        return Resources(
            registers=self.registers,
            shared_bytes=self.shared_bytes,
            spill_bytes=self.spill_bytes,
            threads=self.threads,
            tensor_cores=self.tensor_cores,
            tma=self.tma,
            load_bits=self.load_bits,
            occupancy=self.occupancy,
            occupancy_limit=self.occupancy_limit,
        )


def read_cubin(cubin: Path, architecture: Architecture) -> Binary:
    symbol = next(iter(list_kernel_symbols(cubin.read_bytes())), None)
    if symbol is None or symbol.max_threads is None:
        raise HostError("The compiler's output does not record the kernel's resources. Upgrade cutlt-ncu.")
    listing = cuda_tools.read_tool_output("nvdisasm", "-g", "-c", "-ndf", cubin)
    parsed = parse_listing(listing)[symbol.name]
    control_flow = build_control_flow(parsed)
    instructions = tuple(
        CubinInstruction(
            item.opcode,
            item.locations[-1].file if item.locations else None,
            item.locations[-1].line if item.locations else None,
            in_loop=control_flow.get_depth(index) > 0,
        )
        for index, item in enumerate(parsed)
        if item.base_opcode != "NOP"
    )
    registers, shared, threads = symbol.registers, symbol.shared_bytes, symbol.max_threads
    occupancy, limit = architecture.compute_occupancy(threads, registers, shared)
    return Binary(registers, shared, symbol.stack_bytes, threads, occupancy, limit, instructions)
