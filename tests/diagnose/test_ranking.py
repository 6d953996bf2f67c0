"""Kernel classes, the order and basis of findings, and `at_limit`."""

import json

import pytest

from cutlt_ncu.diagnose.causes import CAUSES
from cutlt_ncu.diagnose.ranking import BASE_LIKELIHOODS
from cutlt_ncu.model import Location
from cutlt_ncu.model.launch import InstructionRecord
from tests.synthetic import (
    BASELINE_METRICS,
    METRICS_BY_CAUSE,
    analyze_launches,
    build_launch,
    diagnose_launch,
    render_analysis,
)

LOOP = {"grid_size": 2000, "waves": 5, "l1_hit_rate": 2, "l2_hit_rate": 90, "dram_rate": 1e10, "dram": 3}
TILED = LOOP | {"static_shared": 8192, "l1": 85, "lsu": 75, "issue": 40, "stall_mio_throttle": 20}
ROWS = {"static_shared": 128, "dram": 88, "l1_hit_rate": 2, "stall_long_scoreboard": 60}
CLASSES = {
    "streaming": {"dram": 55, "stall_long_scoreboard": 60, "opcodes": {"LDG.E.U16": 2e6, "IMAD": 6e6}},
    "untiled_product": TILED
    | {"static_shared": 0, "l1_hit_rate": 90, "opcodes": {"LDG.E": 4e7, "FFMA": 2e7, "IADD3": 4e7}},
    "shared_tiled_product": TILED | {"opcodes": {"LDS": 5e7, "STS": 3e6, "LDG.E": 3e6, "FFMA": 4e7}},
    "register_tiled_product": TILED
    | {"lsu": 30, "l1": 70, "registers": 110, "stall_long_scoreboard": 8}
    | {"opcodes": {"LDS": 9e6, "STS": 1e6, "LDG.E": 1e6, "FFMA": 8e7}},
    "tensor_pipeline": LOOP
    | {"static_shared": 32768, "tensor": 25, "stall_long_scoreboard": 8, "stall_barrier": 6}
    | {"opcodes": {"HMMA.16816": 2e7, "LDSM.16": 5e6, "STS.128": 1e6, "LDG.E.128": 1e6}},
    "tree_reduction": {"static_shared": 1024, "lsu": 85, "l1": 50, "useful_threads": 20, "stall_barrier": 3}
    | {"opcodes": {"LDS": 1.6e7, "STS": 9e6, "BAR.SYNC": 9e6, "LDG.E": 1e6, "FADD": 4e7}},
    "row_reduction": ROWS
    | {"load_sectors": 3e7, "store_sectors": 1e7, "opcodes": {"LDG.E.128": 2e6, "SHFL": 1e6, "FADD": 9e6}},
    "matrix_vector": LOOP
    | {"l1": 80, "dram": 40, "l1_hit_rate": 80, "l2_hit_rate": 8, "opcodes": {"LDG.E.128": 2e6, "FFMA": 8e6}},
    "scatter": METRICS_BY_CAUSE["atomics"] | {"opcodes": {"RED.E.ADD": 2e4, "LDG.E": 2e4}},
    "instruction_bound": METRICS_BY_CAUSE["instruction_overhead"],
}
FIRST_CAUSES = {
    "streaming": "narrow_access",
    "untiled_product": "low_reuse",
    "shared_tiled_product": "low_reuse",
    "register_tiled_product": "narrow_access",
    "tensor_pipeline": "memory_latency",
    "tree_reduction": "barrier",
    "row_reduction": "low_reuse",
    "matrix_vector": "low_reuse",
    "scatter": "atomics",
    "instruction_bound": "instruction_overhead",
}


def build_sparse_diagnosis(**metrics):
    """Return the diagnosis of a launch that has only `metrics`."""
    without = {*BASELINE_METRICS, "sm", "warp_cycles"} - metrics.keys()
    return diagnose_launch(**metrics, without=without, opcodes={})


def test_every_cause_has_a_likelihood():
    assert tuple(BASE_LIKELIHOODS) == CAUSES


@pytest.mark.parametrize("kernel_class", CLASSES)
def test_class_selects_the_first_finding(kernel_class):
    kernel = diagnose_launch(**CLASSES[kernel_class])
    assert (kernel.kernel_class, kernel.findings[0].cause) == (kernel_class, FIRST_CAUSES[kernel_class])


