"""Measures kprof-attach against a known profile, against GDB, and against the console.

usage: python3 -m bench.attach.compare [accuracy] [rate] [halted] [pull]"""
import os
import re
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import Callable, Sequence

from attach.targets import (build_kernel, find_unexpected_stacks, get_heavy_share, read_stacks,
                            run_attach, start_qemu, start_reference_os)
from support.guest import Machine, write_kpctl
from support.process import get_output

SECONDS = 3
ROUNDS = 3
LINKS = {"socket": False, "loopback": True}
# The outermost frame of a complete GDB backtrace.
GDB_STACK = re.compile(r" in start \(")
GDB = ["gdb", "-nx", "-batch", "-iex", "set debuginfod enabled off"]


def get_medians(iterations: Sequence[Sequence[float]]) -> list[float]:
    return [statistics.median(column) for column in zip(*iterations)]


def measure_accuracy(directory: Path) -> None:
    print("A kernel with no profiler and no frame pointers, 75% in one function, for "
          f"{2 * SECONDS} s at -F max")
    print(f"{'':10}{'':10}{'samples':>9}{'share':>9}{'complete':>9}")
    for board in "x86_64", "aarch64", "riscv64", "cortex-m":
        kernel = build_kernel(board, directory / board)
        for link, tcp in LINKS.items():
            with start_qemu(board, kernel, tcp=tcp) as target:
                run_attach(target.address, kernel, "-F", "max", "--duration", 2 * SECONDS, "-o",
                           directory / "dump")
            found = read_stacks(directory / "dump", kernel)
            complete = 100 - 100 * sum(find_unexpected_stacks(found).values()) / found.total()
            print(
                f"{board:10}{link:10}{found.total():9}"
                f"{get_heavy_share(found):8.1f}%{complete:8.2f}%"
            )


def count_attach_stacks(address: str, kernel: Path) -> int:
    dump = kernel.parent / "dump"
    run_attach(address, kernel, "-F", "max", "--duration", SECONDS, "-o", dump)
    return int(read_stacks(dump, kernel).total())


def count_gdb_stacks(command: list[str]) -> int:
    output = get_output(*command)
    return len(GDB_STACK.findall(output))


def count_batch_gdb_stacks(address: str, kernel: Path) -> int:
    loop = ('end=$(($(date +%s%N) + $1 * 1000000000)); shift; '
            'while [ "$(date +%s%N)" -lt $end ]; do "$@"; done')
    return count_gdb_stacks([
        "sh", "-c", loop, "sh",
        str(SECONDS), *GDB,
        str(kernel), "-ex", f"target remote {address}", "-ex", "bt", "-ex", "detach"])


def count_resident_gdb_stacks(address: str, kernel: Path) -> int:
    return count_gdb_stacks([
        *GDB,
        str(kernel), "-ex", f"target remote {address}", "-ex", f"set $seconds = {SECONDS}", "-x",
        str(Path(__file__).with_name("resident.gdb"))])


def measure_rate(directory: Path) -> None:
    """The three methods are interleaved, so that each sees the same host load."""
    ways = count_attach_stacks, count_resident_gdb_stacks, count_batch_gdb_stacks
    kernel = build_kernel("x86_64", directory / "kernel")
    print(f"Whole stacks a second on x86-64, the median of {ROUNDS} turns of {SECONDS} s each")
    for link, tcp in LINKS.items():
        with start_qemu("x86_64", kernel, tcp=tcp) as target:
            iterations = [[way(target.address, kernel) / SECONDS for way in ways]
                          for _ in range(ROUNDS)]
        ours, resident, loop = get_medians(iterations)
        print(f"{link:10}kprof-attach {ours:.0f}; one GDB {resident:.0f} ({ours / resident:.1f} "
              f"times, target 2); gdb -batch {loop:.1f} ({ours / loop:.0f} times, target 20)")


def measure_halted_share(directory: Path) -> None:
    kernel = build_kernel("x86_64", directory / "kernel")
    print("The share of the time that an x86-64 target stands still")
    with start_qemu("x86_64", kernel) as target:
        for frequency in "100", "250", "1000", "max":
            messages = run_attach(target.address, kernel, "-F", frequency, "--duration", SECONDS,
                                  "-o", directory / "dump")
            print(f"-F {frequency:7}", *re.findall(r"\d+ per second; .*%", messages))


def measure_call_time(job: Callable[[], object]) -> float:
    began = time.perf_counter()
    job()
    return time.perf_counter() - began


def measure_pull(directory: Path) -> None:
    print(f"Getting a profile out of the reference kernel, the median of {ROUNDS} turns")
    for arch in "x86_64", "aarch64":
        machine = Machine(arch, directory / f"guest-{arch}")
        log, pulled = machine.out / "log", machine.out / "pulled"
        with start_reference_os(machine, "--mem", "256") as guest:
            guest.run_script(write_kpctl("timer period 50", "start"), "demo 3000",
                             write_kpctl("stop"), "cp /prof/kpdata /host/dump")
            iterations = [
                (measure_call_time(
                    lambda: run_attach(guest.address, machine.kernel, "--pull", "-o", pulled)),
                 measure_call_time(
                     lambda: log.write_text(guest.run_script(write_kpctl("dump console")))))
                for _ in range(ROUNDS)]
        ours, console = get_medians(iterations)
        samples = machine.convert_dump().read_samples()
        if machine.convert_dump("pulled").read_samples() != samples:
            sys.exit("bench: the pulled samples are not those of kpdata")
        print(f"{arch:10}{len(samples)} samples, {pulled.stat().st_size // 1000} KB, as in kpdata: "
              f"--pull {ours:.3f} s; the console {console:.2f} s ({console / ours:.0f} times, "
              "target 10)")


def main() -> None:
    benchmarks = {"accuracy": measure_accuracy, "rate": measure_rate,
                  "halted": measure_halted_share, "pull": measure_pull}
    if unknown := set(sys.argv[1:]) - set(benchmarks):
        sys.exit(f"bench: unknown benchmark '{min(unknown)}'; choose from {', '.join(benchmarks)}")
    for name in sys.argv[1:] or benchmarks:
        with tempfile.TemporaryDirectory(prefix="kprof-bench.") as directory:
            benchmarks[name](Path(directory))
        print(f"(load average {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores)\n", flush=True)


if __name__ == "__main__":
    main()
