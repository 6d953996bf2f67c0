import pytest

from cutlt_ncu.diagnose.causes import CAUSES
from cutlt_ncu.model import Location
from tests.synthetic import (
    BASELINE_METRICS,
    METRICS_BY_CAUSE,
    SM_CYCLES,
    analyze_launches,
    build_launch,
    diagnose_launch,
)


def list_causes(kernel):
    return [finding.cause for finding in kernel.findings]


@pytest.mark.parametrize("cause", CAUSES)
def test_each_cause_is_the_first_finding_of_its_launch(cause):
    first = diagnose_launch(**METRICS_BY_CAUSE[cause]).findings[0]
    assert first.cause == cause
    assert first.speedup >= 1.15
    assert first.evidence


def test_flawless_kernel_has_no_findings():
    assert list_causes(diagnose_launch()) == []


@pytest.mark.parametrize("cause", ["bank_conflicts", "memory_latency", "divergence", "barrier", "fp64"])
def test_flaw_is_no_finding_when_dram_is_at_its_ceiling(cause):
    kernel = diagnose_launch(**METRICS_BY_CAUSE[cause] | {"dram": 93})
    assert list_causes(kernel) == []
    assert kernel.at_limit


def test_unit_that_is_busy_with_waste_is_not_at_the_limit():
    scattered = diagnose_launch(dram=92, dram_rate=3e12, global_sectors=9.6e7, stall_long_scoreboard=100)
    assert list_causes(scattered) == ["uncoalesced_global"]
    assert not scattered.at_limit


def test_low_occupancy_is_fine_in_a_busy_tensor_core_kernel():
    opcodes = {"HGMMA.64": 1e7, "UTMALDG.2D": 1e6, "IMAD": 2e7}
    kernel = diagnose_launch(**METRICS_BY_CAUSE["occupancy"], tensor=90, stall_barrier=5, opcodes=opcodes)
    assert (list_causes(kernel), kernel.at_limit, kernel.bottleneck) == ([], True, "COMPUTE_BOUND")
    assert (kernel.resources.tensor_cores, kernel.resources.tma, kernel.roofline.pipe) == (
        True,
        True,
        "tensor",
    )


def test_hardware_conflict_counters_yield_to_per_instruction_counts():
    counters = {"shared_load_conflicts": 0.5 * SM_CYCLES, "shared_load_wavefronts": 0.8 * SM_CYCLES}
    flawed = METRICS_BY_CAUSE["bank_conflicts"] | counters
    assert "bank_conflicts" not in list_causes(
        diagnose_launch(**flawed | {"shared_wavefronts_ideal": 0.8 * SM_CYCLES})
    )
    assert "bank_conflicts" in list_causes(diagnose_launch(**flawed, without=["shared_wavefronts"]))


def test_no_launch_bound_is_advised_at_the_register_cap_unless_spills_are_ruled_out():
    capped = METRICS_BY_CAUSE["occupancy"] | {"registers": 255}
    unknown = diagnose_launch(**capped, without=["local_loads"], opcodes={}).finding("occupancy").change
    assert "probably spills" in unknown
    assert "__launch_bounds__" not in unknown
    assert "__launch_bounds__" in diagnose_launch(**capped).finding("occupancy").change


def test_short_kernel_is_bounded_by_its_launch():
    kernel = diagnose_launch(**METRICS_BY_CAUSE["small_grid"], duration=3100)
    assert list_causes(kernel) == []
    assert kernel.outlook.limit == "launch cost"


def test_speedups_do_not_multiply():
    kernel = diagnose_launch(**METRICS_BY_CAUSE["occupancy"], stall_long_scoreboard=60, dram=40)
    first, second = (finding.speedup for finding in kernel.findings)
    assert first < kernel.outlook.speedup < first * second


def test_finding_is_located_by_its_own_waste():
    hotspots = {"excess_wavefronts": Location("a.cu", 9), "load_stalls": Location("a.cu", 3)}
    assert (
        diagnose_launch(**METRICS_BY_CAUSE["bank_conflicts"], fields={"hotspots": hotspots})
        .findings[0]
        .location.line
        == 9
    )


@pytest.mark.parametrize(
    ("changed", "expected"),
    [
        ({"dram": 85}, "DRAM_MEMORY_BOUND"),
        ({"l2": 85}, "L2_BOUND"),
        ({"l1": 85}, "L1_PRESSURE_BOUND"),
        ({"issue": 85}, "COMPUTE_BOUND"),
        ({"issue": 80, "dram": 78}, "MIXED_BOUND"),
        ({"achieved_occupancy": 15}, "OCCUPANCY_BOUND"),
        ({}, "LATENCY_BOUND"),
    ],
)
def test_bottleneck_classes(changed, expected):
    kernel = diagnose_launch(**changed)
    assert (kernel.bottleneck, kernel.confidence) == (expected, "high")
    assert "%" in kernel.path[0]


