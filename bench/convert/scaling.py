"""Shows how a conversion's time grows when one dimension of its input grows ten times.

usage: python3 -m bench.convert.scaling KPROF2PERF GENERATE DIRECTORY

Times are processor seconds, of all threads, and the best of three.
"""
import os
import re
import struct
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from bench.convert.timing import measure_command_times
from support.encoder import compute_crc32c, encode_varint
from support.process import get_output, run_command

RUNS = 3
FUNCTIONS = 2000
FORMATS = ["perf", "folded", "pprof"]
GROWTH_TARGET = 15
PPROF_TARGET = 3
MANY_SAMPLES = 3_000_000
PROGRAM = "/bin/program"
SESSION, EVENT, TASK, MAPPING, EXIT, END = 0x80, 0x81, 0x82, 0x83, 0x84, 0x86
HEADER_SIZE, BLOCK_SIZE = 44, 4096
TEXT, TEXT_OFFSET, PAGE = 0x401000, 0x1000, 0x1000


def generate_function(n: int) -> str:
    calls = "".join(f"f{(n * step + step) % FUNCTIONS}(); " for step in (31, 101, 757))
    return (f"void f{n}(void) {{ for (int i = 0; i < {n + 2}; i++) sink += sink * i + {n};"
            f" {calls}pointer(); }}\n")


def build_elf(path: Path, *flags: str) -> None:
    source = ("volatile int sink;\nvoid (*pointer)(void);\n"
              + "".join(f"void f{n}(void);\n" for n in range(FUNCTIONS))
              + "".join(map(generate_function, range(FUNCTIONS))))
    path.parent.mkdir(parents=True, exist_ok=True)
    run_command("gcc", "-g", "-nostdlib", "-static", "-fno-pie", "-Wl,-ef0,--build-id", *flags,
                "-x", "c", "-", "-o", path, input=source)


def encode_fields(*values: int | str) -> bytes:
    return b"".join(
        encode_varint(len(value)) +
        value.encode() if isinstance(value, str) else encode_varint(value) for value in values)


class Dump:
    """One session on one CPU. Each sideband record and each sample advances its clock by 1."""

    def __init__(self, number: int = 1) -> None:
        self.number, self.time, self.names = number, number * 10**7, 0
        self.blocks, self.first = bytearray(), 0
        self.begin_block()
        self.add_record(SESSION, number, 1, 10**6, self.time)
        self.add_record(EVENT, 0, 0, 1, 0, 1, 0, 0, "cpu-clock")

    def begin_block(self) -> None:
        self.body, self.count, self.pc = bytearray(), 0, 0
        self.base = self.last_time = self.time

    def end_block(self) -> None:
        rest = struct.pack("<BBHIIHHQQHBB", 1, 1, 0, self.number, 0, HEADER_SIZE + len(self.body),
                           self.count, self.base, self.first, 0, 1, 8) + self.body
        self.blocks += b"\x89KPB" + struct.pack("<I", compute_crc32c(rest)) + rest
        self.first += self.count
        self.begin_block()

    def advance_clock(self) -> None:
        if len(self.body) > BLOCK_SIZE - 200:
            self.end_block()
        self.time += 1

    def add_record(self, kind: int, *values: int | str) -> None:
        body = encode_fields(*values)
        self.body += bytes([kind, len(body)]) + body

    def add_sideband(self, kind: int, *values: int | str) -> None:
        self.advance_clock()
        self.names += 1
        self.add_record(kind, self.names, self.time, *values)

    def exec_program(self, pid: int, path: str = PROGRAM) -> None:
        self.add_sideband(TASK, pid, pid, 0, path)
        self.add_sideband(MAPPING, pid, TEXT, 1 << 24, TEXT_OFFSET, "", path)

    def add_sample(self, pid: int, tid: int, pc: int) -> None:
        self.advance_clock()
        delta = 2 * (pc - self.pc) if pc >= self.pc else 2 * (self.pc - pc) - 1
        self.body += encode_fields(0x40, self.time - self.last_time, pid, tid, 1, delta, 0, 0)
        self.last_time, self.pc, self.count = self.time, pc, self.count + 1

    def encode_blocks(self) -> bytes:
        self.add_record(END, self.time)
        self.end_block()
        return bytes(self.blocks)


def generate_processes(count: int, directory: Path) -> Iterator[bytes]:
    dump = Dump()
    for index in range(count):
        pid = 1 + index % 30000
        dump.exec_program(pid)
        dump.add_sample(pid, pid, TEXT + index % 9999)
        dump.add_sideband(EXIT, pid, pid)
    yield dump.encode_blocks()


