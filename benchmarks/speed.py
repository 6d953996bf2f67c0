"""Time the commands that read reports beside `ncu --import`, as whole processes, and print the ratios.

    python benchmarks/speed.py [--large] [--repeats N] [--work DIR] [--report FILE]

Inputs are the sample reports that ship with ncu, merged by its ReportMergeTool. Runs alternate, and
each figure is the median. Memory is the peak resident size of the largest process in a command.
--large adds the 1,000-launch report, which takes over 1 GB of disk and some minutes.
"""

from __future__ import annotations

import argparse
import compileall
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import NamedTuple

from compression import zstd

import cutlt_ncu
from cutlt_ncu.toolchain.ncu import require_ncu

CLI = [sys.executable, "-m", "cutlt_ncu"]
ANALYZE = [*CLI, "analyze"]
RAW_CSV = ["--page", "raw", "--csv"]
EXPORTS = {"Details text": [], "Details CSV": ["--csv"], "Raw text": ["--page", "raw"], "Raw CSV": RAW_CSV}
Command = list[str | Path]


class ResourceUsage(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float


def measure_command(command: Command) -> ResourceUsage:
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"Failed with status {process.returncode}: {' '.join(map(str, command))}")
    return ResourceUsage(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def compare_commands(title: str, target: str, command: Command, baseline: Command, repeats: int) -> None:
    runs = [(measure_command(command), measure_command(baseline)) for _ in range(repeats)]
    usage, baseline_usage = (
        ResourceUsage(*map(median, zip(*side, strict=True))) for side in zip(*runs, strict=True)
    )
    cells = [f"{a / b:.2f}× ({a:.4g} / {b:.4g})" for a, b in zip(usage, baseline_usage, strict=True)]
    print(f"| {title} | {' | '.join(cells)} | {target} |", flush=True)


def merge_reports(extras: Path, reports: list[Path], copies: int, target: Path) -> Path:
    """Return a report with the launches of `copies` reports, taken in turn from `reports`."""
    if not target.exists():
        with tempfile.TemporaryDirectory(dir=target.parent) as directory:
            for index in range(copies):
                shutil.copyfile(reports[index % len(reports)], Path(directory, f"{index:04}.ncu-rep"))
            tool = extras / "ReportUtils/ReportMergeTool"
            command: Command = [tool, "-i", directory, "-o", target, "-r", "concat"]
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return target


def repeat_export(export: Path, times: int) -> Path:
    """Return a file with `times` copies of `export`."""
    target = export.with_suffix(f".x{times}")
    with target.open("wb") as stream:
        for _ in range(times):
            with export.open("rb") as source:
                shutil.copyfileobj(source, stream)
    return target


def compare_queries(ncu: Path, report: Path, repeats: int) -> None:
    """Time each query against the ncu page that has the same data, and against `analyze`."""
    queries = {
        "metrics": ["--page", "details"],
        "metrics dram__bytes": ["--page", "raw"],
        "source": ["--page", "source", "--print-source", "cuda,sass"],
        "source --sass": ["--page", "source"],
    }
    compare_commands(report.name, "0.5×, 1×", [*ANALYZE, report], [ncu, "--import", report], repeats)
    for query, options in queries.items():
        name, *arguments = query.split()
        command: Command = [*CLI, name, report, *arguments]
        compare_commands(
            f"`{query}` against ncu", "0.5×", command, [ncu, "--import", report, *options], repeats
        )
        compare_commands(f"`{query}` against `analyze`", "1×", command, [*ANALYZE, report], repeats)


def run_benchmarks(work_directory: Path, repeats: int, large: bool, report: Path | None) -> None:
    ncu = require_ncu()
    ncu_directory = ncu.resolve().parent
    directories = [ncu_directory / "extras", *ncu_directory.parent.glob("nsight-compute*/extras")]
    extras = next((directory for directory in directories if directory.is_dir()), None)
    if extras is None:
        sys.exit(f"No extras directory beside {ncu}.")
    samples = sorted(extras.glob("samples/*/*.ncu-rep"))
    single_report = next(path for path in samples if path.stem == "transposeCoalesced")
    largest = sorted(samples, key=lambda path: path.stat().st_size)[-3:]  # half a megabyte each
    compileall.compile_dir(Path(cutlt_ncu.__file__).parent, quiet=1)  # as an installer does

    print(
        "| Input | Time (s) | CPU time (s) | Peak memory (MB) | Target: time, memory |\n|---|---|---|---|---|"
    )
    compare_queries(ncu, report or single_report, repeats)
    if report:
        return
    other_report = single_report.with_stem("transposeNoBankConflicts")
    import_both: Command = [
        "sh",
        "-c",
        '"$0" --import "$1" && "$0" --import "$2"',
        ncu,
        single_report,
        other_report,
    ]
    compare_commands(
        "`compare`", "0.5×", [*CLI, "compare", single_report, other_report], import_both, repeats
    )
    report_100 = merge_reports(extras, largest, 100, work_directory / "100.ncu-rep")
    analyze_100: Command = [*ANALYZE, report_100]
    compare_commands("100 launches", "0.5×, 1×", analyze_100, [ncu, "--import", report_100], repeats)
    compressed = report_100.with_suffix(".ncu-repz")
    with report_100.open("rb") as source, zstd.open(compressed, "wb") as target:
        shutil.copyfileobj(source, target)
    compare_commands(
        "Compressed, against uncompressed", "2×, 1×", [*ANALYZE, compressed], analyze_100, repeats
    )
    if large:
        report_1000 = merge_reports(extras, [report_100], 10, work_directory / "1000.ncu-rep")
        title = f"1,000 launches, {report_1000.stat().st_size / 1e6:.0f} MB, against raw CSV export"
        compare_commands(
            title, "0.5×, 1×", [*ANALYZE, report_1000], [ncu, "--import", report_1000, *RAW_CSV], repeats
        )
    for title, options in EXPORTS.items():
        with (export := work_directory / title.replace(" ", "-")).open("wb") as stream:
            subprocess.run([ncu, "--import", report_100, *options], stdout=stream, check=True)
        long_command: Command = [*ANALYZE, repeat_export(export, 10)]
        compare_commands(
            f"{title}, 1,000 launches against 100", "12×, 12×", long_command, [*ANALYZE, export], repeats
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--large", action="store_true", help="also time the 1,000-launch report")
    parser.add_argument("--repeats", type=int, default=3, help="runs of each command (default 3)")
    parser.add_argument("--work", type=Path, help="keep the inputs in this directory, to reuse them")
    parser.add_argument("--report", type=Path, help="time only `analyze` and the queries, on this report")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        work_directory = options.work or Path(directory)
        work_directory.mkdir(parents=True, exist_ok=True)
        run_benchmarks(work_directory, options.repeats, options.large, options.report)


if __name__ == "__main__":
    main()
