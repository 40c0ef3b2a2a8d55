"""The converter's perf.data, as stock perf reads it."""
import re

import pytest

from support import encoder
from support.encoder import (COUNTER, MANUAL, OFFCPU, Session, encode_record, in_kernel_mode,
                             in_user_mode)
from support.paths import HOST_OBJ, KPROF2PERF
from support.perf import parse_shares


def test_all_formats_have_expected_stacks(converter, binaries):
    session = binaries.create_busy_session()
    assert converter.convert_to_stacks(session, *binaries.options) == session.reference
    assert converter.messages == ""


def test_report_weights_by_period_and_shows_losses(converter, binaries):
    session = binaries.create_session()
    for _ in range(100):
        session.add_sample(in_user_mode(*binaries.cat.get_pcs("copy", "main")), pid=10, period=3000)
        session.add_sample(in_kernel_mode(*binaries.kernel.get_pcs("schedule")), pid=11, cpu=3,
                           period=1000)
    session.losses = {0: (1, 2, 0, 0), 2: (0, 0, 3, 4)}
    messages = converter.convert_dump(session, *binaries.options)
    report = converter.run_perf("report")
    assert parse_shares(report) == {"copy": 75, "main": 75, "schedule": 25}
    assert "Total Lost Samples: 10" in report and "of event 'cpu-clock'" in report
    assert "lost 2 of 210 samples: the queue was full" in messages
    assert {(each.comm, each.cpu) for each in converter.read_samples()} == {("cat", 0), ("sort", 3)}


def test_annotate_and_srcline_resolve(converter, binaries):
    session = binaries.create_session()
    session.add_sample(in_user_mode(*binaries.cat.get_pcs("copy")), pid=10)
    session.add_sample(in_kernel_mode(*binaries.kernel.get_pcs("schedule")), pid=10)
    converter.convert_dump(session, *binaries.options)
    for symbol in "copy", "schedule":
        assert re.search(
            r"100\.00 +: +\w+: +mov", converter.run_perf("annotate", "--stdio", symbol))
    lines = converter.run_perf("report", "-s", "srcline", "-g", "none")
    assert "cat.src:3" in lines and "kernel.src:3" in lines


def test_header_has_feature_sections(converter, binaries):
    converter.convert_dump(binaries.create_busy_session(10, name="toyos"), *binaries.options)
    header = converter.run_perf("report", "--header-only")
    for line in "hostname : toyos", "arch : x86_64", "nrcpus online : 4", "name = cpu-clock":
        assert line in header
    ids = converter.run_perf("buildid-list")
    assert f"{binaries.kernel.build_id.hex()} [kernel.kallsyms]" in ids
    assert f"{binaries.cat.build_id.hex()} /bin/cat" in ids


def test_pipe_output_uses_pipe_format(converter, binaries):
    session = binaries.create_busy_session()
    session.losses = {0: (5, 0, 0, 0)}
    piped = converter.run_command(KPROF2PERF, *binaries.options, stdin=session.encode()).stdout
    assert piped.startswith(b"PERFILE2\x10\0")
    assert converter.read_perf_stacks(stdin=piped) == session.reference
    report = converter.run_perf("report", "--stdio", stdin=piped)
    assert "Total Lost Samples: 5" in report and "'cpu-clock'" in report and "schedule" in report


@pytest.fixture
def four_events(binaries):
    session = binaries.create_session()
    session.add_event(OFFCPU, "offcpu-time", config=10)
    session.add_event(COUNTER, "cycles:u", period=5000, kind=0, flags=1, throttled=3)
    session.add_event(COUNTER + 1, "instructions", frequency=1000, kind=0, config=1)
    for event, period, name in [(0, 10**6, "main"), (OFFCPU, 7 * 10**9, "read_some"),
                                (COUNTER, 4900, "copy"), (COUNTER, 5100, "copy"),
                                (COUNTER + 1, 77, "entry")]:
        session.add_sample(in_user_mode(*binaries.cat.get_pcs(name)), pid=10, event=event,
                           period=period)
    return session


