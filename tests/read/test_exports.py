"""Text and CSV exports in every format, encoding and locale."""

import csv
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cutlt_ncu.errors import InputError
from cutlt_ncu.model.grouping import group_launches
from cutlt_ncu.read import load_profile
from cutlt_ncu.render.message import format_message
from tests.read import export_writers
from tests.read.export_writers import WRITERS, make_launch
from tests.read.test_numbers import LOCALES, format_in_locale

TWO_LAUNCHES = [make_launch(), make_launch("void ns::sum<float, 4>(T1 *)", "250.00", cycles="375,000")]
PROGRAM_OUTPUT = '==PROF== Connected to process 77 (/app)\nloss "0.5, 1, 2\n1,2,3\nDuration of epoch: 5\n'
TRANSFORMS = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16 without a bom": lambda text: text.encode("utf-16-le"),
    "code page": lambda text: ("Durée moyenne, côté hôte\n" + text).encode("cp1252"),
    "title and blank rows": lambda text: "My runs,,\n\n" + text.replace("\n", "\n\n") + ",,,,,,,,,,,\n",
    "program output": lambda text: PROGRAM_OUTPUT + text + PROGRAM_OUTPUT,
    "ansi escapes": lambda text: "".join(f"\x1b[32m{line}\x1b[0m\n" for line in text.splitlines()),
    "rank labels": lambda text: "".join(f"0: {line}\n1: step done\n" for line in text.splitlines()),
    "markdown": lambda text: "".join(f"> {line}\n" for line in ["```", *text.splitlines(), "```"]),
    "collapsed spaces": lambda text: "\n".join(" ".join(line.split()) for line in text.splitlines()),
}


def summarize_launches(profile):
    return [(each.name, each.signature, each.grid, each.block, each.metrics) for each in profile.launches]


@pytest.mark.parametrize("write", WRITERS)
def test_every_format_returns_the_same_launches(load_content, write):
    first, second = load_content(write(TWO_LAUNCHES)).launches
    assert (first.name, first.index, first.grid, first.block) == ("scale", 0, (64, 2, 1), (128, 1, 1))
    assert first.metrics == {
        "duration": 12500,
        "cycles": 18750,
        "sm": 41.25,
        "grid_size": 128,
        "block_size": 128,
    }
    assert (second.name, second.index, second.metrics["cycles"]) == ("sum", 1, 375_000)


@pytest.mark.parametrize("write", WRITERS)
@pytest.mark.parametrize("transform", TRANSFORMS)
def test_encoding_and_surrounding_text_do_not_change_launches(load_content, write, transform):
    assert summarize_launches(load_content(TRANSFORMS[transform](write(TWO_LAUNCHES)))) == summarize_launches(
        load_content(write(TWO_LAUNCHES))
    )


@pytest.mark.parametrize("write", WRITERS)
def test_two_runs_in_one_file(load_content, write):
    names = [each.name for each in load_content(write(TWO_LAUNCHES[:1]) + write(TWO_LAUNCHES)).launches]
    assert names == ["scale", "scale", "sum"]


@pytest.mark.parametrize("write", [export_writers.format_details_csv, export_writers.format_raw_csv])
def test_header_repeated_among_the_rows(load_content, write):
    lines = write(TWO_LAUNCHES).splitlines(keepends=True)
    assert summarize_launches(
        load_content("".join([*lines[:3], lines[0], *lines[3:]]))
    ) == summarize_launches(load_content(write(TWO_LAUNCHES)))


@pytest.mark.parametrize("write", [export_writers.format_details_csv, export_writers.format_raw_csv])
def test_headings_in_another_case_and_spaces_after_commas(load_content, write):
    header, rows = write(TWO_LAUNCHES).split("\n", 1)
    assert summarize_launches(
        load_content(f"{header.upper()}\n{rows}".replace('","', '", "'))
    ) == summarize_launches(load_content(write(TWO_LAUNCHES)))


@pytest.mark.parametrize("separator", ",\t")
def test_only_the_metric_columns(load_content, separator):
    content = "Metric Name|Metric Unit|Metric Value\nDuration|us|5.25\n".replace("|", separator)
    assert load_content(content).launches[0].metrics == {"duration": 5250}


