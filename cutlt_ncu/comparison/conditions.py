"""Conditions under which two profiles do not show whether a change is slower."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations
from pathlib import PureWindowsPath
from typing import NamedTuple

from cutlt_ncu.comparison.changes import have_different_gpus
from cutlt_ncu.comparison.entries import (
    count_launches,
    get_configuration,
    get_display_name,
    get_file_name,
    label_entries,
)
from cutlt_ncu.model import Analysis, Comparison, Diagnosis, Message, Pair
from cutlt_ncu.model.comparison import GateCondition

SAMPLED_LAUNCH_COUNT = 2  # `profile` records at most this many launches of a kernel and configuration
MAX_REPLACEMENT_SPEEDUP = 10  # above this, a replacement needs a run record that excludes a crash

_INPUT_ERRORS = ("read.", "timeline.incomplete", "comparison.saved_input_error")  # prefixes of message codes
# `profile` names repeated runs NAME, NAME-2, NAME-3. A longer number is a process ID.
_RUN_NUMBER = re.compile(r"(?P<stem>.*?)(?:-(?P<number>\d{1,3}))?")


class DetectedCondition(NamedTuple):
    condition: GateCondition
    message: Message


def find_input_conditions(
    before: Analysis, after: Analysis, pairs: Sequence[Pair]
) -> Iterator[DetectedCondition]:
    """Conditions that invalidate every time in the comparison."""
    if mismatch := _find_gpu_mismatch(before, after, pairs):
        gpus = [(entry.gpu, entry.metrics.get("sm_count")) for entry in mismatch]
        yield DetectedCondition("different-gpus", Message("comparison.different_gpus", gpus=tuple(gpus)))
    for side, analysis in (("BEFORE", before), ("AFTER", after)):
        errors = [w for w in analysis.warnings if isinstance(w, Message) and w.code.startswith(_INPUT_ERRORS)]
        if errors or not all(record.is_complete for record in analysis.run_records.values()):
            message = Message("comparison.incomplete_input", side=side, cause=next(iter(errors), None))
            yield DetectedCondition("incomplete-input", message)
        if files := _find_repeated_runs(analysis):
            yield DetectedCondition(
                "several-runs", Message("comparison.several_runs", side=side, files=files)
            )


def _find_gpu_mismatch(
    before: Analysis, after: Analysis, pairs: Sequence[Pair]
) -> tuple[Diagnosis, Diagnosis] | None:
    for pair in pairs:
        if not pair.same_gpu:
            return pair.before, pair.after
    old, new = (
        list({(e.gpu, e.metrics.get("sm_count")): e for e in side.kernels}.values())
        for side in (before, after)
    )
    for entry in old:
        if all(have_different_gpus(entry, other) for other in new):
            return entry, new[0]
    return next(((old[0], e) for e in new if all(have_different_gpus(other, e) for other in old)), None)


def _find_repeated_runs(analysis: Analysis) -> tuple[str, ...]:
    """The names of files that are runs of one program, as opposed to its ranks or other programs."""
    signatures: dict[str, set[str | None]] = defaultdict(set)
    for entry in analysis.kernels:
        signatures[entry.file or ""].add(entry.signature)
    numbered: dict[tuple[PureWindowsPath, str], dict[int | None, str]] = defaultdict(dict)
    for path in map(PureWindowsPath, sorted(signatures)):
        if match := _RUN_NUMBER.fullmatch(path.stem):
            number = int(match["number"]) if match["number"] else None
            numbered[path.parent, match["stem"]][number] = path.name
    for names in numbered.values():
        # Ranks count from 0 or 1, and the numbers of a size sweep are not consecutive.
        is_sequence = None in names or any(number and number + 1 in names for number in names)
        if len(names) > 1 and is_sequence and not names.keys() & {0, 1}:
            return tuple(names.values())
    # Each run record stands for one `profile` command.
    for files in combinations(sorted(signatures.keys() & analysis.run_records.keys()), 2):
        if signatures[files[0]] == signatures[files[1]] and not any("rank" in file.lower() for file in files):
            return tuple(PureWindowsPath(file).name for file in files)
    return ()


def has_changed_launch_count(pair: Pair) -> bool:
    return pair.basis == "mean" and count_launches(pair.before) != count_launches(pair.after)


def list_replicas(comparison: Comparison) -> list[Diagnosis]:
    """Unpaired entries whose configuration is paired on another rank or device, on one side only."""
    paired = {get_configuration(pair.before) for pair in comparison.pairs if pair.match == "configuration"}
    old, new = (set(map(get_configuration, side)) for side in (comparison.only_before, comparison.only_after))
    replicated = paired & (old ^ new)
    scopes = {
        (get_file_name(entry), entry.device_id)
        for pair in comparison.pairs
        for entry in (pair.before, pair.after)
    }
    return [
        entry
        for entry in (*comparison.only_before, *comparison.only_after)
        if get_configuration(entry) in replicated and (get_file_name(entry), entry.device_id) not in scopes
    ]


def find_kernel_conditions(comparison: Comparison, after: Analysis) -> Iterator[DetectedCondition]:
    """Conditions that invalidate the total, but not the other pairs."""
    counts = tuple(
        dict.fromkeys(
            (get_display_name(pair.after), count_launches(pair.before), count_launches(pair.after))
            for pair in comparison.pairs
            if has_changed_launch_count(pair)
        )
    )
    if counts:
        yield DetectedCondition("launch-count", Message("comparison.launch_count", counts=counts))
    if replicas := list_replicas(comparison):
        files = tuple(dict.fromkeys((get_file_name(entry), entry.device_id) for entry in replicas))
        yield DetectedCondition("launch-count", Message("comparison.rank_count", files=files))

    removed = [entry for entry in comparison.only_before if entry not in replicas]
    before_files = {entry.file for entry in (*(pair.before for pair in comparison.pairs), *removed)}
    after_files = {entry.file for entry in (*(p.after for p in comparison.pairs), *comparison.only_after)}
    # A failed run's record is an input condition. A timeline's JSON answer stores no record.
    is_run_complete = not after.timeline and all(entry.file in after.run_records for entry in after.kernels)
    removed_ns, added_ns = (sum(e.total_ns or 0 for e in side) for side in (removed, comparison.only_after))
    # New kernels replace the removed ones, but not a whole file. A crashed run may have a new kernel too.
    if comparison.only_after and (is_run_complete or added_ns * MAX_REPLACEMENT_SPEEDUP >= removed_ns):
        paired_files = {pair.before.file for pair in comparison.pairs}
        lacks_file = bool(paired_files) and len(after_files) < len(before_files)
        removed = [entry for entry in removed if lacks_file and entry.file not in paired_files]
    if removed:
        file_names = tuple(dict.fromkeys(map(get_file_name, removed))) if len(before_files) > 1 else ()
        message = Message("comparison.removed_kernels", names=label_entries(removed), files=file_names)
        yield DetectedCondition("removed-kernels", message)


def is_truncated(entry: Diagnosis, analysis: Analysis) -> bool:
    """Whether the program may have launched the configuration of `entry` more often than it was profiled."""
    record = analysis.run_records.get(entry.file or "")
    if record is None or not record.sampled:
        return False
    key = entry.file, entry.device_id, get_configuration(entry)
    siblings = (e for e in analysis.kernels if (e.file, e.device_id, get_configuration(e)) == key)
    return sum(map(count_launches, siblings)) >= SAMPLED_LAUNCH_COUNT
