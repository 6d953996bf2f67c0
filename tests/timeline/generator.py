"""Synthetic timelines: a host thread that enqueues work on one in-order queue per device and stream."""

import json
import sqlite3
from collections import defaultdict
from contextlib import closing, contextmanager

US, MS = 1000, 1_000_000
GLOBAL_PID = (1 << 48) | (4242 << 24)
NCCL = "ncclDevKernel_AllReduce_Sum_f32_RING_LL(ncclDevKernelArgsStorage<(unsigned long)4096>)"
_COMMON = "start INT, end INT, deviceId INT, correlationId INT, globalPid INT"
SCHEMA = f"""
CREATE TABLE IF NOT EXISTS StringIds (id INTEGER PRIMARY KEY, value TEXT);
CREATE TABLE CUPTI_ACTIVITY_KIND_KERNEL ({_COMMON}, demangledName INT, shortName INT, mangledName INT,
  gridX INT, gridY INT, gridZ INT, blockX INT, blockY INT, blockZ INT, registersPerThread INT,
  dynamicSharedMemory INT);
CREATE TABLE CUPTI_ACTIVITY_KIND_MEMCPY ({_COMMON}, copyKind INT, bytes INT, srcKind INT, dstKind INT);
CREATE TABLE CUPTI_ACTIVITY_KIND_GRAPH_TRACE ({_COMMON});
CREATE TABLE CUPTI_ACTIVITY_KIND_RUNTIME (start INT, end INT, nameId INT, correlationId INT, globalTid INT);
CREATE TABLE NVTX_EVENTS (start INT, end INT, text TEXT, textId INT, globalTid INT, eventType INT);
CREATE TABLE IF NOT EXISTS TARGET_INFO_GPU (id INT, name TEXT, smCount INT);
"""


class Program:
    def __init__(self, gpu="Test GPU"):
        self.gpu, self.time, self.queue_ends = gpu, 0, defaultdict(int)
        self.kernels, self.copies, self.graphs, self.calls, self.ranges = [], [], [], [], []

    def _enqueue(self, call, duration, device, stream, is_blocking=False):
        start = max(self.time + 6 * US, self.queue_ends[device, stream] + US)
        self.queue_ends[device, stream] = end = start + duration
        self._call(call, end + 2 * US if is_blocking else self.time + 5 * US)
        return start, end, device, len(self.calls)

    def _call(self, name, end):
        self.calls.append((self.time, end, name))
        self.time = end

    def launch(self, name, duration, blocks=4096, device=0, stream=0):
        self.kernels.append((*self._enqueue("cudaLaunchKernel", duration, device, stream), name, blocks))

    def launch_graph(self, duration):
        self.graphs.append(self._enqueue("cudaGraphLaunch", duration, 0, 0))

    def copy(self, direction, size, duration, pageable=False, stream=0):
        event = self._enqueue("cudaMemcpyAsync", duration, 0, stream, pageable)
        self.copies.append((*event, direction, size, pageable))

    def synchronize(self):
        self._call("cudaStreamSynchronize", max(self.time, *self.queue_ends.values()) + 2 * US)

    def compute_on_host(self, duration):
        self.time += duration

    @contextmanager
    def annotate(self, name):
        start = self.time
        yield
        self.ranges.append((start, self.time, name))

    def write_sqlite(self, path):
        strings = defaultdict(lambda: len(strings) + 100_000)
        tables = {
            "CUPTI_ACTIVITY_KIND_KERNEL": [
                (
                    *event,
                    GLOBAL_PID,
                    *[strings[name]] * 2,
                    strings[f"_Z{name}"],
                    blocks,
                    1,
                    1,
                    256,
                    1,
                    1,
                    32,
                    0,
                )
                for *event, name, blocks in self.kernels
            ],
            "CUPTI_ACTIVITY_KIND_MEMCPY": [
                (*event, GLOBAL_PID, {"HtoD": 1, "DtoH": 2}[direction], size, 0 if pageable else 1, 2)
                for *event, direction, size, pageable in self.copies
            ],
            "CUPTI_ACTIVITY_KIND_GRAPH_TRACE": [(*event, GLOBAL_PID) for event in self.graphs],
            "CUPTI_ACTIVITY_KIND_RUNTIME": [
                (start, end, strings[f"{name}_v3020"], correlation, GLOBAL_PID + 1)
                for correlation, (start, end, name) in enumerate(self.calls, 1)
            ],
            "NVTX_EVENTS": [(*event, None, GLOBAL_PID + 1, 59) for event in self.ranges],
            "TARGET_INFO_GPU": [(device, self.gpu, 100) for device in range(2)],
            "StringIds": [(string_id, text) for text, string_id in strings.items()],
        }
        with closing(sqlite3.connect(path)) as connection, connection:
            connection.executescript(SCHEMA)
            for table, rows in tables.items():
                if rows:
                    connection.executemany(
                        f"INSERT INTO {table} VALUES ({','.join('?' * len(rows[0]))})", rows
                    )
        return path

    def write_pytorch(self, path):
        def build_event(category, name, start, end, **arguments):
            times = {"ts": start / 1000, "dur": (end - start) / 1000}
            return {"ph": "X", "cat": category, "name": name, "pid": 1, "tid": 1, **times, "args": arguments}

        events = [build_event("user_annotation", name, start, end) for start, end, name in self.ranges]
        for correlation, (start, end, name) in enumerate(self.calls, 1):
            events.append(build_event("cuda_runtime", name, start, end, correlation=correlation))
        for start, end, device, correlation, name, blocks in self.kernels:
            shape = {"grid": [blocks, 1, 1], "block": [256, 1, 1]}
            events.append(
                build_event("kernel", name, start, end, device=device, correlation=correlation, **shape)
            )
        for start, end, device, correlation, direction, size, pageable in self.copies:
            name = f"Memcpy {direction} ({'Pageable' if pageable else 'Pinned'} -> Device)"
            arguments = {"device": device, "correlation": correlation, "bytes": size}
            events.append(build_event("gpu_memcpy", name, start, end, **arguments))
        devices = [{"id": device, "name": self.gpu, "numSms": 100} for device in range(2)]
        path.write_text(json.dumps({"schemaVersion": 1, "deviceProperties": devices, "traceEvents": events}))
        return path


def build_loop(step, count=30, program=None):
    program = program or Program()
    for _ in range(count):
        step(program)
    return program


def run_model(program, duration=MS, device=0):
    with program.annotate("forward"):
        program.launch("void gemm<float>(float *)", 3 * duration, device=device)
    program.launch("relu(float *)", duration, device=device)