def test_class_and_basis_are_in_both_formats():
    result = analyze_launches(build_launch(**CLASSES["shared_tiled_product"]))
    (kernel,) = json.loads(render_analysis(result, "json"))["kernels"]
    assert (kernel["kernel_class"], kernel["facts"]["uses_shared"]) == ("shared_tiled_product", True)
    bases = {finding["cause"]: finding["basis"] for finding in kernel["findings"]}
    assert (bases["low_reuse"], bases["narrow_access"]) == ("typical", "counted")
    assert "typical for this kernel class" in render_analysis(result, "markdown")


def test_markdown_has_three_findings_unless_all_are_requested():
    flaws = (
        METRICS_BY_CAUSE["occupancy"] | CLASSES["register_tiled_product"] | {"l1": 45, "global_sectors": 4e7}
    )
    result = analyze_launches(build_launch(**flaws))
    assert render_analysis(result, "markdown").count("\n### ") == 3
    assert render_analysis(result, "markdown", show_all=True).count("\n### ") > 3


@pytest.mark.parametrize(
    ("gpu", "capability", "expected"),
    [
        ("NVIDIA GeForce MX450", (7, 5), None),
        ("NVIDIA T1000", (7, 5), None),
        ("Tesla T4", (7, 5), False),
        ("NVIDIA A100", (8, 0), True),
        ("Tesla P100", (6, 0), None),
    ],
)
def test_tensor_cores_and_tf32_are_offered_where_the_gpu_has_them(gpu, capability, expected):
    kernel = diagnose_launch(
        **CLASSES["shared_tiled_product"], fields={"gpu": gpu, "compute_capability": capability}
    )
    finding = kernel.finding("no_tensor_cores")
    assert (finding and "TF32" in finding.detail) == expected


def test_tensor_cores_come_first_if_the_inputs_are_narrow_already():
    kernel = diagnose_launch(
        **CLASSES["shared_tiled_product"], fields={"signature": "k(const __half *, float *)"}
    )
    assert kernel.findings[0].cause == "no_tensor_cores"


@pytest.mark.parametrize(
    ("changed", "expected"),
    [
        ({"dram": 90}, None),
        ({"dram": 81}, "check_ceiling"),
        ({"dram": 90, "without": ["global_sectors"]}, "check_access_patterns"),
        (CLASSES["row_reduction"] | {"dram_read_bytes": 9e8, "dram_write_bytes": 3e8}, "check_traffic"),
    ],
)
def test_at_limit_needs_every_condition(changed, expected):
    kernel = diagnose_launch(**changed)
    assert kernel.at_limit == (expected is None)
    assert (kernel.limit_check and kernel.limit_check.code) == (expected and f"diagnose.{expected}")


def test_debug_build_has_no_estimates():
    kernel = diagnose_launch(**METRICS_BY_CAUSE["bank_conflicts"], opcodes={"MOV": 55, "IADD3": 7, "LD.E": 2})
    assert {finding.speedup for finding in kernel.findings} == {None}
    assert kernel.outlook is None


@pytest.mark.parametrize("workload_type", ["range", "graph"])
def test_range_is_not_diagnosed_as_a_kernel(workload_type):
    kernel = diagnose_launch(**METRICS_BY_CAUSE["fp64"], fields={"workload_type": workload_type})
    assert (kernel.findings, kernel.kernel_class, kernel.at_limit) == ((), None, False)
    assert workload_type in kernel.warnings[0]


def test_full_occupancy_is_not_too_few_warps():
    single_block = {"block_size": 1024, "limit_warps": 1}
    assert not diagnose_launch(**single_block, achieved_occupancy=99).finding("occupancy")
    assert diagnose_launch(**single_block, achieved_occupancy=70).finding("occupancy")


def test_unidentified_memory_unit_can_lead():
    kernel = build_sparse_diagnosis(memory=45, sm=20)
    assert kernel.units[0].unit == "memory"
    assert kernel.outlook.speedup * kernel.outlook.headroom <= 2.01


