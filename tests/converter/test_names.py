"""Code without an ordinary symbol has the correct name or none, the same in every output."""
import re

import pytest

from converter import oracles
from converter.oracles import UNKNOWN, resolve_lines, resolve_names
from support.binaries import (AKAROS_BASE, CAT, CONVERTER_TESTS, GCC, KERNEL, Elf, build_elf,
                              generate_source, get_clang_command)
from support.encoder import KERNEL_PID, Session, encode_record, in_kernel_mode, in_user_mode
from support.process import get_output


def assemble_elf(path, source, *flags, **options):
    path.parent.mkdir(exist_ok=True)
    path.with_suffix(".S").write_text(source)
    return build_elf(path, path.with_suffix(".S"), *flags, **options)


def list_labels(elf):
    return {name: int(address, 16) for address, name in
            re.findall(r"^(\w+) \w (\S+)$", get_output("nm", elf), re.M)}


ASSEMBLY = """
    .globl entry, kprof_init, copy, etext_mark, trap_in
    .type kprof_init, %function
kprof_init: .fill 16, 1, 0x90
inside_sized: .fill 16, 1, 0x90
    .type nested, %function
nested: .fill 8, 1, 0x90
    .size nested, 8
after_nested: .fill 8, 1, 0x90
    .size kprof_init, . - kprof_init
    .fill 8, 1, 0x90
entry:
copy: .fill 8, 1, 0x90
loop: .fill 8, 1, 0x90
    call helper
    ret
helper: .fill 8, 1, 0x90
helper_loop: ret
described: .cfi_startproc
    ret
    .cfi_endproc
etext_mark:
    .section .entry.text, "ax"
    .balign 256
trap_in: .fill 8, 1, 0x90
trap_end = . - 1
    .section .rodata
    .type table, %object
table: .fill 64
    .size table, 64
"""


@pytest.mark.parametrize("in_kernel", [False, True])
def test_labels_and_section_ends_bound_symbols(converter, in_kernel):
    elf = assemble_elf(converter.directory / "root/a", ASSEMBLY, "-Wl,-z,noseparate-code",
                       base=0x100000)
    at = list_labels(elf)
    expected = {
        at["trap_in"]: "trap_in", at["inside_sized"]: "kprof_init", at["nested"]: "nested",
        at["after_nested"]: "kprof_init", at["loop"]: "entry", at["helper"]: "helper",
        at["helper_loop"]: "helper", at["described"]: "described", at["trap_end"]: "trap_in",
        at["etext_mark"]: UNKNOWN, at["trap_end"] + 1: UNKNOWN, at["table"]: UNKNOWN}
    assert resolve_names(converter, elf, list(expected), in_kernel=in_kernel) == expected
    # The first sample makes perf load the file, and is resolved before its callchain.
    assert converter.run_perf("script", "-G", "-F", "ip,sym").split()[1] == "trap_in"


def test_address_between_sections_is_unknown(converter):
    elf = build_elf(
        converter.directory / "k", KERNEL + '__asm__(".section .rtc, \\"ax\\"\\n'
        '.globl wake\\nwake: nop; ret");', "-Wl,--section-start=.rtc=0x20000000",
        compiler=GCC["riscv32"], base=0x42000000)
    expected = {0x20000000: "wake", 0x40000410: UNKNOWN, elf.get_address("trap"): "trap"}
    assert resolve_names(converter, elf, list(expected), in_kernel=True) == expected


@pytest.mark.parametrize("machine, flags", [
    ("x86_64", ""), ("x86_64", "-Wl,-z,now,-z,ibtplt"), ("x86_64", "-fuse-ld=lld"),
    ("x86_64", "-fuse-ld=gold"), ("i386", ""), ("i386", "-Wl,-z,ibtplt"), ("aarch64", ""),
    ("aarch64", "-Wl,-z,force-bti,-z,pac-plt"), ("arm", ""), ("riscv64", ""),
])
def test_plt_stubs_are_named_after_their_targets(converter, machine, flags):
    source = """int first(int), second(int), _ZN3net4sendEi(int), taken(int);
        void *entry(int n) { first(second(_ZN3net4sendEi(taken(n)))); return taken; }"""
    elf = build_elf(converter.directory / "root/lib.so", source, "-shared", "-fpic", *flags.split(),
                    compiler=GCC[machine])
    stubs = oracles.list_plt_stubs(elf, GCC[machine][0].replace("gcc", "objdump"))
    assert {"first@plt", "second@plt", "net::send@plt"} <= set(stubs.values())
    expected = {at + 4 * word: name for at, name in stubs.items() for word in range(2)}
    assert resolve_names(converter, elf, list(expected), base=0x70000000) == expected


