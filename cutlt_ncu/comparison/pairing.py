"""Match the entries of two analyses, across renames and changed launch configurations."""

from __future__ import annotations

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import NamedTuple

from cutlt_ncu.comparison.entries import (
    count_launches,
    get_configuration,
    get_file_name,
    get_mean_ns,
    merge_entries,
)
from cutlt_ncu.model import Diagnosis
from cutlt_ncu.model.comparison import MatchRule
from cutlt_ncu.model.kernel_name import list_signature_tokens

MIN_NAME_SIMILARITY = 0.5
MAX_RENAME_CANDIDATES = 50  # per side; name similarity is quadratic

# TorchInductor numbers its kernels in generation order, so an unrelated edit renumbers them.
_INDUCTOR_INDEX = re.compile(r"^(triton_[a-z]{3}_fused\w*?)_\d+\b")


class EntryMatch(NamedTuple):
    before: Diagnosis
    after: Diagnosis
    rule: MatchRule


class Matching(NamedTuple):
    matches: list[EntryMatch]
    only_before: list[Diagnosis]
    only_after: list[Diagnosis]


@dataclass(eq=False)
class _Bucket:
    """The entries of one signature and launch configuration within one scope, fastest first."""

    scope: Hashable
    entries: list[Diagnosis]
    merged: Diagnosis


_BucketPairs = list[tuple[_Bucket, _Bucket]]


def match_entries(before: Sequence[Diagnosis], after: Sequence[Diagnosis]) -> Matching:
    """Apply the match rules from the strongest to the weakest. Each takes the entries that are left."""
    before_buckets, after_buckets = _build_buckets(before, after)
    unique_names = _find_unique_names(before_buckets) & _find_unique_names(after_buckets)
    is_single_kernel = len(before_buckets) == len(after_buckets) == 1
    matches: list[EntryMatch] = []

    def accept_pairs(pairs: _BucketPairs, rule: MatchRule) -> None:
        for first, second in pairs:
            matches.extend(_match_bucket_entries(first, second, rule))
        matched = {bucket for pair in pairs for bucket in pair}
        for buckets in (before_buckets, after_buckets):
            buckets[:] = [bucket for bucket in buckets if bucket not in matched]

    key_rules: tuple[tuple[Callable[[_Bucket], Hashable], MatchRule], ...] = (
        (lambda bucket: _normalize_signature(bucket.merged), "signature"),
        # ncu's exports simplify a signature, and nsys demangles it differently.
        (lambda bucket: list_signature_tokens(_normalize_signature(bucket.merged)), "name"),
        # Other integer template arguments or cuTile constants: an autotuned variant.
        (lambda bucket: (bucket.merged.name, re.sub(r"\d+", "0", bucket.merged.signature or "")), "name"),
        # A name that several signatures share (`elementwise_kernel`, `Kernel2`) identifies no kernel.
        (lambda b: b.merged.name if (b.scope, b.merged.name) in unique_names else b, "name"),
    )
    for get_key, rule in key_rules:
        accept_pairs(_pair_by_key(before_buckets, after_buckets, get_key), rule)
    accept_pairs(_pair_by_similar_name(before_buckets, after_buckets), "similar_name")
    if is_single_kernel:
        accept_pairs(list(zip(before_buckets, after_buckets, strict=True)), "only_kernel")
    only_before, only_after = (
        sorted((entry for bucket in buckets for entry in bucket.entries), key=lambda e: -(e.total_ns or 0))
        for buckets in (before_buckets, after_buckets)
    )
    matches.sort(key=lambda match: -max(match.before.total_ns or 0, match.after.total_ns or 0))
    return Matching(matches, only_before, only_after)


def _build_buckets(before: Sequence[Diagnosis], after: Sequence[Diagnosis]) -> list[list[_Bucket]]:
    """A scope is a file name and device that both sides have. All other entries share the scope None."""
    has_several_files = any(len({entry.file for entry in side}) > 1 for side in (before, after))
    has_several_devices = any(len({entry.device_id for entry in side}) > 1 for side in (before, after))

    def get_scope(entry: Diagnosis) -> Hashable:
        return has_several_files and get_file_name(entry), has_several_devices and entry.device_id

    common_scopes = set(map(get_scope, before)) & set(map(get_scope, after))
    sides = []
    for side in (before, after):
        grouped: dict[tuple[Hashable, Hashable], list[Diagnosis]] = defaultdict(list)
        for entry in sorted(side, key=lambda e: (get_mean_ns(e) or 0, repr(get_configuration(e)))):
            scope = get_scope(entry)
            grouped[scope if scope in common_scopes else None, get_configuration(entry)].append(entry)
        sides.append([_Bucket(key[0], entries, merge_entries(entries)) for key, entries in grouped.items()])
    return sides


def _normalize_signature(entry: Diagnosis) -> str:
    return _INDUCTOR_INDEX.sub(r"\1", entry.signature or entry.name)