def test_details_csv_with_the_unit_sector_per_1(load_content):
    name = "l1tex__average_t_sectors_per_request_pipe_lsu_mem_global_op_ld.ratio"
    requests = "l1tex__t_requests_pipe_lsu_mem_global_op_ld.sum"
    launches = [("k()", [(name, name, "sector/1", "4"), (requests, requests, "request", "10")])]
    for write in WRITERS:
        assert load_content(write(launches)).launches[0].metrics["load_sectors"] == 40


def test_text_has_process_and_device_ids(load_content):
    first = export_writers.format_text([make_launch()])
    second = first.replace("[77]", "[78]").replace("Device 0", "Device 1")
    launches = load_content(first + second).launches
    assert [(each.process_id, each.device_id) for each in launches] == [(77, 0), (78, 1)]
    assert len(group_launches(launches)) == 2


def test_incomplete_first_launch_is_skipped_with_a_warning(load_content):
    profile = load_content("Waves Per SM 1.5\n" + export_writers.format_text([make_launch()]))
    assert len(profile.launches) == 1
    assert "first launch is incomplete" in format_message(*profile.warnings)


def test_logged_error_is_a_warning(load_content):
    log = "==ERROR== The application returned an error code (11).\n"
    assert "exit code 11" in format_message(
        *load_content(log + export_writers.format_raw_csv([make_launch()])).warnings
    )


def test_each_raw_table_keeps_its_own_units(load_content):
    profile = load_content(
        export_writers.format_raw_csv([make_launch("a")])
        + export_writers.format_raw_csv([make_launch("b", unit="ms")])
    )
    assert [each.metrics["duration"] for each in profile.launches] == [12.5e3, 12.5e6]


@given(
    write=st.sampled_from(WRITERS),
    hundredths=st.lists(st.integers(1, 10**9), min_size=1, max_size=4),
    cycles=st.integers(1, 10**12),
    unit=st.sampled_from([("ns", 1), ("usecond", 1e3), ("ms", 1e6), ("s", 1e9)]),
    locale=st.sampled_from(LOCALES),
    delimiter=st.sampled_from(",;\t"),
    quoting=st.sampled_from([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]),
)
def test_round_trip(write, hundredths, cycles, unit, locale, delimiter, quoting):
    cells = [(f"{value / 100:,.2f}", f"{cycles:,}", "7.50") for value in hundredths]
    cells = [[format_in_locale(cell, locale) for cell in row] for row in cells]
    launches = [make_launch(f"k{i}(int, int)", row[0], unit[0], *row[1:]) for i, row in enumerate(cells)]
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "input")
        path.write_text(write(launches, delimiter=delimiter, quoting=quoting), encoding="utf-8")
        actual = [
            (each.metrics["duration"], each.metrics["cycles"]) for each in load_profile([path]).launches
        ]
    assert actual == [(pytest.approx(value / 100 * unit[1]), cycles) for value in hundredths]


@pytest.mark.parametrize("write", WRITERS)
def test_ambiguous_number_is_resolved_from_the_file_or_rejected(load_content, write):
    def load_duration(**cells):
        return load_content(write([make_launch(duration="1,420", **cells)])).launches[0].metrics["duration"]

    assert load_duration(sm="41.25") == 1_420_000
    assert load_duration(sm="41,25") == 1420
    assert load_duration(sm="41", unit="ns") == 1420  # there are no fractions of a nanosecond
    with pytest.raises(InputError, match=r"`1,420 us`, which is ambiguous"):
        load_duration(sm="41")


def test_german_raw_csv_has_unlocalized_values(load_content):
    [actual] = load_content(
        export_writers.format_raw_csv([make_launch(duration="628,03", cycles="659.062", sm="41.250000")])
    ).launches
    assert [actual.metrics[key] for key in ("duration", "cycles", "sm")] == [628_030, 659_062, 41.25]


@pytest.mark.parametrize("write", WRITERS)
@pytest.mark.parametrize("cell", ["n/a", "nan", "(!) nan", ""])
def test_missing_value_is_absent(load_content, write, cell):
    assert "sm" not in load_content(write([make_launch(sm=cell)])).launches[0].metrics


@pytest.mark.parametrize(
    ("cells", "cause"),
    [({"duration": "Dec-50"}, "not a number"), ({"unit": ""}, "no unit"), ({"unit": "tick"}, "unknown unit")],
)
def test_invalid_cell_is_rejected(load_content, cells, cause):
    with pytest.raises(InputError, match=cause):
        load_content(export_writers.format_details_csv([make_launch(**cells)]))


