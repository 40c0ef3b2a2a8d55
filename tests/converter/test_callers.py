"""Frame-pointer stacks: the leaf's caller is recovered, and each call edge is validated."""
import collections
import dataclasses
import random

import pytest

from converter.emulator import MACHINES, EmulatedRun, build_callers, is_correct_or_marked
from support import encoder
from support.binaries import GCC, build_elf
from support.encoder import Segment, Session, in_kernel_mode, in_user_mode
from support.paths import KPROF2PERF
from support.perf import INCOMPLETE
from support.process import get_output

# entry -> outer -> middle -> leaf, and a function that none of them reaches.
CALL_CHAIN = """
#define FUNCTION __attribute__((noinline)) void
volatile int sink;
void (*volatile pointer)(void);
FUNCTION kprof_init(void) {}
static FUNCTION leaf(void) { sink++; }
static FUNCTION middle(void) { leaf(); sink++; }
static FUNCTION outer(void) { middle(); sink++; }
FUNCTION by_pointer(void) { pointer(); sink++; }
FUNCTION entry(void) { outer(); sink++; }
"""


def build_call_chain(converter, machine="x86_64", *flags, more="", name="k", **options):
    return build_elf(converter.directory / name, CALL_CHAIN + more, *flags, compiler=GCC[machine],
                     **options)


def create_fp_segment(elf, frames, caller=0, flags=0):
    """Returns a segment whose leaf has `caller` as its top stack word or link register."""
    if elf.arch in (encoder.X86_64, encoder.I386):
        return Segment(frames, flags, window={0: caller} if caller else {})
    return Segment(frames, flags, link=caller or 2)


def unwind_segment(converter, elf, segment, offsets=(0, 1), **options):
    session = Session(elf, frame=(11, *offsets), **options)
    session.add_sample(segment)
    ((_, *frames),) = converter.convert_to_stacks(session, "-k", elf)
    return frames


def run_and_convert_guest(converter, machine, compiler, *flags):
    elf, layout = build_callers(converter.directory, machine, compiler, "-fno-omit-frame-pointer",
                                *flags)
    run = EmulatedRun(elf, layout, chainless=(machine, compiler) == ("thumb", "gcc"))
    converter.convert_dump(run.session, "-k", elf)
    found = [sample.stack for sample in converter.read_samples()]
    assert len(found) == len(run.reference_stacks) > 400
    incomplete = []
    for frames, (pc, expected) in zip(found, run.reference_stacks):
        if frames[-1] == "[incomplete]":
            incomplete.append(frames)
            frames, expected = frames[:-1], expected[:len(frames) - 1]
        assert frames == expected, f"at {pc:#x}\n" + get_output(
            "llvm-objdump", f"--disassemble-symbols={expected[0]}", "--no-show-raw-insn", elf)
    return run, incomplete


@pytest.mark.parametrize("flags", ["-O2", "-O2 -momit-leaf-frame-pointer", "-Os", "-O0"])
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("machine", MACHINES)
def test_fp_stack_is_correct_or_marked_at_every_instruction(converter, machine, compiler, flags):
    if "omit" in flags and compiler == "gcc" and machine not in ("x86_64", "i386", "aarch64"):
        flags = "-O1"
    run, incomplete = run_and_convert_guest(converter, machine, compiler, *flags.split())
    if run.chainless:
        assert ("leaf", "dispatch_switch", "[incomplete]") in incomplete or flags == "-O0"
    else:  # only a frame too large for the window, or a link still to be reloaded, hides a caller
        others = [each for each in incomplete
                  if each[0] not in ("spill_registers", "use_large_leaf_frame")]
        assert len(others) <= len(run.reference_stacks) // 100, collections.Counter(others)


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("machine", MACHINES)
def test_missing_frame_pointers_are_marked(converter, machine, compiler):
    elf, layout = build_callers(converter.directory, machine, compiler, "-O2",
                                "-fomit-frame-pointer")
    run = EmulatedRun(elf, layout, chainless=(machine, compiler) == ("thumb", "gcc"))
    messages = converter.convert_dump(run.session, "-k", elf)
    for sample, (pc, expected) in zip(converter.read_samples(), run.reference_stacks, strict=True):
        assert is_correct_or_marked(sample.stack, expected), (hex(pc), sample.stack, expected)
    assert "--call-graph dwarf" in messages


