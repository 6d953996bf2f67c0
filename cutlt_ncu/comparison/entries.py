"""Times, identity and aggregation of the entries of an analysis."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import PureWindowsPath

from cutlt_ncu.model import Diagnosis, Dim3

Configuration = tuple[str, Dim3 | None, Dim3 | None]


def get_configuration(entry: Diagnosis) -> Configuration:
    return entry.signature or entry.name, entry.grid, entry.block


def get_file_name(entry: Diagnosis) -> str:
    return PureWindowsPath(entry.file or "").name  # splits at both kinds of slash


def count_launches(entry: Diagnosis) -> int:
    return entry.launches or 1


def get_mean_ns(entry: Diagnosis) -> float | None:
    """The mean launch time, or None if a launch of `entry` has no duration."""
    if not entry.total_ns:
        return None
    mean_ns = entry.total_ns / count_launches(entry)
    # `total_ns` omits untimed launches, which puts the mean below the minimum.
    return None if entry.duration_range_ns and mean_ns < 0.999 * entry.duration_range_ns[0] else mean_ns


def sum_total_ns(entries: Sequence[Diagnosis]) -> float | None:
    """The time of all launches of `entries`, or None if one has no duration."""
    if any(get_mean_ns(entry) is None for entry in entries):
        return None
    return sum(entry.total_ns or 0 for entry in entries)


def merge_entries(entries: Sequence[Diagnosis]) -> Diagnosis:
    """The entry with the largest total time, with the launch count and times of all `entries`."""
    if len(entries) == 1:
        return entries[0]
    bounds = [bound for entry in entries for bound in entry.duration_range_ns or ()]
    return replace(
        max(entries, key=lambda entry: entry.total_ns or 0),
        launches=sum(map(count_launches, entries)),
        total_ns=sum_total_ns(entries),
        duration_range_ns=(min(bounds), max(bounds)) if bounds else None,
    )


def get_display_name(entry: Diagnosis) -> str:
    """The signature of a template, whose instantiations share one name; otherwise the name."""
    if "<" in entry.name or "<" not in (entry.signature or ""):  # a timeline's name identifies the operation
        return entry.name
    return (entry.signature or "").removeprefix("void ")


def label_entries(entries: Sequence[Diagnosis]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(get_display_name, entries)))
