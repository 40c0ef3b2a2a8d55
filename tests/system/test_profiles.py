"""From kpctl to perf: shares, stacks, names and accounting."""

import collections

import pytest

from support.guest import PROGRAMS, parse_kpstat, wrap_in_session, write_kpctl
from support.perf import INCOMPLETE, TRUNCATED, count_leaves
from system.accuracy import OUTERMOST

pytestmark = pytest.mark.quick_arch("x86_64")

FAST = "timer period 50"
ENTRIES = {"syscall_entry", "exception_entry", "interrupt_entry", "sample_entry", "thread_entry",
           "user_vectors"}


@pytest.fixture(scope="module")
def four_cpus(shared):
    """With real parallelism, and so by sample counts rather than by time."""
    shared.compile_source(PROGRAMS / "load.c")
    copies = "(" + "load split_until 6500 & " * 4 + "wait)"
    pinned = "(" + "".join(f"pin {cpu} load split_until 1000 & " for cpu in range(4)) + "wait)"
    output = shared.run_script(wrap_in_session(copies, "timer period 500", name="copies"),
                               wrap_in_session(pinned, "timer source nmi", name="nmi"),
                               "cat /prof/kpstat /proc/interrupts", smp=4).stdout
    return parse_kpstat(output)


@pytest.fixture(scope="module")
def one_cpu(shared):
    shared.compile_source(PROGRAMS / "load.c")
    runs = {
        "syscalls": ("load syscalls 40", FAST), "threads": ("load threads 20",),
        "masked_irq": ("kwork masked 50",),
        "cut": ("load deep 100", "depth 16"),
        "user": ("load syscalls 20", "depth 128", "scope user"),
        "kernel": ("load syscalls 20", "scope kernel"),
        "traps": ("load traps 100", "scope all", "timer source nmi"),
        "masked": ("kwork masked 500", "timer period 1000"),
        "idle": ("sleep 0.2", "timer source irq", "offcpu on"),
    }
    return shared.run_script(
        *(wrap_in_session(*run, name=name) for name, run in runs.items()),
        "load split 10000 & old=$!; kwork spin 10000 & other=$!; sleep 0.02",
        "echo pid $old > /prof/kpctl",
        wrap_in_session("sleep 0.05", FAST, "offcpu off", name="old"),
        "kill $old $other; wait",
        write_kpctl("pid all", "start"), "cp /prof/kppipe /host/stream & load split 120",
        write_kpctl("stop"), "wait; cp /prof/kpstat /host/stream.stat", icount=True)


def assert_split(profile):
    shares = profile.read_shares("sym", "--comms", "load", "--percentage", "relative")
    samples = [
        sample for sample in profile.read_samples() if sample.leaf.endswith(("_quarter", "ters"))]
    both = shares["run_three_quarters"] + shares["run_one_quarter"]
    assert len(samples) >= 5000
    assert 100 * shares["run_three_quarters"] / both == pytest.approx(75, abs=3)
    return samples


def test_split_and_callchains_are_correct_on_four_cpus(machine):
    machine.compile_source(PROGRAMS / "load.c")
    machine.run_script(wrap_in_session("load split 270", FAST), smp=4, icount=True)
    samples = assert_split(machine.convert_dump())
    assert {sample.stack[1:] for sample in samples} == {("run_round", "run_split", *OUTERMOST)}


def test_four_processes_are_sampled_on_four_cpus(four_cpus, shared):
    samples = assert_split(shared.convert_dump("copies"))
    assert {sample.cpu for sample in samples} == {0, 1, 2, 3}
    assert len({sample.pid for sample in samples}) == 4


def test_every_cpu_has_nmi_samples_and_none_unclaimed(four_cpus, shared):
    cpus = {
        sample.cpu for sample in shared.convert_dump("nmi").read_samples() if sample.comm == "load"}
    assert cpus == {0, 1, 2, 3}
    assert [four_cpus[f"cpu{cpu}_unclaimed_nmis"] for cpu in range(4)] == [0] * 4


@pytest.mark.parametrize("name", ["copies", "nmi", "stream"])
def test_taken_equals_kept_plus_lost(four_cpus, one_cpu, shared, name):
    kpstat, profile = shared.read_kpstat(name), shared.convert_dump(name)
    assert kpstat["taken"] == kpstat["kept"] + kpstat["lost"]
    assert (len(profile.read_samples()), profile.read_lost_count()) == (
        kpstat["kept"], kpstat["lost"])


def test_cleared_profiler_holds_no_memory(four_cpus):
    assert (four_cpus["state"], four_cpus["memory"]) == ("stopped", 0)


def test_syscall_stacks_have_kernel_and_user_frames(one_cpu, shared):
    samples = [sample for sample in shared.convert_dump("syscalls").read_samples()
               if "run_syscall" in sample.stack and sample.user_stack[:1] == ("getppid",)]
    assert len(samples) > 100
    assert {sample.stack[-5:] for sample in samples} == {("getppid", "run_syscalls", *OUTERMOST)}
    assert all(sample.stack[-6] in ENTRIES for sample in samples)


