import json
import venv

import pytest

from tests.conftest import ROOT, require

pytestmark = pytest.mark.usefixtures("compiler")

SOURCE = """import cuda.tile as ct

@ct.kernel
def scale(x, y, tile: ct.Constant[int]):
    values = ct.load(x, (ct.bid(0),), (tile,))
    ct.store(y, (ct.bid(0),), values * 2)
"""
ARGS = ("--arg", "f32[65536]", "--arg", "f32[65536]", "--arg")
MANY_FINDINGS_SOURCE = """import cuda.tile as ct

@ct.kernel
def everything(a, b, c, t: ct.Constant[int]):
    a_tile_with_a_rather_long_name = ct.load(a, (ct.bid(0), 0), (t, t)) + ct.load(b, (ct.bid(0), 0), (t, 1))
    first_long_intermediate = ct.exp(a_tile_with_a_rather_long_name - a_tile_with_a_rather_long_name * 0.25)
    second_long_intermediate = ct.tanh(first_long_intermediate + a_tile_with_a_rather_long_name * 0.125)
    product = ct.mma(first_long_intermediate, second_long_intermediate, ct.zeros((t, t), ct.float32))
    ct.store(c, (ct.bid(0), 0), (product.astype(ct.float64) * 0.1 + 0.3).astype(ct.float32))
"""


@pytest.fixture
def inspect(cli, tmp_path):
    def inspect_source(source, *args, file="k.py", name=":scale"):
        (tmp_path / file).write_bytes(source.encode())
        return cli("inspect", file + name, *args, cwd=tmp_path)

    return inspect_source


def test_json_of_user_kernel(inspect, tmp_path):
    result = inspect(f"print('noise')\n{SOURCE}", *ARGS, "16", "--format", "json")
    (kernel,) = json.loads(result.stdout)["kernels"]
    (finding,) = kernel["findings"]
    assert (kernel["measured"], kernel["bottleneck"], kernel["duration_ns"]) == (False, "UNKNOWN", None)
    assert (finding["cause"], finding["speedup"]) == ("narrow_access", None)
    assert (finding["location"]["file"], finding["location"]["line"]) == ("k.py", 6)
    assert "`tile=1024`" in finding["advice"]
    assert result.stderr == "noise\n"
    assert [path.name for path in tmp_path.iterdir()] == ["k.py"]


def test_json_keeps_its_released_keys(inspect):
    document = json.loads(inspect(SOURCE, *ARGS, "16", "--no-fixes", "--format", "json").stdout)
    kernel = document["kernels"][0]
    finding = kernel["findings"][0]
    for value, expected_keys in (
        (document, "schema kernels warnings notes run_speedup"),
        (
            kernel,
            "name language file launch launches measured duration_ns bottleneck confidence at_limit "
            "resources findings outlook path missing warnings notes signature arguments gpu grid block nvtx "
            "total_ns duration_range_ns run_share units stalls",
        ),
        (
            kernel["resources"],
            "registers shared_bytes spill_bytes threads tensor_cores tma load_bits occupancy occupancy_limit",
        ),
        (finding, "cause detail evidence speedup speedup_range location next_limit advice"),
        (finding["evidence"][0], "metric value unit"),
        (finding["location"], "file line text"),
    ):
        assert set(expected_keys.split()) - value.keys() == set()
    assert finding["detail"].startswith("The 16-element tile of `x`")
    assert [evidence["metric"] for evidence in finding["evidence"]] == ["tile_bytes", "load_bits"]


def test_bundled_kernel_starts_with_the_unmeasured_warning(cli):
    result = cli("inspect", "vector_add", "--shape", "1048576", "--dtype", "f16", "--arch", "sm_80")
    assert "No GPU was used, and nothing was measured" in result.stdout.splitlines()[0]
    assert "f16[1048576]" in result.stdout
    assert "sm_80" in result.stdout


def test_many_findings_fit_in_3000_bytes(inspect):
    result = inspect(
        MANY_FINDINGS_SOURCE, *["--arg", "f32[4096,31]"] * 3, "--arg", "32", "--grid", "4", name=""
    )
    assert "### 3." in result.stdout
    assert len(result.stdout.encode()) <= 3000


