import enum
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cutlt_ncu.model.cutile_name import CutileName, decode_cutile_name

ARRAY = "A2f16_1v8l0_2t1_3i16_p16"


class Mode(enum.Enum):
    FAST_PATH = 1


def mangle_name(*parameters):
    compilation = pytest.importorskip("cuda.tile.compilation")
    signature = compilation.KernelSignature(parameters, compilation.CallingConvention.cutile_python_v3())
    return signature.with_mangled_symbol("my_Kernel").symbol


def test_name_dtypes_and_constants():
    name = f"_matmul_Kt1_{ARRAY}_{ARRAY}_LiA1f32_1t1_p16_Sf32_I128_I128_I_1_B1"
    assert decode_cutile_name(name) == CutileName(
        "_matmul", "2× f16[2-D], list of f32[1-D], f32, 128, 128, -1, True", (128, 128, -1, True)
    )


@pytest.mark.parametrize(
    "name", ["matmul", "", "gemm_Kt", "split_K_2", "gemm_Kt1_fast", "void f<x_Kt1>(int)"]
)
def test_unmangled_name_is_not_decoded(name):
    assert decode_cutile_name(name) is None


@pytest.mark.parametrize("name", ["f_Kt1", "f_Kt9_Z7_I4", f"f_Kt1_{ARRAY}_I12...", "f_Kt1_F3ff"])
def test_unknown_codes_keep_the_function_name(name):
    assert decode_cutile_name(name) == CutileName("f", None)


@given(
    st.lists(
        st.booleans() | st.integers(-(2**31), 2**31) | st.floats(allow_nan=False) | st.none() | st.text(),
        max_size=6,
    )
)
def test_constants_round_trip_through_the_real_mangler(constants):
    for name in mangle_name(*constants), mangle_name(tuple(constants)):
        assert (decode_cutile_name(name).name, decode_cutile_name(name).constants) == (
            "my_Kernel",
            tuple(constants),
        )


def test_enums_and_dtypes():
    tile = pytest.importorskip("cuda.tile")
    assert (
        decode_cutile_name(mangle_name(Mode.FAST_PATH, tile.bfloat16, 0.125)).arguments
        == "FAST_PATH, bf16, 0.125"
    )


@given(st.text("ABCDFILST_0189adefnsuwz", max_size=40))
def test_arbitrary_codes_do_not_raise(codes):
    assert decode_cutile_name(f"f_Kt1_I1_{codes}").name == "f"


def test_real_exports(corpus):
    files = [*corpus.glob("nvidiacutile*/*.txt"), *corpus.glob("*Tilebench/*.txt")]
    names = [decode_cutile_name(file.read_text().splitlines()[1].split()[0]) for file in files]
    assert {(name.name, name.constants) for name in names} == {
        ("fused_attn_kernel", (8, 64, 64, 64)),
        ("_transpose_kernel", (128,)),
    }


def test_module_does_not_import_cutile():
    code = "import sys, cutlt_ncu.model.cutile_name; sys.exit('cuda' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
