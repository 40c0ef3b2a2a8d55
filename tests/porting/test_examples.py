"""Each example, by the command that a user types."""
import collections
import re

import pytest

from support.paths import TOP
from support.process import get_output, run_make
from support.qemu import get_old_qemu_path
from support.toolchains import list_symbols


def make_example(converter, *words):
    """Returns the report that the target prints; converter.out is then its perf.data."""
    converter.out = converter.directory / "perf.data"
    return run_make(*words, env=converter.environment).stdout


def compute_shares(stacks):
    counts = collections.Counter(stacks)
    return {stack: count / counts.total() for stack, count in counts.items()}


def test_riscv_example_report_is_correct(converter):
    report = make_example(converter, "example-riscv", f"RISCV_OBJ={converter.directory}")
    assert "Total Lost Samples: 0" in report
    assert re.search(r"% +000 +\[k\] compute_checksum", report)
    assert re.search(r"% +001 +\[k\] scrub_page", report)

    samples = converter.read_samples()
    assert {sample.period for sample in samples} == {1_000_000}
    assert all(sample.stack[-1] == "_start" for sample in samples)
    first, second = (compute_shares(sample.stack[:-2] for sample in samples if sample.cpu == cpu)
                     for cpu in (0, 1))
    assert first["compute_checksum", "parse_request", "handle_requests"] == pytest.approx(
        0.75, abs=0.04)
    assert first["compute_checksum", "send_reply", "handle_requests"] == pytest.approx(
        0.25, abs=0.04)
    assert second["scrub_page", "scrub_memory"] > 0.97
    assert len(samples) == pytest.approx(4000, rel=0.02)

    used = re.findall(r"used (\d+) bytes of stack", (converter.directory / "uart.log").read_text())
    assert len(used) == 2 and max(map(int, used)) < 1000
    kernel = converter.directory / "kernel.elf"
    assert "Build ID" not in get_output("readelf", "-n", kernel)
    assert not [name for name in list_symbols(kernel) if re.match(r"__\w+[sdt]i\d", name)]
    assert len((TOP / "examples/unikernel-riscv64/port.c").read_text().splitlines()) < 60


@pytest.mark.parametrize("event, mode", [
    ("cycles", "machine"), ("instructions", "supervisor"),
    pytest.param("instructions", "machine", marks=pytest.mark.slow),
    pytest.param("cycles", "supervisor", marks=pytest.mark.slow),
    pytest.param("", "supervisor", marks=pytest.mark.slow)])
def test_riscv_example_samples_counter_in_each_mode(converter, event, mode):
    # Under -icount a hart's counter follows both harts' instructions. QEMU 10 switches harts while
    # the firmware has the counter stopped, so elapsed time does not predict its sample count.
    path = [f"PATH={get_old_qemu_path()}"] if event and mode == "supervisor" else []
    report = make_example(converter, "example-riscv", f"RISCV_OBJ={converter.directory}",
                          f"EVENT={event}", f"MODE={mode}", *path)
    assert "Total Lost Samples: 0" in report and f"of event '{event}" in report
    assert ("OpenSBI v" in report) == (mode == "supervisor")
    samples = converter.read_samples()
    # QEMU delays the second hart, so some of its samples cover several periods.
    counts = collections.Counter(sample.cpu for sample in samples)
    assert counts[0] == pytest.approx(3000 if event else 2000, rel=0.02)
    assert counts[1] > 0.8 * counts[0]
    # Hart 0 also waits for hart 1 while the session starts.
    stacks = [sample.stack[:-2] for sample in samples if "handle_requests" in sample.stack]
    assert len(stacks) > 0.97 * counts[0]
    first = compute_shares(stacks)
    second = compute_shares(sample.stack[:-2] for sample in samples if sample.cpu == 1)
    assert first["compute_checksum", "parse_request", "handle_requests"] == pytest.approx(
        0.75, abs=0.03)
    assert first["compute_checksum", "send_reply", "handle_requests"] == pytest.approx(
        0.25, abs=0.03)
    assert second["scrub_page", "scrub_memory"] > 0.97


