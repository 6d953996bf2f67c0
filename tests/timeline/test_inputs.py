"""Formats, damaged files and the public timelines."""

import csv
import gzip
import io
import json
import sqlite3
import subprocess
from contextlib import closing
from itertools import pairwise

import pytest

import cutlt_ncu
from cutlt_ncu.errors import InputError
from cutlt_ncu.timeline import events, reading, sqlite_export, trace_json
from tests.timeline.generator import MS, Program, build_loop, run_model

PUBLIC_CLASSES = {
    "decode_baseline.sqlite": "LAUNCH_BOUND",
    "graph_trace.sqlite": "KERNEL_BOUND",
    "day09_timeline.sqlite": "TRANSFER_BOUND",
    "day09_cuda_gpu_trace.csv": "TRANSFER_BOUND",
    "decode_baseline_stats_cuda_gpu_kern_sum.csv": "UNKNOWN",
    "h100_2gpu_1s.sqlite": "TRANSFER_BOUND",
    "power_iteration__baseline.sqlite": "KERNEL_BOUND",
    "rank-0.json.gz": "COMMUNICATION_BOUND",
}
SUMMARY = 'Time (%),Total Time (us),Instances,Min (us),Max (us),Name\n100.0,12.5,5,2,3,"void k<1, 2>(int)"\n'


@pytest.fixture
def export(tmp_path):
    return build_loop(run_model).write_sqlite(tmp_path / "run.sqlite")


@pytest.mark.parametrize(("name", "bottleneck"), PUBLIC_CLASSES.items())
def test_public_timeline_matches_its_reference_figures(timelines, name, bottleneck):
    rows = csv.DictReader((timelines / "files.tsv").read_text().splitlines(), delimiter="\t")
    row = next(row for row in rows if row["path"].endswith(name))
    timeline = cutlt_ncu.analyze(timelines / row["path"]).timeline
    actual = [timeline.kernel_launches, timeline.kernel_ns]
    actual += [value for d in timeline.devices[:1] for value in (d.whole.span_ns, d.whole.busy_ns)]
    assert actual == [
        int(row[key]) for key in ("kernel_launches", "kernel_ns", "span_ns", "busy_ns") if row[key]
    ]
    assert timeline.bottleneck == bottleneck


@pytest.mark.parametrize(
    "options",
    [
        "",
        "-r cuda_gpu_trace",
        "-r cuda_gpu_trace -f tsv",
        "-r cuda_gpu_sum -f csv",
        "-r cuda_gpu_kern_gb_sum -f table",
        "-r cuda_gpu_kern_sum -f json",
    ],
)
def test_output_of_nsys_stats(nsys, timelines, tmp_path, options):
    (copy := tmp_path / "a.sqlite").write_bytes(next(timelines.glob("*/day09_timeline.sqlite")).read_bytes())
    with (output := tmp_path / "stats.txt").open("w") as stream:
        subprocess.run([nsys, "stats", *options.split(), copy], stdout=stream, check=True)
    timeline = cutlt_ncu.analyze(output).timeline
    assert (timeline.kernel_launches, timeline.kernel_ns) == (17, 280763)


def test_gzip_standard_input_and_directory_give_one_result(cli, export, tmp_path, monkeypatch):
    (tmp_path / "run_cuda_gpu_kern_sum.csv").write_text(SUMMARY)
    (compressed := tmp_path / ".run.gz").write_bytes(gzip.compress(export.read_bytes()))
    monkeypatch.setattr(sqlite_export, "_CHUNK_ROWS", 7)
    for path in (export, compressed, tmp_path):
        assert cutlt_ncu.analyze(path).timeline.kernel_ns == 120 * MS
    with compressed.open("rb") as stream:
        timeline = json.loads(cli("analyze", "-", "--format", "json", stdin=stream).stdout)["timeline"]
    assert (timeline["kernel_launches"], timeline["kernels"][0]["share"]) == (60, 0.75)
    assert timeline["profile_command"] == "cutlt-ncu profile --kernel '^gemm$' -- PROGRAM"
    assert len(list(tmp_path.iterdir())) == 3


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_summary_notes_that_it_has_no_gaps(tmp_path, encoding):
    (path := tmp_path / "a.csv").write_text(SUMMARY, encoding, newline="\r\n")
    analysis = cutlt_ncu.analyze(path)
    assert (analysis.timeline.bottleneck, analysis.timeline.kernel_ns) == ("UNKNOWN", 12500)
    assert "no idle gaps" in analysis.notes[0]


