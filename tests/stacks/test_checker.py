"""A part of the checker's matrix; `make accuracy` runs all of it."""

import pytest

from stacks import checker
from stacks.checker import Build
from support.classification import FALSE
from support.guest import Machine, Profile
from support.paths import KPROF2PERF
from support.perf import INCOMPLETE


@pytest.mark.quick_arch("x86_64")
@pytest.mark.parametrize("unwind, program, compiler, optimisation, frame_pointers", [
    ("dwarf", "lua", "gcc", "-O2", "none"),
    ("dwarf", "zlib", "clang", "-O3 -flto", "none"),
    ("fp", "sqlite", "gcc", "-O2", "all"),
    ("fp", "lua", "gcc", "-O2", "none"),
    ("fp", "zlib", "gcc", "-O2", "not in the library"),
])
def test_stacks_meet_complete_and_false_bounds(arch, tmp_path, unwind, program, compiler,
                                               optimisation, frame_pointers):
    build = Build(program, arch, compiler, optimisation, frame_pointers)
    result_counts = checker.check_build(Machine(arch, tmp_path), build, unwind)
    assert result_counts.meets_bounds(
        build.get_min_complete_share(unwind)), result_counts.format_details()


def test_checker_detects_false_stacks(arch, tmp_path):
    machine = Machine(arch, tmp_path)
    program = Build("lua", arch, frame_pointers="none").build_executable()
    checker.record_profile(machine, program, "fp")
    # Without the program's ELF file, the converter cannot validate its callchains. With their
    # markers removed, they claim to be complete.
    machine.run_on_host(KPROF2PERF, "-i", machine.out / "dump", "-o", "perf.data", "-k",
                        machine.kernel)
    samples = Profile(machine, tmp_path / "perf.data").read_samples()
    for sample in samples:
        sample.frames[:] = [frame for frame in sample.frames if frame.symbol != INCOMPLETE]
    result_counts = checker.classify_samples(machine, program, samples)
    assert result_counts.get_share(FALSE) > 0.05, result_counts.format_details()
