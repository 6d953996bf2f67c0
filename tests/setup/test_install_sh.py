import shutil

import pytest

from cutlt_ncu import __version__
from tests.conftest import ROOT, require
from tests.setup.conftest import BIN_DIRECTORY

LINK = ".local/bin/cutlt-ncu"
VENV = ".local/share/cutlt-ncu/venv"


@pytest.fixture
def with_pip(user, offline):
    user.env |= offline
    return user


@pytest.fixture
def with_uv(with_pip, tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/uv").symlink_to(BIN_DIRECTORY / "uv")
    with_pip.env["PATH"] = f"{tmp_path / 'bin'}:{with_pip.env['PATH']}"
    return with_pip


@pytest.mark.parametrize("fixture_name", ["with_pip", "with_uv"])
def test_install_upgrade_delete_the_checkout_and_uninstall(fixture_name, request, checkout):
    user = request.getfixturevalue(fixture_name)
    assert "export PATH" in user.run(checkout / "install.sh", "--claude", "--target", "my skills")
    assert list((user.home / VENV).glob("lib/*/site-packages/cutlt_ncu/cli/__pycache__/skill.*.pyc"))

    with (checkout / "SKILL.md").open("a") as skill:
        skill.write("Upgraded.\n")
    user.run(checkout / "install.sh", "--claude")
    directory = user.home / ".claude/skills/cutlt-ncu"
    assert (directory / "SKILL.md").read_text().endswith("Upgraded.\n")

    script = shutil.copy(checkout / "install.sh", checkout.parent)
    shutil.rmtree(checkout)
    assert __version__ in user.run(directory / "scripts/cutlt-ncu", "--version")

    assert "Kept the command" in user.run(script, "--uninstall", "--claude")
    assert __version__ in user.run(user.home / LINK, "--version")
    user.run(script, "--uninstall")
    assert user.list_files() == []


def test_environment_with_an_older_python_is_recreated(with_uv, checkout):
    python = require(shutil.which(ROOT / ".tools/python3.12/bin/python"), "needs Python 3.12 from .ci/run")
    venv = with_uv.home / VENV
    with_uv.run(python, "-m", "venv", "--without-pip", venv, PYTHONPATH="")
    (venv / "made-by-install.sh").write_text("format 1\n")
    with_uv.run(checkout / "install.sh", "--cli-only", status=3, PYTHON=python)
    assert "3.12" in with_uv.run(venv / "bin/python", "--version")

    with_uv.run(checkout / "install.sh", "--cli-only")
    assert not (venv / "lib/python3.12").exists()
    assert __version__ in with_uv.run(with_uv.home / LINK, "--version")
    with_uv.run(checkout / "install.sh", "--uninstall")
    assert with_uv.list_files() == []


def test_unmanaged_command_is_preserved(with_uv, checkout):
    unmanaged = with_uv.home / LINK
    unmanaged.parent.mkdir(parents=True)
    unmanaged.write_text("unmanaged")
    assert "did not write it" in with_uv.run(checkout / "install.sh")
    with_uv.run(checkout / "install.sh", "--uninstall")
    assert (with_uv.list_files(), unmanaged.read_text()) == ([LINK], "unmanaged")


def test_unmanaged_environment_is_preserved(user, checkout):
    (user.home / VENV).mkdir(parents=True)
    (user.home / VENV / "unmanaged").touch()
    assert "did not create it" in user.run(checkout / "install.sh", status=2)
    user.run(checkout / "install.sh", "--uninstall")
    assert user.list_files() == [f"{VENV}/unmanaged"]


@pytest.mark.parametrize(
    "options", [["--clod"], ["--target"], ["--target", "--claude"], ["--cli-only", "--kimi"]]
)
def test_invalid_options_write_no_files(user, checkout, options):
    assert user.run(checkout / "install.sh", *options, status=2).startswith("Error: ")
    assert user.list_files() == []


def test_unsupported_python_exits_3(user, checkout):
    assert "3.15 or later" in user.run(checkout / "install.sh", status=3, PYTHON="false")


def test_as_a_plugin_the_launcher_installs_the_command_once(with_uv, checkout):
    launcher = checkout / "scripts/cutlt-ncu"
    assert "Installing" in with_uv.run(launcher, "--version")
    assert with_uv.run(launcher, "--version") == f"cutlt-ncu, version {__version__}\n"
