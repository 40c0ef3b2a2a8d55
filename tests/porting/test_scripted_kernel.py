"""Periods, pool limits and off-CPU intervals, in the simulated kernel of scripted_kernel.c."""
import collections
import json
import random
import re

import pytest
from pytest import approx

from support.paths import AMALGAMATION, PARTS
from support.process import get_output
from support.toolchains import PORTING_TESTS, define_macros

pytestmark = pytest.mark.xdist_group("scripted-kernel")
TICKS_PER_MS = 2_400_000


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    path = tmp_path_factory.mktemp("scripted") / "kernel"
    get_output("gcc", "-Wall", "-Wextra", "-Werror", "-no-pie", "-I", AMALGAMATION, "-I", PARTS,
               *define_macros("FILES TASKS PROCESSES EVENTS STATIC_KB=64 MAX_CPUS=2".split()),
               AMALGAMATION / "kprof.c", PARTS / "kprof_shell.c", PARTS / "kprof_threads.c",
               PORTING_TESTS / "scripted_kernel.c", "-o", path)
    return path


def parse_kept_count(log):
    return int(re.search(r"prof: (\d+) samples", log)[1])


def convert_log(converter, kernel, log, *options):
    converter.convert_dump(log.encode(), "-k", kernel, *options)
    return converter


def advance_ms(milliseconds):
    return f"advance {milliseconds * TICKS_PER_MS}"


@pytest.mark.parametrize("later_ticks, has_wrap", [(3, False), (3, True), (1785, True)])
def test_clock_wrap_is_reported(converter, kernel, later_ticks, has_wrap):
    """The clock wraps after 2^32 ticks. The end time shows it, or else repeated timestamps."""
    log = get_output(kernel, advance_ms(1780), "start", "tick 9",
                     *[f"advance {-(1 << 32) + TICKS_PER_MS}"] * has_wrap,
                     f"tick {later_ticks}", "stop", "dump")
    messages = converter.convert_dump(log.encode(), "-k", kernel)
    assert ("set clock_bits" in messages) == has_wrap


def test_period_falls_after_burst(converter, kernel):
    log = get_output(kernel, "tags 2", "start -e calls", "emit 20000 10 4096 0",
                     "emit 500 10000 32 1", "stop", "dump")
    later = [sample.period for sample in convert_log(converter, kernel, log).read_samples()
             if sample.leaf == "system_call_00000001"]
    assert 498 <= len(later) <= 500 and sum(later) == approx(500 * 32, rel=0.01)


@pytest.mark.parametrize("mode", ["drop", "overwrite"])
def test_tag_names_have_one_copy_in_pool(converter, kernel, mode):
    def fill_pool(name_count, *ending):
        return get_output(kernel, f"tags {name_count}", f"set mode {mode}", "start -e calls -c 1",
                          f"emit 20000 1 1 {name_count - 1}", *ending)

    # With 200 names or more, a tag takes two bytes. 200 more names take 6 pages of 76 samples.
    few, many = (parse_kept_count(fill_pool(count, "stop")) for count in (200, 400))
    assert 5 * 76 <= few - many <= 7 * 76
    for ending in (["dump"], ["stop", "dump"]):
        convert_log(converter, kernel, fill_pool(1024, *ending), "-f", "folded")
        assert {stack[1] for stack in converter.read_folded_stacks()} == {"system_call_00001023"}


def test_unprivileged_files_have_page_limit(kernel):
    log = get_output(kernel, "start", "open", "tick 1000", "kpctl stop", "stop", "close", "open")
    assert re.findall(r"opened (\d+)", log) == ["2", "2"] and "1000 samples, 0 lost" in log


def test_unprivileged_files_leave_reserved_pages(kernel):
    log = get_output(kernel, "start -e calls -c 1", "emit 20000 1 1 0", "open", "kpctl flush",
                     "stop", "open", "dump", "kpctl clear", "open")
    assert re.findall(r"opened (\d+)", log) == ["0", "0", "2"]


