from typing import Annotated

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cutlt_ncu.errors import HostError, InputError
from cutlt_ncu.hardware.architectures import CUTILE_ARCHITECTURES
from cutlt_ncu.static.arguments import (
    ArrayDescriptor,
    NameReference,
    create_array,
    describe_argument,
    parse_argument,
)
from cutlt_ncu.static.compiler import compile_kernel
from cutlt_ncu.toolchain import cuda_tools

HALF, VECTOR = create_array("f16", 4096, 4096), create_array("f32", 1 << 20)


@pytest.fixture
def install_fake_tool(monkeypatch, tmp_path):
    def install(script):
        path = tmp_path / "tool"
        path.write_text(f"#!/bin/sh\n{script}\n")
        path.chmod(0o755)
        monkeypatch.setattr(cuda_tools, "find_tool", lambda tool: str(path))

    return install


def mangle_signature(*args, annotation=None):
    from cutlt_ncu.static.signature import KernelParameter, build_signature

    return (
        build_signature([KernelParameter("x", annotation)] * len(args), args).with_mangled_symbol("f").symbol
    )


def test_signature_matches_recorded_launches(compiler, corpus):
    for pattern, argument in (
        ("nvidiacutile*", create_array("f16", 2, 8, 2048, 64)),
        ("*Tilebench", create_array("i8", 64, 32)),
    ):
        recorded = next(corpus.glob(f"{pattern}/*.txt")).read_text().splitlines()[1]
        assert mangle_signature(argument, argument).removeprefix("f") + "_" in recorded


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("f16[64,1001]", "t1_A2f16_1i16l0_2t1_p16"),
        ("f32[64,32].T", "t1_A2f32_1t1_2v4l0_3i16_p16"),
        ("f32[7,1]", "t1_A2f32_1t1_2v4l0_p16"),
        ("f32[8].strides(0)", "t1_A1f32_1v4l0_p16i"),
        ("[f32[16], f32[17]]", "t1_LiA1f32_1t1_p16"),
        ("(3, 0.5)", "t2_T2Si32Sf32"),
    ],
)
def test_signature_constraints(compiler, text, code):
    assert mangle_signature(parse_argument(text)) == f"f_K{code}"


def test_signature_follows_annotations(compiler):
    import cuda.tile as ct

    static = Annotated[ct.Array, ct.ArrayAnnotation(static_shape_dims=(-1,))]
    assert mangle_signature(create_array("f32", 5), annotation=static) == "f_Kt2_A1f32_1s5t1_p16"
    assert mangle_signature(create_array("u8", 2**33), annotation=ct.IndexedWithInt64).endswith("p16w")
    assert mangle_signature(2**40, annotation=ct.ScalarInt64).endswith("Si64")
    for too_large in 2**40, create_array("u8", 2**33):
        with pytest.raises(InputError, match="Annotate"):
            mangle_signature(too_large)


@pytest.mark.parametrize(
    ("arch", "opcode", "tma"),
    [("sm_80", "HMMA", False), ("sm_90", "HGMMA", True), ("sm_100", "UTCHMMA", True)],
)
def test_matmul_uses_tensor_cores_of_each_architecture(kernels, arch, opcode, tma):
    binary = compile_kernel(kernels.matmul, [HALF, HALF, HALF, 128, 64, 32], arch)
    assert (binary.matrix_opcode, binary.tma, binary.spill_bytes) == (opcode, tma, 0)
    assert binary.shared_bytes > 0


def test_compiles_numpy_arguments(kernels):
    x = np.empty(4096, np.float32)
    binary = compile_kernel(kernels.double, [x, x, np.int64(1024)])
    assert (binary.threads, binary.load_bits, binary.tensor_cores, binary.occupancy) == (128, 128, False, 1)
    assert {item.file for item in binary.instructions if item.family == "LDG"} == {kernels.__file__}


@pytest.mark.parametrize(
    ("script", "error", "message"),
    [
        ("kill -SEGV $$", HostError, r"crashed on double for sm_90 \(Segmentation fault\).*\n.*def double"),
        ("sleep 30 & wait", HostError, r"timed out after 0.3 s.*\n.*def double"),
        ("echo 'loc(\"k.py\":3:1): error: bad tile' >&2; exit 5", InputError, r"bad tile\n  k.py, line 3"),
    ],
)
def test_compiler_failure_names_the_cause_and_line(kernels, install_fake_tool, script, error, message):
    cuda_tools.list_bytecode_versions()  # from the real compiler
    install_fake_tool(script)
    with pytest.raises(error, match=message):
        compile_kernel(kernels.double, [VECTOR, VECTOR, 1024], timeout=0.3)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        (" float16[4, 8]", ArrayDescriptor("f16", (4, 8), (8, 1))),
        ("bf16[4,8].T", ArrayDescriptor("bf16", (8, 4), (1, 8))),
        ("[i8[2], i8[3]]", [create_array("i8", 2), create_array("i8", 3)]),
        ("(-1, 1e-5, true, None, 'x', -inf)", (-1, 1e-5, True, None, "x", -np.inf)),
        ("Mode.FAST", NameReference("Mode.FAST")),
    ],
)
def test_parse_argument(text, value):
    assert parse_argument(text) == value


@pytest.mark.parametrize(
    "text", ["", "f16[4x4]", "f17[4]", "f16[-1]", "f16[4].strides(1,1)", "print(1)", "{1}"]
)
def test_parse_argument_rejects_invalid_syntax(text):
    with pytest.raises(InputError):
        parse_argument(text)


@given(st.lists(st.integers(1, 5), min_size=1, max_size=4))
def test_parsed_descriptor_matches_numpy_array(shape):
    numpy_array, text = np.empty(shape, np.float16), f"f16{shape}"
    assert describe_argument([numpy_array, numpy_array.T]) == [
        parse_argument(text),
        parse_argument(f"{text}.T"),
    ]


def test_compiler_supports_every_architecture(compiler):
    help_text = cuda_tools.read_tool_output("tileiras", "--help")
    assert [arch for arch in CUTILE_ARCHITECTURES if f"={arch} " not in help_text] == []


def test_toolkit_variables_are_hidden_from_tools(install_fake_tool, monkeypatch):
    for name in "CUDA_HOME", "CUDA_PATH", "CUDA_ROOT", "OTHER":
        monkeypatch.setenv(name, name)
    install_fake_tool('echo "$CUDA_HOME$CUDA_PATH$CUDA_ROOT$OTHER"')
    assert cuda_tools.read_tool_output("tileiras") == "OTHER\n"


def test_tileiras_without_list_versions_is_rejected(install_fake_tool):
    install_fake_tool("exit 1")
    with pytest.raises(HostError, match=r"tileiras 13\.4 or later is required"):
        cuda_tools.list_bytecode_versions.__wrapped__()


def test_missing_private_api_names_the_installed_version(compiler, monkeypatch):
    monkeypatch.setattr("cuda.tile.__version__", "7.7.7")
    with pytest.raises(HostError, match=r"cuda-tile 7\.7\.7 has no .*_pyfunc"):
        compile_kernel(object(), [])
