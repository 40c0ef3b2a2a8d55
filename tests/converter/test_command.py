"""kprof2perf's file handling, error messages, summary and trace log."""
import gzip
import os
import pty
import re
import resource
import signal
import struct
import subprocess

import pytest

from support.binaries import GCC, KERNEL, build_elf
from support.encoder import (Akaros, Block, Session, encode_console_lines, encode_record,
                             in_user_mode, update_checksum)
from support.paths import KPROF2PERF, TOP


def create_long_dump(binaries, blocks):
    """Returns a dump that repeats one full block, with increasing indices and times."""
    session = binaries.create_session()
    while len(session.sample_blocks) < 2:
        session.add_sample(in_user_mode(*binaries.cat.get_pcs("copy") * 16), pid=10)
    block, encoded = session.sample_blocks[0], []
    for _ in range(blocks):
        encoded.append(block.encode())
        block.first, block.base = block.first + block.count, block.base + 10**7
    return session.encode_head() + b"".join(encoded) + session.encode_metadata(
        encode_record(0x86, block.base))


@pytest.mark.parametrize("data, words", [
    (b"", "is empty"), (b"PERFILE2" + bytes(200), "is a perf.data already"),
    (b"just some text\n" * 99, "contains no profile"), (bytes(100_000), "contains no profile"),
    (b"\xfd7zXZ\0", "xz -dc"), (gzip.compress(b"x" * 999)[:11], "corrupt gzip"),
    (gzip.compress(b""), "is empty"), (b"\x89KPB" + bytes(99), "passes its checksum"),
    (Session().encode_head(), "has no valid sample"),
    (b"\x01" + b"\xff" * 9 + b"\x01", "contains no profile"),
    ("\n".join(encode_console_lines(Session().encode())[:2]).encode(), "has no complete block"),
    ("\n".join(encode_console_lines(b"")).encode(), "is empty: start a session"),
    (Block(Session()).encode(version=3), "version 3, newer"),
    (b"junk" + Block(Session()).encode(version=9), "version 9, newer"),
    (Block(Session()).encode(version=3)[:30], "version 3, newer"),
    (Session().encode_metadata(encode_record(0x80, 1, 2**40)), "the limit is 65535")],
                         ids=lambda value: value if isinstance(value, str) else "")
def test_invalid_input_is_rejected_and_output_preserved(converter, data, words):
    assert words in converter.expect_failure(data)


def test_session_and_event_limits_are_enforced(converter):
    block = Block(Session()).encode()
    dump = b"".join(
        update_checksum(block[:12] + struct.pack("<I", n) + block[16:]) for n in range(65537))
    assert "more than 65536 sessions" in converter.expect_failure(dump)
    sessions = [Session(number=number) for number in range(1, 258)]
    for session in sessions:
        session.add_event(0, f"event {session.id}")
    assert "more than 256 events" in converter.expect_failure(
        b"".join(each.encode() for each in sessions))


def test_invalid_file_arguments_are_rejected(converter, binaries):
    session = binaries.create_busy_session(20)
    (converter.directory / "cut").write_bytes(binaries.kernel.bytes[:3000])
    assert "is an ELF program, not a dump" in converter.expect_failure(binaries.kernel.bytes)
    for options, words in [(["-k", "nowhere"], "No such file"), (["-k", "dump"], "not an ELF file"),
                           (["-k", "cut"], "truncated or corrupt"),
                           (["-k", "."], "not a regular file"),
                           (["--root", "dump"], "not a directory"), (["--map", "a=b"], "No such")]:
        assert words in converter.expect_failure(session, *options)
    for options, words in [(["-i", "nowhere"], "cannot open nowhere"), (["-i", "."], "a directory"),
                           (["dump", "-o", "no/where"], "cannot write no/where")]:
        done = converter.run_command(KPROF2PERF, *options)
        assert done.returncode == 1 and words in done.stderr


def test_mismatched_kernel_is_rejected(converter, binaries):
    def build_other_kernel(source, **options):
        return build_elf(converter.directory / "other", source, **options)

    anonymous = binaries.create_busy_session(20, build_id=b"")
    assert "its build id is" in converter.expect_failure(
        binaries.create_busy_session(20), "-k", build_other_kernel(KERNEL))
    assert "no symbol kprof_init" in converter.expect_failure(anonymous, "-k", binaries.cat)
    assert "has been rebuilt" in converter.expect_failure(
        anonymous, "-k", build_other_kernel("int added(void) { return 1; }" + KERNEL))
    assert "another architecture" in converter.expect_failure(
        anonymous, "-k", build_other_kernel(KERNEL, compiler=GCC["aarch64"]))
    assert "has no code at" in converter.expect_failure(
        Akaros("C").encode_stack(binaries.kernel.get_pcs("trap")) * 20, "-k", binaries.cat)