def test_stripped_library_is_grouped_by_fde(converter):
    full = build_elf(
        converter.directory / "full", "static int a(int n) { return n * n; }\n"
        "int entry(int n) { return a(n) + 1; }", "-shared", "-fpic")
    (converter.directory / "root").mkdir()
    path, (start, size) = converter.directory / "root/libz.so.1", full.symbols["a"]
    get_output("strip", full, "-o", path)
    expected = {at: f"libz.so.1+{start:#x}" for at in range(start, start + size)}
    exported = {full.get_address("entry"): "entry"}
    assert resolve_names(converter, Elf(path), [*expected, *exported],
                         base=0x70000000) == expected | exported
    get_output("llvm-objcopy", "--strip-sections", path)
    assert resolve_names(converter, Elf(path), list(exported), base=0x70000000) == exported


def test_minidebuginfo_provides_symbols(converter):
    full = build_elf(converter.directory / "full", CAT)
    mini, program = converter.directory / "mini", converter.directory / "root/cat"
    program.parent.mkdir()
    get_output("objcopy", "--only-keep-debug", full, mini)
    get_output("objcopy", "-S", "-K", "copy", "-K", "main", mini)
    get_output("xz", mini)
    get_output("objcopy", "-S", f"--add-section=.gnu_debugdata={mini}.xz", full, program)
    expected = {
        full.get_address("copy"): "copy",
        full.get_address("entry"): f"cat+{full.get_address('entry'):#x}"}
    assert resolve_names(converter, Elf(program), list(expected)) == expected
    assert "stripped" not in converter.messages


@pytest.mark.parametrize("complete", [False, True], ids=["each section", "the whole file"])
def test_module_with_many_text_sections_resolves(converter, binaries, complete):
    names = [f"f{index}" for index in range(40)]
    source = "".join(f"int d{name} = 1; int {name}(void) {{ return d{name}; }}\n" for name in names)
    module = build_elf(converter.directory / "lib/m.ko", source, "-c", "-ffunction-sections",
                       "-fdata-sections", "-falign-functions=32", "-O2", build_id=False)
    locations = re.findall(r"\.text\.(f\d+) +PROGBITS +\w+ (\w+) (\w+)",
                           get_output("readelf", "-SW", module))
    session, base, frames = Session(binaries.kernel), 0xFFFFFFFFA0000000, {}
    if complete:
        session.add_mapping(KERNEL_PID, base, len(module.bytes), 0, b"", "/m.ko")
    for index, (name, offset, size) in enumerate(locations):
        frames[name] = base + (int(offset, 16) if complete else 0x1000 * (index * 7 % 40))
        if not complete:
            session.add_mapping(KERNEL_PID, frames[name], int(size, 16), int(offset, 16), b"",
                                "/m.ko")
    for name in reversed(names):
        session.add_sample(in_kernel_mode(frames[name]))
    options = "-k", binaries.kernel, "--root", converter.directory / "lib"
    assert {stack[1] for stack in converter.convert_to_stacks(session, *options)} == set(names)
    assert [each.stack[0] for each in converter.read_samples()] == names[::-1]
    converter.convert_dump(session, *options, "-f", "pprof")
    assert [frames[0] for _, frames, _ in converter.read_pprof().read_samples()] == [
        [(f"f{index}", "m.src", index + 1)] for index in reversed(range(40))]


def test_annotate_resolves_callees_and_variables(converter):
    elf = build_elf(
        converter.directory / "root/a", "int total; int add(void) { return ++total; }\n"
        "int entry(void) { return add() + total; }")
    resolve_names(converter, elf, elf.get_pcs("entry"))
    listing = converter.run_perf("annotate", "--stdio", "entry")
    assert "<add>" in listing and "<total>" in listing


def test_report_demangles_kernel_symbols(converter):
    names = {"_ZN3net6Socket4sendEPKci": "net::Socket::send",
             "_ZN4core3fmt5write17h0123456789abcdefE": "core::fmt::write",
             "_RNvNtCs1234_7mycrate3foo3bar": "mycrate::foo::bar"}
    elf = build_elf(converter.directory / "k", generate_source("kprof_init", *names))
    expected = {elf.get_address(name): readable for name, readable in names.items()}
    assert resolve_names(converter, elf, list(expected), in_kernel=True) == expected
    assert all(f"[k] {name}" in converter.run_perf("report") for name in names.values())


