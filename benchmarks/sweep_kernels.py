#!/usr/bin/env python3
"""Verify and time the search spaces of the bundled kernels beside their baselines, to choose the defaults.

Needs a GPU and PyTorch. Workers compile in parallel and use the GPU one at a time, so a hang or a fault
affects one configuration. Each result is appended to OUTPUT as a line of JSON, in order of priority.
"""

from __future__ import annotations

import json
import math
import os
import queue
import statistics
import threading
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from importlib import import_module
from pathlib import Path
from typing import Any, TextIO

import click
import cuda.tile as ct
import numpy as np

from cutlt_kernels.spec import DTYPES, ArraySpec, Config, create_baseline
from cutlt_ncu.bundle.requests import CaseRequest, find_kernels, format_config
from cutlt_ncu.errors import CutltError
from cutlt_ncu.harness.gpu import translate_gpu_errors
from cutlt_ncu.process.worker import Worker

CONFIGS_PER_TASK = 6
COMPILE_TIMEOUT_SECONDS = 12
GPU_TIMEOUT_SECONDS = 10
SETUP_TIMEOUT_SECONDS = 60
FLUSH_BYTES = 2**28
HOST_LEAD_CYCLES = 4_000_000  # the GPU spins this long, so that the host enqueues ahead of it

# KERNEL:VARIANT:SHAPE:DTYPE. The other kernels follow at their default shapes, and then EXTRA_PROBLEMS.
PRIORITY_PROBLEMS = """
    matmul::4096x4096x4096:bf16 matmul::8192x8192x8192:bf16 attention:::bf16 attention:causal::bf16
    softmax rmsnorm vector_add saxpy transpose reduce_sum gemv index_select upsample_nearest tile_ops conv2d
    matmul_epilogue matmul_grouped linear_attention
"""
EXTRA_PROBLEMS = """
    attention::4x32x2048x64:bf16 matmul::2048x2048x2048:bf16 matmul::4096x4096x4096:f8e4m3
    softmax::65536x1024 softmax::4096x16384 rmsnorm::65536x1024 rmsnorm::8192x8192
    conv2d::64x28x28x128x128x3x3
    attention:causal:4x32x2048x64:bf16 matmul::1024x1024x1024:bf16 matmul::8192x14336x4096:bf16
    matmul::4096x4096x4096:tf32 matmul::4096x4096x4096:i8 transpose:::f16 softmax::2048x32768
    linear_attention::8x32x2048x128 conv2d::64x14x14x512x512x3x3
"""


