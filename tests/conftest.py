"""Fixtures for what tests need from outside the project: ncu, its sample reports and the corpus."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # the emulated tiles are too small for multithreading

ROOT = Path(__file__).resolve().parent.parent

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


def require(found, reason):
    """Skip on a user's machine when something optional is missing. In CI that is a failure."""
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    return found


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not any(Path("/dev").glob("nvidia[0-9]*")):
        pytest.skip("needs an NVIDIA GPU")


@pytest.fixture(scope="session")
def ncu():
    """The real ncu: the one that .ci/run installs, or the one on PATH."""
    found = shutil.which("ncu", path=ROOT / ".tools/ncu/bin") or shutil.which("ncu")
    return Path(require(found, "needs Nsight Compute (ncu) on PATH"))


@pytest.fixture(scope="session")
def samples(ncu):
    """The reports that ship with ncu, by stem: samples["sobelDouble"]."""
    home = ncu.resolve().parent
    directories = [home, *sorted(home.parent.glob("nsight-compute*"))]
    found = {
        path.stem: path for directory in directories for path in directory.glob("extras/samples/*/*.ncu-rep")
    }
    return require(found, "needs the sample reports in ncu's extras/samples")


@pytest.fixture(scope="session")
def corpus():
    """The directory of public profiles, which is not part of the project."""
    if os.environ.get("CUTLT_NCU_CORPUS") == "none":
        pytest.skip("the corpus of public profiles is declared absent")
    directory = Path(os.environ.get("CUTLT_NCU_CORPUS", ROOT.parent / "shared/corpus"))
    require(directory.is_dir(), "needs the corpus of public profiles; set CUTLT_NCU_CORPUS")
    return directory


@pytest.fixture(scope="session")
def cli():
    """Run the command line in a process of its own: cli("analyze", path, input=text)."""

    def run(*args, **options):
        command = [sys.executable, "-m", "cutlt_ncu", *map(str, args)]
        return subprocess.run(command, capture_output=True, encoding="utf-8", check=False, **options)

    return run
