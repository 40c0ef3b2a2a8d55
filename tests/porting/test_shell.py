"""The `prof` command and the table of threads, in the model kernel of shell_host.c."""
import collections
import re

import pytest

from support.paths import AMALGAMATION, KPROF2PERF, PARTS
from support.process import get_output
from support.toolchains import PORTING_TESTS, define_macros

pytestmark = pytest.mark.xdist_group("shell")


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    path = tmp_path_factory.mktemp("shell") / "host"
    get_output("gcc", "-g", "-Wall", "-Wextra", "-Werror", "-no-pie",
               "-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-I", AMALGAMATION,
               "-I", PARTS, "-DKPROF_THREADS_MAX=4",
               *define_macros("DWARF TIMER TASKS PROCESSES EVENTS".split()),
               AMALGAMATION / "kprof.c", PARTS / "kprof_shell.c", PARTS / "kprof_threads.c",
               PORTING_TESTS / "shell_host.c", "-o", path)
    return path


def record_samples(converter, host, *lines):
    log = get_output(host, *lines)
    assert "failed" not in log.splitlines()
    converter.convert_dump(log.encode(), "-k", host)
    return converter.read_samples()


def sum_weights(samples):
    totals = collections.Counter()
    for sample in samples:
        totals[sample.event, sample.comm] += sample.period
    return totals


@pytest.mark.parametrize("line, count, period", [
    ("record 0.25", 250, 1_000_000), ("record -F 3000 .1", 300, 333_000),
    ("record -e malloc -c 500 1", 200, 500)])
def test_record_applies_options(converter, host, line, count, period):
    samples = record_samples(converter, host, "set jitter off", line)
    assert len(samples) == count and {sample.period for sample in samples} == {period}


@pytest.mark.parametrize("typed", [
    "record -F2000 0.05", "  record\t-F  2000 0.050\r\n", "\ufeffRECORD -g -a -F=2000 .05",
    "record 0.05 -e cpu-clock -F 2000", "prof record -ag --freq 2000 --event=cpu-clock 0.05s"])
def test_command_line_variants_are_equivalent(host, typed):
    plain = get_output(host, "set jitter off", "record -F 2000 0.05")
    assert "prof: 100 samples, 0 lost" in plain and get_output(
        host, "set jitter off", typed) == plain


def test_stat_counts_without_session(host):
    assert get_output(host, "--split", "stat", "-e", "malloc", "2.5") == "malloc 250000\n"
    assert "state stopped" in get_output(host, "stat -e malloc 1", "status")


def test_options_are_per_session_and_set_persists(host):
    before, during, after = re.split(r"^(?=state )", get_output(
        host, "set timer period 250", "status", "start -F 100 --off-cpu --call-graph fp", "status",
        "stop", "status"), flags=re.M)[1:]
    chosen = r"^(?:timer period|offcpu|unwind) .*"
    assert set(re.findall(chosen, during, re.M)) == {"timer period 10000", "offcpu on", "unwind fp"}
    assert re.findall(chosen, after, re.M) == re.findall(chosen, before, re.M)
    assert "timer period 250" in after


def test_session_is_kept_until_dumped(host):
    log = get_output(host, "set jitter off", "start", ".m", "stop", "start", ".m", "stop", "dump",
                     "start", ".m", "stop")
    assert re.findall(r"prof: (\d+) samples", log) == ["10", "20", "10"]


@pytest.mark.parametrize("line, words", [
    ("strat", "unknown command 'strat'"), ("stop now", "unexpected argument 'now'"),
    ("start 5", "unexpected argument '5'"), ("start -x", "unknown option '-x'"),
    ("start -F", "missing value for option '-F'"), ("start -F 1k", "1000000000, not '1k'"),
    ("start -F 0", "not '0'"), ("start -F 99999999999", "not '99999999999'"),
    ("start -F 900000", "-F is out of range"), ("start -c 5", "-c needs -e"),
    ("start -e malloc -c 5 -F 5", "mutually exclusive"), ("start -e malloc,mallok", "mallok"),
    ("start -e a,b,c,d,e,f,g,h,i", "more than 8 events at 'i'"), ("start --call-graph lbr", "lbr"),
    ("start --call-graph fp;clear", "fp;clear"), ("start -e", "missing value for option"),
    ("start -e ,", "no event name in ','"),
    ("record", "missing argument SECONDS"), ("record 0.0001", "from 0.001"),
    ("record 86401", "86400"),
    ("record 1,5", "not '1,5'"), ("stat 1", "expected stat -e"), ("set depth x", "depth"),
    ("start " + "-g " * 90, "exceeds 254 bytes")])
def test_invalid_command_is_rejected_without_effect(host, line, words):
    error_line, failed, status = get_output(host, line, "status").split("\n", 2)
    assert error_line.startswith("prof: ") and words in error_line and failed == "failed"
    assert status == get_output(host, "status")


def test_second_stop_reports_previous_counts(host):
    assert get_output(host, "set jitter off", "start", ".m", "stop", "stop").splitlines() == [
        "prof: 10 samples, 0 lost", "prof: no session is running; earlier: 10 samples, 0 lost"]


def test_second_start_leaves_session_running(host):
    log = get_output(host, "set jitter off", "start", ".m", "start -F 5000", ".m", "stop")
    assert "a session is running" in log and "prof: 20 samples" in log


def test_sample_is_attributed_by_stack_pointer(converter, host):
    samples = record_samples(converter, host, "+a", "+i", "start -e malloc -c 1000", "+b", ">a",
                             ".m", ".a", ".b", ".i", ".z", "=a", ".a", "stop", "dump")
    assert [(sample.comm, sample.pid) for sample in samples] == [
        ("m", 2), ("a", 3), ("b", 4), ("idle", 0), ("a", 3), ("renamed", 3)]
    assert ["[incomplete]" in sample.stack for sample in samples] == [0, 0, 0, 0, 1, 0]


def test_thread_table_overflow_uses_unlisted_name(converter, host):
    samples = record_samples(converter, host, "start -e malloc -c 1000", "+a", "+b", "+c", "+d",
                             ">d", ".d", ">a", "-a", ".a", "+e", ">e", ".e", "+f", ">f", ".f",
                             "stop", "dump")
    # The thread that removes itself keeps its record until it has switched away.
    assert [sample.comm for sample in samples] == ["unlisted", "a", "unlisted", "f"]


@pytest.mark.parametrize("unwind", ["fp", "dwarf"])
def test_offcpu_intervals_start_at_creation_and_switch(converter, host, unwind):
    samples = record_samples(converter, host, "+i",
                             f"start --off-cpu -e malloc --call-graph {unwind}", "+a", ".m", ">a",
                             ".a", ".a", "!m", ".a", ">m", ">i", ".i", ">m", "stop", "dump")
    found = sum_weights(samples)
    assert {name: found["offcpu-time", name] for name in ("m", "a", "idle")} == {
        "m": 40_000_000, "a": 20_000_000, "idle": 0}
    assert next(sample.stack for sample in samples if sample.comm == "a") == ("[incomplete]",)
    assert "a (3) woke m (2)" in converter.run_command(
        KPROF2PERF, "-i", "dump", "--summary").stdout.decode()
