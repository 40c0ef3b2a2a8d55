"""Which evidence wins: an unknown instruction voids derived rules, and disproved CFI is unused."""
import pytest

from converter.emulator import MACHINES, THUNK, EmulatedRun, build_callers, is_correct_or_marked
from converter.test_callers import generate_assembly, unwind_segment
from converter.test_code import list_instructions
from support.binaries import GCC, build_elf, get_clang_command
from support.encoder import SparseStack
from support.matrix import mark_slow_except
from support.perf import INCOMPLETE

SP = 0x70001000
PRELUDE = """
#define FUNCTION __attribute__((noinline))
volatile long sink[16];
FUNCTION void kprof_init(void) {}
FUNCTION _Noreturn void loop_forever(void) { for (;;) sink[8]++; }
"""


def write_far_script(converter):
    """Returns the flag that puts the section .far out of the range of a direct branch."""
    script = converter.directory / "k.ld"
    script.write_text("SECTIONS { .text 0x10000 : { *(.text*) } .ARM.exidx : { *(.ARM.exidx*) }"
                      " .bss 0x20000 : { *(.bss*) } .far 0xf000000 : { *(.far) } }")
    return f"-T{script}"


def emulate_and_convert_program(converter, elf, layout, sparse):
    """Asserts that no stack is false, and returns each reference stack with whether it is exact."""
    run = EmulatedRun(elf, layout, sparse=sparse)
    converter.convert_dump(run.session, "-k", elf)
    results = []
    for sample, (pc, expected) in zip(converter.read_samples(), run.reference_stacks, strict=True):
        assert is_correct_or_marked(sample.stack, expected), (hex(pc), sample.stack, expected)
        results.append((expected, sample.stack == expected))
    return results


# Each unknown instruction stands for one that allocates 16 bytes.
UNKNOWN_INSTRUCTIONS = {
    "x86_64": ".byte 0x0f, 0x38, 0xff, 0xc0", "aarch64": ".inst 0x02000000",
    "riscv64": ".insn 4, 0x0000000b", "thumb": ".inst.n 0xb700", "arm": ".inst 0xff000000"}


@pytest.mark.parametrize("machine", mark_slow_except(["x86_64", "riscv64"], UNKNOWN_INSTRUCTIONS))
@pytest.mark.parametrize("has_cfi", [True, False])
def test_unknown_instruction_voids_derived_rules(converter, machine, has_cfi):
    unknown = UNKNOWN_INSTRUCTIONS[machine]
    call = {"x86_64": "call", "riscv64": "jal"}.get(machine, "bl")
    frame_size = 16 + 8 * (machine == "x86_64")
    body = f"{unknown}; .cfi_def_cfa_offset {frame_size}; nop; nop" if has_cfi else (
        f"{unknown}; nop; nop")
    source = generate_assembly(
        ("inner", f".cfi_startproc; {body}; .cfi_endproc" if has_cfi else body),
        ("entry", f"{call} inner; nop"), ("kprof_init", "nop"))
    elf = build_elf(converter.directory / "k", source, compiler=get_clang_command(machine))
    nop_size = {"x86_64": 1, "thumb": 2, "riscv64": 2}.get(machine, 4)
    pc = elf.get_address("inner") + elf.symbols["inner"][1] - nop_size
    (caller,) = elf.get_return_addresses("entry")
    stack = (SparseStack(pc, SP, SP + 24, {SP + 16: caller}) if machine == "x86_64"
             else SparseStack(pc, SP, SP + 16, {}, link=caller))
    assert unwind_segment(converter, elf, stack) == ["inner", "entry" if has_cfi else INCOMPLETE]


