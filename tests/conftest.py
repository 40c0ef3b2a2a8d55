import os

import pytest

from support.converter import ConverterRunner
from support.guest import ARCHES
from support.paths import TOP
from support.process import get_output

os.environ["PATH"] = os.pathsep.join([
    get_output(TOP / "scripts/tool-path").strip(), os.environ["PATH"]])


# One worker takes all of an architecture's tests, so that a module's boots are made once.
@pytest.fixture(scope="module", params=[pytest.param(arch, marks=pytest.mark.xdist_group(arch))
                                        for arch in ARCHES])
def arch(request):
    return request.param


@pytest.fixture
def converter(tmp_path):
    return ConverterRunner(tmp_path)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """`make test` must run at least one case of every test function."""
    for item in items:
        marker = item.get_closest_marker("quick_arch")
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        if marker and parameters.get("arch", marker.args[0]) != marker.args[0]:
            item.add_marker(pytest.mark.slow)
    quick = {item.function for item in items if not item.get_closest_marker("slow")}
    excluded = {item.function.__name__ for item in items if item.function not in quick}
    if excluded and config.option.markexpr == "not slow":
        raise pytest.UsageError(f"every case is marked slow in: {', '.join(sorted(excluded))}")
