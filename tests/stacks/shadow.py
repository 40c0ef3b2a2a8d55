"""Compares a real program's stacks with the shadow stack that emulator.c maintains.

The checker and the converter both analyse instructions, so they could share an error. This
reference comes from execution alone, and also detects a frame missing from a recursion."""

import bisect
import re
from dataclasses import dataclass, replace

from bench.programs.build import (NO_FRAME_POINTERS, REAL, Toolchain, build_program,
                                  run_build_command)
from support.classification import (classify_stacks, create_address_finder, get_addresses,
                                    get_min_complete_share, remove_tail_calls)
from support.guest import ARCHES, Profile
from support.paths import KPROF2PERF, OBJ, REFERENCE_OS, TOP
from support.perf import MARKERS
from support.process import TIMEOUT_SECONDS

HERE = TOP / "tests/stacks"
PROFILER_ADDRESS = 0x1000000
# One round of each program then gives over 50,000 samples.
MEAN_GAPS = {"lua": 1200, "sqlite": 650, "zlib": 1000}
MIN_SAMPLES = 50000


class CortexM(Toolchain):
    """Debian's gcc and prebuilt newlib for bare-metal Arm."""
    RUNTIME = HERE / "on_cortex_m.c"

    def run_compiler(self, *arguments, directory):
        linking = [] if "-c" in arguments else [
            self.RUNTIME, f"-iquote{REFERENCE_OS}/kernel", "-nostartfiles", "--specs=nosys.specs",
            "-ffunction-sections", "-Wl,--gc-sections"]
        return run_build_command("arm-none-eabi-gcc", f"-mcpu={self.arch}", "-g1", *self.flags,
                                 *linking, *arguments, directory=directory)

    def get_runtime_code(self):
        return self.RUNTIME.read_text()


@dataclass(frozen=True)
class Run:
    program: str
    toolchain: Toolchain
    unwind: str = "dwarf"

    def __str__(self):
        return (f"{self.program}, {self.toolchain.arch}, {self.toolchain.compiler} "
                f"{' '.join(self.toolchain.flags)}, {self.unwind}")

    def get_min_complete_share(self):
        return get_min_complete_share(self.unwind, NO_FRAME_POINTERS[0] not in self.toolchain.flags)


RUNS = [
    *(each for arch in ARCHES for each in (
        *(Run(program, Toolchain(arch).add_flags(*NO_FRAME_POINTERS)) for program in REAL),
        Run("sqlite", Toolchain(arch, "clang", ("-Os", *NO_FRAME_POINTERS))),
        Run("lua", Toolchain(arch), "fp"),
        Run("lua", Toolchain(arch).add_flags(*NO_FRAME_POINTERS), "fp"))),
    *(Run(program, CortexM(processor, flags=(optimisation,))) for program in REAL
      for processor, optimisation in (("cortex-m0", "-Os"), ("cortex-m3", "-O2"))),
]
QUICK_RUN = Run("zlib", Toolchain("aarch64").add_flags(*NO_FRAME_POINTERS))


def link_profiler(toolchain, unwind, directory):
    features = ["USER", "PROCESSES", "STATIC_KB=40960", *["DWARF"] * (unwind == "dwarf")]
    toolchain.run_compiler(*(f"-DCONFIG_KPROF_{feature}" for feature in features), "-o", "profiler",
                           f"-Wl,-e,enter_profiler,-Ttext-segment={PROFILER_ADDRESS:#x}",
                           f"-I{OBJ}/amalgamation", OBJ / "amalgamation/kprof.c",
                           HERE / "emulated_port.c", directory=directory)
    return directory / "profiler"


def create_symbolizer(program):
    rows = [
        line.split()
        for line in run_build_command("llvm-nm", "-n", "--defined-only", program).splitlines()]
    starts, names = zip(*((int(address, 16), name) for address, _, name in rows))

    def describe_address(address):
        index = bisect.bisect(starts, address) - 1
        return f"{names[index]}+{address - starts[index]:#x}"
    return describe_address


def create_jump_verifier(jumps, describe):
    """`jumps[position]` has the jumps that the call at that position has taken, in their order."""
    def get_function(address):
        return re.split(r"\.cold|\+", describe(address))[0]

    def verify_tail_calls(_, frames, position):
        taken = map(get_function, jumps[position])
        return all(get_function(frame) in taken for frame in reversed(frames))
    return verify_tail_calls


def check_run(machine, chosen):
    directory, program = machine.directory, build_program(chosen.program, chosen.toolchain)
    profiler = link_profiler(replace(chosen.toolchain, compiler="gcc", flags=("-O2",)),
                             chosen.unwind, directory)
    # A Cortex-M0 takes far more instructions for the same work.
    gap = MEAN_GAPS[program.name] * (1.4 if chosen.toolchain.arch == "cortex-m0" else 1)
    (directory / "log").write_text(
        machine.run_on_host(OBJ / "host/stacks/emulator", profiler, program, 1, round(gap),
                            "reference", timeout=10 * TIMEOUT_SECONDS).stdout)
    machine.run_on_host(KPROF2PERF, "-i", "log", "-o", "perf.data", "-k", profiler, "--max-stack",
                        "all", "--map", f"program={program}")
    find_address = create_address_finder(program)
    stacks = [get_addresses(sample.frames, find_address)
              for sample in Profile(machine, directory / "perf.data").read_samples()]
    rows = [[[int(number, 16) for number in word.split(",")] for word in line.split()]
            for line in (directory / "reference").read_text().splitlines()]
    reference_stacks = [[address for address, *_ in row] for row in rows]
    assert len(stacks) >= MIN_SAMPLES
    describe = create_symbolizer(program)
    for stack, reference, row in zip(stacks, reference_stacks, rows):
        # A switch helper moves its return address to the case that it has chosen.
        if (describe(reference[0]).startswith("__gnu_thumb1_case") and stack[1] not in MARKERS and
                describe(stack[1]).split("+")[0] == describe(reference[1]).split("+")[0]):
            reference[1] = stack[1]
        if stack != reference:
            stack[:] = remove_tail_calls(
                stack, reference, create_jump_verifier([jumps for _, *jumps in row], describe))
    return classify_stacks(stacks, reference_stacks, describe)