@pytest.mark.parametrize("machine, march, body, expected", [
    ("x86_64", "x86-64", "push2p %rbx, %rbp; pushp %r20; {nf} sub $8, %rsp; sub $8, %rsp, %rsp",
     "n sp+48,-8,-16"),
    ("x86_64", "x86-64", "push2 %rbp, %r17; pop2 %r17, %rbp; mov %r20, %r21", "n sp+8,-8,same"),
    ("x86_64", "x86-64", "jmpabs $0x1234", "j sp+8,-8,same"),
    ("aarch64", "armv9.6-a+memtag", "stp x29, x30, [sp, -16]!; st2g sp, [sp, -32]!",
     "n sp+48,-8,-16"),
    ("aarch64", "armv9.6-a", "mov x9, 16; incb x9; sub sp, sp, x9", "n -"),
    ("aarch64", "armv9.6-a+pauth-lr", "retaasppcr x2", "r sp+0,link,same"),
    ("riscv64", "rv64ima_zce", "cm.push {ra, s0-s11}, -128", "n sp+128,-104,-96"),
    ("riscv32", "rv32ima_zce", "cm.push {ra, s0}, -32; cm.pop {ra, s0}, 32", "n sp+0,link,same"),
    ("riscv32", "rv32ima_zce", "cm.jt 3", "j sp+0,link,same"),
    ("riscv32", "rv32ima_zce", "cm.jalt 40", "c sp+0,link,same"),
    ("riscv64", "rv64gc", "fsd f0, 48(sp)", "n sp+0,link,same"),
    ("riscv64", "rv64gc_zcmop", "c.mop.1", "n sp+0,link,same"),
    ("riscv64", "rv64gc_xtheadmempair", "th.sdd ra, s0, (sp), 0, 4", "n -"),
    ("thumb", "armv8.1-m.main", "sg; push {r7, lr}; vstr fpcxtns, [sp, #-4]!", "n sp+12,-4,-8"),
    ("thumb", "armv8.1-m.main", "1: le 1b", "j sp+0,link,same"),
])
def test_instruction_has_expected_effect(tmp_path, machine, march, body, expected):
    """`expected` has the last instruction's flow and rule. For "n", a nop is appended."""
    elf = build_elf(tmp_path / "k", generate_assembly(
        ("entry", body + "; nop" * expected.startswith("n"))), f"-march={march}",
        *["-mfloat-abi=soft", "-mcmse"] * (machine == "thumb"), compiler=get_clang_command(machine))
    *_, last = list_instructions(elf).values()
    assert f"{last.flow} {last.proved}" == expected


# The machine outliner moves each macro's instructions to a function, as it does common epilogues.
OUTLINED = PRELUDE + """
#define MIX(w) (w[0] = w[1] + 1, w[1] = w[2] ^ 7, w[2] = w[3] + 3, w[3] = w[4] | 5, w[4] = w[0] - 9)
#define DEFINE(n) \\
    FUNCTION void leaf##n(volatile long *w) { MIX(w); w[5] = n; } \\
    FUNCTION void framed##n(volatile long *w) { volatile long own[4]; own[0] = n; MIX(w); \\
        own[1] = n; w[n] = own[0]; } \\
    FUNCTION void caller##n(volatile long *w) { volatile long own[4]; own[n] = n; pointer(w + n); \\
        w[6] = w[7] + own[0]; w[9] = w[10] * 5; w[11] ^= 9; }
void (*volatile pointer)(volatile long *);
DEFINE(1) DEFINE(2) DEFINE(3)
void (*const volatile table[])(volatile long *) = {
    leaf1, leaf2, leaf3, framed1, framed2, framed3, caller1, caller2, caller3};
FUNCTION void call_all(void) { for (int i = 0; i < 9; i++) table[i](sink); }
void entry(void) { pointer = leaf1; call_all(); loop_forever(); }
"""


@pytest.mark.parametrize("machine, unwind", mark_slow_except(
    [("riscv64", "dwarf"), ("aarch64", "fp"), ("thumb", "dwarf")],
    [(machine, unwind) for machine in ("x86_64", "aarch64", "arm", "thumb", "riscv64")
     for unwind in ("fp", "dwarf")]))
def test_outlined_function_has_no_false_caller(converter, machine, unwind):
    frame_flags = (["-fomit-frame-pointer"] if unwind == "dwarf"
                   else ["-fno-omit-frame-pointer", "-momit-leaf-frame-pointer"])
    elf, layout = build_callers(converter.directory, machine, "clang", "-Oz", *frame_flags,
                                "-mno-red-zone", "-mllvm", "-enable-machine-outliner=always",
                                source=OUTLINED)
    results = emulate_and_convert_program(converter, elf, layout, unwind == "dwarf")
    assert any(stack[0].startswith("OUTLINED") for stack, _ in results)
    assert all(is_exact for stack, is_exact in results if stack[0] == "call_all")


@pytest.mark.parametrize("machine, section", [
    ("thumb", ".text"), ("arm", ".text"), ("thumb", ".far")])
