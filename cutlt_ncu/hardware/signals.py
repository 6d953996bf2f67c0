"""Signals: version-independent metric names, each with its unit, ncu metric names and details-page labels.

Readers key `Launch.metrics` by signal name, and rules use only these names.
"""

from __future__ import annotations

from typing import NamedTuple

ELAPSED_SUFFIX = ".avg.pct_of_peak_sustained_elapsed"
ACTIVE_SUFFIX = ".avg.pct_of_peak_sustained_active"


class Signal(NamedTuple):
    unit: str  # base unit of the stored value
    names: tuple[str, ...]  # ncu metric names, in order of preference; they vary by chip and version
    labels: tuple[str, ...] = ()  # labels on the details page
    # Utilization of a hardware unit, in percent of elapsed cycles. A value from an ACTIVE_SUFFIX metric is
    # multiplied by the ratio of SM active cycles to elapsed cycles.
    is_utilization: bool = False


def _define(unit: str, *names: str, label: str | tuple[str, ...] = ()) -> Signal:
    return Signal(unit, names, (label,) if isinstance(label, str) else label)


def _define_utilization(*bases: str, label: str | tuple[str, ...] = ()) -> Signal:
    names = (base + suffix for base in bases for suffix in (ELAPSED_SUFFIX, ACTIVE_SUFFIX))
    return _define("%", *names, label=label)._replace(is_utilization=True)


STALLS = (
    "barrier",
    "branch_resolving",
    "dispatch_stall",
    "drain",
    "gmma",
    "imc_miss",
    "lg_throttle",
    "long_scoreboard",
    "math_pipe_throttle",
    "membar",
    "mio_throttle",
    "misc",
    "no_instruction",
    "not_selected",
    "selected",
    "short_scoreboard",
    "sleeping",
    "tex_throttle",
    "wait",
)

