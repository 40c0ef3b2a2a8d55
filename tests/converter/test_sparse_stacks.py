"""Sparse stacks, which the converter unwinds by CFI and by instruction analysis."""
import collections
import random

import pytest

from converter.emulator import MACHINES, EmulatedRun, build_callers, is_correct_or_marked
from converter.test_callers import build_call_chain, generate_assembly, unwind_segment
from support import encoder
from support.encoder import BROKEN, CUT, OWN, USER, Block, Session, SparseStack
from support.paths import HOST_OBJ
from support.perf import INCOMPLETE
from support.process import get_output

SP = 0x70001000
NO_TABLES = "-g0 -fno-asynchronous-unwind-tables -fno-unwind-tables"


def check_every_instruction(converter, machine, compiler, *flags):
    elf, layout = build_callers(converter.directory, machine, compiler, *flags)
    run = EmulatedRun(elf, layout, sparse=True)
    converter.convert_dump(run.session, "-k", elf)
    marked = collections.Counter()
    for sample, (pc, reference) in zip(converter.read_samples(), run.reference_stacks, strict=True):
        assert is_correct_or_marked(sample.stack, reference), (hex(pc), sample.stack, reference)
        # A cold part with no CFI has an unknown frame, and clang's Arm code saves no return address
        # in a function that never returns.
        lost = (".cold" in reference[0] and "-g0" in flags
                or "call_noreturn" in reference and (compiler, elf.arch) == ("clang", encoder.ARM))
        marked[hex(pc), sample.stack] += sample.stack != reference and not lost
    assert len(run.reference_stacks) > 300
    return +marked


@pytest.mark.parametrize("flags", [
    "-O2 -fomit-frame-pointer", f"-O2 -fomit-frame-pointer {NO_TABLES}",
    *(pytest.param(flags, marks=pytest.mark.slow) for flags in [
        "-Os -fomit-frame-pointer", "-O2 -fno-omit-frame-pointer", "-O0", f"-O0 {NO_TABLES}"])])
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("machine", MACHINES)
def test_sparse_stack_is_complete_at_every_instruction(converter, machine, compiler, flags):
    assert not check_every_instruction(converter, machine, compiler, *flags.split())


@pytest.mark.parametrize("machine, compiler, flags", [
    ("thumb", "gcc", "-Os -mcpu=cortex-m0 -mfloat-abi=soft"),
    ("thumb", "gcc", "-O2 -mcpu=cortex-m0 -mfloat-abi=soft"),
    ("thumb", "gcc", f"-Os -mcpu=cortex-m0 -mfloat-abi=soft {NO_TABLES}"),
    ("thumb", "clang", "-Os --target=thumbv6m-none-eabi"),
    ("arm", "gcc", "-O2 -mapcs-frame"),
    ("aarch64", "gcc", "-O2 -fomit-frame-pointer -mbranch-protection=standard"),
    ("aarch64", "clang", "-O2 -mbranch-protection=standard"),
    ("aarch64", "gcc", "-O2 -fpatchable-function-entry=4,2"),
    ("x86_64", "gcc", "-O2 -fpatchable-function-entry=5"),
    ("x86_64", "clang", "-O2 -mstackrealign"),
    ("i386", "gcc", "-O2 -fpic -fvisibility=hidden"),
])
def test_unusual_compiler_flags_unwind(converter, machine, compiler, flags):
    assert not check_every_instruction(converter, machine, compiler, *flags.split())


def test_realigned_frame_unwinds_after_prologue(converter):
    marked = check_every_instruction(converter, "i386", "gcc", "-O2", "-mincoming-stack-boundary=2")
    # For a few instructions its CFA is in ecx, which a sample does not keep.
    assert marked and all(frames[1:] == (INCOMPLETE,) for _, frames in marked)
    assert marked.total() < len(converter.read_samples()) / 4


