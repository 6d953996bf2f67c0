"""The registry, cases, output checks, baselines and `cutlt-ncu kernels`."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import cutlt_kernels
from cutlt_kernels import KernelError, UnavailableError
from cutlt_kernels._check import compare_output
from cutlt_kernels._private_api import get_kernel_function, set_cupy_tf32
from cutlt_kernels.spec import ArraySpec
from tests.kernels.cases import KERNELS, VARIANTS, get_unaligned_shape

# An author has no threads and no shared-memory layout: no bank conflicts, divergence or barriers.
CUTILE_CAUSES = {
    *("atomics", "fp64", "instruction_overhead", "low_reuse", "memory_latency", "narrow_access"),
    *("no_tensor_cores", "occupancy", "register_spill", "small_grid", "special_functions", "tail_wave"),
    "uncoalesced_global",
}


def test_naive_variants_cover_every_cutile_cause():
    naive = [kernel.variants["naive"] for kernel in KERNELS.values() if "naive" in kernel.variants]
    assert {variant.cause for variant in naive} == CUTILE_CAUSES
    assert all(variant.mistake for variant in naive)


@pytest.mark.parametrize(("name", "variant"), VARIANTS)
def test_planned_launches_match_bound_launches(name, variant):
    kernel = KERNELS[name]
    assert kernel.name == name
    assert sum(launch.main for launch in kernel.create_case(variant, kernel.bench_shape).plan_launches()) == 1

    def describe_argument(value):
        if isinstance(value, ArraySpec):
            return value.shape, value.storage, value.strides
        if isinstance(value, np.ndarray):
            return value.shape, value.dtype.name, tuple(n // value.itemsize for n in value.strides)
        return value

    case = kernel.create_case(variant, get_unaligned_shape(name), "tf32" if "tf32" in kernel.dtypes else None)
    for planned, bound_launch in zip(case.plan_launches(), case.allocate(np).launches, strict=True):
        assert planned.kernel is bound_launch.kernel  # so it is compiled once
        assert planned.grid == bound_launch.grid
        assert list(map(describe_argument, planned.arguments)) == list(
            map(describe_argument, bound_launch.arguments)
        )


@pytest.mark.parametrize(
    ("name", "variant", "shape", "dtype", "flops", "byte_count"),
    [
        ("vector_add", None, "10", "f32", 10, 120),
        ("matmul", None, "2x3x4", "i8", 48, 8 + 12 + 24),
        ("index_select", None, "1000x8x2", "f16", 0, 32 + 32 + 8),
        ("conv2d", None, "1x4x4x2x5x3x3", "f16", 2 * 80 * 18, 2 * (32 + 90 + 80)),
        ("attention", "tuned", "1x1x3x2", "f16", 4 * 9 * 2, 48),
        ("attention", "causal", "1x1x3x2", "f16", 4 * 6 * 2, 48),
    ],
)
def test_flop_and_byte_counts(name, variant, shape, dtype, flops, byte_count):
    case = KERNELS[name].create_case(variant, shape, dtype)
    assert (case.flops, case.bytes) == (flops, byte_count)


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("matmul", {"shape": "4x4"}, "takes the shape MxNxK"),
        ("matmul", {"shape": "4x0x4"}, "positive integers"),
        ("matmul", {"shape": "4x-4x4"}, "positive integers"),
        ("matmul", {"shape": ""}, "positive integers"),
        ("matmul", {"shape": "65536x65536x8"}, "32-bit indices"),
        ("matmul", {"dtype": "f32"}, "no dtype 'f32'. It has: f16, bf16, tf32"),
        ("matmul", {"variant": "fast"}, "no variant 'fast'. It has: tuned, naive"),
        ("matmul", {"variant": "naive", "dtype": "i8"}, "exact integer sums"),
        ("matmul", {"shape": "1x1x33026", "dtype": "u8"}, "overflow int32"),
        ("matmul", {"config": {"TM": 96}}, "power of two"),
        ("matmul", {"config": {"TM": None}}, "power of two"),
        ("matmul", {"config": {"TX": 8}}, "no setting 'TX'"),
        ("matmul", {"config": {"num_ctas": 3}}, "num_ctas must be one of"),
        ("matmul", {"config": {"persistent": 2}}, "0 or 1"),
        ("vector_add", {"variant": "naive", "shape": str(2**30)}, "needs grid="),
        ("attention", {"shape": "1x1x8x512"}, "256 or less"),
        ("conv2d", {"shape": "1x2x2x4x4x7x7"}, "larger than the padded image"),
        ("conv2d", {"options": {"stride": 0}}, "`stride` of 1 or more"),
        ("spmm_blocked_ell", {"shape": "1x1x24x48x8"}, "block size"),
        ("spmm_blocked_ell", {"shape": "1x1x16x40x8"}, "multiple of B"),
    ],
)
def test_invalid_case_raises(name, arguments, message):
    with pytest.raises(KernelError, match=message):
        KERNELS[name].create_case(**arguments)


def test_unknown_kernel_error_lists_names():
    with pytest.raises(KernelError, match="Choose from: attention, conv2d"):
        cutlt_kernels.get_kernel("spec")


def test_seed_determines_inputs():
    case = KERNELS["vector_add"].create_case(shape="64")
    first, repeated, other = (case.allocate(np, seed).inputs["x"] for seed in (1, 1, 2))
    assert np.array_equal(first, repeated)
    assert not np.array_equal(first, other)


def test_rebind_applies_options_and_rejects_other_shape(emulated_cutile):
    attention = KERNELS["attention"]
    bound = attention.create_case(shape="1x1x40x16").allocate(np)
    assert bound.verify().ok
    assert bound.rebind(attention.create_case("causal", "1x1x40x16")).verify().ok
    with pytest.raises(KernelError, match="cannot use the arrays"):
        bound.rebind(attention.create_case(shape="1x1x41x16"))


@pytest.mark.parametrize("shape", [(200_000,), (3, 70_000), (700, 5, 40)])
@pytest.mark.parametrize("offset", [np.nan, np.inf, 0.02])
def test_check_reports_mismatched_element(shape, offset):
    expected = np.random.default_rng(0).standard_normal(shape)
    actual = expected.astype(np.float16)
    assert compare_output("c", actual, expected, "f16").ok
    index = tuple(extent - 2 for extent in shape)
    actual[index] += offset
    check = compare_output("c", actual, expected, "f16")
    assert not check.ok
    assert check.message.startswith("1 of ")
    assert f"c{list(index)}" in check.message


def test_integers_must_be_exact():
    expected = np.full(4, 2.0**30)
    assert compare_output("c", expected.astype(np.int32), expected, "i32").ok
    assert not compare_output("c", expected.astype(np.int32) + 1, expected, "i32").ok


@pytest.mark.parametrize("name", [name for name, kernel in KERNELS.items() if "cupy" in kernel.peers])
def test_cupy_baseline_matches_reference(name):
    bound = KERNELS[name].create_case(shape=get_unaligned_shape(name)).allocate(np)
    check = bound.check(bound.create_baseline("cupy")())
    assert check.error <= 10 * check.tolerance  # an unfused baseline rounds after every step


def test_no_baseline_for_unsupported_dtype():
    assert (
        KERNELS["matmul"].create_case(shape="8x8x8", dtype="i8").allocate(np).create_baseline("cupy") is None
    )


def test_missing_private_api_is_named(monkeypatch):
    with pytest.raises(UnavailableError, match=r"cuda-tile has no kernel\._pyfunc"):
        get_kernel_function(object())
    monkeypatch.setitem(sys.modules, "cupy._core._routines_linalg", None)
    with pytest.raises(UnavailableError, match=r"CuPy has no cupy\._core"):
        set_cupy_tf32(True)


def test_kernels_json_lists_every_kernel(cli):
    entries = {
        entry["name"]: entry for entry in json.loads(cli("kernels", "--format", "json").stdout)["kernels"]
    }
    assert entries.keys() == KERNELS.keys()
    variants = [(variant["name"], variant["cause"]) for variant in entries["matmul"]["variants"]]
    assert variants == [("tuned", None), ("naive", "no_tensor_cores")]


def test_kernels_markdown_lists_every_kernel(cli):
    text = cli("kernels").stdout
    assert all(f"| `{name}` |" in text for name in KERNELS)
    assert "MxNxK = 4096x4096x4096" in text


def test_kernels_prints_named_kernel_source(cli):
    document = json.loads(cli("kernels", "gemv", "--format", "json").stdout)
    assert document["source"] == Path(document["path"]).read_text(encoding="utf-8")
    assert [Path(path).name for path in document["imported_paths"]] == ["_gemm.py", "_tiles.py"]
    assert f"```python\n{document['source']}```" in cli("kernels", "gemv").stdout
    assert cli("kernels", "../gemv").returncode == 2


def test_batched_products_have_no_cupy_baseline():
    for name in ("matmul_batched", "spmm_blocked_ell"):
        assert KERNELS[name].create_case().baseline_names == ["torch"]


def test_kernels_reports_missing_cutile():
    script = "import sys; sys.modules['cuda.tile'] = None; from cutlt_ncu.cli import main; main(['kernels'])"
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False)
    assert result.returncode == 3
    assert "pip install" in result.stderr
    assert "Traceback" not in result.stderr
