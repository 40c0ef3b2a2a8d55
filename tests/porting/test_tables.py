"""The porting guide's port with CONFIG_KPROF_DWARF, in kernels without frame pointers."""
import re

import pytest

from porting.test_frames import CALLER, TIMED
from support.classification import COMPLETE, FALSE, MARKED, ResultCounts
from support.perf import MARKERS
from support.process import get_output
from support.toolchains import (CORTEX_M_MACHINES, ONE_PER_ISA, PORTING_TESTS, link_guest,
                                list_symbols, parametrize_machines, run_cortex_m)

DWARF = "-DCONFIG_KPROF_DWARF -DCONFIG_KPROF_STATIC_KB=2048 -fomit-frame-pointer"
TABLES = PORTING_TESTS / "guest/tables"
SHAPES = {
    "run_complex_frames": {"workload"}, "use_varying_frame": {"run_complex_frames"},
    "store_from_varying": {"use_varying_frame"}, "use_realigned_frame": {"run_complex_frames"},
    "store_from_realigned": {"use_realigned_frame"
                             }, "use_varying_realigned_frame": {"run_complex_frames"},
    "store_from_both": {"use_varying_realigned_frame"}, "read_varargs": {"run_complex_frames"},
    "store_from_variadic": {"read_varargs"}, "run_switch": {"run_complex_frames"},
    "store_from_switch": {"run_switch"}, "make_tail_call": {"run_complex_frames"},
    "store_from_tail_call": {"make_tail_call"}}
EXCEPTIONS = {
    "raise_exceptions": {"workload"}, "raise_aligned": {"raise_exceptions"},
    "raise_padded": {"raise_exceptions"}, "handle_svc": {"raise_aligned", "raise_padded"},
    "run_handler_callee": {"handle_svc"},
}
HELPERS = {
    f"__gnu_thumb1_case_{kind}": {"run_switch"} for kind in ("sqi", "uqi", "shi", "uhi", "si")}
CALLERS = {**{callee: {caller} for callee, caller in CALLER.items()}, **SHAPES, **EXCEPTIONS,
           **HELPERS}


def classify_frames(frames):
    for callee, caller in zip(frames, frames[1:]):
        if not {callee, caller} & set(MARKERS) and caller not in CALLERS.get(callee, ()):
            return FALSE
    if frames[-1] not in ("_start", *MARKERS):
        return FALSE
    return MARKED if set(frames) & set(MARKERS) else COMPLETE


def find_unrecoverable_addresses(kernel, is_thumb_1):
    """Returns the addresses at which unwinding needs a register that samples do not store.

    gcc for x86 has the CFA in r10 or ecx in the prologue and epilogue of a function that realigns
    its stack. Thumb-1 pops a variadic function's return address into a low register."""
    listing = get_output("llvm-objdump", "-d", "--no-show-raw-insn", kernel,
                         "--disassemble-symbols=read_varargs") if is_thumb_1 else ""
    epilogues = re.findall(r"pop\t\{r\d\}\n +(\w+):.*add\tsp.*\n +(\w+):.*bx\tr\d", listing)
    rows = re.findall(r"^([0-9a-f]{8,16}) (\S+)", get_output("readelf", "-wF", kernel), re.M)
    return {*(int(address, 16) for epilogue in epilogues for address in epilogue),
            *(address for (start, base), (end, _) in zip(rows, rows[1:])
              if base in ("r10+0", "ecx+0") for address in range(int(start, 16), int(end, 16)))}


def check_samples(converter, machine, kernel, log, expected):
    """Classifies every sample that was taken in the workload's loop."""
    converter.convert_dump(log.encode(), "-k", kernel)
    timed = {*TIMED, *SHAPES, *EXCEPTIONS, *HELPERS, "workload"}
    samples = [
        sample for sample in converter.read_samples()
        if sample.stack[0] in timed and not sample.pid]
    counts, may_be_marked = ResultCounts(), find_unrecoverable_addresses(
        kernel, "m0" in machine.name)
    for sample in samples:
        result = classify_frames(sample.stack)
        if result != MARKED or sample.addresses[0] not in may_be_marked:
            counts.add(result, (hex(sample.addresses[0]), *sample.stack))
    print(counts.format_details(20))
    assert counts.total > 2000 and counts.meets_bounds(0.995)
    # store_from_switch runs only a few instructions in every eighth iteration.
    assert {sample.stack[0] for sample in samples} >= expected - {"store_from_switch"}
    return samples


@parametrize_machines(["-O2"], slow=["-Os", "-O0", "-O1", "-O3"], quick_machines=ONE_PER_ISA)
def test_stacks_are_complete_without_frame_pointers(converter, build_minimal_config, machine,
                                                    flags):
    kernel = link_guest(machine, converter.directory,
                        build_minimal_config(machine, f"{flags} {DWARF}"), flags, *DWARF.split(),
                        "-DNO_FRAME_CHAIN", TABLES / "complex_frames.c")
    check_samples(converter, machine, kernel, get_output(machine.qemu, "-singlestep", kernel),
                  {*TIMED, *SHAPES})


@pytest.mark.parametrize("stack", ["main", "process"])
@parametrize_machines(["-Os"], slow=["-O2", "-O0"], machines=CORTEX_M_MACHINES,
                      quick_machines=["cortex-m0-gcc", "cortex-m4f-gcc", "cortex-m3-clang"])
def test_cortex_m_stacks_unwind_through_exceptions(converter, build_minimal_config, machine, flags,
                                                   stack):
    options = f"{flags} {DWARF}" + " -DCONFIG_KPROF_TRAPS" * (stack == "process")
    kernel = link_guest(machine, converter.directory, build_minimal_config(machine, options),
                        *options.split(), "-T", TABLES / "cortex_m.ld", TABLES / "complex_frames.c",
                        kernel=TABLES / "cortex_m.c")
    helpers = list_symbols(kernel) & HELPERS.keys()
    assert helpers or (machine.name, flags) != ("cortex-m0-gcc", "-Os")
    samples = check_samples(converter, machine, kernel, run_cortex_m(machine, kernel),
                            {*TIMED, *SHAPES, *helpers, "handle_svc", "run_handler_callee"})
    assert {sample.stack[2] for sample in samples
            if sample.stack[:2] == ("run_handler_callee", "handle_svc")} == EXCEPTIONS["handle_svc"]
