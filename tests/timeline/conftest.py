import os
from pathlib import Path

import pytest

from cutlt_ncu.toolchain.nsys import list_nsys_beside
from tests.conftest import ROOT, require


@pytest.fixture(scope="session")
def nsys(ncu):
    return require(list_nsys_beside(ncu), "needs the nsys of Nsight Compute")[0]


@pytest.fixture(scope="session")
def timelines():
    """The directory of public timelines, which is not part of the project. It lies beside the corpus."""
    if (corpus := os.environ.get("CUTLT_NCU_CORPUS", ROOT.parent / "shared/corpus")) == "none":
        pytest.skip("the public timelines are declared absent")
    directory = Path(corpus).parent / "timelines"
    require(directory.is_dir(), "needs the public timelines beside CUTLT_NCU_CORPUS")
    return directory
