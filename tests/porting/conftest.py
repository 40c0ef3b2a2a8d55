import functools

import pytest

from porting.riscv_kernel import riscv_files  # noqa: F401
from support.paths import AMALGAMATION


@pytest.fixture(scope="session")
def build_minimal_config(tmp_path_factory):
    """Compiles the amalgamation with no configuration, once for each machine and flags."""
    @functools.cache
    def build_profiler(machine, flags):
        path = tmp_path_factory.mktemp(machine.name) / "kprof.o"
        machine.compile_source("-fno-omit-frame-pointer", *flags.split(), "-c",
                               AMALGAMATION / "kprof.c", "-o", path)
        return path
    return build_profiler