class SweepSession:
    """The state of one worker process: the arrays of one problem, and its compiled configurations."""

    @translate_gpu_errors()
    def __init__(self) -> None:
        torch = self.torch = import_module("torch")
        self.properties = torch.cuda.get_device_properties(0)
        self.flush_buffer = torch.empty(FLUSH_BYTES, dtype=torch.uint8, device="cuda")
        square = torch.randn(256, 256, device="cuda")
        (square @ square).abs().max().item()  # loads cuBLAS before any worker times
        self.request: CaseRequest | None = None
        self.workloads: dict[str, Callable[[], object]] = {}

    def describe_device(self) -> tuple[str, str]:
        return self.properties.name, f"sm_{self.properties.major}{self.properties.minor}"

    @translate_gpu_errors()
    def load_problem(self, request: CaseRequest) -> None:
        """The reference is PyTorch in float32, because the host's float64 one takes too long."""
        if request == self.request:
            return
        torch, self.request, self.workloads = self.torch, request, {}
        case = self.case = request.create_case(arch=self.describe_device()[1])
        self.inputs = {name: self._generate_input(name, spec) for name, spec in case.inputs.items()}
        self.outputs = [self._allocate(spec) for spec in case.outputs.values()]
        widened = {name: x.float() if x.is_floating_point() else x for name, x in self.inputs.items()}
        reference = create_baseline(case, "torch", torch, widened)
        torch.backends.cudnn.benchmark = False
        expected = reference()
        self.expected = expected if isinstance(expected, tuple) else (expected,)
        torch.cuda.synchronize()

    @translate_gpu_errors()
    def compile_config(self, name: str, config: Config) -> None:
        arrays, sm_count = [*self.inputs.values(), *self.outputs], self.properties.multi_processor_count
        launches = self.case.apply_config(config).bind_launches(arrays, self._allocate, sm_count)
        stream = self.torch.cuda.current_stream().cuda_stream
        for launch in launches:
            try:
                with ct.compiler_timeout(COMPILE_TIMEOUT_SECONDS):
                    ct.launch(stream, (0,), launch.kernel, launch.arguments)
            except RuntimeError as error:  # the driver rejects the empty grid, after cuTile has compiled
                if "Failed to launch" not in str(error):
                    raise
        self.workloads[name] = lambda: [ct.launch(stream, x.grid, x.kernel, x.arguments) for x in launches]

    @translate_gpu_errors()
    def measure_config(self, name: str) -> dict[str, Any]:
        for output in self.outputs:
            output.view(self.torch.uint8).fill_(0xFF)
        self.workloads[name]()
        errors = []
        for actual, expected, spec in zip(
            self.outputs, self.expected, self.case.outputs.values(), strict=True
        ):
            scale = expected.double().square().mean(-1, keepdim=True)
            scale = expected.abs() + scale.clamp(min=scale.mean()).sqrt().float() + 1e-30
            error = ((actual - expected).abs() / scale).nan_to_num(math.inf).max().item()
            errors.append(error / (DTYPES[spec.dtype].tolerance or 1e-30))
        return {"error_ratio": max(errors), "us": self.time_workloads([name], 9)[name]}

    @translate_gpu_errors()
    def prepare_baseline(self, name: str) -> None:
        baseline = create_baseline(self.case, name.removesuffix("-compile"), self.torch, self.inputs)
        if name == "torch-compile":
            self.torch.compiler.reset()
            baseline = replace(baseline, function=self.torch.compile(baseline.function, dynamic=False))
        baseline()
        self.torch.cuda.synchronize()
        self.workloads[name] = baseline

    @translate_gpu_errors()
    def measure_copy_gbps(self) -> float:
        source, target = (self._allocate(ArraySpec((2**28,), "f32")).normal_() for _ in range(2))
        self.workloads["copy"] = lambda: target.copy_(source)
        return float(2 * source.nbytes / self.time_workloads(["copy"], 15)["copy"] / 1e3)

    @translate_gpu_errors()
    def time_workloads(self, names: Sequence[str], sample_count: int) -> dict[str, float]:
        """Return interleaved median times in µs, with a cold L2."""
        cuda = self.torch.cuda
        events = {
            name: [[cuda.Event(enable_timing=True) for _ in range(2)] for _ in range(sample_count + 1)]
            for name in names
            if name in self.workloads
        }
        cuda._sleep(HOST_LEAD_CYCLES)
        for index in range(sample_count + 1):
            for name, pairs in events.items():
                self.flush_buffer.zero_()
                pairs[index][0].record()
                self.workloads[name]()
                pairs[index][1].record()
        cuda.synchronize()
        return {
            name: round(1e3 * statistics.median(start.elapsed_time(end) for start, end in pairs[1:]), 2)
            for name, pairs in events.items()
        }

    def _allocate(self, spec: ArraySpec) -> Any:
        dtype = getattr(self.torch, spec.storage)
        return self.torch.empty_strided(spec.shape, spec.strides, dtype=dtype, device="cuda")

    def _generate_input(self, name: str, spec: ArraySpec) -> Any:
        torch, fill = self.torch, self.case.kernel.inputs[name].fill
        if fill:
            values = torch.from_numpy(np.ascontiguousarray(fill(np.random.default_rng(0), self.case)))
        elif spec.dtype in ("i8", "u8", "i32"):
            values = torch.randint(0, 128, spec.shape, device="cuda")
        else:
            values = torch.randn(spec.shape, device="cuda").half()
        return self._allocate(spec).copy_(values.to("cuda"))


@dataclass
class Sweep:
    """The parent's side. Each thread drives one worker, and holds `gpu_lock` while that uses the GPU."""

    output: TextIO
    deadline: float
    gpu_lock: threading.Lock = field(default_factory=threading.Lock)
    result_lock: threading.RLock = field(default_factory=threading.RLock)
    tasks: queue.SimpleQueue[tuple[CaseRequest, Sequence[Config]]] = field(default_factory=queue.SimpleQueue)
    pending_tasks: Counter[CaseRequest] = field(default_factory=Counter)
    rows: list[dict[str, Any]] = field(default_factory=list)

    def record_row(self, **row: object) -> None:
        with self.result_lock:
            self.rows.append(row)
            print(json.dumps(row), file=self.output, flush=True)

    def call_worker(
        self, worker: Worker[SweepSession], function: Callable[..., Any], *arguments: object, timed: bool
    ) -> Any:
        def get_timeout(seconds: float) -> float:
            if (remaining_seconds := self.deadline - time.monotonic()) <= 0:
                raise TimeoutError
            return min(seconds, remaining_seconds)

        worker.start(get_timeout(SETUP_TIMEOUT_SECONDS))
        if not timed:
            return worker.call(function, *arguments, timeout_seconds=get_timeout(SETUP_TIMEOUT_SECONDS))
        with self.gpu_lock:
            try:
                return worker.call(function, *arguments, timeout_seconds=get_timeout(GPU_TIMEOUT_SECONDS))
            except CutltError:
                worker.close()  # a fault invalidates the CUDA context
                raise

    def run_tasks(self, worker: Worker[SweepSession]) -> None:
        with worker, suppress(queue.Empty, TimeoutError):
            while True:
                request, configs = self.tasks.get_nowait()
                for config in configs:
                    self.record_row(
                        case=str(request), config=config, **self._measure(worker, request, config)
                    )
                with self.result_lock:
                    self.pending_tasks[request] -= 1
                    is_last_task = not self.pending_tasks[request]
                if is_last_task:
                    try:
                        self._compare_with_baselines(worker, request)
                    except CutltError as error:
                        self.record_row(case=str(request), failure=str(error)[:400])

    def _measure(self, worker: Worker[SweepSession], request: CaseRequest, config: Config) -> dict[str, Any]:
        name = format_config(config)
        try:
            self.call_worker(worker, SweepSession.load_problem, request, timed=True)
            self.call_worker(worker, SweepSession.compile_config, name, config, timed=False)
            return dict(self.call_worker(worker, SweepSession.measure_config, name, timed=True))
        except CutltError as error:
            return {"failure": str(error)[:400]}

    def _compare_with_baselines(self, worker: Worker[SweepSession], request: CaseRequest) -> None:
        """Time the default and the four fastest correct configurations again, interleaved."""
        correct = [row for row in self.rows if row.get("case") == str(request) and is_correct(row)]
        correct.sort(key=lambda row: row["us"])
        configs: dict[str, Config] = {format_config(row["config"]): row["config"] for row in correct[:4]}
        configs["default"], case = {}, request.create_case()
        self.call_worker(worker, SweepSession.load_problem, request, timed=True)
        for name, config in configs.items():
            self.call_worker(worker, SweepSession.compile_config, name, config, timed=False)
        names = list(configs)
        compiled_names = [] if "GEMM" in case.kernel.family else ["torch-compile"]
        for stage in ([name for name in case.baseline_names if name != "cupy"], compiled_names):
            for name in stage:
                try:
                    self.call_worker(worker, SweepSession.prepare_baseline, name, timed=False)
                except CutltError as error:
                    self.record_row(case=str(request), baseline=name, failure=str(error)[:400])
            if stage:
                names += stage
                times = self.call_worker(worker, SweepSession.time_workloads, names, 20, timed=True)
                self.record_row(case=str(request), flops=case.flops, bytes=case.bytes, times=times)


