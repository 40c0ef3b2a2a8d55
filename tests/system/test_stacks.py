"""Bad frame pointers, unusual stacks, and code that moves."""

import collections
import itertools

import pytest

from support.guest import PROGRAMS, parse_kpstat, wrap_in_session
from support.perf import INCOMPLETE
from system.accuracy import OUTERMOST

BAD_POINTERS = ["null", "unmapped", "misaligned", "noncanonical", "kernel", "device", "untouched"]
SETTINGS = ("timer period 50", "timer source nmi")


@pytest.fixture(scope="module")
def outputs(shared):
    shared.compile_source(PROGRAMS / "stacks.c")
    source = PROGRAMS / "symbol_variants.c"
    for name in ("first", "second"):
        shared.compile_source(source, f"-DNAME=in_{name}", name=name)
    shared.compile_source(source, "-DNAME=in_moved", "-static-pie", name="moved")
    for name in ("plugin_a", "plugin_b"):
        shared.compile_source(source, f"-DNAME=in_{name}", "-static-pie", f"-Wl,-e,in_{name}",
                              name=name)
    runs = {mode: f"stacks {mode} 20" for mode in [*BAD_POINTERS, "cyclic", "switched"]}
    runs.update(pie="moved spin 5 && moved spin 5", exec="first then_exec 10", map="first map 5",
                reuse=" && ".join(["first spin 1 && second spin 1 && true"] * 15))
    output = shared.run_script(
        *(wrap_in_session(command, *SETTINGS, name=name) for name, command in runs.items()),
        icount=True, boot="pids=16").stdout
    return parse_kpstat(output)


def count_stacks(machine, name, leaf):
    samples = machine.convert_dump(name).read_samples()
    assert len(samples) == machine.read_kpstat(name)["taken"]
    return collections.Counter(sample.stack for sample in samples if sample.leaf == leaf)


def list_transitions(machine, name):
    """Returns (comm, `in_` function, pid) in time order, without consecutive duplicates."""
    samples = [sample for sample in machine.convert_dump(name).read_samples()
               if sample.leaf.startswith("in_")]
    return [key for key, _ in itertools.groupby(
        (sample.comm, sample.leaf, sample.pid) for sample in samples)]


@pytest.mark.parametrize("mode", BAD_POINTERS)
def test_invalid_frame_pointer_ends_stack(outputs, shared, mode):
    stack, count = count_stacks(shared, mode, "spin_with_fp").most_common(1)[0]
    assert stack == ("spin_with_fp", INCOMPLETE)[:1 if mode == "null" else 2]
    assert count > 380


def test_cyclic_chain_ends_after_one_cycle(outputs, shared):
    stack, count = count_stacks(shared, "cyclic", "spin_with_fp").most_common(1)[0]
    # The synthetic return address follows no call.
    assert stack == ("spin_with_fp", INCOMPLETE, "run_cyclic", INCOMPLETE) and count > 380


def test_unwinding_causes_no_page_faults(outputs):
    assert outputs["pages_used"] < 20


def test_concurrent_unmap_exposes_no_data(machine):
    machine.compile_source(PROGRAMS / "stacks.c")
    machine.run_script(wrap_in_session("stacks vanishing 5000", *SETTINGS), smp=2)
    samples = [
        sample for sample in machine.convert_dump().read_samples() if sample.leaf == "spin_with_fp"]
    # A few land before or after the frame pointer is changed.
    assert {sample.stack[1:2] for sample in samples} - {("run_vanishing",)} == {(), (INCOMPLETE,)}


def test_unwinding_crosses_heap_and_switched_stacks(outputs, shared):
    assert set(count_stacks(shared, "switched", "spin_on_heap_stack")) == {
        ("spin_on_heap_stack", "run_on_heap", "call_on_stack", "run_on_first_stack",
         "call_on_stack", "run_switched", *OUTERMOST)}


def test_position_independent_program_resolves(outputs, shared):
    stacks = count_stacks(shared, "pie", "in_moved")
    assert set(stacks) == {("in_moved", "run_spin", *OUTERMOST)} and sum(stacks.values()) > 180
    events = shared.convert_dump("pie").run_perf("script", "--show-mmap-events", "-F", "pid")
    assert len({line.split("[")[1] for line in events.splitlines() if "moved" in line}) == 2


def test_exec_switches_comm_and_symbols(outputs, shared):
    before, after = list_transitions(shared, "exec")
    assert (before, after) == (("first", "in_first", after[2]), ("second", "in_second", before[2]))


def test_replaced_mapping_resolves_by_time(outputs, shared):
    assert [leaf for _, leaf, _ in list_transitions(shared, "map")] == [
        "in_plugin_a", "in_plugin_b", "in_plugin_a"]


def test_reused_pid_resolves_each_process(outputs, shared):
    transitions = list_transitions(shared, "reuse")
    assert [transition[:2] for transition in transitions] == [
        ("first", "in_first"), ("second", "in_second")] * 15
    assert {pid for *_, pid in transitions[::2]} & {pid for *_, pid in transitions[1::2]}
