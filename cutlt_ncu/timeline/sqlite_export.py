"""Read Nsight Systems' SQLite export, and copy it without the tables that describe the host."""

from __future__ import annotations

import re
import sqlite3
import weakref
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import SupportsInt

import numpy as np

from cutlt_ncu.errors import InputError
from cutlt_ncu.timeline.events import (
    CORRELATION,
    END,
    GRAPH_SIGNATURE,
    LABEL,
    START,
    Activity,
    Integers,
    NameTable,
    TimelineEvents,
    build_table,
    classify_kernel,
)

_KERNEL, _MEMCPY, _MEMSET, _GRAPH, _RUNTIME = (
    f"CUPTI_ACTIVITY_KIND_{name}" for name in ("KERNEL", "MEMCPY", "MEMSET", "GRAPH_TRACE", "RUNTIME")
)
_SESSION_START = "TARGET_INFO_SESSION_START_TIME"
_KERNEL_COLUMNS = (
    "demangledName mangledName? gridX gridY gridZ blockX blockY blockZ "
    "registersPerThread? dynamicSharedMemory?"
)
# Each odd coefficient is as large as its column's range allows without an overflow of the sum.
_CONFIGURATION_HASH = (
    "demangledName*2654435761+gridX*198491317+gridY*6364136223847+gridZ*4101842887655"
    "+blockX*144269504088897+blockY*253501200456459+blockZ*186440237714441+deviceId*1181783497276653"
)
_CHUNK_ROWS, _THREAD_COUNT = 100_000, 4
_CORRELATION_SAMPLES = 4096
_BLOCKING_CALL = re.compile(r"cu\w*(?:Synchronize|Memcpy|Free)")
_MIN_SLOW_CALL_NS = 100_000
_COPY_DIRECTIONS = {1: "HtoD", 2: "DtoH", 3: "HtoD", 4: "DtoH", 5: "DtoD", 6: "DtoD", 7: "DtoD", 8: "DtoD"}
_COPY_DIRECTIONS |= {10: "PtoP", 11: "unified", 12: "unified", 13: "unified"}
_PAGEABLE = 0
_PROCESS_SHIFT, _PROCESS_MASK = 24, 0xFFFFFF  # the process ID within a globalPid or globalTid

# Every other table may hold the environment, the arguments, the program's output or the host's processes.
_SAVED_TABLE_PREFIXES = (
    "CUPTI_ACTIVITY_KIND_",
    "ENUM_",
    "TARGET_INFO_CUDA_",
    "TARGET_INFO_GPU",
    "NVTX_EVENTS",
    _SESSION_START,
)
_STRING_COLUMNS = ("demangledName", "shortName", "mangledName", "nameId", "textId", "jsonTextId")


def _connect_read_only(path: Path) -> sqlite3.Connection:
    connection = sqlite3.connect(
        f"{path.absolute().as_uri()}?mode=ro&immutable=1", uri=True, check_same_thread=False
    )
    connection.text_factory = lambda data: data.decode(errors="replace")
    return connection


def _read_schema(connection: sqlite3.Connection) -> dict[str, list[str]]:
    tables = connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
    return {
        table: [name for (name,) in connection.execute("SELECT name FROM pragma_table_info(?)", (table,))]
        for (table,) in tables
    }


def _join_integers(values: Iterable[SupportsInt]) -> str:
    return ",".join(str(int(value)) for value in values)


def read_sqlite_export(path: Path, file: str, for_replay: bool = False) -> TimelineEvents:
    """`for_replay` reads every launch's process, correlation ID, registers and shared memory."""
    with path.open("rb") as stream:
        header = stream.read(100)
    page_size = int.from_bytes(header[16:18])
    expected_size = (65536 if page_size == 1 else page_size) * int.from_bytes(header[28:32])
    if (size := path.stat().st_size) < max(expected_size, 512):
        raise InputError(f"SQLite file is truncated, at {size:,} bytes.\nCopy or export it again.")
    try:
        with closing(_connect_read_only(path)) as connection:
            return _ExportReader(path, connection).read_events(file, for_replay)
    except (sqlite3.Error, ValueError, TypeError) as error:
        raise InputError(
            f"SQLite file is damaged or has an unknown schema ({error}).\n"
            "Export it again with `nsys export -t sqlite REPORT`."
        ) from error