def test_kernel_with_static_kprof_init_is_accepted(converter):
    (converter.directory /
     "own.c").write_text("__attribute__((used)) static void kprof_init(void) {}")
    elf = build_elf(converter.directory / "k", KERNEL, converter.directory / "own.c",
                    build_id=False)
    assert get_output("nm", elf).count(" kprof_init") == 2
    expected = {elf.get_address(name): name for name in ("trap", "schedule", "kprof_init")}
    assert resolve_names(converter, elf, list(expected), base=0x200000, in_kernel=True) == expected


@pytest.mark.parametrize("base", [0x100000, AKAROS_BASE + 0x100000])
def test_kernel_wrapped_as_elf32_is_accepted(converter, base):
    elf = build_elf(converter.directory / "k", KERNEL, "-mcmodel=kernel", base=base)
    get_output("objcopy", "-O", "elf32-i386", elf, converter.directory / "k32")
    session = Session(elf)
    session.add_sample(in_kernel_mode(*elf.get_pcs("trap")))
    assert [stack[1] for stack in converter.convert_to_stacks(session, "-k", "k32")] == ["trap"]
    converter.convert_dump(session, "-k", "k32", "-f", "pprof")
    assert next(converter.read_pprof().read_samples())[1][0] == [("trap", "k.src", 6)]


def test_relocated_code_resolves(converter, binaries):
    script = converter.directory / "k.ld"
    script.write_text("SECTIONS { . = 0x100000; .boot : { *(.boot) } . = 0xffffffff80200000; "
                      ".text : AT(0x200000) { *(.text) } }")
    elf = build_elf(
        converter.directory / "k", '__attribute__((section(".boot"))) int boot(int n) '
        "{ return n + 1; }\n" + KERNEL, f"-Wl,-T,{script}", "-mcmodel=large",
        "-fno-asynchronous-unwind-tables")
    session, offset, trampoline = Session(elf, offset=0x400000), 0x400000, 0x3FFFFFF000
    session.names += [
        encode_record(0x89, elf.get_address("boot"), elf.symbols["boot"][1],
                      elf.get_address("boot")),
        encode_record(0x89, trampoline, elf.symbols["trap"][1], elf.get_address("trap"))] * 2
    session.map_elf(KERNEL_PID, "/bin/pie", binaries.pie, 0x7000000)
    for address in (elf.get_address("boot"), trampoline + 4, trampoline + elf.symbols["trap"][1],
                    *elf.get_pcs("trap", base=offset),
                    *binaries.pie.get_pcs("merge", base=0x7000000)):
        session.add_sample(in_kernel_mode(address))
    converter.convert_to_stacks(session, "-k", elf, "--root", binaries.root)
    assert [each.stack[0] for each in converter.read_samples()] == [
        "boot", "trap", UNKNOWN, "trap", "merge"]


def test_thumb_function_copied_to_ram_resolves(converter):
    elf = build_elf(converter.directory / "k", KERNEL, compiler=GCC["thumb"], base=0x8000)
    (pointer, size), ram = elf.symbols["trap"], 0x20000000
    session = Session(elf)
    session.names.append(encode_record(0x89, ram, size, pointer))
    for address in ram, ram + size - 2:
        session.add_sample(in_kernel_mode(address))
    assert [stack[1]
            for stack in converter.convert_to_stacks(session, "-k", elf).elements()] == ["trap"] * 2


DROPPED = """#define INLINE static inline __attribute__((always_inline))
volatile int v;
INLINE void dead_inner(void) { v *= 3; v *= 5; v *= 7; v *= 9; v *= 11; v *= 13; v *= 15; }
void dead(void) { dead_inner(); dead_inner(); dead_inner(); dead_inner(); }
INLINE void inner(void) { v += 3; }
void later(void);
void dead_twin(void) { inner(); later(); v++; }
__attribute__((section(".text.first"))) void entry(void) { inner(); later(); v++; }
__attribute__((noinline)) void later(void) { v--; inner(); }
void dead_too(void) { dead_inner(); dead_inner(); }
"""


@pytest.mark.parametrize("compiler", [GCC["x86_64"], GCC["thumb"], get_clang_command("x86_64")],
                         ids=["gcc", "thumb", "clang"])
