"""Installation modes, with a stub of make_env.sh that logs its arguments."""

import shutil
import subprocess
import sys

import pytest

from cutlt_ncu.bundle.requests import CaseRequest
from cutlt_ncu.doctor.capabilities import build_host_report
from cutlt_ncu.doctor.checks import HostCheck
from cutlt_ncu.errors import HostError
from cutlt_ncu.harness.gpu import import_cupy
from cutlt_ncu.render import doctor
from cutlt_ncu.skill.agents import resolve_skill_directories
from cutlt_ncu.static.user_module import _import_cutile
from cutlt_ncu.toolchain import cuda_tools
from tests.conftest import ROOT

VENV = ".local/share/cutlt-ncu/venv"


@pytest.fixture
def run_installer(user, tmp_path):
    """Return a function that runs install.sh and returns the last arguments of make_env.sh."""
    directory = tmp_path / "project"
    (directory / "scripts").mkdir(parents=True)
    for name in ("install.sh", "pyproject.toml"):
        (directory / name).write_bytes((ROOT / name).read_bytes())
    (directory / "scripts/make_env.sh").write_text('shift; printf %s "$*" >"$HOME/arguments"\n')

    def run(*options):
        user.run("sh", directory / "install.sh", "--cli-only", *options)
        return (user.home / "arguments").read_text().replace(str(directory.resolve()), "PROJECT")

    return run


def test_analysis_only_persists_until_full_is_given(run_installer):
    assert run_installer("--analysis-only") == "--no-deps PROJECT"
    assert run_installer() == "--no-deps PROJECT"
    assert run_installer("--full") == "PROJECT"
    assert run_installer() == "PROJECT"
    assert run_installer("--analysis-only") == "PROJECT"


def test_analysis_only_requirements_include_mcp_and_no_gpu_package(run_installer, user):
    run_installer("--analysis-only", "--mcp")
    requirements = (user.home / VENV / "requirements.txt").read_text()
    assert "click" in requirements and "mcp" in requirements
    assert not any(name in requirements for name in ("cupy", "cuda", "nvidia"))


@pytest.mark.parametrize(("extra", "package"), [("bench", "nvidia_cublas-13.dist-info"), ("mcp", "mcp")])
def test_an_upgrade_keeps_an_installed_extra(run_installer, user, extra, package):
    assert run_installer(f"--{extra}") == f"PROJECT[{extra}]"
    (user.home / VENV / "lib/python3.15/site-packages" / package).mkdir(parents=True)
    assert run_installer() == f"PROJECT[{extra}]"


@pytest.mark.parametrize("mode", ["--analysis-only", "--full"])
@pytest.mark.parametrize(
    "use_package",
    [
        import_cupy,
        CaseRequest("matmul").create_case,
        lambda: _import_cutile("missing"),
        lambda: cuda_tools.run_tool("tileiras"),
        lambda: cuda_tools.run_nvcc([], ROOT, 1),
    ],
)
def test_advice_for_a_missing_package_follows_the_mode(run_installer, user, monkeypatch, mode, use_package):
    run_installer(mode)
    monkeypatch.setattr(sys, "prefix", str(user.home / VENV))
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.setitem(sys.modules, "cupy", None)
    monkeypatch.setitem(sys.modules, "cuda.tile", None)
    monkeypatch.setattr(cuda_tools, "find_tool", lambda tool: None)
    monkeypatch.setattr(cuda_tools.shutil, "which", lambda *arguments, **options: None)
    with pytest.raises(HostError) as raised:
        use_package()
    assert ("./install.sh --full" in str(raised.value)) == (mode == "--analysis-only")
    assert ("pip install" in str(raised.value)) == (mode == "--full")


@pytest.mark.parametrize("is_variable_set", [False, True])
def test_the_plugin_environment_is_in_the_data_directory_and_follows_updates(user, is_variable_set):
    plugins = user.home.resolve() / ".claude/plugins"
    data_directory = plugins / ("custom" if is_variable_set else "data/tool-market")
    variables = {"CLAUDE_PLUGIN_DATA": str(data_directory)} if is_variable_set else {}
    for version in ("1.0", "1.1"):
        scripts = plugins / "cache/market/tool" / version / "scripts"
        scripts.mkdir(parents=True)
        (scripts.parent / "pyproject.toml").touch()
        (scripts / "cutlt-ncu").write_bytes((ROOT / "scripts/cutlt-ncu").read_bytes())
        (scripts / "make_env.sh").write_text('mkdir -p "$1/bin"; ln -sf /bin/echo "$1/bin/cutlt-ncu"\n')
        assert f"Installing into {data_directory}/.venv" in user.run("sh", scripts / "cutlt-ncu", **variables)
        assert user.run("sh", scripts / "cutlt-ncu", "argument", **variables) == "argument\n"


def test_kimi_uses_its_home_variable_and_the_git_root(tmp_path, monkeypatch):
    (tmp_path / ".git").mkdir()
    (tmp_path / "source").mkdir()
    monkeypatch.chdir(tmp_path / "source")
    monkeypatch.setenv("KIMI_CODE_HOME", str(tmp_path / "kimi"))
    assert resolve_skill_directories(["kimi"], False) == [tmp_path / "kimi/skills/cutlt-ncu"]
    assert resolve_skill_directories(["kimi"], True) == [tmp_path / ".kimi-code/skills/cutlt-ncu"]


@pytest.mark.parametrize("lock_tool", ["flock", "perl"])
def test_a_second_launcher_waits_for_the_first_installation(user, tmp_path, lock_tool):
    if not shutil.which(lock_tool):
        pytest.skip(f"needs {lock_tool}")
    scripts, tools = tmp_path / "clone/scripts", tmp_path / "bin"
    scripts.mkdir(parents=True)
    tools.mkdir()
    for name in (lock_tool, "sh", "cat", "dirname", "grep", "ln", "mkdir", "sleep"):
        (tools / name).symlink_to(shutil.which(name))
    (scripts.parent / "pyproject.toml").touch()
    shutil.copy(ROOT / "scripts/cutlt-ncu", scripts)
    # As with a real installer, the command exists before the environment is complete.
    (scripts / "make_env.sh").write_text(
        'mkdir -p "$1/bin"; ln -sf /bin/cat "$1/bin/cutlt-ncu"; echo started; sleep 1; echo complete >>log\n'
    )
    command = [scripts / "cutlt-ncu", "log"]
    environment = user.env | {"PATH": str(tools)}
    with subprocess.Popen(command, cwd=user.home, env=environment, stdout=subprocess.PIPE) as first:
        assert first.stdout.readline() == b"started\n"
        assert user.run(*command, **environment) == "complete\n"
        assert first.stdout.read() == b"complete\n"


@pytest.mark.parametrize("mode", ["--analysis-only", "--full"])
def test_doctor_advises_the_option_that_adds_the_compiler(run_installer, user, monkeypatch, mode):
    run_installer(mode)
    monkeypatch.setattr(sys, "prefix", str(user.home / VENV))
    report = build_host_report([HostCheck("compiler", "missing", "not_installed", {"missing": ["tileiras"]})])
    fix = doctor.build_json(report)["checks"][0]["fix"]
    assert ("./install.sh --full" in fix) == (mode == "--analysis-only")
    assert fix in doctor.render_markdown(report)
