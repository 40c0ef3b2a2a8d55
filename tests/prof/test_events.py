"""The reference kernel's software events, off-CPU intervals and timeline, on known workloads."""

import collections
import json
import math
import re
from pathlib import Path

import pytest
from pytest import approx

from prof.output import check_failures, parse_rows
from support.guest import ARCHES, Machine
from support.paths import KPROF2PERF
from support.perf import parse_folded
from support.pprof import Pprof

pytestmark = pytest.mark.quick_arch("aarch64")

HOT_AND_COLD = "sh -c 'kwork hot 20 & kwork hot 20 & kwork cold 20 & kwork cold 20; wait'"
RECORDINGS = {
    "faults": "-e page-faults -c 1 causes faults 300",
    "calls": "-e syscalls,syscall-time -c 1 causes calls 500",
    "sparse": "--call-graph dwarf -e kmalloc -c 1 kwork allocate 20",
    "naps": "-e context-switches -c 1 causes naps 25",
    "bytes": "-e kmalloc -c 1 kwork allocate 100",
    "mixed": "-e kmalloc -c 1120 kwork allocate 1500",
    "locks": f"-e lock-wait -c 1 {HOT_AND_COLD}",
    "talk": "--off-cpu causes converse 5",
    "rivals": "--off-cpu sh -c 'causes compute 100 & causes compute 100; wait'",
    "short": "-e offcpu-time --min-wait 5000 causes naps 40",
    "runs": "--off-cpu causes alternate 3",
    "sampled": "causes alternate 3",
}
COUNTS = {"faults": "page-faults", "calls": "syscalls", "naps": "cs"}


class Session:
    """One boot, with time counted in instructions, that makes every recording."""

    def __init__(self, arch, directory):
        self.machine = Machine(arch, directory)
        self.machine.compile_source(Path(__file__).parent / "event_workloads.c", name="causes")
        commands = {name: f"prof record -o /host/{name} {words}"
                    for name, words in RECORDINGS.items()}
        commands.update({(cause, count): f"prof stat -x, -e {event} causes {cause} {count}"
                         for cause, event in COUNTS.items() for count in (10, 110)})
        commands["counted bytes"] = "prof stat -x, -e kmalloc kwork allocate 100"
        commands["counted locks"] = f"prof stat -x, -e lock-wait {HOT_AND_COLD}"
        commands["list"] = "prof list lock"
        commands["log"] = "prof record -o /host/log kwork trace 3; cp /prof/kptrace /host/kptrace"
        results = self.machine.run_each(commands, icount=True)
        assert not {name: result for name, result in results.items() if result[0]}
        self.output = {name: text for name, (_, text) in results.items()}

    def read_samples(self, name, *flags):
        return self.machine.convert_dump(name, *flags).read_samples()

    def convert_dump(self, name, *flags):
        machine = self.machine
        return machine.run_on_host(KPROF2PERF, "-i", machine.out / name, "-k", machine.kernel,
                                   "--root", machine.root, "--root", machine.bin, *flags).stdout

    def read_folded(self, name, *flags):
        return parse_folded(self.convert_dump(name, "-f", "folded", *flags))

    def read_timeline(self, name, *flags):
        return json.loads(self.convert_dump(name, "-f", "chrome", *flags))["traceEvents"]


@pytest.fixture(scope="module", params=ARCHES)
def session(request, tmp_path_factory):
    return Session(request.param, tmp_path_factory.mktemp(request.param))


def sum_weight(samples, function):
    return sum(sample.period for sample in samples if function in sample.stack)


def parse_measured_waits(output):
    waited = collections.Counter()
    for lock, nanoseconds in re.findall(r"(\w+) waited (\d+) ns", output):
        waited[lock] += int(nanoseconds)
    return waited


def test_event_counts_are_exact(session):
    for cause in COUNTS:
        few, many = (parse_rows(session.output[cause, count])[0].value for count in (10, 110))
        assert many - few == 100, cause
    assert parse_rows(session.output["counted bytes"])[0][:3] == (224000, "B", "kmalloc")
    assert "lock-wait [software, nanoseconds]" in session.output["list"]


def test_events_are_attributed_to_source_function(session):
    assert [sample.leaf for sample in session.read_samples("faults")].count("touch_pages") == 300
    calls = [sample for sample in session.read_samples("calls") if "call_getppid" in sample.stack]
    assert collections.Counter((sample.event, sample.leaf) for sample in calls) == {
        ("syscalls", "getppid"): 500, ("syscall-time", "getppid"): 500}
    assert sum_weight(session.read_samples("naps"), "repeat_sleep") == 25
    for name, rounds in (("bytes", 100), ("sparse", 20)):
        samples = session.read_samples(name)
        assert {sample.leaf for sample in samples} == {"kmalloc"}
        assert sum_weight(samples, "allocate_small_object") == 240 * rounds
        assert sum_weight(samples, "allocate_large_object") == 2000 * rounds


