"""Each kind of program gets its class and its first finding, in both formats."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

import cutlt_ncu
from cutlt_ncu.collect.kernel_filter import build_signature_regex
from cutlt_ncu.model.kernel_name import match_signatures
from cutlt_ncu.timeline.events import build_table
from cutlt_ncu.timeline.intervals import IntervalSet
from tests.timeline.generator import MS, NCCL, US, Program, build_loop, run_model


def launch_tiny_kernels(program):
    for _ in range(10):
        program.launch("add(float *)", 2 * US)
        program.compute_on_host(15 * US)


def wait_for_data_loader(program):
    with program.annotate("DataLoader"):
        program.compute_on_host(20 * MS)
    run_model(program)
    program.synchronize()


def read_item(program):
    program.launch("loss(float *)", 60 * US)
    program.copy("DtoH", 4, US, pageable=True)
    program.compute_on_host(70 * US)


def copy_pageable(program):
    program.copy("HtoD", 10**8, 12 * MS, pageable=True)
    run_model(program)


def copy_pinned(program):
    program.copy("HtoD", 10**8, 8 * MS)
    run_model(program)


def prefetch(program):
    program.copy("HtoD", 10**8, 4 * MS, stream=1)
    run_model(program)


def reduce_exposed(program):
    run_model(program)
    program.launch(NCCL, 9 * MS, blocks=8)


def reduce_overlapped(program):
    run_model(program)
    program.launch(NCCL, 4 * MS, blocks=8, stream=1)


def run_stages(program):
    for device in range(2):
        run_model(program, device=device)
        program.synchronize()


def run_replicas(program):
    for device in range(2):
        run_model(program, device=device)


def launch_concurrent_grids(program):
    for stream in range(4):
        program.launch("scan(float *)", MS, blocks=25, stream=stream)


@pytest.mark.parametrize("writer", ["write_sqlite", "write_pytorch"])
@pytest.mark.parametrize(
    ("step", "bottleneck", "cause"),
    [
        (run_model, "KERNEL_BOUND", None),
        (launch_tiny_kernels, "LAUNCH_BOUND", "launch_overhead"),
        (wait_for_data_loader, "HOST_BOUND", "gpu_starvation"),
        (read_item, "HOST_BOUND", "synchronization"),
        (copy_pageable, "TRANSFER_BOUND", "pageable_copies"),
        (copy_pinned, "TRANSFER_BOUND", "repeated_copies"),
        (prefetch, "KERNEL_BOUND", None),
        (reduce_exposed, "COMMUNICATION_BOUND", "exposed_communication"),
        (reduce_overlapped, "KERNEL_BOUND", None),
        (run_stages, "KERNEL_BOUND", "device_imbalance"),
        (run_replicas, "KERNEL_BOUND", None),
        (lambda program: program.launch("scan(float *)", MS, blocks=10), "KERNEL_BOUND", "small_grid"),
        (launch_concurrent_grids, "KERNEL_BOUND", None),
    ],
)
def test_class_and_first_finding(tmp_path, writer, step, bottleneck, cause):
    timeline = cutlt_ncu.analyze(getattr(build_loop(step), writer)(tmp_path / "timeline")).timeline
    assert (timeline.bottleneck, next((f.cause for f in timeline.findings), None)) == (bottleneck, cause)
    assert not any(device.startup_ns for device in timeline.devices if step is not run_stages)


@pytest.mark.parametrize(
    ("step", "bottleneck"),
    [(run_model, "KERNEL_BOUND"), (launch_tiny_kernels, "LAUNCH_BOUND"), (copy_pageable, "TRANSFER_BOUND")],
)
def test_startup_and_teardown_do_not_change_the_class(tmp_path, step, bottleneck):
    program = Program()
    for _ in range(5):
        program.copy("HtoD", 10**9, 200 * MS, pageable=True)
        program.launch("fill(float *)", 5 * US)
        program.compute_on_host(400 * MS)
    build_loop(step, program=program).synchronize()
    program.compute_on_host(5000 * MS)
    program.launch("checksum(float *)", 5 * US)
    timeline = cutlt_ncu.analyze(program.write_sqlite(tmp_path / "a")).timeline
    assert timeline.bottleneck == bottleneck
    assert timeline.devices[0].startup_ns == pytest.approx(3000 * MS, rel=0.01)
    assert timeline.devices[0].teardown_ns == pytest.approx(5000 * MS, rel=0.01)
    assert timeline.findings[-1].cause == "startup"


def test_single_upload_and_kernel_is_transfer_bound(tmp_path):
    timeline = cutlt_ncu.analyze(build_loop(copy_pinned, 1).write_sqlite(tmp_path / "a")).timeline
    assert (timeline.bottleneck, timeline.findings[0].cause) == ("TRANSFER_BOUND", "exposed_copies")
    assert timeline.findings[0].speedup == pytest.approx(3, rel=0.01)


def test_untraced_graphs_are_busy_time(tmp_path):
    analysis = cutlt_ncu.analyze(build_loop(lambda p: p.launch_graph(MS)).write_sqlite(tmp_path / "a"))
    assert (analysis.timeline.bottleneck, analysis.timeline.kernel_launches) == ("KERNEL_BOUND", 0)
    assert "--cuda-graph-trace=node" in analysis.warnings[0] and analysis.timeline.top_kernel is None


def test_device_with_only_a_context_is_listed_but_not_classified(tmp_path):
    program = Program()
    program.launch("fill(float *)", 2 * US, device=1)
    build_loop(run_model, program=program).synchronize()
    program.compute_on_host(500 * MS)
    program.launch("fill(float *)", 2 * US, device=1)
    timeline = cutlt_ncu.analyze(program.write_sqlite(tmp_path / "a")).timeline
    assert (timeline.bottleneck, [device.id for device in timeline.devices]) == ("KERNEL_BOUND", [0, 1])


@pytest.mark.parametrize("writer", ["write_sqlite", "write_pytorch"])
def test_ranges_name_the_launcher_and_the_stall(tmp_path, writer):
    timeline = cutlt_ncu.analyze(getattr(build_loop(wait_for_data_loader), writer)(tmp_path / "a")).timeline
    assert [(kernel.name, kernel.launched_by) for kernel in timeline.kernels] == [
        ("gemm", "forward"),
        ("relu", None),
    ]
    assert "`DataLoader`" in timeline.findings[0].detail
    assert timeline.findings[0].speedup == pytest.approx(5.84, rel=0.01)


SIGNATURES = [
    "void at::map_kernel<(int)4, at::BinaryFunctor<float, at::MulFunctor<float>>>(int, T2)",
    "void at::map_kernel<(int)4, at::BinaryFunctor<float, at::AddFunctor<float>>>(int, T2)",
    "void map_kernel_v2(float *)",
    "std::enable_if<!T2, void>::type internal::gemv::kernel<int, (bool)0, GemvParameters>(T3)",
    "odd$name'; rm -rf",
]


@pytest.mark.parametrize("expected", SIGNATURES)
def test_profile_arguments_select_the_top_kernel(tmp_path, expected):
    program = Program()
    program.launch(NCCL, 9 * MS)
    for signature in SIGNATURES:
        program.launch(signature, 2 * MS if signature == expected else MS)
    option, pattern = cutlt_ncu.analyze(program.write_sqlite(tmp_path / "a")).timeline.profile_arguments
    assert option == "--kernel"
    assert list(filter(re.compile(build_signature_regex(pattern)).search, SIGNATURES)) == [expected]


def test_signatures_match_across_demanglers():
    gnu = (
        "void at::(anonymous namespace)::map<4, true, 2ul, f(at::It&)::{lambda(float)#1}>(int, float const*)"
    )
    ncu = "void at::<unnamed>::map<(int)4, (bool)1, (unsigned long)2, f(at::It &)::[lambda(float) (instance 1)]>(int, T2)"  # noqa: E501
    other = ncu.replace("(int)4", "(int)8")
    assert match_signatures([gnu, "scan<1>(int)", "sort(int)"], [other, ncu, "scan<2>(int)", "sort"]) == {
        gnu: ncu,
        "sort(int)": "sort",
    }


@given(st.lists(st.tuples(st.integers(0, 60), st.integers(0, 9))), st.integers(0, 70), st.integers(0, 70))
def test_interval_union_equals_the_set_of_points(intervals, start, length):
    union = IntervalSet.merge(build_table([(s, s + n) for s, n in intervals], 2))
    points = {point for s, n in intervals for point in range(s, s + n)}
    expected = len(points & set(range(start, start + length)))
    assert union.total_ns == len(points)
    assert union.measure_overlap([start], [start + length])[0] == expected
    assert union.clip(start, start + length).total_ns == expected


def test_a_generic_name_does_not_select_namesakes_outside_the_timeline(tmp_path):
    program = Program()
    program.launch("void internal::gemv::kernel<int, (bool)0, GemvParameters<float>>(T3)", MS)
    _, pattern = cutlt_ncu.analyze(program.write_sqlite(tmp_path / "a")).timeline.profile_arguments
    simplified = "void internal::kernel<int, 0, GemvParameters<float>>(T3)"
    signatures = [simplified, "kernel(float *)", "void fft::kernel<int, 0>(T1)"]
    assert list(filter(re.compile(build_signature_regex(pattern)).search, signatures)) == [simplified]