def test_crlf_file_with_bom_and_non_ascii_name_gets_source_fixes(inspect):
    source = "\ufeff" + SOURCE.replace("values * 2", "values / (1 + ct.exp(values))").replace("values", "é")
    result = inspect(source.replace("\n", "\r\n"), *ARGS, "1024", file="mön kernel.py", name="")
    assert "+    ct.store(y, (ct.bid(0),), ct.truediv(é, " in result.stdout


def test_file_in_a_package(inspect, tmp_path):
    (tmp_path / "package").mkdir()
    (tmp_path / "package/__init__.py").write_text("SIZE = 1024\n")
    assert "tile=SIZE" in inspect(f"from . import SIZE\n{SOURCE}", *ARGS, "SIZE", file="package/k.py").stdout


def test_python_option_uses_the_oldest_supported_interpreter(inspect):
    environment = ROOT / ".tools/python3.10"
    require((environment / "bin/python").exists(), "needs Python 3.10 with cuda-tile in .tools/python3.10")
    source = f"import sys; assert sys.version_info[:2] == (3, 10)\n{SOURCE}"
    assert "AssertionError" in inspect(source, *ARGS, "1024").stdout
    result = inspect(source, *ARGS, "16", "--python", environment / "bin/python")
    assert "`tile=1024`" in result.stdout, result.stderr
    assert "AssertionError" not in result.stdout


def test_environment_without_cutile_falls_back_to_that_of_cutlt_ncu(inspect, tmp_path):
    venv.create(tmp_path / "env", symlinks=True)
    (next(tmp_path.glob("env/lib/*/site-packages")) / "user_dependency.py").touch()
    source = f"import user_dependency\n{SOURCE}"
    assert "--python PATH" in inspect(source, *ARGS, "1024").stderr
    assert "tile=1024" in inspect(source, *ARGS, "1024", "--python", "env").stdout


def test_output_cannot_replace_the_inspected_file(inspect, tmp_path):
    result = inspect(SOURCE, *ARGS, "1024", "-o", tmp_path / "k.py", "--force")
    assert (result.returncode, (tmp_path / "k.py").read_text()) == (2, SOURCE)
    assert "would overwrite the input" in result.stderr


@pytest.mark.parametrize(
    ("source", "args", "status", "expected"),
    [
        (f"{SOURCE}import missing\n", (), 2, "No module named 'missing'\n  k.py, line 7: import missing"),
        (f"{SOURCE}def (\n", (), 2, "k.py, line 7: def ("),
        ("raise SystemExit(0)\n", (), 2, "__main__"),
        (f"{SOURCE}import os; os._exit(0)\n", (), 3, "Worker process crashed (exit status 0)"),
        (SOURCE.replace("scale", "other"), (), 2, "Its kernels: other."),
        (SOURCE, ARGS[:2], 2, "takes 3 arguments (x, y, tile), but got 1.\n  k.py, line 4: def scale"),
        (SOURCE, (*ARGS, "100"), 2, "not a power of two\n  k.py, line 5: values = "),
        (SOURCE, (*ARGS, str(2**30)), 2, "exceed the maximum"),
        (SOURCE, (*ARGS, "f32[4]"), 2, "`tile` is a constant"),
        (SOURCE, (*ARGS, "16", "--timeout", "0.001"), 3, "timed out after 0.001 s on scale.\n  k.py, line 4"),
        (SOURCE, ("--arch", "sm_75"), 2, "Choose from sm_80"),
        (SOURCE, ("--timeout", "nan"), 2, "--timeout must be"),
        (SOURCE, ("--sms", "0"), 2, "--sms must be"),
        (SOURCE, ("--grid", "0"), 2, "--grid takes"),
        (SOURCE, ("--variant", "naive"), 2, "bundled"),
        (SOURCE, ("--python", "no-such-python"), 2, "not an interpreter"),
    ],
    ids=lambda value: value.partition("\n")[0][:30] if isinstance(value, str) else "",
)
def test_errors_are_short_and_name_the_line(inspect, source, args, status, expected):
    result = inspect(source, *args)
    assert (result.returncode, result.stdout) == (status, "")
    assert expected in result.stderr
    assert len(result.stderr.splitlines()) <= 3


def test_help_warns_that_the_file_runs(cli):
    assert "is imported, and so runs" in " ".join(cli("inspect", "--help").stdout.split())
