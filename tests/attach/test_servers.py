"""Generic and faulty GDB servers, simulated by a proxy to a real target, which must resume."""

import itertools
import re
import socket

import pytest

from attach.proxy import find_write_requests, frame_packet, start_proxy
from attach.targets import (HEAVY, assert_error_line, build_kernel, create_socket_directory,
                            has_min_samples, read_stacks, run_attach, sample_until_condition,
                            start_attach, start_qemu, wait_for_exit, wait_until_resumed)

BOARD = "cortex-m"
INVALID_READ = frame_packet(b"m0,ffffff")


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    return build_kernel(BOARD, tmp_path_factory.mktemp("attach") / "kernel")


@pytest.fixture
def target(kernel):
    with start_qemu(BOARD, kernel) as started:
        yield started
        assert wait_until_resumed(started)


def test_short_packets_and_bad_checksums_are_handled(tmp_path, kernel, target):
    """Like a debug probe: no pipelining, run-length encoding, and an occasional bad checksum."""
    replies = itertools.count()

    def rewrite_request(text):
        return frame_packet(b"qUnknown" if text == b"qqemu.Supported" else text)

    def rewrite_reply(text):
        text = re.sub(rb"PacketSize=\w+", b"PacketSize=80", text)
        packet = frame_packet(re.sub(rb"(\w)\1{4}", rb"\1*!", text))
        return packet[:-2] + b"zz" if next(replies) % 50 == 49 else packet

    with start_proxy(target, rewrite_request, rewrite_reply) as plain:
        found, _ = sample_until_condition(plain.address, kernel, tmp_path / "dump",
                                          has_min_samples(100))
    assert found[("kernel", *HEAVY)] and {stack[1] for stack in found} == {"start"}
    sizes = [int(text.split(b",")[1], 16) for text in plain.requests if text.startswith(b"m")]
    assert max(sizes) <= 0x40 and not find_write_requests(plain.requests)


@pytest.mark.parametrize("malformed_reply, cause", [
    (b"HTTP/1.1 400 \x1b[1m\r\n", "between packets"),
    (frame_packet(b"what?"), ", received 'what?'"),
    (b"$00#ff", "wrong checksum"),
    (frame_packet(b"0" + b"*~" * 1000), "a valid run-length encoding"),
], ids=["noise", "packet", "checksum", "huge"])
def test_malformed_reply_ends_session_with_valid_dump(tmp_path, kernel, target, malformed_reply,
                                                      cause):
    def rewrite_reply(text):
        return malformed_reply if bad.requests.count(b"c") > 20 else frame_packet(text)

    with start_proxy(target, on_reply=rewrite_reply) as bad:
        errors = run_attach(bad.address, kernel, "-o", tmp_path / "dump", status=1)
    assert_error_line(errors, cause)
    assert "\x1b" not in errors and read_stacks(tmp_path / "dump", kernel).total() == 20


def test_unreadable_stack_is_marked_and_reported(tmp_path, kernel, target):
    def rewrite_request(text):
        return INVALID_READ if re.match(rb"m20\w{6},", text) else frame_packet(text)

    with start_proxy(target, rewrite_request) as blind:
        found, messages = sample_until_condition(
            blind.address, kernel, tmp_path / "dump", has_min_samples(30), "-q")
    assert_error_line(messages, "cannot read the stack in")
    assert found[("kernel", "[incomplete]", "recurse_to_leaf", "run_heavy_loop")]


def test_unreadable_memory_is_an_error(tmp_path, kernel, target):
    with start_proxy(target, lambda text: INVALID_READ
                     if text[:1] == b"m" else frame_packet(text)) as blind:
        assert_error_line(run_attach(blind.address, kernel, "-o", tmp_path / "dump", status=1),
                          "cannot read the target's memory")


def test_connection_failure_is_reported(tmp_path, kernel):
    with create_socket_directory() as directory, socket.socket(
            socket.AF_UNIX) as dead, socket.socket() as port:
        dead.bind(str(directory / "dead"))
        port.bind(("127.0.0.1", 0))
        for address, cause in {directory / "none": "No such file", directory / "dead": "refused",
                               kernel: "not a socket", "127.0.0.1:0": "from 1 to 65535",
                               f"127.0.0.1:{port.getsockname()[1]}": "refused"}.items():
            assert_error_line(run_attach(address, kernel, "-o", tmp_path / "dump", status=1), cause)
    assert not (tmp_path / "dump").exists()


@pytest.mark.parametrize("greeting, cause", [(b'{"QMP": {}}\r\n', "is not a GDB server"),
                                             (b"", "closed the connection immediately")])
def test_wrong_protocol_is_reported(tmp_path, kernel, greeting, cause):
    with create_socket_directory() as directory, socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(directory / "other"))
        listener.listen()
        process = start_attach(f" unix:{directory}/other\n", kernel, "-o", tmp_path / "dump")
        with listener.accept()[0] as connection:
            connection.sendall(greeting)
        assert_error_line(wait_for_exit(process, 1), cause)
