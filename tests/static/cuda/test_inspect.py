import json
import re
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

from cutlt_ncu import CutltError, inspect
from cutlt_ncu.cli.inspect import command
from cutlt_ncu.static.cuda import inputs
from cutlt_ncu.toolchain import cuda_tools
from tests.conftest import require

SOURCE = Path(__file__).with_name("kernels.cu")


def run_nvcc(*arguments):
    require(cuda_tools.find_tool("nvcc") and shutil.which("g++"), "needs nvcc and g++")
    result = cuda_tools.run_tool("nvcc", *arguments)
    assert result.exit_status == 0, result.stderr


@pytest.fixture(scope="module")
def cubin(tmp_path_factory):
    path = tmp_path_factory.mktemp("cuda") / "kernels.cubin"
    run_nvcc("-cubin", "-lineinfo", "-arch=sm_90", "-o", path, SOURCE)
    return path


@pytest.fixture(scope="module")
def diagnoses(cubin):
    return {kernel.name: kernel for kernel in inspect(cubin).kernels}


def get_evidence(finding):
    return {item.metric: item.value for item in finding.evidence}


def test_findings_are_exactly_the_marked_lines(cubin):
    expected = [
        (match[1], number)
        for number, line in enumerate(SOURCE.read_text().splitlines(), 1)
        if (match := re.search(r"// expect: (\w+)", line))
    ]
    found = [(f.cause, f.location.line) for kernel in inspect(cubin).kernels for f in kernel.findings]
    assert sorted(found) == sorted(expected)


def test_bank_conflict_has_its_padding(diagnoses):
    evidence = get_evidence(diagnoses["transpose_tiled"].findings[0])
    assert evidence == {"conflict_ways": 32, "thread_stride": 128, "padding": 4}
    assert diagnoses["transpose_tiled"].resources.shared_bytes == 4096


def test_runtime_stride_is_not_given_a_value(diagnoses):
    assert get_evidence(diagnoses["sum_rows"].findings[0]) == {"sectors_per_request": 32}


def test_slow_path_and_printf_are_not_spills(diagnoses):
    assert diagnoses["sum_sines"].resources.spill_bytes == diagnoses["print_value"].resources.spill_bytes == 0
    assert diagnoses["count_digits"].resources.spill_bytes == 256
    assert "run-time index" in diagnoses["count_digits"].findings[0].detail
    assert "Registers spill" in diagnoses["mix_state"].findings[0].detail


def test_cause_is_not_ruled_out_where_it_was_not_checked(diagnoses):
    assert {"fp64", "bank_conflicts", "uncoalesced_global"} <= set(diagnoses["add_packed"].ruled_out)
    assert "occupancy" not in diagnoses["add_packed"].ruled_out
    assert "fp64" not in diagnoses["scale_doubles"].ruled_out
    assert "instruction_overhead" not in diagnoses["add_packed"].ruled_out
    assert "barrier" in diagnoses["add_packed"].ruled_out
    assert "barrier" not in diagnoses["multiply_tiled"].ruled_out


@pytest.mark.parametrize(
    ("block", "dynamic_shared", "occupancy", "causes"),
    [(256, 0, 1, []), (32, 0, 0.5, ["occupancy"]), ("16x16", 100_000, 0.25, ["occupancy"])],
)
def test_occupancy(cubin, block, dynamic_shared, occupancy, causes):
    (kernel,) = inspect(cubin, kernel="add_packed", block=block, dynamic_shared=dynamic_shared).kernels
    assert (kernel.resources.occupancy, [finding.cause for finding in kernel.findings]) == (occupancy, causes)


def test_launch_bounds_give_the_block_size(diagnoses):
    assert diagnoses["mix_state"].resources.threads == 1024
    assert diagnoses["add_packed"].resources.occupancy is None


