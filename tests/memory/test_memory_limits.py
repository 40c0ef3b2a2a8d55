"""Static pools of each size, with each CPU count, configuration and order of polls and reads."""
import pytest

from support.paths import AMALGAMATION, TOP
from support.process import get_output, run_command
from support.toolchains import define_macros

UNIT = TOP / "tests/unit"
CONFIGURATIONS = {
    "minimal": [], "stream": ["STREAM", "NAMES"], "files": ["FILES", "NAMES", "DWARF"]}
SIZES = [4, 8, 16, 32, 33, 63, 64, 65, 100, 128, 255, 256, 260, 1024]
QUICK_SIZES = [8, 64]


def build_program(directory, main, features):
    get_output("gcc", "-D_GNU_SOURCE", "-DKPROF_DEBUG", "-O0", *define_macros(features), "-I",
               TOP / "kern/include", AMALGAMATION / "kprof.c", UNIT / f"{main}.c",
               *(UNIT / f"{name}.c" for name in ("helpers", "reader", "fake_port")), "-lcmocka",
               "-o", directory / main)
    return directory / main


def run_scenario(*command):
    done = run_command(*command, status=None)
    assert done.returncode in (0, 3), (command, done.stderr)
    return done


@pytest.mark.parametrize("configuration", CONFIGURATIONS)
@pytest.mark.parametrize("sizes", [QUICK_SIZES, pytest.param(SIZES, marks=pytest.mark.slow)],
                         ids=["some", "all"])
def test_larger_pool_keeps_more_readable_samples(tmp_path, configuration, sizes):
    kept = {}
    for kb in sizes[configuration == "files" and sizes[0] == 4:]:
        program = build_program(tmp_path, "memory_limits",
                                [*CONFIGURATIONS[configuration], f"STATIC_KB={kb}", "MAX_CPUS=8"])
        for cpus in (1, 2, 4, 8):
            done = run_scenario(program, cpus, kb * 10 + cpus)
            if done.returncode:
                assert "CONFIG_KPROF_STATIC_KB" in done.stdout
                assert cpus > 1 and kb < max(16, 4 * cpus), kb
                continue
            samples, size = map(int, done.stdout.split())
            print(configuration, kb, cpus, samples, f"{size / kb / 1024:.1%}")
            assert samples >= kept.get(cpus, 1), (kb, cpus)
            kept[cpus] = samples
            assert kb < (64 if cpus <= 4 else 128) or size >= 0.8 * 1024 * kb, (kb, cpus)


def test_too_small_pool_fails_to_compile(tmp_path):
    for features in (["STATIC_KB=3"], ["STATIC_KB=4", "FILES", "NAMES", "DWARF"]):
        done = run_command("gcc", "-fsyntax-only", *define_macros(features),
                           AMALGAMATION / "kprof.c", status=None)
        assert done.returncode and "CONFIG_KPROF_STATIC_KB is too small" in done.stderr


def test_narrow_clock_is_extended(tmp_path):
    program = build_program(tmp_path, "narrow_clock", ["TIMER", "FILES"])
    for bits in (16, 24, 31, 32):
        passed, recorded = map(int, get_output(program, bits).split())
        assert recorded == passed > 1000 << bits
    assert "clock_bits from 16 to 32" in run_scenario(program, 8).stdout