def generate_threads(count: int, directory: Path) -> Iterator[bytes]:
    dump = Dump()
    dump.exec_program(1)
    for index in range(count):
        tid = 2 + index % 30000
        dump.add_sideband(TASK, 1, tid, 0, f"worker-{index}")
        dump.add_sample(1, tid, TEXT + index % 9999)
        dump.add_sideband(EXIT, 1, tid)
    yield dump.encode_blocks()


def generate_mappings(count: int, directory: Path) -> Iterator[bytes]:
    """Half of the mappings are new and half replace another. A sample may be in any of them."""
    dump = Dump()
    dump.exec_program(1)
    for index in range(count):
        page = index if index % 2 else index * 7919 % (index + 1) // 2
        dump.add_sideband(MAPPING, 1, (1 << 32) + page * PAGE, PAGE, TEXT_OFFSET, "",
                          "/bin/library")
        dump.add_sample(1, 1, (1 << 32) + (index * 104729 + 13) ** 2 % (index + 1) * PAGE + 99)
    yield dump.encode_blocks()


def generate_functions(count: int, directory: Path) -> Iterator[bytes]:
    """All are in one C file, and each has a sample."""
    path = directory / "root/bin/large"
    source = "".join(f"int f{n}(int x) {{ return x + {n}; }}\n" for n in range(count))
    run_command("gcc", "-g", "-nostdlib", "-static", "-Wl,-ef0,--build-id", "-x", "c", "-",
                "-o", path, input=source)
    listing = get_output("nm", path)
    dump = Dump()
    dump.exec_program(1, "/bin/large")
    for address in re.findall(r"(\w+) T f", listing):
        dump.add_sample(1, 1, int(address, 16) + 4)
    yield dump.encode_blocks()


def generate_sessions(count: int, directory: Path) -> Iterator[bytes]:
    for number in range(1, count + 1):
        dump = Dump(number)
        dump.exec_program(1)
        for index in range(10):
            dump.add_sample(1, 1, TEXT + (number + index) % 9999)
        yield dump.encode_blocks()


def measure_conversion_time(converter: str, directory: Path, form: str) -> float:
    timing, = measure_command_times(RUNS, directory / "out", [
        converter, "-i", directory / "dump", "-o", directory / "out", "-f", form, "-k",
        directory / "kernel", "--root", directory / "root"])
    return timing.processor


def main(converter: str, generator: str, parent: str) -> None:
    def generate_samples(count: int, directory: Path) -> Iterator[bytes]:
        yield run_command(generator, "kprof", count, directory / "kernel",
                          directory / f"root{PROGRAM}", text=False).stdout

    dimensions: list[tuple[Callable[[int, Path], Iterable[bytes]],
                           int]] = [(generate_samples, MANY_SAMPLES // 10),
                                    (generate_processes, 30_000), (generate_threads, 30_000),
                                    (generate_mappings, 30_000), (generate_functions, 5_000),
                                    (generate_sessions, 5_000)]
    with tempfile.TemporaryDirectory(dir=parent) as name:
        directory = Path(name).resolve()
        build_elf(directory / "kernel", "-mcmodel=kernel", "-Wl,-Ttext=0xffffffffc0100000")
        build_elf(directory / f"root{PROGRAM}")
        build_elf(directory / "root/bin/library", "-shared", "-fpic")
        print(f"dimension  format      size   seconds  at ten times  growth, of {GROWTH_TARGET}")
        for make, size in dimensions:
            times = []
            for count in size, 10 * size:
                (directory / "dump").write_bytes(b"".join(make(count, directory)))
                times.append({
                    form: measure_conversion_time(os.path.abspath(converter), directory, form)
                    for form in FORMATS})
            small, large = times
            for form in FORMATS:
                growth = large[form] / small[form]
                print(f"{make.__name__:11}{form:7}{size:9,}{small[form]:10.3f}{large[form]:14.3f}"
                      f"{growth:8.1f}{'  missed' * (growth > GROWTH_TARGET)}", flush=True)
            if make is generate_samples:
                ratio = large["pprof"] / large["perf"]
        print(f"pprof output of {MANY_SAMPLES:,} samples takes {ratio:.2f} times as long as "
              f"perf.data (target {PPROF_TARGET}){'  missed' * (ratio > PPROF_TARGET)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
