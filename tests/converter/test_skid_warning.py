"""The warning about interrupt skid: samples at instructions that unmask interrupts."""

import pytest

from support.binaries import GCC, KERNEL, build_elf
from support.encoder import Session, in_kernel_mode, in_user_mode

NMI_EVENT, HALT_MODE = 4, 32
USE_NMIS, NO_FIX = "`timer source nmi`", "NMIs are masked there too"
HELPERS = {
    "enable": "sti; ret",
    "enable_if": "test %edi, %edi; jz 1f; sti; ret; 1: nop; nop; ret",
    "by_tail_call": "nop; jmp enable",
    "enable_and_go": "sti; jmp plain",
    "plain": "nop; nop; ret",
}


def build_skid_kernel(converter, machine, before, at="nop", helpers=()):
    """`here` is the instruction `at`, inside a function."""
    source = f'''void entry(void) {{ __asm__("nop; nop; nop; nop; nop; nop; {before};"
        ".type here,%function; here: {at}; nop; nop; nop"); }} void kprof_init(void) {{}}'''
    for name in helpers:
        source += f'''__asm__(".type {name},@function; {name}: .cfi_startproc; {HELPERS[name]};"
            ".cfi_endproc; .size {name}, . - {name}");'''
    return build_elf(converter.directory / "k", source, compiler=GCC[machine])


def get_warnings(converter, elf, *frames, flags=0, session_flags=0):
    session = Session(elf, flags=session_flags)
    session.add_event(0, "cpu-clock", flags=flags)
    for index in range(100):
        session.add_sample(
            in_kernel_mode(*frames) if index % 5 else in_kernel_mode(elf.get_address("kprof_init")))
    return converter.convert_dump(session, "-k", elf, "-f", "folded")


@pytest.mark.parametrize("machine, before, at, fix", [
    ("x86_64", "sti; nop", "nop", USE_NMIS), ("x86_64", "popf", "nop", USE_NMIS),
    ("x86_64", "call enable", "nop", USE_NMIS), ("x86_64", "call enable_if", "nop", USE_NMIS),
    ("x86_64", "call by_tail_call", "nop", USE_NMIS), ("x86_64", "call *%rax", "nop", USE_NMIS),
    ("x86_64", "sti; jmp here; nop; nop; nop", "nop", USE_NMIS),
    ("x86_64", "nop", "iretq", USE_NMIS), ("x86_64", "call plain", "nop", None),
    ("x86_64", "sti; hlt", "nop", None), ("x86_64", "mov %edi, %ebx", "nop", None),
    ("aarch64", "msr daifclr, #2", "nop", USE_NMIS), ("aarch64", "msr daifclr, #3", "nop", NO_FIX),
    ("aarch64", "nop", "eret", NO_FIX), ("aarch64", "wfi; msr daifclr, #2", "nop", None),
    ("riscv64", "csrw sstatus, a5", "nop", USE_NMIS),
    ("riscv64", "csrsi sstatus, 2", "nop", USE_NMIS), ("riscv64", "csrc sstatus, a5", "nop", None),
    ("arm", "cpsie i", "nop", USE_NMIS),
])
def test_each_unmask_instruction_is_recognized(converter, machine, before, at, fix):
    elf = build_skid_kernel(converter, machine, before, at, HELPERS if machine == "x86_64" else ())
    plain, by_nmi = (get_warnings(converter, elf, elf.get_address("here"), flags=flags)
                     for flags in (0, NMI_EVENT))
    assert ("80% of the kernel's samples" in plain) == bool(fix)
    assert not fix or fix in plain
    assert (NO_FIX in by_nmi) == bool(fix) and "source nmi" not in by_nmi


def test_halt_mode_samples_have_no_skid_warning(converter):
    elf = build_skid_kernel(converter, "x86_64", "sti; nop")
    assert "that unmask interrupts" not in get_warnings(
        converter, elf, elf.get_address("here"), session_flags=HALT_MODE)


def test_indirect_call_without_unmasking_callee_has_no_warning(converter):
    elf = build_skid_kernel(converter, "x86_64", "call *%rax", helpers=["plain"])
    assert "that unmask interrupts" not in get_warnings(converter, elf, elf.get_address("here"))


@pytest.mark.parametrize("call, is_skid", [("sti; call plain", True), ("sti; call *%rax", True),
                                           ("call enable_and_go", True), ("call plain", False)])
def test_skid_after_sti_and_call_is_in_callee(converter, call, is_skid):
    elf = build_skid_kernel(converter, "x86_64", call, helpers=HELPERS)
    text = get_warnings(converter, elf, elf.get_address("plain"), elf.get_address("here"))
    assert ("80% of the kernel's samples" in text and "most in plain" in text) == is_skid


@pytest.mark.parametrize("machine, before, fix", [
    ("x86_64", "syscall", USE_NMIS), ("i386", "int $0x80", USE_NMIS), ("x86_64", "popf", None),
    ("aarch64", "svc 0", NO_FIX), ("riscv64", "ecall", USE_NMIS), ("arm", "svc 0", USE_NMIS),
    ("thumb", "svc 0", USE_NMIS),
])
def test_skid_after_system_call_is_reported(converter, machine, before, fix):
    program = build_skid_kernel(converter, machine, before)
    host = build_elf(converter.directory / "kernel", KERNEL, base=0x40000000, compiler=GCC[machine])
    for skid_percent, warns in (30, bool(fix)), (2, False):
        session = Session(host)
        session.exec_program(10, "/k", program)
        for index in range(1000):
            session.add_sample(
                in_user_mode(program.get_address("here")) if index % 100 < skid_percent else
                in_kernel_mode(host.get_address("kprof_init")), pid=10)
        text = converter.convert_dump(session, "-k", host, "--root", converter.directory, "-f",
                                      "folded")
        assert (f"{skid_percent}% of the samples are at the instruction after a system call"
                in text and fix in text) if warns else "system call" not in text
