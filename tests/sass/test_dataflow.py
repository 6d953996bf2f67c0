import pytest

from cutlt_ncu.sass.control_flow import build_control_flow
from cutlt_ncu.sass.dataflow import Dataflow, get_address_registers, get_read_registers, get_written_registers
from cutlt_ncu.sass.parser import parse_instruction


@pytest.mark.parametrize(
    ("text", "written", "read"),
    [
        ("LDG.E.128 R4, desc[UR4][R2.64+0x10]", "R4 R5 R6 R7", "UR4 UR5 R2 R3"),
        ("@!P1 STS.64 [R3+UR5], R8", "", "R3 UR5 R8 R9 P1"),
        ("IMAD.WIDE R2, R0.reuse, 0x4, R6", "R2 R3", "R0 R6 R7"),
        ("IADD3 R2, P0, -R4, UR6, RZ", "R2 P0", "R4 UR6"),
        ("IADD3.X R3, R5, RZ, RZ, P0, !PT", "R3", "R5 P0"),
        ("ISETP.GE.AND P0, PT, R1, c[0x0][0x210], P2", "P0", "R1 P2"),
        ("SHFL.BFLY PT, R3, R2, 0x10, 0x1f", "R3", "R2"),
        ("DFMA R2, R4, |R6|, R2", "R2 R3", "R4 R5 R6 R7 R2 R3"),
        ("F2F.F32.F64 R0, R2", "R0", "R2 R3"),
        ("I2F.F64.U32 R2, R0", "R2 R3", "R0"),
        ("FCHK P0, R2, R3", "P0", "R2 R3"),
        ("VOTE.ANY R0, PT, P1", "R0", "P1"),
        ("ULDC.64 UR4, c[0x0][0x208]", "UR4 UR5", ""),
        ("S2R R0, SR_TID.X", "R0", ""),
        ("BRA P1, 0x40", "", "P1"),
        ("HMMA.16816.F32 R0, R4, R8, RZ", "R0 R1 R2 R3", "R4 R5 R6 R7 R8 R9"),
    ],
)
def test_written_and_read_registers(text, written, read):
    instruction = parse_instruction(0, text)
    assert get_written_registers(instruction) == tuple(written.split())
    assert get_read_registers(instruction) == tuple(read.split())


def test_address_registers_exclude_the_descriptor():
    assert get_address_registers(parse_instruction(0, "STG.E desc[UR4][R2.64], R7")) == ("R2", "R3")


def test_producers_cross_blocks_and_predicated_writes():
    lines = ["MOV R0, 0x1", "MOV R0, 0x2", "@P0 MOV R0, 0x3", "IADD3 R0, R0, 0x1, RZ", "@P1 BRA 0x30", "EXIT"]
    instructions = [parse_instruction(16 * index, text) for index, text in enumerate(lines)]
    dataflow = Dataflow(instructions, build_control_flow(instructions))
    assert dataflow.find_producers(3, "R0") == (1, 2, 3)
    assert dataflow.find_producers(5, "R0") == (3,)
    assert dataflow.find_producers(5, "R9") == ()
