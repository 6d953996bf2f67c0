import pytest

from tests.collect.ncu_stub import NcuStub


@pytest.fixture
def ncu_stub(ncu, samples, tmp_path):
    return NcuStub(tmp_path, ncu, samples["transposeCoalesced"])
