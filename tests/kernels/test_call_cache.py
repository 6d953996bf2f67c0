"""Repeated calls: the plan cache, stored configurations, unchecked indices and other array libraries."""

import ctypes
import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from cutlt_kernels import KernelError, _call, _libraries
from cutlt_kernels._fp8 import Fp8View, _get_capsule_pointer
from cutlt_kernels._private_api import get_compiler_version
from cutlt_kernels.spec import clear_plan_cache
from cutlt_ncu.bundle.requests import CaseRequest
from cutlt_ncu.harness.gpu import GpuDevice
from cutlt_ncu.harness.store import save_config
from tests.kernels import tile_emulator
from tests.kernels.cases import KERNELS, get_unaligned_shape

pytestmark = pytest.mark.usefixtures("emulated_cutile")

matmul, saxpy, vector_add = KERNELS["matmul"], KERNELS["saxpy"], KERNELS["vector_add"]


@pytest.fixture
def launches(emulated_cutile, monkeypatch):
    """The (stream, grid, kernel, arguments) of each launch."""
    recorded, launch = [], tile_emulator.ct.launch
    monkeypatch.setattr(
        tile_emulator.ct, "launch", lambda *values: (recorded.append(values), launch(*values))
    )
    return recorded


def store_config(name, shape, dtype, config, variant=None):
    gpu = tile_emulator.NumpyLibrary.gpu
    device = GpuDevice(gpu.name, gpu.arch, gpu.sm_count, 0, get_compiler_version())
    return save_config(CaseRequest(name, variant, shape, dtype), device, config, 1.0)


@pytest.mark.parametrize("name", KERNELS)
def test_cached_plan_runs_on_new_arrays(name, monkeypatch):
    kernel = KERNELS[name]
    first, second = (
        kernel.create_case(shape=get_unaligned_shape(name)).allocate(np, seed) for seed in (0, 1)
    )
    first_result = kernel(*first.inputs.values())
    monkeypatch.setattr(_call, "plan_call", None)
    assert second.check(kernel(*second.inputs.values())).ok
    assert first.check(first_result).ok


def test_invalid_call_raises_after_a_cached_valid_call():
    x, out = np.ones(64, "f4"), np.ones(64, "f4")
    buffer, index = np.ones(128, "f4"), np.zeros(4, "i4")
    matrix = x.reshape(8, 8)
    pairs = {
        "overlaps `x`": (lambda o: vector_add(buffer[:64], x, out=o), buffer[64:], buffer[60:124]),
        "overlaps `y`": (lambda y: vector_add(x, y, out=buffer[:64]), buffer[64:], buffer[60:124]),
        "must be C-contiguous": (lambda o: vector_add(x, x, out=o), out, buffer[::2]),
        "power of two": (lambda tile: vector_add(x, x, config={"TILE": tile}), 64, 64.0),
        "must be of type int": (
            lambda n: KERNELS["upsample_nearest"](x.reshape(1, 4, 4, 4), scale=n),
            2,
            2.0,
        ),
        "must be of type float": (lambda alpha: saxpy(x, x, alpha=alpha), 2.0, [2.0]),
        "must lie in": (lambda i: KERNELS["index_select"](matrix, i), index, index + 8),
        "must be a numpy.ndarray": (lambda y: vector_add(x, y), x, list(x)),
        "with each array once": (lambda y: vector_add(x, y), x, None),
        "`out` must hold 1": (lambda o: vector_add(x, x, out=o), [out], []),
    }
    for message, (call, valid, invalid) in pairs.items():
        call(valid)
        with pytest.raises(KernelError, match=message):
            call(invalid)


def test_options_and_stream_are_read_on_every_call(launches, monkeypatch):
    x, streams = np.ones(8, "f4"), iter([11, 12, 13])
    monkeypatch.setattr(_libraries.find_library(np.ndarray), "get_stream", lambda device: next(streams))
    assert [saxpy(x, x, alpha=alpha)[0] for alpha in (1.0, 3.0, 1.0)] == [2, 4, 2]
    assert [launch[0] for launch in launches] == [11, 12, 13]