@pytest.mark.parametrize("form", ["perf", "folded", "pprof"])
def test_full_disk_preserves_output(converter, binaries, form):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    # The limit would also truncate the counter files of a coverage build.
    converter.environment.update(GCOV_PREFIX=str(converter.directory), GCOV_ERROR_FILE=os.devnull)
    converter.convert_dump(binaries.create_busy_session(), *binaries.options)
    before, command = converter.out.read_bytes(), [
        KPROF2PERF, "dump", "-f", form, *binaries.options]
    done = converter.run_command(*command, "-o", "out", "-N", "-q", preexec_fn=limit_file_size)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1) and "free disk space" in done.stderr
    assert converter.out.read_bytes() == before and not list(
        converter.directory.glob(".kprof2perf*"))
    done = converter.run_command(*command, "-o", "/dev/full")
    assert done.returncode == 1 and "No space left on device" in done.stderr
    with converter.out.open("wb") as out:
        assert converter.run_command(*command, "-N", stdout=out,
                                     preexec_fn=limit_file_size).returncode == 1
    assert converter.out.read_bytes() == b""


def test_output_never_overwrites_input(converter, binaries):
    dump = binaries.create_busy_session(20).encode()
    converter.dump.write_bytes(dump)
    (converter.directory / "link").symlink_to("dump")
    (converter.directory / "k").write_bytes(binaries.kernel.bytes)
    for target in "dump", "link", "k":
        done = converter.run_command(KPROF2PERF, "dump", "-k", "k", "-o", target)
        assert done.returncode == 1 and "the same file as" in done.stderr
    assert converter.dump.read_bytes() == dump
    assert (converter.directory / "k").read_bytes() == binaries.kernel.bytes


def test_output_keeps_symlink_and_mode(converter, binaries):
    target = converter.directory / "target"
    target.touch(0o640)
    converter.out.symlink_to("target")
    converter.convert_dump(binaries.create_busy_session(20))
    assert converter.out.is_symlink() and target.stat().st_mode & 0o777 == 0o640
    assert target.read_bytes().startswith(b"PERFILE2")


def test_signal_removes_temporary_file(converter, binaries):
    """The summary comes before the rename, and blocks on a pipe that is full."""
    converter.dump.write_bytes(binaries.create_busy_session(20).encode())
    reader, writer = os.pipe()
    os.write(writer, bytes(65536))
    with subprocess.Popen([KPROF2PERF, "dump", "-o", "out", "--summary"], stdout=writer,
                          cwd=converter.directory, env=converter.environment) as child:
        while not list(converter.directory.glob(".kprof2perf*")):
            assert child.poll() is None
        child.terminate()
    os.close(reader)
    os.close(writer)
    assert child.returncode == -signal.SIGTERM
    assert not list(converter.directory.glob(".kprof2perf*")) and not converter.out.exists()


def test_binary_output_is_not_written_to_terminal(converter, binaries):
    converter.dump.write_bytes(binaries.create_busy_session(20).encode())
    screen, terminal = pty.openpty()

    def run_on_terminal(*options):
        return subprocess.run([KPROF2PERF, *options], stdin=terminal, stdout=terminal,
                              stderr=terminal, cwd=converter.directory, env=converter.environment,
                              timeout=300).returncode, os.read(screen, 65536)

    for options, name in ([], "perf.data"), (["-f", "pprof"], "profile.pb.gz"):
        status, shown = run_on_terminal("dump", *binaries.options, *options)
        assert status == 0 and f"wrote {name}: 20 samples".encode() in shown
        assert (converter.directory / name).exists()
    assert run_on_terminal()[0] == run_on_terminal("dump", "-o", "-")[0] == 2
    os.close(screen)
    os.close(terminal)


@pytest.mark.parametrize("options", [
    "--frobnicate", "-x", "-k", "-f svg", "a b", "--map cat", "--session 0", "-s 12x", "-D -1",
    "--trace log", "--trace log -k k -f folded", "-e a -e b", "--weight heavy"])
def test_usage_error_exits_with_status_2(converter, options):
    done = converter.run_command(KPROF2PERF, *options.split())
    assert (done.returncode, done.stdout) == (2, b"") and "see kprof2perf --help" in done.stderr


