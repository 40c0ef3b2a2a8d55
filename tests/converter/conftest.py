import pytest

from converter.fixtures import SampleBinaries


@pytest.fixture(scope="session")
def binaries(tmp_path_factory):
    return SampleBinaries(tmp_path_factory.mktemp("binaries"))
