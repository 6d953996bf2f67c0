"""Group launches into entries, each of which gets one diagnosis."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from math import log

from cutlt_ncu.model.launch import Launch

# A group is split when its slowest launch exceeds its fastest by both of these. The difference
# excludes the timing jitter of kernels that take a few microseconds.
SPLIT_RATIO = 3.0
SPLIT_DIFFERENCE_NS = 10_000.0


@dataclass(frozen=True)
class LaunchGroup:
    """Launches with equal file, device, signature, grid and block, and similar duration; fastest first."""

    launches: tuple[Launch, ...]

    @property
    def timed(self) -> list[Launch]:
        return [launch for launch in self.launches if "duration" in launch.metrics]

    @property
    def median(self) -> Launch:
        """The representative launch. It is the upper median: of two launches, the slower."""
        timed = self.timed
        return timed[len(timed) // 2] if timed else self.launches[(len(self.launches) - 1) // 2]

    @property
    def count(self) -> int:
        return sum(launch.summary_of or 1 for launch in self.launches)

    @property
    def total_ns(self) -> float:
        return sum(launch.metrics["duration"] * (launch.summary_of or 1) for launch in self.timed)


def group_launches(launches: Iterable[Launch]) -> list[LaunchGroup]:
    """Return groups by descending total duration. `duration` is the only metric used.

    A launch with a `share` is always a group of its own.
    """
    buckets: dict[object, list[Launch]] = defaultdict(list)
    for launch in launches:
        device = launch.device_id, launch.gpu, launch.compute_capability
        buckets[launch.file, device, launch.signature, launch.grid, launch.block, launch.share].append(launch)
    groups = [
        LaunchGroup(tuple(cluster))
        for bucket in buckets.values()
        for cluster in _split_by_duration(sorted(bucket, key=_get_duration))
    ]
    return sorted(groups, key=lambda group: -group.total_ns)


def _get_duration(launch: Launch) -> float:
    return launch.metrics.get("duration", 0.0)


def _split_by_duration(launches: list[Launch]) -> Iterator[list[Launch]]:
    """Split sorted `launches` recursively, at the point that best separates their durations."""
    durations = [duration for launch in launches if (duration := _get_duration(launch))]
    if not durations or not _is_severalfold(durations[0], durations[-1]):
        yield launches
        return
    # The product is largest at the gap that contains the geometric mean of the extremes, or at a wider
    # gap elsewhere. Distinct clusters thus stay intact, and a smooth series is bisected.
    index = max(
        range(1, len(durations)),
        key=lambda i: log(durations[i] / durations[0]) * log(durations[-1] / durations[i - 1]),
    )
    index += len(launches) - len(durations)
    yield from _split_by_duration(launches[:index])
    yield from _split_by_duration(launches[index:])


def _is_severalfold(fastest_ns: float, slowest_ns: float) -> bool:
    return slowest_ns >= SPLIT_RATIO * fastest_ns and slowest_ns - fastest_ns >= SPLIT_DIFFERENCE_NS
