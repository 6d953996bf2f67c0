from dataclasses import fields, replace

import pytest

from cutlt_ncu.errors import InputError
from cutlt_ncu.model.grouping import group_launches
from cutlt_ncu.model.run_record import KernelTotal, LaunchShare, RunRecord
from cutlt_ncu.model.run_record_format import dump_run_record, parse_run_record
from cutlt_ncu.read import load_profile
from cutlt_ncu.render.message import format_message
from tests.read.export_writers import format_raw_csv, make_launch

COMPLETE = RunRecord("complete", launch_count=3)
FULL = RunRecord("failed", 7, 3, 3, True, (KernelTotal("k<1>()", 9, 4.5),), (LaunchShare(0, 9, 4.5),), 2)


@pytest.fixture
def load_run(tmp_path):
    """Return a function that loads a directory with three equal launches and the given record text."""

    def load(text):
        (tmp_path / "run.csv").write_text(format_raw_csv([make_launch()] * 3))
        (tmp_path / "run.run.json").write_text(text)
        return load_profile([tmp_path])

    return load


def test_round_trip_covers_every_field():
    assert all(getattr(FULL, field.name) != field.default for field in fields(RunRecord))
    assert parse_run_record(dump_run_record(FULL)) == FULL


def test_complete_record_is_loaded_without_warnings(load_run, tmp_path):
    profile = load_run(dump_run_record(COMPLETE))
    assert (profile.run_records, profile.warnings) == ({str(tmp_path / "run.csv"): COMPLETE}, ())
    assert profile.files == (str(tmp_path / "run.csv"), str(tmp_path / "run.run.json"))
    assert load_profile(sorted(tmp_path.iterdir())) == profile
    with pytest.raises(InputError, match="no Nsight Compute metrics"):
        load_profile([tmp_path / "run.run.json"])


@pytest.mark.parametrize(
    ("changes", "code", "text"),
    [
        ({"status": "timed_out"}, "run_incomplete", "run timed out, so"),
        ({"status": "interrupted"}, "run_incomplete", "interrupted"),
        ({"status": "failed", "exit_status": 7}, "run_incomplete", "failed with exit status 7"),
        ({"launch_cap": 3}, "launch_cap", "limit of 3 launches"),
        ({"launch_count": 5}, "launch_count_mismatch", "is 3, but its run record states 5"),
    ],
)
def test_incomplete_run_is_a_warning(load_run, changes, code, text):
    profile = load_run(dump_run_record(replace(COMPLETE, **changes)))
    [warning] = profile.warnings
    assert warning.code == f"read.{code}" and text in format_message(warning)
    assert bool(profile.run_records) == (code != "launch_count_mismatch")


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("}", "", "invalid JSON"),
        ('"schema": 1', '"schema": 2', "schema 2"),
        ('"failed"', '"paused"', "unknown status"),
        ('"launch_cap": 3', '"launch_cap": "3"', "launch_cap"),
        ("4.5", "NaN", "out of range"),
    ],
)
def test_invalid_record_is_a_warning(load_run, old, new, reason):
    profile = load_run(dump_run_record(FULL).replace(old, new))
    [warning] = profile.warnings
    assert reason in format_message(warning)
    assert (len(profile.launches), profile.run_records) == (3, {})


def test_launch_with_a_share_is_its_own_group_with_all_metrics(load_run):
    shares = (LaunchShare(0, 5, 1e6), LaunchShare(2, 5, 1e6))
    groups = group_launches(load_run(dump_run_record(replace(COMPLETE, shares=shares))).launches)
    assert [group.median.share for group in groups] == [shares[0], None, shares[1]]
    assert all("sm" in group.median.metrics for group in groups)
