"""The expected conversion of port_v2.c's output, derived from that source file."""
import collections
import re

from support.paths import KPROF2PERF

GAP = "[incomplete]"
OUTER = "last_session", "main"
MISSED_STACK = "cpu-clock", "renamed", "[missed ticks]", "v2_leaf", "v2_compute", *OUTER


def check_port_check(converter, console, kernel):
    """The simulated timer fires only inside the clock function, so the port check must fail."""
    done = converter.run_command(KPROF2PERF, "--check", "-k", kernel, stdin=console)
    assert done.returncode == 4 and re.search(r"^events +4 +4 +4$", done.stdout.decode(), re.M)


def check_last_session(converter, dump, kernel, *options, has_missed_record=False):
    """A dump of an older profiler counts its missed ticks, but has no stack for them."""
    messages = converter.convert_dump(dump, "-k", kernel, "--split-waits", *options)
    assert "3 timer ticks missed" in messages
    samples = converter.read_samples(with_missed_ticks=True)
    assert collections.Counter((each.event, each.comm, *each.stack) for each in samples) == {
        ("cpu-clock", "shell", "v2_leaf", "v2_compute", *OUTER): 4,
        ("cpu-clock", "renamed", "v2_leaf", "v2_compute", *OUTER): 1,
        ("cpu-clock", "shell", "v2_copied", GAP): 1,
        **({MISSED_STACK: 1} if has_missed_record else {}),
        ("lock-wait", "shell", "v2_table+0x4", "v2_report", "use_events", *OUTER): 2,
        ("calls", "shell", "close", "v2_report", "use_events", *OUTER): 2,
        ("alloc", "shell", "v2_report", "use_events", *OUTER): 2,
        ("offcpu-time", "shell", "[blocked]", "v2_wait", *OUTER): 1,
        ("offcpu-time", "shell", "[waiting for a core]", "v2_wait", *OUTER): 1,
        ("offcpu-time", "worker", "v2_copied", GAP): 1,
    }
    weights = {each.stack[0]: each.period for each in samples}
    assert (weights["v2_leaf"], weights["v2_table+0x4"], weights["v2_report"]) == (10**6, 3000, 64)
    assert weights.get("[missed ticks]") == (3 * 10**6 if has_missed_record else None)
    # Each reading of the clock moves it by a microsecond.
    assert 150_000 <= weights["[blocked]"] < 160_000
    assert 50_000 <= weights["[waiting for a core]"] < 60_000
    trace = converter.run_command(KPROF2PERF, "--trace", converter.dump, "-k", kernel).stdout
    assert trace.endswith(b"cpu0: last words\n")
