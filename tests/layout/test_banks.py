import json
import re
from collections import Counter

import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from tensor_layouts import Layout

from cutlt_ncu.api.layout import analyze_banks
from cutlt_ncu.cli import main
from cutlt_ncu.hardware.dtypes import DTYPES
from cutlt_ncu.layout.access import parse_access
from cutlt_ncu.layout.banks import find_worst_request
from cutlt_ncu.layout.notation import list_offsets, parse_layout
from cutlt_ncu.layout.tile import parse_tile
from cutlt_ncu.render.layout_code import format_layout


def run_banks(tile, dtype, accesses, *options):
    access_options = [argument for access in accesses for argument in ("--access", access)]
    return CliRunner().invoke(
        main, ["layout", "banks", "--tile", tile, "--dtype", dtype, *access_options, *options]
    )


def run_banks_json(*args):
    """Return (wavefronts, ideal) of each access, and the JSON document."""
    document = json.loads(run_banks(*args, "--format", "json").output)
    return [(access["wavefronts"], access["ideal"]) for access in document["accesses"]], document


@pytest.mark.parametrize(
    ("tile", "dtype", "accesses", "counts", "pad", "swizzle"),
    [
        ("32x32", "f32", ["row", "column"], [(1, 1), (32, 1)], 1, [5, 0, 5]),
        ("32x32", "f32", ["row:16"], [(4, 4)], 0, None),
        ("128x64", "f16", ["row:16", "ldmatrix.x4"], [(4, 4), (32, 4)], 8, [3, 3, 3]),
        ("128x32", "f16", ["row:16", "ldmatrix.x4"], [(4, 4), (16, 4)], None, [2, 3, 3]),
        ("(_128,_64):(_64,_1)", "f16", ["ldmatrix.x1", "ldmatrix.x2"], [(8, 1), (16, 2)], 8, [3, 3, 3]),
        ("(64,128):(1,64)", "f16", ["column:16", "ldmatrix.x4.trans"], [(4, 4), (32, 4)], 8, [3, 3, 3]),
        ("32x32", "f64", ["row", "column"], [(2, 2), (32, 2)], 1, [4, 0, 5]),
        ("32x32", "f32", ["row:16", "column:16"], [(4, 4), (32, 4)], 4, [3, 2, 3]),
        ("32x128", "u8", ["row", "column"], [(1, 1), (32, 1)], 4, [5, 2, 5]),
        ("32x33", "f32", ["row", "column"], [(1, 1), (1, 1)], 0, None),
        ("((8,16),(8,8)):((8,512),(1,64))", "f16", ["ldmatrix.x4"], [(4, 4)], 0, None),
        ("1024", "f32", ["32:2"], [(2, 1)], None, [1, 0, 5]),
        # The A fragment of m16n8k16, without ldmatrix: each pair of f16 values is one 4-byte load.
        ("(16,16):(64,1)", "f16", ["((4,8),(2,2,2)):((32,1),(16,8,128))"], [(8, 1)], 8, [3, 3, 3]),
    ],
)
def test_counts_and_fixes(tile, dtype, accesses, counts, pad, swizzle):
    actual, document = run_banks_json(tile, dtype, accesses)
    assert actual == counts
    assert document["fix"] == {"pad": pad, "swizzle": swizzle}


@pytest.mark.parametrize(
    ("access", "counts"),
    [
        ("32:0", (1, 1)),  # broadcast
        ("((2,16),4):((0,4),1)", (2, 2)),  # 16 bytes shared with lane^1
        ("((2,2,8),4):((4,0,8),1)", (2, 2)),  # with lane^2
        ("((8,4),4):((4,0),1)", (4, 4)),  # shared only across phases
        ("(32,4):(4,1):4", (4, 1)),  # explicit width disables vectorization
    ],
)
def test_broadcasts_and_widths(access, counts):
    assert run_banks_json("1024", "f32", [access])[0] == [counts]


def test_fix_is_relative_to_the_unpadded_tile():
    counts, document = run_banks_json("32x32", "f32", ["column"], "--pad", "2")
    assert (counts, document["fix"]["pad"]) == ([(2, 1)], 1)


def test_tile_accepts_cute_swizzle_prefix():
    assert run_banks_json("Sw<3,3,3> o _0 o (_8,_64):(_64,_1)", "f16", ["ldmatrix.x4"])[0] == [(4, 4)]


def test_partial_padding_fix_is_reported():
    arguments = ("128x32", "f16", ["row:16", "ldmatrix.x4"])
    assert run_banks_json(*arguments)[1]["best"]["pad"]["value"] == 8
    assert "leaves `row:16` at 8 wavefronts against 4" in run_banks(*arguments).output


@pytest.mark.parametrize(
    ("tile", "options", "padding_status", "swizzle_status", "expected_text"),
    [
        ("128x64", [], "complete", "complete", "Allocates 2,048 more bytes."),
        ("128x64", ["--pad", "8"], "no_improvement", "alternative", "Also conflict-free: `Swizzle<3,3,3>`"),
        ("128x32", [], "partial", "complete", "## Partial fix: padding of 8 elements"),
        ("128x32", ["--pad", "8"], "no_improvement", "complete", "No other padding reduces"),
    ],
)
def test_fix_status_is_relative_to_the_input_tile(
    tile, options, padding_status, swizzle_status, expected_text
):
    arguments = (tile, "f16", ["row:16", "ldmatrix.x4"], *options)
    best = run_banks_json(*arguments)[1]["best"]
    assert (best["pad"]["status"], best["swizzle"]["status"]) == (padding_status, swizzle_status)
    assert expected_text in run_banks(*arguments).output