def test_perf_annotates_kernel_and_user_functions(one_cpu, shared):
    objdump = f"--objdump={shared.arch}-linux-gnu-objdump"
    for name, symbol in (("syscalls", "run_syscall"), ("threads", "run_three_quarters")):
        listing = shared.convert_dump(name).run_perf("annotate", "--stdio", objdump, symbol)
        assert f" {symbol}():" in listing and f"<{symbol}+0x" in listing


def test_thread_has_own_tid_and_entry_frame(one_cpu, shared):
    roots = {(sample.pid == sample.tid, sample.stack[-3:])
             for sample in shared.convert_dump("threads").read_samples()
             if sample.leaf == "run_three_quarters"}
    assert roots == {(True, OUTERMOST), (False, ("run_thread", "start_thread", "_start_thread"))}


def test_stack_beyond_depth_limit_is_truncated(one_cpu, shared):
    stacks = [
        sample.stack for sample in shared.convert_dump("cut").read_samples()
        if sample.comm == "load"]
    cut = [stack for stack in stacks if stack[-1] == TRUNCATED]
    assert len(cut) > 0.9 * len(stacks)
    # The converter may add a frameless leaf's caller to the sixteen.
    assert {len(stack) - 1 for stack in cut} <= {16, 17}


@pytest.mark.parametrize("scope", ["user", "kernel"])
def test_scope_selects_one_mode(one_cpu, shared, scope):
    modes = {sample.frames[0].in_kernel for sample in shared.convert_dump(scope).read_samples()}
    assert modes == {scope == "kernel"}


def test_preexisting_process_resolves_and_filters(one_cpu, shared):
    samples = shared.convert_dump("old").read_samples()
    assert {sample.comm for sample in samples} == {"load"}
    assert count_leaves(samples).most_common(1)[0][0] == "run_three_quarters"


def test_idle_and_kernel_threads_are_named(one_cpu, shared):
    samples = shared.convert_dump("idle").read_samples()
    idle = [sample for sample in samples if sample.leaf == "run_idle_loop"]
    assert len(idle) > 150 and {(sample.pid, sample.comm) for sample in idle} == {(0, "idle")}
    assert {sample.stack for sample in idle} == {("run_idle_loop", "kernel_main", "boot_entry")}
    assert any(sample.comm == "kprof-poll" and "poll_sessions" in sample.stack
               for sample in samples if sample.event == "offcpu-time")


def test_blocked_task_is_recorded_at_stop(one_cpu, shared):
    waits = [sample for sample in shared.convert_dump("idle").read_samples()
             if sample.event == "offcpu-time" and sample.pid == 1]
    assert waits[-1].user_stack[0] == "waitpid" and "process_wait" in waits[-1].stack
    assert sum(sample.period for sample in waits) == pytest.approx(200e6, rel=0.03)


def test_nmi_samples_masked_code(one_cpu, shared):
    samples = shared.convert_dump("masked").read_samples()
    inside = [sample for sample in samples if sample.leaf == "spin_masked"]
    assert len(inside) >= 0.9 * len(samples) and len(inside) > 450
    assert {(sample.stack[:3], sample.user_stack) for sample in inside} == {
        (("spin_masked", "kwork_spin_with_irqs_masked", "run_kwork"), ("kwork", *OUTERMOST))}


def test_masked_ticks_are_counted_as_missed(one_cpu, shared):
    assert count_leaves(shared.convert_dump("masked_irq").read_samples())["spin_masked"] == 0
    assert shared.read_kpstat("masked_irq")["missed_ticks"] == pytest.approx(1000, rel=0.02)
    samples = shared.convert_dump("masked_irq").read_samples(with_missed_ticks=True)
    missed = [sample for sample in samples if sample.leaf == "[missed ticks]"]
    # fork() also masks interrupts, and may miss a tick of its own.
    assert sum(sample.period for sample in missed if "run_kwork" in sample.stack) == pytest.approx(
        50_000_000, abs=2 * 50_000)
    assert sum(sample.period for sample in missed) == (
        shared.read_kpstat("masked_irq")["missed_ticks"] * min(each.period for each in samples))


def test_nmi_stacks_in_traps_are_correct_or_marked(one_cpu, shared):
    samples = [
        sample for sample in shared.convert_dump("traps").read_samples() if sample.comm == "load"]
    complete = [sample for sample in samples if "run_traps" in sample.stack]
    alone = [sample for sample in samples if sample.stack[1:] == (INCOMPLETE,)]
    assert len(complete) + len(alone) >= len(samples) - 20 > 1500
    assert {sample.leaf for sample in alone} <= ENTRIES | {"trap_return", "context_switch"}
    assert "context_switch" in count_leaves(alone)

    callers = collections.defaultdict(set)
    for sample in complete:
        assert sample.user_stack[-4:] == ("run_traps", *OUTERMOST) and len(sample.user_stack) <= 5
        kernel = sample.stack[:-len(sample.user_stack)]
        assert not kernel or kernel[-1] in ENTRIES or kernel == ("trap_return",)
        for function in kernel:
            callers[function].add(sample.user_stack[0])
    assert callers["handle_fault"] == {"touch_page"}
    assert callers["user_unmap"] == {"munmap"}
    assert callers["sys_yield"] == {"sched_yield"}
