import json
import os
from pathlib import Path

import pytest

from tests.collect.conftest import ncu_stub  # noqa: F401
from tests.conftest import ROOT

FAKES_DIRECTORY = Path(__file__).with_name("fakes")


class FakeGpu:
    """Runs the CLI where `cupy`, `torch` and `nvidia-smi` come from fakes/."""

    def __init__(self, cli, directory):
        self._cli, self.directory, self.store_directory = cli, directory, directory / "tuned"
        self._log_path = directory / "gpu.log"

    def build_environment(self, **settings):
        self._log_path.write_text("")
        return {
            **os.environ,
            "PATH": f"{FAKES_DIRECTORY}{os.pathsep}{os.environ['PATH']}",
            "PYTHONPATH": os.pathsep.join(
                [str(FAKES_DIRECTORY), str(ROOT), os.environ.get("PYTHONPATH", str(ROOT))]
            ),
            "CUTLT_NCU_TUNED": str(self.store_directory),
            "FAKE_GPU": json.dumps({"log": str(self._log_path), **settings}),
        }

    def __call__(self, command_line, **settings):
        return self._cli(*command_line.split(), env=self.build_environment(**settings), cwd=self.directory)

    def run_json(self, command_line, exit_status=0, **settings):
        process = self(f"{command_line} --format json", **settings)
        assert process.returncode == exit_status, process.stderr
        return json.loads(process.stdout)

    @property
    def events(self):
        return self._log_path.read_text().splitlines()


@pytest.fixture
def fake_gpu(cli, tmp_path):
    return FakeGpu(cli, tmp_path)


@pytest.fixture
def no_gpu(cli, tmp_path):
    """Runs the CLI with every GPU hidden."""
    environment = {**os.environ, "CUDA_VISIBLE_DEVICES": "", "CUTLT_NCU_TUNED": str(tmp_path / "tuned")}
    return lambda command_line: cli(*command_line.split(), env=environment, cwd=tmp_path)
