"""The released JSON keys of each `layout` subcommand. Keys may be added, but not renamed or removed."""

import json

import pytest
from click.testing import CliRunner

from cutlt_ncu.cli import main

BANKS_KEYS = {
    "": "schema accesses fix best",
    "accesses": "access wavefronts ideal",
    "fix": "pad swizzle",
    "best.pad": "value accesses code",
    "best.pad.accesses": "access wavefronts ideal",
    "best.swizzle": "value accesses code",
    "best.swizzle.accesses": "access wavefronts ideal",
}
COPY_KEYS = {
    "": "schema mma copy operand shape verified layouts groups lanes",
    "verified": "destination source",
    "layouts": "sA AtomLayoutSrc AtomLayoutDst AtomLayoutRef DstToRef TiledLayout_TV tCrA tXsA tXrA",
    "lanes": "lane sources registers",
}


def run_json(arguments):
    return json.loads(CliRunner().invoke(main, ["layout", *arguments.split(), "--format", "json"]).output)


@pytest.mark.parametrize(
    ("arguments", "keys_by_path"),
    [
        ("banks --tile 32x32 --access column", BANKS_KEYS),
        ("sectors --stride 3", {"": "schema sectors ideal used_bytes"}),
        ("copy --mma SM80_16x8x16_F32F16F16F32_TN --copy SM75_U32x4_LDSM_N --operand A", COPY_KEYS),
    ],
)
def test_released_keys_are_present(arguments, keys_by_path):
    document = run_json(arguments)
    assert document["schema"] == 1
    for path, keys in keys_by_path.items():
        node = document
        for key in filter(None, path.split(".")):
            node = node[key][0] if isinstance(node[key], list) else node[key]
        assert set(keys.split()) <= node.keys(), path


def test_copy_has_grouped_layout_keys():
    document = run_json("copy --mma SM80_16x8x16_F32F16F16F32_TN --copy SM75_U32x2_LDSM_N --operand B")
    assert {"Source grouped TV", "Destination grouped TV", "sB", "tCrB"} <= document["layouts"].keys()


def test_missing_fix_is_null():
    document = run_json("banks --tile 32x32 --access row")
    assert (document["fix"], document["best"]["swizzle"]) == ({"pad": 0, "swizzle": None}, None)
