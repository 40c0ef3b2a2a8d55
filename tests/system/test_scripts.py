"""scripts/run, scripts/cc, scripts/demo and the configuration."""

import os
import platform
import re
import socket
import subprocess
import xml.etree.ElementTree

import pytest

from support.guest import ARCHES, Machine
from support.matrix import mark_slow_except
from support.paths import OBJ, TOP
from support.process import run_make, wait_until
from support.qemu import get_system_path

OTHER_ARCH = "aarch64" if platform.machine() == "x86_64" else "x86_64"
HELLO = r"""
#include <math.h>
#include <stdio.h>
static const char *words[] = {"hello"};
static int ready;
__attribute__((constructor)) static void prepare(void) { ready = 1; }
int main(int argc, char **argv) { printf("%s %s %.1f %d\n", words[argc - 2], argv[1],
                                         sqrt(argc * 8), ready); return 7; }
"""


@pytest.fixture
def x86(tmp_path):
    return Machine("x86_64", tmp_path)


def test_run_preserves_paths_arguments_and_exit_status(arch, tmp_path):
    machine = Machine(arch, tmp_path / "a b,c")
    (machine.directory / "hello.c").write_text(HELLO)
    machine.compile_source("hello.c", "-lm", name="my, hello")
    text = "é,\t\"%s\" \\ \udcff\udcffX"
    run = machine.run_script(f"echo saved > /host/f; 'my, hello' '{text}'", status=7)
    assert (run.stdout, run.stderr) == (f"hello {text} 4.0 1\n", "")
    assert (machine.out / "f").read_text() == "saved\n"


def test_run_without_commands_starts_shell(machine):
    run = machine.run_script(input="echo 'a\nb'\n)\nfalse\n", status=1)
    assert run.stdout == "$ > a\nb\n$ sh: syntax error: unexpected parenthesis\n$ $ "


def test_timeout_exits_with_status_124(x86):
    assert "timed out" in x86.run_script("sleep 1000", timeout=0.5, mem=32, status=124).stderr


@pytest.mark.parametrize("arguments, message",
                         [(["--smp", "9"], "from 1 to 8"), (["--mem", "1x"], "from 32 to 2048"),
                          (["--arch", "vax"], "aarch64"),
                          (["--add", "nonesuch"], "nonesuch is not a readable file"),
                          (["--timeout", "0"], "above 0"),
                          (["--out", "/dev/null/x"], "cannot use /dev/null/x"),
                          (["--boot", "kprofstart"], "expected verbose"),
                          (["--boot", "kprof=startle"], "'startle'"),
                          (["--kvm", "--icount"], "not allowed with"),
                          (["--qemu", "'-d"], "--qemu"),
                          (["--kvm", "--arch", OTHER_ARCH], f"cannot run {OTHER_ARCH}"),
                          (["--gdb", "bin"], "bin exists, and is not a socket"),
                          (["--gdb", "no/x"], "directory 'no' does not exist"),
                          (["--gdb", "x" * 108], "at most 107 bytes"), ])
def test_run_rejects_invalid_arguments(x86, arguments, message):
    run = x86.run_on_host(TOP / "scripts/run", *arguments, "--", "true", status=2)
    assert message in run.stdout + run.stderr


def test_qemu_flags_are_forwarded(x86):
    x86.run_script("true", qemu="-d cpu_reset -D 'the log'")
    assert "CPU Reset" in (x86.directory / "the log").read_text()


def test_gdb_client_stops_and_resumes_guest(arch, tmp_path):
    command = [TOP / "scripts/run", "--arch", arch, "--gdb", "a,b", "--timeout", "300"]
    with subprocess.Popen(command, cwd=tmp_path, stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE) as run, socket.socket(socket.AF_UNIX) as gdb:
        assert run.stdout.read(2) == b"$ "
        gdb.settimeout(300)
        gdb.connect(str(tmp_path / "a,b"))
        gdb.sendall(b"$?#3f")
        replies = bytearray()
        wait_until(lambda: replies.extend(gdb.recv(4096)) or re.search(rb"\$T05.*#..", replies))
        gdb.sendall(b"+$c#63")
        assert run.communicate(b"echo resumed\n")[0].startswith(b"resumed")
    assert not (tmp_path / "a,b").exists()


