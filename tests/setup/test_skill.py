import hashlib
import json
import os
import shutil
import sys

import pytest

from cutlt_ncu import __version__
from tests.conftest import ROOT
from tests.setup.conftest import BIN_DIRECTORY

SKILL = (sys.executable, "-m", "cutlt_ncu", "skill")


@pytest.fixture(autouse=True)
def import_this_checkout(user):
    user.env["PYTHONPATH"] = f"{ROOT}:{ROOT / 'kernels'}"


def list_skills(user):
    return [
        name.removesuffix("/cutlt-ncu/SKILL.md") for name in user.list_files() if name.endswith("SKILL.md")
    ]


@pytest.mark.parametrize(
    ("agent", "user_directory", "project_directory"),
    [
        ("claude", ".claude/skills", ".claude/skills"),
        ("codex", ".agents/skills", ".agents/skills"),
        ("cursor", ".cursor/skills", ".cursor/skills"),
        ("kimi", ".kimi-code/skills", ".kimi-code/skills"),
        ("gemini", ".gemini/skills", ".gemini/skills"),
        ("copilot", ".copilot/skills", ".github/skills"),
        ("opencode", ".config/opencode/skills", ".opencode/skills"),
    ],
)
def test_skill_is_installed_in_each_agents_directories(user, agent, user_directory, project_directory):
    (user.home / "work").mkdir()
    user.run(*SKILL, "install", f"--{agent}")
    user.run(*SKILL, "install", f"--{agent}", "--project", cwd=user.home / "work")
    assert list_skills(user) == [user_directory, f"work/{project_directory}"]
    user.run(*SKILL, "uninstall")
    assert user.list_files() == []


@pytest.mark.parametrize("options", [[], ["--all-agents"]])
def test_all_agents_installs_into_two_directories(user, options):
    user.run(*SKILL, "install", *options)
    assert list_skills(user) == [".agents/skills", ".claude/skills"]


def test_uninstall_removes_only_the_selected_directories(user):
    user.run(*SKILL, "install", "--claude", "--target", "first", "--target", "second/cutlt-ncu")
    user.run(*SKILL, "uninstall", "--target", "first")
    assert list_skills(user) == [".claude/skills", "second"]


def test_installed_skill_is_valid_and_finds_the_command(user):
    user.run(*SKILL, "install", "--claude")
    directory = user.home / ".claude/skills/cutlt-ncu"
    user.run(BIN_DIRECTORY / "agentskills", "validate", directory)
    assert (directory / "SKILL.md").read_bytes() == (ROOT / "SKILL.md").read_bytes()
    assert __version__ in user.run(directory / "scripts/cutlt-ncu", "--version")
    assert "not a tile" in user.run(
        directory / "scripts/cutlt-ncu", "layout", "banks", "--tile", "a b", "--access", "row", status=2
    )


def test_launcher_falls_back_on_path_and_never_recurses(user):
    user.run(*SKILL, "install", "--claude")
    scripts = user.home / ".claude/skills/cutlt-ncu/scripts"
    (scripts / "python-path").write_text("/another/machine/python\n")
    assert __version__ in user.run(scripts / "cutlt-ncu", "--version", PATH=f"{BIN_DIRECTORY}:/usr/bin:/bin")
    assert "install.sh" in user.run(scripts / "cutlt-ncu", status=3, PATH=f"{scripts}:/usr/bin:/bin")


def test_format_1_records_are_upgraded_and_uninstalled(user):
    directory = user.home / "skills/cutlt-ncu"
    files = {"SKILL.md": b"earlier", "scripts/cutlt-ncu": b"launcher", "scripts/python-path": b"/python\n"}
    hashes = {name: hashlib.sha256(data).hexdigest() for name, data in files.items()}
    registry = user.home / ".local/share/cutlt-ncu/skills.json"
    registry_text = json.dumps({"format": 1, "folders": [str(directory)]}, indent=2) + "\n"

    def write_earlier_installation():
        (directory / "scripts").mkdir(parents=True)
        for name, data in files.items():
            (directory / name).write_bytes(data)
        (directory / ".cutlt-ncu.json").write_text(
            json.dumps({"format": 1, "files": hashes}, indent=2) + "\n"
        )
        registry.parent.mkdir(parents=True, exist_ok=True)
        registry.write_text(registry_text)

    write_earlier_installation()
    user.run(*SKILL, "uninstall")
    assert user.list_files() == []

    write_earlier_installation()
    user.run(*SKILL, "install", "--target", "skills")
    assert (directory / "SKILL.md").read_bytes() == (ROOT / "SKILL.md").read_bytes()
    assert registry.read_text() == registry_text
    hashes = {name: hashlib.sha256((directory / name).read_bytes()).hexdigest() for name in files}
    assert json.loads((directory / ".cutlt-ncu.json").read_text()) == {"format": 1, "files": hashes}