def test_discarded_dwarf_entries_are_ignored(converter, compiler):
    script = converter.directory / "zero.ld"
    script.write_text("SECTIONS { .text 0 : { *(.text.first) *(.text*) } "
                      ".note.gnu.build-id : { *(.note.gnu.build-id) } "
                      ".eh_frame_hdr : { *(.eh_frame_hdr) } .bss : { *(.bss) } }")
    elf = build_elf(converter.directory / "root/a", DROPPED, "-O1", "-ffunction-sections",
                    "-Wl,--gc-sections", f"-Wl,-T,{script}", compiler=compiler)
    assert elf.get_address("entry") == 0 and "dead" not in elf.symbols
    for name, line in ("entry", 8), ("later", 9):
        found = resolve_lines(
            converter, elf,
            range(elf.get_address(name),
                  elf.get_address(name) + elf.symbols[name][1]))
        outer = (name, "a.src", line)
        assert {tuple(each) for each in found.values()} == {
            (outer,), (("inner", "a.src", 5), outer)}


def build_words_program(path, *flags):
    path.parent.mkdir(exist_ok=True)
    get_output("gcc", "-O2", "-g", *flags, CONVERTER_TESTS / "sources/words.c", "-o", path,
               cwd=path.parent)
    return Elf(path)


def test_inline_option_adds_frames_to_folded_stacks(converter):
    elf = build_words_program(converter.directory / "root/words")
    addresses = range(elf.get_address("compare_words"),
                      elf.get_address("compare_words") + elf.symbols["compare_words"][1])
    converter.convert_dump(oracles.create_session_at(elf, addresses), "--root", "root", "-f",
                           "folded", "--inline")
    found = {int(thread, 16): [name for name in frames if name != "[incomplete]"]
             for thread, *frames in converter.read_folded_stacks()}
    assert ["mix_hash", "hash_text", "compare_words"] in found.values()
    assert found == {at: [name for name, *_ in frames]
                     for at, frames in oracles.get_llvm_lines(elf, addresses).items()}


def test_unreadable_debug_info_is_reported(converter):
    def get_warning(elf):
        assert resolve_lines(converter, elf, [elf.get_address("main")],
                             "-N")[elf.get_address("main")][-1][0] == "main"
        return "".join(re.findall(r"inlined frames of \S+ are missing: (.*)", converter.messages))

    split = build_words_program(converter.directory / "split/words", "-gsplit-dwarf")
    assert get_warning(split) == ""
    next(split.path.parent.glob("*.dwo")).unlink()
    assert re.search(r"split DWARF file \S+\.dwo is missing", get_warning(split))

    packed = build_words_program(converter.directory / "zstd/words",
                                 "-Wl,--compress-debug-sections=zstd")
    assert "zstd" in get_warning(packed) or resolve_lines(converter, packed, [
        packed.get_address("main")])[packed.get_address("main")][-1][2]  # a newer libelf reads it

    cut = build_words_program(converter.directory / "cut/words")
    (converter.directory / "junk").write_bytes(b"\xff" * 40)
    get_output("objcopy", f"--update-section=.debug_line={converter.directory}/junk", cut)
    assert "line table is corrupt" in get_warning(cut)


def test_dwz_file_is_found_in_root(converter):
    first, second = (build_words_program(converter.directory / "root" / name)
                     for name in ("a", "b"))
    addresses = range(first.get_address("compare_words"), first.get_address("compare_words") + 99)
    before = resolve_lines(converter, first, addresses)
    get_output("dwz", "-m", converter.directory / "root/common", "-M", "/usr/lib/debug/.dwz/common",
               first, second)
    assert resolve_lines(converter, Elf(first.path), addresses) == before
    (converter.directory / "root/common").unlink()
    resolve_lines(converter, Elf(first.path), addresses)
    assert "/usr/lib/debug/.dwz/common' is not in any --root" in converter.messages


def test_control_characters_in_names_are_replaced(converter):
    elf = assemble_elf(
        converter.directory / "root/a", '.globl entry\nentry: "f\x9b1m\x1b\u20ac": nop; nop\n'
        '.size "f\x9b1m\x1b\u20ac", 2')
    session = Session()
    session.add_task(1, b"c1\xc2\x9b\x9b \xe2\x82\xac")
    session.map_elf(1, "/a", elf)
    session.add_mapping(1, 0x1000, 0x1000, path="/gone\x85\x9d")
    session.add_sample(in_user_mode(list_labels(elf)["entry"]), pid=1)
    (stack,) = converter.convert_to_stacks(session, "--root", "root")
    assert stack[:2] == ("c1?? €", "f?1m?€") and "/gone??:" in converter.messages
