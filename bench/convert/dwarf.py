"""Times `dwarf` dumps of the real programs to folded stacks, against `perf script`.

usage: python3 -m bench.convert.dwarf [PROGRAM]...

perf's side is recorded on this machine, which must be x86-64 and allow `perf record`.
"""
import re
import sys
import tempfile
from pathlib import Path

from bench.convert.timing import measure_command_times
from bench.cost import measure
from bench.programs.build import (NO_FRAME_POINTERS, REAL, Argument, Toolchain, build_program,
                                  run_build_command)
from support.paths import OBJ
from support.process import run_command

ARCH = "x86_64"
ROUNDS = 120
TARGET = 20
LINUX_SAMPLE_BYTES = 8430


def record_with_perf(program: Path, samples: int, data: Path) -> int:
    """Records about `samples` samples of `program` into `data`, and returns the exact count."""
    run_command("perf", "record", "-q", "-N", "-e", "cpu-clock:u", "-F", "5000", "-m", "2048",
                "--call-graph", "dwarf", f"--max-size={samples * LINUX_SAMPLE_BYTES}B", "-o", data,
                program, "1000000", status=None)
    stats = run_build_command("perf", "report", "--stats", "-i", data)
    return int(re.findall(r"SAMPLE events: +(\d+)", stats)[0])


def compare_program(name: str, directory: Path) -> None:
    case = measure.Case(name, unwind="dwarf")
    samples, _ = measure.run_probe(ARCH, directory, case, ROUNDS)
    data, out = directory / "perf.data", directory / "folded"
    # Without an index of the unwind tables, which a static link leaves out, perf finds no caller.
    toolchain = Toolchain(ARCH).add_flags(*NO_FRAME_POINTERS)
    theirs = record_with_perf(
        build_program(name, toolchain.add_flags("-Wl,--eh-frame-hdr"), True, toolchain), samples,
        data)
    convert: list[Argument] = [
        OBJ / "host/kprof2perf", "-i", directory / "dump", "-f", "folded", "-o", out, "-k",
        OBJ / ARCH / "kernel.elf", "--root",
        case.build_executable(ARCH).parent, "--root", directory]
    script: list[Argument] = ["perf", "script", "-i", data]
    cells = []
    for ours, perfs in ("--inline", ""), ("", "--no-inline -F comm,ip,sym"):
        kprof, perf = measure_command_times(
            3, out, [*convert, *ours.split()], [*script, *perfs.split()])
        ratio = perf.processor / theirs / (kprof.processor / samples)
        cells.append(f"{kprof.processor:.3f} / {perf.processor:.2f} | {ratio:.0f}"
                     f"{'' if ratio >= TARGET else ', missed'}")
    depth = measure.get_mean_depth(ARCH, directory / "dump", case.build_executable(ARCH))
    frames = out.with_suffix(".printed").read_text().count("\n\t") / theirs
    print(
        f"| {name} | {samples:,} / {theirs:,} | "
        f"{depth:.1f} / {frames:.1f} | "
        f"{' | '.join(cells)} |", flush=True)


def main(*names: str) -> None:
    if not set(names) <= set(REAL):
        sys.exit(f"dwarf.py: choose programs from {', '.join(REAL)}")
    print("| Program | Samples | Frames | With inlined frames | Times as fast | Without "
          "| Times as fast |\n" + "|---" * 7 + "|")
    for name in names or REAL:
        with tempfile.TemporaryDirectory(dir=OBJ) as directory:
            compare_program(name, Path(directory))


if __name__ == "__main__":
    main(*sys.argv[1:])