def is_correct(row: Mapping[str, Any]) -> bool:
    return bool(row.get("error_ratio", math.inf) <= 1)


def list_problems(names: Sequence[str]) -> list[CaseRequest]:
    texts = names or [
        *PRIORITY_PROBLEMS.split(),
        *(k.name for k in find_kernels([])),
        *EXTRA_PROBLEMS.split(),
    ]
    requests: dict[CaseRequest, None] = {}
    for text in texts:
        kernel, *fields = text.split(":")
        if names or fields or not any(request.kernel == kernel for request in requests):
            requests[CaseRequest(kernel, *(field or None for field in fields)).resolve_defaults()] = None
    return list(requests)


def describe_outcome(row: Mapping[str, Any]) -> str:
    if "failure" in row:
        return str(row["failure"][:100])
    return "correct" if is_correct(row) else f"wrong: {row['case']}"


def format_summary(rows: Sequence[Mapping[str, Any]]) -> str:
    lines = [json.dumps(row) for row in rows if "gpu" in row]
    for case, row in {row["case"]: row for row in rows if "times" in row}.items():
        times = row["times"]
        best = min((name for name in times if not name.startswith("torch")), key=times.get, default="none")
        baselines = " ".join(f"{name}={us}" for name, us in times.items() if name.startswith("torch"))
        lines.append(f"{case}: default={times.get('default')} best={times.get(best)} {baselines} [{best}]")
    outcomes = Counter(describe_outcome(row) for row in rows if "config" in row or "failure" in row)
    return "\n".join([*lines, *(f"{count} × {outcome}" for outcome, count in outcomes.most_common(12))])


@click.command(help=__doc__)
@click.argument("output", type=click.Path(dir_okay=False, path_type=Path))
@click.argument("problems", nargs=-1, metavar="[KERNEL:VARIANT:SHAPE:DTYPE]...")
@click.option("--budget", type=click.FloatRange(0), default=600, show_default=True, help="In seconds.")
@click.option("--jobs", type=click.IntRange(1), default=max(1, (os.cpu_count() or 1) - 2), help="Workers.")
def main(output: Path, problems: Sequence[str], budget: float, jobs: int) -> None:
    environment = dict.fromkeys(["OMP_NUM_THREADS", "TORCHINDUCTOR_COMPILE_THREADS"], "1")
    workers = [Worker(SweepSession, environment=environment) for _ in range(jobs)]
    with output.open("a") as file, ThreadPoolExecutor(jobs) as pool:
        sweep = Sweep(file, time.monotonic() + budget)
        list(pool.map(lambda worker: worker.start(min(budget, SETUP_TIMEOUT_SECONDS)), workers))
        name, arch = workers[0].call(SweepSession.describe_device)
        sweep.record_row(gpu=name, copy_gbps=workers[0].call(SweepSession.measure_copy_gbps))
        for request in list_problems(problems):
            configs = request.create_case(arch=arch).list_configs()
            for start in range(0, len(configs), CONFIGS_PER_TASK):
                sweep.tasks.put((request, configs[start : start + CONFIGS_PER_TASK]))
                sweep.pending_tasks[request] += 1
        list(pool.map(sweep.run_tasks, workers))
    click.echo(format_summary(sweep.rows))


if __name__ == "__main__":
    import_module("sweep_kernels").main()  # the workers unpickle SweepSession by its module's name
