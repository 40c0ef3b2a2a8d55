"""The x86-64 and AArch64 timers of ports/parts with their entry code, booted on two CPUs."""
import collections
import re

import pytest

from support.paths import AMALGAMATION, PARTS
from support.process import get_output
from support.qemu import require_new_qemu
from support.toolchains import BY_NAME, PORTING_TESTS, define_macros

X86 = "x86_64", "x86", "-Wl,-Ttext-segment=0x100000", "-M microvm -cpu max"
ARM = ("aarch64", "arm", "-Wl,-Ttext-segment=0x40200000 -mgeneral-regs-only -mstrict-align"
       " -DCONFIG_KPROF_PMU",
       "-M virt,gic-version=2 -cpu cortex-a57")


@pytest.mark.parametrize("arch, helper, flags, board, choice", [
    pytest.param(*X86, "", id="x86_64"), pytest.param(*ARM, "", id="aarch64"),
    pytest.param(*X86, "-DX2APIC", id="x2apic"),
    pytest.param(*ARM, "-DKPROF_ARM_VIRTUAL_TIMER", id="virtual", marks=pytest.mark.slow)])
def test_timer_samples_both_cpus_and_preserves_registers(converter, arch, helper, flags, board,
                                                         choice):
    if choice == "-DX2APIC":
        require_new_qemu()
        # With -icount, QEMU 10 aborts on an x2APIC timer access inside a translation block.
        board += " -accel tcg,one-insn-per-tb=on"
    kernel = BY_NAME[f"{arch}-gcc"].link_program(
        converter.directory / "kernel", "-O1", *flags.split(), *choice.split(), "-I",
        PARTS, "-I", PORTING_TESTS / "timers",
        *define_macros(["DWARF", "TIMER", "COMMANDS", "PROCESSES"]), AMALGAMATION / "kprof.c",
        *PARTS.glob(f"kprof_{helper}_*.[cS]"), PARTS / "kprof_threads.c",
        *PARTS.glob("kprof_shell*.c"), PORTING_TESTS / "timers/kernel.c",
        PORTING_TESTS / "guest/memory.c", *PORTING_TESTS.glob(f"timers/{arch}.[cS]"))
    log = get_output("timeout", 120, f"qemu-system-{arch}", *board.split(), "-smp", 2, "-nic",
                     "none", "-icount", "shift=6,sleep=off", "-display", "none", "-monitor", "none",
                     "-serial", "stdio", "-no-reboot", "-kernel", kernel)
    assert "registers kept" in log
    converter.convert_dump(log[log.index("registers kept"):].encode(), "-k", kernel)
    samples = converter.read_samples()
    assert {(each.cpu, each.comm) for each in samples} == {(0, "worker"), (1, "sleeper")}
    times = [sample.time_ns for sample in samples if sample.cpu == 0]
    assert (times[-1] - times[0]) / len(times) == pytest.approx(500_000, rel=0.03)
    # Under -icount the CPUs run round-robin, so the idle CPU misses some of its ticks.
    assert len(samples) > 1.5 * len(times) > 3000
    stacks = collections.Counter(sample.stack for sample in samples)
    three, one = (stacks["mix_registers", name, "run_workload", "kernel_main", "_start"]
                  for name in ("run_three_quarters", "run_one_quarter"))
    assert three / (three + one) == pytest.approx(0.75, abs=0.03)
    assert three + one + stacks["wait_for_interrupt", "kernel_main", "_start"] > 0.99 * len(samples)
    if arch == "aarch64":
        # Each CPU's counters see both CPUs' time, and an instruction takes 64 cycles.
        counts = re.search(r"^cycles (\d+)\ninstructions (\d+)$", log, re.M).groups()
        assert list(map(int, counts)) == pytest.approx([2e8, 2e8 / 64], rel=0.1)
    else:
        assert "prof: unknown event 'cycles'" in log
