"""The reports that ship with ncu, and what the real ncu exports from them."""

import ast
import io
import os
import shutil
import sys
from dataclasses import replace

import pytest
from compression import zstd

from cutlt_ncu import analyze
from cutlt_ncu.errors import InputError
from cutlt_ncu.hardware.signals import HOTSPOTS, STALLS
from cutlt_ncu.process import worker
from cutlt_ncu.read import binary, load_profile
from cutlt_ncu.read.bounded_memory import map_in_bounded_memory
from cutlt_ncu.read.detail import ReadDetail, use_read_detail
from cutlt_ncu.read.rule_messages import parse_rule_messages
from cutlt_ncu.render.message import format_message
from cutlt_ncu.sass.parser import parse_instruction
from tests.read.conftest import EXPORT_OPTIONS

SAMPLES = (
    "addConstDouble",
    "addConstDouble3",
    "sobelDouble",
    "sobelFloat",
    "transposeCoalesced",
    "transposeNoBankConflicts",
)


@pytest.fixture
def transpose(samples):
    return samples["transposeCoalesced"]


@pytest.fixture(scope="module")
def compressed(samples, tmp_path_factory):
    """An .ncu-repz file is a Zstandard-compressed report."""
    path = tmp_path_factory.mktemp("compressed") / "transpose.ncu-repz"
    path.write_bytes(zstd.compress(samples["transposeCoalesced"].read_bytes()))
    return path


def load_launches(path):
    return [replace(each, file="") for each in load_profile([path]).launches]


def abort_process(*_):
    os.abort()


def test_leaking_function_runs_in_short_lived_forks(monkeypatch):
    monkeypatch.setattr(worker, "can_fork", lambda: True)
    leaked = []

    def leak_memory(item):
        leaked.append(bytes([item]) * 30_000_000)
        return item, os.getpid()

    results = worker.call_isolated(lambda: map_in_bounded_memory(leak_memory, range(1, 9)), lambda: None)
    assert [item for item, _ in results] == list(range(1, 9))
    assert len({process for _, process in results}) > 2


def test_arithmetic_is_located_by_ptx_or_else_by_sass(samples, monkeypatch):
    import ncu_report

    assert "/=" in load_profile([samples["sobelDouble"]]).launches[0].hotspots["fp64"].text
    monkeypatch.setattr(worker, "can_fork", lambda: True)
    monkeypatch.setattr(ncu_report.IAction, "ptx_by_pc", lambda *_: "")
    hotspot = load_profile([samples["sobelDouble"]]).launches[0].hotspots["fp64"]
    assert hotspot.line in (78, 115)  # the conversion or the division, which tie


def test_instructions_have_counters_and_branch_targets_as_offsets(samples):
    with use_read_detail(ReadDetail(disassemble="always")):
        [launch] = load_profile([samples["sobelDouble"]]).launches
    assert launch.workload_type == "kernel"
    assert sum(record.executed for record in launch.instructions) == launch.metrics["instructions"]
    assert all(sum(record.stalls.values()) == record.samples for record in launch.instructions)
    parsed = [parse_instruction(record.offset, record.sass) for record in launch.instructions]
    targets = {each.target for each in parsed if each.base_opcode in ("BRA", "CALL")}
    assert len(targets) > 3
    assert targets <= {each.offset for each in parsed}
    accesses = {
        (r.memory.space, r.memory.access_type, r.memory.bits) for r in launch.instructions if r.memory
    }
    assert accesses == {("global", "load", 16), ("global", "store", 32)}


def test_a_report_has_lines_and_opcodes(transpose):
    [launch] = load_profile([transpose]).launches
    assert (launch.name, launch.metrics["duration"]) == ("transposeCoalesced", 1_420_832)
    assert (launch.grid, launch.block, launch.compute_capability) == ((256, 256, 1), (32, 8, 1), (8, 6))
    assert launch.hotspots.keys() <= HOTSPOTS.keys()
    assert launch.hotspots["excess_wavefronts"].line == 95
    assert "__syncthreads" in launch.hotspots["barrier_stalls"].text
    assert sum(launch.opcodes.values()) == launch.metrics["instructions"]
    assert sum(share for _, share in launch.line_samples) == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("export_format", EXPORT_OPTIONS)
