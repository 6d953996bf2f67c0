"""The main commands, from a wheel and from a git URL installed outside the checkout."""

import json
import os
import shutil
import sys

import pytest

from tests.conftest import require
from tests.setup.conftest import BIN_DIRECTORY, copy_checkout, create_user


@pytest.fixture(scope="module", params=["wheel", "git"])
def installed(request, tmp_path_factory, offline):
    """A user, and the command installed for them from a checkout that has since been deleted."""
    directory = tmp_path_factory.mktemp(request.param)
    user, checkout = create_user(directory), copy_checkout(directory)
    if request.param == "wheel":
        # As `build` does it: the wheel comes from the source archive, so both must be complete.
        user.run(
            BIN_DIRECTORY / "uv",
            "build",
            "--python",
            sys.executable,
            "--out-dir",
            directory,
            checkout,
            **offline,
        )
        source = next(directory.glob("*.whl"))
    else:
        git = (require(shutil.which("git"), "needs git"), "-c", "user.name=test", "-c", "user.email=test")
        for arguments in (["init"], ["add", "."], ["commit", "-m", "Test"]):
            user.run(*git, *arguments, cwd=checkout)
        source = f"git+{checkout.rename(directory / 'repository').as_uri()}"

    # In CI the wheel fetches its own dependencies, which shows that they are all declared.
    if request.param == "git" or not os.environ.get("CI"):
        user.env |= offline
    user.run(sys.executable, "-m", "venv", directory / "venv")
    user.run(directory / "venv/bin/python", "-m", "pip", "install", "--no-cache-dir", source)
    shutil.rmtree(checkout if request.param == "wheel" else directory / "repository")
    yield user, directory / "venv/bin/cutlt-ncu"
    shutil.rmtree(directory / "venv")


def test_profile_matmul(installed):
    require(sys.platform != "darwin", "needs the cuTile compiler")
    user, command = installed
    user.run(command, "profile", "matmul", "--format", "json", "-o", "matmul.json", PATH=os.environ["PATH"])
    [kernel] = json.loads((user.home / "matmul.json").read_text())["kernels"]
    assert (kernel["language"], kernel["resources"]["tensor_cores"]) == ("cutile", True)


@pytest.mark.parametrize("output_format", ["markdown", "json", "html"])
def test_analyze(installed, samples, output_format):
    user, command = installed
    text = user.run(command, "analyze", samples["transposeCoalesced"], "--format", output_format)
    assert "sharedBankConflicts.cu" in text
    assert "bank_conflicts" in text or "bank conflicts" in text.lower()


def test_skill_install(installed):
    user, command = installed
    user.run(command, "skill", "install", "--claude")
    directory = user.home / ".claude/skills/cutlt-ncu"
    user.run(BIN_DIRECTORY / "agentskills", "validate", directory)
    assert "matmul" in user.run(directory / "scripts/cutlt-ncu", "kernels")
