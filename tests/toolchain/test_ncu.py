import pytest

from cutlt_ncu.errors import HostError
from cutlt_ncu.toolchain import ncu as ncu_locator
from cutlt_ncu.toolchain.ncu_export import export_csv


def create_executable(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch(0o755)
    return path


@pytest.fixture
def host_root(monkeypatch, tmp_path):
    """A host whose only installation directories are under tmp_path."""
    for name in ("CUDA_HOME", "CUDA_PATH", "CUDA_ROOT", "CONDA_PREFIX"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PATH", str(tmp_path / "path"))
    monkeypatch.setattr("sys.prefix", str(tmp_path))
    monkeypatch.setattr(ncu_locator, "INSTALL_PATTERNS", (f"{str(tmp_path)[1:]}/cuda-*/bin/ncu",))
    return tmp_path


def test_lookup_order_is_explicit_then_path_then_newest_installation(host_root):
    with pytest.raises(HostError, match="--ncu PATH"):
        ncu_locator.require_ncu()
    old, new = (
        create_executable(host_root / "cuda-12.9/bin/ncu"),
        create_executable(host_root / "cuda-12.10/bin/ncu"),
    )
    assert ncu_locator.find_ncu() == new
    on_path = create_executable(host_root / "path/ncu")
    assert ncu_locator.find_ncu() == on_path
    assert ncu_locator.find_ncu(old) == ncu_locator.find_ncu(host_root / "cuda-12.9") == old
    with pytest.raises(HostError, match="not an executable ncu"):
        ncu_locator.require_ncu(host_root / "typo")


def test_npm_check_updates_is_not_ncu(host_root):
    (host_root / "path").mkdir()
    (host_root / "path/ncu").symlink_to(
        create_executable(host_root / "node_modules/npm-check-updates/build/cli.js")
    )
    assert ncu_locator.find_ncu() is None


def test_export_uses_base_units_and_writes_no_file_on_failure(ncu, samples, tmp_path):
    export_csv(ncu, samples["sobelFloat"], tmp_path / "a.csv")
    units = (tmp_path / "a.csv").read_text().splitlines()[1]
    assert '"ns"' in units and '"us"' not in units
    with pytest.raises(HostError, match="could not export"):
        export_csv(ncu, tmp_path / "a.csv", tmp_path / "b.csv")
    assert not (tmp_path / "b.csv").exists()


def test_user_configuration_does_not_alter_the_export(ncu, samples, tmp_path, monkeypatch):
    export_csv(ncu, samples["sobelFloat"], tmp_path / "expected.csv")
    (tmp_path / "config.ncu-cfg").write_text(
        "[Default]\n--metrics launch__grid_size\n--print-kernel-base mangled\n"
    )
    monkeypatch.chdir(tmp_path)
    export_csv(ncu, samples["sobelFloat"], tmp_path / "actual.csv")
    assert (tmp_path / "actual.csv").read_text() == (tmp_path / "expected.csv").read_text()