@pytest.mark.parametrize("option, choices", [
    ("EVENT=branches", "cycles or instructions"), ("MODE=user", "machine or supervisor")])
def test_riscv_example_validates_options(option, choices):
    assert choices in run_make("example-riscv", option, status=2).stderr


@pytest.mark.parametrize("cpu, names", [("cortex-m3", "n"), ("cortex-m0", "n"), ("cortex-m0", "y")])
def test_cortex_m_example_streams_without_loss(converter, cpu, names):
    report = make_example(converter, "example-cortex-m", f"CORTEX_OBJ={converter.directory}",
                          f"CORTEX_CPU={cpu}", f"CORTEX_NAMES={names}")
    assert "Total Lost Samples: 0" in report
    assert not (converter.directory / "uart.bin").read_bytes().endswith(
        (b"its limit\n", b"unexpected fault\n"))
    samples = converter.read_samples()
    assert len(samples) == pytest.approx(5000, rel=0.01)  # five seconds, by the scheduler
    stacks = [sample.stack for sample in samples]
    complete = [
        stack for stack in stacks
        if stack[-1] == "task_entry" and not any(name[0] == "[" for name in stack)]
    assert len(complete) >= 0.995 * len(stacks)
    in_tasks = [stack for stack in complete if "handle_scheduler_tick" not in stack]
    assert max(map(len, in_tasks)) >= 12 and len(complete) - len(in_tasks) > 20
    assert compute_shares("parse_expression" in stack
                          for stack in in_tasks)[True] == pytest.approx(
        0.75, abs=0.03)
    assert len({sample.comm for sample in samples}) == 8
    assert ("modem" in {sample.comm for sample in samples}) == (names == "y")


@pytest.mark.parametrize("compiler, runner, has_chain", [
    ("gcc", "", True),
    # Not i386: after a signal, QEMU 7.2 mixes up its threads' thread-local storage.
    ("arm-linux-gnueabihf-gcc -marm -static", "qemu-arm", True),
    ("powerpc-linux-gnu-gcc -static", "qemu-ppc", False),
    pytest.param("aarch64-linux-gnu-gcc -static", "qemu-aarch64", True, marks=pytest.mark.slow),
    pytest.param("riscv64-linux-gnu-gcc -static", "qemu-riscv64", True, marks=pytest.mark.slow),
], ids=["native", "32-bit", "big-endian", "aarch64", "riscv64"])
def test_posix_example_dump_converts(converter, compiler, runner, has_chain):
    report = make_example(converter, "example-posix", f"POSIX_OBJ={converter.directory}",
                          f"POSIX_CC={compiler}", f"POSIX_RUN={runner}")
    assert report.index("[k] spin_long") < report.index("[k] spin_short")
    samples = converter.read_samples()
    assert len(samples) >= 5000 and {sample.cpu for sample in samples} == {0, 1}
    found = compute_shares(sample.stack for sample in samples
                           if sample.stack[0] in ("spin_long", "spin_short"))
    callers = ("run_workload", "run_worker") if has_chain else ("[incomplete]",)
    assert set(found) == {("spin_long", *callers), ("spin_short", *callers)}
    assert found[("spin_long", *callers)] == pytest.approx(0.75, abs=0.12)


def test_events_example_counts_and_samples_events(converter):
    report = make_example(converter, "example-events", f"EVENTS_OBJ={converter.directory}")
    assert f"counted {400 * 1540} bytes" in report
    weights = collections.Counter()
    for sample in converter.read_samples():
        weights[(sample.event, *sample.stack[:3])] += sample.period
    assert {key[1:3]: weight for key, weight in weights.items() if key[0] == "allocated"} == {
        ("pool_allocate", "send_ack"): 400 * 40, ("pool_allocate", "send_data"): 400 * 1500}
    assert ("lock-wait", "queues+0x18", "spin_lock", "send_data") in weights
