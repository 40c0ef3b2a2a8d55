"""A port that uses every feature of format version 2 still builds and works."""
import hashlib
from pathlib import Path

import pytest

from compat.session_v2 import check_last_session, check_port_check
from support.converter import ConverterRunner
from support.paths import AMALGAMATION
from support.process import get_output
from support.toolchains import define_macros

PORT = Path(__file__).with_name("port_v2.c")
FEATURES = """DWARF CHECK EVENTS HOTPLUG PORT_ATOMICS RENAMED COMMANDS FILES PANIC NAMES PROCESSES
              TIMER TASKS TRACE MPSTAT PMU MAX_CPUS=3 STATIC_KB=96 TRACE_KB=4 WATCHES=6""".split()


def test_v2_port_is_unchanged():
    assert hashlib.sha256(PORT.read_bytes()).hexdigest() == (
        "e650804f6b3fe2d645a5ef589160f2c54070e935e18841810b7173e710e09481")


@pytest.mark.parametrize("compiler, runner", [
    ("clang -fsanitize=undefined -fno-sanitize-recover=all", ""),
    ("i686-linux-gnu-gcc -static -mpreferred-stack-boundary=2", "qemu-i386")],
    ids=["x86_64", "i386"])
def test_v2_port_builds_and_dumps_convert(tmp_path, compiler, runner):
    converter, kernel, image = ConverterRunner(tmp_path), tmp_path / "kernel", tmp_path / "image"
    get_output(*compiler.split(), "-std=c11", "-Wall", "-Wextra", "-Werror", "-fno-pie", "-no-pie",
               *define_macros(FEATURES), "-I", AMALGAMATION, PORT, AMALGAMATION / "kprof.c", "-o",
               kernel)
    console = get_output(*runner.split(), kernel, image).encode()
    check_port_check(converter, console, kernel)
    check_last_session(converter, console, kernel, "--session", 2, has_missed_record=True)
    check_last_session(converter, image.read_bytes(), kernel, has_missed_record=True)