def _find_unique_names(buckets: Sequence[_Bucket]) -> set[tuple[Hashable, str]]:
    kernels = {(bucket.scope, bucket.merged.name, bucket.merged.signature) for bucket in buckets}
    return {key for key, count in Counter(kernel[:2] for kernel in kernels).items() if count == 1}


def _match_bucket_entries(before: _Bucket, after: _Bucket, rule: MatchRule) -> Iterator[EntryMatch]:
    """Pair entries in order of time if their launch counts agree; otherwise pair the merged buckets."""
    first, second = before.merged, after.merged
    if rule == "signature" and (first.grid, first.block) == (second.grid, second.block):
        rule = "configuration"
    if list(map(count_launches, before.entries)) == list(map(count_launches, after.entries)):
        yield from (EntryMatch(*pair, rule) for pair in zip(before.entries, after.entries, strict=True))
    else:
        yield EntryMatch(first, second, rule)


def _pair_by_key(
    before: Sequence[_Bucket], after: Sequence[_Bucket], get_key: Callable[[_Bucket], Hashable]
) -> _BucketPairs:
    families: dict[Hashable, tuple[list[_Bucket], list[_Bucket]]] = defaultdict(lambda: ([], []))
    for side_index, buckets in enumerate((before, after)):
        for bucket in buckets:
            families[bucket.scope, get_key(bucket)][side_index].append(bucket)
    return [pair for family in families.values() for pair in _pair_configurations(*family)]


def _pair_configurations(before: list[_Bucket], after: list[_Bucket]) -> _BucketPairs:
    """Pair the launch configurations of one kernel.

    In a size sweep whose grids changed, an equal grid is another problem size. The candidates are therefore
    equal configurations first, grid order and launch order, and the one with the most similar times wins.
    """
    before, after = (sorted(side, key=_get_grid_order) for side in (before, after))
    after_by_configuration = {get_configuration(bucket.merged): bucket for bucket in after}
    equal_pairs = [
        (bucket, after_by_configuration[configuration])
        for bucket in before
        if (configuration := get_configuration(bucket.merged)) in after_by_configuration
    ]
    if len(before) != len(after) or len(equal_pairs) == len(before):
        return equal_pairs
    matched = {bucket for pair in equal_pairs for bucket in pair}
    unmatched = ([bucket for bucket in side if bucket not in matched] for side in (before, after))
    by_launch = (sorted(side, key=lambda bucket: bucket.merged.launch or 0) for side in (before, after))
    candidates: list[_BucketPairs] = [
        [*equal_pairs, *zip(*unmatched, strict=True)],
        list(zip(before, after, strict=True)),
        list(zip(*by_launch, strict=True)),
    ]
    return min(candidates, key=_compute_time_distance)


def _get_grid_order(bucket: _Bucket) -> tuple[int, float]:
    return math.prod(bucket.merged.grid or ()), bucket.merged.total_ns or 0


def _compute_time_distance(pairs: _BucketPairs) -> float:
    return math.fsum(
        math.log((first.merged.total_ns or 1) / (second.merged.total_ns or 1)) ** 2 for first, second in pairs
    )


def _pair_by_similar_name(before: Sequence[_Bucket], after: Sequence[_Bucket]) -> _BucketPairs:
    """Pair renamed kernels, most similar first.

    In a scope where a kernel of `before` finds no new name, nothing is paired: a fused kernel resembles
    one of its parts in name, but not in work.
    """
    pairs: _BucketPairs = []
    for scope in dict.fromkeys(bucket.scope for bucket in before):
        old, new = ([bucket for bucket in side if bucket.scope == scope] for side in (before, after))
        if not len(old) <= len(new) <= MAX_RENAME_CANDIDATES:
            continue
        candidates = sorted(
            (-similarity, _compute_time_distance([(first, second)]), old_index, new_index)
            for old_index, first in enumerate(old)
            for new_index, second in enumerate(new)
            if first.merged.name != second.merged.name
            and (similarity := _compute_name_similarity(first.merged, second.merged)) >= MIN_NAME_SIMILARITY
        )
        chosen: dict[int, int] = {}
        for *_, old_index, new_index in candidates:
            if old_index not in chosen and new_index not in chosen.values():
                chosen[old_index] = new_index
        if len(chosen) == len(old):
            pairs += [(old[old_index], new[new_index]) for old_index, new_index in chosen.items()]
    return pairs


def _compute_name_similarity(before: Diagnosis, after: Diagnosis) -> float:
    first, second = (
        re.sub(r"kernel|^triton_[a-z]{3}_fused|_", "", entry.name[:80].lower()) for entry in (before, after)
    )
    similarity = SequenceMatcher(None, first, second).ratio()
    has_common_stem = min(len(first), len(second)) >= 4 and (first in second or second in first)
    return max(similarity, MIN_NAME_SIMILARITY * has_common_stem)