@pytest.mark.parametrize("write", [export_writers.format_text, export_writers.format_details_csv])
def test_truncated_row_is_skipped_with_a_warning(load_content, write):
    content = write([make_launch()])
    profile = load_content(content[: content.index("41.25") + 1])
    assert "sm" not in profile.launches[0].metrics
    assert "truncated row" in format_message(*profile.warnings)


def test_excerpt_needs_no_kernel_line(load_content):
    rows = "Duration us {}\nMemory Throughput % 80.5\nMemory Throughput Gbyte/s 2.5\nWaves Per SM 1.5\n"
    profile = load_content(rows.format(3) + rows.format(4), launch=1)
    assert profile.launches[0].metrics == {"duration": 4000, "memory": 80.5, "dram_rate": 2.5e9, "waves": 1.5}


def test_summary_gives_averages_and_counts(load_content):
    [entry] = group_launches(
        load_content(
            "Device 0, CC 8.6\nscale(float *) (8, 1, 1)x(32, 1, 1), Invocations 12\n"
            "Metric Name Metric Unit Minimum Maximum Average\nDuration us 100 300 150\n"
        ).launches
    )
    assert (entry.count, entry.median.metrics["duration"], entry.median.compute_capability) == (
        12,
        150e3,
        (8, 6),
    )


@pytest.mark.parametrize("locale", LOCALES)
def test_summary_row_in_any_locale(load_content, locale):
    row = format_in_locale("Elapsed Cycles cycle 950.00 1,659,062.00 2,000.50", locale)
    [launch] = load_content(row).launches
    assert (launch.metrics, launch.summary_of) == ({"cycles": 2000.5}, 1)


def test_legacy_raw_text_wraps_long_names(load_content):
    name = "smsp__average_warps_issue_stalled_long_scoreboard_per_issue_active.ratio"
    content = (
        f"scale(float *), 2021-Mar-04 10:00:00, Context 1, Stream 7\n{name[:70]} inst 9.50\n{name[70:]}\n"
    )
    assert load_content(content).launches[0].metrics == {"stall_long_scoreboard": 9.5}


@pytest.mark.parametrize("percent", ["40.00", "20.00"])
def test_issue_slots_are_normalized_to_elapsed_cycles(load_content, percent):
    rows = "Elapsed Cycles cycle 2000\nSM Active Cycles cycle 1000\nL1/TEX Cache Throughput % 60\n"
    metrics = (
        load_content(f"{rows}Issued Ipc Active inst/cycle 1.60\nIssue Slots Busy % {percent}\n")
        .launches[0]
        .metrics
    )
    assert (metrics["issue"], metrics["l1"]) == (20, 30)


def test_signals_are_derived_from_selected_metrics(load_content):
    rows = {
        "sm__cycles_elapsed.avg": "cycle 2000000",
        "sm__cycles_elapsed.avg.per_second": "Ghz 2",
        "dram__bytes.sum": "Mbyte 500",
        "smsp__warp_issue_stalled_selected_per_warp_active.pct": "% 10",
        "smsp__warp_issue_stalled_barrier_per_warp_active.pct": "% 45",
        "smsp__sass_average_data_bytes_per_sector_mem_global_op_ld.pct": "% 25",
    }
    metrics = load_content("".join(f"{name} {value}\n" for name, value in rows.items())).launches[0].metrics
    expected = {"duration": 1e6, "dram_rate": 5e11, "stall_barrier": 4.5, "load_bytes_per_sector": 8}
    assert {key: metrics[key] for key in expected} == pytest.approx(expected)


@given(st.sampled_from(WRITERS), st.data())
def test_damaged_input_gives_launches_or_an_input_error(write, data):
    content = write(TWO_LAUNCHES)
    for _ in range(3):
        start = data.draw(st.integers(0, len(content)))
        insertion = data.draw(st.text('",;\n\t (){}-.019e\0', max_size=4))
        content = content[:start] + insertion + content[start + data.draw(st.integers(0, 40)) :]
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "input")
        path.write_text(content)
        try:
            launches = load_profile([path]).launches
        except InputError as error:
            assert "\n" in str(error)  # a cause, then a next step
        else:
            assert all(0 <= value < float("inf") for each in launches for value in each.metrics.values())
