"""Writes the kernels and the seeds of the unwinder's fuzzer. fuzz_stacks.c describes an input.

usage: python3 -m converter.stack_seeds FUZZER
"""
import sys
from pathlib import Path

from converter.emulator import EmulatedRun, build_callers
from support import encoder
from support.encoder import Block, Session

KERNELS = [
    ("x86_64", "gcc", "-O2"), ("i386", "gcc", "-O2", "-mincoming-stack-boundary=2"),
    ("aarch64", "clang", "-O2"), ("arm", "gcc", "-O2"), ("thumb", "clang", "-Os"),
    ("thumb", "gcc", "-Os", "-mcpu=cortex-m0", "-mfloat-abi=soft"),
    ("riscv32", "gcc", "-O2"), ("riscv64", "gcc", "-O2", "-g0", "-fno-asynchronous-unwind-tables"),
]
SAMPLES = 20


def encode_seed(index, session, segments):
    block = Block(session, cpu=0)
    for segment in segments[::len(segments) // SAMPLES]:
        assert block.add_sample([segment], 0, 0, 0, (0, 0))
    # Four patches, which change nothing until they are mutated.
    return bytes([index, 4]) + bytes(12) + bytes([block.count]) + block.body


def main(fuzzer):
    files, seeds = fuzzer.with_suffix(".files"), fuzzer.with_suffix(".seeds")
    seeds.mkdir(parents=True, exist_ok=True)
    for index, (machine, compiler, *flags) in enumerate(KERNELS):
        elf, layout = build_callers(files, machine, compiler, "-fno-omit-frame-pointer", *flags)
        session = Session(elf, flags=encoder.CORTEX_M * (machine == "thumb"),
                          frame=(layout.frame_register, layout.record_at, layout.record_at + 1))
        (files / f"{index}.head").write_bytes(session.encode_head())
        for sparse in False, True:
            segments = EmulatedRun(elf, layout, sparse=sparse).segments
            (seeds / f"{index}-{sparse}").write_bytes(encode_seed(index, session, segments))
        elf.path.rename(files / f"{index}.elf")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
