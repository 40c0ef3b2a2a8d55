"""kprof_check_run() and kprof2perf --check, on a booted kernel with injected port errors."""
import re

import pytest

from porting.riscv_kernel import Kernel
from support.paths import KPROF2PERF
from support.process import get_output
from support.toolchains import PORTING_TESTS

pytestmark = pytest.mark.xdist_group("riscv-kernel")
FAULTY = 4


@pytest.fixture
def build(riscv_files, converter):
    def kernel(fault="NO_FAULT", unwind="fp", name="kernel", **more):
        return Kernel(riscv_files, converter.directory / name, RUN_CHECK=1, FAULT=fault,
                      SETTINGS=f'"unwind {unwind}"', **more)
    return kernel


def run_check(converter, log, *options, status):
    done = converter.run_command(KPROF2PERF, "--check", *options, stdin=log.encode())
    assert done.returncode == status, done.stdout.decode() + done.stderr
    return done.stdout.decode() if status in (0, FAULTY) else done.stderr


def get_only_failure(converter, log, *options):
    """Returns the title, cause and fix of the only failed check, as one string."""
    report = run_check(converter, log, *options, status=FAULTY)
    faults = re.findall(r"^failed check: (.*)\n  cause: (.*)\n  fix:   (.*)$", report, re.M)
    assert len(faults) == 1 and report.endswith("the port failed 1 check\n"), report
    return " | ".join(faults[0])


@pytest.mark.parametrize("width, unwind", [(64, "fp"), (64, "dwarf"), (32, "fp")])
def test_correct_port_passes_for_every_source(converter, build, width, unwind):
    kernel = build(unwind=unwind, width=width)
    report = run_check(converter, kernel.boot_kernel(), *kernel.options, status=0)
    rows = {name: list(map(int, counts)) for name, *counts in
            re.findall(r"^(\w+) +(\d+) +(\d+) +(\d+)$", report, re.M)}
    assert list(rows) == ["timer", "NMI", "waits", "events"]
    assert rows["waits"] == rows["events"] == [4, 4, 4]
    for samples, right, complete in rows["timer"], rows["NMI"]:
        assert samples >= 24 and samples - 1 <= complete <= right
    assert report.endswith("\nthe port check passed\n") and "note:" not in report


SHORT = r"stack bounds too short \| "
AT_START = (r"link register left set at a thread's start \| "
            r"no instruction calls run_first_thread, .* \| zero ")


@pytest.mark.parametrize("fault, unwind, result", [
    ("TOP_TRUNCATES_WORKLOAD", "fp", SHORT + r".*above stack_high \| set stack_low and stack_high"),
    ("TOP_TRUNCATES_WORKLOAD", "dwarf", SHORT + ".*above stack_high"),
    ("TOP_TRUNCATES_FIRST_FRAME", "fp", SHORT + ".* 16 bytes above stack_high"),
    ("TOP_TRUNCATES_FIRST_FRAME", "dwarf", SHORT + "the frame of run_first_body extends above"),
    ("BOTTOM_TOO_HIGH", "fp", SHORT + "stack_low is"),
    ("BOUNDS_OF_BOOT_STACK", "fp", r"stack bounds of another stack \| from the start"),
    ("LINK_SET_AT_START", "fp", AT_START),
    ("LINK_SET_AT_START", "dwarf", AT_START),
    ("GARBAGE_LINK_AT_START", "fp", AT_START),
    ("LINK_SET_AT_EXEC", "fp",
     r"link register left set at an exec \| no instruction calls _start.*exec"),
    ("NO_USER_TICK", "fp", r"no tick from user mode \| .* \| sample in the trap handler"),
    ("NO_USER_FLAG", "fp", "no tick from user mode .* KPROF_USER in the context's flags"),
    ("NO_SWITCH_HOOK", "fp", r"no samples from a source \| waits: .* \| call a switch hook"),
])
def test_injected_error_is_reported_with_fix(converter, build, fault, unwind, result):
    kernel = build(fault, unwind)
    assert re.match(result, get_only_failure(converter, kernel.boot_kernel(), *kernel.options))


@pytest.mark.parametrize("milliseconds", [10, 40, 500], ids=["early", "in-the-trial", "just-after"])
def test_clock_wraparound_is_detected(converter, build, milliseconds):
    kernel = build("CLOCK_WRAPS", CARRY_MS=milliseconds)
    assert re.match(r"the clock wraps \| .* 32 bits would \| set clock_bits",
                    get_only_failure(converter, kernel.boot_kernel(), *kernel.options))


def test_discarded_unwind_tables_are_detected(converter, build):
    script = converter.directory / "discards.ld"
    script.write_text(
        (PORTING_TESTS / "riscv/kernel.ld").read_text().replace(".eh_frame :", "/DISCARD/ :"))
    kernel = build(unwind="dwarf", script=script)
    assert re.match("discarded unwind tables .* -fno-asynchronous-unwind-tables",
                    get_only_failure(converter, kernel.boot_kernel(), *kernel.options))


def test_wrong_elf_file_with_same_layout_is_detected(converter, build):
    kernel, edited = build(), build("EDITED", name="edited")
    log = kernel.boot_kernel()
    assert get_output("llvm-nm", "-n", kernel.path) == get_output("llvm-nm", "-n", edited.path)
    assert re.match(r"wrong ELF file \| the checksum .* differs .*edited \| "
                    "pass the ELF file of the profiled",
                    get_only_failure(converter, log, *edited.options))
    get_output("llvm-objcopy", "--strip-all", kernel.path, edited.path)
    assert re.match(
        "wrong ELF file .* no symbols", get_only_failure(converter, log, *edited.options))
    assert "is not the kernel that was profiled" in run_check(
        converter, log, "-k", KPROF2PERF, status=1)
    assert "pass it with -k" in run_check(converter, log, status=1)


def test_check_dump_converts_and_settings_are_restored(converter, build):
    kernel = build()
    log = kernel.boot_kernel()
    converter.convert_dump(log, *kernel.options, "--session", "3")
    assert {sample.event for sample in converter.read_samples()} == {"cpu-clock"}
    assert "contains no port check: call kprof_check_run()" in run_check(
        converter, log, *kernel.options, "--session", "3", status=1)
    assert "combined with -o" in run_check(converter, log, *kernel.options, "-o", "out", status=2)
