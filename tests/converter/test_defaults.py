"""Results that must be right with no option: file modes, advice, depth, weights and selections."""
import re
import shutil

import pytest

from support.encoder import COUNTER, OFFCPU, in_kernel_mode, in_user_mode
from support.paths import KPROF2PERF
from support.perf import TRUNCATED, parse_shares
from support.process import get_output

HOSTILE_NAME = "it's $(echo x) *"
MS = 10**6


def add_samples(session, binaries, function, count, **options):
    for _ in range(count):
        session.add_sample(in_user_mode(*binaries.cat.get_pcs(function)),
                           time=session.time + options.get("period", MS), **{"pid": 10, **options})


def read_summary(converter, binaries, dump, *options):
    converter.dump.write_bytes(dump)
    done = converter.run_command(KPROF2PERF, "dump", "--summary", *binaries.options, *options)
    assert done.returncode == 0, done.stderr
    return [" ".join(line.split()) for line in done.stdout.decode().splitlines()]


@pytest.mark.parametrize("output_format", ["perf", "folded", "pprof", "chrome"])
def test_new_output_is_private(converter, binaries, output_format):
    converter.dump.write_bytes(binaries.create_busy_session(5).encode())
    converter.run_command(KPROF2PERF, "dump", "-o", "out", "-f", output_format, umask=0)
    assert converter.out.stat().st_mode & 0o777 == 0o600


def test_advice_is_quoted_for_shell(converter, binaries):
    kernel = shutil.copy(binaries.kernel, converter.directory / HOSTILE_NAME)
    session = binaries.create_session()
    session.add_task(20, HOSTILE_NAME)
    session.add_event(COUNTER, HOSTILE_NAME)
    session.add_sample(in_user_mode(0x1000), pid=20)
    session.add_sample(in_user_mode(0x1000), pid=20, event=COUNTER)
    messages = (converter.convert_dump(session, "-k", kernel, "-N")
                + converter.convert_dump(session, "-f", "folded"))
    for prefix, expected in (("pass --map", f"{HOSTILE_NAME}=ELF"), ("use -e", HOSTILE_NAME),
                             ("perf report -k", kernel)):
        advice = re.search(f"{prefix} (.*)", messages)[1]
        assert get_output("sh", "-c", f"printf '<%s>' {advice}") == f"<{expected}>"


@pytest.mark.parametrize("depth, options, kept", [
    (127, [], 127), (128, [], 126), (200, ["--max-stack", "150"], 149),
    (200, ["--max-stack", "all"], 200)])
def test_deep_stack_keeps_innermost_frames(converter, binaries, depth, options, kept):
    inner, outer = list(binaries.kernel.symbols)[:2], ["copy"] + ["main"] * (depth - 3)
    session = binaries.create_session()
    session.add_sample(in_kernel_mode(*binaries.kernel.get_pcs(*inner)),
                       in_user_mode(*binaries.cat.get_pcs(*outer)), pid=10)
    converter.convert_dump(session, *binaries.options, *options)
    expected = (inner + outer)[:kept] + [TRUNCATED] * (kept < depth)
    assert list(converter.read_samples()[0].stack) == expected
    report = converter.run_perf("report", "--stdio", "--children", "-g", "none",
                                *["--max-stack", len(expected)] * bool(options))
    assert parse_shares(report) == dict.fromkeys(expected, 100)


@pytest.mark.parametrize("event, is_one_session", [(0, False), (0, True), (COUNTER, False)])
def test_folded_output_weighs_mixed_periods(converter, binaries, event, is_one_session):
    first = binaries.create_session()
    second = first if is_one_session else binaries.create_session(number=2, start=10**9)
    for session, function, period in ((first, "main", MS), (second, "copy", 10 * MS)):
        session.add_event(COUNTER, "cycles", period=period)
        add_samples(session, binaries, function, 20 * MS // period, period=period, event=event)
    dump = first.encode() + (b"" if is_one_session else second.encode())
    assert "several periods" in converter.convert_dump(dump, *binaries.options, "-f", "folded")
    assert converter.read_folded_stacks() == {("cat", "main"): 20 * MS, ("cat", "copy"): 20 * MS}


def test_summary_tables_cover_only_selection(converter, binaries):
    dump = b""
    for number in (1, 2):
        session = binaries.create_session(number=number, start=number * 1000 * MS)
        session.time = number * 1000 * MS
        for _ in range(10):
            add_samples(session, binaries, "main", 1, cpu=0)
            add_samples(session, binaries, "copy", 3, cpu=1, pid=11)
        session.losses = {0: (0, 0, 2, 0), 1: (0, 0, 5, 0)}
        dump += session.encode()

    lines = read_summary(converter, binaries, dump, "--cpu", "0")
    assert {"samples 20", "lost 4", "session 2: 10 samples in 0.040000 s"} <= set(lines)
    assert [line for line in lines if re.match(r"\d+ \d", line)] == ["0 20 4 0 0 4 0 0"]
    lines = read_summary(converter, binaries, dump, "--pid", "11")
    assert {"lost unknown in the selection; 14 in all", "CPU samples", "0 0", "1 60"} <= set(lines)
    lines = read_summary(converter, binaries, dump, "--time", "1.0205,2.0085")
    assert {"duration 0.028000 s", "session 1: 20 samples in 0.019500 s",
            "session 2: 8 samples in 0.008500 s", "0 7", "1 21"} <= set(lines)


@pytest.mark.parametrize("losses, first_ms", [((0, 92, 0, 0), 0), ((0, 0, 0, 92), 92)])
def test_duration_excludes_time_whose_samples_were_lost(converter, binaries, losses, first_ms):
    session = binaries.create_session()
    session.time = (1 + first_ms) * MS - bool(first_ms) * MS
    add_samples(session, binaries, "main", 28 + bool(first_ms))
    session.losses, session.time = {0: losses}, 121 * MS
    lines = read_summary(converter, binaries, session.encode())
    assert lines[1:3] == ["duration 0.028000 s",
                          "unsampled 0.092000 s more, whose samples were lost or already read"]


@pytest.mark.parametrize("kernel_depth, user_depth, expected", [
    (1, 3, "K < main < main < main"), (2, 1, "K < ... < main"),
    (1, 4, "K < main < main < main < ...")])
def test_summary_marks_omitted_frames(converter, binaries, kernel_depth, user_depth, expected):
    function = next(name for name in binaries.kernel.symbols if not name.startswith("kprof"))
    session = binaries.create_session()
    session.add_sample(in_kernel_mode(*binaries.kernel.get_pcs(*[function] * kernel_depth)),
                       in_user_mode(*binaries.cat.get_pcs(*["main"] * user_depth)), pid=10,
                       event=OFFCPU)
    assert read_summary(converter, binaries, session.encode())[-1].endswith(
        "? " + expected.replace("K", function))
