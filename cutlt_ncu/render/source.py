"""The renderer of `source`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from cutlt_ncu.model import Location
from cutlt_ncu.model.query import HotInstruction, HotLine, KernelSource, LoopSummary, QueryResult
from cutlt_ncu.render.environment import format_count, format_number
from cutlt_ncu.render.formats import Json
from cutlt_ncu.render.query import build_query_json, format_code_block, format_file_name, render_query
from cutlt_ncu.text import format_code_span, sanitize_text

FREQUENT_OPCODE_COUNT, MAX_OPCODES = 3, 12
MIN_FOLDED_ROWS, MIN_FOLDED_COPIES = 3, 8
MIN_LOOP_SHARE = 0.05  # from which a loop is listed without any hot instruction
MIN_TRAFFIC_RATIO = 1.05
MIN_SECOND_STALL_SHARE = 0.25
MIN_RELIABLE_SAMPLES = 200


def build_json(result: QueryResult[KernelSource]) -> Json:
    return build_query_json(result, _build_kernel_json)


def _build_kernel_json(kernel: KernelSource) -> Json:
    return {
        "sample_count": kernel.sample_count,
        "lines": list(map(_build_line_json, kernel.lines)),
        "instructions": list(map(_build_instruction_json, kernel.instructions)),
        "loops": [
            {
                "header": loop.header,
                "parent": loop.parent,
                "depth": loop.depth,
                "iterations": loop.iterations,
                "instruction_count": loop.instruction_count,
                "sample_share": _round_share(loop.sample_share),
                "opcodes": dict(loop.opcodes),
            }
            for loop in kernel.loops
        ],
        "omitted_lines": kernel.omitted_lines,
        "omitted_instructions": kernel.omitted_instructions,
    }


def _build_line_json(line: HotLine) -> Json:
    return {
        "file": line.location.file,
        "line": line.location.line,
        "text": line.location.text,
        "sample_share": _round_share(line.sample_share),
        "stalls": {reason: _round_share(share) for reason, share in line.stalls.items()},
        "executed": line.executed,
        "excess_sectors": line.excess_sectors,
        "excess_wavefronts": line.excess_wavefronts,
        "waits_for": line.waits_for and {"file": line.waits_for.file, "line": line.waits_for.line},
    }


def _build_instruction_json(instruction: HotInstruction) -> Json:
    record, memory = instruction.record, instruction.record.memory
    return {
        "offset": record.offset,
        "sass": record.sass,
        "file": record.location and record.location.file,
        "line": record.location and record.location.line,
        "executed": record.executed,
        "thread_executed": record.thread_executed,
        "sample_share": _round_share(instruction.sample_share),
        "stalls": {reason: _round_share(share) for reason, share in instruction.stalls.items()},
        "excess_sectors": memory.excess_sectors if memory and memory.ideal_sectors else None,
        "excess_wavefronts": memory.excess_wavefronts if memory and memory.ideal_wavefronts else None,
        "loop": instruction.loop,
        "waits_for": instruction.waits_for and instruction.waits_for.offset,
        "caused_share": _round_share(instruction.caused_share),
    }


def _round_share(share: float | None) -> float | None:
    return None if share is None else float(f"{share:.8g}")


def render_markdown(result: QueryResult[KernelSource], show_all: bool) -> str:
    return render_query(result, _render_kernel, len(result.kernels) if show_all else 1)


def _render_kernel(kernel: KernelSource) -> list[str]:
    # The kernel's own file is that of its first instruction. The hottest line may be in a header.
    main_file = next((each.location.file for each in kernel.launch.instructions if each.location), None)
    facts = [f"Lines are in {format_code_span(format_file_name(main_file))}."] if main_file else []
    if kernel.lines and not any(line.location.text for line in kernel.lines):
        facts.append("Their text needs `ncu --import-source yes`.")
    if kernel.sample_count:
        caveat = ", too few to be precise" * (kernel.sample_count < MIN_RELIABLE_SAMPLES)
        facts.append(f"Shares are of {format_count(kernel.sample_count)} stall samples{caveat}.")
    blocks = [" ".join(facts)]
    is_one_line = len({line.location.line for line in kernel.lines}) == 1 and not kernel.omitted_lines
    if not kernel.instructions or is_one_line:
        blocks.append(
            format_code_block([row for line in kernel.lines for row in _format_line(line, main_file)])
        )
    if kernel.instructions:
        rows = ["offset share executions line instruction ; stalls"]
        for loop in kernel.loops:
            members = [each for each in kernel.instructions if each.loop == loop.header]
            if members or (not is_one_line and (loop.sample_share or 0) >= MIN_LOOP_SHARE):
                rows += [
                    _format_loop(loop),
                    *_format_instructions(members, main_file, bool(kernel.omitted_instructions)),
                ]
        blocks.append(format_code_block(rows))
    if kernel.omitted_instructions:
        blocks.append("For more instructions: `--top N`, `--all`.")
    elif not kernel.instructions and kernel.lines:
        omitted = f"{kernel.omitted_lines} colder lines: `--top N`. " * bool(kernel.omitted_lines)
        blocks.append(f"{omitted}`--line N` or `--sass` shows instructions and the loads that they wait for.")
    return blocks


def _format_line(line: HotLine, main_file: str | None) -> list[str]:
    facts = [_format_stalls(line.stalls)]
    if line.waits_for and line.waits_for != line.location:
        facts.append(f"waits for line {_format_location(line.waits_for, main_file)}")
    if line.instruction_share is not None:
        facts.append(f"{line.instruction_share:.0%} of instructions")
    facts += [
        _format_excess("sectors", line.excess_sectors, line.sector_ratio),
        _format_excess("wavefronts", line.excess_wavefronts, line.wavefront_ratio),
    ]
    heading = f"{_format_share(line.sample_share)} {_format_location(line.location, main_file)}:"
    details = "; ".join(filter(None, facts))
    if not line.location.text:
        return [f"{heading} {details}"]
    return [f"{heading} {sanitize_text(line.location.text, 100)}", f"      {details}"]


def _format_loop(loop: LoopSummary) -> str:
    title = "Outside loops" if loop.header is None else f"Loop {loop.header:#x}"
    title += "" if loop.parent is None else f" in {loop.parent:#x}"
    facts = [
        "" if loop.sample_share is None else f"{loop.sample_share:.0%} of samples",
        "" if loop.iterations is None else f"{format_number(loop.iterations)} iterations per warp",
        f"{loop.instruction_count} instructions",
    ]
    # The most frequent opcodes, and always those that access memory or synchronize.
    opcodes = [
        f"{count} {sanitize_text(opcode, 16)}"
        for rank, (opcode, count) in enumerate(loop.opcodes.items())
        if rank < FREQUENT_OPCODE_COUNT
        or opcode.startswith(("LDG", "LDS", "LDL", "ST", "BAR", "ATOM", "RED", "UTMA", "MUFU"))
        or "MMA" in opcode
    ]
    return f"\n{title}: {', '.join(filter(None, facts))} ({', '.join(opcodes[:MAX_OPCODES])})"


def _format_instructions(
    instructions: Sequence[HotInstruction], main_file: str | None, fold: bool
) -> Iterator[str]:
    """With `fold`, the first of many copies of an instruction stands for the others."""
    counts = Counter(each.copy_key for each in instructions)
    folded_keys = set()
    for each in instructions:
        if not fold or counts[each.copy_key] < MIN_FOLDED_ROWS or each.copy_count < MIN_FOLDED_COPIES:
            yield _format_instruction(each, main_file)
        elif each.copy_key not in folded_keys:
            folded_keys.add(each.copy_key)
            total = f", {each.copies_share:.0%} in all" if each.copies_share else ""
            yield f"{_format_instruction(each, main_file)} (1 of {each.copy_count} copies{total})"


def _format_instruction(instruction: HotInstruction, main_file: str | None) -> str:
    record, memory = instruction.record, instruction.record.memory
    facts = [_format_stalls(instruction.stalls) if (instruction.sample_share or 0) >= 0.001 else ""]
    if facts[0] and instruction.waits_for:
        facts.append(f"waits for {instruction.waits_for.offset:#x}")
    if (instruction.caused_share or 0) >= 0.005:
        facts.append(f"awaited by {_format_share(instruction.caused_share).strip()}")
    if memory:
        for name, actual, ideal in (
            ("sectors", memory.sectors, memory.ideal_sectors),
            ("wavefronts", memory.wavefronts, memory.ideal_wavefronts),
        ):
            if actual and ideal and actual >= MIN_TRAFFIC_RATIO * ideal:
                facts.append(f"{format_number(actual / ideal)}× ideal {name}")
    if (
        record.executed
        and record.thread_executed is not None
        and record.thread_executed < 24 * record.executed
        and not any(word.startswith(("BRA", "EXIT")) for word in (record.sass or "").split())
    ):
        facts.append(f"{record.thread_executed / record.executed:.0f} threads")
    columns = [
        f"{record.offset:#05x}",
        _format_share(instruction.sample_share),
        "" if record.executed is None else format_count(record.executed),
        _format_location(record.location, main_file) if record.location else "",
        sanitize_text(record.sass or "", 72),
        f"; {', '.join(filter(None, facts))}" if any(facts) else "",
    ]
    return " ".join(filter(None, columns))


def _format_share(share: float | None) -> str:
    return "    -" if share is None else f"{share:5.1%}"


def _format_stalls(stalls: Mapping[str, float]) -> str:
    return ", ".join(
        f"{sanitize_text(reason, 24)} {share:.0%}"
        for rank, (reason, share) in enumerate(stalls.items())
        if rank == 0 or (rank == 1 and share >= MIN_SECOND_STALL_SHARE)
    )


def _format_excess(name: str, excess: int | None, ratio: float | None) -> str:
    if not excess or ratio is None or ratio < MIN_TRAFFIC_RATIO:
        return ""
    return f"{format_count(excess)} excess {name} ({format_number(ratio)}× ideal)"


def _format_location(location: Location, main_file: str | None) -> str:
    return f"{'' if location.file == main_file else format_file_name(location.file) + ':'}{location.line}"
