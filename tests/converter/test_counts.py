"""Sample counts are exact for every input format: deduplication drops no distinct sample."""
import gzip
import re
import struct
import textwrap

import pytest

from support import encoder
from support.encoder import (Session, encode_console_lines, encode_record, in_kernel_mode,
                             in_user_mode)
from support.paths import KPROF2PERF

OVERWRITE = 1


def get_summary(converter, dump, *options):
    converter.dump.write_bytes(dump)
    done = converter.run_command(KPROF2PERF, converter.dump, "--summary", *options)
    assert done.returncode == 0, done.stderr
    return done.stdout.decode(), done.stderr


def encode_log(*dumps):
    return "".join(line + "\n" for dump in dumps for line in encode_console_lines(dump)).encode()


def encode_without_end(session):
    return session.encode_head() + b"".join(block.encode() for block in session.sample_blocks)


@pytest.mark.parametrize("wrap", [encode_log, lambda *dumps: b"".join(dumps)],
                         ids=["log", "binary"])
@pytest.mark.parametrize("boots", [
    [(200, 1), (300, 2)], [(300, 1), (300, 2), (100, 3)],
    [(200, 1), (300, 1)],  # the same samples, until the first boot stops
])
def test_colliding_session_ids_are_separated(converter, binaries, wrap, boots):
    sessions = [binaries.create_busy_session(count, seed) for count, seed in boots]
    dump = wrap(*(session.encode() for session in sessions))
    assert converter.convert_to_stacks(dump, *binaries.options) == sum(
        (each.reference for each in sessions[1:]), sessions[0].reference)
    assert converter.convert_to_stacks(dump, *binaries.options, "--session",
                                       "2") == sessions[1].reference


def test_crashed_or_repeated_boot_keeps_its_samples(converter, binaries):
    first, second = binaries.create_busy_session(200), binaries.create_busy_session(300, seed=2)
    both = first.reference + second.reference
    assert converter.convert_to_stacks(
        encode_without_end(first) + second.encode(), *binaries.options, status=3) == both
    assert "session 1 has no end" in converter.messages and "session 2" not in converter.messages
    assert converter.convert_to_stacks(encode_log(*[first.encode(), second.encode()] * 2),
                                       *binaries.options) == both
    headless = b"".join(block.encode() for block in second.sample_blocks) + second.encode_tail()
    assert converter.convert_to_stacks(
        encode_without_end(first) + headless, *binaries.options, status=3) == both


def test_sideband_or_boot_id_distinguishes_boots(converter, binaries):
    def encode_boot(pid, boot_id):
        session = Session()
        session.description = encode_record(0x80, 1, 1, 10**9, 1, *[0] * 8, b"", "", boot_id)
        session.add_task(pid, "init", flags=1)
        session.add_sample(in_kernel_mode(0x1000))
        return session.encode()

    for other, samples in (encode_boot(1, 7), 1), (encode_boot(2, 7), 2), (encode_boot(1, 8), 2):
        assert f"samples   {samples}\n" in get_summary(
            converter, encode_log(encode_boot(1, 7), other))[0]


def test_longer_block_copy_is_deduplicated(converter, binaries):
    session, snapshots = binaries.create_session(), []
    for _ in range(3):
        session.add_sample(in_kernel_mode(*binaries.kernel.get_pcs("trap")))
        snapshots.append(session.encode(running=True))
    for order in snapshots, snapshots[::-1]:
        assert converter.convert_to_stacks(b"".join(order),
                                           *binaries.options) == {("kernel", "trap"): 3}


def test_concatenated_streams_lose_no_samples(converter, binaries):
    session = binaries.create_busy_session(200)
    blocks = [block.encode() for block in session.sample_blocks]
    for page, complete, cut in (0, 1, 9), (3, 0, 1), (3, 2, 0), (3, 2, 100), (5, 0, 44):
        first = session.encode_head() + b"".join(
            blocks[:page + complete]) + blocks[page + complete][:cut]
        taken = sum(block.count for block in session.sample_blocks[:page])
        second = b"".join(blocks[page:]) + session.encode_tail(omitted=taken)
        assert converter.convert_to_stacks(first + second, *binaries.options) == session.reference
        assert "samples" not in converter.messages and "damage" not in converter.messages


