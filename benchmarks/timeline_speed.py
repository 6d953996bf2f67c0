"""Time `analyze` and `nsys stats` on a timeline whose events are repeated in time.

Usage: python benchmarks/timeline_speed.py EXPORT.sqlite|PYTORCH_TRACE.json [LAUNCH_COUNT...]
"""

import json
import shutil
import sqlite3
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from pathlib import Path

from speed import ANALYZE, measure_command

from cutlt_ncu.toolchain.nsys import list_nsys_candidates


def repeat_events(path: Path, launch_count: int) -> int:
    """Append shifted copies of every event until `path` has `launch_count` kernels. Return their count."""
    with closing(sqlite3.connect(path)) as connection, connection:
        count, period, last_correlation = connection.execute(
            "SELECT count(*), max(end) - min(start), max(correlationId) FROM CUPTI_ACTIVITY_KIND_KERNEL"
        ).fetchone()
        copy_count = -(-launch_count // count)
        shifts = {"start": period, "end": period, "correlationId": 2 * last_correlation}
        query = "SELECT name FROM sqlite_master WHERE type = 'table' AND name LIKE 'CUPTI%' OR name = ?"
        for (table,) in connection.execute(query, ("NVTX_EVENTS",)).fetchall():
            columns = [row[1] for row in connection.execute(f"PRAGMA table_info({table})")]
            selection = ", ".join(
                f"[{c}] + :copy * {shifts[c]}" if c in shifts else f"[{c}]" for c in columns
            )
            (last_row,) = connection.execute(f"SELECT max(rowid) FROM {table}").fetchone()
            connection.executemany(
                f"INSERT INTO {table} SELECT {selection} FROM {table} WHERE rowid <= :last_row",
                ({"copy": copy, "last_row": last_row} for copy in range(1, copy_count)),
            )
    return int(count * copy_count)


def repeat_trace(source: str, path: Path, launch_count: int) -> int:
    """Write shifted copies of the PyTorch trace `source`, up to `launch_count` kernels; return the count."""
    events = json.loads(Path(source).read_text(), strict=False)["traceEvents"]
    kernels = [event for event in events if str(event.get("cat")).lower() == "kernel"]
    period = max(event["ts"] + event["dur"] for event in kernels) - min(event["ts"] for event in kernels)
    last_correlation = max(event["args"]["correlation"] for event in kernels)
    copy_count = -(-launch_count // len(kernels))
    with path.open("w") as stream:
        for copy in range(copy_count):
            stream.write(("," if copy else '{"traceEvents": [') + json.dumps(events)[1:-1])
            for event in events:
                event["ts"] += period
                if "correlation" in event.get("args", ()):
                    event["args"]["correlation"] += 2 * last_correlation
        stream.write("]}")
    return len(kernels) * copy_count


def main(export: str, *launch_counts: str) -> None:
    print("| Launches | File | `analyze`: CPU, memory | `nsys stats`: CPU | CPU ratio | Wall-clock ratio |")
    print("|--:|--:|--:|--:|--:|--:|")
    for launch_count in map(int, launch_counts or ("250000", "1000000")):
        with tempfile.TemporaryDirectory() as directory:
            path = Path(directory, Path(export).name)
            if is_trace := path.suffix == ".json":
                with ProcessPoolExecutor(1) as pool:  # a child's peak memory starts at its parent's
                    count = pool.submit(repeat_trace, export, path, launch_count).result()
            else:
                count = repeat_events(shutil.copyfile(export, path), launch_count)
            wall, cpu, megabytes = measure_command([*ANALYZE, path])
            row = f"| {count:,} | {path.stat().st_size / 1e6:.0f} MB | {cpu:.1f} s, {megabytes:.0f} MB |"
            if not is_trace:
                nsys_wall, nsys_cpu, _ = measure_command([list_nsys_candidates()[0], "stats", path])
                row += f" {nsys_cpu:.1f} s | {cpu / nsys_cpu:.2f} | {wall / nsys_wall:.2f} |"
            print(row, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