@pytest.mark.parametrize("steps", [[], ["kpctl clear"]])
def test_shell_keeps_session_that_kernel_started(converter, kernel, steps):
    log = get_output(kernel, "record 0.01", *steps, "kpctl start", "tick 10", "kpctl stop",
                     "record 0.01")
    assert len(convert_log(converter, kernel, log).read_samples()) == 30


@pytest.mark.parametrize("line, message", [
    ("start -e cpu-clock,calls -e cpu-clock", "there is one timer"),
    ("start -p 2 -p 3", "-p accepts one id")])
def test_shell_rejects_second_timer_or_pid(kernel, line, message):
    assert message in get_output(kernel, line, status=1)


@pytest.mark.parametrize("created_first", [False, True])
def test_wait_without_registers_has_only_marker(converter, kernel, created_first):
    steps = ["start --off-cpu -e calls", "thread 2"]
    log = get_output(kernel, *steps[::-1 if created_first else 1], advance_ms(1), "switch 2",
                     "switch 0", advance_ms(1), "switch 2", "switch 0", advance_ms(1), "stop",
                     "dump")
    stacks = [sample.stack for sample in convert_log(converter, kernel, log).read_samples()]
    assert stacks == [("[incomplete]",)] * 3


@pytest.mark.parametrize("min_wait_us, max_ticks", [(0, 10**6), (0, 10**11), (400, 10**6)])
def test_timeline_runs_are_disjoint(converter, kernel, min_wait_us, max_ticks):
    generator = random.Random(1)
    steps = [step for index in range(300) for step in (
        f"switch {2 + index % 3}", f"advance {generator.randrange(1000, max_ticks)}")]
    log = get_output(kernel, f"set minwait {min_wait_us}", "start --off-cpu -e calls", "thread 2",
                     "thread 3", "thread 4", *steps, "stop", "dump")
    events = json.loads(convert_log(converter, kernel, log, "-f", "chrome").out.read_text())
    runs = sorted((event["ts"], event["ts"] + event["dur"]) for event in events["traceEvents"]
                  if event.get("cat") == "run")
    gaps = [later[0] - earlier[1] for earlier, later in zip(runs, runs[1:])]
    assert min(gaps) >= 0
    assert len(runs) > 100 if min_wait_us else len(runs) == 300 and max(gaps) < 0.2


def record_waits_on_both_cpus(kernel, *settings):
    """Thread 2 waits 1 ms 10 times on CPU 1, then 20 times on CPU 0, then until the session
    stops. Thread 3 last runs on CPU 1, at 10 ms. CPU 0 stops the session at 37 ms."""
    return get_output(kernel, *settings, "start --off-cpu -e calls", "thread 2", "cpu 1",
                      *[advance_ms(1), "switch 2", "switch 1"] * 10, "thread 3", "switch 3",
                      "advance 100", "switch 1", "cpu 0",
                      *[advance_ms(1), "switch 2", "advance 100", "switch 0"] * 20, advance_ms(7),
                      "stop", "dump")


def sum_waits_ms(converter):
    totals = collections.Counter()
    for sample in converter.read_samples():
        totals[sample.cpu, sample.pid] += sample.period
    return {key: round(total / 1e6) for key, total in totals.items()}


@pytest.mark.parametrize("min_wait_us", [0, 5000])
def test_cpu_selection_applies_to_waits_and_sums(converter, kernel, min_wait_us):
    setting = f"set minwait {min_wait_us}"
    log = record_waits_on_both_cpus(kernel, setting)
    for cpu, expected in enumerate([{(0, 2): 27}, {(1, 2): 10, (1, 3): 27}]):
        assert sum_waits_ms(convert_log(converter, kernel, log, "--cpu", cpu)) == expected
        selected = record_waits_on_both_cpus(kernel, setting, f"set offcpu_cpu {1 - cpu} off")
        assert sum_waits_ms(convert_log(converter, kernel, selected)) == expected


def test_time_selection_prorates_sum(converter, kernel):
    log = get_output(kernel, "set minwait 5000", "start --off-cpu -e calls", "thread 2",
                     *[advance_ms(1), "switch 2", "switch 0"] * 100, "stop", "dump")
    assert sum_waits_ms(convert_log(converter, kernel, log, "--time", "0.01,0.04")) == {(0, 2): 30}