def build_frameless_program(converter, *flags, **options):
    """Builds CALL_CHAIN for x86-64, with frames that hold only the return address."""
    return build_call_chain(converter, "x86_64", "-O1", "-fomit-frame-pointer",
                            "-mpreferred-stack-boundary=3", "-mno-sse", *flags, **options)


def create_sparse_stack(pc, *words, **fields):
    """`words` start at SP, and None is a word that the sampler did not store."""
    return SparseStack(pc, SP, SP + 8 * len(words), {
        SP + 8 * index: word for index, word in enumerate(words) if word is not None}, **fields)


def test_segment_flags_determine_marker(converter):
    elf = build_frameless_program(converter)
    leaf, (middle, outer,
           entry) = elf.get_address("leaf"), elf.get_return_addresses("middle", "outer", "entry")
    complete = ["leaf", "middle", "outer", "entry"]
    for segment, expected in [
        (create_sparse_stack(leaf, middle, outer), ["leaf", "middle", "outer"]),
        (create_sparse_stack(leaf, middle, outer,
                             flags=CUT), ["leaf", "middle", "outer", "[truncated]"]),
        (create_sparse_stack(leaf, middle, flags=BROKEN), ["leaf", "middle", INCOMPLETE]),
        (create_sparse_stack(leaf, middle, outer, entry, None, flags=CUT), complete),
        (create_sparse_stack(leaf, middle, outer, entry, flags=CUT), complete),
        (create_sparse_stack(leaf, middle, None, None), ["leaf", "middle"]),
        (create_sparse_stack(leaf, middle, None, entry), ["leaf", "middle", INCOMPLETE]),
        (create_sparse_stack(leaf, middle, entry), ["leaf", "middle", INCOMPLETE]),
        (create_sparse_stack(leaf, middle, elf.get_address("kprof_init")), ["leaf", "middle"]),
        (create_sparse_stack(0x7000000, middle), ["[unknown]", INCOMPLETE]),
        (create_sparse_stack(middle, outer, flags=OWN | encoder.AT_CALL), ["outer"]),
    ]:
        assert unwind_segment(converter, elf, segment) == expected, segment


def test_saved_registers_of_entry_function_are_not_callers(converter):
    """Like AArch64 entry code that saves a link register of 0 beside arbitrary registers."""
    frame = "{ volatile long buffer[2]; buffer[0] = 1; leaf(); %s }"
    elf = build_frameless_program(
        converter, more="FUNCTION begins(void)" + frame % "for (;;);" +
        "FUNCTION comes_back(void)" + frame % "sink++;")
    leaf, (begins, comes_back, stale) = elf.get_address("leaf"), elf.get_return_addresses(
        "begins", "comes_back", "outer")
    for segment, expected in [(create_sparse_stack(leaf, begins, stale, None,
                                                   None), ["leaf", "begins"]),
                              (create_sparse_stack(leaf, begins, None, None, None,
                                                   stale), ["leaf", "begins", INCOMPLETE]),
                              (create_sparse_stack(leaf, comes_back, stale, None,
                                                   None), ["leaf", "comes_back", INCOMPLETE]), ]:
        assert unwind_segment(converter, elf, segment) == expected, segment


def test_sparse_stacks_suppress_frame_chain_warning(converter):
    elf = build_frameless_program(converter)
    segment = create_sparse_stack(elf.get_address("leaf"), *elf.get_return_addresses("middle"))
    assert unwind_segment(converter, elf, segment,
                          flags=encoder.NO_CHAIN | encoder.SPARSE_STACKS) == ["leaf", "middle"]
    assert converter.messages == ""


def test_session_depth_truncates_sparse_stack(converter):
    elf = build_frameless_program(converter)
    (by_pointer,) = elf.get_return_addresses("by_pointer")
    for callers, end in (128, []), (129, ["[truncated]"]):
        assert unwind_segment(converter, elf,
                              create_sparse_stack(elf.get_address("leaf"),
                                                  *[by_pointer] * callers)) == [
                                                      "leaf", *["by_pointer"] * 128, *end]


