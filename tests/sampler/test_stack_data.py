"""No dump depends on the data on a stack, unless a word equals a code or stack address."""
import itertools
from pathlib import Path

import pytest

from support.paths import AMALGAMATION
from support.process import get_output
from support.toolchains import define_macros

MACHINES = {
    "x86_64": ("gcc -no-pie", ""),
    "i386": ("i686-linux-gnu-gcc -static", "qemu-i386"),
    "aarch64": ("aarch64-linux-gnu-gcc -static", "qemu-aarch64"),
    # The C library is for the A profile, so only the profiler's logic is that of a Cortex-M.
    "cortex-m": ("arm-linux-gnueabihf-gcc -static -mthumb -U__ARM_ARCH_PROFILE "
                 "-D__ARM_ARCH_PROFILE='M'", "qemu-arm"),
}
QUICK = [("x86_64", "-O1"), ("cortex-m", "-O0")]


@pytest.mark.parametrize("machine, level", [
    pytest.param(*case, marks=[pytest.mark.slow] * (case not in QUICK))
    for case in itertools.product(MACHINES, ["-O0", "-O1"])])
def test_dump_does_not_depend_on_stack_data(tmp_path, machine, level):
    compiler, runner = MACHINES[machine]
    program = tmp_path / "stack_data"
    get_output(*compiler.split(), level, "-Wall", "-Wextra", "-Werror", "-I", AMALGAMATION,
               *define_macros(["USER", "DWARF", "COMMANDS"]), AMALGAMATION / "kprof.c",
               Path(__file__).with_name("stack_data.c"), "-o", program)
    for unwind, ranges in itertools.product(["fp", "dwarf"], ["ranges", "none"]):
        dumps = {get_output(*runner.split(), program, seed, unwind, ranges) for seed in range(3)}
        assert len(dumps) == 1, (unwind, ranges)
        assert dumps.pop().count("\n") > 100