@pytest.mark.parametrize("name", SAMPLES)
def test_every_export_agrees_with_its_report(samples, export_report, name, export_format):
    [stored], [exported] = (
        load_profile([samples[name]]).launches,
        load_profile([export_report(samples[name], export_format)]).launches,
    )
    for field in ("name", "signature", "grid", "block", "compute_capability", "process_id", "device_id"):
        assert getattr(exported, field) == getattr(stored, field)
    assert exported.summary_of == (1 if "summary" in export_format else None)
    required = {"duration", "sm", "dram", "l1", "l2", "issue", "sm_count", "waves", "achieved_occupancy"}
    assert exported.metrics.keys() >= (stored.metrics.keys() if "raw" in export_format else required)
    common = exported.metrics.keys() & stored.metrics.keys()
    assert {key: exported.metrics[key] for key in common} == pytest.approx(
        {key: stored.metrics[key] for key in common}, rel=0.012, abs=0.06
    )


@pytest.mark.parametrize("name", SAMPLES)
def test_every_export_gets_the_class_and_first_cause_of_its_report(samples, export_report, name):
    [stored] = analyze(samples[name]).kernels
    for export_format in EXPORT_OPTIONS:
        [exported] = analyze(export_report(samples[name], export_format)).kernels
        assert exported.bottleneck == stored.bottleneck, export_format
        if "summary" not in export_format:
            assert [each.cause for each in exported.findings[:1]] == [
                each.cause for each in stored.findings[:1]
            ], export_format


@pytest.mark.parametrize("export_format", ["details", "details-csv"])
@pytest.mark.parametrize(
    ("name", "expected_signals"),
    [
        ("transposeCoalesced", {"stall_mio_throttle", "shared_wavefronts_ideal", "shared_load_conflicts"}),
        ("sobelDouble", {"stall_tex_throttle", "fp64", "fp64_of_peak", "fp64_ratio"}),
        ("sobelFloat", {"fp32_fused", "fp32_unfused", "load_bytes_per_sector"}),
        ("addConstDouble3", {"global_sectors", "global_sectors_ideal", "store_bytes_per_sector"}),
    ],
)
def test_rule_messages_are_read(samples, export_report, export_format, name, expected_signals):
    assert (
        load_profile([export_report(samples[name], export_format)]).launches[0].metrics.keys()
        >= expected_signals
    )


def test_every_stall_description_of_ncu_maps_to_its_reason(transpose):
    rule = ast.parse((transpose.parents[3] / "sections/CPIStall.py").read_text())
    [table] = [
        node.value
        for node in ast.walk(rule)
        if isinstance(node, ast.Assign) and "'membar':" in ast.unparse(node)
    ]
    for reason, (description, _) in ast.literal_eval(table).items():
        message = "spends 7.5 cycles being " + description.removeprefix("Warp was ")
        assert parse_rule_messages(message, {}.get) == {
            f"stall_{reason if reason in STALLS else 'gmma'}": 7.5
        }


def test_format_is_detected_from_content(transpose, compressed, tmp_path, monkeypatch):
    expected = load_launches(transpose)
    assert load_launches(compressed) == expected
    assert load_launches(shutil.copy(compressed, tmp_path / "a.ncu-rep")) == expected
    assert load_launches(shutil.copy(transpose, tmp_path / "b.csv")) == expected
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(compressed.read_bytes())))
    assert load_launches("-") == expected


@pytest.mark.parametrize("fraction", [0.001, 0.5, 0.9999])
def test_a_truncated_report(load_content, transpose, compressed, fraction):
    for data in (transpose.read_bytes(), compressed.read_bytes()):
        with pytest.raises(InputError, match="truncated"):
            load_content(data[: int(len(data) * fraction)])


@pytest.mark.parametrize("fork", [True, False])
def test_a_child_reads_the_report_and_its_crash_is_an_error(transpose, monkeypatch, fork):
    monkeypatch.setattr(worker, "can_fork", lambda: fork)
    monkeypatch.setattr(binary, "find_ncu", lambda: None)
    assert load_profile([transpose]).launches[0].hotspots
    monkeypatch.setattr(binary, "parse_report", abort_process)
    with pytest.raises(InputError, match="cannot read the report: Worker process crashed"):
        load_profile([transpose])


def test_ncu_export_is_the_fallback_after_a_crash(ncu, transpose, monkeypatch):
    monkeypatch.setattr(binary, "parse_report", abort_process)
    monkeypatch.setattr(binary, "find_ncu", lambda: ncu)
    profile = load_profile([transpose])
    assert profile.launches[0].metrics["duration"] == 1_420_832
    assert "no source lines" in format_message(*profile.notes)