def test_damaged_files_name_the_cause(export, tmp_path, monkeypatch):
    trace = build_loop(run_model).write_pytorch(tmp_path / "a.json").read_bytes()
    with closing(sqlite3.connect(other := tmp_path / "other.db")) as connection:
        connection.executescript("CREATE TABLE notes (text)")
    with closing(sqlite3.connect(renamed := Program().write_sqlite(tmp_path / "renamed.db"))) as connection:
        connection.executescript("ALTER TABLE CUPTI_ACTIVITY_KIND_KERNEL RENAME start TO first")
    for content, cause in [
        (export.read_bytes()[:-100], "truncated"),
        (trace[:-50], "truncated"),
        (gzip.compress(trace)[:-20], "truncated"),
        (SUMMARY[:-6].encode(), "truncated"),
        (other.read_bytes(), "unknown schema"),
        (renamed.read_bytes(), "unknown schema"),
        (trace.replace(b'"dur"', b'"length"'), "unknown schema"),
        (Program().write_sqlite(tmp_path / "empty.db").read_bytes(), "no GPU activity"),
        (b'{"traceEvents": []}', "no GPU activity"),
    ]:
        (path := tmp_path / "input").write_bytes(content)
        with pytest.raises(InputError, match=cause):
            cutlt_ncu.analyze(path)
    monkeypatch.setattr(reading, "MAX_FILE_BYTES", 1000)
    with pytest.raises(InputError, match="too large"):
        cutlt_ncu.analyze(export)


def test_report_is_exported_with_nsys(nsys, ncu, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(ncu.parent), prepend=":")
    subprocess.run([nsys, "profile", "-t", "cuda", "-s", "none", "-o", tmp_path / "a", "true"], check=True)
    report = (tmp_path / "a.nsys-rep").rename(tmp_path / "report")
    with pytest.raises(InputError, match="no GPU activity"):
        cutlt_ncu.analyze(report)
    report.write_bytes(report.read_bytes()[:5000])
    with pytest.raises(InputError, match="truncated"):
        cutlt_ncu.analyze(report)
    assert list(tmp_path.iterdir()) == [report]


def test_timeline_supplies_the_shares_of_an_ncu_report(cli, samples, tmp_path):
    report = samples["transposeCoalesced"]
    program = build_loop(run_model, 1)
    program.launch(cutlt_ncu.analyze(report).kernels[0].signature.replace(" *", "*"), 12 * MS)
    analysis = cutlt_ncu.analyze(report, path := program.write_sqlite(tmp_path / "a.sqlite"))
    assert analysis.kernels[0].run_share == 0.75
    assert 1 < analysis.run_speedup < analysis.kernels[0].findings[0].speedup
    page = cli("analyze", report, path, "--format", "html").stdout
    assert page.count("<body>") == 1 and 'class="breakdown"' in page and "bank_conflicts" in page


def test_unreadable_timeline_in_a_directory_is_a_warning(samples, export, tmp_path):
    (tmp_path / "rank1.sqlite").write_bytes(export.read_bytes()[:-100])
    (tmp_path / "run.nsys-rep").write_bytes(b"NVIDIA Tegra Profiler Report")
    analysis = cutlt_ncu.analyze(tmp_path)
    assert analysis.timeline.kernel_launches == 60
    assert ["truncated" in warning for warning in analysis.warnings] == [True]
    export.write_bytes(export.read_bytes()[:-100])
    (tmp_path / "kernel.ncu-rep").symlink_to(samples["transposeCoalesced"])
    analysis = cutlt_ncu.analyze(tmp_path)
    assert analysis.timeline is None and analysis.kernels[0].name == "transposeCoalesced"


def test_names_stay_text(cli, tmp_path):
    program = Program(gpu="<script>")
    with program.annotate("<script>|`x`"):
        program.launch("k<<script>alert(1)</script>>", MS)
    result = cli("analyze", program.write_sqlite(tmp_path / "a"), "--format", "html")
    assert result.returncode == 0 and "<script" not in result.stdout


