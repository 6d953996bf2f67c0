"""Run every command in SKILL.md and the README that needs no GPU, and check what the docs point to."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.conftest import ROOT
from tests.timeline.generator import MS, build_loop, run_model

PAGES = [ROOT / "README.md", ROOT / "SKILL.md", ROOT / "AGENTS.md", *sorted(ROOT.glob("docs/*.md"))]

USER_KERNEL = """
import cuda.tile as ct

@ct.kernel
def matmul(a, b, c, TM: ct.Constant[int], TN: ct.Constant[int], TK: ct.Constant[int]):
    i, j, acc = ct.bid(0), ct.bid(1), ct.zeros((TM, TN), ct.float32)
    for k in range(ct.cdiv(a.shape[1], TK)):
        acc = ct.mma(ct.load(a, (i, k), (TM, TK)), ct.load(b, (k, j), (TK, TN)), acc)
    ct.store(c, (i, j), acc.astype(c.dtype))
"""

USER_CUDA_KERNEL = """
__global__ void transpose(float *out, const float *in, int n) {
  int x = blockIdx.x * 32 + threadIdx.x, y = blockIdx.y * 8 + threadIdx.y;
  out[x * n + y] = in[y * n + x];
}
"""


def list_code_blocks(name, language):
    return re.findall(rf"^```{language}\n(.*?)^```$", (ROOT / name).read_text(encoding="utf-8"), re.M | re.S)


def list_commands():
    """Profiling a program needs a GPU. tests/setup runs install.sh."""
    lines = (
        line
        for name in ("SKILL.md", "README.md")
        for block in list_code_blocks(name, "sh")
        for line in block.splitlines()
    )
    bare = (line.partition(" #")[0].strip() for line in lines)
    return sorted({line for line in bare if line.startswith("cutlt-ncu ") and " -- " not in line})


@pytest.fixture(scope="module")
def directory(tmp_path_factory, cli, samples, ncu):
    """The files that the commands name."""
    path = tmp_path_factory.mktemp("user")
    for name, sample in (
        ("report", "transposeCoalesced"),
        ("before", "transposeCoalesced"),
        ("after", "transposeNoBankConflicts"),
    ):
        shutil.copy(samples[sample], path / f"{name}.ncu-rep")
    (path / "pasted.txt").write_bytes(subprocess.check_output([ncu, "--import", samples["sobelDouble"]]))
    (path / "my_kernels.py").write_text(USER_KERNEL, encoding="utf-8")
    (path / "transpose.cu").write_text(USER_CUDA_KERNEL, encoding="utf-8")
    for name, report in (("baseline", "before"), ("current", "after")):
        cli("analyze", f"{report}.ncu-rep", "-o", f"{name}.json", cwd=path)
    build_loop(run_model).write_sqlite(path / "before.sqlite")
    build_loop(lambda program: run_model(program, MS // 2)).write_sqlite(path / "after.sqlite")
    return path


@pytest.mark.parametrize("command", list_commands())
def test_documented_command(command, directory):
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    result = subprocess.run(
        command, shell=True, cwd=directory, env=environment, capture_output=True, text=True, check=False
    )
    assert result.returncode == 0, result.stderr
    assert result.stdout or " -o " in command


def test_documented_python(directory):
    [example] = list_code_blocks("docs/json.md", "python")
    assert "bank_conflicts" in subprocess.check_output(
        [sys.executable, "-c", example], cwd=directory, text=True
    )


def test_the_readme_shows_a_real_answer(cli, samples):
    answer = cli("analyze", samples["transposeCoalesced"]).stdout
    [shown] = list_code_blocks("README.md", "text")
    for part in re.split(r"…|\n\n", shown):
        assert " ".join(part.split()) in " ".join(answer.split())


def test_the_skill_is_short():
    assert len((ROOT / "SKILL.md").read_text(encoding="utf-8").split()) < 1500


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    for target in re.findall(r"\]\((?!https?:)([^)#\s]+)[^)]*\)", page.read_text(encoding="utf-8")):
        assert (page.parent / target).exists(), target


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    assert [page.name for page in ROOT.glob("docs/*.md") if f"docs/{page.name}" not in readme] == []
