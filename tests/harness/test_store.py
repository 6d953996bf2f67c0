from dataclasses import replace

import pytest

from cutlt_ncu.bundle.requests import CaseRequest
from cutlt_ncu.errors import HostError
from cutlt_ncu.harness import store
from cutlt_ncu.harness.gpu import GpuDevice

GPU = GpuDevice("Some GPU", "sm_90", 132, 2**20, "cuTile 1, tileiras 2")
REQUEST = CaseRequest("vector_add", "tuned", "4096", "f32")


@pytest.fixture
def stored_path(monkeypatch, tmp_path):
    monkeypatch.setenv("CUTLT_NCU_TUNED", str(tmp_path / "tuned"))
    return store.save_config(REQUEST, GPU, {"TILE": 256, "occupancy": None}, 1.5)


def test_stored_config_applies_only_to_its_gpu_compiler_and_case(stored_path):
    assert store.resolve_config(CaseRequest("vector_add", shape="4096"), GPU).case.config == {"TILE": 256}
    others = [
        (replace(REQUEST, **fields), GPU)
        for fields in ({"shape": "4097"}, {"dtype": "f16"}, {"variant": "naive"})
    ]
    others += [
        (REQUEST, replace(GPU, **fields)) for fields in ({"name": "B"}, {"compiler": "3"}, {"sm_count": 16})
    ]
    assert not any(store.resolve_config(*other).tuned for other in others)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "[]",
        '{"schema": 2, "config": {}}',
        '{"schema": 1, "config": 3}',
        '{"schema": 1, "config": {"TILE": 3}}',
    ],
)
def test_invalid_file_gives_default_config_and_note(stored_path, text):
    stored_path.write_text(text)
    resolved = store.resolve_config(REQUEST, GPU)
    assert not resolved.tuned and [note.code for note in resolved.notes] == ["harness.stored_config_ignored"]


def test_failed_write_keeps_previous_config(stored_path, monkeypatch):
    def raise_disk_full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", raise_disk_full)
    with pytest.raises(HostError, match="No space"):
        store.save_config(REQUEST, GPU, {"TILE": 512}, 1.0)
    assert list(stored_path.parent.iterdir()) == [stored_path]
    assert store.resolve_config(REQUEST, GPU).case.config == {"TILE": 256}
