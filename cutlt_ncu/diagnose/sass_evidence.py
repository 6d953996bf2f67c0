"""What a launch's instructions show: from the SASS if the report has it, else from their counters."""

from __future__ import annotations

__lazy_modules__ = ["cutlt_ncu.sass.decoder", "cutlt_ncu.sass.patterns"]

from collections import defaultdict
from functools import cached_property
from heapq import nlargest

from cutlt_ncu.model.launch import Launch, Location
from cutlt_ncu.sass.decoder import list_instructions
from cutlt_ncu.sass.patterns import SassPatterns

MIN_LOOP_SHARE = 0.15  # of executed instructions, for a loop to characterize the kernel
MAX_STALLED_INSTRUCTIONS = 16  # those with the most samples are traced to their loads


class SassEvidence:
    """Each property is false or None if the file cannot show it."""

    def __init__(self, launch: Launch) -> None:
        self._launch, self._records = launch, launch.instructions
        self._counts = [record.executed or 0 for record in self._records]

    @cached_property
    def _patterns(self) -> SassPatterns | None:
        instructions = list_instructions(self._launch) if any(self._counts) else []
        return SassPatterns(instructions, self._counts) if instructions else None

    @cached_property
    def fma_per_load(self) -> float | None:
        return self._patterns.compute_fma_per_load() if self._patterns else None

    @cached_property
    def has_barrier_in_reduction_loop(self) -> bool:
        loops = self._patterns.find_reduction_loops() if self._patterns else []
        executed = sum(self._counts[index] for loop in loops for index in loop.indices)
        return executed > MIN_LOOP_SHARE * sum(self._counts)

    @cached_property
    def has_load_store_barrier_chain(self) -> bool:
        return self._patterns is not None and self._patterns.find_synchronous_tile_load() is not None

    @cached_property
    def has_repeated_pass(self) -> bool:
        return self._patterns is not None and self._patterns.find_repeated_pass() is not None

    @cached_property
    def prefetches_into_registers(self) -> bool:
        """Whether most shared loads in loops lie between a global load and the next shared store."""
        min_count = 4 * self._counts[0] if self._counts else 0  # every warp executes the first instruction
        overlapped = total = 0
        pending: int | None = None
        for record, count in zip(self._records, self._counts, strict=True):
            if record.memory is None or count < min_count:
                continue
            match record.memory.space, record.memory.access_type:
                case "global", "load":
                    pending = pending or 0
                case "shared", "load":
                    total += count
                    pending = None if pending is None else pending + count
                case "shared", "store":
                    overlapped, pending = overlapped + (pending or 0), None
        return overlapped > 0.5 * total

    @cached_property
    def is_local_traffic_outside_loop(self) -> bool:
        counts = [r.executed or 0 for r in self._records if r.memory and r.memory.space == "local"]
        return 0 < 8 * max(counts, default=0) <= max(self._counts, default=0)

    @cached_property
    def stalling_load(self) -> Location | None:
        """The line of the loads that warps wait for most. The samples are at the instructions that wait."""
        records = self._records
        if not any(record.location for record in records) or self._patterns is None:
            return None
        samples = [record.stalls.get("long_scoreboard", 0) for record in records]
        sums: dict[Location, float] = defaultdict(float)
        for index in nlargest(MAX_STALLED_INSTRUCTIONS, range(len(records)), key=samples.__getitem__):
            loads = self._patterns.find_awaited_loads(index) if samples[index] else []
            for location in filter(None, (records[load].location for load in loads)):
                sums[location] += samples[index] / len(loads)
        # A wait that no load explains, such as on an mbarrier, stays at its own line.
        return max(sums, key=sums.__getitem__) if sum(sums.values()) > 0.3 * sum(samples) else None