def test_markdown_has_fix_declaration_and_diagram():
    text = run_banks("32x32", "f32", ["row", "column"]).output
    assert text.startswith("# 32-way bank conflict in `column`: use padding of 1 element or `Swizzle<5,0,5>`")
    assert "float tile[32][32 + 1];" in text
    assert re.search(r"wavefront 2 +1 +\. ", text)
    assert run_banks("32x32", "f32", ["column"], "--pad", "1").output.startswith("# No bank conflicts")


def test_generated_expression_equals_the_swizzle():
    code = run_banks_json("128x32", "f16", ["ldmatrix.x4"])[1]["best"]["swizzle"]["code"]
    expression = re.search(r"return (.*?);", code)[1]
    tile = parse_tile("128x32", DTYPES["f16"], swizzle="2,3,3")
    assert all(eval(expression, {"i": i}) == tile.map_offset(i) for i in range(128 * 32))


@pytest.mark.parametrize(
    ("tile", "access", "options", "expected_text"),
    [
        ("32x33", "row:16", [], "Use --pad 3"),
        ("32x32", "row:16", ["--swizzle", "5,0,5"], "misalign"),
        ("32x32", "row:12", [], "4, 8, 16"),
        ("32x32", "row:0", [], "4, 8, 16"),
        ("32x32", "diagonal", [], "not an access"),
        ("32x2", "row:16", [], "contiguous"),
        ("8x4", "ldmatrix.x4", [], "too small"),
        ("32x0", "row", [], "not a tile"),
        ("(32,32):(1)", "row", [], "not a CuTe layout"),
        ("(32,32:(1,32)", "row", [], "not a CuTe layout"),
        ("(8,8,2):(8,1,64)", "row", [], "two modes"),
        ("4096x4096", "row", [], "not the whole matrix"),
        ("4x4", "32:1", [], "larger than the tile"),
        ("32x32", "row", ["--swizzle", "3,3"], "B,M,S"),
        ("32x32", "row", ["--swizzle", "3,3,2"], "at least B"),
        ("1024", "row", ["--pad", "1"], "no constant row pitch"),
    ],
)
def test_invalid_input_names_the_cause(tile, access, options, expected_text):
    result = run_banks(tile, "f32", [access], *options)
    assert (result.exit_code, expected_text in result.output) == (2, True), result.output


cases = st.tuples(
    st.sampled_from([8, 16, 24, 32, 40]),
    st.sampled_from([16, 32, 48, 64]),
    st.sampled_from(["f16", "f32", "f64"]),
    st.lists(
        st.sampled_from(["row", "column", "row:8", "row:16", "column:16", "ldmatrix.x2"]),
        min_size=1,
        max_size=3,
    ),
)


@given(cases)
def test_fixes_are_injective_and_padding_is_optimal(case):
    row_count, column_count, dtype, names = case
    shape, element_count = f"{row_count}x{column_count}", row_count * column_count
    analysis = analyze_banks(shape, dtype, names)
    for fix in filter(None, (analysis.padding_fix, analysis.swizzle_fix)):
        physical_offsets = {fix.cost.tile.map_offset(offset) for offset in range(element_count)}
        assert len(physical_offsets) == element_count
        assert max(physical_offsets) < fix.cost.tile.allocated_elements
        assert fix.cost.excess_wavefronts <= analysis.input_cost.excess_wavefronts
    best = analysis.padding_fix.cost if analysis.padding_fix else analysis.input_cost
    for padding in range(max(best.tile.padding, 9)):
        tile = parse_tile(shape, DTYPES[dtype], padding)
        costs = [find_worst_request(access, tile) for access, _ in best.requests]
        if None not in costs:
            excess = sum(cost.excess_wavefronts for cost in costs)
            assert (excess, padding) >= (best.excess_wavefronts, best.tile.padding)


@given(st.integers(1, 70), st.sampled_from(["u8", "f16", "f32"]))
def test_column_wavefronts_equal_max_words_per_bank(pitch, dtype):
    tile = parse_tile(f"(32,1):({pitch},1)", DTYPES[dtype])
    words = {lane * pitch * tile.dtype.size_bytes // 4 for lane in range(32)}
    expected = max(Counter(word % 32 for word in words).values())
    assert find_worst_request(parse_access("column", tile), tile).wavefronts == expected


@given(st.lists(st.tuples(st.integers(1, 4), st.integers(0, 99)), min_size=3, max_size=3))
def test_notation_round_trips_and_offsets_match_layout(modes):
    layout = Layout(*(((a, b), c) for a, b, c in zip(*modes, strict=True)))
    assert parse_layout(format_layout(layout)) == layout
    assert list_offsets(layout) == [layout(index) for index in range(len(layout))]
