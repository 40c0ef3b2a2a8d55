"""The RISC-V and Cortex-M timers of ports/parts, booted, and the line buffer."""
import collections

import pytest

from porting.riscv_kernel import Kernel
from support.paths import AMALGAMATION, PARTS
from support.process import get_output
from support.toolchains import CORTEX_M_MACHINES, PORTING_TESTS, define_macros, run_cortex_m


def parametrize_riscv(test):
    return pytest.mark.xdist_group("riscv-kernel")(pytest.mark.parametrize(
        "width, in_machine_mode", [(32, 0), (32, 1), (64, 0), (64, 1)],
        ids=["32-nmi", "32-machine", "64-nmi", "64-machine"])(test))


@parametrize_riscv
def test_riscv_timer_samples_and_preserves_kernel_tick(
        converter, riscv_files, width, in_machine_mode):
    kernel = Kernel(riscv_files, converter.directory / "kernel", width,
                    IN_MACHINE_MODE=in_machine_mode)
    converter.convert_dump(kernel.boot_kernel(), *kernel.options)
    samples = converter.read_samples()
    stacks = collections.Counter(sample.stack for sample in samples)
    three, one = (stacks["spin_for_iterations", name, "run_first_body", "run_first_thread"]
                  for name in ("run_three_quarters", "run_one_quarter"))
    assert three / (three + one) == pytest.approx(0.75, abs=0.04)
    # The work lasts 3,000 of the kernel's own ticks, at 2 kHz.
    work = [sample.time_ns for sample in samples if "run_first_body" in sample.stack]
    assert work[-1] - work[0] == pytest.approx(1.5e9, rel=0.05)
    assert len(work) == pytest.approx(1500, rel=0.1) and three + one > 0.95 * len(work)
    if not in_machine_mode:
        user = [sample.stack for sample in samples if sample.comm == "user"]
        assert len(user) > 30
        assert set(user) <= {("run_user_leaf", "run_user_work", "_start"),
                             ("run_user_work", "_start")}


@parametrize_riscv
def test_riscv_timer_samples_and_halts_other_hart(
        converter, riscv_files, width, in_machine_mode):
    kernel = Kernel(riscv_files, converter.directory / "kernel", width, HARTS=2,
                    IN_MACHINE_MODE=in_machine_mode)
    converter.convert_dump(kernel.boot_kernel(), *kernel.options)
    other = [sample.stack[:2] for sample in converter.read_samples() if sample.cpu == 1]
    assert len(other) >= 50 and set(other) == {("spin_on_other_hart", "kernel_main")}


@pytest.mark.parametrize("machine", [
    pytest.param(machine, id=machine.name, marks=[pytest.mark.slow] * ("m4f" not in machine.name))
    for machine in CORTEX_M_MACHINES if "gcc" in machine.name])
def test_cortex_m_timer_unwinds_through_naked_handler(converter, machine):
    kernel = machine.link_program(converter.directory / "kernel", "-Os", "-I", PARTS,
                                  *define_macros(["DWARF", "TIMER",
                                                  "TRAPS"]), "-DKPROF_CORTEX_M_CLOCK_BITS=20", "-T",
                                  PORTING_TESTS / "guest/tables/cortex_m.ld", "-Wl,-ereset",
                                  AMALGAMATION / "kprof.c", *PARTS.glob("kprof_cortex_m*.[cS]"),
                                  PARTS / "kprof_cmsdk_timer.c", PORTING_TESTS / "guest/memory.c",
                                  PORTING_TESTS / "cortex_m/kernel.c")
    converter.convert_dump(run_cortex_m(machine, kernel), "-k", kernel)
    stacks = collections.Counter(sample.stack for sample in converter.read_samples())
    in_handler = stacks["spin_for_iterations", "handle_svc", "enter_svc_handler",
                        "make_system_call", "run_thread"]
    in_thread = stacks["spin_for_iterations", "run_thread"]
    in_boot = stacks["spin_for_iterations", "run_boot_work", "handle_reset"]
    assert in_handler / (in_handler + in_thread) == pytest.approx(0.25, abs=0.03)
    assert in_boot > 20 and in_boot + in_handler + in_thread > 0.98 * stacks.total() > 1000
    assert not [stack for stack in stacks if "[incomplete]" in stack]


def test_line_buffer_executes_only_complete_lines(tmp_path):
    get_output("gcc", "-Wall", "-Wextra", "-Werror", "-fsanitize=address,undefined", "-I",
               AMALGAMATION, "-I", PARTS, PORTING_TESTS / "lines.c", PARTS / "kprof_lines.c", "-o",
               tmp_path / "lines")

    def write_fragments(*pieces):
        return get_output(tmp_path / "lines", *pieces).splitlines()

    assert write_fragments("a:timer", "a: ", "a:period", "a: 50", "a:\n") == ["<timer period 50>"]
    assert write_fragments("a:one\r\ntwo\r", "a:\n\nthree\nfour") == ["<one>", "<two>", "<three>"]
    assert write_fragments("a:killed in mid-", "b:stop\n") == ["<stop>"]
    assert write_fragments("a:one\nbad\ntwo\nth", "a:ree\n") == ["<one>", "-4 rejected", "<ree>"]
    assert write_fragments("a:" + "x" * 256 + "\n") == [f"<{'x' * 256}>"]
    assert write_fragments("a:" + "x" * 200, "a:" + "y" * 57, "a:\n", "a:next\n") == [
        "-1 line too long: the limit is 256 bytes", "<next>"]
