"""`metrics` and `source`, checked against the raw and source pages of the real ncu."""

import csv
import json
import os
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

import cutlt_ncu
from cutlt_ncu.api.metrics import query_metrics
from cutlt_ncu.api.source import UNLIMITED, query_source
from cutlt_ncu.errors import InputError
from cutlt_ncu.render import metrics as metrics_renderer
from cutlt_ncu.render import source as source_renderer
from cutlt_ncu.render.formats import render_result

SAMPLES = [
    "sobelDouble",
    "sobelFloat",
    "transposeCoalesced",
    "transposeNoBankConflicts",
    "addConstDouble",
    "addConstDouble3",
]
CORPUS_REPORT_COUNT = 12


def export_page(ncu, report, target, *options):
    with target.open("wb") as stream:
        command = [ncu, "--import", report, *options]
        subprocess.run(command, stdout=stream, check=True, env={**os.environ, "LC_ALL": "C"})
    return target


def assert_metrics_match_raw_page(ncu, report, launch, tmp_path):
    options = [
        "--page",
        "raw",
        "--csv",
        "--print-units",
        "base",
        "--print-fp",
        "--launch-skip",
        str(launch),
        "--launch-count",
        "1",
    ]
    export = export_page(ncu, report, tmp_path / "raw.csv", *options)
    names, units, *rows = csv.reader(export.read_text().splitlines())
    expected = {
        name: float(cell.replace(",", "")) * (1e9 if unit == "cycle/nsecond" else 1)
        for name, unit, cell in zip(names, units, rows[0], strict=True)
        if name.startswith(("dram", "l1tex", "lts", "sm", "gpu", "memory_l", "launch__reg"))
        and cell[:1].isdigit()
        and "(" not in cell
    }
    assert len(expected) > 10
    for path, index in ((report, launch), (export, 0)):
        [kernel] = query_metrics(path, ".", launch=index).kernels
        actual = {row.name: row.value for row in kernel.metrics}
        assert {name: actual.get(name) for name in expected} == pytest.approx(expected, abs=0.0051, rel=1e-6)


def assert_instructions_match_source_page(ncu, report, launch, tmp_path):
    options = ["--page", "source", "--csv", "--launch-skip", str(launch), "--launch-count", "1"]
    export = export_page(ncu, report, tmp_path / "source.csv", *options)
    rows = list(csv.DictReader(export.read_text().splitlines()[1:]))
    for row in rows:  # the column's name depends on the sections that were collected
        row.setdefault(
            "# Samples",
            row.get("Warp Stall Sampling (All Samples)", row.get("Warp Stall Sampling (All Cycles)")),
        )
    start = int(rows[0]["Address"], 16)
    sample_count = sum(int(row["# Samples"]) for row in rows)
    expected = {
        int(row["Address"], 16) - start: (
            int(row["Instructions Executed"]),
            int(row["# Samples"]),
            int(row["stall_long_sb"]),
            int(row.get("L2 Theoretical Sectors Global Excessive", 0)),
            int(row.get("L1 Wavefronts Shared Excessive", 0)),
        )
        for row in rows
        if int(row["Instructions Executed"]) or int(row["# Samples"])
    }
    answers = []
    for path, index in ((report, launch), (export, 0)):
        result = query_source(path, launch=index, sass=True, top=UNLIMITED)
        [kernel] = json.loads(render_result(source_renderer, result, "json"))["kernels"]
        assert expected == {
            each["offset"]: (
                each["executed"],
                round(each["sample_share"] * sample_count),
                round(each["stalls"].get("long_scoreboard", 0) * each["sample_share"] * sample_count),
                each["excess_sectors"] or 0,
                each["excess_wavefronts"] or 0,
            )
            for each in kernel["instructions"]
        }
        answers.append([(each["sass"], each["loop"], each["waits_for"]) for each in kernel["instructions"]])
    assert answers[0] == answers[1]


@pytest.mark.parametrize("name", SAMPLES)
def test_sample_values_match_ncu(ncu, samples, name, tmp_path):
    assert_metrics_match_raw_page(ncu, samples[name], 0, tmp_path)
    assert_instructions_match_source_page(ncu, samples[name], 0, tmp_path)


@pytest.mark.parametrize("index", range(CORPUS_REPORT_COUNT))
def test_corpus_values_match_ncu(ncu, corpus, index, tmp_path):
    """One report of each of the first authors in pairs.tsv. The source page is checked where it has SASS."""
    with (corpus / "pairs.tsv").open() as stream:
        by_author = {
            Path(row["before"]).parts[0]: (corpus / row["before"], int(row["before_launch"]))
            for row in csv.DictReader(stream, delimiter="\t")
            if row["before"].endswith(".ncu-rep") and not row["before"].startswith("ncu-samples")
        }
    report, launch = list(by_author.values())[index]
    assert_metrics_match_raw_page(ncu, report, launch, tmp_path)
    try:
        [kernel] = query_source(report, launch=launch, sass=True).kernels
    except InputError:
        return
    if kernel.instructions and kernel.sample_count:
        assert_instructions_match_source_page(ncu, report, launch, tmp_path)


