"""The advice: every cause has a page, and its sketches compile."""

import ast
import json
import shutil
import subprocess
import sysconfig
import textwrap
from pathlib import Path

import pytest

from cutlt_ncu.diagnose.causes import CAUSES
from cutlt_ncu.render.advice import load_advice
from tests.conftest import require
from tests.render.test_tailored_advice import iter_tailored_fixes

CUDA_BODY = """
__global__ void {name}(const float* in, float* out, const half* A, const half* B,
                       int n, int stride, float scale) {{
  __shared__ float part[256], As[16][64], Bs[16][64];
  int i = blockIdx.x * blockDim.x + threadIdx.x, next = 1;
  {sketch}
}}
"""


def get_sketch(cause, language):
    return "\n".join(load_advice(cause).fixes[language].sketch.splitlines()[1:-1])


def test_cuda_sketches_compile(tmp_path):
    nvcc = shutil.which("nvcc", path=Path(sysconfig.get_path("purelib"), "nvidia/cu13/bin")) or shutil.which(
        "nvcc"
    )
    require(nvcc and shutil.which("g++"), "needs nvcc and g++")
    parts = [
        code if code.startswith("__global__") else CUDA_BODY.format(name=cause + variant, sketch=code)
        for cause in CAUSES
        for variant in load_advice(cause).fixes
        if variant.startswith("cuda")
        for code in [get_sketch(cause, variant)]
    ]
    tailored = {fix.sketch for language, fix in iter_tailored_fixes() if language == "cuda"} - {""}
    bodies = [
        "\n".join(sketch.splitlines()[1:-1]) for sketch in sorted(tailored) if "__global__" not in sketch
    ]
    parts += [CUDA_BODY.format(name=f"tailored{index}", sketch=body) for index, body in enumerate(bodies)]
    source = tmp_path / "sketches.cu"
    source.write_text("#include <cuda_pipeline.h>\n#include <mma.h>\n" + "\n".join(parts), encoding="utf-8")
    command = [nvcc, "-arch=sm_90", "-cubin", "-w", source, "-o", tmp_path / "sketches.cubin"]
    process = subprocess.run(command, capture_output=True, text=True, check=False)
    assert process.returncode == 0, process.stderr


@pytest.mark.parametrize("cause", CAUSES)
def test_cutile_sketches_compile(cause, cli, tmp_path):
    code = get_sketch(cause, "cutile")
    if code.startswith("@"):
        arguments = ["f32[1024,1024]"] * 2
    else:
        arguments = ["f32[1024,1024]"] * 2 + ["f16[1024,1024]"] * 2 + ["f32[1024]"]
        body = textwrap.indent("i, j = ct.bid(0), ct.bid(1)\n" + code, "    ")
        code = f"@ct.kernel\ndef kernel(x, out, a, b, totals):\n{body}"
    source = tmp_path / "sketch.py"
    source.write_text(f"import cuda.tile as ct\n{code}\n", encoding="utf-8")
    process = cli(
        "inspect", f"{source}:kernel", *(f"--arg={argument}" for argument in arguments), "--format=json"
    )
    assert process.returncode == 0, process.stderr
    assert json.loads(process.stdout)["kernels"][0]["resources"]["registers"] > 0


@pytest.mark.parametrize("cause", CAUSES)
def test_triton_sketches_parse(cause):
    assert ast.parse(get_sketch(cause, "triton")).body


def test_cutile_advice_names_only_what_an_author_controls():
    for cause in CAUSES:
        advice = str(load_advice(cause).fixes["cutile"])
        assert not any(
            word in advice for word in ("threadIdx", "__launch_bounds__", "__shared__", "num_stages")
        )


def test_explain(cli):
    index, page = cli("explain").stdout, cli("explain", "bank_conflicts").stdout
    assert all(cause in index for cause in CAUSES)
    assert all(str(fix) in page for fix in load_advice("bank_conflicts").fixes.values())
    assert "When to skip it" in page
    unknown = cli("explain", "slowness")
    assert unknown.returncode == 2
    assert "bank_conflicts" in unknown.stderr
