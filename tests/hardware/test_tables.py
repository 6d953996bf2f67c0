import cuda.tile as ct
import pytest

from cutlt_ncu.errors import InputError
from cutlt_ncu.hardware.architectures import find_architecture, get_architecture
from cutlt_ncu.hardware.dtypes import DTYPES, get_dtype
from cutlt_ncu.hardware.opcodes import get_access_bits


@pytest.mark.parametrize("name", ["sm_100", "sm_100a", "SM100", "100", "10.0"])
def test_architecture_name_forms(name):
    assert get_architecture(name).compute_capability == (10, 0)


def test_older_architecture_is_listed_but_is_not_a_compile_target():
    assert find_architecture((7, 5)).max_warps_per_sm == 32
    with pytest.raises(InputError, match="Choose from sm_80"):
        get_architecture("sm_75")


@pytest.mark.parametrize("compute_capability", [None, (99, 0)])
def test_unknown_compute_capability_has_no_entry(compute_capability):
    assert find_architecture(compute_capability) is None


@pytest.mark.parametrize(
    ("name", "block", "expected"),
    [
        ("sm_90", (256, 32, 0), (1.0, "block size")),
        ("sm_90", (32, 16, 0), (0.5, "blocks per SM")),
        ("sm_90", (128, 33, 0), (0.75, "registers")),  # 33 registers are allocated as 40
        ("sm_90", (128, 32, 114 * 1024), (0.125, "shared memory")),
        ("sm_80", (128, 32, 82 * 1024), (0.0625, "shared memory")),  # the reserved 1 KiB excludes block 2
    ],
)
def test_occupancy_and_limiter(name, block, expected):
    assert get_architecture(name).compute_occupancy(*block) == expected


@pytest.mark.parametrize(
    ("opcode", "expected"),
    [("LDG.E", 32), ("LDG.E.U8", 8), ("LDS.S16", 16), ("STG.E.64", 64), ("LDGSTS.E.BYPASS.LTC128B", 32)],
)
def test_access_bits(opcode, expected):
    assert get_access_bits(opcode) == expected


@pytest.mark.parametrize("dtype", DTYPES.values(), ids=DTYPES)
def test_dtype_matches_cutile(dtype):
    assert getattr(ct, dtype.cutile_name).bitwidth == 8 * dtype.size_bytes
    assert get_dtype(dtype.cutile_name) is get_dtype(dtype.name) is dtype


def test_unknown_dtype_lists_the_choices():
    with pytest.raises(InputError, match=r"'f17'.*bf16"):
        get_dtype("f17")
