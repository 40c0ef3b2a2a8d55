import functools
from pathlib import Path

import pytest

from support.paths import AMALGAMATION
from support.process import get_output
from support.toolchains import define_macros


@pytest.fixture(scope="session")
def build_kernel(tmp_path_factory):
    """Builds kernel.c with the given flags. The profiler is compiled once for each feature."""
    common = "-Wall", "-Wextra", "-Werror", "-fno-toplevel-reorder", "-I", AMALGAMATION

    @functools.cache
    def compile_profiler(feature):
        path = tmp_path_factory.mktemp("profiler") / "kprof.o"
        get_output("gcc", *common, *define_macros([feature, "COMMANDS"]), "-c",
                   AMALGAMATION / "kprof.c", "-o", path)
        return path

    @functools.cache
    def link_kernel(*flags, feature="TIMER"):
        path = tmp_path_factory.mktemp("kernel") / "kernel"
        get_output("gcc", *common, "-g", "-no-pie", "-Wl,--build-id=none", *flags,
                   compile_profiler(feature), Path(__file__).with_name("kernel.c"), "-o", path)
        return path
    return link_kernel
