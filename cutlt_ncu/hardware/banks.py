"""The bank model: the wavefront count of a shared-memory request.

A request is served in phases of 128 bytes: the whole warp for accesses of up to 4 bytes, a half-warp for
8 and a quarter-warp for 16. Lanes conflict if they access different words of one bank in one phase.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from cutlt_ncu.hardware.architectures import BANK_BYTES, BANK_COUNT, WARP_SIZE


@dataclass(frozen=True)
class BankPhase:
    """Lanes served together. A bank group is the one, two or four banks that one lane accesses."""

    first_lane: int
    group_count: int
    addresses: Sequence[int]  # per lane, in units of one bank group's width

    @property
    def wavefronts(self) -> int:
        address_counts = [0] * self.group_count
        for address in set(self.addresses):
            address_counts[address % self.group_count] += 1
        return max(address_counts)


@dataclass(frozen=True)
class RequestCost:
    wavefronts: int
    phases: Sequence[BankPhase]

    @property
    def ideal_wavefronts(self) -> int:
        return len(self.phases)

    @property
    def excess_wavefronts(self) -> int:
        return self.wavefronts - len(self.phases)

    @property
    def worst_phase(self) -> BankPhase:
        return max(self.phases, key=lambda phase: phase.wavefronts)


def compute_request_cost(offsets: Sequence[int], width: int, can_pair_lanes: bool) -> RequestCost:
    """`offsets` and `width` are each lane's, in bytes. Only an ordinary load can pair lanes."""
    group_bytes = max(width, BANK_BYTES)
    group_count = lane_count = BANK_COUNT * BANK_BYTES // group_bytes
    addresses = [offset // group_bytes for offset in offsets]
    if can_pair_lanes and group_count < WARP_SIZE and _has_paired_lanes(addresses):
        lane_count *= 2
    phases = [
        BankPhase(lane, group_count, addresses[lane : lane + lane_count])
        for lane in range(0, len(addresses), lane_count)
    ]
    return RequestCost(sum(phase.wavefronts for phase in phases), phases)


def _has_paired_lanes(addresses: Sequence[int]) -> bool:
    """Whether every lane has the address of lane^1, or of lane^2. That doubles a wide load's phase size."""
    lanes = range(len(addresses))
    return any(all(addresses[i] == addresses[i ^ bit] for i in lanes if i ^ bit in lanes) for bit in (1, 2))