def test_periodic_allocation_sizes_are_unbiased(session):
    samples = session.read_samples("mixed")
    total, share = sum_weight(samples, "kwork_allocate_objects"), 240 / 2240
    assert abs(total - 1500 * 2240) <= 1120
    error = math.sqrt(share * (1 - share) * 1120 / total)
    assert abs(sum_weight(samples, "allocate_small_object") / total - share) < 4.5 * error


def test_lock_waits_are_tagged_and_sum_to_measured_time(session):
    waited, samples = parse_measured_waits(session.output["locks"]), session.read_samples("locks")
    assert waited["hot_lock"] > 2 * waited["cold_lock"] > 0
    folded = session.read_folded("locks")
    for lock, nanoseconds in waited.items():
        tagged = [sample for sample in samples if sample.leaf == lock]
        assert sum_weight(tagged, f"use_{lock}") == approx(nanoseconds, rel=0.02)
        assert sum(weight for stack, weight in folded.items()
                   if stack[-1] == lock) == sum_weight(tagged, lock)
    assert re.search(r"top tags by lock-wait\n.*\n.* hot_lock\n.* use_hot_lock < ",
                     session.convert_dump("locks", "--summary"))
    counted = session.output["counted locks"]
    assert parse_rows(counted.splitlines()[-1])[0].value == approx(
        parse_measured_waits(counted).total(), rel=0.02)

    session.convert_dump("locks", "-f", "pprof", "-o", "locks.pb.gz")
    profile = Pprof((session.machine.directory / "locks.pb.gz").read_bytes())
    assert ("lock-wait", "nanoseconds") in profile.types
    assert {"tag", "hot_lock"} <= set(profile.strings)
    assert not any("hot_lock" in stack for stack in profile.count_stacks())
    assert "kprof_report_at" not in profile.strings


def test_summary_lists_offcpu_caller_and_waker(session):
    summary, child = session.convert_dump("talk", "--summary"), session.output["talk"].split()[0]
    callers, wakers = summary.split("top callers by offcpu-time")[1].split("top wakers")
    assert "schedule" not in callers
    row = re.search(r"% +5 +([\d.]+) +([\d.]+) +[\d.]+ +pipe_read < .*await_reply", callers)
    assert (float(row[1]), float(row[2])) == (approx(50, rel=0.05), approx(50, rel=0.05))
    assert f"causes ({child}) woke causes" in wakers


def test_split_waits_separates_runnable_and_blocked(session):
    for name, function, state, due in (("rivals", "spin_ms", "[waiting for a core]", 100e6),
                                       ("runs", "sleep_ms", "[blocked]", 120e6)):
        states = collections.Counter()
        for stack, weight in session.read_folded(name, "-e", "offcpu-time",
                                                 "--split-waits").items():
            states[stack[-1]] += weight * (function in stack)
        assert states[state] == approx(due, rel=0.1) and states[state] > 0.98 * states.total()


def test_short_waits_are_aggregated(session):
    samples = session.read_samples("short")
    assert len(samples) < 5 and not sum_weight(samples, "sleep_ms")
    assert sum_weight(samples, "[short waits]") == approx(40e6, rel=0.05)


def list_spans(events, category, pid):
    return sorted((event["ts"], event["ts"] + event["dur"], event["name"]) for event in events
                  if event.get("cat") == category and event["ph"] == "X"
                  and pid in (event["pid"], event.get("args", {}).get("pid")))


def parse_expected_runs(session, name):
    lines = [list(map(int, line.split())) for line in session.output[name].splitlines()[:3]]
    return lines[0][0], [(start / 1000, end / 1000) for _, start, end in lines]


def get_overlap(found, start, end):
    return sum(max(0, min(end, until) - max(start, since)) for since, until, _ in found)


def test_timeline_has_runs_waits_and_stacks(session):
    pid, known = parse_expected_runs(session, "runs")
    events = session.read_timeline("runs")
    runs, waits = list_spans(events, "run", pid), list_spans(events, "wait", pid)
    stacks = [span for span in list_spans(events, "stack", pid) if span[2] == "spin_ms"]
    for start, end in known:
        assert get_overlap(runs, start, end) == approx(end - start, rel=0.02)
        assert get_overlap(stacks, start, end) == approx(end - start, abs=3000)
        assert any(until == approx(start, abs=200) and until - since == approx(30000, rel=0.02)
                   for since, until, _ in waits)
    # A thread is always either running or waiting.
    both = sorted(runs + waits)
    assert all(before[1] == approx(after[0], abs=0.1) for before, after in zip(both, both[1:]))
    # Viewers need the spans of a track to nest, in their own floating-point sums.
    ends = []
    for start, end, _ in sorted(
            waits + list_spans(events, "ready", pid) + list_spans(events, "stack", pid),
            key=lambda span: (span[0], -span[1])):
        ends = [outer for outer in ends if outer > start]
        assert all(end <= outer for outer in ends)
        ends.append(end)


