"""Builds kernels with no profiler, and runs them in QEMU with a GDB server and a monitor."""

import contextlib
import json
import os
import socket
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from support.paths import KPROF2PERF, OBJ, TOP
from support.perf import parse_folded
from support.process import DEFAULT_SIGNALS, TIMEOUT_SECONDS, run_command, wait_until

ATTACH = OBJ / "host/kprof-attach"
GUEST = Path(__file__).parent / "guest"


@dataclass(frozen=True)
class Board:
    compiler: str
    qemu: str
    code: int
    data: int = 0


BOARDS = {
    "x86_64": Board("gcc", "x86_64 -M q35", 0x100000),
    "i386": Board("i686-linux-gnu-gcc", "i386 -M q35", 0x100000),
    "i386-on-x86_64": Board("i686-linux-gnu-gcc", "x86_64 -M q35", 0x100000),
    "aarch64": Board("aarch64-linux-gnu-gcc", "aarch64 -M virt -cpu cortex-a57", 0x40200000),
    "arm": Board("arm-none-eabi-gcc -mcpu=cortex-a15 -marm", "arm -M virt", 0x40200000),
    "thumb": Board("arm-none-eabi-gcc -mcpu=cortex-a15 -mthumb", "arm -M virt", 0x40200000),
    "cortex-m": Board("arm-none-eabi-gcc -mcpu=cortex-m3 -mthumb", "arm -M mps2-an385", 0,
                      0x20000000),
    "riscv64": Board("riscv64-linux-gnu-gcc -mcmodel=medany", "riscv64 -M virt -bios none",
                     0x80000000),
    "riscv32": Board("riscv64-linux-gnu-gcc -march=rv32imac_zicsr -mabi=ilp32",
                     "riscv32 -M virt -bios none", 0x80000000),
}
HEAVY = ("start", "run_workload", "recurse_to_leaf", "recurse_to_leaf", "recurse_to_leaf",
         "run_heavy_loop")
LIGHT = ("start", "run_workload", "call_with_vla", "run_light_loop")
EXPECTED_STACKS = {stack[:depth] for stack in (HEAVY, LIGHT) for depth in range(2, len(stack) + 1)}


def get_heavy_share(found):
    heavy, light = (sum(count for stack, count in found.items() if stack[-1] == leaf)
                    for leaf in ("run_heavy_loop", "run_light_loop"))
    return 100 * heavy / max(heavy + light, 1)


def find_unexpected_stacks(found, reference=EXPECTED_STACKS):
    return {stack: count for stack, count in found.items() if stack[1:] not in reference}


def build_kernel(board, path, *flags, code=None, build_id=False):
    board = BOARDS[board]
    run_command(*board.compiler.split(), "-O2", "-g", "-fomit-frame-pointer", "-ffreestanding",
                "-fno-pie", "-static", "-nostdlib", "-fno-stack-protector", "-Wall", "-Werror",
                f"-Wl,--build-id={'sha1' if build_id else 'none'},--no-warn-rwx-segments",
                f"-Wl,--defsym=CODE={board.code if code is None else code}",
                f"-Wl,--defsym=DATA={board.data},-z,noexecstack", "-T", GUEST / "kernel.ld", "-o",
                path, GUEST / "start.S", GUEST / "work.c", *flags)
    return path


class Monitor:
    """A QMP client, which reports the machine's state independently of the GDB server."""

    def __init__(self, path):
        self.socket = socket.socket(socket.AF_UNIX)
        wait_until(lambda: self.socket.connect_ex(str(path)) == 0)
        self.socket.settimeout(TIMEOUT_SECONDS)
        self.replies = self.socket.makefile()
        self.execute_command("qmp_capabilities")

    def execute_command(self, command, **arguments):
        self.socket.sendall(json.dumps({"execute": command, "arguments": arguments}).encode())
        while "return" not in (reply := json.loads(self.replies.readline())):
            assert "error" not in reply, reply
        return reply["return"]

    def is_running(self):
        return self.execute_command("query-status")["running"]

    def read_registers(self):
        return self.execute_command("human-monitor-command", **{"command-line": "info registers"})

    def get_gdb_address(self):
        name = next(device["filename"] for device in self.execute_command("query-chardev")
                    if device["label"] == "gdb")
        return name.removeprefix("disconnected:").split(",")[0].split(":", 1)[1]


@dataclass
class Target:
    process: subprocess.Popen
    monitor: Monitor
    address: str


@contextlib.contextmanager
def create_socket_directory():
    """Yields a directory with a short path, since sun_path is limited to 108 bytes."""
    with tempfile.TemporaryDirectory(prefix="kprof.", dir="/tmp") as directory:
        yield Path(directory)