def test_missing_out_option_is_reported(x86):
    assert "--out" in x86.run_on_host(TOP / "scripts/run", "--", "ls /host", status=1).stdout


def test_linux_executable_is_rejected(machine):
    (machine.directory / "hello.c").write_text(HELLO)
    machine.run_on_host(f"{machine.arch}-linux-gnu-gcc", "-o", machine.bin / "hello", "hello.c",
                        "-lm")
    assert "build with scripts/cc" in machine.run_script("hello", status=126).stdout


@pytest.mark.parametrize("arguments, message", [
    (["--arch", "vax", "a.c"], "choose x86_64 or aarch64"), ([], "usage"),
    (["-shared", "a.c"], "no dynamic linker"),
])
def test_cc_rejects_invalid_arguments(x86, arguments, message):
    assert message in x86.run_on_host(TOP / "scripts/cc", *arguments, status=2).stderr


def test_demo_reports_kernel_and_user_functions_on_system_qemu(machine, monkeypatch):
    monkeypatch.setenv("PATH", get_system_path())
    private = machine.directory / "obj"
    private.mkdir()
    for name in (machine.arch, "host"):
        (private / name).symlink_to(OBJ / name)
    machine.obj = private
    output = machine.run_on_host(TOP / "scripts/demo", machine.arch).stdout
    assert "[.] partition" in output and "[k] memcpy" in output
    titles = xml.etree.ElementTree.parse(private / "demo/flamegraph.svg").getroot().itertext()
    assert any("round_trip_dump" in title for title in titles)


def build_kernel(machine, *settings):
    """Another configuration's kernel, beside the usual programs."""
    other = Machine(machine.arch, machine.directory, machine.directory / "obj")
    (machine.directory / "config").write_text("".join(f"CONFIG_{line}\n" for line in settings))
    run_make(f"-j{os.cpu_count()}", f"ARCH={machine.arch}", f"OBJ={other.obj}",
             f"KCONFIG_CONFIG={machine.directory}/config", other.kernel)
    other.root.symlink_to(machine.root)
    return other


@pytest.mark.parametrize("arch", mark_slow_except(["x86_64"], ARCHES))
def test_kernel_profiles_without_optional_features(machine):
    options = "BOOT NMI TRACE MPSTAT EVENTS PMU PANIC PORT_INLINE CRC_INSTRUCTIONS".split()
    other = build_kernel(machine, *(f"KPROF_{option}=n" for option in options),
                         "OMIT_LEAF_FRAME_POINTER=y")
    listing = other.run_script("ls /prof; echo start > /prof/kpctl; kwork tiny 100",
                               "echo stop > /prof/kpctl; cp /prof/kpdata /host/dump",
                               icount=True).stdout
    assert listing.split() == ["kpctl", "kpdata", "kppipe", "kpstat"]
    stacks = {sample.stack[:3] for sample in other.convert_dump().read_samples()
              if sample.leaf == "tiny_add_one"}
    assert stacks == {("tiny_add_one", "tiny_call_leaf", "tiny_call_both")}


def test_host_targets_need_no_guest_toolchain(x86):
    plan = run_make("-n", "host", "PYTHON=false", "CROSS=missing-",
                    f"OBJ={x86.directory}/obj").stdout
    assert "kprof2perf" in plan and "newlib" not in plan and "missing-" not in plan


def test_old_compiler_is_rejected_with_one_line(tmp_path):
    result = run_make("host", "CC=gcc-12", f"OBJ={tmp_path}", status=2)
    assert [line for line in result.stderr.splitlines() if not line.startswith("make")] == [
        "kprof's host tools need GCC 16 or later, but 'gcc-12' is version 12; "
        "set CC to a newer compiler"]


@pytest.mark.parametrize("change", ["CROSS=x86_64-linux-gnu-", "NEWLIB_TARBALL=other.tar.xz"])
def test_changed_toolchain_rebuilds_dependencies(change):
    unchanged, changed = (run_make("-n", "guest", *words).stdout for words in ([], [change]))
    for script in "build-newlib", "build-libpfm":
        assert script in changed and script not in unchanged
