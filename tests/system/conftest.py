import pytest

from support.guest import Machine


@pytest.fixture
def machine(arch, tmp_path):
    return Machine(arch, tmp_path)


@pytest.fixture(scope="module")
def shared(arch, tmp_path_factory):
    """The machine of a module's fixtures."""
    return Machine(arch, tmp_path_factory.mktemp(arch))
