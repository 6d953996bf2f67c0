import json

import pytest
from click.testing import CliRunner

from cutlt_ncu.cli import main


def run_sectors(options):
    return CliRunner().invoke(main, ["layout", "sectors", *options.split()])


@pytest.mark.parametrize(
    ("options", "count", "ideal", "expected_text"),
    [
        ("--dtype f64 --stride 3", 24, 8, "Sectors with stride 1: 8"),
        ("--dtype f32 --stride 1 --offset 1", 5, 4, "multiples of 8 elements"),
        ("--dtype f32 --stride 1", 4, 4, "# Coalesced"),
        ("--dtype f32 --stride 0", 1, 1, "# Coalesced"),
        ("--dtype f32 --stride -1 --offset 31", 4, 4, "# Coalesced"),
        ("--dtype f32 --stride 4", 16, 4, "one vector"),
        ("--dtype f32 --width 16", 16, 16, "# Coalesced"),
        ("--dtype u8 --stride 1024", 32, 1, "1,024 bytes apart"),
        ("--dtype f32 --block-x 4 --pitch 1024", 8, 4, "blockDim.x"),
    ],
)
def test_sector_counts_and_advice(options, count, ideal, expected_text):
    document = json.loads(run_sectors(f"{options} --format json").output)
    assert (document["sectors"], document["ideal"]) == (count, ideal)
    assert expected_text in run_sectors(options).output


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--stride 1", []),
        ("--stride 4", [("stride", 1, 4), ("width", 16, None)]),
        ("--stride 4 --offset 1", [("stride", 1, 5), ("alignment", 8, 4)]),
        ("--block-x 4 --pitch 1024", [("block_x", 32, None)]),
    ],
)
def test_json_lists_fixes(options, expected):
    fixes = json.loads(run_sectors(f"{options} --format json").output)["fixes"]
    assert [(fix["kind"], fix["value"], fix["sectors"]) for fix in fixes] == expected


@pytest.mark.parametrize(
    ("options", "expected_text"),
    [("--width 16 --offset 1", "faults"), ("--width 2", "4, 8, 16"), ("--block-x 8", "--pitch")],
)
def test_invalid_input_names_the_cause(options, expected_text):
    result = run_sectors(options)
    assert (result.exit_code, expected_text in result.output) == (2, True), result.output
