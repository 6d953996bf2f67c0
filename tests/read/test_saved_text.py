"""Exports with log prefixes, hard wrapping, annotations or compression."""

import gzip
import random

import pytest

from cutlt_ncu.errors import InputError
from cutlt_ncu.read import input_file, load_profile
from cutlt_ncu.render.message import format_message
from cutlt_ncu.toolchain.ncu_log import explain_failure
from tests.read.export_writers import WRITERS, format_raw_csv, format_text, make_launch

LAUNCHES = [make_launch(), make_launch("shift(const float *, float *, int, int)", "900.25", sm="7.50")]
EXPECTED = [("scale", 12_500, 41.25, 18_750), ("shift", 900_250, 7.5, 18_750)]
TEXT = format_text(LAUNCHES)
PREFIXES = [
    "[{rank}] ",
    "{rank:>3}: ",
    "node{rank}  | ",
    "(Worker pid=4{rank}) ",
    "[2026-01-07T19:49:{second:02}.123Z] [rank{rank}]: ",
    "Jan  7 19:49:{second:02} host job[{rank}]: ",
    "{index:>6}\t[1,{rank}]<stdout>:",
]


def summarize_launches(profile):
    return [(each.name, *map(each.metrics.get, ("duration", "sm", "cycles"))) for each in profile.launches]


@pytest.mark.parametrize("prefix", PREFIXES)
@pytest.mark.parametrize("writer", WRITERS)
def test_prefixed_and_interleaved_ranks_are_separated(load_content, writer, prefix):
    generator = random.Random(prefix)
    streams = [writer([launch]).split("\n") for launch in LAUNCHES]
    ranks = [rank for rank, lines in enumerate(streams) for _ in lines]
    for _ in range(5):
        generator.shuffle(ranks)
        iterators = list(map(iter, streams))
        lines = [
            prefix.format(rank=rank, index=index, second=index // 3) + next(iterators[rank])
            for index, rank in enumerate(ranks)
        ]
        assert sorted(summarize_launches(load_content("\n".join(lines)))) == EXPECTED


@pytest.mark.parametrize("is_trimmed", [False, True])
@pytest.mark.parametrize("writer", WRITERS)
def test_wrapped_lines_are_joined_or_reported(load_content, writer, is_trimmed):
    for width in range(40, 130, 1 if writer is format_text else 7):
        lines = [
            line[start : start + width]
            for line in writer(LAUNCHES).split("\n")
            for start in range(0, len(line) or 1, width)
        ]
        try:
            profile = load_content("\n".join(map(str.rstrip, lines) if is_trimmed else lines) + "\n")
        except InputError:
            assert writer is not format_text or is_trimmed, width
        else:
            assert summarize_launches(profile) == EXPECTED or profile.warnings, width


@pytest.mark.parametrize("seed", range(20))
def test_annotations_and_program_output_do_not_change_values(load_content, seed):
    generator = random.Random(seed)
    annotations = ["", "  # below 60", " <-- 3", "  // was 99.5", "   2 times slower", " (bad)", "<<<"]
    program_lines = ["", "", "step 3 loss 0.25\n", "Kernel Name,Time (ms),GB/s\nscale,1.5,350\n"]
    lines = [
        generator.choice(program_lines)
        + line
        + (generator.choice(annotations) if line[-2:].isdigit() else "")
        for line in TEXT.split("\n")
    ]
    profile = load_content("\n".join(lines))
    assert (summarize_launches(profile), profile.warnings) == (EXPECTED, ())


def test_program_table_inside_a_csv_export_is_ignored(load_content):
    text = format_raw_csv(LAUNCHES).replace('\n"1"', '\nKernel Name,Time,GB/s\nscale,1.5,350\n"1"')
    assert summarize_launches(load_content(text)) == EXPECTED


def test_unreadable_row_is_counted(load_content):
    profile = load_content(TEXT.replace("41.25", "4l.25").replace("7.50", "high"))
    assert [(each.code, each.values["count"]) for each in profile.warnings] == [("read.unreadable_rows", 2)]


def test_rows_pasted_from_the_gui(load_content):
    profile = load_content("Compute (SM) Throughput [%]\t41.25\tDuration [us]\t1.42\n")
    assert summarize_launches(profile) == [("unnamed_kernel", 1420, 41.25, None)]


@pytest.mark.parametrize(
    ("launch", "message"),
    [
        (make_launch(sm="12,345,678"), "Throughput` is `12,345,678 %`, which is impossible"),
        (make_launch(duration="-1.50"), "Duration` is `-1.50 us`, which is impossible"),
        (make_launch(duration="n/a", cycles="n/a", sm="(!) n/a"), "nothing was measured"),
    ],
)
def test_impossible_or_unmeasured_values_are_rejected(load_content, launch, message):
    with pytest.raises(InputError, match=message):
        load_content(format_text([launch]))


def test_percentage_slightly_above_100_is_kept(load_content):
    assert load_content(format_text([make_launch(sm="103.50")])).launches[0].metrics["sm"] == 103.5


def test_compressed_input_is_read_within_the_size_limit(load_content, monkeypatch):
    for module in (gzip, pytest.importorskip("compression.zstd")):
        data = module.compress(TEXT.encode())
        assert summarize_launches(load_content(data)) == EXPECTED
        with pytest.raises(InputError, match="truncated"):
            load_content(data[:-9])
        with monkeypatch.context() as patch, pytest.raises(InputError, match="decompressed"):
            patch.setattr(input_file, "MAX_TEXT_BYTES", len(data))
            load_content(data)


def test_directory_names_every_file_that_it_does_not_read(tmp_path):
    for name, text in {"rank0.log": TEXT, "rank1.log": "Killed\n", "README.md": "Notes\n"}.items():
        (tmp_path / name).write_text(text)
    profile = load_profile([tmp_path])
    assert "rank1.log" in format_message(*profile.warnings)
    assert "README.md" in format_message(*profile.notes)


@pytest.mark.parametrize(
    ("log", "expected"),
    [
        ("==ERROR== Profiling is not supported on the specific SKU of device 1.", "will not help"),
        ("==WARNING== No metrics to collect found in sections.", "--set full"),
        ("==WARNING== No kernels were profiled.\n==WARNING== Check the NVTX filter.", "own thread"),
        ("==ERROR== ERR_NVGPUCTRPERM", "cutlt-ncu trace -- PROGRAM"),
    ],
)
def test_each_collection_error_has_its_own_fix(log, expected):
    assert expected in explain_failure(log)


def test_device_attributes_of_a_per_gpu_summary_are_not_launches(load_content):
    profile = load_content("  device__attribute_multiprocessor_count   84\n" + TEXT)
    assert (summarize_launches(profile), profile.warnings) == (EXPECTED, ())
    with pytest.raises(InputError, match="misaligned"):
        load_content(format_raw_csv([make_launch("device__attribute_warp_size")]))
