"""Time GPU work with CUDA events, after a warm-up and with a cold L2 cache."""

from __future__ import annotations

import statistics
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from cutlt_ncu.harness.gpu import GpuDevice, import_cupy, synchronize_device

Workloads = Mapping[str, Callable[[], object]]

WARM_UP_COUNT = 3
SECONDS_PER_WORKLOAD = 0.2
MIN_SAMPLES, MAX_SAMPLES = 10, 200
FLUSH_FACTOR = 4  # multiple of the L2 size, because its replacement policy is not strict LRU


@dataclass(frozen=True)
class Timing:
    median_us: float
    p10_us: float
    p90_us: float
    sample_count: int

    @property
    def spread(self) -> float:
        """The range from the 10th to the 90th percentile, as a fraction of the median."""
        return (self.p90_us - self.p10_us) / self.median_us


class EventTimer:
    def __init__(self, gpu: GpuDevice, sample_count: int | None = None) -> None:
        self._flush_buffer = import_cupy().empty(FLUSH_FACTOR * gpu.l2_bytes, "uint8")
        self._sample_count = sample_count

    def measure_workloads(self, workloads: Workloads) -> dict[str, Timing]:
        """Interleave `workloads`, so that thermal and clock drift affect them equally."""
        round_us = sum(map(min, self._collect_samples(workloads, WARM_UP_COUNT).values()))
        budgeted_count = int(SECONDS_PER_WORKLOAD * 1e6 * len(workloads) / round_us)
        sample_count = self._sample_count or min(max(budgeted_count, MIN_SAMPLES), MAX_SAMPLES)
        samples = self._collect_samples(workloads, sample_count)
        return {name: _summarize_samples(times_us) for name, times_us in samples.items()}

    def _collect_samples(self, workloads: Workloads, sample_count: int) -> dict[str, list[float]]:
        cuda = import_cupy().cuda
        events = {name: [(cuda.Event(), cuda.Event()) for _ in range(sample_count)] for name in workloads}
        # The loop never synchronizes, so the host enqueues each launch while the GPU runs the flush.
        for index in range(sample_count):
            for name, workload in workloads.items():
                start, end = events[name][index]
                self._flush_buffer.fill(0)
                start.record()
                workload()
                end.record()
        synchronize_device()
        return {
            name: [1e3 * cuda.get_elapsed_time(*pair) for pair in pairs] for name, pairs in events.items()
        }


def _summarize_samples(times_us: list[float]) -> Timing:
    deciles = statistics.quantiles(times_us, n=10, method="inclusive")
    return Timing(statistics.median(times_us), deciles[0], deciles[-1], len(times_us))
