"""Synthetic launches for testing rules. None of these numbers was measured."""

from cutlt_ncu.diagnose import diagnose_profile
from cutlt_ncu.hardware.signals import STALLS
from cutlt_ncu.model import Launch, Profile
from cutlt_ncu.render import analysis as renderer
from cutlt_ncu.render.formats import render_result
from cutlt_ncu.render.message import resolve_messages

SMS, CYCLES = 100, 1.5e6
SM_CYCLES = SMS * CYCLES

# A launch that fills the GPU, with no inefficiency and no saturated unit.
BASELINE_METRICS = (
    {
        "duration": 1e6,
        "cycles": CYCLES,
        "sm_hz": 1.5e9,
        "sm_count": SMS,
        "grid_size": 80000,
        "block_size": 256,
        "waves": 100,
        "registers": 32,
        "static_shared": 0,
        "dynamic_shared": 0,
        "limit_warps": 8,
        "limit_registers": 8,
        "limit_shared": 32,
        "limit_blocks": 32,
        "theoretical_occupancy": 100,
        "achieved_occupancy": 95,
        "dram": 20,
        "l2": 15,
        "l1": 10,
        "lsu": 5,
        "issue": 15,
        "fma": 10,
        "dram_rate": 4e11,
        "instructions": 1e8,
        "active_threads": 32,
        "useful_threads": 32,
        "global_sectors": 1.2e7,
        "global_sectors_ideal": 1.2e7,
        "shared_wavefronts": 0,
        "shared_wavefronts_ideal": 0,
        "local_loads": 0,
        "red_requests": 0,
    }
    | {f"stall_{reason}": 0 for reason in STALLS}
    | {"stall_selected": 1, "stall_wait": 3}
)
BASELINE_OPCODES = {"FADD": 8e7, "IMAD": 1.9e7, "LDG.E.128": 1e6}

# By cause, the metrics that override BASELINE_METRICS in a kernel with that inefficiency.
METRICS_BY_CAUSE = {
    "uncoalesced_global": {"l1": 90, "global_sectors": 9.6e7, "stall_lg_throttle": 60},
    "bank_conflicts": {
        "l1": 92,
        "dram": 55,
        "shared_wavefronts": 0.8 * SM_CYCLES,
        "shared_wavefronts_ideal": 0.05 * SM_CYCLES,
        "stall_mio_throttle": 60,
        "stall_long_scoreboard": 14,
        "stall_barrier": 12,
    },
    "low_reuse": {"l1": 92, "lsu": 80, "stall_mio_throttle": 30, "opcodes": {"FFMA": 3e7, "LDS.128": 6e7}},
    "narrow_access": {
        "l1": 90,
        "lsu": 90,
        "l1_wavefronts": 40,
        "grid_size": 2e6,
        "stall_lg_throttle": 30,
        "opcodes": {"FADD": 3e7, "LDG.E.U8": 3.5e7, "STG.E.U8": 3.5e7},
    },
    "memory_latency": {"stall_long_scoreboard": 60},
    "small_grid": {
        "grid_size": 16,
        "waves": 0.02,
        "achieved_occupancy": 12,
        "dram": 4,
        "l2": 3,
        "issue": 5,
        "fma": 3,
        "l1": 3,
        "lsu": 1,
    },
    "load_imbalance": {"sm_ipc": 0.6, "max_sm_ipc": 2.4, "sm_active_cycles": 0.3 * CYCLES},
    "tail_wave": {"grid_size": 110, "waves": 1.1, "limit_shared": 1, "issue": 50},
    "occupancy": {
        "theoretical_occupancy": 12.5,
        "achieved_occupancy": 12,
        "limit_registers": 1,
        "registers": 200,
    },
    "register_spill": {
        "l1": 85,
        "lsu": 45,
        "local_loads": 2e7,
        "local_stores": 1e7,
        "stall_long_scoreboard": 30,
        "opcodes": {"FADD": 6.9e7, "LDL": 2e7, "STL": 1e7, "LDG.E.128": 1e6},
    },
    "divergence": {"issue": 85, "active_threads": 10, "useful_threads": 9},
    "atomics": {
        "dram": 2,
        "l2": 5,
        "l1": 2,
        "lsu": 1,
        "issue": 1,
        "fma": 1,
        "red_requests": 2e4,
        "red_sectors": 6.4e5,
        "stall_drain": 2000,
    },
    "barrier": {"stall_barrier": 20},
    "fp64": {"fp64": 85, "fp64_ratio": 64, "stall_tex_throttle": 100},
    "no_tensor_cores": {
        "grid_size": 8000,
        "issue": 80,
        "fma": 70,
        "l1": 45,
        "opcodes": {"FFMA": 9e7, "LDS.128": 6e6, "IMAD": 4e6},
    },
    "instruction_overhead": {
        "issue": 88,
        "alu": 70,
        "opcodes": {"FADD": 1e7, "IADD3": 6e7, "ISETP.GE": 2e7, "BRA": 1e7},
    },
    "special_functions": {
        "issue": 85,
        "xu": 40,
        "opcodes": {"FFMA": 8e7, "MUFU.RCP": 8e6, "FCHK": 8e6, "IMAD": 4e6},
    },
}


def build_launch(
    name="kernel", index=0, file="synthetic", opcodes=BASELINE_OPCODES, without=(), fields=None, **changed
):
    metrics = BASELINE_METRICS | changed
    metrics.setdefault(
        "sm", max(metrics.get(unit, 0) for unit in ("issue", "lsu", "fma", "fp64", "tensor", "xu"))
    )
    metrics.setdefault("warp_cycles", sum(metrics[f"stall_{reason}"] for reason in STALLS))
    metrics = {signal: float(value) for signal, value in metrics.items() if signal not in without}
    known = {"signature": f"{name}(float *)", "compute_capability": (9, 0), "opcodes": opcodes}
    return Launch(name=name, file=file, index=index, metrics=metrics, **known | (fields or {}))


def analyze_launches(*launches, **profile):
    return resolve_messages(diagnose_profile(Profile(launches, **profile)))


def render_analysis(result, output_format, show_all=False):
    return render_result(renderer, result, output_format, show_all)


def diagnose_launch(**options):
    return analyze_launches(build_launch(**options)).kernels[0]
