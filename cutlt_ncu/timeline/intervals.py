"""Unions of time intervals."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from cutlt_ncu.timeline.events import END, START, Integers


@dataclass(frozen=True)
class IntervalSet:
    """Disjoint intervals in ascending order."""

    starts: Integers
    ends: Integers

    @classmethod
    def merge(cls, events: Integers) -> Self:
        """Return the union of the rows of an event table."""
        starts, ends = events[:, START].copy(), events[:, END].copy()
        if (starts[1:] > ends[:-1]).all():  # one stream
            return cls(starts, ends)
        # The union depends only on the sorted starts and the sorted ends.
        starts.sort(kind="stable")
        ends.sort(kind="stable")
        is_first = np.ones(len(starts), bool)
        is_first[1:] = starts[1:] > ends[:-1]
        return cls(starts[is_first], ends[np.roll(is_first, -1)])

    @cached_property
    def durations(self) -> Integers:
        return self.ends - self.starts

    @cached_property
    def cumulative_ns(self) -> Integers:
        return np.cumsum(self.durations)

    @cached_property
    def total_ns(self) -> int:
        return int(self.durations.sum())

    @cached_property
    def gaps(self) -> IntervalSet:
        return IntervalSet(self.ends[:-1], self.starts[1:])

    def clip(self, start: int, end: int) -> IntervalSet:
        if not len(self.starts) or (start <= self.starts[0] and self.ends[-1] <= end):
            return self
        inside = slice(np.searchsorted(self.ends, start, "right"), np.searchsorted(self.starts, end))
        return IntervalSet(np.maximum(self.starts[inside], start), np.minimum(self.ends[inside], end))

    def measure_overlap(self, starts: ArrayLike, ends: ArrayLike) -> Integers:
        """Return the time that this set covers within each interval of `starts` and `ends`."""
        return self._measure_until(np.asarray(ends)) - self._measure_until(np.asarray(starts))

    def _measure_until(self, times: Integers) -> Integers:
        if not len(self.starts) or not len(times):
            return np.zeros_like(times)
        indexes = np.maximum(np.searchsorted(self.starts, times) - 1, 0)
        remainders = np.clip(self.ends[indexes] - times, 0, self.durations[indexes])
        covered: Integers = self.cumulative_ns[indexes] - remainders
        return covered