class _RangeNames:
    """Queries an NVTX range's name by rowid, since an answer uses a few of possibly millions.

    The open connection keeps a temporary export readable after it is deleted.
    """

    def __init__(self, path: Path, strings: Mapping[int, str], has_text_ids: bool) -> None:
        self._connection, self._strings = _connect_read_only(path), strings
        self._query = f"SELECT text, {'textId' if has_text_ids else 'NULL'} FROM NVTX_EVENTS WHERE rowid = ?"
        weakref.finalize(self, self._connection.close)

    def __getitem__(self, row_id: int) -> str:
        text, text_id = self._connection.execute(self._query, (int(row_id),)).fetchone()
        return str(text or self._strings.get(text_id, ""))


class _ExportReader:
    def __init__(self, path: Path, connection: sqlite3.Connection) -> None:
        self._path = path
        self._connection, self._schema = connection, _read_schema(connection)
        if "StringIds" not in self._schema:
            raise InputError(
                "SQLite file has an unknown schema: it is not an Nsight Systems export.\n"
                "Record a timeline with `cutlt-ncu trace -- PROGRAM`."
            )
        self._strings: dict[int, str] = dict(connection.execute("SELECT id, value FROM StringIds"))
        self._activities: list[Activity] = []

    def read_events(self, file: str, for_replay: bool) -> TimelineEvents:
        range_names, ranges = self._read_ranges()
        if for_replay:
            kernels = self._read_activities(_KERNEL, _KERNEL_COLUMNS, self._describe_kernel)
        else:
            kernels = self._read_kernels(sample_count=_CORRELATION_SAMPLES if len(ranges) else 0)
        tables = [
            kernels,
            self._read_activities(_MEMCPY, "copyKind bytes srcKind? dstKind?", _describe_copy),
            self._read_activities(_MEMSET, "", lambda device, _: Activity("memset", device)),
            self._read_activities(_GRAPH, "", lambda device, _: Activity("graph", device, GRAPH_SIGNATURE)),
        ]
        call_names, calls = self._read_calls(kernels[:0] if for_replay else kernels)
        return TimelineEvents(
            file,
            self._activities,
            np.concatenate(tables),
            call_names,
            calls,
            range_names,
            ranges,
            self._read_gpus(),
            has_calls=_RUNTIME in self._schema,
            epoch_ns=self._read_epoch(),
        )

    def _read_integers(self, table: str, columns: str, condition: str = "1") -> Integers:
        """Read the space-separated expressions `columns`. A column with `?` is -1 where NULL or absent.

        Each column of a chunk is transferred as one string, which avoids a Python object per value.
        """
        names = columns.split()
        if table not in self._schema:
            return build_table(column_count=len(names))
        for index, name in enumerate(names):
            if name.endswith("?"):
                names[index] = f"ifnull({name[:-1]}, -1)" if name[:-1] in self._schema[table] else "-1"
        selection = ", ".join(f"group_concat({name})" for name in names)
        query = f"SELECT {selection} FROM {table} WHERE rowid BETWEEN ? AND ? AND ({condition})"

        def read_chunk(first_row: int) -> Integers:
            with closing(_connect_read_only(self._path)) as connection:
                texts = connection.execute(query, (first_row, first_row + chunk_rows - 1)).fetchone()
            return np.column_stack([np.fromstring(text or "", np.int64, sep=",") for text in texts])

        last_row = self._connection.execute(f"SELECT max(rowid) FROM {table}").fetchone()[0] or 0
        chunk_rows = max(_CHUNK_ROWS, last_row // 1000)
        with ThreadPoolExecutor(_THREAD_COUNT) as pool:  # SQLite releases the GIL
            return np.concatenate(list(pool.map(read_chunk, range(0, last_row + 1, chunk_rows))))

    def _read_activities(
        self, table: str, columns: str, describe: Callable[..., Activity], condition: str = "1"
    ) -> Integers:
        """`describe` receives the device, the process and `columns`, once per distinct combination."""
        rows = self._read_integers(
            table, f"start end correlationId? deviceId globalPid? {columns}", condition
        )
        hashes = np.zeros(len(rows), np.int64)
        for column in rows.T[3:]:
            hashes = ((hashes ^ (hashes >> 29)) + column) * 0x5851F42D4C957F2D
        _, first_indexes, labels = np.unique(hashes, return_index=True, return_inverse=True)
        labels += len(self._activities)
        self._activities += [describe(*values) for values in rows[first_indexes, 3:].tolist()]
        return np.column_stack([rows[:, :2], labels, _qualify_correlations(rows[:, 2], rows[:, 4])])

    def _read_kernels(self, sample_count: int) -> Integers:
        """Read every launch's times and a hash of its configuration, and other columns only for a sample.

        The sample has one launch of each configuration, and `sample_count` chosen by time. The other
        launches get their configuration's process and the correlation ID 0, which no call has.
        """
        rows = self._read_integers(_KERNEL, f"start end-start {_CONFIGURATION_HASH} rowid")
        if not len(rows):
            return rows
        hashes = np.sort(rows[:, LABEL])
        hashes = hashes[np.append(True, hashes[1:] != hashes[:-1])]
        hash_indexes = np.searchsorted(hashes, rows[:, LABEL])
        last_indexes = np.empty(len(hashes), np.int64)
        last_indexes[hash_indexes] = np.arange(len(rows))
        cumulative_ns = np.cumsum(np.maximum(rows[:, END], 0))
        by_time = np.searchsorted(cumulative_ns, np.linspace(0, cumulative_ns[-1], sample_count, False))
        indexes = np.array(sorted({*last_indexes.tolist(), *by_time.tolist()}))
        condition = f"rowid IN ({_join_integers(rows[indexes, -1])})"
        sample = self._read_activities(_KERNEL, _KERNEL_COLUMNS, self._describe_kernel, condition)
        representatives = sample[np.searchsorted(indexes, last_indexes)]
        rows[:, END] += rows[:, START]
        rows[:, LABEL] = representatives[:, LABEL][hash_indexes]
        rows[:, CORRELATION] = (representatives[:, CORRELATION] >> 32 << 32)[hash_indexes]
        rows[indexes, CORRELATION] = sample[:, CORRELATION]
        return rows

    def _read_calls(self, kernels: Integers) -> tuple[list[str], Integers]:
        """Read the calls that block, and those that launched the sampled `kernels`."""
        name_ids = [key for key, name in self._strings.items() if _BLOCKING_CALL.match(str(name))]
        condition = f"nameId IN ({_join_integers(name_ids)}) OR end - start > {_MIN_SLOW_CALL_NS}"
        if "NVTX_EVENTS" in self._schema and "correlationId" in self._schema.get(_RUNTIME, ()):
            correlations = kernels[:, CORRELATION] & 0xFFFFFFFF
            condition += f" OR correlationId IN ({_join_integers(correlations[correlations > 0])})"
        calls = self._read_integers(_RUNTIME, "start end nameId correlationId? globalTid?", condition)
        used_ids, calls[:, LABEL] = np.unique(calls[:, LABEL], return_inverse=True)
        calls[:, CORRELATION] = _qualify_correlations(calls[:, CORRELATION], calls[:, -1])
        return [str(self._strings.get(name_id, "")) for name_id in used_ids.tolist()], calls

    def _describe_kernel(self, device_id: int, global_pid: int, *values: int) -> Activity:
        name_id, mangled_id, grid_x, grid_y, grid_z, block_x, block_y, block_z, registers, shared = values
        signature = str(self._strings.get(name_id, "unnamed"))
        return Activity(
            classify_kernel(signature),
            device_id,
            signature,
            (grid_x, grid_y, grid_z),
            (block_x, block_y, block_z),
            mangled_name=self._strings.get(mangled_id, ""),
            process_id=global_pid >> _PROCESS_SHIFT & _PROCESS_MASK,
            registers=registers,
            dynamic_shared_bytes=shared,
        )

    def _read_ranges(self) -> tuple[NameTable, Integers]:
        columns = self._schema.get("NVTX_EVENTS", ())
        if not {"start", "end", "text", "globalTid"} <= set(columns):
            return (), build_table()
        condition = "[end] IS NOT NULL"
        rows = self._read_integers("NVTX_EVENTS", "start end-start rowid globalTid", condition)
        ranges = rows[:, [START, END, LABEL, LABEL, 3]]
        ranges[:, END] += ranges[:, START]
        return _RangeNames(self._path, self._strings, "textId" in columns), ranges

    def _read_epoch(self) -> int | None:
        times = self._read_integers(_SESSION_START, "utcEpochNs?")
        return int(times[0, 0]) if len(times) and times[0, 0] > 0 else None

    def _read_gpus(self) -> dict[int, tuple[str | None, int | None]]:
        if not {"id", "name", "smCount"} <= set(self._schema.get("TARGET_INFO_GPU", ())):
            return {}
        rows = self._connection.execute("SELECT id, name, smCount FROM TARGET_INFO_GPU")
        gpus = {gpu_id: (str(name or "") or None, int(count or 0) or None) for gpu_id, name, count in rows}
        # Under CUDA_VISIBLE_DEVICES, an activity's device is not an index in that table.
        visible = self._read_integers("TARGET_INFO_CUDA_DEVICE", "cudaId? gpuId?").tolist()
        return gpus | {cuda_id: gpus[gpu_id] for cuda_id, gpu_id in visible if gpu_id in gpus}


def _describe_copy(device_id: int, _: int, copy_kind: int, size_bytes: int, *memory_kinds: int) -> Activity:
    direction = _COPY_DIRECTIONS.get(copy_kind, "other")
    is_pageable = direction in ("HtoD", "DtoH") and _PAGEABLE in memory_kinds
    return Activity("copy", device_id, direction, size_bytes=size_bytes, is_pageable=is_pageable)


def _qualify_correlations(correlations: Integers, global_ids: Integers) -> Integers:
    """Correlation IDs are unique only within a process. An unknown one stays -1."""
    return (global_ids >> _PROCESS_SHIFT & _PROCESS_MASK) << 32 | correlations


def copy_without_host_data(source: Path, destination: Path) -> None:
    """Create `destination` from the tables of GPU, CUDA API and NVTX events, and the strings that they use.

    Rows are copied to a new file, since a deleted row can remain in a database's free pages.
    """
    with closing(_connect_read_only(source)) as connection:
        schema = _read_schema(connection)
        definitions = dict(connection.execute("SELECT name, sql FROM sqlite_master WHERE type = 'table'"))
    conditions = {table: "1" for table in schema if table.startswith(_SAVED_TABLE_PREFIXES)}
    references = [
        f"SELECT {column} FROM main.[{table}]"
        for table in conditions
        for column in schema[table]
        if column in _STRING_COLUMNS
    ]
    conditions["StringIds"] = f"id IN ({' UNION '.join(references)})"
    conditions["META_DATA_EXPORT"] = "name LIKE 'EXPORT_PRODUCT%' OR name LIKE 'EXPORT_SCHEMA%'"
    with closing(sqlite3.connect(destination.absolute().as_uri(), uri=True)) as connection:
        connection.execute("ATTACH ? AS source", (f"{source.absolute().as_uri()}?mode=ro&immutable=1",))
        for table, condition in conditions.items():
            if table in schema:
                connection.execute(definitions[table])
                connection.execute(
                    f"INSERT INTO main.[{table}] SELECT * FROM source.[{table}] WHERE {condition}"
                )
        connection.commit()
