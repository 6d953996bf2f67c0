import json
import re
from dataclasses import replace
from itertools import product

import pytest
from click.testing import CliRunner

from cutlt_ncu.cli import main
from cutlt_ncu.errors import CheckError, InputError
from cutlt_ncu.layout.atoms import COPY_ATOMS, MMA_ATOMS, count_matrices, get_operand, is_transposed
from cutlt_ncu.layout.tiled_copy import derive_tiled_copy, verify_copy
from tests.conftest import require

F16_MMA = "SM80_16x8x16_F32F16F16F32_TN"


def run_copy(mma, atom, operand, *options):
    return CliRunner().invoke(
        main, ["layout", "copy", "--mma", mma, "--copy", atom, "--operand", operand, *options]
    )


def test_layouts_and_coordinates_match_cute_output(corpus):
    path = corpus.parent / "ldmatrix-expected.txt"
    require(path.is_file(), "needs ldmatrix-expected.txt beside the corpus")
    header, *lanes = re.split(r"^lane \d+$", path.read_text(), flags=re.MULTILINE)
    assert len(lanes) == 2
    for lane_index, section in enumerate(lanes):
        # The file also traces the inner steps of CuTe's retile, whose result is tXrA.
        expected = header.splitlines() + re.findall(r"^(?:t[CX]|Source|r\[|Copy).*\S", section, re.MULTILINE)
        actual = run_copy(F16_MMA, "SM75_U32x1_LDSM_N", "A", "--lane", str(lane_index)).output.splitlines()
        assert len(expected) == 22
        assert set(expected) <= set(actual)


def test_json_has_verified_counts_and_every_lane():
    document = json.loads(run_copy(F16_MMA, "SM75_U32x1_LDSM_N", "A", "--format", "json").output)
    assert document["verified"] == {"destination": 256, "source": 1024}
    assert [lane["lane"] for lane in document["lanes"]] == list(range(32))


@pytest.mark.parametrize("mma", MMA_ATOMS)
def test_every_atom_pair_is_verified_or_rejected(mma):
    for name, atom in product("AB", COPY_ATOMS.values()):
        operand = get_operand(mma, name)
        has_valid_dtype = operand.element_bits == 16 if is_transposed(atom) else operand.element_bits <= 32
        if has_valid_dtype and operand.registers_per_lane % count_matrices(atom) == 0:
            assert (
                derive_tiled_copy(operand, atom).verified_counts["destination"]
                == operand.shape[0] * operand.shape[1]
            )
        else:
            with pytest.raises(InputError, match="cannot load"):
                derive_tiled_copy(operand, atom)


@pytest.mark.parametrize("atom", ["SM75_U32x4_LDSM_N", "SM75_U16x8_LDSM_T"])
def test_x4_loads_two_b_fragments(atom):
    document = json.loads(
        run_copy(F16_MMA, atom, "B", "--tile", "16x16x16", "--lane", "5", "--format", "json").output
    )
    # PTX: lane 5 has n = 5 // 4 and k = 2 * (5 % 4) + (0, 1, 8, 9); the second MMA is 8 further along N.
    assert document["lanes"][0]["registers"] == [[n, k] for n in (1, 9) for k in (2, 3, 10, 11)]


def test_verification_detects_wrong_address():
    tiled_copy = derive_tiled_copy(get_operand(F16_MMA, "A"), COPY_ATOMS["SM75_U32x4_LDSM_N"])
    lanes = list(tiled_copy.lanes)
    expected = [lane.destinations[0] for lane in lanes]
    lanes[9] = replace(lanes[9], sources=lanes[10].sources)
    with pytest.raises(CheckError, match="lane 4"):
        verify_copy(lanes, expected, tiled_copy.atom, 16)


def test_unsigned_and_saturating_atoms_are_supported():
    assert run_copy("SM80_16x8x32_S32U8S8S32_TN_SATURATE", "SM75_U32x4_LDSM_N", "A").exit_code == 0


@pytest.mark.parametrize(
    ("arguments", "expected_text"),
    [
        ([F16_MMA, "SM75_U32x4_LDSM_N", "B"], r"Use SM75_U32x2_LDSM_N, or .* --tile 16x16x16"),
        ([F16_MMA, "SM75_U32x4_LDSM_N", "A", "--major", "mn"], "use SM75_U16x8_LDSM_T"),
        (["SM80_16x8x32_S32S8S8S32_TN", "SM75_U16x8_LDSM_T", "A"], "16-bit units"),
        (["SM80_8x8x4_F64F64F64F64_TN", "SM75_U32x2_LDSM_N", "A"], "64-bit"),
        (["SM80_16x8x16_F32F16F16F32", "SM75_U32x4_LDSM_N", "A"], F16_MMA),
        ([F16_MMA, "ldmatrix", "A"], "SM75_U32x1_LDSM_N"),
        ([F16_MMA, "SM75_U32x4_LDSM_N", "A", "--tile", "16x12x16"], "times the instruction's 16x8x16"),
    ],
)
def test_incompatible_atoms_name_the_cause(arguments, expected_text):
    result = run_copy(*arguments)
    assert result.exit_code == 2
    assert re.search(expected_text, result.output), result.output