def test_unwinding_is_independent_of_previous_sample(converter):
    """Unwinding may reuse a process's previous outer frames. A new pid prevents the reuse."""
    elf, rng = build_frameless_program(converter), random.Random(1)
    calls = elf.get_return_addresses("middle", "outer", "entry", "by_pointer")
    words, segments = [calls[3]] * 20, []
    for _ in range(600):
        words = [calls[3]] * rng.choice([0, 1, 3, 125]) + words[rng.randrange(4):][-135:]
        words = words[-rng.choice([3, 20, 120, 140]):] or [calls[3]]
        seen = list(words)
        if rng.random() < 0.3:
            seen[rng.randrange(len(seen))] = rng.choice([None, *calls])
        sp = SP - 8 * len(seen)
        segments.append(SparseStack(elf.get_address("leaf"), sp, SP, {
            sp + 8 * index: word for index, word in enumerate(seen) if word},
            flags=USER | rng.choice([0] * 8 + [CUT, BROKEN])))
    stacks = []
    for is_isolated in False, True:
        session = Session(arch=elf.arch)
        for index, segment in enumerate(segments):
            pid = 10 + index * is_isolated
            if is_isolated or not index:
                session.exec_program(pid, "/k", elf)
            session.add_sample(segment, pid=pid)
        converter.convert_dump(session, "--root", converter.directory)
        stacks.append([sample.stack for sample in converter.read_samples()])
    assert stacks[0] == stacks[1]
    assert {"by_pointer", "[truncated]", INCOMPLETE} <= {frames[-1] for frames in stacks[0]}


def test_mapping_change_invalidates_cached_frames(converter):
    elf = build_frameless_program(converter)
    callers = elf.get_return_addresses("middle", "outer", "entry")
    session = Session(arch=elf.arch)
    session.exec_program(10, "/k", elf)
    for _ in range(2):
        session.add_sample(create_sparse_stack(elf.get_address("leaf"), *callers, flags=USER | CUT),
                           pid=10)
        session.add_mapping(10, elf.get_address("outer"), callers[1] + 1 - elf.get_address("outer"))
    converter.convert_dump(session, "--root", converter.directory)
    assert [sample.stack for sample in converter.read_samples()] == [
        ("leaf", "middle", "outer", "entry"), ("leaf", "middle", INCOMPLETE)]


def test_signal_frame_unwinds_to_interrupted_code(converter):
    """The table has the interrupted pc at sp + 8 and its stack pointer at sp + 16."""
    elf = build_frameless_program(
        converter, more="""__asm__(".text; .cfi_startproc simple; .cfi_signal_frame;"
        ".cfi_escape 0x0f, 3, 0x77, 16, 0x06; .cfi_escape 0x10, 16, 2, 0x77, 8;"
        ".type before,@function; before: nop; .size before,1;"
        ".type restorer,@function; restorer: syscall; .size restorer,2; .cfi_endproc");""")
    segment = create_sparse_stack(elf.get_address("leaf"), elf.get_address("restorer"), None,
                                  elf.get_address("middle"), SP + 40, None,
                                  *elf.get_return_addresses("outer", "entry"))
    assert unwind_segment(converter, elf,
                          segment) == ["leaf", "restorer", "middle", "outer", "entry"]


def test_trap_entry_has_no_caller(converter):
    elf = build_frameless_program(
        converter, more=generate_assembly(("vector", "call leaf; iretq"), ("to_user", "iretq")) +
        "void to_user(void); FUNCTION starter(void) { to_user(); sink++; }")
    vector, starter, by_pointer = elf.get_return_addresses("vector", "starter", "by_pointer")
    session, outer = Session(elf), create_sparse_stack(elf.get_address("outer"))
    session.add_sample(create_sparse_stack(elf.get_address("leaf"), vector, by_pointer))
    session.add_sample(create_sparse_stack(elf.get_address("leaf"), vector, by_pointer), outer)
    session.add_sample(create_sparse_stack(elf.get_address("to_user"), starter), outer)
    assert set(converter.convert_to_stacks(session, "-k", elf)) == {
        ("kernel", "leaf", "vector", INCOMPLETE), ("kernel", "leaf", "vector", "outer"),
        ("kernel", "to_user", "starter", "outer")}


