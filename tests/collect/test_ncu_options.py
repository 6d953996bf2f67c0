import re
import subprocess
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cutlt_ncu.collect import ncu_options
from cutlt_ncu.collect.kernel_filter import build_exact_name_regex
from cutlt_ncu.collect.ncu_options import find_option, parse_user_options
from cutlt_ncu.collect.top_plan import TopPlan
from cutlt_ncu.errors import InputError


def build_sample_options(*ncu_args, kernel=None):
    return ncu_options.build_sample_options(parse_user_options(ncu_args), kernel, 64)


@pytest.mark.parametrize(
    "arguments",
    [["-c", "5"], ["-c5"], ["-c 5"], ["--launch-count=5"], ["--launch-count", "5"], ["--launch-c", "5"]],
)
def test_user_option_replaces_default_in_any_spelling(arguments):
    assert [
        option.value for option in build_sample_options(*arguments) if option.name == "--launch-count"
    ] == ["5"]


def test_option_with_common_prefix_replaces_nothing():
    options = build_sample_options("--kernel-name-base", "demangled", "--nvtx", "--section=Occupancy")
    assert all(find_option(options, name) for name in ("--kernel-name", "--kernel-id", "--set"))


@pytest.mark.parametrize("window", ["-s 100", "--nvtx-include=step/", "--profile-from-start off"])
def test_launch_window_removes_invocation_filter_but_keeps_cap(window):
    assert not find_option(build_sample_options(window), "--kernel-id")
    assert find_option(build_sample_options(window), "--launch-count")


@pytest.mark.parametrize(
    "arguments", [["-o", "x"], ["--export=x"], ["--import", "x"], ["full"], ["--set=a", "b"], ["-k 'a"]]
)
def test_bad_ncu_arguments_are_refused(arguments):
    with pytest.raises(InputError):
        parse_user_options(arguments)


SIGNATURES = {
    "gemm": "void ns::gemm<(int)4>(float *)",
    "my_gemm": "my_gemm",
    "add": "void at::vectorized_elementwise_kernel<(int)4, at::AddFunctor<float>>(int, T2)",
    "mul": "void at::vectorized_elementwise_kernel<(int)4, at::MulFunctor<float>>(int, T2)",
    "gemv": "std::enable_if<!T7, void>::type internal::gemvx::kernel<int, (bool)1>(T2)",
    "nccl": "ncclDevKernel_AllReduce_Sum_f32_RING_LL(ncclDevKernelArgsStorage<(unsigned long)4096>)",
    "nvshmem": "void nvshmemi_init_array_kernel<long>(T1 *, int, T1)",
    "barrier": "void barrier_on_stream_kernel_threadgroup<(threadgroup_t)1>(int, int)",
}


@pytest.mark.parametrize(
    ("kernel", "expected"),
    [
        (None, {"gemm", "my_gemm", "add", "mul", "gemv"}),
        ("^kernel$", {"gemv"}),
        ("gemm|Reduce", {"gemm", "my_gemm"}),
        ("^gemm$", {"gemm"}),
        ("^[^v]y_gemm$", {"my_gemm"}),
        ("MulFunctor", {"mul"}),
        ("^MulFunctor", set()),
        ("(?i)^GEMM$|mulfunctor", {"gemm", "mul"}),
        ("^void ns::|^at::vec.*Add", {"gemm", "add"}),
        ("^(?!gemm|my|kernel)", {"add", "mul"}),
        ("^(?!.*elementwise)", {"gemm", "my_gemm", "gemv"}),
    ],
)
def test_kernel_filter_matches_signatures_and_excludes_communication(kernel, expected):
    options = build_sample_options(kernel=kernel)
    pattern = find_option(options, "--kernel-name").value.removeprefix("regex:")
    assert find_option(options, "--kernel-name-base").value == "demangled"
    assert {key for key, signature in SIGNATURES.items() if re.search(pattern, signature)} == expected


@given(st.sets(st.text("ab_.$|(", min_size=1, max_size=4), min_size=2))
def test_exact_name_regex_matches_only_its_names(names):
    other, *chosen = sorted(names)
    assert all(re.search(build_exact_name_regex(chosen), name) for name in chosen)
    assert not re.search(build_exact_name_regex(chosen), other)


def test_timing_run_ignores_launch_limits():
    options = ncu_options.build_timing_options(
        parse_user_options(["-c 3", "--set basic", "-s 9", "--devices 0"])
    )
    assert {option.name for option in options} == {
        *(
            "--metrics",
            "--clock-control",
            "--cache-control",
            "--kernel-name",
            "--kernel-name-base",
            "--devices",
            "--target-processes",
        )
    }


def test_report_path_and_program_are_escaped():
    line = ncu_options.build_command_line(Path("ncu"), (), Path("/100%p/a.ncu-rep"), ["@app", "@file"])
    assert line == ["ncu", "-o", "/100%%p/a.ncu-rep", "./@app", "@file"]


@pytest.mark.parametrize(
    "options",
    [
        build_sample_options(),
        build_sample_options("--set basic", "-c5", "--clock-control=base", "-k", "gemm", "--kernel-id=:::3"),
        build_sample_options(kernel="(?i)^gemm$|^(?!copy)"),
        ncu_options.build_top_options((), TopPlan(("a",), ("a.b", "c$d"), (1, 141), 0, {}, 0), 64),
        ncu_options.build_top_options((), TopPlan(("a",), ("a",), (), 3, {}, 0), 64),
        build_sample_options("--replay-mode=app-range"),
        ncu_options.build_timing_options(()),
        ncu_options.build_profiler_range_options(()),
    ],
)
def test_real_ncu_accepts_the_command_lines(ncu, tmp_path, options):
    line = ncu_options.build_command_line(ncu, options, tmp_path / "a.ncu-rep", ["true"])
    result = subprocess.run(line, capture_output=True, text=True)
    assert re.search(
        "failed to connect to the CUDA driver|No (kernels|ranges) were profiled",
        result.stdout + result.stderr,
    )
