"""Look up a profile's metrics by their ncu names."""

from __future__ import annotations

__lazy_modules__ = ["difflib"]

import difflib
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from importlib import import_module
from os import PathLike, fspath
from typing import TYPE_CHECKING

from cutlt_ncu.errors import InputError
from cutlt_ncu.hardware.signals import SIGNALS, STALLS
from cutlt_ncu.model import Launch, Message
from cutlt_ncu.model.grouping import group_launches
from cutlt_ncu.model.query import KernelMetrics, MetricRow, QueryResult
from cutlt_ncu.read import load_profile
from cutlt_ncu.read.detail import ReadDetail, use_read_detail
from cutlt_ncu.read.launch_filter import LaunchFilter
from cutlt_ncu.text import format_code_span

if TYPE_CHECKING:
    from pandas import DataFrame

_MAIN_SIGNAL_NAMES = """
    duration sm_count grid_size block_size waves registers static_shared dynamic_shared theoretical_occupancy
    achieved_occupancy limit_registers limit_shared limit_warps limit_blocks sm dram l2 l1 issue lsu fma alu
    fp16 fp64 xu tensor l1_hit_rate l2_hit_rate dram_read_bytes dram_write_bytes dram_rate l2_read_sectors
    l2_write_sectors instructions useful_threads global_loads global_stores shared_loads shared_stores
    local_loads local_stores async_copies tma_loads tma_stores shared_atomics atom_requests red_requests
    load_requests load_sectors store_requests store_sectors load_bytes_per_sector store_bytes_per_sector
    global_sectors global_sectors_ideal shared_wavefronts shared_wavefronts_ideal shared_load_conflicts
    shared_store_conflicts local_load_sectors local_store_sectors eligible_warps warp_cycles
"""
MAIN_SIGNALS = (*_MAIN_SIGNAL_NAMES.split(), *(f"stall_{reason}" for reason in STALLS))
# Added to the denominator of a relative change, so that 0.1% to 0.4% ranks below 20% to 60%.
_PERCENT_FLOOR, _VALUE_FLOOR = 10.0, 1.0


def metrics(
    path: str | PathLike[str],
    *patterns: str,
    kernel: str | None = None,
    launch: int | None = None,
    baseline: str | PathLike[str] | None = None,
    baseline_launch: int | None = None,
) -> DataFrame:
    """Return one row for each kernel and metric whose name matches a regular expression in `patterns`.

    With no pattern, the metrics are the main counters. Values are in base units. `baseline` adds the columns
    `baseline` and `ratio`. `attrs["warnings"]` has the code of each warning. Raises `CutltError` for
    unreadable input, or if no metric matches.
    """
    result = query_metrics(
        path, *patterns, kernel=kernel, launch=launch, baseline=baseline, baseline_launch=baseline_launch
    )
    rows = [
        (each.launch.name, each.launch.index, row.name, row.value, row.unit, row.baseline, row.ratio)
        for each in result.kernels
        for row in each.metrics
    ]
    columns = ["kernel", "launch", "name", "value", "unit", "baseline", "ratio"]
    frame: DataFrame = import_module("pandas").DataFrame(rows, columns=columns)
    frame.attrs["warnings"] = [warning.code for warning in result.warnings]
    return frame[columns[:-2]] if baseline is None and baseline_launch is None else frame


def query_metrics(
    path: str | PathLike[str],
    *patterns: str,
    kernel: str | None = None,
    launch: int | None = None,
    baseline: str | PathLike[str] | None = None,
    baseline_launch: int | None = None,
    counters_only: bool = False,
    meanwhile: Callable[[], object] | None = None,
) -> QueryResult[KernelMetrics]:
    """The dataclass form of `metrics`. `baseline_launch` without `baseline` is a launch of `path`.

    With `counters_only` and no pattern, it omits the rows under ncu's names, whose units take 0.1 s to load.
    """
    compiled = tuple(map(_compile_pattern, patterns))
    if baseline is None and baseline_launch is not None:
        baseline = path
    selected = compiled or (() if counters_only else (_build_main_pattern(),))
    with use_read_detail(ReadDetail(selected, instructions=False)):
        profiles = [load_profile([fspath(path)], kernel=kernel, launch=launch, meanwhile=meanwhile)]
        if baseline is not None:
            profiles.append(load_profile([fspath(baseline)], launch=baseline_launch))
    groups = group_launches(profiles[0].launches)
    candidates = [group.median for profile in profiles[1:] for group in group_launches(profile.launches)]
    notes = [note for profile in profiles for note in profile.notes]
    kernels = []
    for group in groups:
        previous = _select_baseline(group.median, candidates, kernel, is_only_kernel=len(groups) == 1)
        rows = _join_rows(_list_metric_rows, group.median, previous)
        counters = () if patterns else _join_rows(_list_counter_rows, group.median, previous)
        kernels.append(KernelMetrics(group.median, group.count, rows, counters, previous))
    if candidates and (unpaired := sum(each.baseline is None for each in kernels)):
        notes.append(Message("query.no_baseline", count=unpaired))

    names = {name for each in kernels for name in each.launch.metric_names}
    names |= {row.name.partition("[")[0] for each in kernels for row in each.metrics}
    unmatched = {
        each.pattern: _suggest_names(each.pattern, names)
        for each in compiled
        if not any(map(each.search, names))
    }
    if patterns and not any(each.metrics for each in kernels):
        raise InputError(_describe_unmatched(unmatched or dict.fromkeys(patterns, ())))
    notes += [Message("query.no_match", pattern=key, names=value) for key, value in unmatched.items()]
    return QueryResult(
        tuple(kernels),
        tuple(dict.fromkeys(warning for profile in profiles for warning in profile.warnings)),
        tuple(notes),
        tuple(file for profile in profiles for file in profile.files),
    )


