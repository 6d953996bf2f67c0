from cutlt_ncu.sass.parser import parse_instruction
from cutlt_ncu.sass.patterns import SassPatterns

LOAD, STORE, BARRIER = "LDG.E R4, [R2.64]", "STS [R0], R4", "BAR.SYNC 0x0"
COMPUTE = ("LDS R5, [R1]", "FFMA R6, R5, R5, R6", "FFMA R7, R5, R5, R7", "FFMA R8, R5, R5, R8")


def build_patterns(*lines):
    return SassPatterns([parse_instruction(16 * index, line) for index, line in enumerate(lines)])


def build_loop(*lines):
    return build_patterns("MOV R0, RZ", *lines, "@P0 BRA 0x10", "EXIT")


def test_tile_load_is_synchronous_unless_arithmetic_overlaps_it():
    assert build_loop(LOAD, STORE, BARRIER, *COMPUTE).find_synchronous_tile_load() == 1
    assert build_loop(LOAD, *COMPUTE, STORE, BARRIER).find_synchronous_tile_load() is None


def test_fma_per_load_counts_only_the_hot_loop():
    patterns = build_patterns(LOAD, *COMPUTE, "@P0 BRA 0x10", LOAD, "EXIT")
    assert patterns.compute_fma_per_load() == 3


def test_reduction_loop_has_no_global_load():
    step = ("LDS R4, [R0]", "LDS R5, [R1]", "FADD R4, R4, R5", STORE, BARRIER)
    assert len(build_loop(*step).find_reduction_loops()) == 1
    assert not build_loop(LOAD, *step).find_reduction_loops()


def test_awaited_load_is_the_producer_of_an_operand():
    patterns = build_patterns(LOAD, "LDG.E R5, [R8.64]", "FADD R6, R4, R6", "EXIT")
    assert patterns.find_awaited_loads(2) == [0]


def test_repeated_pass_needs_the_same_pointer():
    def build_two_loops(second_parameter):
        return build_patterns(
            "MOV R0, RZ",
            *("IMAD.WIDE R2, R0, 0x4, c[0x0][0x160]", LOAD, "@P0 BRA 0x10"),
            *(f"IMAD.WIDE R2, R0, 0x4, c[0x0][{second_parameter}]", LOAD, "@P0 BRA 0x40"),
            "EXIT",
        )

    assert build_two_loops("0x160").find_repeated_pass() == 5
    assert build_two_loops("0x168").find_repeated_pass() is None
