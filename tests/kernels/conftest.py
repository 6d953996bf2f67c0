from importlib import import_module

import pytest


@pytest.fixture
def emulated_cutile(monkeypatch, tmp_path):
    """Make the kernels take NumPy arrays and run on the emulator."""
    monkeypatch.setenv("CUTLT_NCU_TUNED", str(tmp_path / "tuned"))
    with import_module("tests.kernels.tile_emulator").install_emulator():  # the import skips without cuTile
        yield
