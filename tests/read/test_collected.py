"""The join of a report and its CSV export, on reports merged from ncu's samples."""

import shutil
import subprocess
from dataclasses import replace

import pytest

from cutlt_ncu.errors import InputError
from cutlt_ncu.read import load_collected_profile, load_profile
from cutlt_ncu.render.message import format_message
from cutlt_ncu.toolchain.ncu_export import export_csv


@pytest.fixture(scope="module")
def merged_directory(ncu, samples, tmp_path_factory):
    """A report with launches from processes X, Y, X, and its export."""
    inputs, directory = tmp_path_factory.mktemp("inputs"), tmp_path_factory.mktemp("merged")
    for index in range(3):
        (inputs / f"{index}.ncu-rep").touch()
    # The tool merges in directory order, which is not sorted.
    for path, name in zip(inputs.iterdir(), ["addConstDouble", "sobelFloat", "addConstDouble"], strict=True):
        shutil.copyfile(samples[name], path)
    tool = samples["sobelFloat"].parents[2] / "ReportUtils/ReportMergeTool"
    subprocess.run([tool, "-i", inputs, "-o", directory / "run.ncu-rep", "-r", "concat"], check=True)
    export_csv(ncu, directory / "run.ncu-rep", directory / "run.csv")
    return directory


@pytest.fixture
def run_files(merged_directory, tmp_path):
    shutil.copytree(merged_directory, tmp_path, dirs_exist_ok=True)
    return tmp_path / "run.csv", tmp_path / "run.ncu-rep"


def test_interleaved_processes_give_the_launches_of_the_report(run_files):
    csv, report = run_files
    expected = load_profile([report]).launches
    process_ids = [launch.process_id for launch in expected]
    assert process_ids[0] == process_ids[2] != process_ids[1]
    exported_ids = [launch.process_id for launch in load_profile([csv]).launches]
    assert exported_ids != process_ids and sorted(exported_ids) == sorted(process_ids)
    profile = load_collected_profile(csv, report)
    assert (profile.launches, profile.notes, profile.warnings) == (expected, (), ())


def test_metrics_come_from_the_export(run_files):
    csv, report = run_files
    count = load_profile([report], launch=1).launches[0].metrics["instructions"]
    csv.write_text(csv.read_text().replace(f'"{count:.0f}"', '"999"'))
    launches = load_collected_profile(csv, report).launches
    assert [launch.index for launch in launches if launch.metrics.get("instructions") == 999] == [1]


@pytest.mark.parametrize("field", ["name", "grid", "block", "duration", "process_id", "content"])
def test_mismatched_export_is_ignored_with_a_note(run_files, field):
    csv, report = run_files
    expected = load_profile([report]).launches
    launch, text = expected[1], csv.read_text()
    old, new = {
        "duration": (f'"{launch.metrics["duration"]:.0f}"', '"7"'),
        "content": (text, ""),
    }.get(field) or (str(getattr(launch, field)), "(7, 7, 7)" if field in ("grid", "block") else "7")
    csv.write_text(text.replace(old, new))
    profile = load_collected_profile(csv, report)
    assert profile.launches == expected
    assert "does not match" in format_message(*profile.notes)


def test_export_is_used_if_the_report_is_unreadable(run_files):
    csv, report = run_files
    report.write_bytes(b"")
    profile = load_collected_profile(csv, report)
    assert profile.launches == tuple(replace(each, file=str(report)) for each in load_profile([csv]).launches)
    assert "no source lines" in format_message(*profile.notes)
    csv.write_text("")
    with pytest.raises(InputError, match="neither"):
        load_collected_profile(csv, report)


def test_directory_without_run_records_is_complete(run_files, tmp_path):
    """Version 0.1.0 saved a report, its export and the answer, but no run record."""
    (tmp_path / "run.md").write_text("# Diagnosis\n")
    (tmp_path / "run-2.md").touch()
    profile = load_profile([tmp_path])
    assert replace(profile, notes=()) == load_profile([run_files[1]])
    assert (len(profile.launches), profile.warnings, profile.run_records) == (3, (), {})
