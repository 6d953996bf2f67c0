import pytest
from hypothesis import given
from hypothesis import strategies as st

from cutlt_ncu.model import Location
from cutlt_ncu.sass.control_flow import build_control_flow
from cutlt_ncu.sass.parser import parse_instruction, parse_listing

LISTING = """
\t.section\t.text._Z1kPf,"ax",@progbits
_Z1kPf:
\t//## File "k.cu", line 2
        /*0000*/                   MOV R1, c[0x0][0x28] ;
.L_x_0:
\t//## File "util.h", line 7 inlined at "k.cu", line 4
\t//## File "k.cu", line 4
        /*0010*/                   LDG.E.128 R4, desc[UR4][R2.64+0x10] ;
        /*0020*/              @!P0 BRA `(.L_x_0) ;
        /*0030*/                   EXIT ;
\t.section\t.text.second,"ax",@progbits
        /*0000*/                   EXIT ;
"""


def analyze_program(*lines):
    return build_control_flow([parse_instruction(16 * index, line) for index, line in enumerate(lines)])


def test_listing_has_functions_targets_and_inline_chains():
    functions = parse_listing(LISTING)
    assert list(functions) == ["_Z1kPf", "second"]
    _, load, branch, _ = functions["_Z1kPf"]
    assert (load.base_opcode, load.access_bits, load.operands) == (
        "LDG",
        128,
        ("R4", "desc[UR4][R2.64+0x10]"),
    )
    assert load.locations == branch.locations == (Location("util.h", 7), Location("k.cu", 4))
    assert (branch.predicate, branch.target) == ("!P0", 0x10)


@pytest.mark.parametrize(
    ("text", "expected"), [("BRA 0x10", False), ("@P0 BRA 0x10", True), ("BRA.U !UP0, 0x10", True)]
)
def test_conditional_branches(text, expected):
    assert parse_instruction(0, text).is_conditional is expected


def test_nested_loops_have_depths():
    flow = analyze_program("MOV R0, RZ", "NOP", "FFMA R0", "@P0 BRA 0x20", "@P1 BRA 0x10", "EXIT", "BRA 0x60")
    assert [flow.get_depth(index) for index in range(7)] == [0, 1, 2, 2, 1, 0, 0]


def test_backward_jump_from_out_of_line_code_is_not_a_loop():
    assert not analyze_program("@P0 BRA 0x30", "FFMA R0", "EXIT", "NOP", "BRA 0x10").loops


def test_called_code_is_a_subroutine():
    flow = analyze_program("CALL.REL.NOINC 0x20", "EXIT", "FFMA R0", "RET.REL.NODEC R8 0x0")
    assert flow.subroutine_indices == {2, 3}


@given(
    st.lists(
        st.tuples(st.sampled_from(["NOP", "EXIT", "BRA", "@P0 BRA", "CALL"]), st.integers(0, 12)), max_size=12
    )
)
def test_blocks_partition_the_instructions_and_loops_contain_their_headers(program):
    flow = analyze_program(*(f"{opcode} {hex(16 * target)}" for opcode, target in program))
    assert [index for block in flow.blocks for index in block.indices] == list(range(len(program)))
    assert all(loop.header in loop.indices for loop in flow.loops)