def test_command_compiles_a_source_file(cubin, tmp_path):
    source = tmp_path / "scale.cu"
    source.write_text(
        "__global__ void scale(float* x) {\n  x[threadIdx.x] = float(threadIdx.x) * FACTOR;\n}\n"
    )
    result = CliRunner().invoke(command, [str(source), "--nvcc-arg", "-DFACTOR=0.1", "--format", "json"])
    (kernel,) = json.loads(result.output)["kernels"]
    assert (kernel["signature"], kernel["language"], kernel["measured"]) == ("scale(float*)", "cuda", False)
    assert [(f["cause"], f["location"]["line"]) for f in kernel["findings"]] == [("fp64", 2)]


def test_object_file_is_read_for_one_architecture(cubin, tmp_path, monkeypatch):
    source, binary = tmp_path / "fill.cu", tmp_path / "fill.o"
    source.write_text("__global__ void fill(float* x) { x[threadIdx.x * 64] = 1; }\n")
    run_nvcc("-c", "-gencode=arch=compute_80,code=[sm_80,sm_86]", "-o", binary, source)
    assert [kernel.gpu for kernel in inspect(binary).kernels] == ["sm_86"]
    (kernel,) = inspect(binary, arch="8.0").kernels
    assert (kernel.gpu, get_evidence(kernel.findings[0])["thread_stride"]) == ("sm_80", 256)
    assert "cuda.no_line_information" in [note.code for note in kernel.notes]
    with pytest.raises(CutltError, match="one of sm_80, sm_86"):
        inspect(binary, arch="sm_90")
    monkeypatch.setattr(inputs, "_MAX_UNFILTERED_BYTES", 100)
    with pytest.raises(CutltError, match="Select kernels with --kernel"):
        inspect(binary)
    assert inspect(binary, kernel="fill").kernels


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("extension.cu", b"#include <torch/absent.h>\n", "PyTorch's headers"),
        ("typo.cu", b"__global__ void k() { absent(); }\n", r'typo.cu\(1\): error: identifier "absent"'),
        ("template.cu", b"template <class T> __global__ void k(T*) {}\n", "explicit instantiation"),
        ("notes.txt", b"text", "is not a .cu file"),
        ("cut.cubin", b"\x7fELF\x02" + bytes(13) + b"\xbe\x00", "truncated or corrupt"),
    ],
)
def test_invalid_input(cubin, tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(CutltError, match=message):
        inspect(tmp_path / name)


def test_nothing_is_ruled_out_behind_a_separately_compiled_call(cubin, tmp_path):
    source = tmp_path / "caller.cu"
    source.write_text("__device__ float f(float);\n__global__ void k(float* x) { *x = f(*x); }\n")
    (kernel,) = inspect(source, nvcc_args=["-rdc=true"]).kernels
    assert kernel.ruled_out == ()
    assert kernel.notes[-1] == "No cause is ruled out."


def test_too_many_kernels_need_a_filter(cubin, monkeypatch):
    monkeypatch.setattr(inputs, "MAX_KERNEL_COUNT", 2)
    with pytest.raises(CutltError, match="Select at most 2 with --kernel"):
        inspect(cubin)
    with pytest.raises(CutltError, match=r"matches none\.\nTheir names"):
        inspect(cubin, kernel="absent")
    assert len(inspect(cubin, kernel="transpose_fixed").kernels) == 2


def test_every_clean_kernel_lists_what_was_ruled_out(tmp_path):
    run_nvcc("--version")
    (path := tmp_path / "twins.cu").write_text(
        "".join(f"__global__ void {name}(float4* x) {{ x[threadIdx.x] = x[-1]; }}\n" for name in "ab")
    )
    assert CliRunner().invoke(command, [str(path)]).output.count("No significant sign of") == 2


def test_a_missing_library_header_names_its_package(tmp_path):
    run_nvcc("--version")
    (path := tmp_path / "library.cu").write_text("#include <cublas_missing.h>\n")
    with pytest.raises(CutltError, match="DIR nvidia-cublas`"):
        inspect(path)
