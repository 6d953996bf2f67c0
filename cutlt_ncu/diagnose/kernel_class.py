"""Recognize the kind of kernel from its counters, and collect what it already does.

Each test prefers opcodes, then counters, then launch statistics, so that any level of detail gives a class.
"""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from cutlt_ncu.hardware.architectures import ASYNC_COPY_SINCE, WARP_SIZE, has_tensor_cores
from cutlt_ncu.hardware.opcodes import GLOBAL_ATOMICS
from cutlt_ncu.model.analysis import KernelClass, KernelFacts

if TYPE_CHECKING:
    from cutlt_ncu.diagnose.launch_metrics import LaunchMetrics

SCALAR_PRODUCTS = ("untiled_product", "shared_tiled_product", "register_tiled_product")
PRODUCTS = (*SCALAR_PRODUCTS, "tensor_pipeline")

LOOP_ACCESSES = 64  # accesses per thread that imply a loop; a reduction tree or a 5×5 stencil has fewer
REGISTER_TILE_FMA_PER_LOAD = 4.5  # a 1D tile reaches 4, with 128-bit loads
REGISTER_TILE_REGISTERS = 56  # a 4×8 tile with its operands and addresses

_OPERAND_TYPES = {
    16: re.compile(r"\b(?:__half2?|half2?|half_t|Half|__nv_bfloat162?|bfloat16_t|BFloat16)\b"),
    8: re.compile(r"(?<!un)signed char|\bint8_t\b|\b__nv_fp8"),
}


def build_facts(kernel: LaunchMetrics) -> KernelFacts:
    mix = kernel.mix
    loads, multiply_adds = mix.count("LDG", "LDS", "LD"), mix.count("fma")
    operand_bits = _detect_operand_bits(kernel)
    uses_mma = kernel.tensor_cores
    if uses_mma and not mix and kernel.get_max_load("tensor") < min(0.025, 0.1 * kernel.max_load):
        uses_mma = False  # that pipe also executes some FP16 arithmetic and moves
    if uses_mma is None and _is_probably_mma(kernel, operand_bits):
        uses_mma = True
    return KernelFacts(
        uses_shared=_detect_shared_use(kernel),
        uses_mma=uses_mma,
        prefetches=_detect_prefetching(kernel),
        uses_shuffles=mix.count("SHFL", "REDUX") > 0 if mix else None,
        operand_bits=operand_bits,
        fma_per_load=multiply_adds / loads
        if loads and multiply_adds > 0.1 * loads and not uses_mma
        else None,
        accesses_per_thread=kernel.accesses_per_thread,
        blocks_per_sm=round(min(kernel.block_limits.values())) if kernel.block_limits else None,
    )


def _detect_shared_use(kernel: LaunchMetrics) -> bool | None:
    if (
        kernel.shared_bytes
        or kernel.mix.count("shared")
        or kernel.sum_signals("shared_loads", "shared_wavefronts")
    ):
        return True
    if kernel.shared_bytes == 0 or kernel.mix:
        return False
    return True if kernel.sum_stalls("barrier") > 0.05 else None


def _detect_prefetching(kernel: LaunchMetrics) -> bool | None:
    if kernel.tma or kernel.get("async_copies") or kernel.mix.count("LDGSTS"):
        return True
    if kernel.mix.get_share("BAR") < 0.03 and kernel.sass.prefetches_into_registers:  # not a reduction tree
        return True
    is_too_old = (kernel.launch.compute_capability or ASYNC_COPY_SINCE) < ASYNC_COPY_SINCE
    return False if kernel.mix or "async_copies" in kernel.metrics or is_too_old else None


def _detect_operand_bits(kernel: LaunchMetrics) -> int | None:
    if kernel.mix.get_share("IDP") > 0.05:
        return 8
    if kernel.mix.get_share("HADD2", "HMUL2", "HFMA2") > 0.08:  # HFMA2 is also a move, but rarely
        return 16
    signature = kernel.launch.signature[:2000]
    return next((bits for bits, pattern in _OPERAND_TYPES.items() if pattern.search(signature)), None)


