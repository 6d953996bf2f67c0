import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cutlt_ncu.bundle.requests import expand_shape_sweep, select_cases
from cutlt_ncu.errors import InputError


def select_case_names(patterns, variants=(), shapes=(), dtypes=()):
    requests, skipped = select_cases(patterns, variants, shapes, dtypes)
    return [str(request) for request in requests], skipped


def test_sweep_includes_stop_and_broadcasts_single_extent():
    assert select_case_names(["matmul"], shapes=["64:192:64,32x16x8"])[0] == [
        f"matmul tuned {shape} f16" for shape in ("64x64x64", "128x128x128", "192x192x192", "32x16x8")
    ]


@given(st.lists(st.tuples(st.integers(1, 99), st.integers(0, 5), st.integers(1, 9)), min_size=1, max_size=3))
def test_sweep_is_cartesian_product(axes):
    shapes = expand_shape_sweep(
        "x".join(f"{start}:{start + steps * step}:{step}" for start, steps, step in axes)
    )
    assert len(set(shapes)) == len(shapes) == math.prod(steps + 1 for _, steps, _ in axes)
    for axis, (start, steps, step) in enumerate(axes):
        assert {shape[axis] for shape in shapes} == {start + n * step for n in range(steps + 1)}


@pytest.mark.parametrize("text", ["", "0", "8:4:1", "1:8", "1:8:0", "4xx4", "-4", "1e3", "1:9999999:1"])
def test_invalid_shape_raises(text):
    with pytest.raises(InputError):
        expand_shape_sweep(text)


def test_unsupported_case_is_skipped_for_glob_and_raises_for_name():
    selected, skipped = select_case_names(["matmul*"], shapes=["64"], dtypes=["tf32"])
    assert "matmul tuned 64x64x64 tf32" in selected and any("matmul_splitk" in reason for reason in skipped)
    with pytest.raises(InputError, match="no dtype"):
        select_case_names(["matmul", "matmul_splitk"], dtypes=["tf32"])
    with pytest.raises(InputError, match="No kernel supports dtype=f128"):
        select_case_names(["mat*"], dtypes=["f128"])
    with pytest.raises(InputError, match="No bundled kernel matches"):
        select_case_names(["matmul", "typo*"])


def test_variant_all_selects_each_variant_once():
    assert select_case_names(["vector_add", "vector*"], ["all"], ["8"], ["f16"])[0] == [
        "vector_add tuned 8 f16",
        "vector_add naive 8 f16",
    ]
