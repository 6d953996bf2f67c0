import json

from hypothesis import given, settings
from hypothesis import strategies as st

from cutlt_ncu.diagnose import performance_model
from cutlt_ncu.diagnose.causes import load_rules
from cutlt_ncu.diagnose.launch_metrics import LaunchMetrics
from cutlt_ncu.hardware.signals import SIGNALS
from cutlt_ncu.hardware.stalls import STALL_CLASSES
from tests.synthetic import (
    BASELINE_METRICS,
    METRICS_BY_CAUSE,
    SM_CYCLES,
    analyze_launches,
    build_launch,
    diagnose_launch,
    render_analysis,
)

UNITS = ("dram", "l2", "l1", "lsu", "issue", "fma", "fp64")
flaws = st.sampled_from(list(METRICS_BY_CAUSE.values()))
loads = st.dictionaries(st.sampled_from(UNITS), st.floats(0.5, 100))
shares = st.floats(0, 1)


@given(flaws, flaws, loads)
def test_no_estimate_is_below_one_or_past_a_units_peak(first, second, changed):
    synthetic_launch = build_launch(**first | second | changed)
    kernel = LaunchMetrics(synthetic_launch, "cuda")
    for finding in analyze_launches(synthetic_launch).kernels[0].findings:
        low, high = finding.speedup_range
        assert 0 < low <= finding.speedup <= high
        assert finding.speedup >= 1
        effect = load_rules()[finding.cause](kernel).effect
        for unit, load in kernel.loads.items():
            assert (finding.speedup - 0.011) * load * effect.units.get(unit, 1) ** (
                3 if effect.open_ended else 1
            ) <= 1


@given(flaws, loads, st.sampled_from([*UNITS, *STALL_CLASSES]), shares, shares)
def test_speedup_is_monotonic_in_removed_work(flaw, changed, target, a, b):
    kernel = LaunchMetrics(build_launch(**flaw | changed), "cuda")
    less, more = (
        performance_model.estimate_speedup(
            kernel, performance_model.FixEffect({target: remaining}, {target: remaining})
        ).speedup
        for remaining in (max(a, b), min(a, b))
    )
    assert more >= less - 1e-9


@given(
    st.sampled_from(
        [
            ("bank_conflicts", "shared_wavefronts_ideal", 0.8 * SM_CYCLES),
            ("uncoalesced_global", "global_sectors_ideal", 9.6e7),
            ("divergence", "useful_threads", 32),
        ]
    ),
    loads,
    st.floats(0.04, 1),
    st.floats(0.04, 1),
)
def test_more_waste_never_lowers_an_estimate(case, changed, a, b):
    cause, signal, total = case

    def estimate_speedup(useful):
        lanes = {"active_threads": useful * 32} if cause == "divergence" else {}
        kernel = LaunchMetrics(
            build_launch(**METRICS_BY_CAUSE[cause] | changed | lanes | {signal: useful * total}), "cuda"
        )
        candidate = load_rules()[cause](kernel)
        return performance_model.estimate_speedup(kernel, candidate.effect).speedup if candidate else 1

    assert estimate_speedup(min(a, b)) >= estimate_speedup(max(a, b)) - 1e-9


@settings(max_examples=300)
@given(flaws, st.randoms(use_true_random=False), shares, st.booleans())
def test_dropping_any_metrics_never_crashes(flaw, random, share, keep_opcodes):
    without = [name for name in SIGNALS if random.random() < share]
    result = analyze_launches(
        build_launch(**flaw | ({} if keep_opcodes else {"opcodes": {}}), without=without)
    )
    assert len(render_analysis(result, "markdown").encode()) <= 3000


@settings(max_examples=300)
@given(
    flaws,
    st.dictionaries(
        st.sampled_from(list(SIGNALS)), st.sampled_from([0, 1e-9, 1, 150, 1e15, -1]), max_size=25
    ),
)
def test_extreme_values_never_crash(flaw, changed):
    result = analyze_launches(build_launch(**flaw | changed))
    assert render_analysis(result, "markdown")
    assert all(
        f["speedup"] is None or f["speedup"] >= 1
        for f in json.loads(render_analysis(result, "json"))["kernels"][0]["findings"]
    )


def test_all_zeros_is_no_diagnosis():
    assert not diagnose_launch(**dict.fromkeys(BASELINE_METRICS, 0)).findings
