"""Writes the first inputs of kprof-attach's fuzzers.

usage: python3 -m attach.seeds FUZZ_DIRECTORY
"""
import struct
import sys
from pathlib import Path

from attach.proxy import frame_packet
from support.encoder import Session, in_kernel_mode

# By their numbers in a block's header.
MACHINES = {
    1: ("i386.core", 64, "rbp rsp rip cs cr0"), 2: ("aarch64.core", 64, "x29 x30 sp pc cpsr"),
    6: ("riscv.cpu", 64, "ra sp fp pc priv"), 3: ("i386.core", 32, "ebp esp eip cs efer"),
    4: ("arm.m-profile", 32, "r7 sp lr pc xpsr"), 5: ("riscv.cpu", 32, "x1 x2 x8 pc priv"),
}
PAGE = 256


def generate_replies(feature, bits, names, is_qemu):
    """Returns a server's replies, in which the reply to `g` lacks the last register."""
    registers = "".join(f'<reg name="{name}" bitsize="{bits}"/>' for name in names.split())
    word = "12" * (bits // 8)
    several = is_qemu or "m-profile" not in feature
    asks_last = names.split()[-1] != "xpsr"
    greeting = ["T02thread:01;", "PacketSize=100;qXfer:features:read+"]
    greeting += ["sstepbits", "O" + b"paused".hex(), "OK", "O" + b"7.2".hex(), "OK"] if is_qemu \
        else [""]
    greeting += ["S05", "m<target><architecture>x</architecture>",
                 'l<xi:include href="core.xml"/></target>',
                 f'l<feature name="org.gnu.gdb.{feature}">{registers}</feature>']
    greeting += ["m1", "m2", "l"] * several + [word * 4]
    cpu = ["OK"] * several + [word * 4] + [word] * asks_last + ["0*<", "E14"]
    cpu += ["OK", "ab" * 64, "OK"] * is_qemu
    return [*greeting, *["+", "T02", *cpu * (1 + several)] * 2, "W00"]


def generate_memory_image(samples):
    """A 32-bit kernel with one CPU, two pages in its queue and one in its ring."""
    session = Session(arch=4, word=4, block_size=100)
    session.add_task(3, "init")
    for index in range(samples):
        session.add_sample(in_kernel_mode(0x1000 + 8 * index, 0x2000), pid=3)
    first, *_, last = session.sample_blocks
    state = bytearray(2048)

    def write_words(address, *words):
        struct.pack_into(f"<{len(words)}I", state, address, *words)

    def write_page(address, contents, following):
        state[address:address + len(contents)] = contents
        write_words(address + PAGE, following, len(contents))

    write_words(0, 0x31504B89, 100, 104, 108, 112, 116, 400, 120, 124, 0, 200, 300, 96, 20, PAGE,
                PAGE + 4, 56, 64, 84, 0)
    write_words(100, 0, session.id, 1, 1, 0, 0, 700, 1500)
    write_words(200 + 56, last.first)
    write_words(200 + 84, 128)
    state[400:400 + len(session.encode_head())] = session.encode_head()
    write_page(700, session.encode_tail(running=True), 1100)
    write_page(1100, first.encode(sealed=False), 0)
    write_page(1500, last.encode(sealed=False), 0)
    return bytes(state)


def main(directory):
    seeds = {"pages": [generate_memory_image(20) + generate_memory_image(23)], "remote": []}
    for arch, machine in MACHINES.items():
        for is_qemu in False, True:
            lines = [line.encode() for line in generate_replies(*machine, is_qemu)]
            raw = b"".join(line if line == b"+" else frame_packet(line) for line in lines)
            seeds["remote"] += [bytes([arch << 2 | 1]) + b"\n".join(lines),
                                bytes([arch << 2]) + raw]
    for name, inputs in seeds.items():
        corpus = directory / f"attach_{name}.seeds"
        corpus.mkdir(parents=True, exist_ok=True)
        for index, data in enumerate(inputs):
            (corpus / str(index)).write_bytes(data)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
