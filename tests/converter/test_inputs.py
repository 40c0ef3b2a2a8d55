"""Every input format, in the forms that users save it, converts to the expected stacks."""
import collections
import gzip
import random
import struct

import pytest

from support.encoder import Akaros, encode_console_lines, encode_record, in_kernel_mode
from support.paths import KPROF2PERF


def join_records(records):
    return b"".join(data for data, _ in records), collections.Counter(
        stack for _, stack in records if stack)


@pytest.mark.parametrize("layout", "ABC")
def test_akaros_dump_converts_with_akaros_flags(converter, binaries, layout):
    dump, reference = join_records(binaries.create_akaros_records(layout))
    assert converter.convert_to_stacks(dump, *binaries.options) == reference
    with converter.out.open("wb") as out:
        done = converter.run_command(KPROF2PERF, *binaries.options, "-s", "0x400000", "-D", "1",
                                     stdin=gzip.compress(dump), stdout=out)
    assert done.returncode == 0 and "an Akaros dump" in done.stderr
    assert converter.read_perf_stacks() == reference
    share = 100 * sum(count for stack, count in reference.items() if stack[1] == "trap") / 300
    assert f"{share:.2f}%  [k] trap" in converter.run_perf("report", "--no-children", "-s", "sym")


@pytest.mark.parametrize("layout", "ABC")
@pytest.mark.parametrize("depth", [1, 2, 20])
def test_akaros_layout_is_detected(converter, binaries, layout, depth):
    dump = Akaros(layout)
    frames, stack = binaries.kernel.get_pcs("trap") * depth, ("kernel", *["trap"] * depth)
    assert converter.convert_to_stacks(dump.encode_stack(frames), "-k",
                                       binaries.kernel) == {stack: 1}
    dump.time = (depth + 1 << 16) - 2000  # where layout A has its count, B and C have these bits
    records = b"".join(dump.encode_stack(frames) for _ in range(200))
    assert converter.convert_to_stacks(records, "-k", binaries.kernel) == {stack: 200}


@pytest.mark.parametrize("ids, events", [(2, {"event-0x0", "event-0x1"}), (40, {"samples"})])
def test_akaros_event_ids_map_to_events(converter, binaries, ids, events):
    dump = Akaros("C")
    converter.convert_dump(
        b"".join(
            dump.encode_stack(binaries.kernel.get_pcs("trap"), info=index % ids)
            for index in range(2000)), "-k", binaries.kernel)
    samples = converter.read_samples()
    assert len(samples) == 2000 and {sample.event for sample in samples} == events


def test_gzip_and_stdin_produce_identical_output(converter, binaries):
    dump = binaries.create_busy_session().encode()
    converter.convert_dump(dump, *binaries.options)
    expected = converter.out.read_bytes()
    for data in dump, gzip.compress(dump), gzip.compress(dump[:999]) + gzip.compress(dump[999:]):
        assert converter.run_command(KPROF2PERF, "-o", "other", *binaries.options,
                                     stdin=data).returncode == 0
        assert (converter.directory / "other").read_bytes() == expected


def test_overlapping_blocks_count_each_sample_once(converter, binaries):
    session, trap = binaries.create_session(), in_kernel_mode(*binaries.kernel.get_pcs("trap"))
    copies = []
    for skip in 0, 3, 6:
        copies.append([session.add_sample(trap) for _ in range(3)][0].encode(skip=skip))
    complete = session.sample_blocks[0].encode()
    for blocks, end in [(copies, {}), ([copies[1], complete, copies[2]], {"running": True})]:
        dump = session.encode_head() + b"".join(blocks) + session.encode_tail(**end)
        assert converter.convert_to_stacks(dump, *binaries.options) == {("kernel", "trap"): 9}
    assert converter.convert_to_stacks(copies[2] + session.encode_tail(omitted=6),
                                       *binaries.options) == {("kernel", "trap"): 3}


def insert_message(lines, message):
    rng = random.Random(1)
    cuts = [index % (len(line) + 1) if index % 2 else rng.randrange(len(line))
            for index, line in enumerate(lines)]
    return [line[:cut] + message + line[cut:] for line, cut in zip(lines, cuts)]


def join_lines(lines, end="\n"):
    return "".join(line + end for line in lines)


def add_timestamps(lines):
    return [f"[2024-05-01 12:00:{index % 60:02}.123] {line}" for index, line in enumerate(lines)]


