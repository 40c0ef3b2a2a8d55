"""`make soak`: start and stop cycles that race with everything else. See programs/soak.c."""

import re
import sys
import tempfile
import time

from support.guest import ARCHES, PROGRAMS, Machine, parse_kpstat

CYCLES = 10000


def run_soak(machine, cycles):
    """Fails on any fault, and returns the number of samples taken."""
    machine.compile_source(PROGRAMS / "soak.c")
    output = machine.run_script(f"free && soak cycles {cycles} && free && cat /prof/kpstat",
                                "cat /proc/interrupts", smp=4, boot="pids=64", mem=64,
                                timeout=600 + cycles).stdout
    figures = parse_kpstat(output)
    free = re.findall(r"free_kb (\d+)", output)
    assert len(free) == 2 and free[0] == free[1], output
    assert figures["memory"] == 0
    assert [figures[f"cpu{cpu}_unclaimed_nmis"] for cpu in range(4)] == [0] * 4, output
    assert figures["samples"] > 0
    machine.convert_dump()
    return figures["samples"]


def main():
    cycles = int(sys.argv[1]) if len(sys.argv) > 1 else CYCLES
    for arch in sys.argv[2:] or ARCHES:
        with tempfile.TemporaryDirectory() as directory:
            start = time.monotonic()
            samples = run_soak(Machine(arch, directory), cycles)
            print(f"{arch}: {cycles} cycles and {samples} samples in "
                  f"{time.monotonic() - start:.0f} s; nothing leaked, and the dumps convert clean",
                  flush=True)


if __name__ == "__main__":
    main()
