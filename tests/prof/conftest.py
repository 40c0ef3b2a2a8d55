import pytest

from support.guest import ARCHES, create_work_machine


@pytest.fixture(params=ARCHES)
def machine(request, tmp_path):
    return create_work_machine(request.param, tmp_path)


@pytest.fixture
def arm(tmp_path):
    """The only machine in QEMU that has a PMU."""
    return create_work_machine("aarch64", tmp_path)


@pytest.fixture
def x86(tmp_path):
    return create_work_machine("x86_64", tmp_path)