@pytest.mark.parametrize("form", ["plain", "stamped first", "stamped after", "one line"])
def test_log_wrapped_at_any_width_converts(converter, binaries, form):
    session = binaries.create_busy_session(40)
    lines = encode_console_lines(session.encode())
    lines = {"stamped first": [f"[ 12.5] {line}" for line in lines],
             "one line": [" ".join(lines)]}.get(form, lines)
    for width in [*range(1, 90), 132, 500]:
        rows = [line[at:at + width] for line in lines for at in range(0, len(line), width)]
        text = textwrap.indent("\r\n".join(rows), "12:00:01 " * (form == "stamped after"))
        converter.convert_dump(text.encode(), *binaries.options, "-f", "folded")
        assert converter.read_folded_stacks() == session.reference, width


def test_message_with_same_suffix_does_not_repeat_line(converter, binaries):
    session = binaries.create_busy_session(40)
    begin, first, *rest = encode_console_lines(session.encode())
    rows = [begin[:-1], f"{begin[-1]} {first}", f"irq {begin[-1]}", *rest]
    assert converter.convert_to_stacks("\n".join(rows).encode(),
                                       *binaries.options) == session.reference


def create_memory_image(session, *records, dropped=0):
    blocks = [block.encode(sealed=False) for block in session.sample_blocks[dropped:]]
    return bytes(999).join([
        b"", session.encode_head(), *blocks,
        session.encode_metadata(*records), b""])


def test_memory_image_reports_known_or_unknown_losses(converter, binaries):
    plain, wrapped = binaries.create_busy_session(), binaries.create_busy_session(flags=OVERWRITE)
    gone = sum(block.count for block in wrapped.sample_blocks[:8])
    losses = encode_record(0x8B, plain.time, 1, 20, 0, 300, 40)
    for dump, lost in [
        (create_memory_image(plain), "unknown"), (create_memory_image(plain, dropped=8), "unknown"),
        (create_memory_image(plain, encode_record(0x8B, plain.time)), "unknown"),
        (create_memory_image(plain, losses, encode_record(0x8B, plain.time - 1, 1)), "321 or more"),
        (create_memory_image(plain, encode_record(0x8B, 5, 99)), "unknown"),  # from before a clear
        (create_memory_image(wrapped, dropped=8), f"{gone} or more"),
        (create_memory_image(plain) + plain.encode_tail(running=True), "unknown"),
        (create_memory_image(plain) + plain.encode_tail(), "0"),
    ]:
        text, messages = get_summary(converter, dump)
        assert f"\nlost      {lost}\n" in text
        assert ("lost is unknown" in messages) == (lost != "0") == ("ring full" not in text)
    assert f"{gone} samples that the CPUs wrote" in get_summary(
        converter, create_memory_image(plain, dropped=8))[1]
    assert "40 timer ticks" in converter.convert_dump(
        create_memory_image(plain, losses), *binaries.options)
    assert "Total Lost Samples: 321" in converter.run_perf("report", quiet=False)


def test_memory_image_of_two_boots_is_reported(converter, binaries):
    dump = create_memory_image(binaries.create_busy_session()) + create_memory_image(
        binaries.create_busy_session(seed=2))
    assert "blocks of an earlier boot" in get_summary(converter, dump)[1]


def test_sample_is_not_attributed_to_reused_pid(converter, binaries):
    session = binaries.create_session()
    session.exec_program(12, "/bin/cat", binaries.cat)
    session.add_sample(in_user_mode(*binaries.cat.get_pcs("copy")), pid=12)
    session.add_exit(12)
    session.exec_program(12, "/bin/sort", binaries.sort)
    session.add_sample(in_user_mode(*binaries.sort.get_pcs("merge")), pid=12)
    del session.names[4:7]
    assert {
        stack[:2]
        for stack in converter.convert_to_stacks(create_memory_image(session), *binaries.options)
    } == {("[unknown]", "[unknown]"), ("sort", "merge")}