SIGNALS: dict[str, Signal] = {
    # Time and device
    "duration": _define("ns", "gpu__time_duration.sum", label="Duration"),
    "cycles": _define(
        "cycle",
        "gpc__cycles_elapsed.max",
        "sm__cycles_elapsed.max",
        "sm__cycles_elapsed.avg",
        label=("Elapsed Cycles", "Cycles"),
    ),
    "sm_active_cycles": _define(
        "cycle", "sm__cycles_active.avg", label=("SM Active Cycles", "Average SM Active Cycles")
    ),
    # Instructions per elapsed cycle: the mean over the SMs, and the busiest SM's
    "sm_ipc": _define("inst/cycle", "sm__inst_executed.avg.per_cycle_elapsed"),
    "max_sm_ipc": _define("inst/cycle", "sm__inst_executed.max.per_cycle_elapsed"),
    "is_integrated": _define("", "device__attribute_integrated"),
    "sm_hz": _define(
        "hz", "gpc__cycles_elapsed.avg.per_second", "sm__cycles_elapsed.avg.per_second", label="SM Frequency"
    ),
    "dram_hz": _define(
        "hz", "dram__cycles_elapsed.avg.per_second", label=("DRAM Frequency", "Memory Frequency")
    ),
    "sm_count": _define("", "launch__sm_count", "device__attribute_multiprocessor_count", label="# SMs"),
    "fp64_ratio": _define("", "device__attribute_single_to_double_precision_perf_ratio"),
    # Speed of light
    "sm": _define_utilization(
        "sm__throughput",
        label=("Compute (SM) Throughput", "Compute (SM) [%]", "SM [%]", "Compute Throughput"),
    ),
    "memory": _define_utilization(
        "gpu__compute_memory_throughput", label=("Memory Throughput", "Memory [%]")
    ),
    "memory_access": _define_utilization("gpu__compute_memory_access_throughput", label="Mem Busy"),
    "memory_request": _define_utilization("gpu__compute_memory_request_throughput", label="Max Bandwidth"),
    "dram": _define_utilization(
        "gpu__dram_throughput",
        "dram__throughput",
        label=("DRAM Throughput", "SOL DRAM", "SOL FB"),
    ),
    "l2": _define_utilization("lts__throughput", label=("L2 Cache Throughput", "SOL L2 Cache", "SOL L2")),
    "l1": _define_utilization(
        "l1tex__throughput", label=("L1/TEX Cache Throughput", "SOL L1/TEX Cache", "SOL TEX")
    ),
    # Throughput breakdown
    "l1_wavefronts": _define_utilization("l1tex__data_pipe_lsu_wavefronts"),
    "l2_atomic": _define_utilization("lts__d_atomic_input_cycles_active"),
    "issue": _define_utilization(
        "sm__issue_active", "sm__inst_issued", "smsp__issue_active", label="Issue Slots Busy"
    ),
    "sm_busy": _define_utilization("sm__instruction_throughput", label="SM Busy"),
    "mem_pipes": _define_utilization("sm__memory_throughput", label="Mem Pipes Busy"),
    "lsu": _define_utilization("sm__inst_executed_pipe_lsu"),
    "adu": _define_utilization("sm__inst_executed_pipe_adu"),
    "alu": _define_utilization("sm__pipe_alu_cycles_active", "sm__inst_executed_pipe_alu"),
    "fma": _define_utilization("sm__pipe_fma_cycles_active", "sm__inst_executed_pipe_fma"),
    "fp16": _define_utilization("sm__inst_executed_pipe_fp16", "sm__inst_executed_pipe_fma_type_fp16"),
    "fp64": _define_utilization("sm__pipe_fp64_cycles_active", "sm__inst_executed_pipe_fp64"),
    "xu": _define_utilization("sm__inst_executed_pipe_xu"),
    "tex": _define_utilization("sm__inst_executed_pipe_tex"),
    "tensor": _define_utilization(
        "sm__pipe_tensor_cycles_active",
        "sm__pipe_tensor_cycles_active_v2",
        "sm__pipe_tensor_op_hmma_cycles_active",
        label="Tensor Pipe (MMA instruction) Utilization",
    ),
    # Arithmetic. The *_per_cycle rates count thread instructions over the whole GPU.
    "fp32_of_peak": _define("%"),  # stated only in a details page's roofline message
    "fp64_of_peak": _define("%"),
    **{
        f"{op}_per_cycle": _define(
            "inst/cycle",
            f"smsp__sass_thread_inst_executed_op_{op}_pred_on.sum.per_cycle_elapsed",
            label=f"Predicated-On {op.upper()} Thread Instructions Executed Per Cycle",
        )
        for op in ("fadd", "fmul", "ffma", "dadd", "dmul", "dfma")
    },
    "ffma_peak": _define(
        "inst/cycle",
        "sm__sass_thread_inst_executed_op_ffma_pred_on.sum.peak_sustained",
        label="Theoretical Predicated-On FFMA Thread Instructions Executed",
    ),
    "dfma_peak": _define(
        "inst/cycle",
        "sm__sass_thread_inst_executed_op_dfma_pred_on.sum.peak_sustained",
        label="Theoretical Predicated-On DFMA Thread Instructions Executed",
    ),
    "fp32_fused": _define("inst"),  # warp instructions; stated only in a details page's message
    "fp32_unfused": _define("inst"),
    # Instructions, counted per warp
    "instructions": _define(
        "inst",
        "smsp__inst_executed.sum",
        "sm__inst_executed.sum",
        "inst_executed",
        label="Executed Instructions",
    ),
    "branches": _define("inst", "smsp__inst_executed_op_branch.sum", label="Branch Instructions"),
    "branch_efficiency": _define(
        "%", "smsp__sass_average_branch_targets_threads_uniform.pct", label="Branch Efficiency"
    ),
    "active_threads": _define(
        "", "smsp__thread_inst_executed_per_inst_executed.ratio", label="Avg. Active Threads Per Warp"
    ),
    "useful_threads": _define(
        "",
        "smsp__thread_inst_executed_pred_on_per_inst_executed.ratio",
        label="Avg. Not Predicated Off Threads Per Warp",
    ),
    **{
        f"{space}_{kind}s": _define(
            "inst",
            f"sass__inst_executed_{space}_{kind}s",
            f"smsp__sass_inst_executed_op_{space}_{op}.sum",
            f"smsp__inst_executed_op_{space}_{op}.sum",
        )
        for space in ("global", "shared", "local")
        for kind, op in (("load", "ld"), ("store", "st"))
    },
    "spill_requests": _define(
        "",
        "derived__local_spilling_requests",
        "sass__inst_executed_register_spilling_mem_local",
        label="Local Memory Spilling Requests",
    ),
    "local_instructions": _define("inst"),  # local loads plus stores; a details page states only the sum
    "async_copies": _define("inst", "smsp__inst_executed_op_ldgsts.sum"),
    "tma_loads": _define("inst", "smsp__inst_executed_op_tma_ld.sum"),
    "tma_stores": _define("inst", "smsp__inst_executed_op_tma_st.sum"),
    "shared_atomics": _define("inst", "smsp__inst_executed_op_shared_atom.sum"),
    # Memory traffic
    "dram_read_bytes": _define("byte", "dram__bytes_read.sum", "dram__bytes_op_read.sum"),
    "dram_write_bytes": _define("byte", "dram__bytes_write.sum", "dram__bytes_op_write.sum"),
    "dram_rate": _define("byte/s", "dram__bytes.sum.per_second", label="Memory Throughput"),
    # System memory: the host's, or all memory of an integrated GPU
    "sysmem_sectors": _define("sector", "lts__t_sectors_srcunit_tex_aperture_sysmem_lookup_miss.sum"),
    "sysmem_read_sectors": _define("sector", "lts__d_sectors_fill_sysmem.sum"),
    "sysmem_write_sectors": _define("sector", "lts__t_sectors_aperture_sysmem_op_write.sum"),
    "l1_hit_rate": _define("%", "l1tex__t_sector_hit_rate.pct", label=("L1/TEX Hit Rate", "L1 Hit Rate")),
    "l2_hit_rate": _define("%", "lts__t_sector_hit_rate.pct", label="L2 Hit Rate"),
    "l2_read_sectors": _define("sector", "lts__t_sectors_srcunit_tex_op_read.sum"),
    "l2_write_sectors": _define("sector", "lts__t_sectors_srcunit_tex_op_write.sum"),
    **{
        f"{kind}_{quantity}s": _define(quantity, f"l1tex__t_{quantity}s_pipe_lsu_mem_{op}.sum")
        for quantity in ("request", "sector")
        for kind, op in (
            ("load", "global_op_ld"),
            ("store", "global_op_st"),
            ("atom", "global_op_atom"),
            ("red", "global_op_red"),
            ("local_load", "local_op_ld"),
            ("local_store", "local_op_st"),
        )
    },
    "load_bytes_per_sector": _define(
        "byte/sector", "smsp__sass_average_data_bytes_per_sector_mem_global_op_ld.ratio"
    ),
    "store_bytes_per_sector": _define(
        "byte/sector", "smsp__sass_average_data_bytes_per_sector_mem_global_op_st.ratio"
    ),
    # Per-instruction counts, summed: actual and ideal
    "global_sectors": _define(
        "sector", "memory_l2_theoretical_sectors_global", label="L2 Theoretical Sectors Global"
    ),
    "global_sectors_ideal": _define(
        "sector", "memory_l2_theoretical_sectors_global_ideal", label="L2 Theoretical Sectors Global Ideal"
    ),
    "shared_wavefronts": _define("", "memory_l1_wavefronts_shared", label="L1 Wavefronts Shared"),
    "shared_wavefronts_ideal": _define(
        "", "memory_l1_wavefronts_shared_ideal", label="L1 Wavefronts Shared Ideal"
    ),
    # Hardware counters for shared memory; they include arbitration conflicts that the code did not cause
    **{
        f"shared_{kind}_{quantity}": _define("", f"l1tex__{counter}_mem_shared_op_{op}.sum")
        for quantity, counter in (
            ("conflicts", "data_bank_conflicts_pipe_lsu"),
            ("wavefronts", "data_pipe_lsu_wavefronts"),
        )
        for kind, op in (("load", "ld"), ("store", "st"))
    },
    # Scheduling. Each stall is in warp cycles per issued instruction; they add up to warp_cycles.
    "warp_cycles": _define(
        "cycle",
        "smsp__average_warp_latency_per_inst_issued.ratio",
        label="Warp Cycles Per Issued Instruction",
    ),
    "eligible_warps": _define(
        "warp", "smsp__warps_eligible.avg.per_cycle_active", label="Eligible Warps Per Scheduler"
    ),
    **{
        f"stall_{reason}": _define(
            "cycle",
            f"smsp__average_warps_issue_stalled_{reason}_per_issue_active.ratio",
            label="Selected" if reason == "selected" else f"Stall {reason.replace('_', ' ').title()}",
        )
        for reason in STALLS
    },
    # Launch and occupancy
    "grid_size": _define("", "launch__grid_size", label=("Grid Size", "#Thread Blocks Launched")),
    "block_size": _define("", "launch__block_size", label=("Block Size", "Block Size (Chosen by Compiler)")),
    "registers": _define(
        "register/thread", "launch__registers_per_thread", label=("Registers Per Thread", "# Registers")
    ),
    "static_shared": _define(
        "byte/block", "launch__shared_mem_per_block_static", label="Static Shared Memory Per Block"
    ),
    "dynamic_shared": _define(
        "byte/block", "launch__shared_mem_per_block_dynamic", label="Dynamic Shared Memory Per Block"
    ),
    "waves": _define("", "launch__waves_per_multiprocessor", label="Waves Per SM"),
    "limit_blocks": _define("block", "launch__occupancy_limit_blocks", label="Block Limit SM"),
    "limit_registers": _define("block", "launch__occupancy_limit_registers", label="Block Limit Registers"),
    "limit_shared": _define("block", "launch__occupancy_limit_shared_mem", label="Block Limit Shared Mem"),
    "limit_warps": _define("block", "launch__occupancy_limit_warps", label="Block Limit Warps"),
    "limit_barriers": _define("block", "launch__occupancy_limit_barriers", label="Block Limit Barriers"),
    "cluster_size": _define("", "launch__cluster_size", label="Cluster Size"),
    "max_active_clusters": _define("cluster", "launch__cluster_max_active", label="Max Active Clusters"),
    "theoretical_occupancy": _define(
        "%", "sm__maximum_warps_per_active_cycle_pct", label="Theoretical Occupancy"
    ),
    "achieved_occupancy": _define("%", "sm__warps_active" + ACTIVE_SUFFIX, label="Achieved Occupancy"),
    "theoretical_warps": _define(
        "warp", "sm__maximum_warps_avg_per_active_cycle", label="Theoretical Active Warps per SM"
    ),
    "achieved_warps": _define(
        "warp", "sm__warps_active.avg.per_cycle_active", label="Achieved Active Warps Per SM"
    ),
    # 1 for a tile (cuTile) launch
    "tile_kernel": _define("", "launch__execution_model", label="Launch Execution Model"),
}