@contextlib.contextmanager
def start_qemu(board, kernel, *flags, tcp=False):
    """`kernel` may be None, if the flags load one."""
    with create_socket_directory() as directory:
        server = "host=127.0.0.1,port=0,nodelay=on" if tcp else f"path={directory}/gdb"
        process = subprocess.Popen(
            ["timeout", str(3 * TIMEOUT_SECONDS), *f"qemu-system-{BOARDS[board].qemu}".split(),
             "-nodefaults", "-nic", "none", "-display", "none", "-pidfile", directory / "pid",
             "-qmp", f"unix:{directory}/monitor,server=on,wait=off",
             "-chardev", f"socket,id=gdb,server=on,wait=off,{server}", "-gdb", "chardev:gdb",
             *["-kernel", kernel] * bool(kernel), *flags],
            stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        try:
            monitor = Monitor(directory / "monitor")
            target = Target(process, monitor, monitor.get_gdb_address())
            target.pid = int((directory / "pid").read_text())
            if "-S" not in flags and "q35" in BOARDS[board].qemu:
                wait_until(lambda: "IP=00100" in monitor.read_registers().replace("=00000000", "="))
            yield target
        finally:
            process.terminate()
            process.wait()


class Shell(Target):
    """The reference kernel, with its shell."""

    def send_input(self, commands):
        """Returns once the commands have printed the line "ready"."""
        self.process.stdin.write(commands + "\n")
        self.process.stdin.flush()
        lines = []
        for line in self.process.stdout:
            if line.endswith("ready\n"):
                return "".join(lines)
            lines.append(line)
        raise AssertionError(f"the guest ended, after: {lines[-10:]}")

    def run_script(self, *commands):
        return self.send_input("; ".join([*commands, "echo ready"]))


@contextlib.contextmanager
def start_reference_os(machine, *flags):
    with create_socket_directory() as directory, subprocess.Popen(
            [TOP / "scripts/run", "--arch", machine.arch, "--mem", "32", "--out", machine.out,
             "--timeout", str(3 * TIMEOUT_SECONDS), "--gdb", directory / "gdb", *flags,
             *(f"--add={program}" for program in machine.bin.iterdir()),
             f"--qemu=-qmp unix:{directory}/monitor,server=on,wait=off"],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        try:
            shell = Shell(process, Monitor(directory / "monitor"), str(directory / "gdb"))
            shell.run_script()
            yield shell
        finally:
            process.terminate()


def start_attach(address, kernel, *flags, **options):
    options.setdefault("stdout", subprocess.PIPE)
    return subprocess.Popen([*DEFAULT_SIGNALS, ATTACH, address, "-k", kernel, *map(str, flags)],
                            text=True, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, **options)


def wait_for_exit(process, status=0):
    """Returns what it wrote to standard error."""
    errors = process.communicate(timeout=TIMEOUT_SECONDS)[1]
    assert process.returncode == status, errors
    return errors


def run_attach(address, kernel, *flags, status=0, **options):
    return wait_for_exit(start_attach(address, kernel, *flags, **options), status)


def assert_error_line(errors, cause):
    assert errors.count("\n") == 1 and errors.startswith("kprof-attach: "), errors
    assert cause in errors


def wait_until_resumed(target):
    """Waits until the GDB server has no client and the target is running."""
    wait_until(lambda: "disconnected" in str(target.monitor.execute_command("query-chardev")))
    return wait_until(target.monitor.is_running)


def run_converter(dump, kernel, *flags):
    return run_command(KPROF2PERF, "-i", dump, "-k", kernel, *flags, status=None,
                       env={**os.environ, "HOME": str(Path(dump).parent)})


def read_stacks(dump, kernel, *flags):
    """Returns the folded stacks of `dump`, which must convert with exit status 0."""
    result = run_converter(dump, kernel, "-f", "folded", *flags)
    assert result.returncode == 0, result.stderr
    return parse_folded(result.stdout)


def wait_for_stacks(process, dump, kernel, is_sufficient, *flags):
    """Waits until the predicate `enough` accepts the stacks of the growing `dump`."""
    def has_enough():
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.2)
        result = run_converter(dump, kernel, "-f", "folded", *flags)
        return result.returncode == 0 and is_sufficient(parse_folded(result.stdout))
    wait_until(has_enough)


def sample_until_condition(address, kernel, dump, is_sufficient, *flags, files=()):
    """Samples until the predicate `enough` accepts the stacks. Returns them and the messages."""
    process = start_attach(address, kernel, "-o", dump, *flags, *files)
    try:
        wait_for_stacks(process, dump, kernel, is_sufficient, *files)
    finally:
        process.terminate()
    errors = wait_for_exit(process)
    return read_stacks(dump, kernel, *files), errors


def has_min_samples(count):
    return lambda found: found.total() >= count
