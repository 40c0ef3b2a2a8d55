"""Measures what kprof costs, in the reference kernel and under Linux's perf_events."""

import bisect
import collections
import re
import shlex
from dataclasses import dataclass, replace
from pathlib import Path

from bench.programs.build import (NO_FRAME_POINTERS, REAL, Argument, Toolchain, build_program,
                                  get_cached_directory, run_build_command)
from support.paths import DEPS, OBJ
from support.stack_usage import measure_stack_usage

HERE = Path(__file__).resolve().parent
SOURCES = {"x86_64": ("timer",), "aarch64": ("timer", "pmu")}
SHAPES = ("steady 1", "steady 16", "steady 64", "scattered 16", "kernel 16")
# The sources that are not periodic, and the rounds that give each some thousands of samples.
EVENT_ROUNDS = {"waits": 12, "faults": 1}


@dataclass(frozen=True)
class Case:
    """The workload is a real program's name, or arguments for bench/programs/synthetic.c."""
    workload: str
    source: str = "timer"
    unwind: str = "fp"

    def build_executable(self, arch: str, for_linux: bool = False) -> Path:
        """With unwind="dwarf" the program is built without frame pointers."""
        toolchain = Toolchain(arch).add_flags(
            *(NO_FRAME_POINTERS if self.unwind == "dwarf" else ()))
        return build_program(self.workload if self.workload in REAL else "synthetic", toolchain,
                             for_linux)

    def get_arguments(self, rounds: int) -> list[str]:
        return [str(rounds), *([] if self.workload in REAL else self.workload.split())]


@dataclass(frozen=True)
class Cost:
    """Totals over `samples`."""
    samples: int
    frames: int
    instructions: int
    size: int
    checksum: str
    due: int = 0

    @property
    def instructions_per_sample(self) -> float:
        return self.instructions / self.samples

    @property
    def bytes_per_sample(self) -> float:
        return self.size / self.samples


def list_real_cases(unwind: str = "fp") -> list[Case]:
    return [Case(name, unwind=unwind) for name in REAL]


def list_synthetic_cases(arch: str) -> list[Case]:
    return [Case(shape, source) for source in SOURCES[arch] for shape in SHAPES
            if source == "timer" or shape.startswith("steady")]


def parse_results(text: str) -> list[dict[str, str]]:
    """The `name=value` pairs of each line that starts with `result`."""
    return [dict(re.findall(r"(\w+)=(\S+)", line)) for line in text.splitlines()
            if line.startswith("result ")]


def parse_checksum(text: str) -> str:
    """Returns the workload's checksum, which must be equal with sampling off and on."""
    off, on = re.findall(r"checksum (\d+)", text)[-2:]
    assert off == on, text
    return str(on)


def run_in_guest(arch: str, work: Path, probe: str, commands: str, *options: Argument,
                 obj: Path = OBJ) -> str:
    work.mkdir(parents=True, exist_ok=True)
    run_build_command("scripts/cc", "--arch", arch, "-O2", "-g", "-Wall", "-Wextra", "-Werror",
                      "-o", work / probe, HERE / f"{probe}.c")
    return run_build_command("scripts/run", "--arch", arch, "--out", work,
                             "--add", work / probe, "--timeout", 1800,
                             *(options or ("--smp", 1, "--icount")), "--", commands, obj=obj)


def run_probe(arch: str, work: Path, case: Case, rounds: int,
              *options: Argument) -> tuple[int, str]:
    """Writes work/dump, and returns its sample count and the guest's output."""
    program = case.build_executable(arch)
    select_unwind = "echo unwind dwarf > /prof/kpctl && " if case.unwind == "dwarf" else ""
    text = run_in_guest(
        arch, work, "kprof_probe", f"{select_unwind}kprof_probe {case.source} {program.name} "
        f"{' '.join(case.get_arguments(rounds))} && cp /prof/kpdata /host/dump && "
        "cat /prof/kpstat", "--icount", "--add", program, *options)
    return int(re.findall(r"^kept (\d+)", text, re.M)[0]), text


def get_mean_depth(arch: str, dump: Path, program: Path) -> float:
    folded = run_build_command(OBJ / "host/kprof2perf", "-i", dump, "-f", "folded", "-o",
                               "/dev/stdout", "-k", OBJ / arch / "kernel.elf", "--root",
                               program.parent, "--root", dump.parent)
    stacks = [line.rsplit(" ", 1) for line in folded.splitlines()]
    return (sum(stack.count(";") * int(weight) for stack, weight in stacks) /
            sum(int(weight) for _, weight in stacks))


def measure_kprof_cost(arch: str, work: Path, case: Case, rounds: int) -> Cost:
    samples, text = run_probe(arch, work, case, rounds)
    result, = parse_results(text)
    return Cost(samples,
                round(samples * get_mean_depth(arch, work / "dump", case.build_executable(arch))),
                int(result["instructions"]), (work / "dump").stat().st_size, parse_checksum(text),
                int(result["due"]))