@pytest.mark.parametrize("indent", [None, 1])
@pytest.mark.parametrize("is_bare_array", [False, True])
def test_a_trace_parses_alike_at_every_chunk_size(monkeypatch, indent, is_bare_array):
    expected = [
        {"name": "a}, {b"},
        {"args": [{"x": 1}, {"y": [{}, {}]}]},
        {},
        {"name": '"traceEvents": ['},
    ] * 3
    remainder = {"before": [{}, {}], "traceEvents": [], "after": [{"id": 0}, {"id": 1}]}
    text = json.dumps(expected if is_bare_array else remainder | {"traceEvents": expected}, indent=indent)
    for size in range(1, len(text) + 2):
        monkeypatch.setattr(trace_json, "_CHUNK_CHARACTERS", size)
        parsed = []
        assert trace_json.parse_trace(io.StringIO(text), parsed.extend) == (
            [] if is_bare_array else remainder
        )
        assert parsed == expected
    monkeypatch.setattr(trace_json, "_CHUNK_CHARACTERS", 16)
    for length in range(len(text)):
        with pytest.raises(json.JSONDecodeError) as raised:
            trace_json.parse_trace(io.StringIO(text[:length]), list)
        assert raised.value.lineno == text.count("\n", 0, length) + 1


def test_a_trace_is_not_held_in_memory_as_text(monkeypatch):
    monkeypatch.setattr(trace_json, "_CHUNK_CHARACTERS", 1000)
    stream, positions = io.StringIO(json.dumps({"traceEvents": [{"ph": "X"}] * 10_000})), [0]
    trace_json.parse_trace(stream, lambda _: positions.append(stream.tell()))
    assert max(end - start for start, end in pairwise(positions)) < 3000


def test_range_names_are_found_across_blocks_and_after_the_export_is_deleted(tmp_path, monkeypatch):
    monkeypatch.setattr(events, "_BLOCK_ROWS", 4)
    program = Program()
    with program.annotate("epoch"):
        build_loop(run_model, program=program)
    program.ranges.sort()  # the outer range is in the first block, and encloses the last
    (path := tmp_path / "a.gz").write_bytes(gzip.compress(program.write_sqlite(tmp_path / "a").read_bytes()))
    assert [kernel.launched_by for kernel in cutlt_ncu.analyze(path).timeline.kernels] == ["forward", "epoch"]


def test_separate_runs_are_not_summed_as_ranks(tmp_path):
    (directory := tmp_path / "runs").mkdir()
    for name, start_ms in {"rank0": 0, "rank1": 900, "rerun": 5000}.items():
        with closing(
            sqlite3.connect(path := build_loop(run_model).write_sqlite(tmp_path / name))
        ) as database:
            database.execute(
                "CREATE TABLE TARGET_INFO_SESSION_START_TIME AS SELECT ? AS utcEpochNs",
                (10**18 + start_ms * MS,),
            )
        sqlite_export.copy_without_host_data(path, directory / f"{name}.sqlite")
    assert cutlt_ncu.analyze(*directory.glob("rank*")).timeline.kernel_launches == 120
    with pytest.raises(InputError, match=r"rank0.*rerun.* are separate runs"):
        cutlt_ncu.analyze(directory)


def test_a_timeline_beside_a_report_is_not_listed_as_unread(samples, export, tmp_path):
    (tmp_path / "kernel.ncu-rep").symlink_to(samples["transposeCoalesced"])
    assert not any(export.name in note for note in cutlt_ncu.analyze(tmp_path).notes)
    (tmp_path / "other.bin").write_bytes(bytes(range(256)))
    notes = "".join(cutlt_ncu.analyze(tmp_path).notes)
    assert "other.bin" in notes and export.name not in notes


def test_sizes_and_template_differences_are_readable(cli, tmp_path):
    program = Program()
    for _ in range(30):
        program.copy("HtoD", 4_000_000, 9 * MS, pageable=True)
        program.launch("void project<(int)64, (bool)1>(float *)", MS)
        program.launch("void project<(int)32, (bool)0>(float *)", MS)
    text = cli("analyze", program.write_sqlite(tmp_path / "a.sqlite")).stdout
    assert "120 MB at" in text
    assert "`project` (`64, 1`)" in text


def test_a_query_on_a_timeline_points_to_analyze(export):
    with pytest.raises(InputError, match="pass its path to `cutlt-ncu analyze`"):
        cutlt_ncu.metrics(export)
