"""The kernels on a real GPU, through CuPy."""

import importlib.util

import numpy as np
import pytest

from cutlt_kernels import KernelError
from tests.kernels.cases import EDGE_CASES, KERNELS, TYPED_VARIANTS, VARIANTS, get_unaligned_shape

pytestmark = pytest.mark.gpu


@pytest.fixture(scope="module")
def cupy():
    return importlib.import_module("cupy")


def assert_correct(bound):
    for _ in range(2):  # a race or a stale workspace may show only in a later launch
        check = bound.verify()
        assert check.ok, f"{bound.case}: {check.message}"


@pytest.mark.parametrize(("name", "variant", "dtype"), TYPED_VARIANTS)
def test_unaligned_shape_matches_reference(cupy, name, variant, dtype):
    assert_correct(KERNELS[name].create_case(variant, get_unaligned_shape(name), dtype).allocate(cupy))


@pytest.mark.parametrize(("name", "shape", "options"), EDGE_CASES)
def test_edge_case_matches_reference(cupy, name, shape, options):
    assert_correct(KERNELS[name].create_case(shape=shape, options=options).allocate(cupy))


@pytest.mark.parametrize(("name", "variant"), VARIANTS)
def test_default_shape_matches_reference(cupy, name, variant):
    """Aligned shapes compile to different code from unaligned ones: TMA and wide loads."""
    assert_correct(KERNELS[name].create_case(variant).allocate(cupy))


@pytest.mark.parametrize("name", KERNELS)
def test_call_uses_current_stream(cupy, name):
    with cupy.cuda.Stream(non_blocking=True):
        bound = KERNELS[name].create_case(shape=get_unaligned_shape(name)).allocate(cupy)
        assert bound.check(KERNELS[name](*bound.inputs.values())).ok


@pytest.mark.parametrize("name", KERNELS)
def test_call_on_torch_tensors_replays_in_a_graph(cupy, name):
    torch, kernel = pytest.importorskip("torch", reason="needs PyTorch"), KERNELS[name]
    bound = kernel.create_case(shape=get_unaligned_shape(name)).allocate(cupy)
    tensors, graph = list(map(torch.from_dlpack, bound.inputs.values())), torch.cuda.CUDAGraph()
    assert bound.check(kernel(*tensors)).ok
    with torch.cuda.graph(graph):
        result = kernel(*tensors, check_indices=False)
    outputs = result if isinstance(result, tuple) else (result,)
    for output in outputs:
        output.fill_(torch.nan)
    graph.replay()
    assert bound.check(outputs).ok


def test_call_on_cupy_arrays_replays_in_a_graph(cupy):
    with cupy.cuda.Stream(non_blocking=True) as stream:
        x, index = cupy.ones((8, 64), "float32"), cupy.zeros(4, "int32")
        out = KERNELS["index_select"](x, index)
        stream.begin_capture()
        KERNELS["index_select"](x, index, out=out, check_indices=False)
        graph = stream.end_capture()
        x *= 3
        graph.launch(stream)
        assert (out.get() == 3).all()


def test_call_returns_jax_array(cupy, monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jax = pytest.importorskip("jax", reason="needs JAX")
    x = jax.numpy.arange(1000.0)
    result = KERNELS["vector_add"](x, x)
    assert isinstance(result, jax.Array) and np.array_equal(result, 2 * np.arange(1000))


def test_call_accepts_strided_views(cupy):
    a = np.random.default_rng(0).integers(-3, 4, (256, 384)).astype(np.float16)
    device_array = cupy.asarray(a)
    result = KERNELS["matmul"](device_array[:, 1:201].T, device_array[:, ::2])
    assert np.array_equal(result.get(), a[:, 1:201].T.astype(np.float32) @ a[:, ::2])


def test_overlapping_output_is_rejected(cupy):
    x = cupy.ones(64, "float32")
    with pytest.raises(KernelError, match="overlaps"):
        KERNELS["vector_add"](x[:32], x[32:], out=x[16:48])


@pytest.mark.parametrize("name", KERNELS)
def test_torch_baseline_matches_reference(cupy, name):
    if not importlib.util.find_spec("torch"):
        pytest.skip("needs PyTorch")
    bound = KERNELS[name].create_case(shape=get_unaligned_shape(name)).allocate(cupy)
    check = bound.check(bound.create_baseline("torch")())
    assert check.error <= 10 * check.tolerance  # an unfused baseline rounds after every step
