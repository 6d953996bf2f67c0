"""Pair the kernels of two analyses, compute what changed, and evaluate the CI gate."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from cutlt_ncu.comparison.changes import NOISE_PERCENT, build_pair
from cutlt_ncu.comparison.conditions import DetectedCondition, find_input_conditions, find_kernel_conditions
from cutlt_ncu.comparison.entries import get_configuration, label_entries, sum_total_ns
from cutlt_ncu.comparison.gate import GatePolicy, evaluate_gate, find_uncertain_entries
from cutlt_ncu.comparison.pairing import match_entries
from cutlt_ncu.comparison.whole_run import (
    build_run_entries,
    compare_recounted_by_total,
    get_signatures,
    has_timing_run,
    list_represented_pairs,
)
from cutlt_ncu.model import Analysis, Comparison, Diagnosis, Message, Pair
from cutlt_ncu.model.comparison import NextAction

_NOISE_POLICY = GatePolicy(NOISE_PERCENT)


def compare_analyses(
    before: Analysis,
    after: Analysis,
    policy: GatePolicy | None = None,
    *,
    kernel: str | None = None,
    per_launch: bool = False,
) -> Comparison:
    """`kernel` is the filter that the analyses were read with. `per_launch` means launches were selected."""
    comparison = compare_entries(before.kernels, after.kernels, per_launch)
    input_conditions = list(find_input_conditions(before, after, comparison.pairs))
    kernel_conditions: list[DetectedCondition] = []
    uncertain_pairs: list[Pair] = []
    if per_launch:
        policy = policy and replace(policy, allowed=(*policy.allowed, "launch-count"))
    elif has_timing_run(before) and has_timing_run(after):
        return _compare_timing_runs(comparison, before, after, policy, input_conditions, kernel)
    else:
        if has_timing_run(before) or has_timing_run(after):
            side = "BEFORE" if has_timing_run(before) else "AFTER"
            input_conditions.append(
                DetectedCondition("sampled", Message("comparison.top_on_one_side", side=side))
            )
        kernel_conditions += find_kernel_conditions(comparison, after)
        if not (policy and "sampled" in policy.allowed):
            uncertain_pairs, entries = find_uncertain_entries(
                comparison, before, after, policy or _NOISE_POLICY
            )
            if names := label_entries([*(pair.after for pair in uncertain_pairs), *entries]):
                kernel_conditions.append(
                    DetectedCondition("sampled", Message("comparison.sampled", names=names))
                )
    gate = None
    if policy:
        gate = evaluate_gate(comparison, policy, input_conditions, kernel_conditions, (), uncertain_pairs)
    comparison = _add_next_actions(replace(comparison, gate=gate), uncertain_pairs)
    conditions = (*input_conditions, *kernel_conditions)
    return add_input_facts(comparison, before, after, policy, conditions, iter_pairing_warnings(comparison))


def _compare_timing_runs(
    profiled: Comparison,
    before: Analysis,
    after: Analysis,
    policy: GatePolicy | None,
    input_conditions: Sequence[DetectedCondition],
    kernel: str | None,
) -> Comparison:
    """The timing runs of `profile --top` decide the gate, and the `profiled` launches explain it."""
    old, new = list(build_run_entries(before, after, kernel)), list(build_run_entries(after, before, kernel))
    timed = compare_recounted_by_total(compare_entries(old, new, per_launch=False))
    kernel_conditions = list(find_kernel_conditions(timed, after))
    # The sides may have different top kernels, which only the timing runs can pair.
    timed_signatures = set(map(get_signatures, timed.pairs))
    pairs = [pair for pair in profiled.pairs if get_signatures(pair) in timed_signatures]
    represented = list_represented_pairs(pairs, before, after)
    gate = evaluate_gate(timed, policy, input_conditions, kernel_conditions, represented) if policy else None

    is_slower = (policy or _NOISE_POLICY).is_slower
    slower = {get_signatures(p) for p in (*timed.pairs, *represented) if is_slower(p.before_ns, p.after_ns)}
    unconfirmed = [p for p in pairs if is_slower(p.before_ns, p.after_ns) and get_signatures(p) not in slower]
    top_signatures = {entry.signature for entry in (*before.kernels, *after.kernels)}
    paired_signatures = set(map(get_signatures, pairs))
    pairs += [
        pair
        for pair in timed.pairs
        if (signatures := get_signatures(pair)) not in paired_signatures
        and (signatures in slower or top_signatures.intersection(signatures))
    ]
    comparison = replace(timed, pairs=tuple(pairs), gate=gate, total_scope="whole_run")
    warnings = list(iter_pairing_warnings(comparison))
    if unconfirmed:
        warnings.append(
            Message("comparison.unconfirmed", names=label_entries([p.after for p in unconfirmed]))
        )
    conditions = (*input_conditions, *kernel_conditions)
    return add_input_facts(
        _add_next_actions(comparison, unconfirmed), before, after, policy, conditions, warnings
    )


def add_input_facts(
    comparison: Comparison,
    before: Analysis,
    after: Analysis,
    policy: GatePolicy | None,
    conditions: Sequence[DetectedCondition],
    warnings: Iterable[Message],
) -> Comparison:
    """Return `comparison` with its warnings, its input files and `comparable`."""
    messages = (*(message for _, message in conditions), *before.warnings, *after.warnings, *warnings)
    return replace(
        comparison,
        warnings=tuple(dict.fromkeys(messages)),
        comparable=all(policy and condition in policy.allowed for condition, _ in conditions),
        input_files=(*before.input_files, *after.input_files),
    )


def compare_entries(before: Sequence[Diagnosis], after: Sequence[Diagnosis], per_launch: bool) -> Comparison:
    matches, only_before, only_after = match_entries(before, after)
    pairs = tuple(build_pair(match, per_launch) for match in matches)
    before_ns, after_ns = sum_total_ns(before), sum_total_ns(after)
    if per_launch and len(pairs) == 1 and not only_before and not only_after:
        before_ns, after_ns = pairs[0].before_ns, pairs[0].after_ns
    return Comparison(
        pairs,
        tuple(only_before),
        tuple(only_after),
        total_before_ns=before_ns,
        total_after_ns=after_ns,
        total_speedup=before_ns / after_ns if before_ns and after_ns else None,
    )


def iter_pairing_warnings(comparison: Comparison) -> Iterator[Message]:
    pairs, unpaired = comparison.pairs, (*comparison.only_before, *comparison.only_after)
    if not pairs:
        yield Message("comparison.no_pairs")
    renames = dict.fromkeys((p.before.name, p.after.name) for p in pairs if p.match == "similar_name")
    if renames and len(pairs) + len(unpaired) > 1:
        yield Message("comparison.renamed", renames=tuple(renames))
    configurations = {get_configuration(entry) for pair in pairs for entry in (pair.before, pair.after)}
    signatures = {configuration[0] for configuration in configurations}
    if uneven := [
        e for e in unpaired if e.signature in signatures and get_configuration(e) not in configurations
    ]:
        yield Message("comparison.configuration_count", names=label_entries(uneven))


def _add_next_actions(comparison: Comparison, uncertain_pairs: Sequence[Pair]) -> Comparison:
    pairs = (
        replace(pair, next_action=_choose_next_action(pair, comparison, pair in uncertain_pairs))
        for pair in comparison.pairs
    )
    return replace(comparison, pairs=tuple(pairs))


def _choose_next_action(pair: Pair, comparison: Comparison, is_uncertain: bool) -> NextAction:
    if not pair.same_gpu:
        return "profile_on_one_gpu"
    noise_ratio = 1 + NOISE_PERCENT / 100
    total_speedup = comparison.total_speedup or 1
    is_slower = (pair.speedup or 1) < 1 / noise_ratio and not pair.within_spread
    if is_uncertain or (is_slower and (pair.work_ratio or 1) > 1):
        return "match_workloads"
    absorbs_removed_kernel = comparison.only_before and not comparison.only_after
    if is_slower and not (absorbs_removed_kernel and total_speedup > noise_ratio):
        return "revert"
    if comparison.only_after and pair.match != "configuration" and total_speedup < 1 / noise_ratio:
        return "revert"
    return "fix_next_finding" if pair.after.findings and not pair.after.at_limit else "stop"