def test_new_float_option_reuses_the_plan(monkeypatch):
    x = np.ones(8, "f4")
    assert saxpy(x, x, alpha=0.5)[0] == 1.5
    monkeypatch.setattr(_call, "plan_call", None)
    assert [saxpy(x, x, alpha=0.0)[0], saxpy(x, x)[0], saxpy(x, x, alpha=-4.0)[0]] == [1, 3, -3]


def test_cache_is_bounded(monkeypatch):
    monkeypatch.setattr(_call, "MAX_CACHED_PLANS", 3)
    for alpha in range(10):
        saxpy(np.ones(8, "f4"), np.ones(8, "f4"), alpha=alpha)
    assert 0 < len(_call._plans) <= 3


def test_call_uses_stored_config_unless_given_one(launches):
    x = np.ones(4097, "f4")
    vector_add(x[:-1], x[:-1])
    store_config("vector_add", "4096", "f32", {"TILE": 256})
    clear_plan_cache()
    vector_add(x[:-1], x[:-1])
    vector_add(x[:-1], x[:-1], config={})
    vector_add(x[1:], x[1:])  # misaligned, so not what `tune` verified
    assert [launch[3][-1] for launch in launches] == [1024, 256, 1024, 1024]


def test_causal_call_uses_causal_variant_stored_config(launches):
    q = np.ones((1, 1, 64, 16), "f2")
    store_config("attention", "1x1x64x16", "f16", {"TM": 16}, "causal")
    for causal in (True, False):
        KERNELS["attention"](q, q, q, causal=causal)
    assert [launch[1] for launch in launches] == [(4,), (1,)]


def test_invalid_stored_config_warns_and_uses_default():
    store_config("vector_add", "8", "f32", {"TILE": 3})
    with pytest.warns(UserWarning, match=r"Ignored .*power of two"):
        assert (vector_add(np.ones(8, "f4"), np.ones(8, "f4")) == 2).all()


def test_default_follows_architecture_and_alignment(launches, monkeypatch):
    a = np.ones((16, 40), "f2")
    matmul(a[:, :16], a[:, :16])
    matmul(np.ones((16, 15), "f2").T, a[:, :16])
    library = tile_emulator.NumpyLibrary
    monkeypatch.setattr(library, "gpu", replace(library.gpu, arch="sm_80"))
    clear_plan_cache()
    matmul(a[:, 1:17], a[:, :16])
    assert [launch[3][-3:] for launch in launches] == [(128, 128, 64), (128, 128, 32), (128, 64, 32)]
    matmul(*[np.ones((16, 16), "i1")] * 2)  # `b` is not column-major
    assert launches[-1][3][-1] == 32
    with pytest.raises(KernelError, match="from sm_89 on"):
        matmul(*[np.ones((16, 16), "u1")] * 2, dtype="f8e4m3")


@pytest.mark.parametrize(
    ("name", "variant", "operand"),
    [
        ("index_select", "tuned", "index"),
        ("index_select", "naive", "index"),
        ("index_add", "tuned", "index"),
        ("matmul_grouped", "tuned", "sizes"),
        ("spmm_blocked_ell", "tuned", "columns"),
    ],
)
def test_unchecked_indices_access_nothing_out_of_bounds(name, variant, operand):
    """The emulator raises on any access outside an array."""
    shape = (4, 40, 16, 16) if name == "matmul_grouped" else get_unaligned_shape(name)
    inputs, generator = KERNELS[name].create_case(shape=shape).allocate(np).inputs, np.random.default_rng(0)
    for _ in range(25 if name == "matmul_grouped" else 2):
        inputs[operand][...] = generator.choice(
            [-(2**31), -200, -2, 0, 3, 39, 500, 2**31 - 1], inputs[operand].shape
        )
        KERNELS[name](**inputs, variant=variant, check_indices=False)
    inputs[operand][...] = -2
    with pytest.raises(KernelError, match=f"`{operand}` must"):
        KERNELS[name](**inputs, variant=variant)


def test_capture_requires_unchecked_indices(monkeypatch):
    monkeypatch.setattr(tile_emulator.NumpyLibrary, "is_capturing", lambda self: True)
    arguments = np.ones((4, 4), "f4"), np.zeros(2, "i4")
    assert KERNELS["index_select"](*arguments, check_indices=False).shape == (2, 4)
    with pytest.raises(KernelError, match="Pass check_indices=False"):
        KERNELS["index_select"](*arguments)


