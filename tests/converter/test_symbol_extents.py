"""The addresses that a symbol names: overlays, labels of stripped files, and vector tables."""
import pytest

from converter.test_callers import build_call_chain
from support.binaries import GCC, build_elf
from support.encoder import Session, SparseStack, in_kernel_mode
from support.perf import INCOMPLETE
from support.process import get_output

OVERLAYS = """
static inline __attribute__((always_inline)) void increment(void) { sink++; }
__attribute__((section(".audio"))) FUNCTION decode(void) { increment(); leaf(); sink++; }
__attribute__((section(".video"))) FUNCTION draw(void) { sink--; leaf(); sink--; }
"""


def test_overlays_do_not_get_each_others_names(converter):
    script = converter.directory / "overlays.ld"
    script.write_text("SECTIONS { .text 0x10000 : { *(.text*) } .data : { *(.data .bss) }"
                      "OVERLAY 0x80000 : AT(0x20000) { .audio { *(.audio) } .video { *(.video) } }"
                      ". = 0x90000; }")
    elf = build_call_chain(converter, "x86_64", "-T", script, more=OVERLAYS)
    session, name = Session(elf), "[overlay@0x80000]"
    session.add_sample(SparseStack(0x80005, 0x1000, 0x1008, {}))
    session.add_sample(SparseStack(elf.get_address("leaf"), 0x1000, 0x1008, {0x1000: 0x80018}))
    assert set(converter.convert_to_stacks(session, "-k", elf)) == {
        ("kernel", name, INCOMPLETE), ("kernel", "leaf", name, INCOMPLETE)}
    assert "several overlays" in converter.messages
    for text in (converter.run_perf("script", "--inline"),
                 converter.run_perf("report", "--stdio", "--inline")):
        assert name in text and not any(each in text for each in ("decode", "draw", "increment"))


STRIPPED = """
volatile int sink;
__asm__(".text; .globl returns, calls; returns: %s; calls: %s");
static __attribute__((noipa, used)) void first(void) { sink++; }
static __attribute__((noipa, used)) void second(void) { sink--; }
void kprof_init(void) {}
void entry(void) {}
"""


@pytest.mark.parametrize("machine, returns, calls", [
    ("x86_64", "jz 1f; ret; 1: nop; ret", "nop; call first"),
    ("aarch64", "cbz x0, 1f; ret; 1: ret", "nop; bl first")], ids=["x86_64", "aarch64"])
def test_unsized_label_of_stripped_file_ends_with_its_code(converter, machine, returns, calls):
    elf = build_elf(converter.directory / "k", STRIPPED % (returns, calls), "-g0",
                    "-fno-asynchronous-unwind-tables", "-fno-unwind-tables", compiler=GCC[machine])
    first, second = elf.get_address("first"), elf.get_address("second")
    label = int(get_output("llvm-nm", "-P", elf).split("calls T ")[1].split()[0], 16)
    get_output("llvm-objcopy", "--strip-all", "-K", "returns", "-K", "calls", "-K", "kprof_init",
               elf)
    session = Session(elf)
    for pc in label - 1, first - 1, first, second:
        session.add_sample(in_kernel_mode(pc))
    converter.convert_dump(session, "-k", elf)
    assert [sample.stack for sample in converter.read_samples()] == [
        ("returns",), ("calls",), ("[unknown]",), ("[unknown]",)]


@pytest.mark.parametrize("directive", [".type vectors, %object", ""])
def test_vector_table_names_all_its_vectors(converter, directive):
    elf = build_call_chain(converter, "aarch64", more=f"""
        __asm__(".text; .balign 2048; .globl vectors; {directive}; vectors: .rept 16; .balign 128;"
                ".cfi_startproc; nop; b entry; .cfi_endproc; .endr;"
                ".type after, %function; after: ret; .size after, 4");""")
    session = Session(elf)
    for index in range(16):
        session.add_sample(in_kernel_mode(elf.get_address("after") - 4 - 128 * index))
    assert converter.convert_to_stacks(session, "-k", elf) == {("kernel", "vectors"): 16}
