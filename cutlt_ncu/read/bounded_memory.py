"""Map a function that leaks memory: `ncu_report` never frees a launch that it has parsed."""

from __future__ import annotations

__lazy_modules__ = ["resource"]

import os
import resource
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from functools import partial

from cutlt_ncu.process import worker

_MAX_GROWTH_KIB = 48 * 1024
_MAX_PROCESSES, _MIN_ITEMS_PER_PROCESS = 4, 2
_is_divided = ContextVar("is_divided", default=False)  # whether an enclosing map already uses every core


def map_in_bounded_memory[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item]
) -> list[Result]:
    """Map `items` in order. Many items are divided among processes, one for each core."""
    if not worker.can_fork():
        return [function(item) for item in items]
    core_count = 1 if _is_divided.get() else len(os.sched_getaffinity(0))
    process_count = min(core_count, _MAX_PROCESSES, len(items) // _MIN_ITEMS_PER_PROCESS)
    if process_count < 2:
        return _map_serially(function, items)
    # Interleaved, because callers sort the items by cost.
    parts = [items[start::process_count] for start in range(process_count)]
    token = _is_divided.set(True)
    try:
        results = _call_concurrently([partial(_map_serially, function, part) for part in parts])
    finally:
        _is_divided.reset(token)
    return [results[index % process_count][index // process_count] for index in range(len(items))]


def _call_concurrently[Result](jobs: Sequence[Callable[[], Result]]) -> list[Result]:
    """Call the last job in this process, and each other one in a fork."""
    if len(jobs) == 1:
        return [jobs[0]()]
    others: list[Result] = []
    first = worker.call_isolated(jobs[0], lambda: others.extend(_call_concurrently(jobs[1:])))
    return [first, *others]


def _map_serially[Item, Result](function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Map `items` in this process until its peak RSS grows, and the remainder in short-lived forks."""
    results = _map_until_rss_limit(function, items, 0)
    while len(results) < len(items):
        remaining = items[len(results) :]
        if not worker.can_fork():  # NVIDIA's disassembler has started its threads
            return results + [function(item) for item in remaining]
        results += worker.call_isolated(partial(_map_until_rss_limit, function, remaining, _MAX_GROWTH_KIB))
    return results


def _map_until_rss_limit[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], max_growth_kib: int
) -> list[Result]:
    """Growth is measured from after the first item, which also loads the state shared by all items."""
    results: list[Result] = []
    limit_kib = None
    for item in items:
        results.append(function(item))
        peak_kib = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        limit_kib = limit_kib or peak_kib + max_growth_kib
        if peak_kib > limit_kib:
            break
    return results