def test_timeline_derives_runs_from_samples(session):
    pid, known = parse_expected_runs(session, "sampled")
    runs = list_spans(session.read_timeline("sampled"), "run", pid)
    for start, end in known:
        assert get_overlap(runs, start, end) == approx(end - start, abs=3000)
        assert get_overlap(runs, start - 28000, start - 2000) == 0


def test_timeline_includes_trace_log(session):
    log = session.machine.out / "kptrace"
    lines = re.findall(r"\[([\d.]+)\]:cpu0: (kwork pid.*)", log.read_text())
    found = {event["name"]: event["ts"] for event in session.read_timeline("log", "--trace", log)
             if event.get("cat") == "log"}
    assert len(lines) == 3
    assert all(found[text] == approx(float(time) * 1e6, abs=0.01) for time, text in lines)


def test_filters_apply_to_every_format(session):
    pid, ((start, end), *_) = parse_expected_runs(session, "runs")
    start, end = start / 1e6 - 0.01, end / 1e6
    window = ("--time", f"{start:.9f}, {end:.9f}", "--pid", pid)
    ticks = [sample for sample in session.read_samples("runs")
             if sample.event == "cpu-clock" and start <= sample.time <= end]
    assert len(ticks) > 10 and session.read_samples("runs", "-e", "cpu-clock", *window) == ticks
    assert session.read_folded("runs", "-e", "cpu-clock", *window).total() == len(ticks)
    assert session.read_folded("runs", "-e", "offcpu-time",
                               *window).total() == approx(1e7, rel=0.05)
    assert all(start * 1e6 - 1 < event["ts"] < event["ts"] + event["dur"] < end * 1e6 + 1
               for event in session.read_timeline("runs", *window) if event["ph"] == "X")
    everything = session.read_folded("runs")
    assert session.read_folded("runs", "--cpu", "0-3", "--no-idle", "--tid",
                               f"1,{pid}") == everything
    for flags in (("--cpu", 1), ("--tid", pid + 1), ("--time", "1000,")):
        assert "none of the" in session.machine.convert_dump("runs", *flags).warnings
    for flags in (("--time", "2,1"), ("--time", "soon"), ("--pid", "3-"), ("--cpu", "2-1")):
        assert flags[0] in session.machine.convert_dump("runs", *flags, status=2).warnings


@pytest.mark.parametrize("arch", ARCHES)
def test_smp_migrations_locks_and_last_stacks_are_recorded(
        arch, tmp_path):
    machine = Machine(arch, tmp_path)
    machine.compile_source(Path(__file__).parent / "event_workloads.c", name="causes")
    run = machine.run_script(
        "pin 0 prof stat -x, -o /host/hops -e migrations causes hops 30",
        "prof record -o /host/dump -e lock-wait -c 1 "
        "sh -c 'pin 0 kwork busy 100 & pin 1 kwork busy 100; wait'",
        "prof record -a -o /host/idle sleep 0.05",
        "echo start > /prof/kpctl; pin 1 kwork spin 100000 &", "sleep 0.3; pin 0 kwork panic",
        smp=2, icount=True, status=None)
    assert parse_rows((machine.out / "hops").read_text())[0].value == 30
    tagged = [
        sample for sample in machine.convert_dump().read_samples() if sample.leaf == "busy_lock"]
    assert sum_weight(tagged, "use_busy_lock") == approx(
        parse_measured_waits(run.stdout).total(), rel=0.02)
    assert tagged
    everyone = machine.convert_dump("idle").read_samples()
    assert machine.convert_dump("idle",
                                "--no-idle").read_samples() == [one for one in everyone if one.pid]
    assert not all(sample.pid for sample in everyone)

    (machine.out / "console").write_text(run.stdout + run.stderr)
    flags = (KPROF2PERF, "-i", machine.out / "console", "-k", machine.kernel)
    summary = machine.run_on_host(*flags, "--summary").stdout
    assert "last stack of CPU 0" in summary
    assert "spin_kernel" in summary.split("last stack of CPU 1: kwork")[1]
    events = json.loads(machine.run_on_host(*flags, "-f", "chrome").stdout)["traceEvents"]
    assert any(event.get("cat") == "log" for event in events)


def test_invalid_event_error_suggests_fix(x86):
    check_failures(x86, {
        "prof stat -e page-fault true": (1, "did you mean page-faults"),
        "prof stat -e offcpu-time true": (1, "--off-cpu"),
        f"prof stat -e {','.join(['cs'] * 25)} true": (1, "the limit is 24"),
        "prof record -e kmalloc -F 200000 true": (0, "from 200000 Hz to 100000 Hz"),
    })
