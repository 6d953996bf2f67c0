"""The fast paths of the report reader, each against the path that it replaces."""

import itertools
import os
import re
import shutil
import subprocess
import sys
import tempfile
from dataclasses import replace
from functools import partial

import pytest
from compression import zstd

from cutlt_ncu.errors import InputError, WorkerError
from cutlt_ncu.process import worker
from cutlt_ncu.read import binary, bounded_memory, load_profile, report_parser
from cutlt_ncu.read.bounded_memory import map_in_bounded_memory
from cutlt_ncu.read.detail import ReadDetail, use_read_detail
from cutlt_ncu.read.framing import write_metric_subset

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the fast paths need Linux")


@pytest.fixture(autouse=True)
def allow_fork(monkeypatch):
    monkeypatch.setattr(worker, "can_fork", lambda: True)  # so that the child sees each test's patches
    monkeypatch.setattr(binary, "find_ncu", lambda: None)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1, 2})


@pytest.fixture(scope="module")
def merged_report(samples, tmp_path_factory):
    """Two launches of each sample's kernel."""
    directory = tmp_path_factory.mktemp("merged")
    (inputs := directory / "inputs").mkdir()
    for index, sample in enumerate(2 * sorted(samples.values())):
        shutil.copyfile(sample, inputs / f"{index:02}.ncu-rep")
    tool = sample.parents[2] / "ReportUtils/ReportMergeTool"
    subprocess.run([tool, "-i", inputs, "-o", directory / "merged.ncu-rep", "-r", "concat"], check=True)
    return directory / "merged.ncu-rep"


def load_launches(*paths):
    return [replace(each, file="") for each in load_profile(paths).launches]


def raise_os_error(*_, **__):
    raise OSError(28, "No space left on device")


def test_subset_has_every_launch_and_only_the_named_metrics(merged_report, tmp_path):
    def list_metrics(path):
        import ncu_report

        actions = [action for each in ncu_report.load_report(path) for action in each]
        return [
            (each.name(), each.metric_names(), each["gpu__time_duration.sum"].value()) for each in actions
        ]

    with (subset := tmp_path / "subset.ncu-rep").open("wb") as target:
        assert write_metric_subset(merged_report, target, ["gpu__time_duration.sum"])
    assert subset.stat().st_size < merged_report.stat().st_size / 20
    assert worker.call_isolated(partial(list_metrics, subset)) == [
        (name, ("gpu__time_duration.sum",), duration)
        for name, _, duration in worker.call_isolated(partial(list_metrics, merged_report))
    ]


def test_launches_are_the_same_without_a_temporary_file_or_a_second_core(merged_report, samples, monkeypatch):
    identify = partial(report_parser._identify_from_subset, merged_report, "", 2 * len(samples), False)
    assert worker.call_isolated(identify)
    expected = load_launches(merged_report)
    monkeypatch.setattr(tempfile, "TemporaryFile", raise_os_error)
    monkeypatch.setattr(bounded_memory, "_MAX_PROCESSES", 1)
    assert not worker.call_isolated(identify)
    assert load_launches(merged_report) == expected


def test_values_do_not_depend_on_the_library_of_units(merged_report):
    def read_metrics(with_units):
        count, get_action = report_parser._load_report(merged_report, with_units)
        values = [
            {name: action[name].value() for name in action.metric_names() if name}
            for action in map(get_action, range(count // 2))
        ]
        with open("/proc/self/maps") as maps:  # noqa: PTH123
            return values, "libnvperf_host" in maps.read()

    (values, is_loaded), (expected, _) = (
        worker.call_isolated(partial(read_metrics, x)) for x in (False, True)
    )
    assert values == expected
    assert not is_loaded


def test_selected_metrics_of_many_launches_have_units(merged_report):
    with use_read_detail(ReadDetail((re.compile(r"^dram__bytes_read\.sum$"),))):
        launches = load_launches(merged_report)
    assert {metric.unit for launch in launches for metric in launch.raw_metrics} == {"byte"}


def test_compressed_reports_in_a_directory_are_read_in_one_batch(samples, tmp_path, monkeypatch):
    reports = sorted(samples.values())
    expected = [launch for report in reports for launch in load_launches(report)]
    for index, report in enumerate(reports):
        (tmp_path / f"rank{index}.ncu-repz").write_bytes(zstd.compress(report.read_bytes()))
    monkeypatch.setattr(binary, "parse_report", raise_os_error)  # the path of a single report
    assert load_launches(tmp_path) == expected


def test_a_crash_leaves_no_decompressed_copy(merged_report, tmp_path, monkeypatch):
    (compressed := tmp_path / "report.ncu-repz").write_bytes(zstd.compress(merged_report.read_bytes()))
    (scratch_directory := tmp_path / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(scratch_directory))
    monkeypatch.setattr(tempfile, "tempdir", None)
    monkeypatch.setattr(report_parser, "_read_opcodes", lambda _: os._exit(1))
    monkeypatch.setattr(bounded_memory, "_MAX_PROCESSES", 1)
    with pytest.raises(InputError, match="crashed"):
        load_profile([compressed])
    assert not list(scratch_directory.iterdir())


def test_items_are_divided_once_among_the_cores_and_keep_their_order(monkeypatch):
    monkeypatch.setattr(bounded_memory, "_map_serially", lambda function, items: list(map(function, items)))

    def map_inner(item):
        return item, set(map_in_bounded_memory(lambda _: os.getpid(), range(8)))

    results = worker.call_isolated(partial(map_in_bounded_memory, map_inner, range(11)))
    assert [item for item, _ in results] == list(range(11))
    assert len(set().union(*(process_ids for _, process_ids in results))) == 3


@pytest.mark.parametrize("failing_item", range(3))
def test_an_error_in_any_process_is_raised(failing_item):
    with pytest.raises(WorkerError, match="ZeroDivisionError"):
        worker.call_isolated(partial(map_in_bounded_memory, lambda item: 1 / (item - failing_item), range(6)))


def test_a_launch_without_a_known_cubin_is_probed_before_every_address_is_looked_up(samples, monkeypatch):
    import ncu_report

    def look_up_nothing(*_):
        assert next(call_counter) < 10

    def load_instructions():
        with use_read_detail(ReadDetail(disassemble="always")):
            return load_launches(samples["sobelFloat"])[0].instructions

    expected, call_counter = load_instructions(), itertools.count()
    monkeypatch.setattr(report_parser, "_read_machine_code", lambda *_: {})
    assert load_instructions() == expected
    for method in ("source_info", "sass_by_pc"):
        monkeypatch.setattr(ncu_report.IAction, method, look_up_nothing)
    assert load_instructions() == tuple(each._replace(sass=None, location=None) for each in expected)


def test_a_spawned_batch_reads_the_requested_detail(samples, monkeypatch):
    monkeypatch.setattr(worker, "can_fork", lambda: False)
    monkeypatch.setattr(binary, "call_isolated", raise_os_error)  # the path of a single report
    with use_read_detail(ReadDetail((re.compile(r"^dram__bytes_read\.sum$"),))):
        launches = load_launches(*samples.values())
    assert [len(launch.raw_metrics) for launch in launches] == [1] * len(samples)
