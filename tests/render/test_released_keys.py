"""The JSON keys, dataclass fields and frame columns that commit f41e9d1 released."""

import json

from cutlt_ncu.model import Location
from tests.synthetic import METRICS_BY_CAUSE, analyze_launches, build_launch, render_analysis

KEYS = {
    "": "kernels warnings notes run_speedup",
    "kernels": "name language file launch launches measured duration_ns bottleneck confidence at_limit "
    "resources findings outlook path missing warnings notes signature arguments gpu grid block nvtx total_ns "
    "duration_range_ns run_share units stalls",
    "kernels.resources": "registers shared_bytes spill_bytes threads tensor_cores tma load_bits occupancy "
    "occupancy_limit",
    "kernels.outlook": "speedup limit headroom",
    "kernels.units": "unit label load useful",
    "kernels.findings": "cause detail evidence speedup speedup_range location next_limit",
    "kernels.findings.evidence": "metric value unit",
    "kernels.findings.location": "file line text",
}
RESULT = analyze_launches(
    build_launch(**METRICS_BY_CAUSE["fp64"], fields={"hotspots": {"fp64": Location("a.cu", 9)}})
)


def test_analyze_keys_and_fields():
    document = json.loads(render_analysis(RESULT, "json"))
    for path, keys in KEYS.items():
        node, value = document, RESULT
        for name in filter(None, path.split(".")):
            node, value = node[name], getattr(value, name)
            if isinstance(node, list):
                node, value = node[0], value[0]
        assert set(keys.split()) <= node.keys() & vars(value).keys(), path
    (kernel,) = document["kernels"]
    assert (document["schema"], kernel["resources"]["occupancy_limit"]) == (1, "block size")
    assert list(kernel["stalls"]) == ["queued for texture or FP64", "executing"]
    assert "```cuda" in kernel["findings"][0]["advice"]


def test_frame_columns():
    assert " ".join(RESULT.to_frame().columns) == (
        "name language file launch launches duration_ns total_ns bottleneck confidence at_limit "
        "cause speedup location findings"
    )


def test_explain_keys(cli):
    (cause,) = json.loads(cli("explain", "FP64", "--format=json").stdout)["causes"]
    assert list(cause) == ["cause", "title", "mechanism", "signs", "skip", "fixes"]
    assert all(
        list(cause["fixes"][key]) == ["text", "sketch"] for key in ("cuda", "triton", "cutile", "library")
    )
