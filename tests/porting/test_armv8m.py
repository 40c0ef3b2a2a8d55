"""The Cortex-M timer of ports/parts, booted on a Cortex-M33 that uses both security states."""
import collections

import pytest

from support.matrix import mark_slow_except
from support.paths import AMALGAMATION, TOP
from support.perf import INCOMPLETE
from support.toolchains import PORTING_TESTS, Target, define_macros, run_cortex_m

PARTS = TOP / "ports/parts"


def count_stacks(converter, is_secure, has_secure_fp=False):
    machine = Target("cortex-m33-gcc", "arm-none-eabi-gcc -mcpu=cortex-m33 -mfloat-abi=" +
                     ("hard" if is_secure else "soft"), "mps2-an505", ("-lgcc",))
    timers, text, data = (0x50000000, 0x10010000, 0x38000000) if is_secure else (
        0x40000000, 0x210000, 0x300000)
    kernel = machine.link_program(
        converter.directory / "kernel", "-Os", "-I", PARTS,
        *define_macros(["DWARF", "TIMER", "TRAPS"]), f"-DIS_PROFILER_SECURE={is_secure:d}",
        f"-DHAS_SECURE_FP={has_secure_fp:d}", f"-DKPROF_CMSDK_SAMPLE_TIMER={timers}",
        f"-DKPROF_CMSDK_CLOCK_TIMER={timers + 0x1000}", "-DKPROF_CMSDK_SAMPLE_INTERRUPT=3",
        f"-Wl,--defsym=TEXT={text},--defsym=DATA={data},--no-warn-rwx-segments",
        "-T", PORTING_TESTS / "armv8m/kernel.ld", AMALGAMATION / "kprof.c",
        *PARTS.glob("kprof_cortex_m*.[cS]"), PARTS / "kprof_cmsdk_timer.c",
        PORTING_TESTS / "guest/memory.c", PORTING_TESTS / "armv8m/kernel.c")
    converter.convert_dump(run_cortex_m(machine, kernel), "-k", kernel)
    return collections.Counter(sample.stack for sample in converter.read_samples())


@pytest.mark.parametrize("has_secure_fp", mark_slow_except([True], [True, False]))
def test_secure_timer_unwinds_every_frame_size(converter, has_secure_fp):
    stacks = count_stacks(converter, True, has_secure_fp)
    in_handler = "run_secure_loop", "handle_exception"
    expected = [("run_nonsecure_loop", INCOMPLETE), (*in_handler, INCOMPLETE)]
    for root in "reset", "run_thread":
        expected += [("run_secure_loop", "run_workload", root),
                     (*in_handler, "call_supervisor", "run_workload", root)]
    assert min(stacks[stack] for stack in expected) > 30, stacks
    assert sum(stacks[stack] for stack in expected) > 0.97 * stacks.total(), stacks


def test_nonsecure_timer_marks_calls_and_time_of_secure_state(converter):
    stacks = count_stacks(converter, False)
    expected = [("run_nonsecure_loop", INCOMPLETE), ("kprof_secure_state", INCOMPLETE)]
    assert [stacks[stack] / stacks.total() for stack in expected] == pytest.approx(
        [0.5, 0.5], abs=0.05), stacks
