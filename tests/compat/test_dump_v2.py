"""Dumps of format version 2 open completely. Never edit their files.

The console and the memory image are what port_v2.c gave on x86-64: between them they have every
record but the command. That is in the reference kernel's dump, which has sparse stacks, waits and
tagged events on two AArch64 CPUs. Its report is as in test_dump_v1.py.
"""

import lzma
from pathlib import Path

import pytest

from compat.session_v2 import check_last_session, check_port_check
from stacks.disassembly import Disassembly
from support.converter import ConverterRunner
from support.guest import Machine, Profile
from support.paths import KPROF2PERF

HERE = Path(__file__).parent


def decompress_file(name):
    return lzma.decompress((HERE / f"v2-{name}.xz").read_bytes())


@pytest.fixture
def port(tmp_path):
    (tmp_path / "kernel").write_bytes(decompress_file("port.elf"))
    return tmp_path / "kernel"


def test_v2_panic_console_converts(tmp_path, port):
    check_port_check(ConverterRunner(tmp_path), decompress_file("port.console"), port)
    check_last_session(ConverterRunner(tmp_path), decompress_file("port.console"), port,
                       "--session", 2)


def test_v2_memory_image_converts(tmp_path, port):
    check_last_session(ConverterRunner(tmp_path), decompress_file("port.image"), port)


def convert_kernel_dump(directory):
    machine = Machine("aarch64", directory)
    (directory / "kernel").write_bytes(decompress_file("aarch64.elf"))
    machine.run_on_host(KPROF2PERF, "-i", HERE / "v2-aarch64.kprof", "-o", "perf.data", "-k",
                        "kernel")
    return Profile(machine, directory / "perf.data")


def generate_report(profile, code):
    """The programs' files are not kept, so a user stack is only its first address."""
    return sorted(
        f"{sample.time:.6f} {sample.cpu} {sample.comm} {sample.pid} {sample.event} {sample.period} "
        + " ".join(frame.symbol if frame.in_kernel else f"{frame.address:x}"
                   for frame in code.remove_tail_call_frames(sample.frames)
                   if frame.symbol != "[incomplete]")
        for sample in profile.read_samples())


def test_v2_dump_matches_stored_report(tmp_path):
    profile = convert_kernel_dump(tmp_path)
    report = generate_report(profile, Disassembly("aarch64", tmp_path / "kernel"))
    assert report == decompress_file("aarch64.report").decode().splitlines()
    assert "prof record" in profile.read_report("--header-only")