def _is_probably_mma(kernel: LaunchMetrics, operand_bits: int | None) -> bool:
    """For a file without the tensor pipe: a loop over reused tiles that issues few instructions."""
    if not has_tensor_cores(kernel.launch.compute_capability, kernel.launch.gpu) or not kernel.loads:
        return False
    issue = kernel.loads.get("issue")
    if (kernel.fp32_share or 0) > 0.45 or kernel.get_max_load("lsu", "fma", "fp16", "fp64", "xu") > 0.65:
        return False
    has_large_tiles = (kernel.shared_bytes or 0) >= 20_000 and kernel.get("registers", 0) >= 96
    if has_large_tiles and issue is not None and issue < 0.35:
        return True
    # Compilers and libraries use the tensor cores by default.
    is_eligible = operand_bits is not None or (kernel.language != "cuda" and bool(kernel.shared_bytes))
    # A row reduction also has a long loop, but it has no tiles and DRAM is its busiest unit.
    has_reuse = not _is_dram_led(kernel) or (kernel.shared_bytes or 0) >= 8192
    is_product = _has_long_loop(kernel) and has_reuse and kernel.get("l2_hit_rate", 100) >= 60
    if issue is None:
        return (is_eligible and (has_large_tiles or is_product)) or (kernel.shared_bytes or 0) > 49_152
    return is_eligible and issue < 0.45 and is_product


def _is_dram_led(kernel: LaunchMetrics) -> bool:
    return kernel.get_max_load("dram") >= 0.75 * kernel.max_load


def _get_l1_load(kernel: LaunchMetrics) -> float:
    return kernel.get_max_load("l1", "lsu", "memory")


def _has_long_loop(kernel: LaunchMetrics) -> bool:
    if kernel.accesses_per_thread is not None:
        return kernel.accesses_per_thread >= LOOP_ACCESSES
    if kernel.warps and "instructions" in kernel.metrics:
        return kernel.metrics["instructions"] >= 10 * LOOP_ACCESSES * kernel.warps
    # Without counts: the caches or the FP32 pipe are far busier than DRAM.
    min_load = max(0.4 * min(kernel.get("waves", 1), 1), 3 * kernel.loads.get("dram", 1))
    return max(_get_l1_load(kernel), kernel.get_max_load("l2", "fma")) > min_load


def has_reduction_tree(kernel: LaunchMetrics) -> bool:
    """Whether a block reduces one shared-memory element per thread, with a barrier after each step."""
    if kernel.idle_warp_share or kernel.sass.has_barrier_in_reduction_loop:
        return True
    threads, mix = kernel.get("block_size", 0), kernel.mix
    if not kernel.facts.uses_shared or (kernel.accesses_per_thread or 0) > 150:
        return False
    if mix:
        return mix.get_share("BAR") >= 0.03 and mix.count("BAR") >= 3 * (kernel.warps or 0)
    return (
        _has_linear_block(kernel)
        and 0 < 3.9 * threads <= (kernel.shared_bytes or 0) <= 8.5 * threads
        and kernel.get("useful_threads", 0) < 28
        and kernel.get("registers", 0) <= 40
    )