def run_trace(converter, binaries, data, status=0):
    done = converter.run_command(KPROF2PERF, "--trace", "-", "-k", binaries.kernel, stdin=data)
    assert done.returncode == status, done.stderr
    return done.stdout.decode() if status != 1 else done.stderr


def encode_circular_log(lines, size, start, order, cleared_before=0):
    """The trace log as it lies in memory, from docs/format.md."""
    memory, position, cleared = bytearray(size), start, start
    for index, line in enumerate(lines):
        cleared = position if index == cleared_before else cleared
        entry = struct.pack(order + "3I", (position // 4 << 10 | 0x300) % 2**32,
                            len(line) << 10 | 0x100, 0x200) + line.encode()
        for byte in entry + b"\xff" * (-len(entry) % 4):
            memory[position % size], position = byte, (position + 1) % 2**32
    label = Session().encode_metadata(encode_record(0x8D, size)).ljust(60, b"\0")
    return b"\1\2" * 999 + label + struct.pack(order + "I", cleared) + memory + b"\3" * 999


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("start", [0, 2**24 - 4096, 2**32 - 2000])
def test_trace_log_is_extracted_from_memory_image(converter, binaries, start, order):
    lines = [f"[1.{index:09}]:cpu0: line {'x' * (index % 7)}\n" for index in range(200)]
    assert run_trace(converter, binaries, encode_circular_log(
        lines[:50], 4096, start, order)) == "".join(lines[:50])
    assert run_trace(converter, binaries, encode_circular_log(
        lines, 4096, start, order, 170)) == "".join(lines[170:])
    gap, *kept = run_trace(
        converter, binaries, encode_circular_log(lines, 4096, start, order)).splitlines(True)
    assert gap.startswith("[gap]") and len(kept) > 85 and kept == lines[-len(kept):]


def test_trace_log_is_extracted_from_panic_dump(converter, binaries):
    (address,) = binaries.kernel.get_pcs("trap")
    text = f"[1.000000001]:cpu0: oops\n[1.000000002]:cpu0:   #0 {address:#x}\n"
    session = binaries.create_busy_session(9)
    dump = session.encode() + b"".join(session.encode_metadata(encode_record(0x8C, text[at:at + 7]))
                                       for at in range(0, len(text), 7))
    for data in dump, b"panic\n" + encode_log(dump), gzip.compress(dump):
        assert re.fullmatch(re.escape(text[:-1]) + r" trap\+0x4 at \S+:6\n",
                            run_trace(converter, binaries, data))
    printed = run_trace(converter, binaries, text.encode() + encode_log(session.encode()))
    assert " trap+0x4 " in printed and "kp:end" in printed


def test_trace_rejects_or_escapes_binary_input(converter, binaries):
    line = b"\n[1.000000001]:cpu0: a\tb"
    assert "contains no trace log" in run_trace(
        converter, binaries, binaries.create_busy_session().encode() + line, 1)
    assert "it is binary" in run_trace(converter, binaries, bytes(range(256)) * 9 + line, 1)
    assert "is an ELF program" in run_trace(converter, binaries, binaries.kernel.bytes + line, 1)
    assert run_trace(converter, binaries, line * 9 + b"\x01\x9b\xc2\x9b\xe2\x82\xac").endswith(
        "a\tb\\x01\\x9b\\xc2\\x9b€\n")


def test_gzip_nesting_limit_is_enforced(converter):
    assert "more than 2 times" in converter.expect_failure(
        gzip.compress(gzip.compress(gzip.compress(b"x"))))


def test_gzip_expansion_limit_is_enforced(converter):
    dump = gzip.compress(gzip.compress(bytes(1 << 24)) * 100)
    assert len(dump) < 10**6 and "more than 1073741824 bytes" in converter.expect_failure(dump)


def test_log_gaps_count_toward_expansion_limit(converter):
    lines = (f"kp:{at << 17:08x}:AAAA" for at in range(20000))
    text = "".join(f"{line}:{encoder.compute_crc32c(line.encode()):08x}\n"
                   for line in lines).encode()
    assert len(text) < 10**6 and "more than 1073741824 bytes" in converter.expect_failure(text)