def test_every_option_is_documented(converter):
    text = converter.run_command(KPROF2PERF, "--help").stdout.decode()
    assert "Examples:" in text and "Exit status" in text
    page = converter.run_command("man", "--warnings", "-l", TOP / "packaging/kprof2perf.1")
    assert page.stderr == ""
    options = re.findall(r'\{"([a-z-]+)", \w+_argument',
                         (TOP / "tools/kprof2perf/options.c").read_text())
    assert len(options) > 10
    for option in options:
        for document in text, page.stdout.decode():
            assert f"--{option}" in document
    assert re.fullmatch(rb"kprof2perf \d+\.\d+\.\d+\n",
                        converter.run_command(KPROF2PERF, "--version").stdout)


def test_memory_is_independent_of_sample_count(converter, binaries):
    peaks = []
    for blocks in 150, 1500:
        converter.dump.write_bytes(create_long_dump(binaries, blocks))
        done = converter.run_command("/usr/bin/time", "-f", "%M", KPROF2PERF, "dump", "-o",
                                     "/dev/null", *binaries.options)
        peaks.append(int(done.stderr))
    assert peaks[1] < min(peaks[0] + 1024, 32 * 1024)


def test_summary_lists_events_cpus_losses_and_functions(converter, binaries):
    session = binaries.create_session()
    for index in range(40):
        session.add_sample(in_user_mode(*binaries.cat.get_pcs("copy" if index % 4 else "main")),
                           pid=10, cpu=index % 2, time=10**6 + (index + 1) * 5 * 10**7)
    session.losses = {1: (1, 2, 3, 4)}
    converter.dump.write_bytes(session.encode())
    summary = converter.run_command(KPROF2PERF, "dump", "--summary",
                                    *binaries.options).stdout.decode()
    lines = [" ".join(line.split()) for line in summary.splitlines()]
    for line in ("duration 2.000000 s", "samples 40", "lost 10", "cpu-clock 40 1000000 40000000 0",
                 "0 20 0 0 0 0 0 0", "1 20 10 1 2 3 4 0"):
        assert line in lines
    assert lines[-2:] == ["75.00% 30 cat copy", "25.00% 10 cat main"]
    assert sorted(path.name for path in converter.directory.iterdir()) == ["dump"]
    done = converter.run_command(
        KPROF2PERF, "--summary", "-f", "folded", *binaries.options,
        stdin=session.encode() + binaries.create_busy_session(5, number=2).encode())
    assert b"cat;copy 30" in done.stdout and "session 2: 5 samples" in done.stderr


def create_trace_log(binaries, offset):
    anchor, frames = binaries.kernel.get_address("kprof_init"), binaries.kernel.get_pcs(
        "trap", base=offset)
    return [f"[1.000000001]:cpu0:   #3 {frames[0]:#x}",
            "[gap] 3 lines",
            f"[1.000000002]:cpu1: é€😀 %s [1.0]:cpu0:   #0 {frames[0]:#x}",
            f"[1.000000003]:cpu12: backtrace (kprof_init at {anchor + offset:#x}):",
            f"[1.000000003]:cpu12:   #0 {frames[0]:#x}",
            "[1.000000003]:cpu12:   #1 0x10"]


@pytest.mark.parametrize("encoding, end", [
    ("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("utf-16-le", "\r"),
    ("utf-16-be", " \x1b[0m\n")])
def test_trace_backtraces_are_symbolized(converter, binaries, encoding, end):
    lines = create_trace_log(binaries, 0x200000)
    converter.dump.write_bytes(end.join(lines).encode(encoding))
    done = converter.run_command(KPROF2PERF, "--trace", "dump", "-k", binaries.kernel)
    location = f" trap+0x4 at {binaries.kernel.path.with_suffix('.src')}:6"
    expected = map("".join, zip(lines, [location, "", "", "", location, " [unknown]"]))
    assert [line.rstrip() for line in done.stdout.decode().splitlines()] == list(expected)
    assert (done.returncode, done.stderr) == (0, "")


def test_trace_validates_input_and_kernel(converter, binaries):
    def run_trace(data, elf):
        done = converter.run_command(KPROF2PERF, "--trace", "-", "-k", elf, stdin=data.encode())
        return done.returncode, done.stderr

    assert run_trace("", binaries.kernel) == (0, "")
    for data, elf, status, words in [
        ("hello\n", binaries.kernel, 1, "is not a trace log"),
        ("\n".join(create_trace_log(binaries, 0)), binaries.cat, 1, "has no symbol kprof_init"),
        ("\n".join(create_trace_log(binaries, 24)), binaries.kernel, 0, "been rebuilt"),
        (create_trace_log(binaries, 0)[0], binaries.cat, 0, "no frame resolves to a symbol in"),
    ]:
        assert run_trace(data, elf)[0] == status and words in run_trace(data, elf)[1]
