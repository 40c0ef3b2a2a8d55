"""The flags that prof shares with perf."""

import collections
import re
import statistics

from pytest import approx

from prof.output import check_failures, parse_rows, parse_summary
from support.guest import parse_kpstat
from support.perf import count_leaves


def test_max_frequency_quiet_and_stdout_flags_apply(arm):
    run = arm.run_each({
        "max": "prof record -F ' MAX' -o /host/max -- work loop 20",
        "high": "prof record -qF 5000000 -e cpu-clock,cycles -o /host/high -- work loop 20",
        "piped": "prof record -o - -- sh -c 'echo said; work split 20' | cat > /host/piped",
    }, icount=True)
    assert "at 20000 Hz" in run["max"][1] and run["high"] == (0, "")
    assert {sample.period for sample in arm.convert_dump("max").read_samples()} == {50000}
    events = collections.Counter(sample.event for sample in arm.convert_dump("high").read_samples())
    assert events == {"cpu-clock": approx(400, rel=0.15), "cycles": approx(400, rel=0.25)}
    piped = arm.convert_dump("piped")
    assert run["piped"][1].startswith("said\n") and piped.warnings == ""
    assert len(piped.read_samples()) == parse_summary(run["piped"][1]).samples > 10


def test_delay_skips_start_and_preserves_data(arm):
    delayed = "prof record -F 5000 -e cpu-clock,cycles -o /host/dump -D"
    run = arm.run_each({
        "earlier": "prof --start-profiler; work loop 20; prof --stop-profiler; cat /prof/kpstat",
        "delayed": f"{delayed} 60 -- sh -c 'work loop 40; work split 60'",
        "too late": f"{delayed} 5000 -- true",
        "after": "prof --stop-profiler -o /host/earlier",
    }, icount=True)
    samples = arm.convert_dump().read_samples()
    for event in ("cpu-clock", "cycles"):
        found = count_leaves(sample for sample in samples if sample.event == event)
        assert found["run_major"] + found["run_minor"] == approx(200, rel=0.2)
        assert not found["run_loop"]
    assert run["too late"][0] == 1 and "exited within the --delay" in run["too late"][1]
    assert parse_summary(run["after"][1]).samples == parse_kpstat(run["earlier"][1])["kept"] > 10


def test_pid_list_and_tid_filter_samples(x86):
    x86.run_script("work pair 100 > /host/script & sleep 0.02; cp /host/script /host/tid",
                   "echo 'prof record -t $TID -o /host/thread' >> /host/script; sh /host/script",
                   "kill $!; work loop 60 & A=$!; work loop 90 & B=$!; work loop 900 &",
                   "prof record -p $A,$B -o /host/both; echo $A $B > /host/pids; kill -0 $!",
                   icount=True)
    thread = x86.convert_dump("thread").read_samples()
    ((pid, tid),) = {(sample.pid, sample.tid) for sample in thread}
    assert tid != pid and (x86.out / "tid").read_text() == f"TID={tid}\n"
    assert 20 < len(thread) < 115
    first, second = map(int, (x86.out / "pids").read_text().split())
    counts = collections.Counter(sample.pid for sample in x86.convert_dump("both").read_samples())
    assert set(counts) == {first, second} and counts[second] - 15 > counts[first] > 10


def test_stat_repeat_reports_mean_and_error(arm):
    """Each run leaves a longer script for the next."""
    (arm.out / "script").write_text("echo work loop 10 >> /host/script\n")
    run = arm.run_each({
        "columns": "prof stat -r 4 -x, -e instructions:u,faults -o - sh /host/script 2> /dev/null",
        "table": "prof stat --repeat=3 work exit 7",
    }, icount=True)
    millions = [0, 10, 20, 30]
    value, _, event, error, *_ = run["columns"][1].splitlines()[0].split(",")
    assert (int(value) / 1e6, event) == (approx(statistics.mean(millions), rel=0.01),
                                         "instructions:u")
    assert float(error.removesuffix("%")) == approx(
        100 * statistics.stdev(millions) / len(millions) ** 0.5 / 15, rel=0.01)
    assert run["table"][0] == 7 and "'work exit 7' (3 runs):" in run["table"][1]
    assert re.search(r"[\d.]+ \+- [\d.]+ seconds time elapsed", run["table"][1])


def test_stat_intervals_sum_to_total(arm):
    events = "-x, -e instructions:u,faults -- work loop 35"
    run = arm.run_each({"intervals": f"prof stat -I 10 {events}", "whole": f"prof stat {events}"},
                       icount=True)
    times, rests = zip(*(line.split(",", 1) for line in run["intervals"][1].splitlines()))
    assert [float(time) for time in times[::2]] == approx([0.01, 0.02, 0.03, 0.036], abs=0.001)
    found = parse_rows("\n".join(rests))
    assert [row.value for row in found[2:6:2]] == approx([10e6, 10e6], rel=0.05)
    for index, complete in enumerate(parse_rows(run["whole"][1])):
        assert sum(row.value for row in found[index::2]) == approx(complete.value, rel=1e-4)


def test_stat_rejects_invalid_flags(x86):
    check_failures(x86, {
        "prof stat -r 2 -I 10 true": (2, "not both"),
        "prof stat -r 2 -a": (2, "needs a command"),
        "prof stat -r 101 true": (2, "from 1 to 100"),
        "prof stat -I 0 true": (2, "from 1 to"),
        "prof stat -p 1,2": (2, "one process"),
        "prof stat -I 10 -o /no/file true": (1, "task-clock"),
    })
