"""Writes the fuzzers' seeds, and the ELF files that they refer to.

usage: python3 -m converter.seeds FUZZ_DIRECTORY
"""
import gzip
import sys
from pathlib import Path

from converter.fixtures import SampleBinaries
from support import encoder
from support.encoder import Segment, in_kernel_mode, in_user_mode


def create_varied_session(binaries, **options):
    session = binaries.create_busy_session(12, **options)
    trap, copy = binaries.kernel.get_pcs("trap", "schedule"), binaries.cat.get_pcs("copy", "main")
    session.add_event(encoder.COUNTER, "cycles", throttled=1)
    session.add_task(10, "thread", tid=20)
    session.add_task(12, "sort")
    session.map_elf(encoder.KERNEL_PID, "/bin/pie", binaries.pie, 0xFFFFFFFFA0000000)
    session.add_sample(Segment(trap, window={0: trap[1]}, copies=2),
                       in_user_mode(*copy, flags=encoder.CUT), pid=10, tid=20,
                       event=encoder.COUNTER)
    session.add_exit(10)
    session.add_sample(Segment(copy, encoder.USER, link=copy[1], gap=2), pid=10,
                       event=encoder.OFFCPU)
    session.add_sample(in_kernel_mode(*binaries.pie.get_pcs("merge", base=0xFFFFFFFFA0000000)),
                       pid=12)
    session.losses = {1: (1, 2, 3, 4)}
    return session


def main(directory):
    binaries = SampleBinaries(directory / "converter.files")
    session = create_varied_session(binaries)
    dump, frame = session.encode(), binaries.kernel.get_pcs("trap")[0]
    log = "\n".join(encoder.encode_console_lines(dump)) + "\n"
    memory = session.encode_head() + b"".join(
        each.encode(sealed=False) for each in session.sample_blocks)
    trace = (
        f"[1.5]:cpu0: backtrace (kprof_init at {binaries.kernel.get_address('kprof_init'):#x}):\n"
        f"[1.5]:cpu0:   #0 {frame:#x}\n[gap]\n[1.6]:cpu1: \x1b[1mé\n")
    seeds = {
        "dump": [
            dump, dump + create_varied_session(binaries, number=2, offset=4096).encode(),
            gzip.compress(dump, mtime=0)], "akaros": [
                b"".join(data for data, _ in binaries.create_akaros_records(layout, 12))
                for layout in "ABC"],
        "console": [log.encode(),
                    log.replace("AAA", "A[1] up\r\nAA").encode("utf-16")],
        "image": [bytes(99) + memory, b"\x7fELF\2\1\1" + bytes(9) + b"\4\0" + bytes(50) + memory],
        "trace": [trace.encode(), trace.encode("utf-16")]}
    for reader, inputs in seeds.items():
        corpus = directory / f"convert_{reader}.seeds"
        corpus.mkdir(exist_ok=True)
        for index, data in enumerate(inputs):
            for choice in 1, 3, 15, 19:
                (corpus / f"{index}-{choice}").write_bytes(bytes([choice]) + data)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
