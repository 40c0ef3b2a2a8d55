"""Time with interrupts disabled is in every output, under the stack of the late tick."""
import collections
import json
import re

import pytest

from support.paths import KPROF2PERF
from support.process import get_output

MISSED = "[missed ticks]"
PERIOD_NS = 1000000
PUNCTUAL, LATE = ("parse_request", "main"), ("flush_cache", "main")


@pytest.fixture
def convert(converter, build_kernel):
    def convert_run(missed_ticks, *options, feature="TIMER"):
        kernel = build_kernel(feature=feature)
        return converter.convert_dump(get_output(kernel, missed_ticks).encode(), "-k", kernel,
                                      *options)
    return convert_run


def drop_thread_names(stacks):
    return {stack[1:]: count for stack, count in stacks.items()}


def test_folded_and_pprof_count_each_missed_tick(converter, convert):
    expected = {PUNCTUAL: 197, LATE: 1, (MISSED, *LATE): 50}
    convert(50, "-f", "folded")
    assert drop_thread_names(converter.read_folded_stacks()) == expected
    convert(50, "-f", "pprof")
    assert drop_thread_names(converter.read_pprof().count_stacks()) == expected


def test_perf_has_one_extra_sample_with_missed_time(converter, convert):
    convert(50)
    samples = converter.read_samples(with_missed_ticks=True)
    assert collections.Counter((each.stack, each.period) for each in samples) == {
        (PUNCTUAL, PERIOD_NS): 197, (LATE, PERIOD_NS): 1, ((MISSED, *LATE), 50 * PERIOD_NS): 1}


def test_timeline_and_summary_show_missed_time(converter, convert, build_kernel):
    convert(50, "-f", "chrome")
    events = json.loads(converter.out.read_text())["traceEvents"]
    assert [event["dur"] for event in events if event["name"] == MISSED] == [50000]
    summary = converter.run_command(KPROF2PERF, "-i", converter.dump, "-k", build_kernel(),
                                    "--summary").stdout.decode()
    assert re.search(r"20\.[12]\d*%.*\[missed ticks\]", summary), summary


def test_warning_starts_above_one_percent(convert):
    assert "missed" not in convert(2)
    assert "3 timer ticks missed (1% of the time), shown as [missed ticks]" in convert(3)


def test_warning_advises_nmi_only_if_port_has_it(convert):
    assert "nmi" not in convert(50).lower()
    assert "(try `timer source nmi`)" in convert(50, feature="NMI")