def test_captured_workspace_outlives_the_call(monkeypatch):
    monkeypatch.setattr(_libraries, "_captured_workspaces", [])
    KERNELS["reduce_sum"](np.ones(8, "f4"))
    assert _libraries._captured_workspaces == []
    monkeypatch.setattr(tile_emulator.NumpyLibrary, "is_capturing", lambda self: True)
    KERNELS["reduce_sum"](np.ones(8, "f4"))
    assert [workspace.tolist() for workspace in _libraries._captured_workspaces] == [[8]]


@pytest.mark.parametrize(("dtype", "type_code"), [("f8e4m3", 10), ("f8e5m2", 12)])
def test_fp8_bytes_are_exported_as_fp8(dtype, type_code):
    bound = matmul.create_case(shape="20x24x40", dtype=dtype).allocate(np)
    assert bound.check(matmul(**bound.inputs, dtype=dtype)).ok
    capsule = Fp8View(bound.inputs["a"], dtype).__dlpack__()
    ndim_and_dtype = ctypes.string_at(_get_capsule_pointer(capsule, b"dltensor") + 16, 8)
    assert ndim_and_dtype == bytes([2, 0, 0, 0, type_code, 8, 1, 0])


class ForeignArray:
    """An array of another library, which supports only DLPack."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **keywords):
        return self.array.__dlpack__(**keywords)

    def __dlpack_device__(self):
        return _libraries.DLPACK_CUDA, 0

    def __array_namespace__(self):
        return SimpleNamespace(from_dlpack=lambda array: ForeignArray(np.from_dlpack(array)))


def test_dlpack_arrays_return_their_own_type(launches, monkeypatch):
    stream = SimpleNamespace(synchronize=lambda: launches.append("synchronize"))
    cuda = SimpleNamespace(get_current_stream=lambda: stream)
    monkeypatch.setitem(sys.modules, "cupy", SimpleNamespace(from_dlpack=np.from_dlpack, cuda=cuda))
    x, bias, out = (ForeignArray(np.ones(shape, "f4")) for shape in ((2, 8), 8, 8))
    y, sums = KERNELS["tile_ops"](x, bias=bias)
    assert (y.array == 2).all() and (sums.array == 16).all()
    assert launches[-1] == "synchronize"
    assert saxpy(bias, bias, alpha=4, out=out) is out and (out.array == 5).all()
    with pytest.raises(KernelError, match=r"`y` must be .* on a GPU, not numpy\.ndarray"):
        saxpy(bias, np.ones(8, "f4"))


@pytest.fixture
def torch(monkeypatch):
    """PyTorch, with CPU tensors in place of GPU ones."""
    torch = pytest.importorskip("torch", reason="needs PyTorch")
    library = _libraries.find_library(torch.Tensor)
    gpu = tile_emulator.NumpyLibrary.gpu
    replacements = {"get_device": int, "get_stream": int, "is_capturing": bool, "get_gpu_model": lambda: gpu}
    for name, value in {**replacements, "device_type": "cpu"}.items():
        monkeypatch.setattr(library, name, value)
    return torch


@pytest.mark.gpu  # only the GPU hosts have PyTorch
def test_torch_tensors_on_the_emulator(torch):
    for name, kernel in KERNELS.items():
        bound = kernel.create_case(shape=get_unaligned_shape(name)).allocate(np)
        result = kernel(*map(torch.from_numpy, bound.inputs.values()))
        assert isinstance(result[0], torch.Tensor) and bound.check(result).ok
    weight = torch.nn.Parameter(torch.ones(8))
    with torch.no_grad():
        assert vector_add(weight, torch.ones(8)).tolist() == [2] * 8
    for message, x in {
        "requires a gradient": weight,
        "dense": torch.ones(8).to_sparse(),
        "meta": torch.ones(9, device="meta"),
        r"x\.contiguous": torch.ones(1).expand(8),
    }.items():
        with pytest.raises(KernelError, match=message):
            vector_add(x, torch.ones(8))
    fp8 = torch.arange(4.0).to(torch.float8_e4m3fn)
    assert torch.from_dlpack(Fp8View(fp8.view(torch.uint8).numpy(), "f8e4m3")).float().tolist() == [
        0,
        1,
        2,
        3,
    ]