def test_missing_units_are_not_idle_units():
    kernel = diagnose_launch(without=["dram", "l2", "l1"])
    assert (kernel.bottleneck, kernel.confidence, kernel.at_limit) == ("UNKNOWN", "low", False)
    partial = diagnose_launch(**METRICS_BY_CAUSE["fp64"], without=["dram"]).findings[0]
    assert partial.speedup < diagnose_launch(**METRICS_BY_CAUSE["fp64"]).findings[0].speedup
    assert partial.speedup_range[0] == 1


def test_dram_is_not_blamed_when_an_unidentified_memory_unit_is_busier():
    assert diagnose_launch(memory=90, dram=62, without=["l1", "l2"]).bottleneck == "UNKNOWN"


def test_counted_waste_is_reported_without_an_estimate():
    kept = ("shared_wavefronts", "shared_wavefronts_ideal")
    others = [name for name in (*BASELINE_METRICS, "sm", "warp_cycles") if name not in kept]
    kernel = diagnose_launch(**METRICS_BY_CAUSE["bank_conflicts"], without=others, opcodes={})
    assert [(finding.cause, finding.speedup) for finding in kernel.findings] == [("bank_conflicts", None)]
    assert kernel.resources.registers is None
    assert kernel.resources.spill_bytes is None


@pytest.mark.parametrize(("shared", "expected"), [(0, "uncoalesced_global"), (4096, "bank_conflicts")])
def test_replays_are_inferred_from_the_basic_set(shared, expected):
    counts = ["global_sectors", "shared_wavefronts", "warp_cycles", "lsu", "issue", "fma", "stall_wait"]
    kernel = diagnose_launch(l1=95, static_shared=shared, without=counts, opcodes={})
    assert (kernel.findings[0].cause, kernel.findings[0].basis, kernel.confidence) == (
        expected,
        "inferred",
        "low",
    )


def test_replays_with_no_launch_statistics_name_both_causes():
    unknown = ["global_sectors", "shared_wavefronts", "static_shared", "dynamic_shared"]
    assert set(list_causes(diagnose_launch(l1=95, without=unknown, opcodes={}))) == {
        "uncoalesced_global",
        "bank_conflicts",
    }


def test_debug_build_is_flagged():
    kernel = diagnose_launch(
        opcodes={"MOV": 55, "SHF.L": 9, "IADD3": 7, "LD.E": 2, "ST.E": 1, "FADD": 1}, dram=90
    )
    assert "-G" in kernel.warnings[0]
    assert (kernel.confidence, kernel.at_limit) == ("low", False)


def test_profile_of_initialization_kernels_is_flagged():
    fill = build_launch("distribution_elementwise_grid_stride_kernel")
    assert "initialization" in analyze_launches(fill).warnings[0]
    assert not analyze_launches(fill, build_launch("gemm", 1)).warnings


@pytest.mark.parametrize(
    ("name", "signature", "expected"),
    [
        ("Kernel2", "void cutlass::Kernel2<cutlass_80_tensorop>(T1::Params)", "library"),
        ("ampere_sgemm_128x64_nn", "ampere_sgemm_128x64_nn", "library"),
        ("reduce_kernel", "void at::native::reduce_kernel<512, 1>(T3)", "library"),
        ("mine", "void mine<cutlass::half_t>(thrust::complex<float> *)", "cuda"),
        ("triton_poi_fused_add_0", "triton_poi_fused_add_0", "triton"),
        ("add_Kt1_A1f32_I1024", "add_Kt1_A1f32_I1024", "cutile"),
    ],
)
def test_languages(name, signature, expected):
    assert diagnose_launch(name=name, fields={"signature": signature}).language == expected


def test_entry_is_its_median_launch_and_entries_come_by_total_time():
    times = [("a", 5e6), ("b", 2e6), ("b", 5e6), ("b", 3e6)]
    kernels = analyze_launches(
        *(build_launch(name, index, duration=ns) for index, (name, ns) in enumerate(times))
    ).kernels
    assert [(k.name, k.launch, k.launches, k.duration_ns) for k in kernels] == [
        ("b", 3, 3, 3e6),
        ("a", 0, 1, 5e6),
    ]


@pytest.mark.parametrize(
    ("signature", "capability", "expected"),
    [("k(double *)", (8, 6), True), ("k(float *)", (8, 6), False), ("k(double *)", (9, 0), False)],
)
def test_fp64_is_inferred_without_pipe_utilization(signature, capability, expected):
    basic_set = {"duration", "sm", "dram", "l1", "l2", "grid_size", "block_size"}
    kernel = diagnose_launch(
        sm=88,
        dram=3,
        l1=3,
        l2=3,
        opcodes={},
        without=(set(BASELINE_METRICS) | {"warp_cycles"}) - basic_set,
        fields={"signature": signature, "compute_capability": capability},
    )
    assert (list_causes(kernel)[:1] == ["fp64"]) is expected
