"""Profiles the real programs in the reference kernel, and validates each stack by disassembly.

Every return address must follow a call that can lead to the next inner frame, and the outermost
frame must be the program's entry. A marker exempts only its own call edge. A tail-call frame must
be a direct jump that leads there, in the function that the next outer frame enters directly."""

import collections
import functools
from dataclasses import dataclass

from bench.programs.build import NO_FRAME_POINTERS, Toolchain, build_program
from stacks.disassembly import Disassembly
from support.classification import (COMPLETE, FALSE, MARKED, ResultCounts, create_address_finder,
                                    get_addresses, get_min_complete_share)
from support.guest import wrap_in_session
from support.perf import MARKERS

OPTIMISATIONS = ("-O2", "-Os", "-O3 -flto")
# The flags of the driver, and of Lua, SQLite or zlib. newlib always has frame pointers.
FRAME_POINTERS = {
    "all": ((), ()),
    "none": (NO_FRAME_POINTERS, NO_FRAME_POINTERS),
    "not in leaves": (("-momit-leaf-frame-pointer",),) * 2,
    "not in the library": ((), NO_FRAME_POINTERS),
    "only in the library": (NO_FRAME_POINTERS, ()),
}
ROUNDS = 4
# An instruction then takes 4 ns, so the shortest period has four times the samples in a round.
SLOW_CLOCK = "-icount shift=2"
MIN_SAMPLES = 10000


@dataclass(frozen=True)
class Build:
    program: str
    arch: str
    compiler: str = "gcc"
    optimisation: str = "-O2"
    frame_pointers: str = "all"

    def __str__(self):
        return (f"{self.program}, {self.arch}, {self.compiler} {self.optimisation}, "
                f"frame pointers: {self.frame_pointers}")

    def build_executable(self):
        toolchain = Toolchain(self.arch, self.compiler, tuple(self.optimisation.split()))
        driver, library = FRAME_POINTERS[self.frame_pointers]
        return build_program(self.program, toolchain.add_flags(*driver),
                             library_toolchain=toolchain.add_flags(*library))

    def get_min_complete_share(self, unwind):
        return get_min_complete_share(unwind, self.frame_pointers == "all")


disassemble = functools.lru_cache(4)(Disassembly)


def classify_segment(code, stack, entry=None):
    """Returns the classification of one program's frames, and the location that determines it."""
    result, location = COMPLETE, None
    callee, inside = code.find_function(stack[0]), stack[0]
    tail_callee = None  # of the tail-call frames that directly precede `frame`
    for previous, frame in zip(stack, stack[1:]):
        if frame in MARKERS and not tail_callee:
            result, location = MARKED, location or code.describe_address(inside)
            continue
        if frame in MARKERS:
            break
        frame = code.get_return_address(frame)
        is_tail_call = frame in code.tail_callees
        if previous in MARKERS:
            is_tail_call, is_valid = False, True
        else:
            is_valid = (code.can_tail_call if is_tail_call else code.can_call)(frame, callee)
        if not is_valid or tail_callee and not code.is_entry_required(frame, callee, tail_callee):
            return FALSE, (f"{code.describe_address(frame)} does not call "
                           f"{code.describe_address(inside)}")
        tail_callee = is_tail_call and (tail_callee or callee)
        callee, inside = code.find_function(frame - 1), frame
    if tail_callee:
        return FALSE, f"no call precedes the jump at {code.describe_address(inside)}"
    if entry and stack[-1] not in MARKERS and code.names.get(callee) != entry:
        return FALSE, f"it ends at {code.describe_address(inside)}"
    return result, location


def classify_samples(machine, program, samples):
    """A sample in the kernel is classified on both of its segments."""
    code, kernel = disassemble(machine.arch, program), disassemble(machine.arch, machine.kernel)
    find_address = create_address_finder(program)
    own = [sample for sample in samples if sample.comm == program.name]
    result_counts = ResultCounts()
    for frames, count in collections.Counter(tuple(sample.frames) for sample in own).items():
        stack = get_addresses(frames, find_address)
        user = next((index for index, frame in enumerate(frames)
                     if not frame.in_kernel and frame.symbol not in MARKERS), len(frames))
        results = [classify_segment(kernel, stack[:user])] if user else []
        if stack[user:]:
            results.append(classify_segment(code, stack[user:], "_start"))
        elif not is_in_exec_or_exit(frames) and stack[-1] not in MARKERS:
            results.append((FALSE, f"no user stack under {kernel.describe_address(stack[0])}"))
        result_counts.add(*min(results, key=lambda each: (FALSE, MARKED, COMPLETE).index(each[0])),
                          count)
    return result_counts


def is_in_exec_or_exit(frames):
    """In these system calls a process has no user stack for a time."""
    return any(frame.symbol in ("sys_exec", "sys_exit") for frame in frames)


def record_profile(machine, program, unwind):
    settings = ["timer period 50", "prof_cpubufsz 1024", *["unwind dwarf"] * (unwind == "dwarf")]
    (machine.bin / program.name).write_bytes(program.read_bytes())
    machine.run_script(wrap_in_session(f"{program.name} {ROUNDS}", *settings), icount=True,
                       qemu=SLOW_CLOCK)
    assert machine.read_kpstat()["lost"] == 0


def check_build(machine, build, unwind):
    program = build.build_executable()
    record_profile(machine, program, unwind)
    result_counts = classify_samples(machine, program, machine.convert_dump().read_samples())
    assert result_counts.total >= MIN_SAMPLES, f"{build}: {result_counts}"
    return result_counts