def test_overwritten_link_register_is_no_caller(converter, machine, section):
    """A function that is called through a thunk is no thread's entry either."""
    elf, layout = build_callers(
        converter.directory, machine, "clang", "-O2", "-fomit-frame-pointer",
        f'-DSECTION="{section}"', write_far_script(converter), source=PRELUDE + """
        void (*volatile pointer)(void);
        FUNCTION void handle_event(void) { sink[0]++; }
        __attribute__((noinline, section(SECTION))) _Noreturn void run_events(void) {
            volatile int count = 3;
            while (count--) { pointer(); sink[1]++; }
            loop_forever();
        }
        void entry(void) { pointer = handle_event; run_events(); }""")
    results = emulate_and_convert_program(converter, elf, layout, sparse=True)
    assert {is_exact for stack, is_exact in results if stack[0] == "run_events"} == {True, False}


def test_push_around_call_overrides_row(converter):
    elf, layout = build_callers(converter.directory, "x86_64", "gcc", "-O1", "-mno-red-zone",
                                "-fomit-frame-pointer", source=PRELUDE + """
        FUNCTION void leaf(void) { sink[0]++; }
        FUNCTION void wrapper(void) { __asm__ volatile("push %rax; call leaf; pop %rax"); }
        void entry(void) { wrapper(); loop_forever(); }""")
    assert all(is_exact
               for _, is_exact in emulate_and_convert_program(converter, elf, layout, True))


@pytest.mark.parametrize("machine, flags", mark_slow_except(
    [("x86_64", "-fomit-frame-pointer")],
    [(machine, flags) for machine in ("x86_64", "i386")
     for flags in ("-fomit-frame-pointer", "-fno-omit-frame-pointer")]))
def test_inline_retpolines_unwind_at_every_instruction(converter, machine, flags):
    elf, layout = build_callers(converter.directory, machine, "gcc", "-O2", flags,
                                "-fcf-protection=none", "-mindirect-branch=thunk-inline",
                                "-mfunction-return=thunk-inline")
    results = emulate_and_convert_program(converter, elf, layout, sparse=True)
    assert not [stack for stack, is_exact in results if not is_exact]
    emulate_and_convert_program(converter, elf, layout, sparse=False)


# `far_target` is out of a direct branch's range, so both its call and its tail call need a thunk.
FAR_CALLS = PRELUDE + """
__attribute__((noinline, section(".far"))) void far_target(void) { sink[0]++; }
void jump_far(void);
#ifdef __ARM_ARCH_6M__
#define JUMP_FAR "bx lr"
#else
#define JUMP_FAR "b far_target"
#endif
__asm__(".text; .globl jump_far; .type jump_far, %function; jump_far: " JUMP_FAR
        "; .size jump_far, . - jump_far");
FUNCTION void call_far(void) { far_target(); jump_far(); sink[1]++; }
void entry(void) { call_far(); sink[2]++; if (!sink[3]) loop_forever(); }
"""
THUNK_VARIANTS = [
    ("thumb", "--target=thumbv6m-none-eabi"), ("aarch64", "-fno-pic"),
    ("thumb", "--target=thumbv6m-none-eabi -Wl,--pic-veneer"),
    ("thumb", "--target=thumbv7m-none-eabi"),
    ("thumb", "--target=thumbv7m-none-eabi -Wl,--pic-veneer"), ("arm", "-march=armv7-a"),
    ("arm", "-march=armv7-a -Wl,--pic-veneer"), ("arm", "-march=armv5te -mfloat-abi=soft"),
    ("arm", "-march=armv4t -mfloat-abi=soft -Wl,--pic-veneer"), ("aarch64", "-Wl,--pic-veneer")]


@pytest.mark.parametrize("machine, flags, linker", mark_slow_except(
    [(*THUNK_VARIANTS[0], "lld"), (*THUNK_VARIANTS[1], "lld"), (*THUNK_VARIANTS[1], "ld")],
    [(*variant, linker) for variant in THUNK_VARIANTS for linker in ("lld", "ld")]))
def test_thunk_keeps_call_edge_and_is_never_inserted(converter, machine, flags, linker):
    prefix = "arm-none-eabi" if "none-eabi" in flags else GCC[machine][0].removesuffix("-gcc")
    elf = build_elf(converter.directory / "k", FAR_CALLS, "-O1", "-fomit-frame-pointer",
                    write_far_script(converter), *flags.split(),
                    *[f"--ld-path={prefix}-ld"] * (linker == "ld"),
                    compiler=get_clang_command(machine))
    results = emulate_and_convert_program(converter, elf, MACHINES[machine], sparse=True)
    assert any(THUNK.fullmatch(stack[0]) for stack, _ in results)
    assert {(stack, is_exact) for stack, is_exact in results if stack[0] == "far_target"} == {
        (("far_target", *between, "call_far", "entry"), True)
        for between in [(), ("jump_far",) * ("v6m" not in flags)]}
