"""Corruption loses only the affected blocks, is reported, and never creates a sample."""
import collections
import gzip
import random
import re

import pytest

from support.encoder import (Block, encode_console_lines, encode_record, encode_varint,
                             in_kernel_mode)
from support.paths import KPROF2PERF


def corrupt_bytes(data, rng):
    """Returns the corrupted bytes, and the affected range of `data`."""
    at, size = rng.randrange(1, len(data)), rng.choice([1, 7, 100, 900])
    end, kind = min(at + size, len(data)), rng.randrange(6)
    if kind == 0:
        return data[:at], at, len(data)
    if kind == 1:
        return data[:at] + bytes([data[at] ^ 1 << rng.randrange(8)]) + data[at + 1:], at, at + 1
    if kind == 2:
        return data[:at] + rng.randbytes(size) + data[at:], at, at
    return data[:at] + [b"", bytes(end - at), rng.randbytes(end - at)][kind - 3] + data[end:], \
        at, end


def count_intact_stacks(pieces, start, end):
    """Counts the stacks of the pieces that lie outside [start, end)."""
    kept, at = collections.Counter(), 0
    for data, stacks in pieces:
        if at + len(data) <= start or at >= end:
            kept.update(stacks)
        at += len(data)
    return kept


def split_into_blocks(session):
    return [(session.encode_head(), {}),
            *((each.encode(), each.reference) for each in session.sample_blocks),
            (session.encode_tail(), {})]


def test_corruption_loses_only_affected_blocks(converter, binaries):
    session, rng = binaries.create_busy_session(), random.Random(5)
    pieces = split_into_blocks(session)
    dump, first_end = b"".join(data for data, _ in pieces), len(pieces[0][0] + pieces[1][0])
    for _ in range(400):
        corrupted, start, end = corrupt_bytes(dump, rng)
        if corrupted == dump or len(corrupted) < first_end:
            continue
        messages = converter.convert_dump(corrupted, *binaries.options, "-f", "folded", status=3)
        found = converter.read_folded_stacks()
        assert count_intact_stacks(pieces, start, end) <= found <= session.reference, (start, end)
        assert "offset" in messages or "missing" in messages or "no end" in messages
        if found != session.reference and end < len(dump) - len(pieces[-1][0]):
            assert f"{600 - found.total()} of its 600 samples are missing" in messages


def test_corruption_report_has_offset_and_size(converter, binaries):
    session = binaries.create_busy_session()
    pieces = [data for data, _ in split_into_blocks(session)]
    offset, size, lost = len(b"".join(pieces[:5])), len(pieces[5]), session.sample_blocks[4]
    pieces[5] = pieces[5][:-1] + b"?"
    assert converter.convert_to_stacks(b"".join(pieces), *binaries.options,
                                       status=3) == session.reference - lost.reference
    assert f"{size} bytes at offset {offset} " in converter.messages
    assert f"{lost.count} of its 600 samples are missing" in converter.messages


def test_many_corrupt_ranges_are_summarized(converter, binaries):
    session = binaries.create_busy_session()
    pieces = [data for data, _ in split_into_blocks(session)]
    assert converter.convert_to_stacks(b"junk".join(pieces), *binaries.options,
                                       status=3) == session.reference
    assert f"in {len(pieces) - 1} ranges" in converter.messages and converter.messages.count(
        "\n") == 11


def test_duplicate_blocks_count_once(converter, binaries):
    session = binaries.create_busy_session()
    pieces = [data for data, _ in split_into_blocks(session)]
    dump = b"".join(pieces[:9] + pieces[6:])
    assert converter.convert_to_stacks(dump, *binaries.options, status=3) == session.reference
    assert f"repeated, first at offset {len(b''.join(pieces[:9]))}" in converter.messages


def test_truncation_at_block_boundary_is_detected(converter, binaries):
    session = binaries.create_busy_session()
    pieces = [data for data, _ in split_into_blocks(session)]
    assert converter.convert_to_stacks(b"".join(pieces[:-1]), *binaries.options,
                                       status=3) == session.reference
    assert "has no end" in converter.messages
    assert converter.convert_to_stacks(b"".join(pieces[2:]), *binaries.options, status=3) == \
        session.reference - session.sample_blocks[0].reference
    assert converter.convert_to_stacks(b"".join(pieces[1:-1]), *binaries.options,
                                       status=3).total() == 600
    assert "has no session record" in converter.messages


