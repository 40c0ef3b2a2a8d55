"""Samples are attributed to the code that ran. The reference is -icount's instruction count."""

import re

import pytest

from support.guest import PROGRAMS, wrap_in_session
from support.perf import count_leaves
from system.accuracy import OUTERMOST

LOOP, PING_PONG = "calls loop 1200000", "calls ping_pong 15000"
USER_INSTRUCTIONS = 8
RUNS = {
    "irq": (LOOP, "timer period 50"),
    "nmi": (LOOP, "timer source nmi"),
    "dwarf": (LOOP, "unwind dwarf"),
    "yields": (PING_PONG, "unwind fp", "timer source irq"),
    "waits": (PING_PONG, "offcpu on", "prof_cpubufsz 1024"),
}


@pytest.fixture(scope="module")
def iteration_ns(shared):
    """Returns the duration of one iteration in each run, and with no session."""
    shared.compile_source(PROGRAMS / "calls.c")
    output = shared.run_script(LOOP,
                               *(wrap_in_session(*run, name=name) for name, run in RUNS.items()),
                               icount=True).stdout
    return dict(zip(["alone", *RUNS], map(int, re.findall(r"iteration_ns (\d+)", output))))


def select_samples(profile, function):
    samples = [sample for sample in profile.read_samples() if sample.comm == "calls"]
    return samples, [sample for sample in samples if function in sample.stack]


@pytest.mark.parametrize("run", ["irq", "nmi", "dwarf"])
def test_syscall_loop_has_expected_user_share(iteration_ns, shared, run):
    samples, in_loop = select_samples(shared.convert_dump(run), "run_loop")
    reference = USER_INSTRUCTIONS / iteration_ns["alone"]
    assert 0.04 < reference < 0.08
    assert count_leaves(samples)["run_loop"] / len(samples) == pytest.approx(reference, abs=0.02)
    # Those in entry code have the user's stack too. The rest are of the program's start and end.
    assert len(in_loop) >= len(samples) - 20 > 2500
    # The loop's function also reads the clock and prints, which are system calls too.
    assert {
        sample.user_stack for sample in in_loop
        if "trap_return" in sample.stack and not {"printf", "clock_gettime"} & {*sample.user_stack}
    } == {("run_loop", *OUTERMOST)}


def test_skid_warning_suggests_nmi_only_if_effective(iteration_ns, shared):
    irq, nmi = (shared.convert_dump(run).warnings for run in ("irq", "nmi"))
    assert "that unmask interrupts" in irq and "after a system call" not in irq
    if shared.arch == "x86_64":
        assert "`timer source nmi`" in irq and not nmi
    else:
        assert all("NMIs are masked there too" in text and "source nmi" not in text
                   for text in (irq, nmi))


def test_offcpu_hook_time_is_attributed_to_profiler(iteration_ns, shared):
    """Otherwise that time would be attributed to the scheduler's interrupt unmasking."""
    samples, own = select_samples(shared.convert_dump("waits", "-e", "cpu-clock"),
                                  "kprof_task_switched_slow")
    recording = 1 - iteration_ns["yields"] / iteration_ns["waits"]
    assert recording > 0.2
    # The hook's first and last instructions, and kprof_task_ready(), are not attributed to it.
    assert 0.75 * recording < len(own) / len(samples) < recording + 0.02
    assert {sample.stack for sample in own} == {("kprof_task_switched_slow",)}
    assert not select_samples(shared.convert_dump("yields"), "kprof_task_switched_slow")[1]
