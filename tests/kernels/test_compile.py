"""Compile each launch with the real compiler; no GPU is needed."""

import functools
import itertools

import pytest

from benchmarks.kernel_spills import ARCHITECTURES, find_spills, iter_cases
from cutlt_ncu.static.bundled import inspect_bundled
from cutlt_ncu.static.compiler import compile_kernel
from tests.kernels.cases import EDGE_CASES, KERNELS, VARIANTS

# The causes that a binary and its grid show; the others need a measurement.
STATIC_CAUSES = {
    "uncoalesced_global",
    "no_tensor_cores",
    "register_spill",
    "narrow_access",
    "special_functions",
    "fp64",
    "small_grid",
}
TUNED_VARIANTS = [(name, variant) for name, variant in VARIANTS if not KERNELS[name].variants[variant].cause]
NAIVE_VARIANTS = [pair for pair in VARIANTS if pair not in TUNED_VARIANTS]


@functools.cache
def compile_launch(launch, arch):
    return compile_kernel(launch.kernel, launch.arguments, arch, timeout=300)


def assert_compiles(case, arch):
    for launch in case.plan_launches():
        assert compile_launch(launch, arch).instructions


def list_spill_checks():
    """A sample of benchmarks/kernel_spills.py: matrix products on the architectures with the fewest spare
    registers, and every kernel on one other."""
    others = itertools.cycle(["sm_86", "sm_100", "sm_89", "sm_90"])
    for name, kernel in KERNELS.items():
        yield from ((name, arch) for arch in ("sm_80", "sm_120") if "GEMM" in kernel.family)
        yield name, next(others)


@pytest.mark.parametrize(("name", "arch"), list(list_spill_checks()))
def test_tuned_variants_do_not_spill_aligned_or_not(name, arch):
    assert [spill for case in iter_cases(KERNELS[name], arch, False) for spill in find_spills(case)] == []


@pytest.mark.parametrize(("pair", "arch"), list(zip(NAIVE_VARIANTS, itertools.cycle(ARCHITECTURES))), ids=str)
def test_naive_variant_compiles(pair, arch):
    assert_compiles(KERNELS[pair[0]].create_case(pair[1], arch=arch), arch)


def test_convolution_loads_through_tma_only_at_stride_1():
    for stride in (1, 2):
        *_, launch = KERNELS["conv2d"].create_case(options={"stride": stride}).plan_launches()
        assert compile_launch(launch, "sm_90").load_bits == (None if stride == 1 else 128)


def test_bounds_checks_are_dropped_where_tiles_divide_the_shape():
    exact, ragged = (KERNELS["softmax"].create_case(shape=(64, n)).plan_launches()[0] for n in (4096, 4080))
    assert len(compile_launch(exact, "sm_90").instructions) < len(
        compile_launch(ragged, "sm_90").instructions
    )


@pytest.mark.parametrize(("name", "shape", "options"), EDGE_CASES)
def test_edge_cases_compile(name, shape, options):
    assert_compiles(KERNELS[name].create_case(shape=shape, options=options), "sm_90")


def test_epilogue_compiles_without_optional_operands():
    case = KERNELS["matmul_epilogue"].create_case(options={"activation": "none"})
    (launch,) = case.bind_launches(
        [case.inputs["a"], case.inputs["b"], None, None, case.outputs["c"]], None, None
    )
    assert "LDSM" not in compile_launch(launch, "sm_90").opcodes  # which would read the residual
    assert "LDSM" in compile_launch(case.plan_launches()[0], "sm_90").opcodes


@pytest.mark.parametrize(
    ("name", "variant", "dtype"),
    [
        (*pair, dtype)
        for pair in TUNED_VARIANTS
        for dtype in KERNELS[pair[0]].dtypes
        if dtype != "bf16" or pair[0] == "matmul"
    ],
)
def test_sm_90_binary_uses_wide_loads_and_tensor_cores_without_spills(name, variant, dtype):
    kernel = KERNELS[name]
    for launch in kernel.create_case(variant, dtype=dtype).plan_launches():
        binary = compile_launch(launch, "sm_90")
        assert binary.spill_bytes == 0
        if not launch.main:
            continue
        assert "UTMALDG" in binary.opcodes or binary.load_bits == 128
        if "GEMM" in kernel.family:
            opcodes = {"i8": "IGMMA", "u8": "IGMMA", "f8e4m3": "QGMMA", "f8e5m2": "QGMMA"}
            assert binary.matrix_opcode == opcodes.get(dtype, "HGMMA")


@pytest.mark.parametrize(("name", "variant"), TUNED_VARIANTS)
def test_inspect_has_no_finding_for_tuned_variant(name, variant):
    (diagnosis,) = inspect_bundled(name, variant).kernels
    assert [finding.cause for finding in diagnosis.findings] == []


@pytest.mark.parametrize(
    ("name", "variant"), [(n, v) for n, v in NAIVE_VARIANTS if KERNELS[n].variants[v].cause in STATIC_CAUSES]
)
def test_inspect_ranks_naive_variant_cause_first(name, variant):
    (diagnosis,) = inspect_bundled(name, variant).kernels
    assert [finding.cause for finding in diagnosis.findings][:1] == [KERNELS[name].variants[variant].cause]
