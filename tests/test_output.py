"""`-o` replaces only an empty file or an earlier answer, atomically, and never an input."""

import errno
import os
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from cutlt_ncu.cli import main
from tests.comparison.profiles import write_csv

COMPARE = ("compare", "profile.csv", "profile.csv")
FAILING_GATE = ("compare", "profile.csv", "slower.csv", "--fail-if-slower=5")


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for path, microseconds in (("profile.csv", 80), ("slower.csv", 160), ("ranks/rank0.csv", 80)):
        write_csv(Path(path), [("scan(float *)", microseconds)])


def invoke(*arguments):
    return CliRunner().invoke(main, arguments, catch_exceptions=False)


def run_process(*arguments, **streams):
    command = [sys.executable, "-m", "cutlt_ncu", *arguments]
    return subprocess.run(command, **{"stderr": subprocess.PIPE} | streams, text=True, check=False)


@pytest.mark.parametrize("output_format", ["markdown", "json", "html"])
def test_empty_file_and_earlier_answer_are_replaced(output_format):
    path = Path("answer")
    path.touch(0o600)
    assert invoke(*COMPARE, "-o", "answer", "--format", output_format).exit_code == 0
    assert invoke("compare", "profile.csv", "slower.csv", "-o", "answer").exit_code == 0
    assert path.read_text().startswith("# Total: 2.00× slower")
    assert path.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("content", ["# Notes\n", '{"schema": 1}', "<!doctype html><p>", "import os\n", "\0"])
def test_other_file_needs_force(content):
    path = Path("notes.md")
    path.write_text(content)
    result = invoke(*COMPARE, "-o", "notes.md")
    assert (result.exit_code, path.read_text()) == (2, content)
    assert "--force" in result.stderr
    assert invoke(*COMPARE, "-o", "notes.md", "--force").exit_code == 0
    assert path.read_text().startswith("# Total")


@pytest.mark.parametrize("template", ["{}Measured on Tuesday.\n", "# Notes\n\n{}"])
def test_answer_with_added_text_needs_force(template):
    invoke(*COMPARE, "-o", "answer.md")
    Path("answer.md").write_text(template.format(Path("answer.md").read_text()))
    assert invoke(*COMPARE, "-o", "answer.md").exit_code == 2


@pytest.mark.parametrize("command", [("analyze",), ("compare", "profile.csv")])
@pytest.mark.parametrize("source", ["ranks/rank0.csv", "ranks", "ranks/*.csv"])
@pytest.mark.parametrize("destination", ["ranks/rank0.csv", "symbolic", "hard"])
def test_input_is_not_replaced_even_with_force(command, source, destination):
    path = Path("ranks/rank0.csv")
    content = path.read_text()
    Path("symbolic").symlink_to(path)
    Path("hard").hardlink_to(path)
    result = invoke(*command, source, "-o", destination, "--force")
    assert (result.exit_code, path.read_text()) == (2, content)


@pytest.mark.parametrize("command", [("analyze",), ("compare", "slower.csv")])
def test_file_on_standard_input_is_not_replaced_even_with_force(command):
    content = Path("profile.csv").read_text()
    with Path("profile.csv").open() as file:
        result = run_process(*command, "-", "-o", "profile.csv", "--force", stdin=file)
    assert (result.returncode, Path("profile.csv").read_text()) == (2, content)
    assert "overwrite the input" in result.stderr


def test_json_baseline_is_not_replaced_by_its_comparison():
    invoke("analyze", "profile.csv", "-o", "baseline.json")
    content = Path("baseline.json").read_text()
    result = invoke("compare", "baseline.json", "slower.csv", "-o", "baseline.json")
    assert (result.exit_code, Path("baseline.json").read_text()) == (2, content)


def test_symbolic_link_is_followed():
    Path("link.md").symlink_to("target.md")
    assert invoke(*COMPARE, "-o", "link.md").exit_code == 0
    assert Path("link.md").is_symlink()
    Path("target.md").write_text("notes")
    assert invoke(*COMPARE, "-o", "link.md").exit_code == 2


def test_failed_write_keeps_the_earlier_answer(monkeypatch):
    def raise_disk_full(_descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    invoke(*COMPARE, "-o", "answer.md")
    content, files = Path("answer.md").read_text(), sorted(Path().iterdir())
    monkeypatch.setattr(os, "fsync", raise_disk_full)
    result = invoke(*FAILING_GATE, "-o", "answer.md")
    assert (result.exit_code, Path("answer.md").read_text(), sorted(Path().iterdir())) == (3, content, files)
    assert "No space left" in result.stderr


def test_missing_directory_is_a_usage_error():
    result = invoke(*COMPARE, "-o", "missing/answer.md")
    assert result.exit_code == 2
    assert "missing/answer.md" in result.stderr


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.parametrize("options", [(), ("-o", "/dev/full")])
def test_full_device_is_a_host_error(options):
    with Path("/dev/full").open("w") as device:
        result = run_process(*COMPARE, *options, stdout=device)
    assert (result.returncode, len(result.stderr.splitlines())) == (3, 1)
    assert "No space left" in result.stderr


@pytest.mark.parametrize("streams", [("stdout",), ("stdout", "stderr")])
def test_closed_pipe_is_a_host_error(streams):
    read_descriptor, write_descriptor = os.pipe()
    os.close(read_descriptor)
    result = run_process(*COMPARE, **dict.fromkeys(streams, write_descriptor))
    os.close(write_descriptor)
    assert result.returncode == 3
    assert result.stderr in (None, "Error: Cannot write to standard output: Broken pipe.\n")


def test_dev_stdout_appends_to_a_redirected_file():
    path = Path("summary.md")
    path.write_text("Earlier step\n")
    with path.open("a") as file:
        assert run_process(*COMPARE, "-o", "/dev/stdout", stdout=file).returncode == 0
    assert path.read_text().startswith("Earlier step\n# Total")
