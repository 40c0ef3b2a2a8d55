"""Dumps of format version 1, made by the reference kernel, open completely. Never edit their files.

Each holds two sessions on two CPUs, with a flush, off-CPU time and, on AArch64, a counter. The ELF
is that kernel, and the report is every sample as perf printed it, with names for kernel frames.
It has the recorded frames, and not those that the converter inserts for tail calls.
"""

import lzma
from pathlib import Path

import pytest

from stacks.disassembly import Disassembly
from support.guest import ARCHES, Machine, Profile
from support.paths import KPROF2PERF
from support.perf import MARKERS

HERE = Path(__file__).parent


def generate_report(arch, directory):
    machine = Machine(arch, directory)
    (directory / "kernel").write_bytes(lzma.decompress((HERE / f"v1-{arch}.elf.xz").read_bytes()))
    machine.run_on_host(KPROF2PERF, "-i", HERE / f"v1-{arch}.kprof", "-o", "perf.data", "-k",
                        "kernel")
    code = Disassembly(arch, directory / "kernel")
    return sorted(
        f"{sample.time:.6f} {sample.cpu} {sample.comm} {sample.pid} {sample.event} {sample.period} "
        + " ".join(frame.symbol if frame.in_kernel else f"{frame.address:x}"
                   for frame in code.remove_tail_call_frames(sample.frames)
                   if frame.symbol not in MARKERS)
        for sample in Profile(machine, directory / "perf.data").read_samples())


@pytest.mark.parametrize("arch", ARCHES)
def test_v1_dump_matches_stored_report(arch, tmp_path):
    assert generate_report(arch, tmp_path) == (HERE / f"v1-{arch}.report").read_text().splitlines()
