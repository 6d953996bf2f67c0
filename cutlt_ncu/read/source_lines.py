"""Sum a launch's per-instruction counters by source line."""

from __future__ import annotations

__lazy_modules__ = ["cutlt_ncu.sass.decoder"]

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache

from cutlt_ncu.hardware.opcodes import PTX_MATH_PATTERNS, SASS_MATH_PATTERNS
from cutlt_ncu.model import Launch, Location
from cutlt_ncu.model.launch import InstructionRecord
from cutlt_ncu.sass.decoder import list_instructions

_TOOLKIT_HEADER = re.compile(
    r"[/\\](?:cuda[^/\\]*|CUDA[/\\]v[\d.]+|targets[/\\][^/\\]+|cu\d+)[/\\](?:bin[/\\]\.\.[/\\]+)?include[/\\]"
    r"|(?:^|[/\\])(?:sm_\d+_\w+|device_\w*functions|cuda_(?:fp|bf)\d+|math_functions|mma)\.h(?:pp)?$"
)


def find_hotspots(launch: Launch, read_ptx_opcodes: Callable[[], Mapping[int, str]]) -> dict[str, Location]:
    """Return `Launch.hotspots`. Arithmetic is located by PTX if the report has it, else by SASS."""
    instructions = launch.instructions
    if not any(record.location for record in instructions):
        return {}
    opcodes = read_ptx_opcodes()
    is_ptx = any(opcodes.values())
    if not is_ptx:
        opcodes = {instruction.offset: instruction.opcode for instruction in list_instructions(launch)}
    sums: dict[str, dict[Location, float]] = defaultdict(lambda: defaultdict(float))
    for record, following in zip(instructions, (*instructions[1:], None), strict=False):
        if record.location:
            kinds = _classify_math_opcode(opcodes.get(record.offset, ""), is_ptx)
            arithmetic = [(kind, record.executed or 0) for kind in kinds]
            for kind, count in (*arithmetic, *_count_hotspot_work(record, following)):
                if count > 0:
                    sums[kind][record.location] += count
    return {kind: _select_hotspot(counts) for kind, counts in sums.items()}


def sum_line_samples(instructions: Sequence[InstructionRecord]) -> tuple[tuple[Location, float], ...]:
    """Return `Launch.line_samples`."""
    sums: dict[Location, int] = defaultdict(int)
    for record in instructions:
        if record.location and record.samples:
            sums[record.location] += record.samples
    total = sum(record.samples or 0 for record in instructions)
    return tuple((location, count / total) for location, count in sums.items())


def _count_hotspot_work(
    record: InstructionRecord, following: InstructionRecord | None
) -> Iterator[tuple[str, int]]:
    """Yield the instruction's count for the keys of HOTSPOTS in hardware/signals.py."""
    executed = record.executed or 0
    yield "instructions", executed
    yield "load_stalls", record.stalls.get("long_scoreboard", 0)
    if following:  # a warp that waits at a barrier is sampled at the instruction after it
        yield "barrier_stalls", following.stalls.get("barrier", 0)
    if record.thread_executed is not None:
        yield "idle_lanes", 32 * executed - record.thread_executed
    if memory := record.memory:
        yield "excess_wavefronts", memory.excess_wavefronts
        yield "excess_sectors", memory.excess_sectors
        if memory.space == "local":
            yield "local", executed
        elif memory.access_type == "atomic":
            yield "atomics", executed
        elif memory.access_type:
            yield "loads", executed if memory.access_type == "load" else 0
            yield "narrow", executed if (memory.bits or 128) < 128 else 0


@cache
def _classify_math_opcode(opcode: str, is_ptx: bool) -> list[str]:
    patterns = PTX_MATH_PATTERNS if is_ptx else SASS_MATH_PATTERNS
    return [kind for kind, pattern in patterns.items() if re.match(pattern, opcode)]


def _select_hotspot(sums: Mapping[Location, float]) -> Location:
    """Return the line with the highest count. Lines that the user cannot edit count one quarter.

    The report API gives only the innermost line of inlined code, not the line that called it.
    Subroutines, such as the slow path of a division, are attributed to the kernel's closing brace.
    """
    uneditable_lines = {line for line in sums if line.text == "}" or _TOOLKIT_HEADER.search(line.file)}
    return max(sums, key=lambda line: sums[line] / (4 if line in uneditable_lines else 1))
