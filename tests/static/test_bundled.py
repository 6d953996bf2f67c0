"""tests/kernels/test_compile.py checks the findings of every bundled variant."""

from dataclasses import replace

import pytest

from cutlt_ncu.diagnose import diagnose_profile
from cutlt_ncu.model import Analysis, Diagnosis, Finding, Launch, Message, Profile, Resources
from cutlt_ncu.render.message import resolve_messages
from cutlt_ncu.static.bundled import inspect_bundled, merge_compile_facts


@pytest.fixture(scope="module")
def naive_matmul(compiler):
    return inspect_bundled("matmul", "naive")


def test_finding_of_slow_variant_points_to_the_tuned_variant(naive_matmul):
    finding = resolve_messages(naive_matmul).kernels[0].findings[0]
    assert finding.location.file == "cutlt_kernels/matmul.py"
    assert finding.change.startswith("`--variant tuned` has the fix. On lines ")
    assert "HGMMA on the tensor cores" in finding.change


def test_requested_float64_is_not_a_finding(compiler):
    assert inspect_bundled("vector_add", dtype="f64").kernels[0].findings == ()


def test_config_reaches_the_compiler(compiler):
    (finding,) = inspect_bundled("vector_add", config={"TILE": 32}).kernels[0].findings
    assert finding.detail.values["shape"] == (32,)


def test_cause_that_requires_a_profile_is_noted(compiler):
    analysis = resolve_messages(inspect_bundled("reduce_sum", "naive"))
    assert "--variant tuned" in analysis.kernels[0].notes[0]
    assert "requires a profile" in analysis.notes[0]


def test_merge_keeps_measured_values_and_adds_static_ones(naive_matmul):
    static = naive_matmul.kernels[0]
    detail = Message("test.detail")
    findings = (Finding("barrier", detail, speedup=9.0), Finding("no_tensor_cores", detail, speedup=8.0))
    measured = Diagnosis("matmul_naive", "cuda", "r.ncu-rep", True, Resources(registers=77), findings)
    other = replace(measured, name="other")

    merged, unmatched = merge_compile_facts(Analysis((measured, other)), naive_matmul).kernels
    assert unmatched == other
    assert (merged.measured, merged.file, merged.language) == (True, "r.ncu-rep", "cutile")
    assert merged.resources == replace(static.resources, registers=77)
    fix = {name: getattr(static.findings[0], name) for name in ("location", "change", "diff")}
    assert all(fix.values())
    assert merged.findings == (findings[0], replace(findings[1], **fix))


def test_merge_matches_the_mangled_name_in_a_profile(naive_matmul):
    array = "A2f16_1v8l0_2t1_3i16_p16"
    name = f"matmul_naive_Kt1_{array}_{array}_{array}_I64_I64_I16"
    launch = Launch(name, name, "r.ncu-rep", 0, {"duration": 1e6})
    (merged,) = resolve_messages(
        merge_compile_facts(diagnose_profile(Profile((launch,))), naive_matmul)
    ).kernels
    assert (merged.measured, merged.findings) == (True, ())
    assert merged.arguments == "3× f16[4096,4096], TM=64, TN=64, TK=16"
    assert merged.notes[-1].endswith("does not confirm. `--variant tuned` has the fix.")