@pytest.mark.parametrize("options", [[], ["--csv"], ["--page", "raw"], ["--page", "raw", "--csv"]])
def test_exports_have_ncu_names_and_base_units(ncu, samples, options, tmp_path):
    export = export_page(ncu, samples["transposeCoalesced"], tmp_path / "export", *options)
    frame = cutlt_ncu.metrics(export, "gpu__time_duration.sum", r"^dram__bytes\.sum\.per_second").set_index(
        "name"
    )
    assert frame["value"].to_dict() == pytest.approx(
        {"gpu__time_duration.sum": 1_420_832, "dram__bytes.sum.per_second": 376.1e9}, rel=0.002
    )
    assert set(frame["unit"]) == {"ns", "byte/s"}


@pytest.mark.parametrize("name", SAMPLES)
def test_summary_fits_1500_bytes(samples, name):
    text = render_result(metrics_renderer, query_metrics(samples[name]), "markdown")
    assert len(text.encode()) < 1500
    assert all(title in text for title in ("Launch", "Occupancy", "Unit loads", "Actual/ideal", "Stalls"))


def test_baseline_lists_largest_change_first(samples):
    frame = cutlt_ncu.metrics(
        samples["transposeNoBankConflicts"],
        "^dram__bytes_read.sum$",
        "^memory_l1_wavefronts_shared$",
        baseline=samples["transposeCoalesced"],
    )
    assert list(frame["name"]) == ["memory_l1_wavefronts_shared", "dram__bytes_read.sum"]
    assert list(frame["ratio"]) == pytest.approx([2 / 33, 1], rel=0.001)


@pytest.mark.parametrize(
    ("pattern", "message"), [("dram_byte_reed", "dram__bytes_read.sum"), ("(", "not a regular expression")]
)
def test_bad_pattern_is_explained(samples, pattern, message):
    with pytest.raises(InputError, match=message):
        query_metrics(samples["sobelFloat"], pattern)


@pytest.mark.parametrize("name", ["transposeCoalesced", "addConstDouble3"])
def test_source_page_with_cuda_lines_matches_its_report(ncu, samples, name, tmp_path):
    options = ["--page", "source", "--csv", "--print-source", "cuda,sass"]
    export = export_page(ncu, samples[name], tmp_path / "source.csv", *options)
    assert cutlt_ncu.source(export).equals(cutlt_ncu.source(samples[name]))


def test_line_zooms_in_and_stalls_name_their_load(samples):
    frame = cutlt_ncu.source(samples["transposeCoalesced"], sass=True).set_index("offset")
    stores = frame[frame["sass"].str.startswith("STG")]
    assert [text.split()[0] for text in frame.loc[stores["waits_for"], "sass"]] == ["LDS"] * 4
    zoomed = cutlt_ncu.source(samples["transposeCoalesced"], line=95)
    assert set(zoomed["line"]) == {95}
    assert zoomed["excess_wavefronts"].sum() == 31 * 4 * 524_288
    with pytest.raises(InputError, match=r"nearest .* 95"):
        query_source(samples["transposeCoalesced"], line=94)


LOOP_PAGE = """\
"Kernel Name","sum(float *)",
"Address","Source","# Samples","Instructions Executed","stall_long_sb"
"0x7f0000001000","      MOV R2, RZ","0","4","0"
"0x7f0000001010","      LDG.E R0, [R4.64]","10","400","0"
"0x7f0000001020","      FADD R2, R2, R0","90","400","90"
"0x7f0000001030","@P0   BRA 0x7f0000001010","0","400","0"
"0x7f0000001040","      EXIT","0","4","0"
"""


def test_sass_is_grouped_by_loop_without_source_lines(cli):
    text = cli("source", "-", input=LOOP_PAGE).stdout
    assert "Loop 0x10: 100% of samples, 100 iterations per warp, 3 instructions" in text
    assert "FADD R2, R2, R0 ; long_scoreboard 100%, waits for 0x10" in text
    assert "-lineinfo" in text


def test_file_without_instructions_says_how_to_collect_them(ncu, samples, tmp_path):
    with pytest.raises(InputError, match="--set full"):
        query_source(export_page(ncu, samples["sobelFloat"], tmp_path / "details.txt"))


def test_unrolled_copies_share_one_row(tmp_path):
    rows = [
        f'"","","{0x7F0000001000 + 16 * index:#x}","FADD R{index}, R{index}, R0","10","4"'
        for index in range(30)
    ]
    page = tmp_path / "source.csv"
    page.write_text(
        '"File Path","k.cu"\n"Function Name","k()"\n'
        '"Line No","Source","Address","Source","# Samples","Instructions Executed"\n'
        '"7","sum += f("x", i);","-","-","300","120"\n' + "\n".join(rows)
    )
    text = render_result(source_renderer, query_source(page, sass=True), "markdown")
    assert 'sum += f("x", i);' in text
    assert text.count("FADD R") == 1
    assert "(1 of 30 copies, 100% in all)" in text


def test_lines_without_text_name_the_ncu_option(samples):
    result = query_source(samples["transposeCoalesced"])
    assert "--import-source" not in render_result(source_renderer, result, "markdown")
    [kernel] = result.kernels
    lines = tuple(replace(line, location=replace(line.location, text=None)) for line in kernel.lines)
    result = replace(result, kernels=(replace(kernel, lines=lines),))
    assert "--import-source yes" in render_result(source_renderer, result, "markdown")


def test_counters_are_the_same_without_the_rows_under_ncu_names(samples):
    [full], [brief] = (
        query_metrics(samples["sobelFloat"], counters_only=each).kernels for each in (False, True)
    )
    assert full.metrics
    assert (brief.counters, brief.metrics) == (full.counters, ())
