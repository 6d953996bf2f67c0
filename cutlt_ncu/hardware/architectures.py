"""Hardware constants, the limits and features of each GPU architecture, and theoretical occupancy."""

from __future__ import annotations

import re
from dataclasses import dataclass

from cutlt_ncu.errors import InputError

WARP_SIZE = 32
BANK_COUNT = 32
BANK_BYTES = 4
SECTOR_BYTES = 32
CACHE_LINE_BYTES = 128
ACCESS_WIDTHS = (1, 2, 4, 8, 16)  # bytes per lane of one load or store
MAX_ACCESS_BYTES = max(ACCESS_WIDTHS)  # also the alignment that vector accesses and TMA require
LDMATRIX_ROW_COUNT = 8
LDMATRIX_ROW_BYTES = 16
MAX_THREADS_PER_BLOCK = 1024
MAX_REGISTERS_PER_THREAD = 255
REGISTERS_PER_SM = 65536
REGISTER_GRANULARITY = 8  # registers per thread are allocated in multiples of this

DEFAULT_ARCHITECTURE = "sm_90"

ComputeCapability = tuple[int, int]

# The first compute capability with each feature. Comparisons also cover GPUs that ARCHITECTURES lacks.
TENSOR_CORES_SINCE = (7, 0)  # except TU116 and TU117
ASYNC_COPY_SINCE = (8, 0)  # cp.async
TF32_SINCE = (8, 0)
FULL_RATE_FP32_SINCE = (8, 6)  # one FP32 instruction per scheduler per cycle; before, one per two cycles
TMA_SINCE = (9, 0)
CUTILE_SINCE = (8, 0)


@dataclass(frozen=True)
class Architecture:
    """An architecture's limits, with the name and SM count of one representative GPU."""

    compute_capability: ComputeCapability
    gpu_name: str
    sm_count: int
    max_warps_per_sm: int
    max_blocks_per_sm: int
    shared_kib_per_sm: int
    has_half_rate_fp64: bool = False  # otherwise FP64 runs at 1/32 of the FP32 rate or less
    has_async_mma: bool = False  # wgmma or tcgen05, which are faster than HMMA and IMMA
    min_tensor_speedup: int = 8  # lower bound of 16-bit tensor core throughput over FP32 throughput
    l1_cycles_per_wavefront: int = 1
    # Peak bytes per second of an integrated GPU's memory, for which ncu reports no utilization.
    integrated_bandwidth: float | None = None

    @property
    def name(self) -> str:
        """The compiler's target name: "sm_90"."""
        return "sm_{}{}".format(*self.compute_capability)

    @property
    def has_tensor_cores(self) -> bool:
        return self.compute_capability >= TENSOR_CORES_SINCE

    @property
    def has_tma(self) -> bool:
        return self.compute_capability >= TMA_SINCE

    @property
    def supports_cutile(self) -> bool:
        return self.compute_capability >= CUTILE_SINCE

    def count_resident_blocks(self, occupancy: float, thread_count: int) -> int:
        """Return the blocks per SM at the theoretical `occupancy`."""
        return round(occupancy * self.max_warps_per_sm * WARP_SIZE / thread_count)

    def compute_occupancy(self, thread_count: int, registers: int, shared_bytes: int) -> tuple[float, str]:
        """Return the theoretical occupancy (0 to 1) and its limiter, for a cuTile target.

        `registers` is per thread. `shared_bytes` is per block, as the cubin records it: from sm_90 on,
        that includes the 1 KiB that the driver reserves.
        """
        reserved_bytes, partition_count = 1024, 4
        warp_count = _round_up(thread_count, WARP_SIZE) // WARP_SIZE
        block_bytes = _round_up(shared_bytes, 128) + reserved_bytes * (self.compute_capability < (9, 0))
        warp_registers = _round_up(max(registers, 1), REGISTER_GRANULARITY) * WARP_SIZE
        warps_per_partition = REGISTERS_PER_SM // partition_count // warp_registers
        block_limits = {
            "block size": self.max_warps_per_sm // warp_count,
            "blocks per SM": self.max_blocks_per_sm,
            "registers": warps_per_partition * partition_count // warp_count,
            "shared memory": self.shared_kib_per_sm * 1024 // max(block_bytes, reserved_bytes),
        }
        limiter = min(block_limits, key=block_limits.__getitem__)
        return block_limits[limiter] * warp_count / self.max_warps_per_sm, limiter