@pytest.mark.parametrize("machine", ["x86_64", "aarch64", "riscv64"])
def test_fp_stack_unwinds_without_cfi(converter, machine):
    elf = build_call_chain(converter, machine, "-g0", "-fno-asynchronous-unwind-tables",
                           "-fno-unwind-tables", "-fno-omit-frame-pointer")
    middle, *chain = elf.get_return_addresses("middle", "outer", "entry")
    assert unwind_segment(converter, elf, create_fp_segment(
        elf, [elf.get_address("leaf"), *chain], middle)) == ["leaf", "middle", "outer", "entry"]
    assert converter.messages == ""


def test_leaf_caller_is_recovered_in_each_segment(converter):
    elf = build_call_chain(converter)
    pie = build_call_chain(converter, "x86_64", "-shared", "-fpic", name="pie")
    session, base = Session(elf), 0x555500000000
    session.exec_program(12, "/pie", pie, base)
    inner = create_fp_segment(elf, [elf.get_address("outer")], *elf.get_return_addresses("entry"))
    middle, outer = pie.get_return_addresses("middle", "outer", base=base)
    for window in {0: middle}, {1: middle}:
        session.add_sample(
            inner, Segment([base + pie.get_address("leaf"), outer], encoder.USER, window=window),
            pid=12)
    assert set(converter.convert_to_stacks(session, "-k", elf, "--root", converter.directory)) == {
        ("pie", "outer", "entry", "leaf", "middle", "outer"),
        ("pie", "outer", "entry", "leaf", INCOMPLETE, "outer")}


def test_return_address_is_adjusted_only_past_function_end(converter):
    elf = build_elf(converter.directory / "k", r'''__asm__(
        ".globl entry, kprof_init, plain, last;"
        ".type entry,@function; entry: .cfi_startproc; .cfi_undefined rip; nop; call *%rax;"
        ".cfi_endproc; .size entry,.-entry;"
        ".type kprof_init,@function; kprof_init: nop; nop; ret; .size kprof_init,.-kprof_init;"
        "plain: nop; nop; last: nop");''')
    session, after_call = Session(elf), elf.get_address("kprof_init")
    session.add_sample(in_kernel_mode(after_call, after_call, after_call + 3))
    session.add_sample(in_kernel_mode(after_call, flags=encoder.AT_CALL))
    session.add_sample(
        Segment([elf.get_address("entry"), after_call + 1], encoder.BROKEN, window={}))
    assert converter.convert_to_stacks(session, "-k", elf) == {
        ("kernel", "kprof_init", "entry", "plain"): 1, ("kernel", "entry"): 2}
    assert converter.read_samples()[0].addresses == [after_call, after_call - 1, after_call + 3]


def generate_assembly(*functions):
    """Each function is (name, instructions), and has no unwind table."""
    return "".join(f'__asm__(".text; .globl {name}; .type {name},%function; {name}: {body};'
                   f'.size {name},.-{name}");' for name, body in functions)


@pytest.mark.parametrize("machine", ["x86_64", "aarch64", "riscv64"])
def test_assembly_without_cfi_has_caller(converter, machine):
    elf = build_call_chain(
        converter, machine, "-fno-omit-frame-pointer", more=generate_assembly(
            ("copy", "nop; ret")) + "void copy(void); FUNCTION copier(void) { copy(); sink++; }")
    copier, by_pointer = elf.get_return_addresses("copier", "by_pointer")
    assert unwind_segment(converter, elf, create_fp_segment(
        elf, [elf.get_address("copy"), by_pointer], copier)) == ["copy", "copier", "by_pointer"]