def test_events_keep_names_and_periods(converter, binaries, four_events):
    assert "cycles:u was throttled 3 times" in converter.convert_dump(
        four_events, *binaries.options)
    expected = [("cpu-clock", 10**6), ("offcpu-time", 7 * 10**9), ("cycles:u", 4900),
                ("cycles:u", 5100), ("instructions", 77)]
    assert [(each.event, each.period) for each in converter.read_samples()] == expected
    piped = converter.run_command(KPROF2PERF, *binaries.options, "-i", converter.dump).stdout
    assert [(each.event, each.period) for each in converter.read_samples(stdin=piped)] == expected
    converter.convert_dump(four_events, *binaries.options, "-f", "pprof")
    profile = converter.read_pprof()
    assert profile.count_stacks(profile.types.index(
        ("cycles:u", "count"))) == {("cat", "copy"): 10000}
    assert profile.types[:2] == [("samples", "count"), ("cpu", "nanoseconds")]


@pytest.mark.parametrize("options, expected", [
    ([], {("cat", "main"): 1}),
    (["--weight", "period"], {("cat", "main"): 10**6}),
    (["-e", "offcpu-time"], {("cat", "read_some"): 7 * 10**9}),
    (["-e", "offcpu-time", "--weight", "samples"], {("cat", "read_some"): 1}),
    (["-e", "cycles"], {("cat", "copy"): 2}),
    (["-e", "instructions"], {("cat", "entry"): 77}),
])
def test_folded_output_has_one_event(converter, binaries, four_events, options, expected):
    messages = converter.convert_dump(four_events, *binaries.options, "-f", "folded", *options)
    assert converter.read_folded_stacks() == expected
    assert ("-e offcpu-time" in messages) == ("-e" not in options)


def test_event_option_selects_one_event(converter, binaries, four_events):
    assert converter.convert_to_stacks(four_events, *binaries.options, "-e",
                                       "cycles:u") == {("cat", "copy"): 2}
    assert "it has: cpu-clock, offcpu-time, cycles:u" in converter.expect_failure(
        four_events, "-e", "cyc")


def test_unnamed_and_duplicate_events_are_distinct(converter, binaries):
    session = binaries.create_session()
    session.add_event(COUNTER, "cycles")
    session.add_event(COUNTER + 1, "cycles")
    for event in MANUAL, COUNTER, COUNTER + 1, COUNTER + 2:
        session.add_sample(in_kernel_mode(*binaries.kernel.get_pcs("trap")), event=event, period=0)
    assert "cpu-clock produced no sample" in converter.convert_dump(session, *binaries.options)
    assert [(each.event, each.period) for each in converter.read_samples()] == \
        [("manual", 1), ("cycles", 1), ("cycles#4", 1), ("event-5", 1)]


@pytest.mark.parametrize("rate", [100, 62_500_000, 10**9, 2_893_202_000])
def test_clock_ticks_convert_to_nanoseconds(converter, binaries, rate):
    session, seconds = binaries.create_session(rate=rate, start=0), [100, 101, 86400 * 365]
    for second in seconds:
        session.add_sample(in_kernel_mode(*binaries.kernel.get_pcs("trap")), time=second * rate)
    converter.convert_dump(session, *binaries.options)
    assert [each.time_ns
            for each in converter.read_samples()] == [second * 10**9 for second in seconds]


def test_finished_rounds_preserve_time_order(converter, binaries):
    session = binaries.create_session()
    for index in range(90_000):
        session.add_sample(
            in_kernel_mode(
                binaries.kernel.get_address("trap") + 4, 0x1000 + 999 * (index % 1000),
                0x7000000000 * (index % 501)), cpu=int(index % 50 == 0))
    rounds = []
    for _ in "as flushed", "with one core's blocks last":
        converter.convert_dump(session, *binaries.options)
        times = [int(time.replace(".", "")) for time in
                 re.findall(r"[\d.]+", converter.run_perf("script", "--ns", "-G", "-F", "time"))]
        assert len(times) == 90_000 and times == sorted(times)
        rounds.append(int(re.search(r"FINISHED_ROUND events: +(\d+)",
                                    converter.run_perf("report", "--stats"))[1]))
        session.sample_blocks.sort(key=lambda block: block.cpu)
    assert rounds[0] >= 4 > rounds[1]


