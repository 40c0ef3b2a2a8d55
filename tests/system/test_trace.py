"""The trace log and mpstat, in the real kernel."""

import re

import pytest

from support.guest import PROGRAMS
from support.paths import KPROF2PERF

pytestmark = pytest.mark.quick_arch("aarch64")

LINE = re.compile(r"\[\d+\.\d{9}\]:cpu\d: (.*)")
NUMBERED = re.compile(r"kwork (pid\d+|nmi\d) line (\d+) of (a thread|an NMI)")
CLEAR = "echo clear > /prof/kptrace_ctl"


@pytest.fixture(scope="module")
def outputs(shared):
    def start_writers(lines):
        return "".join(f"pin {cpu} kwork trace {lines} & " for cpu in range(4))

    results = shared.run_each({
        "boot": "cat /prof/kptrace",
        "few": f"{CLEAR}; {start_writers(300)} wait; cat /prof/kptrace",
        "racing": f"{CLEAR}; {start_writers(8000)} " + "".join(
            f"cp /prof/kptrace /host/race{i}; " for i in range(4)) + "wait; cat /prof/kptrace",
        "backtrace": f"{CLEAR}; kwork backtrace; cp /prof/kptrace /host/backtrace",
        "printx": f"{CLEAR}; kwork printx 1; echo on > /prof/kprintx; kwork printx 2",
        "printx log": "cat /prof/kptrace",
        "text": f"{CLEAR}; echo '%s%n\n[1.0]:cpu9: forged\n{'x' * 300}' > /prof/kptrace;"
                "cat /prof/kptrace",
    }, smp=4)
    assert {status for status, _ in results.values()} == {0}
    return {name: output for name, (_, output) in results.items()}


def check_order(log):
    """Asserts that lines are complete and ordered, with gaps marked. Returns each last number."""
    last, gaps, gaps_at_last = {}, 0, {}
    for line in log.splitlines():
        if line.startswith("[gap]"):
            gaps += 1
            continue
        writer, number, _ = NUMBERED.fullmatch(LINE.fullmatch(line)[1]).groups()
        expected = last.get(writer, -1) + 1
        # NMI lines are numbered from boot, so a cleared log starts anywhere.
        if writer in last or writer.startswith("pid"):
            assert int(number) == expected or (
                int(number) > expected and gaps > gaps_at_last.get(writer, 0)), line
        last[writer], gaps_at_last[writer] = int(number), gaps
    return last


def test_early_printk_is_logged(outputs):
    assert outputs["boot"].startswith("[0.000000000]:cpu0: kprof reference kernel")


def test_concurrent_writers_log_complete_ordered_lines(outputs):
    last = check_order(outputs["few"])
    assert [number for writer, number in last.items() if writer.startswith("pid")] == [299] * 4
    assert len(last) == 8 and "[gap]" not in outputs["few"]


def test_overrun_reader_sees_gap_markers(outputs, shared):
    assert outputs["racing"].startswith("[gap]") and 7999 in check_order(outputs["racing"]).values()
    for i in range(4):
        check_order((shared.out / f"race{i}").read_text())


def test_backtraces_are_symbolized_across_nmi(outputs, shared):
    text = shared.run_on_host(KPROF2PERF, "--trace", shared.out / "backtrace", "-k",
                              shared.kernel).stdout
    thread, nmi = text.split("kwork backtrace of an NMI")
    assert re.search(r"kwork_write_backtraces.*kwork\.c:\d+.*run_syscall", thread, re.S)
    assert re.search(r"write_nmi_backtrace.*kwork_write_backtraces.*run_syscall", nmi, re.S)


def test_printx_prints_only_when_enabled(outputs):
    assert outputs["printx"] == "kwork printx 2\n"
    assert re.findall(r"kwork (\w+ \d)", outputs["printx log"]) == [
        "printx 2", "trace_printx 2", "trace_printx_backtrace 2"]


def test_written_text_is_literal_and_truncated(outputs):
    assert [LINE.fullmatch(line)[1].replace(" [cut]", "[cut]")
            for line in outputs["text"].splitlines()] == [
        "%s%n", "[1.0]:cpu9: forged", "x" * 200 + "[cut]"]


# A user-mode loop runs on one CPU, since under -icount it would starve the others.
@pytest.mark.parametrize("load, columns", [("pin 0 load split", ["user"]),
                                           ("pin 1 kwork spin", ["idle", "kern", "idle", "idle"])])
def test_mpstat_attributes_load_and_sums_to_elapsed(machine, load, columns):
    machine.compile_source(PROGRAMS / "load.c")
    output = machine.run_script(f"pin 0 sh -c '{load} 10000 & sleep 0.02; load mpstat 50'",
                                smp=len(columns), icount=True).stdout
    elapsed = int(re.search(r"elapsed_ns (\d+)", output)[1]) / 1e9
    hz, names = re.search(r"v001 \d (\d+) (.*)", output).groups()
    rows = [{name: int(ticks, 16) / int(hz) for name, ticks in zip(names.split(), row.split())}
            for row in re.findall(r"^ *\d+: (.*)", output, re.M)]
    assert [sum(row.values()) for row in rows] == pytest.approx([elapsed] * len(columns), rel=0.01)
    assert min(row[column] for row, column in zip(rows, columns)) > 0.9 * elapsed
