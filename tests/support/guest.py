"""Boots the reference kernel, builds programs for it, and reads its profiles with real perf."""

import collections
import os
import re
from pathlib import Path

from support.paths import KPROF2PERF, OBJ, TOP
from support.perf import SCRIPT_OPTIONS, parse_script, strip_tip
from support.process import TIMEOUT_SECONDS, run_command

PROGRAMS = TOP / "tests/system/programs"
ARCHES = ("x86_64", "aarch64")


def write_kpctl(*commands):
    """Returns a guest command that writes `commands` to kpctl in one write."""
    return f"echo '{'; '.join(commands)}' > /prof/kpctl"


def wrap_in_session(command, *settings, name="dump"):
    """Guest commands that profile `command` into /host/NAME, with kpstat in /host/NAME.stat."""
    return (f"{write_kpctl(*settings, 'start')} && {command}; {write_kpctl('stop')} && "
            f"cp /prof/kpdata /host/{name} && cp /prof/kpstat /host/{name}.stat && "
            f"{write_kpctl('clear')}")


def parse_kpstat(text):
    """The `name value` lines of a text, with numbers as ints."""
    pairs = (line.split() for line in text.splitlines())
    return {pair[0]: int(pair[1]) if pair[1].isdigit() else pair[1]
            for pair in pairs if len(pair) == 2}


class Profile:
    """A perf.data file. `warnings` is what the converter printed as it made it."""

    def __init__(self, machine, path, warnings=""):
        self.machine, self.path, self.warnings = machine, path, warnings

    def run_perf(self, command, *arguments):
        return strip_tip(
            self.machine.run_on_host("perf", command, "-i", self.path, *arguments).stdout)

    def read_samples(self, with_missed_ticks=False):
        return parse_script(self.run_perf("script", *SCRIPT_OPTIONS), with_missed_ticks)

    def read_report(self, *arguments):
        return self.run_perf("report", "--stdio", *arguments)

    def read_shares(self, key="sym", *arguments):
        """Self percentages from `perf report`, by symbol or another sort key."""
        text = self.read_report("--no-children", "-g", "none", "-s", key, *arguments)
        shares = collections.Counter()
        for share, name in re.findall(r"^ +([\d.]+)% +(?:\[[k.]\] )?(\S+)", text, re.M):
            shares[name] += float(share)
        return shares

    def read_lost_count(self):
        return int(re.search(r"Total Lost Samples: (\d+)", self.read_report("-g", "none"))[1])


class Machine:
    """One architecture, and a directory with its programs, its /host and perf's private HOME."""

    def __init__(self, arch, directory, obj=OBJ):
        self.arch, self.directory, self.obj = arch, Path(directory), Path(obj)
        self.out, self.bin = self.directory / "host", self.directory / "bin"
        self.kernel, self.root = self.obj / arch / "kernel.elf", self.obj / arch / "root"
        for needed in (self.out, self.bin):
            needed.mkdir(parents=True, exist_ok=True)

    def run_on_host(self, *command, status=0, **options):
        """Runs a command on the host. Unless `status` is None, it must exit with that."""
        environment = {**os.environ, "HOME": str(self.directory), "OBJ": str(self.obj)}
        return run_command(*command, status=status, env=environment, cwd=self.directory,
                           errors="surrogateescape", **options)

    def compile_source(self, source, *flags, name=None):
        """Builds a C file with -O2. Every later run has it in /bin."""
        program = self.bin / (name or Path(source).stem)
        self.run_on_host(TOP / "scripts/cc", "--arch", self.arch, "-O2", "-g", "-Wall", "-Wextra",
                         "-Werror", "-o", program, source, *flags)
        return program

    def run_script(self, *commands, smp=1, icount=False, mem=None, boot=None,
                   timeout=TIMEOUT_SECONDS, status=0, qemu=None, **options):
        """Boots, and runs the commands in turn. Returns the CompletedProcess of scripts/run."""
        command = [TOP / "scripts/run", "--arch", self.arch, "--smp", smp, "--out", self.out,
                   "--timeout", timeout]
        command += ["--icount"] * icount + ["--mem", mem] * bool(mem)
        command += ["--boot", boot] * bool(boot) + ["--qemu", qemu] * bool(qemu)
        for program in sorted(self.bin.iterdir()):
            command += ["--add", program]
        command += ["--", "\n".join(commands)] * bool(commands)
        return self.run_on_host(*command, status=status, timeout=timeout + TIMEOUT_SECONDS,
                                **options)

    def run_each(self, commands, **options):
        """One boot for a dict of commands. Returns each one's (status, output) by its key."""
        script = [f"({command}\n) 2>&1; echo \"@@ $?\"" for command in commands.values()]
        pieces = re.split(r"@@ (\d+)\n", self.run_script(*script, **options).stdout)
        return {key: (int(pieces[2 * i + 1]), pieces[2 * i]) for i, key in enumerate(commands)}

    def convert_dump(self, name="dump", *flags, status=0):
        """Converts /host/NAME, as the manual says to."""
        path = self.directory / f"{name}.data"
        result = self.run_on_host(KPROF2PERF, "-i", self.out / name, "-o", path, "-k", self.kernel,
                                  "--root", self.root, "--root", self.bin, *flags, status=status)
        return Profile(self, path, result.stderr)

    def read_kpstat(self, name="dump"):
        """Returns the kpstat that wrap_in_session() saved."""
        return parse_kpstat((self.out / f"{name}.stat").read_text())


def create_work_machine(arch, directory):
    """Returns a machine with the program `work`, whose workloads have known sizes."""
    machine = Machine(arch, directory)
    machine.compile_source(TOP / "tests/prof/work.c")
    return machine
