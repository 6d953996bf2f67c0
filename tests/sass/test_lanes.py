import pytest

from cutlt_ncu.sass.control_flow import build_control_flow
from cutlt_ncu.sass.dataflow import Dataflow
from cutlt_ncu.sass.lanes import WarpEvaluator
from cutlt_ncu.sass.parser import parse_instruction


def evaluate_result(code, block=(256, 1, 1), probe=4096):
    lines = ["S2R R0, SR_TID.X", *code.split(";"), "EXIT"]
    instructions = [parse_instruction(16 * index, text) for index, text in enumerate(lines)]
    dataflow = Dataflow(instructions, build_control_flow(instructions))
    return WarpEvaluator(instructions, dataflow, block, probe).evaluate_operand(len(lines) - 1, "R2")


@pytest.mark.parametrize(
    ("code", "compute_expected"),
    [
        ("IMAD R2, R0, 0x21, RZ", lambda lane: 33 * lane),
        ("LEA R2, R0, 0x8, 0x2", lambda lane: 4 * lane + 8),
        ("IADD3 R2, -R0, 0x1f, RZ", lambda lane: 31 - lane),
        ("SHF.R.U32.HI R1, RZ, 0x2, R0; LOP3.LUT R2, R0, R1, RZ, 0x3c, !PT", lambda lane: lane ^ lane >> 2),
        ("IMAD.WIDE.U32 R4, R0, -0x55555555, RZ; SHF.R.U32.HI R2, RZ, 0x1, R5", lambda lane: lane // 3),
        ("ISETP.GE.AND P0, PT, R0, 0x10, PT; MOV R2, R0; @P0 MOV R2, RZ", lambda lane: lane * (lane < 16)),
        ("IMAD R2, R0, c[0x0][0x0], RZ", lambda lane: 256 * lane),
    ],
)
def test_integer_arithmetic(code, compute_expected):
    assert evaluate_result(code) == tuple(map(compute_expected, range(32)))


def test_narrow_block_wraps_to_the_next_row():
    assert evaluate_result("S2R R2, SR_TID.Y", block=(16, 16, 1)) == (0,) * 16 + (1,) * 16


def test_parameter_depends_on_the_probe():
    code = "IMAD R2, R0, c[0x0][0x218], RZ"
    assert evaluate_result(code, probe=4096) != evaluate_result(code, probe=5136)


def test_loaded_value_is_unknown_unless_its_address_is_uniform():
    assert evaluate_result("LDS R2, [R0]") is None
    assert len(set(evaluate_result("MOV R1, RZ; LDS R2, [R1]"))) == 1
