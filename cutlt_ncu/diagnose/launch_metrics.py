"""The rules' input: one launch's signals, and the values derived from them."""

from __future__ import annotations

import math
from functools import cached_property

from cutlt_ncu.diagnose.instruction_mix import InstructionMix
from cutlt_ncu.diagnose.kernel_class import build_facts, recognize_kernel_class
from cutlt_ncu.diagnose.sass_evidence import SassEvidence
from cutlt_ncu.hardware import stalls, units
from cutlt_ncu.hardware.architectures import (
    FULL_RATE_FP32_SINCE,
    SECTOR_BYTES,
    TMA_SINCE,
    WARP_SIZE,
    find_architecture,
)
from cutlt_ncu.hardware.signals import SIGNALS
from cutlt_ncu.model import Evidence, Language, Launch
from cutlt_ncu.model.analysis import KernelClass, KernelFacts


class LaunchMetrics:
    """A derived value is None if a signal that it needs is missing."""

    def __init__(self, launch: Launch, language: Language) -> None:
        self.launch = launch
        self.architecture = find_architecture(launch.compute_capability)
        self.language = language
        self.metrics = {name: value for name, value in launch.metrics.items() if value >= 0}
        for name, dims in (("grid_size", launch.grid), ("block_size", launch.block)):
            if dims is not None:
                self.metrics.setdefault(name, math.prod(dims))
        bandwidth = self.architecture and self.architecture.integrated_bandwidth
        if bandwidth and "dram_rate" in self.metrics:
            self.metrics.setdefault("dram", 100 * self.metrics["dram_rate"] / bandwidth)
        self.get = self.metrics.get
        self.loads = units.compute_unit_loads(self.metrics)
        self.stalls = stalls.compute_stall_shares(self.metrics)
        self.mix = InstructionMix(launch.opcodes)

    def get_max_load(self, *names: str) -> float:
        """Return the highest load among the units `names`; a missing unit counts as 0."""
        return max(self.loads.get(name, 0.0) for name in names)

    def sum_stalls(self, *names: str) -> float:
        """Return the fraction of warp time in the stall classes `names`; a missing class counts as 0."""
        return sum(self.stalls.get(name, 0.0) for name in names)

    def sum_signals(self, *names: str) -> float | None:
        """The sum of those signals that are present."""
        present = [self.metrics[name] for name in names if name in self.metrics]
        return sum(present) if present else None

    def build_evidence(self, *names: str) -> tuple[Evidence, ...]:
        """Those signals that are present, under their ncu names."""
        return tuple(
            Evidence(next(iter(SIGNALS[name].names), name), self.metrics[name], SIGNALS[name].unit)
            for name in names
            if name in self.metrics
        )

    @cached_property
    def facts(self) -> KernelFacts:
        return build_facts(self)

    @cached_property
    def kernel_class(self) -> KernelClass | None:
        return recognize_kernel_class(self)

    @cached_property
    def sass(self) -> SassEvidence:
        return SassEvidence(self.launch)

    @cached_property
    def shared_bytes(self) -> float | None:
        return self.sum_signals("static_shared", "dynamic_shared")

    @cached_property
    def max_load(self) -> float:
        return max(self.loads.values(), default=0.0)

    @cached_property
    def all_units_measured(self) -> bool:
        return all(name in self.metrics for name in ("sm", "dram", "l1", "l2"))

    @property
    def has_sm_and_memory_loads(self) -> bool:
        has_memory = any(unit in self.loads for unit in (*units.DEVICE_UNITS, "l1"))
        return has_memory and any(name in self.loads or name in self.metrics for name in ("sm", "issue"))

    @property
    def has_access_patterns(self) -> bool:
        """A details page with the source counters mentions excess sectors only if there are any."""
        return "global_sectors" in self.metrics or "branch_efficiency" in self.metrics

    @cached_property
    def warps(self) -> float | None:
        grid, block = self.get("grid_size"), self.get("block_size")
        return grid * math.ceil(block / WARP_SIZE) if grid and block else None

    @cached_property
    def sm_cycles(self) -> float | None:
        """Elapsed cycles, summed over the SMs."""
        cycles, sms = self.get("cycles"), self.get("sm_count")
        return cycles * sms if cycles and sms else None

    @cached_property
    def sm_coverage(self) -> float:
        """The fraction of SM time with a resident block, if blocks are distributed evenly."""
        grid, sms = self.get("grid_size"), self.get("sm_count")
        if not grid or not sms:
            return 1.0
        # A cluster must fit in one GPC, which can leave SMs without a block.
        resident = self.get("cluster_size", 0) * self.get("max_active_clusters", 0)
        usable = min(sms, resident or sms)
        return grid / sms / math.ceil(grid / usable)

    @cached_property
    def block_limits(self) -> dict[str, float]:
        """How many blocks fit on an SM, by the resource that allows no more."""
        return {name: self.metrics[name] for name in units.OCCUPANCY_LIMIT_LABELS if self.get(name)}

    @cached_property
    def occupancy_limit(self) -> str | None:
        return min(self.block_limits, key=self.block_limits.__getitem__, default=None)

    @cached_property
    def dram_bytes(self) -> float | None:
        rate, duration = self.get("dram_rate"), self.get("duration")
        counted = self.sum_signals("dram_read_bytes", "dram_write_bytes")
        return rate * duration / 1e9 if counted is None and rate is not None and duration else counted

    @cached_property
    def memory_instructions(self) -> float | None:
        """Warp instructions through the load/store unit, which takes one every other cycle."""
        if self.mix:
            return self.mix.count("global", "shared", "local", "atomic", "SHFL")
        load = self.loads.get("lsu")
        if load is None and self.all_units_measured:
            load = min(self.metrics["sm"], self.metrics["l1"]) / 100  # both include it, so this is its most
        cycles, instructions = self.sm_cycles, self.get("instructions")
        if cycles is None and instructions and self.get_max_load("issue"):
            cycles = instructions / units.SCHEDULERS_PER_SM / self.loads["issue"]
        return load * cycles / 2 if load is not None and cycles else None

    @cached_property
    def accesses_per_thread(self) -> float | None:
        return self.memory_instructions / self.warps if self.memory_instructions and self.warps else None

    @cached_property
    def local_accesses(self) -> float | None:
        """Warp instructions that load or store local memory."""
        for names in (
            ("local_loads", "local_stores"),
            ("local_load_requests", "local_store_requests"),
            ("local_instructions",),
            ("spill_requests",),
        ):
            if (total := self.sum_signals(*names)) is not None:
                return total
        return self.mix.count("local") if self.mix else None

    @property
    def _l1_cycles_per_wavefront(self) -> int:
        return self.architecture.l1_cycles_per_wavefront if self.architecture else 1

    @property
    def has_multiple_wavefronts_per_access(self) -> bool:
        """Whether L1 is over twice as busy as load/store issue, as only wide or replayed accesses make it."""
        issue = self.loads.get("lsu")
        return bool(issue and self.get_max_load("l1") >= 2.2 * self._l1_cycles_per_wavefront * issue)

    def compute_l1_share(self, wavefronts: float) -> float | None:
        """The share of L1's load that this many wavefronts make."""
        if not self.sm_cycles or not self.get_max_load("l1"):
            return None
        return min(1.0, wavefronts * self._l1_cycles_per_wavefront / self.sm_cycles / self.loads["l1"])

    @cached_property
    def shared_wavefronts(self) -> tuple[float, float] | None:
        """Shared-memory wavefronts: all, and those that conflicts added.

        The per-instruction counts come first, because the hardware counters also count arbitration
        between units. Below two wavefronts a request, those counters show nothing else.
        """
        actual, ideal = self.get("shared_wavefronts"), self.get("shared_wavefronts_ideal")
        if actual is not None and ideal is not None:
            return actual, max(0.0, actual - ideal)
        counted = self.sum_signals("shared_load_wavefronts", "shared_store_wavefronts")
        conflicts = self.sum_signals("shared_load_conflicts", "shared_store_conflicts")
        if not counted or conflicts is None:
            return None
        return counted, min(conflicts, counted * 31 / 32) if conflicts >= 0.45 * counted else 0.0

    @cached_property
    def global_sectors(self) -> tuple[float, float] | None:
        """Global sectors requested: all, and those beyond what the same bytes need when adjacent."""
        actual, ideal = self.get("global_sectors"), self.get("global_sectors_ideal")
        if actual is not None and ideal is not None:
            return actual, max(0.0, actual - ideal)
        total = excess = 0.0
        for kind in ("load", "store"):
            sectors, requests = self.get(f"{kind}_sectors"), self.get(f"{kind}_requests")
            used = self.get(f"{kind}_bytes_per_sector")
            if sectors and requests:
                # Up to 16 sectors a request may be wide accesses, unless the bytes used say otherwise.
                needed = max(sectors * used / SECTOR_BYTES, 4 * requests) if used else 16 * requests
                total += sectors
                excess += max(0.0, sectors - needed)
        return (total, excess) if total else None

    @cached_property
    def replays(self) -> tuple[str, float] | None:
        """In a file that counts no sectors or wavefronts: the space whose accesses replay, and what share.

        A coalesced, conflict-free access occupies L1 for at most twice its issue time (4× on Turing).
        Caches that are far busier than that, and than DRAM, are serving each access several times.
        """
        issuing, cache = self.get("sm"), self.get_max_load("l1", "l2")
        if self.global_sectors or self.shared_wavefronts or not issuing or not self.all_units_measured:
            return None
        ratio = 100 * self.get_max_load("l1") / issuing / self._l1_cycles_per_wavefront
        if ratio < 3.5 or cache < max(
            units.SATURATED_LOAD * self.sm_coverage, 1.3 * self.get_max_load("dram")
        ):
            return None
        shared = self.shared_bytes
        space = (
            "global"
            if shared == 0 or self.get_max_load("l2") >= self.get_max_load("l1")
            else "shared"
            if shared
            else "either"
        )
        return space, 1 - max(1.5 / ratio, 1 / 8)

    @cached_property
    def lanes_launched(self) -> float:
        """Threads per warp that the block size provides."""
        block = self.get("block_size")
        return block / math.ceil(block / WARP_SIZE) if block else WARP_SIZE

    @cached_property
    def idle_warp_share(self) -> float:
        """The share of memory instructions that whole warps issue with every lane predicated off.

        A tree reduction does this. It looks like divergence, but no warp is split, and the fix differs.
        """
        active, useful = self.get("active_threads"), self.get("useful_threads")
        if not active or useful is None or useful > 0.85 * active:
            return 0.0
        if (self.accesses_per_thread or 0) > 100 or self.shared_bytes == 0:
            return 0.0  # such a tree is in shared memory, and has at most ten steps
        issued, ideal = self.mix.count("LDS", "STS"), self.get("shared_wavefronts_ideal")
        if self.mix and issued and ideal is not None and self.memory_instructions:
            empty = max(0.0, issued - ideal) / self.memory_instructions  # an active one needs a wavefront
            return min(empty, 1.0) if empty >= 0.5 else 0.0
        # Without those counts: the load/store unit is the limit although the lanes are off.
        if self.get_max_load("lsu") >= max(units.SATURATED_LOAD, 0.85 * self.max_load):
            return min(1.0, 2 * (1 - useful / active))
        return 0.0

    @cached_property
    def tensor_cores(self) -> bool | None:
        if self.mix:
            return self.mix.count("tensor") > 0
        return self.loads["tensor"] > 0.001 if "tensor" in self.loads else None  # the counter has noise

    @cached_property
    def tma(self) -> bool | None:
        if self.mix:
            return self.mix.count("tma") > 0
        copies = self.sum_signals("tma_loads", "tma_stores")
        if copies is None and (self.launch.compute_capability or TMA_SINCE) < TMA_SINCE:
            return False
        return None if copies is None else copies > 0

    @cached_property
    def fp32_share(self) -> float | None:
        """The share of instructions that are FP32 arithmetic."""
        if self.mix:
            return self.mix.get_share("fp32")
        instructions, cycles = self.get("instructions"), self.get("cycles")
        counted = self.sum_signals("fp32_fused", "fp32_unfused")
        rate = self.sum_signals("fadd_per_cycle", "fmul_per_cycle", "ffma_per_cycle")
        if counted is None and rate is not None and cycles:
            counted = rate * cycles / (self.get("useful_threads") or WARP_SIZE)
        if counted is not None and instructions:
            return min(1.0, counted / instructions)
        if not self.get_max_load("issue"):
            return None
        # The peak is one instruction a cycle for each scheduler; up to the A100, one every other cycle.
        fp32_rate = (
            0.5 if (self.launch.compute_capability or FULL_RATE_FP32_SINCE) < FULL_RATE_FP32_SINCE else 1.0
        )
        busy = self.metrics["fp32_of_peak"] / 100 if "fp32_of_peak" in self.metrics else None
        if busy is None and self.get_max_load("fma") >= units.SATURATED_LOAD:
            busy = self.loads["fma"]  # integer multiplies use that pipe too, but never this much of it
        return None if busy is None else min(1.0, busy * fp32_rate / self.loads["issue"])
