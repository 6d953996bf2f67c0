"""Compare runs in which every launch was timed: `profile --top`, and timelines."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from dataclasses import replace

from cutlt_ncu.comparison.changes import build_pair
from cutlt_ncu.comparison.conditions import has_changed_launch_count
from cutlt_ncu.comparison.pairing import EntryMatch
from cutlt_ncu.model import Analysis, Comparison, Diagnosis, Pair, Resources
from cutlt_ncu.model.cutile_name import decode_cutile_name
from cutlt_ncu.model.kernel_name import extract_function_name


def has_timing_run(analysis: Analysis) -> bool:
    records = [analysis.run_records.get(entry.file or "") for entry in analysis.kernels]
    return bool(records) and all(record and record.kernels for record in records)


def build_run_entries(analysis: Analysis, other: Analysis, kernel: str | None) -> Iterator[Diagnosis]:
    """One entry per signature of the timing run. It has a grid if `other` profiled that kernel too."""
    other_signatures = {entry.signature for entry in other.kernels}
    for file in dict.fromkeys(entry.file for entry in analysis.kernels):
        # The entries are in descending order of time, so each signature gets its dominant configuration.
        profiled = {entry.signature: entry for entry in reversed(analysis.kernels) if entry.file == file}
        for total in analysis.run_records[file or ""].kernels:
            decoded = decode_cutile_name(total.signature)
            name = decoded.name if decoded else extract_function_name(total.signature)
            is_selected = not kernel or any(re.search(kernel, text) for text in (name, total.signature))
            if not is_selected and total.signature not in profiled:
                continue
            source = profiled.get(total.signature) if total.signature in other_signatures else None
            yield Diagnosis(
                name=name,
                language="cuda",
                file=file,
                measured=True,
                resources=Resources(),
                signature=total.signature,
                grid=source.grid if source else None,
                block=source.block if source else None,
                launches=total.launch_count,
                total_ns=total.total_ns,
            )


def compare_recounted_by_total(comparison: Comparison) -> Comparison:
    """If most kernel time kept its launch count, the iterations are equal, so other counts are the change."""
    pairs = comparison.pairs
    unchanged_ns = sum(p.before.total_ns or 0 for p in pairs if p.before.launches == p.after.launches != 1)
    if 2 * unchanged_ns < sum(pair.before.total_ns or 0 for pair in pairs):
        return comparison
    return replace(
        comparison,
        pairs=tuple(
            build_pair(EntryMatch(p.before, p.after, "signature")) if has_changed_launch_count(p) else p
            for p in pairs
        ),
    )


def get_signatures(pair: Pair) -> tuple[str | None, str | None]:
    return pair.before.signature, pair.after.signature


def list_represented_pairs(pairs: Collection[Pair], before: Analysis, after: Analysis) -> list[Pair]:
    """For each pair of profiled launches that represent equally many timed launches, a pair of those."""

    def build_entry(entry: Diagnosis, analysis: Analysis) -> Diagnosis:
        run_ns = sum(total.total_ns for total in analysis.run_records[entry.file or ""].kernels)
        total_ns = run_ns * (entry.run_share or 0)
        return replace(entry, launches=entry.run_launches, total_ns=total_ns, duration_range_ns=None)

    return [
        build_pair(EntryMatch(build_entry(pair.before, before), build_entry(pair.after, after), pair.match))
        for pair in pairs
        if pair.match == "configuration" and (pair.before.run_launches or 0) == pair.after.run_launches
    ]