def measure_linux_cost(arch: str, case: Case, rounds: int) -> Cost:
    """Linux's figures do not depend on kprof, so they are cached by their inputs."""
    program = case.build_executable(arch, for_linux=True)

    def boot_linux(directory: Path) -> None:
        text = run_build_command(HERE / "run-linux", arch,
                                 DEPS / f"linux-{arch}", case.source, case.unwind, program,
                                 *case.get_arguments(rounds), directory=directory)
        assert parse_results(text), text
        (directory / "console").write_text(text)

    inputs = [case, rounds, program, HERE / "run-linux", HERE / "linux_probe.c", HERE / "timing.h"]
    text = (get_cached_directory("linux", inputs, boot_linux) / "console").read_text()
    result, = parse_results(text)
    return Cost(int(result["samples"]), int(result["frames"]), int(result["instructions"]),
                int(result["bytes"]), parse_checksum(text))


def count_kernel_instructions(arch: str, work: Path, case: Case,
                              rounds: int) -> tuple[int, collections.Counter[str]]:
    """The samples of one run, and its instructions by kernel function, from QEMU's own trace."""
    log = work / "trace"
    samples, _ = run_probe(
        arch, work, case, rounds, "--qemu",
        shlex.join([
            "-accel", "tcg,one-insn-per-tb=on", "-d", "exec,nochain", "-dfilter",
            f"{1 << 63}..{(1 << 64) - 1}", "-D",
            str(log)]))
    with log.open() as lines:
        locations = collections.Counter(line.split("/")[1] for line in lines if line[:5] == "Trace")
    log.unlink()
    symbols = [
        line.split() for line in run_build_command(f"{arch}-linux-gnu-nm", "-n", OBJ / arch /
                                                   "kernel.elf").splitlines()]
    starts = [int(symbol[0], 16) for symbol in symbols]
    functions: collections.Counter[str] = collections.Counter()
    for location, count in locations.items():
        functions[symbols[bisect.bisect(starts, int(location, 16)) - 1][2].split(".")[0]] += count
    return samples, functions


def measure_cost_by_function(arch: str, work: Path, case: Case, rounds: int) -> dict[str, float]:
    """Returns instructions per sample, descending. A run without sampling is subtracted."""
    _, without = count_kernel_instructions(arch, work, replace(case, source=f"no-{case.source}"),
                                           rounds)
    samples, sampling = count_kernel_instructions(arch, work, case, rounds)
    return {name: count / samples for name, count in (sampling - without).most_common()}


def build_kernel_without_profiler(arch: str, work: Path) -> Path:
    """Builds a kernel with CONFIG_KPROF=n in `work`, and returns its object directory."""
    obj = work / "obj"
    work.mkdir(parents=True, exist_ok=True)
    (work / "config").write_text("CONFIG_KPROF=n\nCONFIG_KWORK=n\n")
    run_build_command("make", "-j2", f"ARCH={arch}", f"OBJ={obj}", f"KCONFIG_CONFIG={work}/config",
                      obj / arch / "kernel.elf")
    if not (obj / arch / "root").exists():
        (obj / arch / "root").symlink_to(OBJ / arch / "root")
    return obj


def measure_stopped_costs(arch: str, work: Path, bare: Path) -> dict[str, float]:
    """Instructions that a stopped profiler adds to a system call, a switch and 50 computations.

    mpstat is off, except for the system calls of `timed_calls`.
    """
    prelude = ("echo 'offcpu on; start' > /prof/kpctl; sleep 0.01; echo stop > /prof/kpctl; "
               "echo off > /prof/mpstat; ")
    built_in, = parse_results(run_in_guest(arch, work, "stopped_probe", prelude + "stopped_probe"))
    left_out, = parse_results(run_in_guest(arch, work, "stopped_probe", "stopped_probe", obj=bare))
    timed, = parse_results(run_in_guest(arch, work, "stopped_probe", "stopped_probe"))
    added = {name: (int(built_in[name]) - int(left_out[name])) / iterations
             for name, iterations in (("calls", 1000), ("switches", 2000), ("computing", 50))}
    return {**added, "timed_calls": (int(timed["calls"]) - int(left_out["calls"])) / 1000}


def measure_sampler_stack(arch: str, work: Path) -> int:
    """Returns the worst-case stack bytes under the profiler's interrupt entry points."""
    work.mkdir(parents=True, exist_ok=True)
    compiler = {"x86_64": "gcc -mno-red-zone -mpreferred-stack-boundary=3",
                "aarch64": "aarch64-linux-gnu-gcc"}[arch]
    size, = measure_stack_usage(
        work, f"{compiler} -O2 -fno-omit-frame-pointer -mgeneral-regs-only",
        "NMI USER TASKS PMU".split(), [
            ("kprof_tick", "kprof_timer_interrupt", "kprof_record_sample_now")], True)
    return int(size)
