"""`inspect` for Triton, with the real compiler in .tools/triton."""

import shutil
from pathlib import Path

import pytest

import cutlt_ncu
from cutlt_ncu.errors import InputError
from cutlt_ncu.static.triton import inspection
from tests.conftest import ROOT, require

KERNELS = Path(__file__).with_name("triton_kernels.py")
VECTORS, HALVES = "f16[1048576] f16[1048576]", "f16[4096,4096] " * 3 + "4096"


@pytest.fixture
def inspect():
    python = ROOT / ".tools/triton/bin/python"
    require(python.exists(), "needs Triton in .tools/triton")

    def inspect_call(call, **options):
        name, *args = call.split()
        return cutlt_ncu.inspect(f"{KERNELS}:{name}", args=args, python=python, **options).kernels[0]

    return inspect_call


@pytest.mark.parametrize(
    ("call", "cause", "marker", "change"),
    [
        (f"scale {VECTORS} 1048576 BLOCK=128", "narrow_access", "# load", "`BLOCK=1024` compiles"),
        (f"scale {VECTORS} 1048575 BLOCK=1024", "narrow_access", "# load", "multiples of 16"),
        (f"subtract_group_maximum {VECTORS} 128", "narrow_access", "# load", "`num_warps=1` compiles"),
        (f"softmax {VECTORS} 4096", "special_functions", "", "`tl.exp`"),
        (f"matmul {HALVES}", "low_reuse", "# dot", "`BM=128`, `BN=128` compiles"),
        (f"matmul {HALVES} BM=128 BN=128 num_stages=1", "memory_latency", "# dot", "`num_stages=3` compiles"),
        (f"matmul {HALVES.replace('f16', 'f32')}", "no_tensor_cores", "# dot", 'input_precision="tf32"'),
        (f"matmul {HALVES} BM=256 BN=128", "register_spill", "", "`num_warps=8` compiles"),
    ],
)
def test_finding_has_its_line_and_change(inspect, call, cause, marker, change):
    kernel = inspect(call)
    finding = kernel.finding(cause)
    assert (kernel.language, finding.location.file.endswith(KERNELS.name)) == ("triton", True)
    assert finding.location.text.endswith(marker)
    assert change in finding.change


def test_clean_kernel_and_small_grid(inspect):
    kernel = inspect(f"scale {VECTORS} 1048576 2048 num_warps=8", grid=4)
    assert [finding.cause for finding in kernel.findings] == ["small_grid"]
    assert (kernel.resources.threads, kernel.resources.load_bits) == (256, 128)
    for grid, is_ruled_out in ((256, False), (4096, True)):
        kernel = inspect(f"scale {VECTORS} 1048576 1024", grid=grid)
        assert (kernel.findings, "small_grid" in kernel.ruled_out) == ((), is_ruled_out)


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        (f"scale {VECTORS} 16", "Missing: BLOCK"),
        (f"scale {VECTORS} 16 SIZE=4", "no parameter 'SIZE'"),
        (f"scale {VECTORS} 16 100", r"(?s)power of 2.*line 10: offsets = "),
    ],
)
def test_errors_name_the_cause(inspect, call, expected):
    with pytest.raises(InputError, match=expected):
        inspect(call)


def test_cache_directory(inspect, tmp_path, monkeypatch):
    diagnose_kernel, cache = inspection.diagnose_kernel, tmp_path / "cache"

    def copy_cache(kernel):
        shutil.copytree(next(tmp_path.glob("cutlt-ncu-*")), cache)
        return diagnose_kernel(kernel)

    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr(inspection, "diagnose_kernel", copy_cache)
    expected = inspect(f"scale {VECTORS} 1048576 128", fixes=False)
    (cache / "damaged").mkdir()
    for name in ("other.cubin", "other.json"):
        (cache / "damaged" / name).write_text("{")
    analysis = cutlt_ncu.inspect(cache)
    assert [(k.findings, k.resources) for k in analysis.kernels] == [(expected.findings, expected.resources)]
    assert analysis.warnings[-1].code == "triton.unreadable_entry"
    with pytest.raises(InputError, match="Its kernels: other, scale"):
        cutlt_ncu.inspect(cache, kernel="absent")