@pytest.mark.parametrize("exc_return, status, size", [
    (0xFFFFFFF9, 0x01000000, 32), (0xFFFFFFF1, 0x01000200, 36), (0xFFFFFFE9, 0x01000000, 104)])
def test_cortex_m_exception_frame_unwinds(converter, exc_return, status, size):
    elf = build_call_chain(converter, "thumb", "-O1", "-mcpu=cortex-m3", "-mfloat-abi=soft")
    middle, outer = (address + 1 for address in elf.get_return_addresses("middle", "outer"))
    words = {
        SP + 20: middle, SP + 24: elf.get_address("leaf"), SP + 28: status, SP + size + 4: outer}
    handler = SparseStack(elf.get_address("kprof_init"), SP, SP + size + 8, words, link=exc_return)
    assert unwind_segment(converter, elf, handler, flags=encoder.CORTEX_M) == \
        ["kprof_init", "leaf", "middle", "outer"]
    handler.link = 0xFFFFFFFD  # the frame is on the process stack, a separate segment
    session = Session(elf, flags=encoder.CORTEX_M)
    session.add_sample(handler)
    session.add_sample(
        handler, SparseStack(elf.get_address("leaf"), 0x9000, 0x9000, {}, link=middle))
    assert set(converter.convert_to_stacks(session, "-k", elf)) == {
        ("kernel", "kprof_init", INCOMPLETE), ("kernel", "kprof_init", "leaf", "middle")}


@pytest.mark.parametrize("strip", ["--strip-all", "--strip-sections"])
def test_stripped_library_and_plt_unwind(converter, binaries, strip):
    library = build_frameless_program(
        converter, "-shared", "-fpic", name="lib.so",
        more="void other(void); FUNCTION imports(void) { other(); sink++; }")
    listing = get_output("objdump", "-d", "-j", ".plt", library)
    stub = int(listing.split(" <other@plt>:")[0].split()[-1], 16)
    session, base = Session(binaries.kernel), 0x7F0000000000
    imports, by_pointer = library.get_return_addresses("imports", "by_pointer", base=base)
    session.exec_program(1, "/lib.so", library, base)
    session.add_sample(create_sparse_stack(base + stub, imports, by_pointer, flags=USER), pid=1)
    session.add_sample(create_sparse_stack(base + stub + 11, None, imports, by_pointer, flags=USER),
                       pid=1)
    get_output("llvm-objcopy", strip, library)
    messages = converter.convert_dump(session, "-k", binaries.kernel, "--root", converter.directory,
                                      "-f", "folded")
    stacks = converter.read_folded_stacks()
    assert stacks.total() == 2 and all(len(stack) == 4 for stack in stacks)
    assert len({stack[2:] for stack in stacks}) == 1 and "stacks are incomplete" not in messages
    if strip == "--strip-all":
        assert {stack[2:] for stack in stacks} == {("imports", "by_pointer")}


@pytest.mark.parametrize("tables", ["-fasynchronous-unwind-tables",
                                    "-fno-asynchronous-unwind-tables"])
def test_relocatable_module_unwinds(converter, binaries, tables):
    module = build_frameless_program(converter, "-c", tables, name="net.ko", build_id=False)
    session, base = binaries.create_session(), 0xFFFFFFFFA0000000
    session.add_mapping(encoder.KERNEL_PID, base, 0x1000, 0x40, b"", "/net.ko")
    session.add_sample(
        create_sparse_stack(base + module.get_address("leaf"),
                            *module.get_return_addresses("middle", "outer", "entry", base=base)))
    assert converter.convert_to_stacks(session, *binaries.options, "--root",
                                       converter.directory) == {
                                           ("kernel", "leaf", "middle", "outer", "entry"): 1}


