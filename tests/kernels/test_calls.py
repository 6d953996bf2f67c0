"""Calling a kernel from Python: a correct result or a clear error."""

import numpy as np
import pytest

from cutlt_kernels import KernelError
from tests.kernels.cases import KERNELS, get_unaligned_shape

matmul, vector_add = KERNELS["matmul"], KERNELS["vector_add"]


def make_ones(*shape, dtype="float16"):
    return np.ones(shape, dtype)


def make_indices(*values):
    return np.array(values, np.int32)


@pytest.mark.parametrize("name", KERNELS)
def test_call_infers_case_from_arrays(name, emulated_cutile):
    kernel = KERNELS[name]
    bound = kernel.create_case(shape=get_unaligned_shape(name)).allocate(np)
    assert bound.check(kernel(*bound.inputs.values())).ok
    kernel(**bound.inputs, out=list(bound.outputs.values()))
    assert bound.check().ok


def test_call_accepts_strided_views_and_tf32(emulated_cutile):
    a = np.random.default_rng(0).integers(-3, 4, (40, 50)).astype(np.float32)
    assert np.array_equal(matmul(a[:, 1:21].T, a[:, ::2], dtype="tf32"), a[:, 1:21].T @ a[:, ::2])


def test_epilogue_operands_are_optional(emulated_cutile):
    fused, a, b = KERNELS["matmul_epilogue"], make_ones(3, 4), make_ones(4, 5)
    assert (fused(a, b, activation="none") == 4).all()
    assert (fused(a, b, bias=make_ones(5), activation="none", scale=np.float32(2)) == 9).all()
    assert (fused(a, b, residual=make_ones(3, 5), activation="relu", scale=-1) == 1).all()


X = make_ones(8)
BLOCKS, DENSE = make_ones(1, 2, 16, 16), make_ones(32, 4)
INVALID_CALLS = {
    r"`b` must have shape \(4, 2\), not \(5, 2\)": lambda: matmul(make_ones(3, 4), make_ones(5, 2)),
    "`a` must be a non-empty MxK array": lambda: matmul(make_ones(4), make_ones(4, 2)),
    "`x` must be a non-empty N array": lambda: vector_add(make_ones(0), make_ones(0)),
    "`y` must be float16, not float32": lambda: vector_add(X, make_ones(8, dtype="float32")),
    "`a` is float64; matmul takes f16": lambda: matmul(*[make_ones(2, 2, dtype="float64")] * 2),
    'Pass dtype="tf32"': lambda: matmul(*[make_ones(2, 2, dtype="float32")] * 2),
    "`x` must be in native byte order": lambda: vector_add(*[make_ones(8, dtype=">f4")] * 2),
    r"`x` has strides \(-2,\)": lambda: vector_add(X[::-1], X),
    r"`y` has strides \(0,\)": lambda: vector_add(X, np.broadcast_to(X[0], 8)),
    "32-bit index": lambda: vector_add(np.lib.stride_tricks.as_strided(X, (2,), (2**33,)), X[:2]),
    "`x` must be C-contiguous": lambda: KERNELS["upsample_nearest"](make_ones(1, 2, 2, 4)[..., ::2]),
    "`out` overlaps `y`": lambda: vector_add(make_ones(8), X, out=X),
    "`out` must have shape": lambda: vector_add(X, X, out=make_ones(9)),
    "`out` must hold 2": lambda: KERNELS["tile_ops"](make_ones(2, 8), X, out=make_ones(8, 2)),
    r"Call vector_add\(x, y\)": lambda: vector_add(X),
    "with each array once": lambda: vector_add(X, X, x=X),
    "no option 'beta'": lambda: KERNELS["saxpy"](X, X, beta=1),
    "`alpha` must be of type float": lambda: KERNELS["saxpy"](X, X, alpha="2"),
    "`activation` must be one of": lambda: KERNELS["matmul_epilogue"](DENSE.T, DENSE, activation="elu"),
    r"`index` must lie in 0\.\.31": lambda: KERNELS["index_select"](DENSE, make_indices(0, 32)),
    "ranges from -1": lambda: KERNELS["index_add"](
        make_ones(2, 2, dtype="f4"), make_indices(-1), make_ones(1, 2, dtype="f4")
    ),
    "`index` must be int32": lambda: KERNELS["index_select"](DENSE, np.array([0], np.int64)),
    "sum to the 32 rows": lambda: KERNELS["matmul_grouped"](DENSE, make_ones(2, 4, 4), make_indices(1, 2)),
    r"`columns` must lie in -1\.\.1": lambda: KERNELS["spmm_blocked_ell"](
        BLOCKS, make_indices([0, 2]), DENSE
    ),
    "every -1 must come after": lambda: KERNELS["spmm_blocked_ell"](BLOCKS, make_indices([-1, 0]), DENSE),
}


@pytest.mark.parametrize("message", INVALID_CALLS)
def test_invalid_call_raises(message, emulated_cutile):
    with pytest.raises(KernelError, match=message):
        INVALID_CALLS[message]()


def test_host_array_is_rejected():
    with pytest.raises(KernelError, match=r"`x` must be a CuPy array, .* not numpy\.ndarray"):
        vector_add(X, X)
