"""The bank and sector models against the counts that ncu measures for each instruction."""

import subprocess
import sys

import ncu_report
import pytest

from cutlt_ncu.hardware.dtypes import DTYPES
from cutlt_ncu.layout.access import parse_access
from cutlt_ncu.layout.banks import find_worst_request
from cutlt_ncu.layout.sectors import GlobalAccess
from cutlt_ncu.layout.tile import parse_tile
from tests.conftest import require
from tests.layout import probe

WAVEFRONTS = "memory_l1_wavefronts_shared"
SECTORS = "memory_l2_theoretical_sectors_global"


def read_counts_per_request(report, metric, opcode, launch_index=0):
    """Return the distinct (actual, ideal) counts per execution of the instructions with `opcode`."""
    action = report.range_by_idx(0).action_by_idx(launch_index)

    def read_by_address(name):
        values = action.metric_by_name(name)
        addresses = values.correlation_ids()
        return {addresses.as_uint64(i): values.as_uint64(i) for i in range(values.num_instances())}

    actual, ideal, executions = map(read_by_address, (metric, f"{metric}_ideal", "inst_executed"))
    return {
        (round(count / executions[pc]), round(ideal[pc] / executions[pc]))
        for pc, count in actual.items()
        if count and opcode in action.sass_by_pc(pc)
    }


@pytest.mark.parametrize(("sample", "padding"), [("transposeCoalesced", 0), ("transposeNoBankConflicts", 1)])
def test_wavefronts_match_transpose_samples(samples, sample, padding):
    report = ncu_report.load_report(samples[sample])
    tile = parse_tile("32x32", DTYPES["f32"], padding)
    for opcode, access in (("STS", "row"), ("LDS", "column")):
        cost = find_worst_request(parse_access(access, tile), tile)
        assert read_counts_per_request(report, WAVEFRONTS, opcode) == {
            (cost.wavefronts, cost.ideal_wavefronts)
        }


@pytest.mark.parametrize(
    ("sample", "accesses"),
    [
        ("transposeCoalesced", [GlobalAccess(DTYPES["f32"], 4, 1)]),
        ("addConstDouble", [GlobalAccess(DTYPES["f64"], 8, 1)]),
        ("addConstDouble3", [GlobalAccess(DTYPES["f64"], 8, 3, member) for member in range(3)]),
        # One channel of a pixel and of its neighbours, in 16×16 blocks; rounding drops the image's edges.
        ("sobelFloat", [GlobalAccess(DTYPES["u8"], 1, 4, offset, 16, 4096) for offset in (-4, 0, 4)]),
    ],
)
def test_sectors_match_samples(samples, sample, accesses):
    measured = read_counts_per_request(ncu_report.load_report(samples[sample]), SECTORS, "LDG")
    assert measured == {(access.sector_count, access.ideal_sector_count) for access in accesses}


def test_probe_kernels_compile():
    require(sys.platform != "darwin", "needs NVRTC")
    from cupy.cuda import nvrtc

    for source in {probe.build_probe(case)[2] for case in probe.CASES}:
        program = nvrtc.createProgram(source, "probe.cu", [], [])
        nvrtc.compileProgram(program, ["--gpu-architecture=sm_90"])
        assert nvrtc.getCUBIN(program).startswith(b"\x7fELF")


@pytest.mark.gpu
def test_wide_access_wavefronts_match_gpu(ncu, tmp_path):
    path = tmp_path / "probe.ncu-rep"
    options = ["--section", "SourceCounters", "--clock-control", "none", "-k", "probe", "-o", path]
    subprocess.run([ncu, *options, sys.executable, probe.__file__], check=True)
    report = ncu_report.load_report(path)
    measured, expected = {}, {}
    for launch_index, case in enumerate(probe.CASES):
        tile, access, _, _ = probe.build_probe(case)
        cost = find_worst_request(access, tile)
        expected[case] = {(cost.wavefronts, cost.ideal_wavefronts)}
        measured[case] = read_counts_per_request(report, WAVEFRONTS, "LDS", launch_index)
    assert measured == expected