def test_stall_table_without_a_total_is_its_own_total():
    stalls = {"long_scoreboard": 12, "wait": 3, "selected": 1, "barrier": 2, "sleeping": 2}
    kernel = build_sparse_diagnosis(sm=30, memory=20, **{f"stall_{name}": n for name, n in stalls.items()})
    assert (kernel.stalls["waiting for global loads"], kernel.stalls["sleeping"]) == (0.6, 0.1)
    assert kernel.findings[0].cause == "memory_latency"


@pytest.mark.parametrize(("sectors", "expected"), [(4, None), (19, "at least 1.2×"), (32, "at least 2.0×")])
def test_sectors_per_request_give_a_lower_bound(sectors, expected):
    findings = build_sparse_diagnosis(load_requests=1e5, load_sectors=sectors * 1e5).findings
    assert [expected in finding.detail for finding in findings] == ([True] if expected else [])


def test_conflict_counters_name_the_metric_that_confirms_them():
    (finding,) = build_sparse_diagnosis(shared_load_conflicts=5e5).findings
    assert "memory_l1_wavefronts_shared_ideal" in finding.detail


def test_system_memory_is_a_finding_only_on_a_discrete_gpu():
    flaws = {"sysmem_sectors": 4e5, "dram": 1, "dram_rate": 1e9, "stall_long_scoreboard": 90}
    assert "host memory" in diagnose_launch(**flaws, is_integrated=0).findings[0].detail
    assert "host memory" not in diagnose_launch(**flaws, is_integrated=1).findings[0].detail


def test_integrated_gpu_has_a_dram_load():
    kernel = diagnose_launch(dram_rate=250e9, without=["dram"], fields={"compute_capability": (12, 1)})
    assert kernel.bottleneck == "DRAM_MEMORY_BOUND"


def test_clusters_that_leave_sms_idle_are_a_finding():
    persistent = {"grid_size": 100, "waves": 1, "limit_shared": 1, "cluster_size": 4}
    assert diagnose_launch(**persistent, max_active_clusters=22).finding("tail_wave")
    assert not diagnose_launch(**persistent, max_active_clusters=25).finding("tail_wave")


def test_stall_is_attributed_to_the_load():
    lines = ("LDG.E R4, [R2.64]", "FADD R6, R4, R6", "EXIT")
    instructions = tuple(
        InstructionRecord(
            16 * i, text, Location("a.cu", i + 1), 8, 256, 1, {"long_scoreboard": 90 * (i == 1)}
        )
        for i, text in enumerate(lines)
    )
    fields = {"instructions": instructions, "hotspots": {"load_stalls": Location("a.cu", 2)}}
    assert diagnose_launch(**METRICS_BY_CAUSE["memory_latency"], fields=fields).findings[0].location.line == 1


@pytest.mark.parametrize(("lsu", "expected"), [(60, "narrow_access"), (25, "bank_conflicts")])
def test_wavefronts_per_access_order_a_register_tile_without_opcodes(lsu, expected):
    kernel = diagnose_launch(
        **TILED | {"l1": 72, "lsu": lsu, "issue": 55, "fma": 50, "registers": 110, "stall_mio_throttle": 2},
        opcodes={},
        without=("global_sectors", "global_sectors_ideal", "shared_wavefronts", "shared_wavefronts_ideal"),
    )
    causes = [finding.cause for finding in kernel.findings]
    assert kernel.kernel_class == "register_tiled_product"
    assert next(cause for cause in causes if cause in ("narrow_access", "bank_conflicts")) == expected


def test_measured_stalls_are_a_finding_without_unit_loads():
    kernel = diagnose_launch(
        stall_long_scoreboard=30, without=("sm", "dram", "l1", "l2", "lsu", "issue", "fma")
    )
    assert [(finding.cause, finding.speedup) for finding in kernel.findings] == [("memory_latency", None)]


@pytest.mark.parametrize(("block_size", "expected"), [(8, True), (32, False)])
def test_partial_warps_count_toward_a_small_grid(block_size, expected):
    kernel = diagnose_launch(grid_size=700, block_size=block_size, stall_long_scoreboard=60)
    assert (kernel.finding("small_grid") is not None) is expected


def test_negligible_counted_waste_is_not_inflated_by_headroom():
    kernel = diagnose_launch(dram=5, stall_long_scoreboard=60, local_loads=2e4)
    assert [finding.cause for finding in kernel.findings] == ["memory_latency"]