@pytest.mark.parametrize("body", [
    b"\0\1\0\0" + encode_varint(2**60) + b"\0", b"\0\1\0\0\0\5", b"\0\1" + b"\2\0\0\0" * 9,
    b"\0" + b"\xff" * 11, b"\0\1\x10\0\0\0\0", b"\x82" + encode_varint(2**62),
    b"\x82\x08\1\1\1\1\0" + encode_varint(2**20),
    encode_record(0x81, 32),
    encode_record(0x85, 70000), ], ids=[
        "codes", "shared", "parts", "varint", "hint", "size", "string", "event", "core"])
def test_malformed_record_with_valid_checksum_is_corruption(converter, binaries, body):
    session = binaries.create_session()
    session.add_sample(in_kernel_mode(*binaries.kernel.get_pcs("trap")))
    dump = session.encode() + Block(session, cpu=1, body=body, count=1).encode()
    assert converter.convert_to_stacks(dump, *binaries.options, status=3) == {("kernel", "trap"): 1}
    session.add_event(
        3, "cycles")  # with two events, the samples are checked before they are converted
    dump = session.encode() + Block(session, cpu=1, body=body, count=1).encode()
    assert converter.convert_to_stacks(dump, *binaries.options, status=3) == {("kernel", "trap"): 1}


def test_missing_log_lines_lose_only_their_blocks(converter, binaries):
    session, rng = binaries.create_busy_session(), random.Random(3)
    pieces = split_into_blocks(session)
    lines = encode_console_lines(session.encode())
    for first in [0, len(lines) - 4, *rng.sample(range(1, len(lines) - 9), 40)]:
        count = rng.randint(2, 8)
        garbled = lines[first].replace(":", ":0", 2)
        log = "\n".join([*lines[:first], garbled, *lines[first + count:]])
        messages = converter.convert_dump(log, *binaries.options, "-f", "folded", status=3)
        assert converter.read_folded_stacks() == count_intact_stacks(
            pieces, 42 * first - 42, 42 * (first + count - 1))
        assert re.search(r"\d+ of the dump's lines are missing", messages)


def test_truncated_gzip_converts_valid_prefix(converter, binaries):
    session = binaries.create_busy_session()
    packed = gzip.compress(session.encode())
    found = converter.convert_to_stacks(packed[:len(packed) // 2], *binaries.options, status=3)
    assert found <= session.reference and found.total(
    ) > 200
    assert "gzip data is truncated" in converter.messages


@pytest.mark.parametrize("layout", "ABC")
def test_akaros_reader_resynchronizes_after_corruption(converter, binaries, layout):
    """With no checksums, only corruption that breaks the framing is detectable."""
    records, rng = binaries.create_akaros_records(layout), random.Random(7)
    names = b"".join(data for data, stack in records if not stack)
    pieces = [(data, [stack]) for data, stack in records if stack]
    dump, reference = b"".join(data for data, _ in pieces), count_intact_stacks(pieces, 0, 0)
    for _ in range(150):
        corrupted, start, end = corrupt_bytes(dump, rng)
        if max(end - start, len(corrupted) - len(dump)) < 100:
            continue
        converter.dump.write_bytes(names + corrupted)
        status = converter.run_command(KPROF2PERF, "-i", converter.dump, "-o", converter.out,
                                       *binaries.options, "-f", "folded").returncode
        found = converter.read_folded_stacks()
        assert count_intact_stacks(pieces, start, end) <= found, (start, end)
        assert status == 3 and found <= reference or status == 0 and len(corrupted) < len(dump)


def test_akaros_dump_with_truncated_start_is_recognized(converter, binaries):
    records = [
        each for each in binaries.create_akaros_records("C") if each[1] and each[1][0] == "kernel"]
    dump = b"".join(data for data, _ in records)
    assert converter.convert_to_stacks(dump[9:], *binaries.options, status=3) == \
        collections.Counter(stack for _, stack in records[1:])
