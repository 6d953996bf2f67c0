import csv
import json
from statistics import fmean, median

import pytest

from benchmarks import accuracy
from cutlt_ncu import analyze
from tests.synthetic import render_analysis


@pytest.fixture(scope="module")
def entry(cli, samples):
    return lambda name: json.loads(cli("analyze", samples[name], "--format", "json").stdout)["kernels"][0]


def test_bank_conflict_sample(entry):
    kernel = entry("transposeCoalesced")
    first = kernel["findings"][0]
    assert (kernel["bottleneck"], kernel["duration_ns"], kernel["at_limit"]) == (
        "L1_PRESSURE_BOUND",
        1420832,
        False,
    )
    assert (first["cause"], first["location"]["line"]) == ("bank_conflicts", 95)
    assert 1.25 <= first["speedup"] <= 1.65
    assert {"metric": "memory_l1_wavefronts_shared", "value": 69206016, "unit": ""} in first["evidence"]
    assert "layout banks" in first["advice"]
    resources = {
        "registers": 24,
        "shared_bytes": 4096,
        "spill_bytes": 0,
        "threads": 256,
        "tensor_cores": False,
        "tma": False,
    }
    assert resources.items() <= kernel["resources"].items()


def test_fp64_sample(entry):
    kernel = entry("sobelDouble")
    assert (kernel["bottleneck"], kernel["findings"][0]["cause"]) == ("COMPUTE_BOUND", "fp64")
    assert kernel["findings"][0]["speedup"] > 8


@pytest.mark.parametrize("name", ["addConstDouble3", "addConstDouble", "transposeNoBankConflicts"])
def test_samples_at_the_limit(entry, name):
    kernel = entry(name)
    assert (kernel["bottleneck"], kernel["at_limit"], kernel["findings"]) == ("DRAM_MEMORY_BOUND", True, [])


def test_accuracy_floor(corpus, samples):
    pairs = accuracy.read_pairs(corpus / "pairs.tsv", samples["sobelDouble"].parent.parent)
    score = accuracy.compute_score(list(map(accuracy.predict_with_diagnosis, pairs)))
    assert fmean(score.top1) >= 0.79
    assert fmean(score.top3) >= 0.95
    assert score.error_factor < 1.225
    assert fmean(score.false_promises) <= 0.05
    assert 0.7 <= fmean(score.in_range) <= 0.9
    assert median(score.range_widths) <= 2
    assert not any(score.wrong_stops)


def read_column(path, name):
    with path.open(encoding="utf-8") as file:
        return [row[name] for row in csv.DictReader(file, delimiter="\t") if row.get("form") != "log-only"]


def test_every_corpus_answer_fits_its_limit(corpus):
    blind_authors = {path.partition("/")[0] for path in read_column(corpus / "validation.tsv", "before")}
    for path in read_column(corpus / "files.tsv", "path"):
        if path.partition("/")[0] in blind_authors:
            continue
        result = analyze(corpus / path)
        max_bytes = 3000 if len(result.kernels) == 1 else 8000
        assert len(render_analysis(result, "markdown").encode()) <= max_bytes, path
        for kernel in result.kernels:
            assert not kernel.warnings or not (kernel.at_limit or kernel.outlook), path


def test_real_cutile_profiles_get_cutile_advice(corpus):
    attention = analyze(next(corpus.glob("nvidiacutile*/67d9*")))
    assert (attention.kernels[0].name, attention.kernels[0].language) == ("fused_attn_kernel", "cutile")
    assert "occupancy=2" in attention.kernels[0].findings[0].change
    for path in [*corpus.glob("nvidiacutile*/*"), *corpus.glob("*Tilebench/*")]:
        advice = render_analysis(analyze(path), "markdown", show_all=True)
        assert not any(word in advice for word in ("__launch_bounds__", "Pad ", "no_tensor_cores", "```cuda"))