ARCHITECTURES = {
    architecture.name: architecture
    for architecture in (
        Architecture((6, 0), "P100", 56, 64, 32, 64, has_half_rate_fp64=True),
        Architecture((6, 1), "GTX 1080", 20, 64, 32, 96),
        Architecture((6, 2), "Jetson TX2", 2, 64, 32, 64),
        Architecture((7, 0), "V100", 80, 64, 32, 96, has_half_rate_fp64=True),
        Architecture((7, 2), "Jetson AGX Xavier", 8, 64, 32, 96),
        Architecture((7, 5), "T4", 40, 32, 16, 64, min_tensor_speedup=4, l1_cycles_per_wavefront=2),
        Architecture((8, 0), "A100", 108, 64, 32, 164, has_half_rate_fp64=True),
        Architecture((8, 6), "RTX 3090", 82, 48, 16, 100, min_tensor_speedup=4),
        Architecture((8, 7), "Jetson AGX Orin", 16, 48, 16, 164),
        Architecture((8, 9), "RTX 4090", 128, 48, 24, 100, min_tensor_speedup=4),
        Architecture((9, 0), "H100 SXM", 132, 64, 32, 228, has_half_rate_fp64=True, has_async_mma=True),
        Architecture((10, 0), "B200", 148, 64, 32, 228, has_half_rate_fp64=True, has_async_mma=True),
        Architecture((10, 3), "B300", 148, 64, 32, 228, has_async_mma=True),
        Architecture((11, 0), "Jetson AGX Thor", 20, 48, 24, 228),
        Architecture((12, 0), "RTX 5090", 170, 48, 24, 100, min_tensor_speedup=4),
        Architecture((12, 1), "DGX Spark", 48, 48, 24, 100, integrated_bandwidth=273e9),
    )
}
CUTILE_ARCHITECTURES = {name: entry for name, entry in ARCHITECTURES.items() if entry.supports_cutile}


def normalize_architecture_name(name: str) -> str | None:
    """Return "sm_90" for `sm90`, `90` or `9.0`, and None for other text. A suffix such as `a` is kept."""
    match = re.fullmatch(r"(?:sm_?)?([0-9]+)\.?([0-9][af]?)", name.strip().lower())
    return f"sm_{match[1]}{match[2]}" if match else None


def get_architecture(name: str) -> Architecture:
    """Return the cuTile target `name`, in any spelling that `normalize_architecture_name` accepts."""
    architecture = CUTILE_ARCHITECTURES.get((normalize_architecture_name(name) or "").rstrip("af"))
    if architecture is None:
        raise InputError(f"Cannot compile for {name!r}. Choose from {', '.join(CUTILE_ARCHITECTURES)}.")
    return architecture


def find_architecture(compute_capability: ComputeCapability | None) -> Architecture | None:
    """Return the entry for a profile's `compute_capability`, or None if it is missing or not listed."""
    return ARCHITECTURES.get("sm_{}{}".format(*compute_capability)) if compute_capability else None


def has_tensor_cores(compute_capability: ComputeCapability | None, gpu_name: str | None) -> bool:
    """Return False for a GPU that is known to have none. TU116 and TU117 are sm_75, but lack them."""
    if compute_capability and compute_capability < TENSOR_CORES_SINCE:
        return False
    is_ampere_or_later = compute_capability is not None and compute_capability >= (8, 0)
    return is_ampere_or_later or not re.search(r"GTX|\bMX ?\d|\bT\d{3,4}\b", gpu_name or "")


def _round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple
