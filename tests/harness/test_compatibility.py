"""The JSON keys, CSV columns and stored files of release 0.1.0, which users' scripts and caches rely on."""

import json

from cutlt_ncu.bundle.requests import CaseRequest
from cutlt_ncu.harness.gpu import GpuDevice
from cutlt_ncu.harness.store import resolve_config, save_config

CASE = "vector_add --variant naive --shape 64"
REQUEST_KEYS = "kernel variant shape dtype"
GPU_KEYS = "name arch sm_count l2_bytes compiler"
MEASUREMENT_KEYS = (
    f"{REQUEST_KEYS} verified median_us p10_us p90_us spread samples gbps tflops ceiling ceiling_share "
    "cupy_us torch_us torch_compile_us best_peer vs_best_peer tuned config problem"
)
CANDIDATE_KEYS = "config default status detail registers shared_bytes spill_bytes time_us"

STORED_NAME = "vector_add-20000-f32-e713b9c9f325.json"
STORED_CONTENT = """\
{
 "schema": 1,
 "gpu": "Fake GPU",
 "sm_count": 4,
 "compiler": "cuTile 1.9.0, tileiras 13.5.79",
 "kernel": "vector_add",
 "variant": "tuned",
 "shape": "20000",
 "dtype": "f32",
 "config": {
  "occupancy": null,
  "num_ctas": null,
  "num_worker_warps": null,
  "TILE": 8192
 },
 "time_us": 13.0
}
"""


def assert_has_keys(document, keys):
    assert set(keys.split()) - document.keys() == set()


def test_kernels_json_keys(no_gpu):
    document = json.loads(no_gpu("kernels --format json").stdout)
    assert document["schema"] == 1
    kernel = document["kernels"][0]
    assert_has_keys(kernel, "name family summary shape default_shape dtypes options variants")
    assert_has_keys(kernel["variants"][0], "name cause mistake")


def test_run_json_keys(fake_gpu):
    document = fake_gpu.run_json(f"run {CASE}")
    assert_has_keys(document, f"schema {REQUEST_KEYS} gpu config tuned ok error tolerance message notes")
    assert_has_keys(document["gpu"], GPU_KEYS)


def test_bench_json_keys(fake_gpu):
    document = fake_gpu.run_json(f"bench {CASE} --samples 2")
    assert_has_keys(document, "schema gpu copy_gbps gemm_tflops results notes")
    assert_has_keys(document["gpu"], GPU_KEYS)
    assert_has_keys(document["results"][0], MEASUREMENT_KEYS)
    assert document["results"][0]["config"] == {"TILE": 16}


def test_bench_csv_columns_and_overwrite(fake_gpu):
    path = fake_gpu.directory / "sweep.csv"
    header = ",".join([*MEASUREMENT_KEYS.split(), "gpu"])
    path.write_text(f"{header}\nan earlier row\n")
    assert fake_gpu(f"bench {CASE} --samples 2 -o sweep.csv").returncode == 0
    actual_header, row = path.read_text().splitlines()
    assert actual_header == header
    assert row.endswith(",False,TILE=16,,Fake GPU")


def test_tune_json_keys(fake_gpu):
    document = fake_gpu.run_json(f"tune {CASE}")
    assert_has_keys(document, f"schema {REQUEST_KEYS} measured winner arch candidates gpu stored")
    assert_has_keys(document["gpu"], GPU_KEYS)
    assert_has_keys(document["winner"], CANDIDATE_KEYS)
    assert_has_keys(document["candidates"][0], CANDIDATE_KEYS)


def test_stored_config_keeps_its_file_name_and_format(monkeypatch, tmp_path):
    monkeypatch.setenv("CUTLT_NCU_TUNED", str(tmp_path))
    request = CaseRequest("vector_add", shape="20000")
    gpu = GpuDevice("Fake GPU", "sm_90", 4, 1237, "cuTile 1.9.0, tileiras 13.5.79")
    path = tmp_path / STORED_NAME
    path.write_text(STORED_CONTENT)
    resolved = resolve_config(request, gpu)
    assert resolved.tuned and resolved.case.config == {"TILE": 8192}

    path.unlink()
    assert save_config(request, gpu, json.loads(STORED_CONTENT)["config"], 13.0) == path
    assert path.read_text() == STORED_CONTENT
