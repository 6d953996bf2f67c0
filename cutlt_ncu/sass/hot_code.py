"""Rank a launch's source lines and instructions, and find what their stalled warps wait for."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property

from cutlt_ncu.model.launch import InstructionRecord, Location
from cutlt_ncu.model.query import HotInstruction, HotLine, LoopSummary
from cutlt_ncu.sass.control_flow import ControlFlow, build_control_flow
from cutlt_ncu.sass.dataflow import Dataflow, get_read_registers
from cutlt_ncu.sass.parser import Instruction, parse_instruction

# The opcodes whose results each scoreboard tracks.
_PRODUCER_OPCODES = {
    "long_scoreboard": re.compile(r"LD[GL]?|ATOMG?|TEX|TLD4?|SULD"),
    "short_scoreboard": re.compile(r"LDSM?|LDC?|ATOMS|MUFU|SHFL|S2U?R|[FI]2[FI]|D(?:ADD|MUL|FMA|SETP)"),
}
_MIN_WAIT_SHARE = 0.3  # of a line's or an instruction's samples
_MEMORY_OPCODE = re.compile(r"LD|ST|ATOM|RED")


class HotCode:
    def __init__(self, records: Sequence[InstructionRecord]) -> None:
        self._records = records
        self.sample_count = _sum_known(record.samples for record in records)
        self.has_sass = any(record.sass for record in records)

    def list_lines(self) -> list[HotLine]:
        """Return every line that was executed or sampled, hottest first."""
        indices: dict[Location, list[int]] = defaultdict(list)
        for index, record in enumerate(self._records):
            if record.location and (record.executed or record.samples):
                indices[record.location].append(index)
        executed = sum(record.executed or 0 for record in self._records)
        lines = [self._build_line(location, each, executed) for location, each in indices.items()]
        return sorted(lines, key=lambda line: (-(line.sample_share or 0), -(line.executed or 0)))

    def list_instructions(self) -> list[HotInstruction]:
        """Return every instruction that was executed or sampled, in address order."""
        caused_samples: Counter[int] = Counter()
        for waits in self._waits.values():
            caused_samples.update(waits)
        instructions = []
        for index, record in enumerate(self._records):
            if record.executed or record.samples:
                producer = _select_main_producer(self._waits.get(index, Counter()), record.samples)
                loop = self._control_flow.innermost_loops[index]
                instructions.append(
                    HotInstruction(
                        record,
                        _divide(record.samples, self.sample_count),
                        _compute_stall_shares([record]),
                        self._records[loop.header].offset if loop else None,
                        None if producer is None else self._records[producer],
                        _divide(caused_samples[index], self.sample_count),
                    )
                )
        copies: dict[object, list[HotInstruction]] = defaultdict(list)
        for each in instructions:
            copies[each.copy_key].append(each)
        shares = {
            key: _divide(_sum_known(each.record.samples for each in group), self.sample_count)
            for key, group in copies.items()
        }
        return [
            replace(each, copy_count=len(copies[each.copy_key]), copies_share=shares[each.copy_key])
            for each in instructions
        ]

    def list_loops(self) -> list[LoopSummary]:
        """Return the code outside loops, then every executed loop in address order."""
        members: dict[int | None, list[int]] = defaultdict(list)
        for index, loop in enumerate(self._control_flow.innermost_loops):
            if self._records[index].executed or self._records[index].samples:
                members[loop.header if loop else None].append(index)
        loops = sorted(self._control_flow.loops, key=lambda loop: min(loop.indices))
        summaries = []
        for loop in (None, *loops):
            if not (indices := members[loop.header if loop else None]):
                continue
            enclosing = [each for each in loops if loop and loop.indices < each.indices]
            parent = max(enclosing, key=lambda each: each.depth, default=None)
            opcodes = Counter(_get_opcode_class(self._instructions[index]) for index in indices)
            summaries.append(
                LoopSummary(
                    self._records[loop.header].offset if loop else None,
                    self._records[parent.header].offset if parent else None,
                    loop.depth if loop else 0,
                    _divide(self._records[loop.header].executed, self._records[0].executed) if loop else None,
                    len(indices),
                    _divide(_sum_known(self._records[index].samples for index in indices), self.sample_count),
                    dict(opcodes.most_common()),
                )
            )
        return summaries

    @cached_property
    def _instructions(self) -> list[Instruction]:
        return [parse_instruction(record.offset, record.sass or "") for record in self._records]

    @cached_property
    def _control_flow(self) -> ControlFlow:
        return build_control_flow(self._instructions)

    @cached_property
    def _waits(self) -> dict[int, Counter[int]]:
        """By instruction index, its stall samples by the index of the load or barrier that it waits for."""
        dataflow = Dataflow(self._instructions, self._control_flow) if self.has_sass else None
        waits: dict[int, Counter[int]] = defaultdict(Counter)
        for index, record in enumerate(self._records):
            # A warp that waits at a barrier is sampled at the instruction after it.
            if index and "barrier" in record.stalls and _is_barrier(self._records[index - 1]):
                waits[index][index - 1] += record.stalls["barrier"]
            for reason, opcodes in _PRODUCER_OPCODES.items():
                if dataflow and reason in record.stalls:
                    producers = [
                        producer
                        for register in get_read_registers(self._instructions[index])
                        for producer in dataflow.find_producers(index, register)
                        if opcodes.fullmatch(self._instructions[producer].base_opcode)
                        and self._records[producer].executed != 0
                    ]
                    if producers:  # the most often executed, then the one that was issued last
                        producer = max(
                            producers, key=lambda i: (self._records[i].executed or 0, i < index, i)
                        )
                        waits[index][producer] += record.stalls[reason]
        return waits

    def _build_line(self, location: Location, indices: list[int], total_executed: int) -> HotLine:
        records = [self._records[index] for index in indices]
        samples = _sum_known(record.samples for record in records)
        executed = _sum_known(record.executed for record in records)
        waits: Counter[Location | None] = Counter()
        for index in indices:
            for producer, count in self._waits.get(index, {}).items():
                waits[self._records[producer].location] += count
        accesses = [record.memory for record in records if record.memory]
        sectors = [(each.excess_sectors, each.ideal_sectors) for each in accesses if each.ideal_sectors]
        wavefronts = [
            (each.excess_wavefronts, each.ideal_wavefronts) for each in accesses if each.ideal_wavefronts
        ]
        return HotLine(
            location,
            _divide(samples, self.sample_count),
            _compute_stall_shares(records),
            executed,
            _divide(executed, total_executed),
            _sum_known(excess for excess, _ in sectors),
            _sum_known(excess for excess, _ in wavefronts),
            _compute_traffic_ratio(sectors),
            _compute_traffic_ratio(wavefronts),
            _select_main_producer(waits, samples),
        )


def select_hottest[Item](
    items: Sequence[Item], count: int, get_weight: Callable[[Item], float], *excesses: Callable[[Item], int]
) -> list[Item]:
    """Return `count` of `items`, in their order: the heaviest, and the one with the most of each excess."""
    ranked = sorted(range(len(items)), key=lambda index: get_weight(items[index]), reverse=True)
    worst = [max(ranked, key=lambda index: get_excess(items[index]), default=0) for get_excess in excesses]
    wasteful = [
        index for index, get_excess in zip(worst, excesses, strict=True) if items and get_excess(items[index])
    ]
    selected = list(dict.fromkeys([*ranked[: max(count - len(excesses), 3)], *wasteful, *ranked]))[:count]
    return [items[index] for index in sorted(selected)]


def _is_barrier(record: InstructionRecord) -> bool:
    """Warpgroup waits also stall on `barrier`, so without SASS the source text must name one."""
    if record.sass:
        return re.search(r"\bBAR\b", record.sass) is not None
    return record.location is not None and "sync" in (record.location.text or "")


def _get_opcode_class(instruction: Instruction) -> str:
    """Return the base opcode, with the access width unless it is 32 bits: "LDS.128"."""
    opcode, bits = instruction.base_opcode, instruction.access_bits
    return f"{opcode}.{bits}" if bits != 32 and opcode != "LDSM" and _MEMORY_OPCODE.match(opcode) else opcode


def _compute_stall_shares(records: Sequence[InstructionRecord]) -> dict[str, float]:
    counts: Counter[str] = Counter()
    for record in records:
        counts.update(record.stalls)
    total = counts.total()
    return {reason: count / total for reason, count in counts.most_common()}


def _compute_traffic_ratio(counts: Sequence[tuple[int, int]]) -> float | None:
    return _divide(sum(map(sum, counts)), sum(ideal for _, ideal in counts))


def _select_main_producer[Key](waits: Counter[Key], samples: int | None) -> Key | None:
    return next(
        (key for key, count in waits.most_common(1) if count >= _MIN_WAIT_SHARE * (samples or 0)), None
    )


def _sum_known(values: Iterable[int | None]) -> int | None:
    known = [value for value in values if value is not None]
    return sum(known) if known else None


def _divide(numerator: float | None, denominator: float | None) -> float | None:
    return numerator / denominator if numerator is not None and denominator else None
