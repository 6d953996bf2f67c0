"""The unchanged kernel bodies on the NumPy emulator: random data, unaligned shapes, poisoned outputs."""

import importlib.util
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from cutlt_kernels import KernelError, _device
from tests.kernels import tile_emulator
from tests.kernels.cases import (
    EDGE_CASES,
    KERNELS,
    TYPED_VARIANTS,
    VARIANTS,
    get_aligned_shape,
    get_unaligned_shape,
)

pytestmark = pytest.mark.usefixtures("emulated_cutile")


def assert_correct(case):
    check = case.allocate(np).verify()
    assert check.ok, f"{case} {case.config}: {check.message}"


@pytest.mark.parametrize(("name", "variant", "dtype"), TYPED_VARIANTS)
def test_unaligned_shape_matches_reference(name, variant, dtype):
    assert_correct(KERNELS[name].create_case(variant, get_unaligned_shape(name), dtype))


@pytest.mark.parametrize(("name", "shape", "options"), EDGE_CASES)
def test_edge_case_matches_reference(name, shape, options):
    assert_correct(KERNELS[name].create_case(shape=shape, options=options))


@pytest.mark.parametrize(("name", "variant"), VARIANTS)
def test_small_shapes_match_reference(name, variant):
    rank = len(KERNELS[name].dims)
    extent = st.integers(1, {1: 9000, 2: 300, 3: 270, 4: 20}.get(rank, 6))
    shapes = st.tuples(*[extent] * rank)
    if name == "spmm_blocked_ell":
        shapes = st.tuples(extent, st.integers(1, 2), st.sampled_from([16, 128]), st.just(256), extent)

    @settings(max_examples=12)
    @given(shapes)
    def check_shape(shape):
        try:
            case = KERNELS[name].create_case(variant, shape)
        except KernelError:
            assume(False)
        assert_correct(case)

    check_shape()


@pytest.mark.parametrize("name", KERNELS)
def test_every_tuning_config_matches_reference(name):
    case = KERNELS[name].create_case(shape=get_unaligned_shape(name))
    bound, space = case.allocate(np), case.list_configs()
    assert len(space) > 1
    assert case.apply_config(space[0]) == case
    for config in space:
        check = bound.rebind(case.apply_config(config)).verify()
        assert check.ok, f"{config}: {check.message}"


@pytest.mark.parametrize("name", KERNELS)
def test_every_tuning_config_matches_reference_without_bounds_checks(name):
    case = KERNELS[name].create_case(shape=get_aligned_shape(name))
    bound = case.allocate(np)
    for config in case.list_configs():
        check = bound.rebind(case.apply_config(config)).verify()
        assert check.ok, f"{config}: {check.message}"


@pytest.mark.parametrize("arch", ["sm_80", "sm_100", "sm_120"])
@pytest.mark.parametrize("name", KERNELS)
def test_other_architecture_defaults_match_reference(name, arch):
    for shape in get_aligned_shape(name), get_unaligned_shape(name):
        assert_correct(KERNELS[name].create_case(shape=shape, arch=arch))


@pytest.mark.parametrize("sm_count", [1, 5, 7])
@pytest.mark.parametrize("name", ["matmul", "matmul_splitk", "matmul_streamk"])
def test_schedules_are_correct_for_any_sm_count(name, sm_count, monkeypatch):
    monkeypatch.setattr(_device, "get_sm_count", lambda xp: sm_count)
    config = {"TM": 16, "TN": 32, "TK": 16} | ({"persistent": 1} if name == "matmul" else {})
    for shape in (20, 30, 100), (150, 70, 90), (80, 224, 50):
        assert_correct(KERNELS[name].create_case(shape=shape, config=config))


@pytest.mark.parametrize(("name", "variant"), VARIANTS)
def test_launch_is_idempotent(name, variant):
    """Timing loops launch repeatedly on the same arrays."""
    bound = KERNELS[name].create_case(variant, get_unaligned_shape(name)).allocate(np)
    assert not bound.check().ok  # the outputs are initially poisoned
    before = [array.copy() for array in bound.inputs.values()]
    bound.launch()
    bound.launch()
    assert bound.check().ok
    assert all(map(np.array_equal, before, bound.inputs.values()))


@pytest.mark.parametrize("length", [100, 17001])
def test_softmax_handles_large_and_masked_scores(length):
    x = np.full((2, length), -np.inf, np.float32)
    x[0, -2:] = 3e4, 3e4
    x[1, 0] = -3e4
    expected = np.zeros_like(x)
    expected[0, -2:], expected[1, 0] = 0.5, 1
    assert np.array_equal(KERNELS["softmax"](x), expected)


def test_linear_attention_sums_do_not_overflow_f16():
    q = k = np.full((1, 1, 512, 16), 20, np.float16)
    v = np.full_like(q, 1000)
    np.testing.assert_allclose(KERNELS["linear_attention"](q, k, v), v, rtol=2e-3)


def test_blocked_ell_padding_is_never_read():
    bound = KERNELS["spmm_blocked_ell"].create_case(shape=(3, 2, 16, 64, 40)).allocate(np)
    bound.inputs["columns"][0, 1] = bound.inputs["columns"][2, :] = -1
    bound.inputs["values"][bound.inputs["columns"] < 0] = np.nan
    assert bound.verify().ok


MUTATIONS = [
    ("matmul", "(row, column), acc.astype(c.dtype), check", "(row, 0), acc.astype(c.dtype), check"),
    ("transpose", "ct.cdiv(x.shape[1], TN)", "x.shape[1] // TN"),
    ("softmax", "RAGGED, NEG_INF)", "RAGGED)"),
    ("gemv", 'M="TM", K="TK"', ""),
    ("tile_ops", "(TN,), padding_mode=ZERO,", "(TN,),"),
    ("attention", "<= last_key", "< last_key"),
    ("conv2d", " & (w < W)", ""),
    ("matmul_streamk", "(block + tile, 0)", "(block, 0)"),
    ("vector_add", 'ct.cdiv(p["N"], p["TILE"])', 'p["N"] // p["TILE"]'),
]


@pytest.mark.parametrize(("name", "original", "mutated"), MUTATIONS)
def test_verification_detects_indexing_mutation(name, original, mutated, tmp_path):
    source = Path(sys.modules[f"cutlt_kernels.{name}"].__file__).read_text(encoding="utf-8")
    assert original in source

    def verify_source(text, file):
        file.write_text(text, encoding="utf-8")
        spec = importlib.util.spec_from_file_location(file.stem, file)
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        module.ct = tile_emulator.ct
        try:
            return getattr(module, name).create_case(shape=get_unaligned_shape(name)).allocate(np).verify().ok
        except tile_emulator.UndefinedBehaviorError:
            return False

    assert verify_source(source, tmp_path / "original.py")
    assert not verify_source(source.replace(original, mutated), tmp_path / "mutated.py")
