"""The decoder against NVIDIA's disassemblers."""

from dataclasses import replace
from pathlib import Path

import pytest

from cutlt_ncu.read import load_profile
from cutlt_ncu.read.detail import ReadDetail, use_read_detail
from cutlt_ncu.sass import dataflow, decoder
from cutlt_ncu.sass.cubin import read_function_code
from cutlt_ncu.sass.decoder import decode_instruction, list_instructions
from cutlt_ncu.sass.parser import parse_listing
from cutlt_ncu.sass.patterns import SassPatterns
from cutlt_ncu.toolchain.cuda_tools import find_tool, read_tool_output, run_nvcc
from tests.conftest import require

# Those whose registers are decoded only in part, or are missing from the parsed text.
PARTIAL_OPCODES = {"ATOM", "ATOMG", "ATOMS", "BRA", "RET", "SEL", "SHFL", "ST", "TEX", "TLD"}


def list_registers(instruction):
    """Return the written and the read registers, less predicates and memory descriptors."""
    prefixes = "R" if "[" in "".join(instruction.operands) else ("R", "UR")
    written, read = dataflow.get_written_registers(instruction), dataflow.get_read_registers(instruction)
    return {name for name in written if "R" in name}, {name for name in read if name.startswith(prefixes)}


def assert_equivalent(decoded, expected):
    for actual, reference in zip(decoded, expected, strict=True):
        if not actual.opcode:
            assert not list_registers(reference)[0] or reference.opcode.startswith("U"), reference
            assert reference.target is None
            continue
        assert (actual.base_opcode, actual.predicate) == (reference.base_opcode, reference.predicate)
        assert actual.target == reference.target
        if not reference.opcode.startswith(("BRA.DIV", "BRA.CONV")):  # conditional, with no operand on sm_75
            assert actual.is_conditional == reference.is_conditional, reference
        if actual.base_opcode not in PARTIAL_OPCODES:
            assert list_registers(actual) == list_registers(reference), reference
            assert list_constants(actual) == list_constants(reference), reference


def list_constants(instruction):
    names = (operand.lstrip("-~|").partition("|")[0].partition(".")[0] for operand in instruction.operands)
    indexed = any(operand.startswith("c[") and "R" in operand for operand in instruction.operands)
    return [] if indexed else [name for name in names if name.startswith("c[") and name != "c[0x0][0x0]"]


@pytest.mark.parametrize("version", [75, 80, 89, 90, 100, 120])
def test_decoding_matches_nvdisasm(version, tmp_path):
    require(find_tool("nvcc") and find_tool("nvdisasm"), "needs nvcc and nvdisasm")
    cubin, source = tmp_path / "kernels.cubin", Path(__file__).with_name("kernels.cu")
    run_nvcc(["-cubin", f"-arch=sm_{version}", source, "-o", cubin], tmp_path, 120)
    patterns = {}
    for name, expected in parse_listing(read_tool_output("nvdisasm", "-c", cubin)).items():
        code = read_function_code(cubin.read_bytes(), name)
        decoded = [decode_instruction(code, each.offset, version // 10) for each in expected]
        assert_equivalent(decoded, expected)
        patterns[name] = SassPatterns(decoded)
        assert patterns[name].find_repeated_pass() == SassPatterns(expected).find_repeated_pass()
    assert patterns["tiled_product"].find_synchronous_tile_load() is not None
    assert patterns["tiled_product"].find_repeated_pass() is None
    assert len(patterns["two_pass_softmax"].find_reduction_loops()) == 1


def test_report_code_matches_its_disassembly(samples):
    with use_read_detail(ReadDetail(disassemble="always")):
        launches = load_profile(list(samples.values())).launches
    launches = [launch for launch in launches if launch.instructions]
    assert launches
    for launch in launches:
        records = tuple(record._replace(sass=None) for record in launch.instructions)
        assert_equivalent(list_instructions(replace(launch, instructions=records)), list_instructions(launch))


def test_unknown_architecture_is_not_decoded(samples):
    (launch,) = load_profile([samples["transposeCoalesced"]]).launches
    assert len(list_instructions(launch)) == len(launch.instructions) > 0
    assert list_instructions(replace(launch, compute_capability=(13, 0))) == []


@pytest.mark.parametrize("data", [b"", b"not a cubin", b"\x7fELF\x02" + bytes(13) + b"\xbe\0" + b"\xff" * 60])
def test_invalid_cubin_has_no_code(data):
    assert read_function_code(data, "kernel") == b""


def test_every_word_decodes():
    for number in range(1 << 12):
        for filler in (0, -1):
            code = ((filler << 12 | number) % (1 << 128)).to_bytes(decoder.INSTRUCTION_BYTES, "little")
            instruction = decode_instruction(code, 0, 12)
            assert (instruction.predicate or "").endswith("P0" if filler == 0 else "PT")
            dataflow.get_read_registers(instruction)
