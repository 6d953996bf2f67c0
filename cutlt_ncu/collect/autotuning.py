"""Separate an autotuner's launches from the launches that do the program's work.

An autotuner measures each variant with one launch pattern, and the program then launches one of the variants.
"""

from __future__ import annotations

from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise

from cutlt_ncu.collect.timing import TimedLaunch
from cutlt_ncu.model.cutile_name import decode_cutile_name

MIN_REPETITIONS = 3
MAX_STRIDE = 2  # one cache flush may separate a measurement's launches; a model's layers have more
MIN_BINARY_COUNT = 3
MIN_SELECTION_ERROR = 1.1  # the duration ratio above which the autotuner selected the wrong variant
MAX_SAME_PROBLEM_RATIO = 2.0

# The indices, among the launches of a process, of successive launches of one variant of a kernel.
Burst = list[int]


def remove_autotuning(launches: Sequence[TimedLaunch]) -> list[TimedLaunch]:
    """Return `launches`, grouped by process, without autotuning sweeps and their cache flushes."""
    by_process: dict[int, list[TimedLaunch]] = defaultdict(list)
    for launch in launches:
        by_process[launch.process_id].append(launch)
    return [launch for group in by_process.values() for launch in _remove_from_process(group)]


def _remove_from_process(launches: Sequence[TimedLaunch]) -> Iterator[TimedLaunch]:
    """ncu's overhead distorts an autotuner's own timing, so a wrong selection is replaced by the fastest."""
    result = list(launches)
    removed: set[int] = set()
    for indices in _group_by_kernel(launches):
        for sweep, selected_index in _find_sweeps(launches, indices):
            removed.update(range(sweep[0][0], sweep[-1][-1] + 1))
            medians = {_get_variant(launches[burst[0]]): _find_median(launches, burst) for burst in sweep}
            fastest = min(medians.values(), key=lambda launch: launch.duration_ns)
            selected = medians[_get_variant(launches[selected_index])]
            if selected.duration_ns <= MIN_SELECTION_ERROR * fastest.duration_ns:
                continue
            for index in indices:
                ratio = launches[index].duration_ns / selected.duration_ns
                if (
                    index >= selected_index
                    and _get_variant(launches[index]) == _get_variant(selected)
                    and 1 / MAX_SAME_PROBLEM_RATIO < ratio < MAX_SAME_PROBLEM_RATIO
                ):
                    result[index] = fastest
    return (launch for index, launch in enumerate(result) if index not in removed)


def _group_by_kernel(launches: Sequence[TimedLaunch]) -> list[list[int]]:
    """Triton's variants share a signature; cuTile's differ in the constants of their mangled names."""
    indices: dict[str, list[int]] = defaultdict(list)
    for index, launch in enumerate(launches):
        decoded = decode_cutile_name(launch.signature)
        indices[decoded.name if decoded else launch.signature].append(index)
    return list(indices.values())


def _get_variant(launch: TimedLaunch) -> tuple[object, ...]:
    return launch.configuration, launch.registers


def _find_median(launches: Sequence[TimedLaunch], burst: Burst) -> TimedLaunch:
    return sorted((launches[index] for index in burst), key=lambda launch: launch.duration_ns)[
        len(burst) // 2
    ]


def _list_phases(burst: Burst) -> list[tuple[int, int]]:
    """Run-length encode the index strides. Triton's `do_bench` gives 2, 1, 2: its warm-up has no flush."""
    strides = (second - first for first, second in pairwise(burst))
    return [(stride, len(list(run))) for stride, run in groupby(strides)]


def _pop_measurements(bursts: deque[Burst], pattern: list[int]) -> list[Burst]:
    """Pop the adjacent bursts whose phases have the strides `pattern`. Later launches stay in `bursts`."""
    sweep: list[Burst] = []
    while bursts and (not sweep or bursts[0][0] - sweep[-1][-1] <= max(pattern)):
        phases = _list_phases(bursts[0])[: len(pattern)]
        length = 1 + sum(count for _, count in phases)
        if [stride for stride, _ in phases] != pattern or length < MIN_REPETITIONS:
            break
        burst = bursts.popleft()
        sweep.append(burst[:length])
        bursts.extendleft([burst[length:]] if burst[length:] else [])
    return sweep


def _find_sweeps(launches: Sequence[TimedLaunch], indices: list[int]) -> Iterator[tuple[list[Burst], int]]:
    """Yield each sweep among one kernel's `indices`, with the index of the launch of its selected variant."""

    def describe_burst(burst: Burst) -> tuple[object, int]:
        return _get_variant(launches[burst[0]]), len(burst)

    bursts = deque(list(run) for _, run in groupby(indices, key=lambda index: _get_variant(launches[index])))
    transition_counts = Counter(pairwise(map(describe_burst, bursts)))
    while len(bursts) > 1:
        pattern = [stride for stride, _ in _list_phases(bursts[0])]
        if len(bursts[0]) < MIN_REPETITIONS or min(pattern) > MAX_STRIDE:
            bursts.popleft()
            continue
        sweep = _pop_measurements(bursts, pattern)
        variants, lengths = zip(*map(describe_burst, sweep), strict=True)
        if (
            len(set(variants)) < 2
            or transition_counts[describe_burst(sweep[0]), describe_burst(sweep[1])] > 1
        ):
            continue  # a loop repeats its transitions
        # With a constant stride, one binary launched with several configurations is a sweep over sizes.
        binaries = {(launches[burst[0]].mangled_name, launches[burst[0]].registers) for burst in sweep}
        if len(pattern) == 1 and len(binaries) < MIN_BINARY_COUNT:
            continue
        # Unless another variant follows, the program's launches may have matched `pattern` too.
        if not bursts or describe_burst(bursts[0])[0] not in set(variants) - {variants[-1]}:
            if variants[-1] in variants[:-1]:
                bursts.appendleft(sweep.pop())
            elif len(pattern) == len(set(lengths[:-1])) == 1 and lengths[-1] > lengths[0]:
                bursts.appendleft(sweep[-1][lengths[0] :])
                del sweep[-1][lengths[0] :]
        if bursts and describe_burst(bursts[0])[0] in variants:
            yield sweep, bursts[0][0]
