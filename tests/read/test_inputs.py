"""Files, directories, filters, size limits, and inputs that are not profiles."""

import io
import random
import subprocess
import sys

import pytest

from cutlt_ncu.errors import InputError
from cutlt_ncu.read import input_file, load_profile
from cutlt_ncu.render.message import format_message
from cutlt_ncu.toolchain.ncu_log import explain_failure
from tests.read import export_writers
from tests.read.export_writers import make_launch

THREE_LAUNCHES_TEXT = export_writers.format_text(
    [make_launch("a(int)", "3"), make_launch("ns::b(float)", "1"), make_launch("a(int)", "2")]
)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"\n \n", "whitespace"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 5\n", "Git LFS pointer"),
        (b"NVIDIA Tegra Profiler Report 2025@1" + bytes(99), "Nsight Systems"),
        (b"NVR\0\2\0\0\0\x08\x07\x91\0\0\0\x08", "truncated"),
        (b"\x1f\x8b\x08\0", "truncated"),
        (b"PK\x03\x04", "archive"),
        (random.Random(1).randbytes(5000), "binary data"),
        (random.Random(2).randbytes(64), "binary data"),
        (b"a,b\n1,2\n", "no Nsight Compute metrics"),
        (b'"ID","Kernel Name","Metric Name","Metric Value"\n', "no complete row"),
        (b"==PROF== Report: /runs/a.ncu-rep\n", "/runs/a.ncu-rep"),
        (b'==PROF== Profiling "a" - 0: 0%', "truncated after 1 launches"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_non_profile_input_names_the_cause(load_content, content, cause):
    with pytest.raises(InputError, match=cause):
        load_content(content)


def test_missing_file_raises(tmp_path):
    with pytest.raises(InputError, match="No such file"):
        load_profile([tmp_path / "nothing"])


@pytest.mark.parametrize(
    ("log", "cause"),
    [
        ("==ERROR== ERR_NVGPUCTRPERM - no\n==WARNING== No kernels were profiled.", "permission"),
        ("==ERROR== Cuda driver is not compatible with Nsight Compute.", "not compatible"),
        ("==ERROR== Unknown Error on device 0.", "Unknown Error"),
        ("==ERROR== Nsight Compute failed to connect to the CUDA driver", "no GPU"),
        ("==ERROR== LaunchFailed\n==ERROR== The application returned an error code (9).", "LaunchFailed"),
        ("ModuleNotFoundError: torch\n==ERROR== The application returned an error code (1).", "environment"),
        ("KeyError: 3\n==ERROR== The application returned an error code (7).", "code 7 (`KeyError: 3`)"),
        ("==WARNING== No kernels were profiled.", "No kernels"),
        ('==PROF== Profiling "ncclDevKernel_AllReduce" - 3: 0%', "NCCL"),
        ("==ERROR== Something new.", "Something new"),
    ],
)
def test_failed_run_has_cause_and_next_step(log, cause):
    first, next_step = explain_failure(log).split("\n")
    assert cause in first and next_step


def test_successful_run_has_no_explanation():
    assert explain_failure("ImportError: optional\n==PROF== Disconnected from process 1\n") is None


def test_only_the_median_launch_is_read_in_full(load_content):
    assert [len(each.metrics) > 1 for each in load_content(THREE_LAUNCHES_TEXT).launches] == [
        True,
        True,
        False,
    ]


def test_kernel_and_launch_filters(load_content):
    assert [each.index for each in load_content(THREE_LAUNCHES_TEXT, kernel="^a$").launches] == [0, 2]
    assert [each.index for each in load_content(THREE_LAUNCHES_TEXT, kernel="ns::").launches] == [1]
    [launch] = load_content(THREE_LAUNCHES_TEXT, launch=2).launches
    assert launch.metrics["sm"] == 41.25


@pytest.mark.parametrize("options", [{"kernel": "c$"}, {"launch": 3}, {"kernel": "b", "launch": 0}])
def test_unmatched_filter_lists_available_kernels(load_content, options):
    with pytest.raises(InputError, match=r"(?s)from 0 to 2.*`a`: 2.*`b`: 1"):
        load_content(THREE_LAUNCHES_TEXT, **options)


def test_invalid_regex(load_content):
    with pytest.raises(InputError, match="not a regular expression"):
        load_content(THREE_LAUNCHES_TEXT, kernel="a(")


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(THREE_LAUNCHES_TEXT.encode())))
    profile = load_profile(["-"])
    assert (len(profile.launches), profile.files) == (3, ("/dev/stdin",))


def test_directory_is_sorted_naturally_and_deduplicated(tmp_path):
    for name in ("rank10.txt", "rank2.txt"):
        (tmp_path / name).write_text(export_writers.format_text([make_launch()]))
    (tmp_path / "notes.md").write_text("Nothing here.")
    (tmp_path / "rank3.ncu-rep").touch()
    calls = []
    profile = load_profile([tmp_path, tmp_path / "rank2.txt"], meanwhile=lambda: calls.append(1))
    assert [each.file for each in profile.launches] == [str(tmp_path / f"rank{n}.txt") for n in (2, 10)]
    assert "rank3.ncu-rep`: file is empty" in format_message(*profile.warnings)
    assert profile.files == tuple(
        str(tmp_path / name) for name in ("rank2.txt", "rank10.txt", "rank3.ncu-rep")
    )
    assert calls == [1]


@pytest.mark.parametrize(
    "content", ["", '"ID","Kernel Name","Metric Name","Metric Value"\n', "==ERROR== LaunchFailed\n"]
)
def test_damaged_export_in_a_directory_is_a_warning(tmp_path, content):
    (tmp_path / "rank0.csv").write_text(export_writers.format_raw_csv([make_launch()]))
    (tmp_path / "rank1.csv").write_text(content)
    assert [warning.code for warning in load_profile([tmp_path]).warnings] == ["read.skipped_file"]


def test_export_is_readable_with_eager_imports_and_no_ncu_report(tmp_path):
    (path := tmp_path / "page").write_text(THREE_LAUNCHES_TEXT)
    script = (
        "import sys; sys.modules['ncu_report'] = None; sys.set_lazy_imports_filter(lambda *_: False); "
        "import cutlt_ncu.read as r; "
        "print(len(r.load_profile(sys.argv[1:]).launches), 'pandas' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script, path], text=True) == "3 True\n"


def test_directory_without_reports(tmp_path):
    (tmp_path / "notes.md").write_text("Nothing here.")
    with pytest.raises(InputError, match="contains no ncu reports"):
        load_profile([tmp_path])


@pytest.mark.parametrize(
    ("head", "limit"),
    [(b"text\n" * 1000, input_file.MAX_TEXT_BYTES), (b"NVR\0", input_file.MAX_REPORT_BYTES)],
    ids=type,
)
def test_file_over_the_size_limit_is_rejected(tmp_path, head, limit):
    with (path := tmp_path / "large.ncu-rep").open("wb") as sparse:
        sparse.write(head)
        sparse.truncate(limit + 1)
    with pytest.raises(InputError, match=r"(?s)too large.*ncu --import"):
        load_profile([path])


def test_text_imports_neither_pandas_nor_ncu_report(tmp_path):
    (path := tmp_path / "page").write_text(THREE_LAUNCHES_TEXT)
    script = "import sys, cutlt_ncu.read as r; r.load_profile(sys.argv[1:]); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script, path], text=True).split()
    assert "cutlt_ncu.read.text_export" in loaded
    assert not {"pandas", "numpy", "ncu_report"} & set(loaded)