@pytest.mark.parametrize("machine", ["x86_64", "i386", "aarch64", "riscv64"])
def test_invalid_call_edge_is_marked(converter, machine):
    elf = build_call_chain(converter, machine, "-fno-omit-frame-pointer")
    middle, outer, entry, by_pointer = elf.get_return_addresses(
        "middle", "outer", "entry", "by_pointer")
    for segment, expected in [
        (create_fp_segment(elf, [middle, entry]), ["middle", INCOMPLETE, "entry"]),
        (create_fp_segment(elf, [middle, by_pointer]), ["middle", "by_pointer"]),
        (create_fp_segment(elf,
                           [middle, outer + 4, entry]), ["middle", INCOMPLETE, "outer", "entry"]),
        (create_fp_segment(elf, [elf.get_address("leaf"), outer],
                           entry), ["leaf", INCOMPLETE, "outer"]),
        (create_fp_segment(elf, [elf.get_address("leaf"), outer],
                           0x246), ["leaf", INCOMPLETE, "outer"]),
        (create_fp_segment(elf, [0x7000000, outer]), ["[unknown]", INCOMPLETE, "outer"]),
        (in_kernel_mode(middle, entry, flags=encoder.AT_CALL), ["middle", INCOMPLETE, "entry"]),
        (in_kernel_mode(middle, entry), ["middle", "entry"]),
    ]:
        assert unwind_segment(converter, elf, segment) == expected


@pytest.mark.parametrize("body, passes", [
    ("jmp middle", True), ("jz next; ret", True), ("jmp *%rax", True), ("nop", True),
    ("call 1f; int3; 1: mov %rax, (%rsp); ret", True), ("ret", False), ("jmp leaf", False),
    ("call middle; ret", False),
])
def test_call_edge_fails_only_when_disproved(converter, body, passes):
    elf = build_call_chain(
        converter, more=generate_assembly(
            ("first", body),
            ("next", "jmp middle")) + "void first(void); FUNCTION top(void) { first(); sink++; }")
    session = Session(elf)
    for _ in range(3):  # the later ones find the result in the cache
        session.add_sample(create_fp_segment(elf, elf.get_return_addresses("middle", "top")))
        session.add_sample(
            create_fp_segment(elf, [elf.get_address("first")], *elf.get_return_addresses("top")))
    between = {"jmp middle": ["first"], "jz next; ret": ["next", "first"]}.get(
        body, [INCOMPLETE] * (not passes))
    assert converter.convert_to_stacks(session, "-k", elf) == {
        ("kernel", "middle", *between, "top"): 3, ("kernel", "first", "top"): 3}


@pytest.mark.parametrize("machine", ["x86_64", "aarch64"])
def test_fake_return_address_is_dropped(converter, machine):
    elf = build_call_chain(converter, machine)
    middle, outer = elf.get_return_addresses("middle", "outer")
    for root in "outer", "kprof_init":
        assert unwind_segment(converter, elf,
                              create_fp_segment(
                                  elf,
                                  [middle, outer, elf.get_address(root)])) == ["middle", "outer"]
    assert unwind_segment(
        converter, elf, create_fp_segment(elf, [elf.get_address("outer")],
                                          elf.get_address("outer"))) == ["outer"]


@pytest.mark.parametrize("base, bits", [(0x4000000, 48), (0xFFFFFF8040200000, 39)])
def test_pointer_authentication_bits_are_stripped(converter, base, bits):
    elf = build_call_chain(converter, "aarch64", "-mbranch-protection=standard", base=base)
    signed = [
        address ^ 0x55 << bits for address in elf.get_return_addresses("middle", "outer", "entry")]
    assert unwind_segment(converter, elf,
                          create_fp_segment(elf, [elf.get_address("leaf"), *signed[1:]],
                                            signed[0])) == ["leaf", "middle", "outer", "entry"]


def test_inline_assembly_stack_adjustment_is_tracked(converter):
    elf = build_call_chain(
        converter, "x86_64", "-O1", "-fno-omit-frame-pointer", "-momit-leaf-frame-pointer",
        more='FUNCTION flags(void) { __asm__ volatile("pushfq; popq %rax"); }'
        "FUNCTION locker(void) { flags(); sink++; }")
    segment = Segment([elf.get_address("flags") + 1],
                      window={0: 0x10246, 1: elf.get_return_addresses("locker")[0]})
    assert unwind_segment(converter, elf, segment) == ["flags", "locker"]


