"""Find a profile's hottest source lines and SASS instructions."""

from __future__ import annotations

__lazy_modules__ = ["cutlt_ncu.sass.hot_code"]

from collections.abc import Callable
from importlib import import_module
from os import PathLike, fspath
from typing import TYPE_CHECKING

from cutlt_ncu.errors import InputError
from cutlt_ncu.model import Location, Message
from cutlt_ncu.model.grouping import LaunchGroup, group_launches
from cutlt_ncu.model.query import HotInstruction, KernelSource, QueryResult
from cutlt_ncu.read import load_profile
from cutlt_ncu.read.detail import ReadDetail, use_read_detail
from cutlt_ncu.read.input_file import format_input_name
from cutlt_ncu.sass.hot_code import HotCode, select_hottest

if TYPE_CHECKING:
    from pandas import DataFrame

DEFAULT_LINE_COUNT, DEFAULT_INSTRUCTION_COUNT = 10, 20
UNLIMITED = 2**31


def source(
    path: str | PathLike[str],
    *,
    kernel: str | None = None,
    launch: int | None = None,
    sass: bool = False,
    top: int | None = None,
    line: int | None = None,
) -> DataFrame:
    """Return one row for each executed source line, hottest first, or with `sass` for each instruction.

    Rows are instructions also with `line`, and for a report without source lines. `top` limits each kernel's
    rows. `attrs["warnings"]` has the code of each warning. Raises `CutltError` for unreadable input, or if it
    has no per-instruction data.
    """
    limit = UNLIMITED if top is None else top
    result = query_source(path, kernel=kernel, launch=launch, sass=sass, top=limit, line=line)
    by_instruction = sass or line is not None or not any(each.lines for each in result.kernels)
    rows = [
        {"kernel": each.launch.name, "launch": each.launch.index, **row}
        for each in result.kernels
        for row in (_build_instruction_rows(each) if by_instruction else _build_line_rows(each))
    ]
    frame: DataFrame = import_module("pandas").DataFrame(rows)
    frame.attrs["warnings"] = [warning.code for warning in result.warnings]
    return frame


def query_source(
    path: str | PathLike[str],
    *,
    kernel: str | None = None,
    launch: int | None = None,
    sass: bool = False,
    top: int | None = None,
    line: int | None = None,
    max_disassembled: int | None = None,
    meanwhile: Callable[[], object] | None = None,
) -> QueryResult[KernelSource]:
    """The dataclass form of `source`. Without `top`, it has the default numbers of lines and instructions.

    Without `line`, only the `max_disassembled` kernels with the most time get instructions.
    """
    if top is not None and top < 1:
        raise InputError(f"top is {top}.\nPass 1 or more.")
    sass = sass or line is not None
    detail = ReadDetail(
        disassemble="always" if sass else "if_no_lines",
        max_disassembled=max_disassembled if line is None else None,
        source_page=True,
    )
    with use_read_detail(detail):
        profile = load_profile([fspath(path)], kernel=kernel, launch=launch, meanwhile=meanwhile)
    groups = [group for group in group_launches(profile.launches) if group.median.instructions]
    if not groups:
        raise InputError(
            f"{format_input_name(fspath(path))} has no per-instruction data.\n"
            "Pass a report from `ncu --set full --import-source yes -o report PROGRAM`, or its export by "
            "`ncu --import REPORT --page source --csv --print-source cuda,sass`. "
            "For source lines, compile with `-lineinfo`."
        )
    kernels = [_build_kernel_source(group, sass, top, line) for group in groups]
    notes = list(profile.notes)
    if line is not None and not (kernels := [each for each in kernels if each.lines]):
        raise InputError(_describe_missing_line(groups, line))
    if not any(each.lines for each in kernels):
        notes.append(Message("query.no_lines"))
    if not any(each.sample_count for each in kernels):
        notes.append(Message("query.no_samples"))
    if (sass or not any(each.lines for each in kernels)) and not any(each.instructions for each in kernels):
        notes.append(Message("query.no_sass"))
    return QueryResult(tuple(kernels), profile.warnings, tuple(notes), profile.files)


def _build_kernel_source(group: LaunchGroup, sass: bool, top: int | None, line: int | None) -> KernelSource:
    code = HotCode(group.median.instructions)
    lines = [each for each in code.list_lines() if line in (None, each.location.line)]
    has_instructions = code.has_sass and (sass or not lines)
    instructions = [
        each
        for each in (code.list_instructions() if has_instructions else ())
        if line is None or (each.record.location and each.record.location.line == line)
    ]
    hot_lines = select_hottest(
        lines,
        top or DEFAULT_LINE_COUNT,
        lambda each: (each.sample_share or 0) if code.sample_count else each.executed or 0,
        lambda each: each.excess_sectors or 0,
        lambda each: each.excess_wavefronts or 0,
    )

    def get_weight(each: HotInstruction) -> float:
        if not code.sample_count:
            return each.record.executed or 0
        return max(each.sample_share or 0, each.caused_share or 0)

    hot_instructions = select_hottest(
        instructions,
        top or DEFAULT_INSTRUCTION_COUNT,
        get_weight,
        lambda each: each.record.memory.excess_sectors if each.record.memory else 0,
        lambda each: each.record.memory.excess_wavefronts if each.record.memory else 0,
    )
    return KernelSource(
        group.median,
        group.count,
        code.sample_count,
        tuple(hot_lines),
        tuple(hot_instructions),
        tuple(code.list_loops()) if has_instructions else (),
        len(lines) - len(hot_lines),
        len(instructions) - len(hot_instructions),
    )


def _describe_missing_line(groups: list[LaunchGroup], line: int) -> str:
    records = [record for group in groups for record in group.median.instructions]
    numbers = {each.location.line for each in records if each.location and (each.executed or each.samples)}
    if not numbers:
        return "--line needs source lines, and the file has none.\nCompile with `-lineinfo`, or use --sass."
    nearest = sorted(sorted(numbers, key=lambda number: abs(number - line))[:5])
    return f"Line {line} has no executed instruction.\nThe nearest that do: {', '.join(map(str, nearest))}."


def _build_line_rows(kernel: KernelSource) -> list[dict[str, object]]:
    return [
        {
            **_build_location_cells(each.location),
            "sample_share": each.sample_share,
            "main_stall": next(iter(each.stalls), None),
            "stalls": dict(each.stalls),
            "executed": each.executed,
            "excess_sectors": each.excess_sectors,
            "excess_wavefronts": each.excess_wavefronts,
        }
        for each in kernel.lines
    ]


def _build_instruction_rows(kernel: KernelSource) -> list[dict[str, object]]:
    return [
        {
            "offset": each.record.offset,
            "sass": each.record.sass,
            **_build_location_cells(each.record.location),
            "loop": each.loop,
            "executed": each.record.executed,
            "sample_share": each.sample_share,
            "main_stall": next(iter(each.stalls), None),
            "stalls": dict(each.stalls),
            "waits_for": each.waits_for and each.waits_for.offset,
            "excess_sectors": memory.excess_sectors if memory and memory.ideal_sectors else None,
            "excess_wavefronts": memory.excess_wavefronts if memory and memory.ideal_wavefronts else None,
        }
        for each in kernel.instructions
        for memory in [each.record.memory]
    ]


def _build_location_cells(location: Location | None) -> dict[str, object]:
    return {key: getattr(location, key, None) for key in ("file", "line", "text")}