def test_unmanaged_skill_blocks_install_and_is_not_uninstalled(user):
    unmanaged = user.home / ".agents/skills/cutlt-ncu/SKILL.md"
    unmanaged.parent.mkdir(parents=True)
    unmanaged.write_text("unmanaged")
    assert "SKILL.md was modified or not written by cutlt-ncu" in user.run(*SKILL, "install", status=2)
    user.run(*SKILL, "uninstall", "--all-agents")
    assert user.list_files() == [".agents/skills/cutlt-ncu/SKILL.md"]
    assert unmanaged.read_text() == "unmanaged"


def test_users_edits_and_additions_are_kept(user):
    user.run(*SKILL, "install", "--target", ".")
    (user.home / "cutlt-ncu/notes.md").write_text("added")
    user.run(*SKILL, "install", "--target", ".")
    (user.home / "cutlt-ncu/SKILL.md").write_text("edited")
    user.run(*SKILL, "install", "--target", ".", status=2)
    assert "kept" in user.run(*SKILL, "uninstall")
    assert user.list_files() == ["cutlt-ncu/SKILL.md", "cutlt-ncu/notes.md"]
    assert (user.home / "cutlt-ncu/SKILL.md").read_text() == "edited"


@pytest.mark.parametrize("value", [7, ["SKILL.md", 7], "SKILL.md"])
def test_malformed_manifest_and_registry_list_nothing(user, value):
    user.run(*SKILL, "install", "--target", ".")
    (user.home / "cutlt-ncu/.cutlt-ncu.json").write_text(json.dumps({"files": value}))
    (user.home / ".local/share/cutlt-ncu/skills.json").write_text(json.dumps({"folders": value}))
    user.run(*SKILL, "uninstall", "--target", ".")
    assert "cutlt-ncu/SKILL.md" in user.list_files()


def test_symlinked_manifest_does_not_overwrite_its_target(user):
    (user.home / "notes.md").write_text("notes")
    (user.home / "cutlt-ncu").mkdir()
    (user.home / "cutlt-ncu/.cutlt-ncu.json").symlink_to("../notes.md")
    user.run(*SKILL, "install", "--target", ".")
    assert (user.home / "notes.md").read_text() == "notes"


def test_clone_in_the_skills_directory_keeps_its_own_files(user):
    (user.home / "cutlt-ncu").mkdir()
    shutil.copy(ROOT / "SKILL.md", user.home / "cutlt-ncu")
    user.run(*SKILL, "install", "--target", ".")
    user.run(*SKILL, "uninstall")
    assert user.list_files() == ["cutlt-ncu/SKILL.md"]


def test_uncreatable_directory_exits_3(user):
    (user.home / ".claude").write_text("a file")
    assert "--target" in user.run(*SKILL, "install", "--claude", status=3)


def test_plugin_manifest_matches_version_and_skill():
    plugin, marketplace = (
        json.loads((ROOT / f".claude-plugin/{name}.json").read_text()) for name in ("plugin", "marketplace")
    )
    assert plugin["version"] == __version__
    assert f"name: {plugin['name']}\n" in (ROOT / plugin["skills"][0] / "SKILL.md").read_text()
    assert marketplace["plugins"] == [{"name": plugin["name"], "source": "./"}]


@pytest.mark.skipif(sys.platform != "linux", reason="needs a file system that allows any bytes in a name")
def test_paths_that_are_not_utf8_are_installed_and_uninstalled(user, tmp_path):
    prefix = tmp_path / os.fsdecode(b"caf\xe9")
    prefix.symlink_to(sys.prefix)
    target = user.home / prefix.name
    command = (prefix / "bin/python", *SKILL[1:])
    user.run(*command, "install", "--target", target)
    assert b"caf\xe9/bin/python" in (target / "cutlt-ncu/scripts/python-path").read_bytes()
    assert __version__ in user.run(target / "cutlt-ncu/scripts/cutlt-ncu", "--version")
    user.run(*command, "uninstall")
    assert user.list_files() == []
