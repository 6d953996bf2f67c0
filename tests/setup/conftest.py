"""A user with an empty home directory, and a copy of the checkout to install from."""

import os
import shutil
import subprocess
import sys
import sysconfig
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.conftest import ROOT

BIN_DIRECTORY = Path(sys.executable).parent


@dataclass
class User:
    home: Path
    env: dict

    def run(self, *command, status=0, cwd=None, **env):
        result = subprocess.run(
            list(map(str, command)),
            cwd=cwd or self.home,
            env=self.env | env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
        )
        assert result.returncode == status, result.stdout + result.stderr
        return result.stdout + result.stderr

    def list_files(self):
        """Return the files in the home directory, except the installers' caches."""
        paths = (path.relative_to(self.home) for path in self.home.rglob("*") if not path.is_dir())
        return sorted(path.as_posix() for path in paths if path.parts[0] not in (".cache", "Library"))


def create_user(directory):
    home = directory / "a user's home"
    home.mkdir()
    inherited_prefixes = ("PIP_", "SSL_", "TMPDIR", "LANG", "HTTPS_PROXY", "https_proxy")
    env = {name: value for name, value in os.environ.items() if name.startswith(inherited_prefixes)}
    return User(home, env | {"HOME": str(home), "PATH": "/usr/bin:/bin", "PYTHON": sys.executable})


def copy_checkout(directory):
    ignored = shutil.ignore_patterns(".*", "__pycache__", "build", "dist", "ncu_reports")
    return Path(shutil.copytree(ROOT, directory / "the checkout", ignore=ignored))


@pytest.fixture
def user(tmp_path):
    return create_user(tmp_path)


@pytest.fixture
def checkout(tmp_path):
    return copy_checkout(tmp_path)


@pytest.fixture(scope="session")
def offline(tmp_path_factory):
    """Settings under which pip and uv install only this project, and use the test environment's packages."""
    directory = tmp_path_factory.mktemp("site-packages")
    for entry in Path(sysconfig.get_path("purelib")).iterdir():
        if "cutlt" not in entry.name and not entry.name.startswith("pip"):
            (directory / entry.name).symlink_to(entry)
    (directory / "uv.toml").write_text("offline = true\nno-build-isolation = true\n[pip]\nno-deps = true\n")
    return {
        "PYTHONPATH": str(directory),
        "PIP_NO_INDEX": "1",
        "PIP_NO_BUILD_ISOLATION": "0",  # pip reads this as "build isolation: off"
        "UV_CONFIG_FILE": str(directory / "uv.toml"),
    }