def recognize_kernel_class(kernel: LaunchMetrics) -> KernelClass | None:
    """Return None if the file has too few metrics."""
    if kernel.facts.uses_mma:
        return "tensor_pipeline"
    if not kernel.mix and len(kernel.loads) < 2:
        return None
    if not kernel.mix and kernel.facts.uses_shared is not False and _has_dense_fma(kernel):
        return "register_tiled_product"
    if not kernel.mix and kernel.facts.uses_shared is None and "l1_hit_rate" not in kernel.metrics:
        return "streaming" if kernel.get_max_load("dram") >= max(0.4, kernel.max_load) else None
    atomics = kernel.sum_signals("atom_requests", "red_requests") or kernel.mix.count(*GLOBAL_ATOMICS)
    if atomics + kernel.mix.count("ATOMS") > 0.09 * (kernel.memory_instructions or float("inf")):
        return "scatter"
    if kernel.get_max_load("xu", "fp64") >= max(0.5, 0.95 * kernel.max_load) and not _is_tiled_product(
        kernel
    ):
        return "instruction_bound"
    if _is_matrix_vector(kernel):
        return "matrix_vector"
    return _classify_with_shared(kernel) if kernel.facts.uses_shared else _classify_without_shared(kernel)


def _has_dense_fma(kernel: LaunchMetrics) -> bool:
    """Whether nearly every instruction is a multiply-add, with regular loads and no special functions."""
    fma, issue = kernel.get_max_load("fma"), kernel.get_max_load("issue")
    has_loads = _get_l1_load(kernel) >= 0.15 and kernel.get_max_load("xu") < 0.1
    return fma >= max(0.4, 0.8 * issue, 1.3 * kernel.get_max_load("lsu")) and issue > 0 and has_loads


def _is_matrix_vector(kernel: LaunchMetrics) -> bool:
    """The matrix streams from DRAM once, the vector hits in L1, and almost nothing is written."""
    loaded, stored = kernel.get("load_sectors"), kernel.get("store_sectors")
    if loaded and stored is not None and stored > 0.1 * loaded:
        return False
    return (
        kernel.get("l1_hit_rate", 0) >= 35
        and kernel.get("l2_hit_rate", 100) < 35
        and kernel.get("useful_threads", WARP_SIZE) >= 26  # the rows of a sparse matrix differ in length
        and kernel.get_max_load("dram") > 0.2 * kernel.max_load
        and (kernel.accesses_per_thread or LOOP_ACCESSES) >= 16
    )


def may_reread_tiles(kernel: LaunchMetrics) -> bool:
    """Whether a product's blocks share tiles. A decode step streams each weight once, without L2 hits."""
    return kernel.kernel_class in PRODUCTS and kernel.get("l2_hit_rate", 100) >= 30


def _get_fma_share(kernel: LaunchMetrics) -> float | None:
    """Return the share of instructions that multiply, or None if the file has no opcodes."""
    return kernel.mix.get_share("fma", "FMUL", "HMUL2") if kernel.mix else None


def _is_tiled_product(kernel: LaunchMetrics) -> bool:
    threads, share = kernel.get("block_size", 0), _get_fma_share(kernel)
    if not kernel.facts.uses_shared or not _has_long_loop(kernel):
        return False
    if share is not None:
        loads_per_store = kernel.mix.count("LDS") / max(kernel.mix.count("STS"), 1)
        is_integer = kernel.mix.get_share("IMAD") > 0.15 and loads_per_store >= 8
        has_reuse = share > 0.4 or (loads_per_store >= 3 and not _is_dram_led(kernel))
        return (share >= 0.04 or is_integer) and has_reuse and kernel.mix.get_share("MUFU") < 0.05
    if kernel.get_max_load("alu", "xu") > max(0.4, 3 * kernel.loads.get("fma", 1)):
        return False
    # Two operand tiles need more than the one word per thread of a reduction, unless they are narrow.
    is_l1_bound = _get_l1_load(kernel) > max(0.5, 4 * kernel.get_max_load("dram"))
    return is_l1_bound or ((kernel.shared_bytes or 0) >= 7.5 * threads and not _is_dram_led(kernel))


