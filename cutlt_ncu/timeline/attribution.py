"""Find the NVTX range or PyTorch operator in which API calls were made."""

from __future__ import annotations

import re
from collections import defaultdict

import numpy as np

from cutlt_ncu.timeline.events import END, LABEL, START, THREAD, Integers, TimelineEvents, compute_durations

# A sample may scan every range, so a fixed count keeps the time linear in the file's size.
SAMPLE_COUNT = 15
# Multiples of the golden ratio cover [0, 1) evenly and do not alias with a loop's period.
_QUANTILES = np.arange(1, SAMPLE_COUNT + 1) * (5**0.5 - 1) / 2 % 1
_EMIT_NVTX_SUFFIX = re.compile(r", (?:op_id|seq|sizes|input_op_ids) = .*", re.DOTALL)


def sample_rows(rows: Integers, weights: Integers) -> Integers:
    cumulative = np.cumsum(weights)
    return rows[np.searchsorted(cumulative, _QUANTILES * cumulative[-1])]


def find_enclosing_range(
    events: TimelineEvents, calls: Integers, weights: Integers | None = None
) -> str | None:
    """Return the most frequent innermost range around `calls`, or around a sample by `weights`.

    Names that differ only in numbers, such as `step 1` and `step 2`, are merged to `step N`.
    """
    names: dict[str, list[str]] = defaultdict(list)
    for call in calls if weights is None else sample_rows(calls, weights):
        enclosing = events.select_enclosing_ranges(call[START], call[END])
        enclosing = enclosing[enclosing[:, THREAD] == call[THREAD]]
        if len(enclosing):
            innermost = enclosing[np.argmin(compute_durations(enclosing))]
            name = _EMIT_NVTX_SUFFIX.sub("", events.range_names[innermost[LABEL]])
            names[re.sub(r"\d+", "N", name)].append(name)
    if not names:
        return None
    pattern = max(names, key=lambda pattern: len(names[pattern]))
    return (names[pattern][0] if len(set(names[pattern])) == 1 else pattern) or None