LOGS = {
    "plain": lambda lines: join_lines(["booting", "$ echo dump console > /prof/kpctl", *lines, "$"]
                                      ), "crlf": lambda lines: join_lines(lines, "\r\r\n"),
    "cr": lambda lines: join_lines(lines, "\r"),
    "timestamps": lambda lines: join_lines(add_timestamps(lines), " \r\n"), "colours": lambda lines:
    join_lines(insert_message(lines, "\x1b[1;32m\x1b(B\x1b]0;title\a"), "\x1b[0m\n"),
    "byte-order mark": lambda lines: "\ufeff" + join_lines(lines),
    "utf-16": lambda lines: join_lines(["é 日本", *lines], "\r\n").encode("utf-16"),
    "utf-16 big-endian": lambda lines: join_lines(lines).encode("utf-16-be"),
    "messages between": lambda lines: join_lines(lines, "\neth0: kp: link is up at 00000abc\n"),
    "messages inside": lambda lines: join_lines(insert_message(lines, "[ 1.5] eth0: link up\n")),
    "words inside": lambda lines: join_lines(insert_message(lines, "tick 12")),
    "lines inside, stamped": lambda lines: join_lines(
        add_timestamps(join_lines(insert_message(lines, "oops\n  at 0xdeadbeef\n")).splitlines())),
    "wrapped": lambda lines: join_lines(f"{line[:60]}\n{line[60:]}" for line in lines),
    "one line": lambda lines: " ".join(lines * 3),
    "no start or end": lambda lines: join_lines(lines[1:-1]),
    "repeated lines": lambda lines: join_lines(line for line in lines for _ in range(2)),
    "swapped lines": lambda lines: join_lines([*lines[:5], lines[6], lines[5], *lines[7:]]),
    "printed twice": lambda lines: join_lines(lines[1:-1] + lines),
    "gzip": lambda lines: gzip.compress(join_lines(lines).encode())}


@pytest.mark.parametrize("form", LOGS)
def test_console_log_variants_convert(converter, binaries, form):
    session = binaries.create_busy_session(200)
    log = LOGS[form](encode_console_lines(session.encode()))
    messages = converter.convert_dump(log, *binaries.options)
    assert (messages, converter.read_perf_stacks()) == ("", session.reference)


def test_console_log_with_two_sessions_converts(converter, binaries):
    first, second = binaries.create_busy_session(100), binaries.create_busy_session(
        100, seed=2, number=2)
    blocks = [block.encode() for block in second.sample_blocks * 2]
    random.Random(1).shuffle(blocks)
    panic = b"".join(blocks) + second.encode_tail(running=True)
    log = join_lines(encode_console_lines(first.encode())[:-1] + encode_console_lines(panic)[1:])
    assert converter.convert_to_stacks(log, *binaries.options) == first.reference + second.reference


def create_memory_image(binaries):
    """Memory with a live session, a stale one, and samples from before a `clear`."""
    stale, live = binaries.create_busy_session(100, seed=2), binaries.create_busy_session(
        number=2, start=10**9)
    cleared = binaries.create_busy_session(50, number=2)
    for block in cleared.sample_blocks:
        block.first += 10**6
    pieces = [
        stale.encode(),
        live.encode_head(),
        cleared.encode_head(), live.sample_blocks[0].encode(),
        *(block.encode(sealed=block not in live.open.values())
          for block in live.sample_blocks + cleared.sample_blocks), b"\x89KPB" * 50,
        join_lines(encode_console_lines(stale.encode())).encode()]
    rng = random.Random(1)
    rng.shuffle(pieces)
    return live, b"".join(rng.randbytes(rng.randrange(9000)) + each for each in pieces)


@pytest.mark.parametrize("header", [b"", b"\x7fELF\2\1\1" + bytes(9) + struct.pack("<HH", 4, 62)],
                         ids=["raw", "core"])
def test_memory_image_converts_newest_session(converter, binaries, header):
    live, image = create_memory_image(binaries)
    assert converter.convert_to_stacks(header + image, *binaries.options) == live.reference
    unsealed = sum(block.count for block in live.open.values())
    assert (f"600 samples from a memory image; {unsealed} of them are unverified"
            in converter.messages)


def test_raw_memory_is_not_reported_as_corrupt(converter, binaries):
    session = binaries.create_busy_session()
    image = bytes(1 << 20) + session.encode() + bytes(1 << 20)
    assert converter.convert_to_stacks(image, *binaries.options) == session.reference


def test_memory_without_session_is_rejected(converter, binaries):
    cpu = b"\x7fELF\2\2\1" + bytes(9) + struct.pack(">HH", 4, 21) + bytes(5000)
    assert "contains no profile; start the profiler" in converter.expect_failure(cpu)
    assert "no session" in converter.expect_failure(
        cpu + binaries.create_session().encode_metadata(encode_record(0x87, 1)))
