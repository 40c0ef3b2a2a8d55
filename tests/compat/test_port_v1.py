"""A port written for version 1.0 still builds and works."""
import collections
import hashlib
from pathlib import Path

import pytest

from support.converter import ConverterRunner
from support.paths import AMALGAMATION
from support.process import get_output
from support.toolchains import define_macros

PORT = Path(__file__).with_name("port_v1.c")
FEATURES = """COMMANDS FILES HEAP BOOT PANIC STREAM NAMES THREADS TIMER NMI TRAPS USER PROCESSES
              TASKS TRACE MPSTAT PMU MAX_CPUS=2 STATIC_KB=256 NAME_SLOTS=24 TRACE_KB=4""".split()


def test_v1_port_is_unchanged():
    assert hashlib.sha256(PORT.read_bytes()).hexdigest() == (
        "a84442c0a973b3a1eb0cd427e4f946ccfd596260c8bfad8e8d66b58604f23339")


@pytest.mark.parametrize("compiler, runner", [
    ("clang -fsanitize=address,undefined -fno-sanitize-recover=all", ""),
    ("i686-linux-gnu-gcc -static", "qemu-i386")], ids=["x86_64", "i386"])
def test_v1_port_builds_and_dumps_convert(tmp_path, compiler, runner):
    converter, kernel = ConverterRunner(tmp_path), tmp_path / "kernel"
    get_output(*compiler.split(), "-std=c11", "-Wall",
               "-Wextra", "-Werror", "-g", "-no-pie", "-fno-omit-frame-pointer",
               *define_macros(FEATURES), "-I", AMALGAMATION, PORT, AMALGAMATION / "kprof.c", "-o",
               kernel)
    converter.convert_dump(get_output(*runner.split(), kernel).encode(), "-k", kernel)
    samples = converter.read_samples()
    # The port gives no sp, so a marker stands for the caller of its frameless leaf.
    assert collections.Counter((each.event, each.comm, *each.stack[:2]) for each in samples) == {
        ("cpu-clock", "shell", "v1_leaf", "[incomplete]"): 16,
        ("cpu-clock", "shell", "v1_system_call", "v1_waiting"): 1,
        ("offcpu-time", "shell", "second_session", "main"): 1,
        ("offcpu-time", "worker", "second_session", "main"): 1,
        ("offcpu-time", "worker", "v1_waiting", "[incomplete]"): 1,
    }
    assert all((each.stack[1::2], each.stack[2], each.addresses[4::2]) ==
               (("[incomplete]",) * 3, "v1_system_call", [0x1010, 0x1020])
               for each in samples if each.stack[0] == "v1_leaf")