def test_32_bit_program_on_64_bit_kernel_is_marked(converter, binaries):
    elf, session = build_call_chain(converter, "i386"), Session(binaries.kernel)
    middle, outer = elf.get_return_addresses("middle", "outer")
    session.exec_program(5, "/k", elf)
    session.add_sample(Segment([middle, outer << 32 | 7], encoder.USER, window={}), pid=5)
    assert converter.convert_to_stacks(session, "-k", binaries.kernel, "--root",
                                       converter.directory) == {("k", "middle", INCOMPLETE): 1}
    assert "32-bit program" in converter.messages


def test_stack_without_elf_file_is_marked_unless_kernel_unwound_it(converter, binaries):
    elf, session = build_call_chain(converter), Session(binaries.kernel)
    session.exec_program(5, "/k", elf)
    session.add_sample(create_fp_segment(elf, elf.get_pcs("leaf", "entry"), flags=encoder.USER),
                       pid=5)
    session.add_sample(in_user_mode(*elf.get_pcs("leaf", "entry")), pid=5)
    assert converter.convert_to_stacks(session, "-k", binaries.kernel) == {
        ("k", "[unknown]", INCOMPLETE, "[unknown]"): 1, ("k", "[unknown]", "[unknown]"): 1}


def test_apcs_frames_are_reported_as_unsupported(converter):
    elf = build_call_chain(converter, "arm", "-mapcs-frame", "-fno-omit-frame-pointer")
    (middle,) = elf.get_return_addresses("middle")
    segment = create_fp_segment(elf, [middle, elf.get_address("middle") + 12], middle,
                                encoder.BROKEN)
    assert unwind_segment(converter, elf, segment, (-1, 0)) == ["middle", INCOMPLETE]
    assert "-mapcs-frame are unsupported" in converter.messages


def test_summary_reports_complete_share_and_failures(converter):
    elf = build_call_chain(converter, "x86_64", "-O1", "-fomit-frame-pointer")
    session, (middle, outer,
              entry) = Session(elf), elf.get_return_addresses("middle", "outer", "entry")
    for segment in [create_fp_segment(elf, [elf.get_address("leaf")], middle)] * 2 + [
            create_fp_segment(elf, [elf.get_address("middle")], outer),
            create_fp_segment(elf, [elf.get_address("outer")], entry),
            in_kernel_mode(middle)]:
        session.add_sample(segment)
    converter.dump.write_bytes(session.encode())
    done = converter.run_command(KPROF2PERF, "dump", "-k", "k", "--summary")
    assert b"stacks    40.0% complete (20.0% as recorded, not validated)\n" in done.stdout
    assert "60.0% of the stacks are incomplete in k, most at middle, outer: " \
        "this code has no frame pointers; record with --call-graph dwarf" in done.stderr


@pytest.mark.parametrize("machine", ["x86_64", "aarch64", "arm"])
def test_cached_edge_results_equal_uncached(converter, machine):
    """Correct stacks are converted first, then stacks spliced from their frames."""
    elf, layout = build_callers(converter.directory, machine, "gcc", "-O2",
                                "-fno-omit-frame-pointer")
    run, rng = EmulatedRun(elf, layout), random.Random(1)
    addresses = sorted({address for segment in run.segments for address in segment.frames[1:]}
                       | set(map(elf.get_address, elf.symbols)))
    spliced = []
    for segment in rng.choices(run.segments, k=60):
        frames = [rng.choice(addresses) if index and rng.random() < 0.4 else address
                  for index, address in enumerate(segment.frames + segment.frames[-1:])]
        spliced.append(dataclasses.replace(segment, frames=frames[:rng.randint(1, len(frames))],
                                           flags=rng.choice([0, 0, encoder.BROKEN])))

    def convert_to_folded(segments):
        session = Session(elf, frame=(11, layout.record_at, layout.record_at + 1))
        for segment in segments:
            session.add_sample(segment)
        converter.convert_dump(session, "-k", elf, "-f", "folded")
        return converter.read_folded_stacks()

    alone = sum((convert_to_folded([segment]) for segment in spliced), collections.Counter())
    assert convert_to_folded(run.segments +
                             spliced * 2) == convert_to_folded(run.segments) + alone + alone
    assert 10 < sum(count for stack, count in alone.items() if INCOMPLETE in stack) < 60
