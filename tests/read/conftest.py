import os
import subprocess
from functools import cache

import pytest

from cutlt_ncu.read import load_profile

EXPORT_OPTIONS = {
    "details": [],
    "details-csv": ["--csv"],
    "details-all": ["--print-details", "all"],
    "details-names": ["--print-details", "all", "--print-metric-name", "label-name"],
    "raw": ["--page", "raw"],
    "raw-csv": ["--page", "raw", "--csv"],
    "summary": ["--print-summary", "per-kernel"],
    "summary-csv": ["--print-summary", "per-kernel", "--csv"],
}


@pytest.fixture(scope="session")
def export_report(ncu, tmp_path_factory):
    """Return a function that exports a report with the real ncu, and returns the file's path."""
    directory = tmp_path_factory.mktemp("exports")

    @cache
    def export(report, export_format):
        path = directory / f"{report.stem}.{export_format}"
        command = [ncu, "--import", report, *EXPORT_OPTIONS[export_format]]
        path.write_bytes(subprocess.check_output(command, env={**os.environ, "LC_ALL": "C"}))
        return path

    return export


@pytest.fixture
def load_content(tmp_path):
    """Return a function that loads a file with the given text or bytes."""

    def load(content, **options):
        path = tmp_path / "input"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_profile([path], **options)

    return load
