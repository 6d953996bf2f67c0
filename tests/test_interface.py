"""The Python API, and what every command shares."""

import importlib
import os
import pickle
import re
import shutil
import subprocess
import sys
from unittest.mock import Mock

import pytest
from click.testing import CliRunner

import cutlt_ncu
from cutlt_ncu.cli import COMMANDS, main
from tests.conftest import ROOT, require


def test_results_are_frames_and_display_in_a_notebook(samples):
    analysis = cutlt_ncu.analyze(samples["sobelDouble"], samples["sobelFloat"])
    comparison = cutlt_ncu.compare(samples["sobelDouble"], samples["sobelFloat"])
    assert analysis.to_frame().loc[0, ["name", "cause", "duration_ns"]].tolist() == ["Sobel", "fp64", 628032]
    assert comparison.to_frame().loc[0, "speedup"] == pytest.approx(19.7, abs=0.05)
    assert "`fp64`" in analysis._repr_markdown_()
    assert "19.7× faster" in comparison._repr_markdown_()


def test_documented_python_names(samples):
    for module in ("api.compare", "cli.compare", "comparison"):
        importlib.import_module(f"cutlt_ncu.{module}")
    for function in (cutlt_ncu.analyze, cutlt_ncu.compare):
        assert callable(function)
        assert pickle.loads(pickle.dumps(function)) is function
    analysis = cutlt_ncu.analyze(samples["sobelDouble"])
    [kernel] = analysis.kernels
    finding = kernel.findings[0]
    assert isinstance(analysis, cutlt_ncu.model.Analysis)
    assert isinstance(finding, cutlt_ncu.model.Finding)
    assert (finding.cause, finding.speedup > 1, finding.location.line > 0) == ("fp64", True, True)
    for text in (
        finding.detail,
        *kernel.path,
        *kernel.warnings,
        *kernel.notes,
        *analysis.warnings,
        *analysis.notes,
    ):
        assert isinstance(text, str)
        assert not re.match(r"\w+\.\w+\{", text)  # an unformatted Message


def test_python_3_12_imports_every_module_and_analyzes_a_report(samples):
    python = require(shutil.which(ROOT / ".tools/python3.12/bin/python"), "needs Python 3.12 from .ci/run")
    # Each import starts with no module of the package loaded, so that an import cycle fails.
    script = """
import importlib, pkgutil, sys, cutlt_ncu
for name in [module.name for module in pkgutil.walk_packages(cutlt_ncu.__path__, "cutlt_ncu.")]:
    for loaded in [key for key in sys.modules if key.startswith("cutlt_ncu")]:
        del sys.modules[loaded]
    try:
        name.endswith("__main__") or importlib.import_module(name)
    except ModuleNotFoundError as error:
        if error.name not in ("cupy", "anyio", "jsonschema", "mcp"):  # optional packages
            raise
"""
    environment = os.environ | {
        "PYTHONPATH": f"{ROOT}{os.pathsep}{ROOT / 'kernels'}",
        "PYTHONDONTWRITEBYTECODE": "",
    }
    subprocess.run([python, "-c", script], env=environment, check=True)
    command = [python, "-m", "cutlt_ncu", "analyze", samples["sobelDouble"]]
    assert "`fp64`" in subprocess.check_output(command, env=environment, encoding="utf-8")


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
@pytest.mark.parametrize("arguments", [["--help"], ["--version"], ["doctor", "--help"]])
def test_a_closed_pipe_or_a_full_disk_exits_3(arguments):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "cutlt_ncu", *arguments]
    for descriptor in (writer, os.open("/dev/full", os.O_WRONLY)):
        result = subprocess.run(command, stdout=descriptor, stderr=subprocess.PIPE, text=True)
        assert (result.returncode, result.stderr.count("\n")) == (3, 1)
        assert result.stderr.startswith("Error: Cannot write")
        assert subprocess.run(command, stdout=descriptor, stderr=descriptor).returncode == 3
        os.close(descriptor)


def test_ctrl_c_exits_130(monkeypatch):
    monkeypatch.setattr("cutlt_ncu.cli.doctor.check_host", Mock(side_effect=KeyboardInterrupt))
    result = CliRunner().invoke(main, ["doctor"])
    assert (result.exit_code, result.stderr) == (130, "Error: Interrupted.\n")


def test_internal_error_is_not_the_status_of_a_failed_gate(monkeypatch):
    monkeypatch.setattr("cutlt_ncu.cli.doctor.check_host", Mock(side_effect=ZeroDivisionError))
    result = CliRunner().invoke(main, ["doctor"])
    assert result.exit_code == 3 and "ZeroDivisionError" in result.stderr


def test_the_api_raises_its_own_error(tmp_path):
    with pytest.raises(cutlt_ncu.CutltError, match="absent"):
        cutlt_ncu.analyze(tmp_path / "absent")


def list_imported_modules(*args):
    command = [sys.executable, "-X", "importtime", "-m", "cutlt_ncu", *map(str, args)]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    return {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}


SLOW_IMPORTS = {"pandas", "numpy", "cupy", "cuda.tile", "matplotlib", "rich"}


@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_help_imports_no_slow_module(command):
    assert not list_imported_modules(*command.split(), "--help") & (SLOW_IMPORTS | {"jinja2", "ncu_report"})


def test_analyzing_a_report_loads_nothing_that_it_does_not_need(samples):
    assert not list_imported_modules("analyze", samples["sobelDouble"]) & SLOW_IMPORTS


def test_output_never_overwrites_an_input(cli, samples, tmp_path):
    report = shutil.copy(samples["sobelFloat"], tmp_path)
    result = cli("analyze", report, "-o", report)
    assert (result.returncode, "overwrite" in result.stderr) == (2, True)
    assert cli("analyze", report, "-o", tmp_path / "answer.md").stdout == ""
    assert (tmp_path / "answer.md").read_text(encoding="utf-8").startswith("## `Sobel`")
    cli("analyze", report, "-o", tmp_path / "answer.json")
    assert (tmp_path / "answer.json").read_text(encoding="utf-8").startswith("{")


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
def test_markdown_is_formatted_at_a_terminal_and_plain_in_a_pipe(cli):
    parent, child = os.openpty()
    environment = {name: value for name, value in os.environ.items() if name != "NO_COLOR"} | {
        "TERM": "xterm"
    }
    with subprocess.Popen([sys.executable, "-m", "cutlt_ncu", "explain"], stdout=child, env=environment):
        os.close(child)  # so that the read fails, instead of blocking, if the command prints nothing
        terminal_output = os.read(parent, 4096)
    os.close(parent)
    assert b"\x1b[" in terminal_output
    assert cli("explain").stdout.startswith("`cutlt-ncu explain CAUSE`")