def test_distant_text_sections_unwind(converter):
    elf = build_frameless_program(
        converter, "-mcmodel=large", "-Wl,--section-start=.ram=0x7000000000",
        "-fno-asynchronous-unwind-tables",
        more='__attribute__((section(".ram"))) FUNCTION far(void) { leaf(); sink++; }')
    assert unwind_segment(
        converter, elf,
        create_sparse_stack(elf.get_address("leaf"),
                            *elf.get_return_addresses("far", "by_pointer"))) == [
                                "leaf", "far", "by_pointer"]


@pytest.mark.parametrize("linker", ["bfd", "lld"])
def test_discarded_fdes_are_ignored(converter, linker):
    (converter.directory / "dead.h").write_text(
        "void dead(void) { volatile char buffer[999];" + "buffer[1] ^= 1;" * 300 + "}")
    assert not check_every_instruction(
        converter, "x86_64", "gcc", "-O2", "-include", converter.directory / "dead.h",
        "-ffunction-sections", "-fno-toplevel-reorder", "-fno-asynchronous-unwind-tables",
        f"-fuse-ld={linker}", "-Wl,--gc-sections,-Ttext=0x40,-ukprof_init", *
        ["-Wl,--image-base=0"] * (linker == "lld"))


@pytest.mark.parametrize("flags, words", [
    ([], "add .cfi directives to assembly"),
    (NO_TABLES.split(), "it has no unwind tables; build it with -g"),
    (["-Wl,-T,discard.ld"], "linker script discards .eh_frame"),
    (["-fno-asynchronous-unwind-tables", "-Wl,--compress-debug-sections=zstd"], "with zstd"),
])
def test_missing_cfi_warning_names_fix(converter, monkeypatch, flags, words):
    monkeypatch.chdir(converter.directory)
    (converter.directory / "discard.ld").write_text(
        "SECTIONS { /DISCARD/ : { *(.eh_frame) } } INSERT BEFORE .text;")
    elf = build_frameless_program(converter, *flags, more=generate_assembly(
        ("odd", "sub %rax,%rsp; nop; add %rax,%rsp; ret")))
    segment = create_sparse_stack(
        elf.get_address("odd") + 3, *elf.get_return_addresses("by_pointer"))
    assert unwind_segment(converter, elf, segment) == ["odd", INCOMPLETE]
    assert "100.0% of the stacks are incomplete" in converter.messages
    assert "most at odd" in converter.messages
    assert words in converter.messages


@pytest.mark.parametrize("steps", [
    b"", b"\5\0", encoder.encode_varint(2**64 - 8), b"\3", b"\4" + b"\xff" * 9 + b"\1\0",
], ids=["none", "kind", "far", "value", "pointer"])
def test_malformed_sparse_stack_is_corruption(converter, steps):
    elf = build_frameless_program(converter)
    session = Session(elf)
    session.add_sample(
        create_sparse_stack(elf.get_address("leaf"), *elf.get_return_addresses("middle")))
    bad = Block(session, cpu=1, body=b"\0\1\x30\0\x10\0" + steps, count=1, version=2)
    assert converter.convert_to_stacks(session.encode() + bad.encode(), "-k", elf, status=3) == {
        ("kernel", "leaf", "middle"): 1}


def test_portable_conversion_rejects_sparse_stacks(converter):
    session = Session()
    session.add_sample(create_sparse_stack(0x1000, 0x2000))
    converter.dump.write_bytes(session.encode())
    done = converter.run_command(HOST_OBJ / "tests/convert_fd", converter.dump, converter.out)
    assert done.returncode == 1 and "--call-graph fp" in done.stderr
    assert "on the host" in done.stderr
