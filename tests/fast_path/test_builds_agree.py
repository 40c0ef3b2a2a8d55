"""The sampler's fast paths change no sample: optimized builds decode as the -O0 build does."""
import re
from pathlib import Path

import pytest

from support.paths import AMALGAMATION, TOP
from support.process import get_output
from support.toolchains import define_macros

FEATURES = define_macros(["USER", "DWARF", "COMMANDS", "STREAM", "STATIC_KB=32768"])
SEEDS = range(1, 4)
X86 = "gcc", ""
AARCH64 = "aarch64-linux-gnu-gcc -static", "qemu-aarch64"


def build_variant(directory, compiler, flags):
    program = directory / re.sub(r"\W", "", flags)
    get_output(*compiler.split(), "-D_GNU_SOURCE", "-DKPROF_DEBUG", *flags.split(), *FEATURES, "-I",
               TOP / "kern/include",
               Path(__file__).with_name("contexts.c"), TOP / "tests/unit/reader.c",
               AMALGAMATION / "kprof.c", "-o", program)
    return program


def parse_segment_flags(lines):
    return [[int(flags, 16) for flags in re.findall(r"\[(\w+)", line)] for line in lines]


@pytest.mark.parametrize("machine, tuned", [
    (X86, "-O2"),
    pytest.param(X86, "-O2 -mbmi -mbmi2 -mlzcnt -DCONFIG_KPROF_CRC_INSTRUCTIONS",
                 marks=pytest.mark.slow),
    (AARCH64, "-O2 -march=armv8-a+crc -DCONFIG_KPROF_CRC_INSTRUCTIONS"),
], ids=["x86_64", "x86_64-bmi", "aarch64"])
def test_optimized_build_matches_unoptimized_samples(tmp_path, machine, tuned):
    compiler, runner = machine
    if "bmi" in tuned:
        runner = "qemu-x86_64 -cpu max"  # this machine's own processor may lack them
    programs = [build_variant(tmp_path, compiler, flags) for flags in ("-O0", tuned)]
    for mode in ("fp", "dwarf"):
        for seed in SEEDS:
            plain, fast = (get_output(*runner.split(), program, seed, mode).splitlines()
                           for program in programs)
            assert len(plain) == len(fast) == 4000
            for number, pair in enumerate(zip(plain, fast)):
                assert pair[0] == pair[1], (mode, seed, number)

            # The contexts must cover every way in which a stack can end.
            samples = parse_segment_flags(plain)
            assert sum(len(segments) > 1 and segments[-1] & 1 for segments in samples) > 20, mode
            for flag in (0x04, 0x08, 0x80):
                assert sum(bool(segments[-1] & flag) for segments in samples) > 20, (mode, flag)
