"""The porting guide's port on every target, from a signal at any instruction to real perf."""
import collections
import re

import pytest

from support.process import get_output
from support.toolchains import BY_NAME, link_guest, parametrize_machines

CALLER = {
    "run_frameless_leaf": "call_leaves", "use_locals": "call_leaves",
    "call_leaves": "save_registers", "use_many_registers": "save_registers",
    "save_registers": "workload", "run_rare_leaf": "return_early", "return_early": "workload",
    "run_indirect_callee": "use_large_frame", "use_large_frame": "workload", "workload": "profile",
    "profile": "kernel_main", "kernel_main": "_start", "request_samples": "workload",
    "sample_caller": "request_samples"}
TIMED = set(CALLER) - {"workload", "profile", "kernel_main", "request_samples", "sample_caller"}
FRAMES = "-fno-omit-frame-pointer"


def get_expected_stack(function):
    return (function, *get_expected_stack(CALLER[function])) if function in CALLER else (function,)


def is_marked_prefix(frames, expected):
    return frames[-1] == "[incomplete]" and frames[:-1] == expected[:len(frames) - 1]


def list_entry_points(kernel):
    rows = re.findall(r"^(\w+) T (\w+)$", get_output("llvm-nm", kernel), re.M)
    return {int(address, 16) & ~1 for address, name in rows if name in TIMED}


def check_timed_samples(samples, kernel, has_chain):
    assert len(samples) > 1500 and {sample.stack[0] for sample in samples} == TIMED
    assert len({sample.addresses[0]
                for sample in samples} & list_entry_points(kernel)) > len(TIMED) / 2
    wrong = collections.Counter(
        (hex(sample.addresses[0]), sample.stack) for sample in samples
        if sample.stack != get_expected_stack(sample.stack[0])
        and not is_marked_prefix(sample.stack, get_expected_stack(sample.stack[0])))
    assert not wrong
    marked = [sample.stack for sample in samples if sample.stack[-1] == "[incomplete]"]
    print(f"{len(marked)} of {len(samples)} are incomplete:", collections.Counter(marked))
    if has_chain:
        assert len(marked) < len(samples) / 20
    else:
        assert len(marked) == len(samples)
        assert ("run_frameless_leaf", "call_leaves", "[incomplete]") in marked


@parametrize_machines(["-O2"], slow=["-Os", "-O0", "-O1", "-O3"])
def test_fp_stack_is_exact_or_marked(converter, build_minimal_config, machine, flags):
    kernel = link_guest(machine, converter.directory, build_minimal_config(machine, flags), flags,
                        FRAMES)
    log = get_output(machine.qemu, "-singlestep", kernel)
    assert max(map(len, log.splitlines())) <= 100
    converter.convert_dump(log.encode(), "-k", kernel)
    samples = converter.read_samples()
    has_chain = machine.name != "thumb-gcc"

    assert {sample.period for sample in samples} == {100_000_000}, "the host ticks at 10 Hz"
    check_timed_samples([each for each in samples if each.stack[0] in TIMED], kernel, has_chain)
    no_bounds, no_trap_frame = (sample.stack for sample in samples if sample.pid)
    if has_chain:
        assert no_bounds == ("request_samples", "[incomplete]")
        assert no_trap_frame == get_expected_stack("request_samples")
    else:
        assert no_bounds == no_trap_frame == ("sample_caller", "[incomplete]")


@pytest.mark.parametrize("profiler_flags, words", [
    ("-O2 -fomit-frame-pointer", "kprof: built without frame pointers"),
    ("-O2", "kprof: the caller has no frame pointer")], ids=["profiler", "kernel"])
@pytest.mark.parametrize("name", [
    pytest.param(name, marks=[pytest.mark.xdist_group(name), *[pytest.mark.slow] * (
        name not in ("x86_64-gcc", "riscv64-gcc", "aarch64-clang"))])
    for name in BY_NAME if name != "thumb-gcc"])
def test_port_check_reports_missing_frame_pointers(tmp_path, build_minimal_config, name,
                                                   profiler_flags, words):
    machine = BY_NAME[name]
    kernel = link_guest(machine, tmp_path, build_minimal_config(machine, profiler_flags), "-O2",
                        "-fomit-frame-pointer", "-DNO_FRAME_CHAIN")
    assert words in get_output(machine.qemu, kernel, status=1)
