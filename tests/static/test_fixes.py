"""Suggested cuTile changes keep the result, state their side effects, and come as a diff that applies."""

import importlib
import json
import linecache
import re
import subprocess
from types import SimpleNamespace

import numpy as np
import pytest

import cutlt_ncu
from cutlt_ncu.errors import HostError
from cutlt_ncu.toolchain import cuda_tools

pytestmark = pytest.mark.usefixtures("compiler")

HALF = "f16[4096,4096]"
SOURCE = """import cuda.tile as ct
TILE = {tile}  # elements

@ct.kernel
def activate(x, y):
    values = ct.load(x, (ct.bid(0),), (TILE,))
    decay = ct.exp(
        values
    )
    ct.store(y, (ct.bid(0),), values / (1 + decay))"""
ARGS = ("--arg", "y=f32[65536]", "--arg", "f32[65536]")


@pytest.mark.parametrize(
    "name",
    "scale scale_by_gather subtract_group_maximum scan_groups add_runtime_count divide_by_size "  # noqa: SIM905
    "scale_per_group add_position_in_group add_group_index copy_next_group repeat_groups".split(),
)
def test_size_is_suggested_exactly_if_the_simulated_result_is_unchanged(name, monkeypatch):
    module = importlib.import_module("tests.static.resizable_kernels")
    emulator = importlib.import_module("tests.kernels.tile_emulator")
    kernel, x = getattr(module, name), np.random.default_rng(0).random(8192, np.float32)
    analysis = cutlt_ncu.inspect(kernel, args=[x, x[:2048], 2, 32])
    is_suggested = "`size=1024`" in analysis.kernels[0].finding("narrow_access").change
    monkeypatch.setattr(module, "ct", emulator.ct)

    def simulate(size):
        y = np.zeros(2048, np.float32)
        launch = SimpleNamespace(
            name=name, function=kernel._pyfunc, grid=(y.size // size,), arguments=(x, y, 2, size)
        )
        emulator.emulate_launch(launch)
        return y

    assert is_suggested == np.array_equal(simulate(32), simulate(1024))


@pytest.mark.parametrize(
    ("tile", "newline", "file", "cause"),
    [(1024, "\n", "k.py", "special_functions"), (16, "\r\n", "my kernel.py", "narrow_access")],
)
def test_diff_in_json_applies_and_removes_the_finding(cli, tmp_path, tile, newline, file, cause):
    (tmp_path / file).write_text(SOURCE.format(tile=tile), newline=newline)

    def list_findings(*options):
        result = cli("inspect", file, *ARGS, "--format", "json", *options, cwd=tmp_path)
        return {finding["cause"]: finding for finding in json.loads(result.stdout)["kernels"][0]["findings"]}

    finding = list_findings()[cause]
    diff = finding["diff"]
    assert finding["advice"].endswith(f"```diff\n{diff}```")
    subprocess.run(["git", "apply"], input=diff.encode(), cwd=tmp_path, check=True)
    assert cause not in list_findings("--no-fixes")
    assert (tmp_path / file).read_bytes().count(b"\r") == (newline == "\r\n") * SOURCE.count("\n")


def test_fix_of_a_notebook_cell_names_the_edit_and_keeps_the_source(monkeypatch):
    file, source, namespace = "<cell 1>", SOURCE.format(tile=1024) + "\n", {"__name__": "notebook"}
    entry = len(source), None, source.splitlines(keepends=True), file
    monkeypatch.setitem(linecache.cache, file, entry)
    exec(compile(source, file, "exec"), namespace)
    (finding,) = cutlt_ncu.inspect(namespace["activate"], args=["f32[65536]"] * 2).kernels[0].findings
    assert finding.change.startswith("On lines 7, 10, replace `exp` with `ct.exp2(x * 1.442695, ")
    assert " and replace `/` with `ct.truediv(x, y, " in finding.change
    assert (finding.diff, linecache.cache[file]) == (None, entry)


def test_larger_matrix_tiles_keep_k_and_report_shared_memory(kernels):
    (finding,) = cutlt_ncu.inspect(kernels.matmul, args=[HALF] * 3 + [32] * 3).kernels[0].findings
    assert finding.cause == "low_reuse"
    assert finding.change.startswith("`tm=128`, `tn=128`: ")
    assert re.search(r"shared memory [\d,]+ B → [\d,]+ B", finding.change)
    assert "The grid must change" in finding.change


def test_occupancy_hint_is_compiled_and_can_be_passed_by_name(kernels):
    (finding,) = cutlt_ncu.inspect(kernels.sum_rows, args=[HALF, "f32[4096,1]", 1024]).kernels[0].findings
    assert (finding.cause, "+@ct.kernel(occupancy=8)\n" in finding.change) == ("occupancy", True)
    hinted = cutlt_ncu.inspect(kernels.sum_rows, args=[HALF, "f32[4096,1]", "occupancy=8", "tile=1024"])
    assert hinted.kernels[0].findings == ()


def test_gather_of_a_dense_page_is_a_narrow_access(kernels):
    args = ["f16[64,64]", "f16[512,64,64]", "i32[16]", "f32[64,64]"]
    (finding,) = cutlt_ncu.inspect(kernels.multiply_pages, args=args).kernels[0].findings
    assert (finding.cause, finding.location.text.endswith("# page")) == ("narrow_access", True)


def test_module_level_gpu_code_is_skipped_with_a_note(cli, tmp_path):
    prefix = "import ctypes\ndriver = ctypes.CDLL('libabsent-driver.so')\nopen('launched', 'w')\n"
    (tmp_path / "k.py").write_text(prefix + SOURCE.format(tile=1024))
    result = cli("inspect", "k.py", *ARGS, "--no-fixes", cwd=tmp_path)
    assert "special_functions" in result.stdout
    assert "Module-level code failed on line 2" in result.stdout
    assert not (tmp_path / "launched").exists()


def test_missing_disassembler_is_an_error(kernels, monkeypatch):
    find_tool = cuda_tools.find_tool
    monkeypatch.setattr(
        cuda_tools, "find_tool", lambda tool: None if tool == "tileirdisasm" else find_tool(tool)
    )
    with pytest.raises(HostError, match="tileirdisasm was not found"):
        cutlt_ncu.inspect(kernels.double, args=["f32[4096]", "f32[4096]", 1024])