def _classify_with_shared(kernel: LaunchMetrics) -> KernelClass:
    hit_rate, threads = kernel.get("l1_hit_rate", 0), kernel.get("block_size", 0)
    if has_reduction_tree(kernel):
        # A softmax or normalization returns to its row after the tree.
        has_second_pass = hit_rate >= 20 or kernel.mix.count("MUFU", modifier="EX2") > 0
        return "row_reduction" if has_second_pass else "tree_reduction"
    if _is_tiled_product(kernel):
        if kernel.facts.fma_per_load is not None:
            has_register_tile = kernel.facts.fma_per_load >= REGISTER_TILE_FMA_PER_LOAD
        else:
            has_register_tile = (kernel.fp32_share or 0) >= 0.7 or (
                kernel.get("registers", 0) >= REGISTER_TILE_REGISTERS and kernel.get_max_load("lsu") < 0.7
            )
        return "register_tiled_product" if has_register_tile else "shared_tiled_product"
    if _is_issue_bound(kernel):
        return "instruction_bound"
    # A few words per warp hold partial sums. A tile has at least one element per thread.
    has_partial_sums = 0 < (kernel.shared_bytes or 0) < 2 * threads or _has_long_loop(kernel)
    if kernel.facts.uses_shuffles or (_has_linear_block(kernel) and has_partial_sums):
        return "row_reduction"
    is_transpose = kernel.mix and kernel.mix.count("LDS") <= kernel.mix.count("STS")
    return "stencil" if (kernel.accesses_per_thread or 0) >= 10 and not is_transpose else "streaming"


def _has_linear_block(kernel: LaunchMetrics) -> bool:
    return not kernel.launch.block or kernel.launch.block[1] == 1


def _is_issue_bound(kernel: LaunchMetrics) -> bool:
    return kernel.get_max_load("issue", "alu", "fma", "sm") >= max(
        0.6, 1.1 * kernel.get_max_load("l1", "memory", "lsu", "l2", "dram")
    )


def _classify_without_shared(kernel: LaunchMetrics) -> KernelClass:
    if _has_long_loop(kernel) and _has_cached_rereads(kernel):
        share = _get_fma_share(kernel)
        is_product = share is None or share >= 0.04 or kernel.mix.get_share("IMAD") > 0.4
        return "untiled_product" if is_product else "stencil"
    if _is_issue_bound(kernel):
        return "instruction_bound"
    if kernel.facts.uses_shuffles:
        return "row_reduction"
    access_count, hit_rate = kernel.accesses_per_thread, kernel.get("l1_hit_rate", 0)
    sectors, excess = kernel.global_sectors or (0, 0)
    is_scattered = excess > 0.5 * sectors and kernel.get("load_bytes_per_sector", 0) < 20
    is_strided_copy = kernel.get("store_bytes_per_sector") == kernel.get("load_bytes_per_sector", 0)
    if is_scattered and not is_strided_copy and hit_rate < 60 and (access_count or 0) >= 3:
        return "gather"
    # Threads that walk lists of different lengths, as in a sparse product.
    is_irregular = kernel.get("active_threads", WARP_SIZE) < 24 < kernel.lanes_launched
    if is_irregular and kernel.sum_stalls("global") > 0.4 and hit_rate >= 10:
        return "gather"
    if (access_count or 0) >= 40 and hit_rate >= 2 and _has_linear_block(kernel):
        return "row_reduction"  # a warp or a thread per row; a grid-stride loop has no L1 hits
    is_dram_bound_stride = is_scattered and kernel.get_max_load("dram") > 0.6
    return (
        "stencil" if hit_rate >= 45 and (access_count or 4) >= 4 and not is_dram_bound_stride else "streaming"
    )


def _has_cached_rereads(kernel: LaunchMetrics) -> bool:
    """Whether the caches are among the busiest units, and serve many times what DRAM does."""
    cache_load = max(_get_l1_load(kernel), 0.75 * kernel.get_max_load("l2"))
    if cache_load < 0.7 * kernel.max_load:
        return False
    if kernel.dram_bytes and kernel.memory_instructions:
        return 4 * WARP_SIZE * kernel.memory_instructions >= 8 * kernel.dram_bytes
    return kernel.get_max_load("dram") < 0.5 * cache_load