def test_truncated_and_incomplete_stacks_are_marked(converter, binaries):
    session, inner, outer = binaries.create_session(), binaries.kernel.get_pcs(
        "trap"), binaries.cat.get_pcs("copy")
    session.add_sample(in_user_mode(*outer, flags=encoder.CUT), pid=10)
    session.add_sample(in_kernel_mode(*inner, flags=encoder.BROKEN), in_user_mode(*outer), pid=10)
    session.add_sample(in_kernel_mode(*inner, flags=encoder.CUT))
    session.add_sample(in_kernel_mode(*inner, 2**64 - 512, *inner), pid=11)
    session.add_sample(in_kernel_mode(*inner), in_kernel_mode(*inner * 2),
                       in_user_mode(*outer * 256), pid=10)
    assert set(converter.convert_to_stacks(session, *binaries.options)) == {
        ("cat", "copy", "[truncated]"), ("cat", "trap", "[incomplete]", "copy"),
        ("kernel", "trap", "[truncated]"), ("sort", "trap", "[incomplete]"),
        ("cat", *["trap"] * 3, *["copy"] * 256)}


def test_unknown_records_and_extra_fields_are_skipped(converter, binaries):
    session = binaries.create_session()
    session.names += [
        encode_record(0xF0, 1, "from the future"),
        encode_record(0x82, 99, 1, 12, 12, 0, "new", 7),
        encode_record(0x82, 100, 1, 13, 13)]
    block = session.add_sample(in_kernel_mode(*binaries.kernel.get_pcs("trap")), pid=12)
    block.body += encode_record(0x99, "between samples")
    session.add_sample(in_kernel_mode(*binaries.kernel.get_pcs("trap")), pid=13)
    assert set(converter.convert_to_stacks(session, *binaries.options)) == {
        ("new", "trap"), ("[unknown]", "trap")}


@pytest.mark.parametrize("events", [1, 2])
def test_interleaved_metadata_is_read(converter, binaries, events):
    session = binaries.create_session()
    if events == 2:
        session.add_event(COUNTER, "cycles")
    block = session.add_sample(in_kernel_mode(*binaries.kernel.get_pcs("trap")), pid=10)
    block.body += encode_record(0x82, 99, 1, 12, 12, 0, "late")
    block.body += encode_record(0x83, 100, 1, 12, *binaries.sort.text, binaries.sort.build_id,
                                "/bin/sort")
    session.add_sample(in_user_mode(*binaries.sort.get_pcs("merge")), pid=12)
    assert set(converter.convert_to_stacks(session, *binaries.options)) == {
        ("cat", "trap"), ("late", "merge")}


def test_missed_ticks_and_losses_are_reported(converter, binaries):
    session = binaries.create_session(flags=encoder.NO_CHAIN)
    session.add_sample(in_kernel_mode(*binaries.kernel.get_pcs("trap")))
    session.missed, session.silent_cpus = 9, [2]
    messages = converter.convert_dump(session.encode(names_lost=5), *binaries.options)
    for words in ("18 timer ticks missed", "log overflowed and lost 5", "no frame chain",
                  "produced no sample on 1 CPU, first on CPU 2", "interrupts were disabled, or"):
        assert words in messages
    session.add_event(0, "cpu-clock", flags=4)  # the timer source is NMI
    messages = converter.convert_dump(session, *binaries.options)
    assert "even NMIs were blocked" in messages and "source nmi" not in messages


def test_empty_profile_is_reported(converter, binaries):
    session = Session(binaries.kernel)
    assert "cpu-clock produced no sample: its interrupt never fired" in converter.convert_dump(
        session)
    assert converter.read_samples() == []
    session.events.clear()
    assert "no timer or counter was enabled" in converter.convert_dump(session, "-f", "pprof")


def test_portable_conversion_resolves_with_buildid_cache(converter, binaries):
    session = binaries.create_busy_session()
    converter.dump.write_bytes(session.encode())
    assert converter.run_command(HOST_OBJ / "tests/convert_fd", converter.dump,
                                 converter.out).stdout == b"600 0\n"
    assert {frame for stack in converter.read_perf_stacks(quiet=False) for frame in stack[1:]} == \
        {"[unknown]"}
    for elf in binaries.kernel, binaries.cat, binaries.sort:
        assert converter.run_command("perf", "buildid-cache", "-a", elf).returncode == 0
    assert converter.read_perf_stacks() == session.reference
