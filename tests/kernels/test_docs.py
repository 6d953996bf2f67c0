"""The examples in docs/kernels.md and docs/extending.md."""

import re
import runpy
import sys

import numpy as np

from cutlt_ncu.static.compiler import compile_kernel
from tests.conftest import ROOT
from tests.kernels import tile_emulator
from tests.kernels.cases import KERNELS

DOCUMENT = (ROOT / "docs/kernels.md").read_text(encoding="utf-8")


def find_example(page, marker):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(encoding="utf-8"), re.DOTALL)
    (example,) = (block for block in blocks if marker in block)
    return example


def run_example(text, directory):
    (directory / "example.py").write_text(text, encoding="utf-8")
    return runpy.run_path(str(directory / "example.py"))


def test_documented_signatures_match_kernels():
    calls = dict(re.findall(r"^\| `(\w+)\((.*?)\)`", DOCUMENT, re.MULTILINE))
    assert calls.keys() == KERNELS.keys()
    for name, parameters in calls.items():
        listed = [parameter.partition("=")[0] for parameter in parameters.split(", ")]
        assert listed == [*KERNELS[name].inputs, *KERNELS[name].options]


def test_call_example_runs(emulated_cutile, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "cupy", np)
    namespace = run_example(find_example("kernels.md", "import cupy"), tmp_path)
    assert (namespace["d"] == 300).all()
    assert (namespace["out"] == 1).all()


def test_kernel_example_compiles_and_matches_reference(emulated_cutile, monkeypatch, tmp_path):
    case = run_example(find_example("extending.md", "relu = Kernel("), tmp_path)["relu"].create_case(
        shape="5000"
    )
    (launch,) = case.plan_launches()
    assert compile_kernel(launch.kernel, launch.arguments).instructions
    monkeypatch.setitem(launch.function.__globals__, "ct", tile_emulator.ct)
    assert case.allocate(np).verify().ok
