"""Parse a binary report with NVIDIA's `ncu_report`. Call this in a child process: it can crash, and leaks."""

from __future__ import annotations

__lazy_modules__ = ["tempfile"]

import os
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import cache, partial
from importlib import import_module
from math import isclose, isfinite
from pathlib import Path
from typing import Any, BinaryIO

from cutlt_ncu.model import Launch, Message, Profile
from cutlt_ncu.model.launch import WorkloadType
from cutlt_ncu.read import identity, signals
from cutlt_ncu.read.bounded_memory import map_in_bounded_memory
from cutlt_ncu.read.framing import iter_cubins, read_process_ids, write_metric_subset
from cutlt_ncu.read.input_file import ZSTD_MAGIC
from cutlt_ncu.read.raw_metrics import read_report_metrics
from cutlt_ncu.read.report_instructions import read_instructions, read_ptx_opcodes
from cutlt_ncu.read.request import ReadRequest
from cutlt_ncu.read.source_lines import find_hotspots, sum_line_samples
from cutlt_ncu.sass.cubin import read_function_code

_OPCODE_METRICS = ("sass__inst_executed_per_opcode_with_modifier_all", "sass__inst_executed_per_opcode")
_LoadedReport = tuple[int, Callable[[int], Any]]  # the launch count, and the `ncu_report` action by index
_JoinRows = Callable[[Sequence[Launch]], Sequence[Launch] | None]
_preloaded_reports: dict[tuple[Path, bool], _LoadedReport] = {}
_MIN_SUBSET_LAUNCHES = 3
_IDENTITY_METRICS = (
    *signals.DURATION_KEYS,
    *(key for signal in ("cycles", "sm_hz", "grid_size", "block_size") for key in signals.get_keys(signal)),
    *identity.KEYS,
    identity.GPU_NAME_KEY,
)


def parse_report(path: Path, request: ReadRequest, join_rows: _JoinRows | None = None) -> Profile:
    """Return the report's launches; none if it cannot be parsed.

    `join_rows` returns each launch's CSV row, whose metrics take precedence, or None on a mismatch.
    """
    with path.open("rb") as stream:
        is_compressed = stream.read(len(ZSTD_MAGIC)) == ZSTD_MAGIC
    with _create_scratch_file(partial(_decompress, path)) if is_compressed else nullcontext() as copy:
        return _parse_launches(copy or path, request, join_rows)


def _parse_launches(path: Path, request: ReadRequest, join_rows: _JoinRows | None) -> Profile:
    with_units = bool(request.detail.metric_patterns)
    key = path, with_units
    launch_count, get_action = (
        _preloaded_reports.pop(key) if key in _preloaded_reports else _load_report(*key)
    )
    launches = _identify_from_subset(path, request.file, launch_count, with_units) or map_in_bounded_memory(
        lambda index: _identify_launch(get_action(index), request.file, index), range(launch_count)
    )
    if all(launch.signature == identity.UNNAMED_KERNEL and not launch.metrics for launch in launches):
        return Profile(())
    if len(process_ids := read_process_ids(path)) == len(launches):
        launches = [replace(each, process_id=process_ids[each.index]) for each in launches]
    rows = join_rows(launches) if join_rows else None
    detail, representatives = request.detail, request.select_representatives(launches)
    significant_indexes = {launch.index for launch in representatives[: detail.max_disassembled]}
    codes = _read_machine_code(path, {each.index for each in representatives}) if detail.instructions else {}

    def add_metrics(launch: Launch) -> Launch:
        action = get_action(launch.index)
        lookup: signals.Lookup = partial(_read_metric, action)
        if rows:
            lookup = partial(_lookup_exported_value, rows[launch.index].metrics, lookup)
        disassembly = detail.disassemble if launch.index in significant_indexes else "never"
        code = codes.get(launch.index, b"")
        instructions = read_instructions(action, disassembly, bool(code)) if detail.instructions else ()
        if not instructions or instructions[-1].offset >= len(code):  # or it calls separately compiled code
            code = b""
        launch = replace(launch, instructions=instructions, machine_code=code)
        return replace(
            launch,
            metrics=signals.resolve_signals(lookup),
            raw_metrics=read_report_metrics(action, detail),
            metric_names=tuple(detail.selections),
            opcodes=_read_opcodes(action),
            hotspots=find_hotspots(launch, partial(read_ptx_opcodes, action)),
            line_samples=sum_line_samples(instructions),
        )

    for launch in map_in_bounded_memory(add_metrics, representatives):
        launches[launch.index] = launch
    notes = (Message("read.export_mismatch", file=request.file),) if join_rows and not rows else ()
    return Profile(tuple(launches), notes)


def preload_report(path: Path, with_units: bool) -> None:
    """Load the report for `parse_report`, and its first launch, which initializes `ncu_report`."""
    _, get_action = _preloaded_reports[path, with_units] = _load_report(path, with_units)
    get_action(0)