# Details-page labels of metrics that are not signals, but from which missing signals are derived.
SUPPORTING_LABELS = {
    "Executed Ipc Active": "sm__inst_executed.avg.per_cycle_active",
    "Executed Ipc Elapsed": "sm__inst_executed.avg.per_cycle_elapsed",
    "Issued Ipc Active": "sm__inst_issued.avg.per_cycle_active",
    "Avg. Executed Instructions Per Scheduler": "smsp__inst_executed.avg",
    "Avg. Issued Instructions Per Scheduler": "smsp__inst_issued.avg",
}

# Metric names of ncu 2019 and older, on Pascal and Volta. Current ncu no longer lists these.
LEGACY_METRIC_NAMES = {
    "duration": "gpu__time_duration",
    "cycles": "gpc__elapsed_cycles_max",
    "sm_hz": "gpc__frequency",
    "dram_hz": "dram__frequency",
    "sm": "sm__sol_pct",
    "memory": "gpu__compute_memory_sol_pct",
    "dram": "fbpa__sol_pct",
    "l2": "ltc__sol_pct",
    "l1": "tex__sol_pct",
    "issue": "sm__inst_issued_per_active_cycle_sol_pct",
    "active_threads": "smsp__thread_inst_executed_per_inst_executed",
    "useful_threads": "smsp__thread_inst_executed_not_pred_off_per_inst_executed",
    "shared_atomics": "smsp__inst_executed_shared_atomics_sum",
    "dram_read_bytes": "dram__read_bytes",
    "dram_write_bytes": "dram__write_bytes",
    "dram_rate": "dram__bytes_per_sec",
    "l1_hit_rate": "tex__hitrate_pct",
    "l2_hit_rate": "lts__request_total_sectors_hitrate_pct",
    "shared_load_conflicts": "sm__shmem_ld_bank_conflict_sum",
    "shared_store_conflicts": "sm__shmem_st_bank_conflict_sum",
    "warp_cycles": "smsp__warp_cycles_per_issue_active",
    "eligible_warps": "smsp__eligible_warps_avg_per_active_cycle",
    "achieved_occupancy": "sm__active_warps_avg_per_active_cycle_pct",
    "achieved_warps": "sm__active_warps_avg_per_active_cycle",
    **{
        f"stall_{reason}": f"smsp__warp_cycles_per_issue_stall_{reason}"
        for reason in STALLS
        if reason not in ("branch_resolving", "gmma", "lg_throttle", "no_instruction", "sleeping")
    },
    "stall_no_instruction": "smsp__warp_cycles_per_issue_stall_no_instructions",
}

# The keys of `Launch.hotspots`, with the quantity that is summed per source line.
HOTSPOTS = {
    "excess_wavefronts": "shared wavefronts in excess of the ideal",
    "excess_sectors": "global sectors in excess of the ideal",
    "idle_lanes": "lanes that were inactive or predicated off",
    "instructions": "executed instructions",
    "loads": "executed global and shared loads",
    "narrow": "executed global and shared loads and stores of under 128 bits",
    "local": "executed local loads and stores",
    "atomics": "executed atomics and reductions",
    "fp64": "executed FP64 instructions, conversions included",
    "fma": "executed floating-point multiply-adds and integer dot products",
    "special": "executed MUFU instructions",
    "barrier_stalls": "samples stalled on a barrier, at the barrier's own line",
    "load_stalls": "samples stalled on a global load, at the line that waits",
}
