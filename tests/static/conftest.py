import importlib.util

import pytest

from cutlt_ncu.toolchain import cuda_tools
from tests.conftest import require


@pytest.fixture(scope="session")
def compiler():
    found = cuda_tools.find_tool("tileiras") and importlib.util.find_spec("cuda.tile")
    require(found, "needs cuda-tile and tileiras")


@pytest.fixture(scope="session")
def kernels(compiler):
    return importlib.import_module("tests.static.kernels")