def _identify_from_subset(path: Path, file: str, launch_count: int, with_units: bool) -> list[Launch]:
    """Return the launches from a copy with only their identity, which parses ten times faster; else none."""
    if launch_count < _MIN_SUBSET_LAUNCHES:
        return []
    with _create_scratch_file(lambda target: write_metric_subset(path, target, _IDENTITY_METRICS)) as subset:
        if subset is None:
            return []
        count, get_action = _load_report(subset, with_units)
        launches = [_identify_launch(get_action(index), file, index) for index in range(count)]
    return launches if count == launch_count and all(launch.grid for launch in launches) else []


@contextmanager
def _create_scratch_file(write: Callable[[BinaryIO], bool]) -> Iterator[Path | None]:
    """Yield the path of an unlinked file, which no crash can leave behind, or None if `write` fails."""
    with ExitStack() as stack:
        path = None
        with suppress(OSError, ImportError):
            if sys.platform == "linux" and Path("/proc/self/fd").is_dir():
                file = stack.enter_context(tempfile.TemporaryFile(buffering=0))
                with open(file.fileno(), "wb", closefd=False) as target:
                    is_written = write(target)
                path = Path(f"/proc/self/fd/{file.fileno()}") if is_written else None
        yield path


def _decompress(path: Path, target: BinaryIO) -> bool:
    """`ncu_report` would write a named temporary file, and framing.py would decompress on every pass."""
    with import_module("compression.zstd").open(path) as source:
        target.writelines(iter(partial(source.read, 1 << 20), b""))
    return True


def _load_report(path: Path, with_units: bool) -> _LoadedReport:
    # Not a top-level import: exports must stay readable without the package where imports are eager.
    module, context = import_module("ncu_report"), None
    if not with_units:
        # `load_report` passes this function the directory of libnvperf_host, which takes 0.1 s and 130 MB to
        # load. That library supplies the metrics' units and descriptions, and none of their values.
        with suppress(AttributeError, TypeError):
            context = module._ncu_report.load_report(str(path), os.devnull)
    if context is None:
        context = module.load_report(str(path))
    ranges = [context.range_by_idx(i) for i in range(context.num_ranges())]
    action_indexes = [(each, i) for each in ranges for i in range(each.num_actions())]

    # Every call of action_by_idx parses the launch again, and leaks megabytes.
    @cache
    def get_action(index: int) -> Any:
        action_range, index_in_range = action_indexes[index]
        return action_range.action_by_idx(index_in_range)

    get_action.context = context  # type: ignore[attr-defined]  # it owns the ranges
    return len(action_indexes), get_action


def _read_machine_code(path: Path, indexes: set[int]) -> dict[int, bytes]:
    return {index: read_function_code(cubin, name) for index, name, cubin in iter_cubins(path, indexes)}


def _lookup_exported_value(
    exported: Mapping[str, float], lookup_stored: signals.Lookup, name: str
) -> float | None:
    """Return the exported value, or the stored one if they differ only by rounding to two decimals."""
    value, stored_value = exported.get(name), lookup_stored(name)
    return (
        stored_value
        if value is None or (stored_value is not None and isclose(value, stored_value, abs_tol=0.00501))
        else value
    )


def _identify_launch(action: Any, file: str, index: int) -> Launch:
    lookup = partial(_read_metric, action)
    gpu = action.metric_by_name(identity.GPU_NAME_KEY)
    return Launch(
        name=action.name(action.NameBase_FUNCTION) or identity.UNNAMED_KERNEL,
        signature=action.name(action.NameBase_DEMANGLED) or action.name() or identity.UNNAMED_KERNEL,
        file=file,
        index=index,
        metrics=signals.resolve_duration(lookup),
        grid=identity.get_dimensions(lookup, "grid"),
        block=identity.get_dimensions(lookup, "block"),
        gpu=(gpu.as_string() or None) if gpu is not None else None,
        compute_capability=identity.get_compute_capability(lookup),
        device_id=identity.get_device_id(lookup),
        nvtx=_read_nvtx_ranges(action),
        workload_type=_read_workload_type(action),
    )


def _read_workload_type(action: Any) -> WorkloadType:
    types: dict[int, WorkloadType] = {
        action.WorkloadType_RANGE: "range",
        action.WorkloadType_CMDLIST: "range",
        action.WorkloadType_GRAPH: "graph",
    }
    return types.get(action.workload_type(), "kernel")


def _read_metric(action: Any, name: str) -> float | None:
    metric = action.metric_by_name(name) if "_" in name else None
    if metric is None or not metric.has_value():
        return None
    if metric.kind() == metric.ValueKind_STRING:
        return identity.parse_execution_model(metric.as_string())
    value = float(metric.as_double())
    return value if isfinite(value) else None


def _read_opcodes(action: Any) -> dict[str, float]:
    for name in _OPCODE_METRICS:
        metric = action.metric_by_name(name)
        if metric is not None and metric.has_correlation_ids():
            opcodes = metric.correlation_ids()
            counts = {opcodes.as_string(i): metric.as_double(i) for i in range(metric.num_instances())}
            return {opcode: count for opcode, count in counts.items() if opcode and count > 0}
    return {}


def _read_nvtx_ranges(action: Any) -> tuple[str, ...]:
    state = action.nvtx_state()
    domains = [] if state is None else [state.domain_by_id(each) for each in state.domains()]
    return tuple(name for each in domains for name in (*each.start_end_ranges(), *each.push_pop_ranges()))
