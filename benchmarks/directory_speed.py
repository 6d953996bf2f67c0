"""Time `analyze` on a directory of 100 copies of a report, against another checkout.

Runs alternate, and each figure is the median.

Usage: python benchmarks/directory_speed.py REPORT BASELINE_CHECKOUT
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

REPORT_COUNT, RUN_COUNT = 100, 3


def measure_seconds(checkout: Path, directory: str) -> float:
    environment = os.environ | {"PYTHONPATH": f"{checkout}{os.pathsep}{checkout / 'kernels'}"}
    command = [sys.executable, "-P", "-m", "cutlt_ncu", "analyze", directory]
    start = time.perf_counter()
    subprocess.run(command, env=environment, stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - start


def main() -> None:
    report, baseline = map(Path, sys.argv[1:])
    with tempfile.TemporaryDirectory() as directory:
        for index in range(REPORT_COUNT):
            shutil.copy(report, Path(directory, f"rank{index}.ncu-rep"))
        checkouts = baseline, Path(__file__).resolve().parent.parent
        runs = [[measure_seconds(checkout, directory) for checkout in checkouts] for _ in range(RUN_COUNT)]
    before, after = map(median, zip(*runs, strict=True))
    print(f"baseline {before:.1f} s, this checkout {after:.1f} s: {before / after:.1f}x")


if __name__ == "__main__":
    main()