def _compile_pattern(pattern: str) -> re.Pattern[str]:
    try:
        return re.compile(pattern, re.IGNORECASE)
    except (re.error, OverflowError, RecursionError) as error:
        raise InputError(
            f"{format_code_span(pattern)} is not a regular expression: {error}.\n"
            "Pass part of a metric's name, such as `dram__bytes`, with a backslash before any ( [ or *."
        ) from error


def _build_main_pattern() -> re.Pattern[str]:
    names = [name for signal in MAIN_SIGNALS for name in SIGNALS[signal].names]
    return re.compile(f"^(?:{'|'.join(map(re.escape, names))})$")


def _list_metric_rows(launch: Launch) -> list[MetricRow]:
    return [MetricRow(*metric) for metric in launch.raw_metrics]


def _list_counter_rows(launch: Launch) -> list[MetricRow]:
    values = launch.metrics
    return [MetricRow(name, values[name], SIGNALS[name].unit) for name in MAIN_SIGNALS if name in values]


def _select_baseline(
    launch: Launch, candidates: Sequence[Launch], kernel: str | None, is_only_kernel: bool
) -> Launch | None:
    """Return the candidate with the same name, else the only one that can be meant."""
    if namesakes := [each for each in candidates if each.name == launch.name]:
        return max(
            namesakes,
            key=lambda each: (
                each.signature == launch.signature,
                each.grid == launch.grid,
                each.block == launch.block,
            ),
        )
    matching = list(filter(LaunchFilter.parse(kernel, None).matches, candidates)) or candidates
    return matching[0] if is_only_kernel and len(matching) == 1 else None


def _join_rows(
    list_rows: Callable[[Launch], list[MetricRow]], launch: Launch, baseline: Launch | None
) -> tuple[MetricRow, ...]:
    """Return the launch's rows; with a baseline, the union of both sides' rows, largest change first."""
    if baseline is None:
        return tuple(list_rows(launch))
    # A details page has one label for a percentage and for a rate.
    rows = {(row.name, row.unit == "%"): row for row in list_rows(launch)}
    for row in list_rows(baseline):
        key = row.name, row.unit == "%"
        rows[key] = replace(rows.get(key) or replace(row, value=None), baseline=row.value)
    return tuple(sorted(rows.values(), key=_measure_change, reverse=True))


def _measure_change(row: MetricRow) -> float:
    if isinstance(row.value, int | float) and isinstance(row.baseline, int | float):
        floor = _PERCENT_FLOOR if row.unit == "%" else _VALUE_FLOOR
        return abs(row.value - row.baseline) / (max(abs(row.value), abs(row.baseline)) + floor)
    return 1e-12 if row.value != row.baseline else 0.0


def _suggest_names(pattern: str, names: Iterable[str]) -> tuple[str, ...]:
    """Return the names that have the most of the pattern's words, allowing for typing errors."""
    words = {name: set(re.findall(r"[a-z\d]+", name.lower())) for name in names if ":" not in name}
    vocabulary = set[str]().union(*words.values())
    variants = [
        {word} if word in vocabulary else set(difflib.get_close_matches(word, vocabulary, cutoff=0.7))
        for word in re.findall(r"[a-z\d]+", pattern.lower())[:12]
    ]
    scores = {name: sum(bool(each & words[name]) for each in variants) for name in words}
    best = sorted(words, key=lambda name: (-scores[name], len(name), name))[:5]
    return tuple(name for name in best if scores[name] and scores[name] >= scores[best[0]] - 1)


def _describe_unmatched(unmatched: dict[str, tuple[str, ...]]) -> str:
    lines = [f"No metric matches {' or '.join(map(format_code_span, unmatched))}."]
    if names := list(dict.fromkeys(name for each in unmatched.values() for name in each))[:8]:
        lines.append(f"Similar names: {', '.join(map(format_code_span, names))}.")
    lines.append("The pattern `.` lists every metric in the file, and `ncu --metrics NAME` collects another.")
    return "\n".join(lines)
